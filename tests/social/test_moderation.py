"""Reads mark what the app would hide or cover, and hide nothing."""

from itertools import product
from pathlib import Path

from at_mcp.protocol.network import load_network
from at_mcp.social.labelers import labeler_of
from at_mcp.social.moderation import Moderator
from at_mcp.social.muted_words import muted_words
from at_mcp.social.posts import post_of
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.profiles import profile_of
from support.posts import every_page, post_view, serving_feed
from support.preferences import entry, store
from support.proxy import answer

NETWORK = load_network("bluesky")
READER, AUTHOR, LABELER, STRANGER = (f"did:plc:{letter * 24}" for letter in "ralz")
DEFINITIONS = [
    {
        "identifier": f"{blurs}-{severity}-{setting}{'-adult' * adult}",
        "blurs": blurs,
        "severity": severity,
        "defaultSetting": setting,
        "adultOnly": adult,
        "locales": [],
    }
    for blurs, severity, setting, adult in product(
        ["content", "media", "none"],
        ["alert", "inform", "none"],
        ["ignore", "warn", "hide"],
        [False, True],
    )
]
VALUES = [each["identifier"] for each in DEFINITIONS]
VALUES += ["!hide", "!warn", "!no-unauthenticated", "porn", "sexual", "nudity", "gore", "unknown"]
LABELER_VIEW = {
    "creator": {"did": LABELER},
    "policies": {"labelValues": VALUES, "labelValueDefinitions": DEFINITIONS},
}
PASSAGES = [
    *("Tea", "team", "steam", "(tea!)", "tea-time", "t.e.a", "tea/coffee", "green tea.", "tea's"),
    *("green-tea", "greentea", "緑茶です", "#tea", "a\ntea", "🍵", "hot🍵", "$tea", "s@ssy", ""),
]


def typed(kind, **fields):
    return {"$type": f"app.bsky.{kind}", **fields}


def muting(value, *targets, **terms):
    return {"value": value, "targets": [*targets, "tag"], "actorTarget": "all", **terms}


def quoting(view):
    quoted = typed("embed.record#viewRecord", **view, value=view["record"])
    return post_view("quoting", embed=typed("embed.record#view", record=quoted))


def by(did=AUTHOR, **fields):
    return {"did": did, "handle": "alice.test", **fields}


def labelled_posts():
    for value, source, did in product(VALUES, [LABELER, STRANGER, AUTHOR], [AUTHOR, READER]):
        label = {"val": value, "src": source, "uri": did}
        on_profile = label | {"uri": f"at://{did}/app.bsky.actor.profile/self"}
        yield post_view("p", author=by(did), labels=[label])
        yield post_view("p", author=by(did, labels=[label]))
        yield post_view("p", author=by(did, labels=[on_profile]))
        if did == AUTHOR:
            yield quoting(post_view("p", labels=[label]))
    for viewer in ({"muted": True}, {"blockedBy": True}, {"blocking": "at://block"}):
        yield post_view("p", author=by(viewer=viewer))
        yield quoting(post_view("p", author=by(viewer=viewer)))


def worded_posts():
    for text in PASSAGES:
        yield post_view("p", text)
        yield post_view("p", text, record={"langs": ["ja"]})
        yield post_view("p", text, author=by(READER))
        yield post_view("p", text, author=by(viewer={"following": "at://follow"}))
        yield post_view("p", record={"tags": [text]})
        images = [{"alt": text}]
        record = {"embed": typed("embed.images", images=images)}
        yield post_view("p", record=record, embed=typed("embed.images#view", images=images))
        card = {"uri": "https://example.com", "title": text, "description": "d"}
        yield post_view("p", embed=typed("embed.external#view", external=card))
        yield quoting(post_view("p", text))


def gravest(judge, item, place):
    judge.annotate(item, place)
    return item.moderation.causes[0].effect if item.moderation else None


def our_decisions(adult, words, views):
    saved = PreferenceList(
        NETWORK,
        [
            entry("adultContentPref", enabled=adult),
            entry("labelersPref", labelers=[{"did": LABELER}]),
            entry("mutedWordsPref", items=words),
        ],
    )
    judge = Moderator(READER, saved, muted_words(saved, now=1.7e9))
    judge.labelers[LABELER] = labeler_of(NETWORK, LABELER_VIEW, saved)
    return [
        [
            *(gravest(judge, post_of(NETWORK, each), place) for place in ("list", "alone")),
            *(gravest(judge, profile_of(NETWORK, each["author"]), p) for p in ("list", "alone")),
        ]
        for each in views
    ]


