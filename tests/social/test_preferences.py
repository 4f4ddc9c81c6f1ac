"""Edits of the preferences, beside the same edits made by @atproto/api."""

from copy import deepcopy
from pathlib import Path
from typing import get_args

import pytest
from lexrpc.base import _bundled_lexicons

from at_mcp.protocol.network import load_network
from at_mcp.social import labelers, muted_words, preferences
from at_mcp.social.preferences import PreferenceList
from at_mcp.tools.moderation.reports import Reason, reason_type
from support.preferences import STRANGE, entry

BLUESKY = load_network("bluesky")
ALICE, BOB = "did:plc:alice", "did:plc:bob"
FEED, OLD_FEED = (f"at://{ALICE}/app.bsky.feed.generator/{key}" for key in ("new", "old"))
LIST = f"at://{ALICE}/app.bsky.graph.list/3kabcdefghijk"
SOON = "2030-01-01T00:00:00.000Z"
FIRST_VERSION = entry("savedFeedsPref", saved=[OLD_FEED, LIST], pinned=[LIST], timelineIndex=1)
CROWDED = [
    entry("adultContentPref", enabled=True, extra=1),
    entry("adultContentPref", enabled=False, extra=2),
    entry("contentLabelPref", label="porn", visibility="warn", extra=1),
    entry("contentLabelPref", label="porn", labelerDid=BOB, visibility="hide"),
    entry("contentLabelPref", label="nsfw", visibility="hide"),
    entry("feedViewPref", feed="home", hideReposts=True, hideRepliesByUnfollowed=False),
    entry("feedViewPref", feed=FEED, hideReplies=False, hideRepliesByUnfollowed=False),
    entry("threadViewPref", sort="oldest", lab_other=True),
    entry("interestsPref", tags=["art"], extra=1),
    entry("labelersPref", labelers=[{"did": BOB, "extra": 1}]),
    entry(
        "mutedWordsPref",
        items=[
            {"value": "old", "targets": ["tag"], "actorTarget": "all"},
            {"id": "tea", "value": "tea", "targets": [], "actorTarget": "all", "expiresAt": SOON},
        ],
    ),
    entry(
        "savedFeedsPrefV2",
        items=[
            {"id": "a", "type": "feed", "value": OLD_FEED, "pinned": False, "extra": 1},
            {"id": "b", "type": "list", "value": LIST, "pinned": False},
        ],
    ),
    FIRST_VERSION,
    STRANGE,
]


def new_id():
    return "3kaaaaaaaaaaa"


def setting(screen, **values):
    return lambda saved: saved.update(screen.kind, screen.stored(BLUESKY, values), **screen.which)


def muting(word):
    call = ["addMutedWord", {"value": word, "targets": ["tag"], "expiresAt": SOON}]
    return call, lambda saved: muted_words.mute(saved, word, ["tag"], False, SOON, new_id)


def labelling(label, labeler, ours, theirs):
    call = ["setContentLabelPref", label, theirs, *filter(None, [labeler])]
    return call, lambda saved: labelers.set_visibility(saved, label, labeler, ours)


ANYWHERE = [
    (["setAdultContentEnabled", True], setting(preferences.AdultContent, enabled=True)),
    (
        ["setFeedViewPrefs", "home", {"hideQuotePosts": True}],
        setting(preferences.HomeFeed, hide_quotes=True),
    ),
    (["setThreadViewPrefs", {"sort": "newest"}], setting(preferences.Threads, sort="newest")),
    (["setInterestsPref", {"tags": ["tv"]}], setting(preferences.Interests, tags=["tv"])),
    (
        ["setVerificationPrefs", {"hideBadges": True}],
        setting(preferences.VerificationBadges, hide_badges=True),
    ),
    (
        ["setPostInteractionSettings", {"threadgateAllowRules": []}],
        setting(preferences.InteractionDefaults, reply_rule=[]),
    ),
    (["addLabeler", ALICE], lambda saved: labelers.set_subscribed(saved, ALICE, True)),
    (["removeLabeler", BOB], lambda saved: labelers.set_subscribed(saved, BOB, False)),
    labelling("porn", None, "show", "ignore"),
    labelling("graphic-media", None, "hide", "hide"),
    labelling("nudity", None, "warn", "warn"),
    labelling("porn", BOB, "warn", "warn"),
    *map(muting, [" #Cats ", "##two", "#\ufe0f\u20e3", "a\r\nb\u200bc", "two words"]),
    (
        ["addSavedFeeds", [{"type": "feed", "value": FEED, "pinned": True}]],
        lambda saved: preferences.save(saved, FEED, True, new_id),
    ),
]
IN_THE_CROWD = [
    (
        ["removeMutedWord", {"id": "tea", "value": "tea"}],
        lambda saved: muted_words.unmute(saved, "#TEA", new_id),
    ),
    (
        [
            "updateMutedWord",
            {"id": "tea", "targets": ["tag"], "actorTarget": "exclude-following", "expiresAt": ""},
        ],
        lambda saved: muted_words.mute(saved, "Tea", ["tag"], True, None, new_id),
    ),
    (
        ["updateSavedFeeds", [{"id": "b", "type": "list", "value": LIST, "pinned": True}]],
        lambda saved: preferences.save(saved, LIST, True, new_id),
    ),
    (["removeSavedFeeds", ["a"]], lambda saved: preferences.unsave(saved, OLD_FEED, new_id)),
]


