"""From a service's answer to a summary and its text, with no network."""

import json
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from atproto import models
from jsonschema import Draft202012Validator

from at_mcp.protocol.network import load_network
from at_mcp.social.content import content_of
from at_mcp.social.pages import Page, ShownItems
from at_mcp.social.posts import FEED_POSTS, Post, post_of, post_text
from at_mcp.toolkit.schemas import output_schemas
from support.posts import ANY_CID, post_view
from support.views import RICH_ITEM, RICH_PROFILE, paths, put

NETWORK = load_network("bluesky")
QUOTED = post_view("q")["uri"]


def facet(start, end, kind, **fields):
    feature = {"$type": f"app.bsky.richtext.facet#{kind}", **fields}
    return {"index": {"byteStart": start, "byteEnd": end}, "features": [feature]}


@pytest.mark.parametrize(("detail", "share"), [("full", 0.20), ("brief", 0.11)])
def test_a_timeline_s_text_is_a_small_share_of_the_service_s_answer(detail, share):
    raw = (Path(__file__).parents[1] / "data" / "timeline.json").read_bytes()
    answer, arguments = json.loads(raw), SimpleNamespace(detail=detail)
    items = ShownItems(
        FEED_POSTS.fit((FEED_POSTS.summary(NETWORK, each) for each in answer["feed"]), arguments)
    )

    text = FEED_POSTS.text(Page(count=50, items=items, cursor=answer.get("cursor")), arguments)

    assert len(text.encode()) <= share * len(raw)
    for each in answer["feed"]:
        assert each["post"]["uri"] in text and each["post"]["record"]["text"][:80] in text


def test_the_rich_examples_are_what_a_service_may_send():
    item = models.AppBskyFeedDefs.FeedViewPost.model_validate(deepcopy(RICH_ITEM))
    profile = models.AppBskyActorDefs.ProfileViewDetailed.model_validate(deepcopy(RICH_PROFILE))

    assert item.post.embed.media.external.reading_time == 4 and profile.links


def test_a_post_s_text_says_all_that_the_app_shows():
    text = FEED_POSTS.shown(FEED_POSTS.summary(NETWORK, RICH_ITEM))

    for words in [
        '@bob.test "Bob" [verified; live; you muted them by list at://',
        "account labels: bot (self)] 2023-11-14T22:13:20.000Z (archived from 2020-01-01T00:00",
        '\nreposted by @bob.test "Bob"',
        "\nreply to a post (blocked) at://",
        "in a thread begun by a post (deleted or not found)",
        '\ncard: "Title" <https://example.com/a> "About" in "Gazette" by @bob.test published 2023',
        "4 minutes to read",
        '\nquotes @alice.test 2023-11-14T22:13:20.000Z: "quoted"\n  image 1: "A cat"\n',
        "\nlabels: gore (self)\n2 likes, 1 reply\nliked by 3 you follow (@bob.test)",
        '\nwho may reply: accounts it mentions, members of "Friends" at://',
        "you bookmarked it; you cannot reply\nfeed_context: ctx",
    ]:
        assert words in text


@pytest.mark.parametrize(
    ("raw", "facets", "text"),
    [
        (
            "é a.b/c…!",
            [facet(3, 11, "link", uri="https://a.b/c>d")],
            "é a.b/c… <https://a.b/c%3Ed>!",
        ),
        ("@a.b @c.d", [facet(0, 4, "mention", did="did:plc:a")], "@a.b <did:plc:a> @c.d"),
        ("@a.b <did:plc:a> \\", [], "@a.b \\<did:plc:a> \\\\"),
        ("@a.b", [facet(0, 4, "mention", did="x> <did:plc:a")], "@a.b"),
        ("é", [facet(0, 9, "link", uri="https://a.b")], "é <https://a.b>"),
        ("a🍵b", [facet(0, 3, "link", uri="https://a.b")], "a🍵 <https://a.b>b"),
        ("a🍵b", [facet(2, 6, "link", uri="https://a.b")], "a🍵b <https://a.b>"),
        ("é", [facet(2, 9, "link", uri="https://a.b"), facet(1, 1, "link", uri="x")], "é"),
        ("a\u202eb\U000e0041", [], "a\\u202eb\\udb40\\udc41"),
    ],
)
def test_only_our_markers_are_bare_and_raw_text_is_exact(raw, facets, text):
    post = post_of(NETWORK, post_view("p", raw, record={"facets": facets}))

    assert (post.text, post.raw_text, len(post.facets)) == (text, raw, len(facets))


