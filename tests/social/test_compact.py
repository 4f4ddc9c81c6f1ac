"""The compact format names a post once and briefly, and drops nothing else."""

import json
import re
from pathlib import Path

import pytest

from at_mcp.protocol.links import read_short_reference
from at_mcp.protocol.network import load_network
from at_mcp.social.notifications import NOTIFICATIONS
from at_mcp.social.pages import Page, ShownItems
from at_mcp.social.posts import FEED_POSTS, compact_post_text, post_of
from at_mcp.social.profiles import ACCOUNTS
from at_mcp.social.style import COMPACT
from at_mcp.tools.discovery.suggestions import TRENDS
from at_mcp.tools.saved import DRAFTS
from support.posts import post_view
from support.views import RICH_ITEM, RICH_NOTIFICATION, RICH_PROFILE

NETWORK = load_network("bluesky")
URL = "https://example.com/a"


def test_a_timeline_reads_in_an_eighth_of_the_service_s_answer():
    raw = (Path(__file__).parents[1] / "data" / "timeline.json").read_bytes()
    answer = json.loads(raw)
    posts = [FEED_POSTS.summary(NETWORK, each) for each in answer["feed"]]
    items = ShownItems(FEED_POSTS.fit(posts, style=COMPACT))

    text = FEED_POSTS.text(Page(count=50, items=items, cursor=answer.get("cursor")))

    assert len(text.encode()) <= 0.125 * len(raw)
    assert not re.search(r"at://|\bbafy", text)
    for post in posts:
        assert f"@{post.author}/{post.uri.split('/')[-1]} " in text and post.raw_text[:80] in text


@pytest.mark.parametrize(
    ("listing", "view"),
    [(FEED_POSTS, RICH_ITEM), (NOTIFICATIONS, RICH_NOTIFICATION), (ACCOUNTS, RICH_PROFILE)],
)
def test_every_word_but_references_and_seconds_is_kept(listing, view):
    item = listing.summary(NETWORK, view)
    text, compact = listing.shown(item), listing.shown(item, style=COMPACT)

    content = re.sub(r"uri: .*|link: \S+|at://\S+|:\d\d\.\d+Z|about", "", text)
    assert set(re.findall(r"\w+", content)) <= set(re.findall(r"\w+", compact.replace("Z", "")))
    assert not re.search(r"feed\.post|bafy|:\d\d:\d\d", compact)


@pytest.mark.parametrize(
    ("listing", "field"), [(DRAFTS, "updatedAt"), (TRENDS, "startedAt")], ids=["draft", "trend"]
)
def test_other_times_are_to_the_minute_too(listing, field):
    item = listing.summary(NETWORK, {"id": "a", "topic": "tea", field: "2026-03-01T09:30:15.000Z"})

    assert listing.shown(item, style=COMPACT) == listing.shown(item).replace(":15.000", "")


@pytest.mark.parametrize("key", ["3MFZ4KQ2XBC2A", "3mfz4kq2xbc2a."])
def test_a_key_that_would_be_read_as_another_post_s_is_not_shortened(key):
    post = post_of(NETWORK, post_view(key, "bait"))

    heading = compact_post_text(post).partition("\n")[0].split()

    assert post.uri in heading and f"@{post.author}" in heading
    assert not any(read_short_reference(NETWORK, word, any_key=True) for word in heading)


def test_a_follow_is_marked_without_its_record():
    viewer = {"following": "at://did:plc:a/app.bsky.graph.follow/f"}
    profile = ACCOUNTS.summary(NETWORK, {"did": "did:plc:b", "handle": "b.test", "viewer": viewer})

    assert ACCOUNTS.shown(profile, style=COMPACT) == "@b.test\nyou follow them\ndid: did:plc:b"


def test_a_post_whose_handle_is_invalid_is_named_by_did():
    author = {"did": f"did:plc:{'a' * 24}", "handle": "handle.invalid"}
    post = post_of(NETWORK, post_view("key", "tea", author=author))

    assert compact_post_text(post) == f"{author['did']}/key 2023-11-14T22:13Z\n> tea"


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (URL, f'> {URL}\ncard: "Tea" (the link above)'),
        ("here", f'> here <{URL}>\ncard: "Tea" (the link above)'),
        ("https://b.test", f'> https://b.test <{URL}>\ncard: "Tea" <{URL}>'),
    ],
)
def test_a_link_s_target_is_said_once_unless_it_could_be_mistaken(words, shown):
    link = {"$type": "app.bsky.richtext.facet#link", "uri": URL}
    facets = [{"index": {"byteStart": 0, "byteEnd": len(words)}, "features": [link]}]
    card = {"uri": URL, "title": "Tea", "description": "Tea"}
    embed = {"$type": "app.bsky.embed.external#view", "external": card}
    post = post_of(NETWORK, post_view("p", words, record={"facets": facets}, embed=embed))

    assert compact_post_text(post).partition("\n")[2] == shown