def comparable(value):
    """Without what differs each time: new ids and the time of the edit."""
    if isinstance(value, list):
        return list(map(comparable, value))
    if not isinstance(value, dict):
        return value
    same = {key: comparable(each) for key, each in value.items() if key != "updatedAt"}
    return same | ({"id": "new"} if len(value.get("id", "")) == len(new_id()) else {})


def test_each_edit_leaves_what_the_apps_library_leaves(node):
    cases = [(start, *edit) for start in ([], [FIRST_VERSION], CROWDED) for edit in ANYWHERE]
    cases += [(CROWDED, *edit) for edit in IN_THE_CROWD]
    script = Path(__file__).with_name("preference_edits.mjs")
    theirs = node(script, [(start, call) for start, call, _ in cases])

    for (start, call, edit), expected in zip(cases, theirs, strict=True):
        saved = PreferenceList(BLUESKY, deepcopy(start))
        edit(saved)
        assert comparable(saved.entries) == comparable(expected), call


def test_malformed_entries_are_passed_over_and_malformed_items_are_kept():
    junk = [None, 3, {"value": 4, "id": "x"}]
    saved = PreferenceList(
        BLUESKY,
        [
            entry("mutedWordsPref", items=[*junk, {"value": "a", "targets": 1, "expiresAt": "?"}]),
            entry("mutedWordsPref", items="none"),
            entry("savedFeedsPrefV2", items=deepcopy(junk)),
            entry("labelersPref", labelers=[*junk, {"did": "nobody"}, {"did": BOB}]),
        ],
    )

    assert [word.value for word in muted_words.muted_words(saved, 0)] == ["a"]
    assert (preferences.saved_feeds(saved), labelers.subscriptions(saved)) == ([], [BOB])
    muted_words.unmute(saved, "a", new_id)
    preferences.save(saved, FEED, None, new_id)
    assert saved.get("mutedWordsPref")["items"] == junk
    assert saved.get("savedFeedsPrefV2")["items"][:-1] == junk


def test_a_word_is_unmuted_by_what_was_given_or_by_what_was_stored():
    family = "👨\u200d👩\u200d👧"
    for spelling in (family, muted_words.sanitized(family)):
        saved = PreferenceList(BLUESKY, [])
        muted_words.mute(saved, family, ["tag"], False, None, new_id)
        muted_words.unmute(saved, spelling, new_id)
        assert muted_words.muted_words(saved, 0) == []


def test_every_reason_for_a_report_is_one_of_the_lexicons():
    [lexicon] = [each for each in _bundled_lexicons if each["id"] == "tools.ozone.report.defs"]
    known = set(lexicon["defs"]["reasonType"]["knownValues"])

    sent = {reason_type(reason, None) for reason in get_args(Reason)}

    assert known ^ sent == {"tools.ozone.report.defs#reasonAppeal"}


@pytest.mark.parametrize(
    ("reason", "older"),
    [
        ("spam", "Spam"),
        ("misleading_scam", "Misleading"),
        ("harassment_troll", "Rude"),
        ("sexual_other", "Sexual"),
        ("self_harm_other", "Violation"),
        ("other", "Other"),
    ],
)
def test_a_service_that_takes_only_the_first_reasons_is_sent_one_of_those(reason, older):
    older = f"com.atproto.moderation.defs#reason{older}"

    assert reason_type(reason, [older]) == older
    assert reason_type(reason, []) is None