@pytest.mark.parametrize(
    ("kind", "fields", "status", "words"),
    [
        ("embed.record#viewNotFound", {}, "not_found", "(deleted or not found)"),
        ("embed.record#viewBlocked", {}, "blocked", "(blocked)"),
        ("embed.record#viewDetached", {}, "detached", "(removed by its author)"),
        ("embed.record#viewNovelty", {}, "unsupported", "(of a kind unknown here)"),
        ("feed.defs#generatorView", {"displayName": "N"}, "available", 'the feed "N"'),
        ("graph.defs#listView", {"name": "N"}, "available", 'the list "N"'),
        ("graph.defs#starterPackViewBasic", {"record": {"name": "N"}}, "available", 'pack "N"'),
        (
            "labeler.defs#labelerView",
            {"creator": {"handle": "a.b"}},
            "available",
            "labeler by @a.b",
        ),
    ],
)
def test_a_quote_has_a_status_and_a_kind(kind, fields, status, words):
    record = {"$type": f"app.bsky.{kind}", "uri": QUOTED, **fields}
    post = post_of(
        NETWORK, post_view("p", embed={"$type": "app.bsky.embed.record#view", "record": record})
    )

    assert (post.quote.status, post.quote.uri) == (status, QUOTED)
    assert words in post_text(post)


def test_a_video_and_an_unknown_embed_are_both_said():
    video = {"$type": "app.bsky.embed.video#view", "playlist": "https://v", "alt": "Waves"}
    poll = {"$type": "com.example.poll"}

    shown = [post_text(post_of(NETWORK, post_view("p", embed=each))) for each in (video, poll)]

    assert '\nvideo: "Waves"\n' in shown[0]
    assert "\nunsupported attachment: com.example.poll\n" in shown[1]


def test_a_bare_record_gives_references_and_guesses_no_url():
    blob = {"ref": {"$link": "bafk"}, "mimeType": "image/png", "size": 3}
    embed = {
        "$type": "app.bsky.embed.recordWithMedia",
        "record": {"record": {"uri": QUOTED, "cid": ANY_CID}},
        "media": {"$type": "app.bsky.embed.images", "images": [{"image": blob, "alt": "a"}]},
    }

    content = content_of(NETWORK, post_view("p")["uri"], {"text": "t", "embed": embed})

    [image] = content.images
    assert (image.availability, image.blob_cid, image.fullsize) == ("unhydrated", "bafk", None)
    assert (content.quote.status, content.quote.uri) == ("unhydrated", QUOTED)


def test_viewer_state_is_left_out_where_the_service_did_not_say():
    def viewer(**fields):
        return msgspec.to_builtins(post_of(NETWORK, post_view("p", **fields))).get("viewer")

    assert (viewer(), viewer(viewer={})) == (None, {})
    assert viewer(viewer={"pinned": False}) == {"pinned": False}


def test_a_value_of_the_wrong_type_anywhere_costs_no_more_than_that_value():
    validator = Draft202012Validator(output_schemas([Page[Post]])[Page[Post]])
    essential = [("post",), ("post", "uri"), ("post", "author"), ("post", "author", "did")]
    for number, path in enumerate(paths(RICH_ITEM)):
        junk = [None, 1.5, [[]], {"uri": 3}, True][number % 5]
        item = FEED_POSTS.summary(NETWORK, put(RICH_ITEM, {path: junk}))
        page = Page(count=1, items=[item])

        assert isinstance(item, Post) == (path not in essential), path
        assert FEED_POSTS.text(page).startswith("1. ")
        validator.validate(msgspec.to_builtins(page))
