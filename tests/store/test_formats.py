"""What is stored does not follow the classes that it is made from. Here they gain fields."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest
from attrs import define, field, frozen
from twisted.internet import reactor

from at_mcp.embedding import Accounts
from at_mcp.inbound.events import StreamedCommit, notification_event
from at_mcp.inbound.frames import Frame
from at_mcp.protocol.network import load_network
from at_mcp.social.content import Content, Video
from at_mcp.social.notifications import Notification
from at_mcp.social.richtext import RichText
from at_mcp.store.database import STATE_FILE
from at_mcp.tools.inbox.events import InboxEvent, inbox_event_of
from at_mcp.tools.posting.inputs import CardInput, ImageInput, PostInput, PreparedPost, fingerprint
from at_mcp.tools.posting.posts import PostArguments, PostThreadArguments
from released import samples
from released.installation import Installation
from support.pds import PASSWORD, POST, STRANGER, did_of

NETWORK = load_network("bluesky")
RECORD = samples.mention("agent", embed={"$type": "app.bsky.embed.video", "alt": "Pouring"})


def polled():
    view = {"uri": f"at://{STRANGER}/{POST}/a", "reason": "mention", "record": RECORD}
    return notification_event(NETWORK, did_of("agent"), view | samples.DECORATED, 0).body


def streamed():
    commit = {"operation": "create", "collection": POST, "rkey": "a", "record": RECORD}
    frame = Frame(1, 1, STRANGER, commit)
    return StreamedCommit.read(NETWORK, frame).event(did_of("agent"), ["mention"]).body


def replace(monkeypatch, old, new):
    monkeypatch.setattr(sys.modules[old.__module__], old.__name__, new)


@pytest.mark.parametrize("collect", [polled, streamed])
def test_a_new_field_on_a_view_stays_out_of_the_webhook_body(monkeypatch, collect):
    before = collect()
    for view in (Notification, Content, Video):

        @define(slots=False)
        class Grown(view):
            novelty: str = field(default="new", kw_only=True)

        replace(monkeypatch, view, Grown)

    assert collect() == before and json.loads(before)["video"]["alt"] == "Pouring"


@pytest.mark.parametrize("collect", [polled, streamed])
def test_a_queued_event_is_read_after_its_view_has_gained_a_field(monkeypatch, collect):
    queued = collect()

    @define
    class GrownVideo(Video):
        captions: str | None

    @define(kw_only=True, slots=False)
    class GrownEvent(InboxEvent):
        video: GrownVideo | None = None
        mood: str | None

    replace(monkeypatch, InboxEvent, GrownEvent)

    event = inbox_event_of("ev_1", queued)

    assert (event.video.alt, event.video.captions, event.mood) == ("Pouring", None, None)


def with_new_arguments(declared):
    @frozen(kw_only=True)
    class Grown(declared):
        pinned: bool | None = None
        notify: bool = True
        topics: list[str] = field(factory=list)

    return Grown


def of_parts(arguments, *parts):
    ready = [PreparedPost(part, "", RichText(part.text, []), []) for part in parts]
    return fingerprint(arguments, ready, None, None)


def of_post(declared=PostArguments, **arguments):
    return of_parts(post := declared(text="a", **arguments), post)


def of_thread(declared=PostThreadArguments, part=None, **arguments):
    parts = [part or PostInput(text="a")]
    return of_parts(declared(posts=parts, **arguments), *parts)


@pytest.mark.parametrize(
    ("declared", "of"),
    [
        (PostArguments, of_post),
        (PostThreadArguments, of_thread),
        (PostInput, lambda kind, **more: of_thread(part=kind(text="a", **more))),
        (CardInput, lambda kind, **more: of_post(link=kind(url="https://web.test", **more))),
        (ImageInput, lambda kind, **more: of_post(images=[kind(data="", alt="", **more)])),
    ],
)
def test_a_new_argument_changes_a_fingerprint_only_when_it_is_used(declared, of):
    grown = with_new_arguments(declared)
    unused = [{}, {"pinned": False}, {"notify": True}, {"topics": []}]
    used = [{"pinned": True}, {"notify": False}, {"topics": ["a"]}, {"topics": ["b"]}]

    assert {of(grown, **each) for each in unused} == {of(declared)}
    assert len({of(declared), *(of(grown, **each) for each in used)}) == 1 + len(used)


@pytest.mark.parametrize(
    "notes",
    [
        "json_remove(contents, '$.notes.\"{}\".from_saved_settings')",
        "json_set(contents, '$.notes.\"{}\".retired', 1)",
    ],
)
async def test_a_repeat_gets_its_receipt_whatever_notes_were_kept(tmp_path, notes):
    with Installation(tmp_path) as installation:
        accounts = Accounts(reactor, tmp_path / "state", network=tmp_path / "network.toml")
        accounts.startService()
        try:
            account = await accounts.log_in("agent.test", PASSWORD, installation.remote.url)
            first = (await account.call("post", text="a", idempotency_key="a")).data
            with closing(sqlite3.connect(tmp_path / "state" / STATE_FILE)) as sql, sql:
                sql.execute(f"UPDATE journal SET contents = {notes.format(first['uri'])}")

            again = (await account.call("post", text="a", idempotency_key="a")).data
        finally:
            await accounts.stopService()

    assert again == first | {"unchanged": True} and installation.remote.texts() == ["a"]
