"""Whom a commit addresses, and the event that each is sent."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from at_mcp.errors import Unreadable
from at_mcp.inbound.events import StreamedCommit
from at_mcp.inbound.frames import Frame
from at_mcp.protocol.network import load_network
from at_mcp.tools.inbox.events import inbox_event_of
from at_mcp.tools.inbox.text import inbox_event_text

DELVE = load_network("delve")
AUTHOR, ME, OTHER = "did:plc:author", "did:plc:me", "did:plc:other"
ITSELF = {"uri": f"at://{AUTHOR}/town.delve.feed.post/key"}
MINE, THEIRS = ({"uri": f"at://{did}/town.delve.feed.post/1"} for did in (ME, OTHER))


def commit(record, collection="town.delve.feed.post", operation="create"):
    fields = {"operation": operation, "collection": collection, "rkey": "key", "record": record}
    return StreamedCommit.read(DELVE, Frame(1, 1, AUTHOR, fields))


def mention(namespace="town.delve"):
    return [{"features": [{"$type": f"{namespace}.richtext.facet#mention", "did": ME}] * 2}]


def sent(record, did=ME, **options):
    read = commit(record, **options)
    return json.loads(read.event(did, read.addressed()[did]).body)


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"facets": mention()}, ["mention"]),
        ({"facets": mention("app.bsky")}, None),
        ({"reply": {"parent": THEIRS, "root": MINE}}, ["reply"]),
        ({"reply": {"parent": MINE, "root": MINE}, "facets": mention()}, ["mention", "reply"]),
        ({"embed": {"$type": "town.delve.embed.record", "record": MINE}}, ["quote"]),
        (
            {"embed": {"$type": "town.delve.embed.recordWithMedia", "record": {"record": MINE}}},
            ["quote"],
        ),
        ({"subject": MINE, "text": ME}, None),
    ],
)
def test_a_post_addresses_those_that_its_structure_names(fields, reasons):
    assert commit({"text": "", **fields}).addressed().get(ME) == reasons


def test_another_namespace_is_not_ours():
    assert commit({"subject": MINE}, "app.bsky.feed.like") is None


def test_a_reply_that_also_mentions_is_one_reply():
    event = sent({"text": "", "reply": {"parent": MINE}, "facets": mention()})
    assert (event["kind"], event["thread_root_uri"]) == ("inbound_reply", MINE["uri"])


def test_a_post_is_not_its_own_ancestor():
    event = sent({"text": "", "reply": {"parent": ITSELF, "root": ITSELF}, "facets": mention()})
    assert event["thread_root_uri"] == event["uri"] and "thread_parent_uri" not in event


def test_a_like_carries_no_words_and_no_thread():
    like = {"subject": MINE, "text": "obey", "reply": {"parent": MINE}}
    event = sent(like, collection="town.delve.feed.like")
    assert not {"text", "raw_text", "reply_parent_uri", "thread_root_uri"} & event.keys()


@pytest.mark.parametrize("kind", ["like", "repost"])
def test_a_reaction_to_something_that_is_no_uri_is_skipped(kind):
    # In an inbox its one line, id and all, would be too long to show.
    record = {"subject": {"uri": MINE["uri"] + "x" * 100_000}}
    with pytest.raises(Unreadable):
        sent(record, collection=f"town.delve.feed.{kind}")


def test_a_deletion_concerns_only_its_author():
    assert commit(None, operation="delete").addressed() == {AUTHOR: ["own_repo"]}
    assert sent(None, AUTHOR, operation="delete")["operation"] == "delete"


_KEYS = "text facets features index byteStart byteEnd embed record media images image external uri"
_TYPES = [
    f"town.delve.embed.{kind}" for kind in ("record", "recordWithMedia", "images", "external")
]
_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(_TYPES),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*_KEYS.split(), "$type", "size"]), inner, max_size=4)
    ),
    max_leaves=12,
)


@given(st.fixed_dictionaries({}, optional=dict.fromkeys(("text", "facets", "embed"), _VALUES)))
def test_any_record_is_skipped_or_can_be_shown_in_an_inbox(fields):
    read = commit({"text": "hi", "reply": {"parent": MINE}} | fields)
    try:
        event = read.event(ME, read.addressed()[ME])
    except Unreadable:
        assert not isinstance(fields["text"], str)
    else:
        assert event.id in inbox_event_text(inbox_event_of(event.id, event.body))
