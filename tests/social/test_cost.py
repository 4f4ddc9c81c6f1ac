"""A stranger's record costs about its own size, and spoils nothing but itself."""

import json
import time
from random import Random
from types import SimpleNamespace

import pytest
from attrs import evolve

from at_mcp.errors import Unreadable
from at_mcp.inbound.events import StreamedCommit, notification_event
from at_mcp.protocol.network import load_network
from at_mcp.protocol.syntax import format_time
from at_mcp.social.labelers import LABELERS
from at_mcp.social.lists import FEEDS, LISTS, MEMBERS, STARTER_PACKS
from at_mcp.social.moderation import Moderator
from at_mcp.social.muted_words import muted_words
from at_mcp.social.notifications import NOTIFICATIONS
from at_mcp.social.pages import Listing, Malformed
from at_mcp.social.posts import FEED_POSTS, POSTS, Post
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.profiles import ACCOUNTS, Profile
from at_mcp.social.text import say
from at_mcp.tools.discovery.suggestions import TRENDS
from at_mcp.tools.notifications.reads import GROUPS, with_related_views
from at_mcp.tools.reading.thread_tree import Thread, node_of, node_text
from at_mcp.tools.saved import BOOKMARKS, DRAFTS
from at_mcp.util import codec
from support.outsized import DID, EXAMPLES, LIKE, LINK, facet, outsized
from support.posts import post_view
from support.views import RICH_ITEM, paths, put

NETWORK = load_network("bluesky")
ROUNDS = 40
LISTINGS = {
    "post": POSTS,
    "feed item": FEED_POSTS,
    "bookmark": BOOKMARKS,
    "thread": Listing(
        say("posts"), lambda network, view: node_of(network, view, Thread, DID, ()), node_text
    ),
    "notification": NOTIFICATIONS,
    "groups": GROUPS,
    "profile": ACCOUNTS,
    "member": MEMBERS,
    "list": LISTS,
    "feed": FEEDS,
    "starter pack": STARTER_PACKS,
    "labeler": LABELERS,
    "draft": DRAFTS,
    "trend": TRENDS,
}
_WORDS = [{"value": word, "targets": ["content", "tag"]} for word in ("a", "tea", "a a")]
_SAVED = PreferenceList(NETWORK, [{"$type": "app.bsky.actor.defs#mutedWordsPref", "items": _WORDS}])
JUDGE = Moderator("did:plc:reader", _SAVED, muted_words(_SAVED, 0))


def bound(source):
    sent = json.dumps(source, ensure_ascii=False, separators=(",", ":"))
    return 4 * len(sent.encode(errors="backslashreplace")) + 4096


def read(kind, view):
    """The summary of `view`, marked as a read marks it, and its texts."""
    if kind == "groups":
        view = next(
            iter(with_related_views(json.loads(json.dumps(view))).get("groups") or ()), None
        )
    item = LISTINGS[kind].summary(NETWORK, view)
    if isinstance(item, Post | Profile):
        JUDGE.annotate(item, "list")
    details = [SimpleNamespace(detail=detail) for detail in ("full", "brief")]
    return item, [LISTINGS[kind].shown(item, each) for each in details]


def polled(view):
    return notification_event(NETWORK, DID, view, 0).body


def streamed(record):
    kind = "like" if "subject" in record else "post"
    commit = {"collection": f"app.bsky.feed.{kind}", "rkey": "r", "operation": "create"}
    frame = SimpleNamespace(did=DID, time_us=0, commit=commit | {"record": record})
    found = StreamedCommit.read(NETWORK, frame)
    found.addressed()
    return found.event(DID, ["like" if kind == "like" else "reply"]).body


def swollen(kind, rounds=ROUNDS):
    for seed in range(rounds):
        random = Random(f"{kind} {seed}")
        yield seed, outsized(random.choice(EXAMPLES[kind]), random)
    # Chance seldom swells one string alone, with nothing beside it to buy room.
    examples = {path[-2:]: (view, path) for view in EXAMPLES[kind] for path in paths(view, str)}
    for view, path in examples.values():
        yield path, put(view, {path: "\x7f" * 3000})


@pytest.mark.parametrize("kind", LISTINGS)
def test_no_summary_or_text_outgrows_its_view(kind):
    for seed, view in swollen(kind):
        if kind == "groups" and not isinstance(view["groups"], list):
            continue
        most = bound(view)
        item, texts = read(kind, view)

        assert max(len(codec.encode(each)) for each in (item, *texts)) <= most, seed
        if getattr(item, "abridged", False):
            assert all("outsized" in text for text in texts), seed