def test_we_decide_as_the_app_s_own_library_does(node):
    words = [muting(word, "content") for word in ("TEA", "green tea", "茶", "🍵", "s@ssy")]
    words += [
        muting("tea"),
        muting("tea", "content", actorTarget="exclude-following"),
        muting("tea", "content", expiresAt="2020-01-01T00:00:00.000Z"),
    ]
    settings = [(False, []), (True, []), *((False, [word]) for word in words)]
    labelled, worded = list(labelled_posts()), list(worded_posts())
    groups = [(settings[:2], labelled), (settings[2:], worded)]
    given = [
        {
            "settings": [
                {
                    "adultContentEnabled": adult,
                    "labels": {},
                    "labelers": [{"did": LABELER, "labels": {}}],
                    "mutedWords": words,
                    "hiddenPosts": [],
                }
                for adult, words in settings
            ],
            "posts": posts,
        }
        for settings, posts in groups
    ]

    official = node(
        Path(__file__).with_name("official_moderation.mjs"),
        {"userDid": READER, "labeler": LABELER_VIEW, "groups": given},
    )

    differences = [
        (setting, view, ours, theirs)
        for (settings, posts), results in zip(groups, official, strict=True)
        for setting, decisions in zip(settings, results, strict=True)
        for view, ours, theirs in zip(posts, our_decisions(*setting, posts), decisions, strict=True)
        if ours != theirs
    ]
    assert differences[:3] == []
    assert len({effect for decisions in official[0][1] for effect in decisions}) == 6


async def test_each_kind_of_read_marks_what_the_reader_s_settings_would_hide(
    agent, network, bob, carol
):
    agent.person.follow(bob)
    adult = {"$type": "com.atproto.label.defs#selfLabels", "values": [{"val": "porn"}]}
    root = bob.post("a picture", labels=adult)
    spoiler = bob.reply(root, "the Ending!")
    muted = carol.reply(root, "hello")
    below = carol.reply(spoiler, "below", root)
    agent.person.procedure("app.bsky.graph.muteActor", actor=carol.did)
    network.settle()
    await agent.call("mute_word", value="ending")

    timeline = await agent.call("get_timeline", detail="brief")
    thread = await agent.call("get_thread", uri=root["uri"])
    chain = await agent.call("get_thread_chain", uri=below["uri"])
    batch = await agent.call("get_posts", uris=[muted["uri"]])
    own_feed = await agent.call("get_author_feed", actor=carol.handle)
    [listed] = (await agent.call("get_mutes"))["items"]
    profile = await agent.call("get_profile", actor=carol.handle)

    def effects(*items):
        causes = (item["moderation"]["causes"] for item in items if "moderation" in item)
        return [(cause["type"], cause["effect"]) for each in causes for cause in each]

    assert [item["moderation"]["causes"] for item in timeline["items"]] == [
        [{"type": "muted_word", "effect": "hide", "on": "post", "words": ["ending"]}],
        [
            {"type": "label", "effect": "hide", "on": "post", "no_override": True}
            | {"label": "porn", "setting": "hide", "self_label": True}
        ],
    ]
    assert 'the app hides this: you muted "ending"\n> the Ending!' in timeline.text
    assert "the app covers its pictures: post labelled porn\n> a picture" in thread.text
    first, second = thread["replies"]
    assert [each["moderation"]["in_thread"] for each in (first, *first["replies"], second)] == [
        "show_more_replies",
        "left_out",
        "show_more_replies",
    ]
    assert effects(*chain["chain"]) == [
        ("label", "cover"),
        ("muted_word", "cover"),
        ("muted", "inform"),
    ]
    assert effects(*batch["items"], listed) == [("muted", "hide")] * 2
    assert (own_feed["count"], effects(*own_feed["items"])) == (2, [])
    assert effects(profile.data) == [("muted", "alert")]


async def test_labels_are_looked_up_only_when_met_and_their_marks_count_toward_the_limit(rig):
    store(rig.add(), entry("mutedWordsPref", items=[muting("x" * 900, "content")]))
    await rig.start()
    agent = await rig.client()
    own = rig.network.services["labeler_did"]
    labels = [{"val": value, "src": own} for value in ("rude", "threat", "extremist", "illicit")]
    views = [post_view(n, "x" * 900, labels=labels) for n in range(50)]
    await agent.call("get_timeline")
    assert not rig.proxy.seen("getServices")
    rig.proxy.on("getTimeline", serving_feed(views), times=None)

    pages = await every_page(agent, "get_timeline", limit=50)
    rig.proxy.on("getServices", answer(503))
    unmarked = await agent.call("get_timeline", limit=1)

    assert [item["uri"] for page in pages for item in page["items"]] == [v["uri"] for v in views]
    assert 'this: post labelled rude "Rude" by mod-authority.test; post' in pages[0].text
    assert len(rig.proxy.seen("getServices")) == len(pages) + 1
    assert unmarked["moderation_unread"].startswith("upstream_unavailable")
    assert unmarked["count"] == 1 and "label settings were not checked" in unmarked.text