@pytest.mark.parametrize(("kind", "event"), [("notification", polled), ("record", streamed)])
def test_no_event_outgrows_its_record(kind, event):
    for seed, source in swollen(kind, 3 * ROUNDS):
        try:
            assert len(event(source)) <= bound(source), seed
        except Unreadable:
            assert kind == "record" or isinstance(read(kind, source)[0], Malformed), seed


def test_nothing_in_its_record_makes_a_mention_unreadable():
    for seed, record in swollen("record", 3 * ROUNDS):
        view = post_view("p", reason="mention") | {"record": record}

        assert json.loads(polled(view))["uri"] == view["uri"], seed


@pytest.mark.parametrize("kind", LISTINGS)
def test_an_ordinary_view_is_read_whole(kind):
    for view in EXAMPLES[kind]:
        item, _ = read(kind, json.loads(json.dumps(view)))

        assert not isinstance(item, Malformed) and not item.abridged


@pytest.mark.parametrize(
    "line", ["plain words ", "“茶の本”、", 'if (a < b) {\n\tsay("a", "b");\n}\n', "1,2,3\n", "🫖"]
)
def test_a_long_post_with_many_links_is_read_whole(line):
    text = line * (100_000 // len(line))
    facets = [facet(len(line.encode()), [LINK])] * 50 + [facet(0, [LINK])] * 1000

    post, _ = read("post", post_view("p", text, record={"facets": facets}))

    assert (post.raw_text, len(post.facets), bool(post.abridged)) == (text, 1050, False)


def test_a_like_is_only_a_like_whatever_else_its_record_holds():
    # Smaller than it could be, so that a failure costs megabytes and not gigabytes.
    extra = {"text": "a" * 10_000, "facets": [facet(10_000, [{}] * 3000)]}

    assert polled(LIKE | {"record": LIKE["record"] | extra}) == polled(LIKE)


async def test_the_mention_behind_an_outsized_like_arrives(agent, bob, network):
    post = agent.person.post("mine")
    record = {
        "subject": {"uri": post["uri"], "cid": post["cid"]},
        "createdAt": format_time(time.time()),
        "text": "a" * 100_000,
        "facets": [facet(100_000, [{}] * 30_000)],
    }
    like = bob.procedure(
        "com.atproto.repo.createRecord",
        repo=bob.did,
        collection=LIKE["record"]["$type"],
        record=record,
    )
    mention = bob.mention(agent.person)
    network.settle()

    inbox = await agent.call("get_inbox")

    texts = {each["uri"]: each["raw_text"] for each in inbox["items"]}
    assert texts.keys() == {like["uri"], mention["uri"]} and texts[like["uri"]] is None


@pytest.mark.parametrize("feature", [{}, LINK])
def test_a_mention_with_thousands_of_features_keeps_its_text_and_says_what_it_lost(feature):
    facets = [facet(3000, [feature] * 8000)]
    view = post_view("p", "a" * 3000, record={"facets": facets}, reason="mention")

    for body in (polled(view), streamed(view["record"])):
        assert len(body) < len(codec.encode(view))
        assert (json.loads(body)["raw_text"], json.loads(body)["abridged"]) == ("a" * 3000, True)
    assert "parts are left out; get_record" in read("notification", view)[1][0]


def test_an_address_is_left_out_rather_than_cut():
    card = {"uri": "https://example.com" + "\x7f" * 5000 + "@other.test", "title": "\x7f" * 5000}
    embed = {"$type": "app.bsky.embed.external", "external": card}

    post, _ = read("post", post_view("p", record={"embed": embed}))

    assert post.abridged and post.link.uri is None and post.link.title.endswith("\x7f…")


def test_a_label_is_one_cause_however_often_it_is_given():
    view = post_view("p")
    view["labels"] = [{"val": "porn", "src": view["author"]["did"]}] * 50

    assert len(read("post", view)[0].moderation.causes) == 1


@pytest.mark.parametrize("fault", [AttributeError, TypeError, KeyError, ValueError])
def test_a_fault_of_ours_is_not_an_unreadable_item(fault):
    def mistyped(network, view):
        raise fault

    with pytest.raises(fault):
        evolve(FEED_POSTS, summarise=mistyped).summary(NETWORK, RICH_ITEM)
