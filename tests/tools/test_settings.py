"""The settings screens, muted words and saved feeds."""

import pytest
from atproto_client.models.app.bsky.feed import send_interactions
from twisted.internet.defer import gatherResults

from at_mcp.protocol.syntax import is_tid, parse_time
from support.preferences import entry, store, stored
from support.proxy import Hold, answer, lose_answer
from support.repository import checked

SETTINGS = {
    "home_feed": {"hide_quotes": True, "saved_feed_samples": True},
    "threads": {"sort": "newest", "tree_view": True},
    "interaction_defaults": {"reply_rule": ["mentioned"], "quotes": "disabled"},
    "adult_content": {"enabled": True},
    "interests": {"tags": ["art", "tech"]},
    "verification": {"hide_badges": True},
    "discoverable": {"hide_from_recommendations": True},
    "activity_subscriptions": {"allow": "mutuals"},
}


def writes(rig):
    return [each.method for each in rig.proxy.seen() if each.body and "server" not in each.method]


def curated(person):
    return person.create("app.bsky.graph.list", name="L", purpose="app.bsky.graph.defs#curatelist")


@pytest.mark.parametrize("namespace", ["app.bsky", "town.delve"])
async def test_each_kind_of_setting_is_changed_read_back_and_undone(rig, namespace):
    rig.describe_network(namespace=namespace)
    agent = await rig.agent()
    person, born = agent.person, entry("personalDetailsPref", birthDate="1990-01-01T00:00:00.000Z")
    store(person, born, entry("feedViewPref", feed="home", hideReposts=True, lab_new="kept"))
    before = await agent.call("get_preferences")

    receipts = await gatherResults(
        [agent.attempt("set_preference", kind=kind, **values) for kind, values in SETTINGS.items()]
    )

    after = await agent.call("get_preferences")
    for receipt, (kind, values) in zip(receipts, SETTINGS.items(), strict=True):
        assert (receipt["changed"], receipt["unchanged"]) == (list(values), False)
        assert receipt["now"] == receipt["previous"] | values
        assert after[kind] == before[kind] | values
    assert "home_feed: hide_replies=false hide_reposts=true hide_quotes=true" in after.text
    assert after["adult_content"]["declared_over_18"] and "1990" not in after.text + str(after.data)
    [home] = stored(person, "feedViewPref")
    assert home["hideQuotePosts"] and home["hideReposts"] and home["lab_new"] == "kept"
    assert stored(person, "postInteractionSettingsPref") == [
        {
            "threadgateAllowRules": [{"$type": "app.bsky.feed.threadgate#mentionRule"}],
            "postgateEmbeddingRules": [{"$type": "app.bsky.feed.postgate#disableRule"}],
        }
    ]
    assert stored(person, "interestsPref")[0]["updatedAt"]
    assert stored(person, "personalDetailsPref") == [{"birthDate": born["birthDate"]}]
    [declaration] = checked(person, "notification.declaration")
    [visibility] = person.records("app.bsky.actor.contentVisibilityDeclaration")
    assert declaration["value"]["allowSubscriptions"] == "mutuals"
    assert visibility["value"]["hideFromAlgorithmicRecommendations"] is True

    for receipt in receipts:
        await agent.call("set_preference", kind=receipt["kind"], **receipt["previous"])
    assert (await agent.call("get_preferences")).data == before.data


async def test_a_setting_that_is_as_asked_or_is_refused_writes_nothing(agent, rig):
    for kind, values in [
        ("threads", {"sort": "top"}),
        ("interests", {"tags": []}),
        ("interaction_defaults", {"reply_rule": ["everyone"]}),
        ("activity_subscriptions", {"allow": "followers"}),
    ]:
        receipt = await agent.call("set_preference", kind=kind, **values)
        assert (receipt["unchanged"], receipt["changed"]) == (True, [])
    for argument, kind, values in [
        ("kind", "threads", {}),
        ("hide_replies", "threads", {"sort": "top", "hide_replies": False}),
        ("enabled", "adult_content", {"enabled": True}),
        ("tags", "interests", {"tags": ["a"] * 101}),
        ("tags[1]", "interests", {"tags": ["a", "b" * 65]}),
        ("reply_rule", "interaction_defaults", {"reply_rule": ["everyone", "followers"]}),
    ]:
        refusal = await agent.refused("invalid_arguments", "set_preference", kind=kind, **values)
        assert refusal["argument"] == argument

    assert writes(rig) == []


async def test_a_default_rule_that_is_not_given_is_kept_even_if_it_is_unknown(agent):
    person, rules = agent.person, [{"$type": "app.bsky.feed.threadgate#futureRule", "n": 1}]
    store(person, entry("postInteractionSettingsPref", threadgateAllowRules=rules))
    friends = curated(person)["uri"]

    def allowed():
        return person.query("app.bsky.actor.getPreferences")["preferences"][-1][
            "threadgateAllowRules"
        ]

    await agent.call("set_preference", kind="interaction_defaults", quotes="disabled")
    assert allowed() == rules
    by_handle = friends.replace(person.did, person.handle)
    await agent.call("set_preference", kind="interaction_defaults", reply_rule=[by_handle])
    assert allowed() == [{"$type": "app.bsky.feed.threadgate#listRule", "list": friends}]
    await agent.call("set_preference", kind="interaction_defaults", reply_rule=[])
    assert allowed() == []


async def test_a_declaration_made_meanwhile_is_not_overwritten(agent, rig):
    person, collection = agent.person, "app.bsky.notification.declaration"
    hold = rig.proxy.on("putRecord", Hold())

    pending = agent.attempt("set_preference", kind="activity_subscriptions", allow="none")
    await hold.arrived
    person.create(collection, "self", allowSubscriptions="mutuals", extra="kept")
    await hold.release()

    assert (await pending)["code"] == "changed_meanwhile"
    again = await agent.call("set_preference", kind="activity_subscriptions", allow="none")
    [record] = person.records(collection)
    assert again["previous"] == {"allow": "mutuals"}
    assert (record["value"]["allowSubscriptions"], record["value"]["extra"]) == ("none", "kept")


async def test_preferences_that_cannot_be_read_are_never_written_over(agent, rig):
    store(agent.person)
    rig.proxy.on("actor.getPreferences", answer(200, {}))
    await agent.refused("response_unreadable", "mute_word", value="tea")
    assert writes(rig) == []

    rig.proxy.on("putPreferences", lose_answer)
    await agent.refused("write_outcome_unknown", "mute_word", value="tea")
    assert (await agent.call("mute_word", value="tea"))["unchanged"]
    assert len(stored(agent.person, "mutedWordsPref")[0]["items"]) == 1


async def test_a_word_is_muted_changed_unmuted_and_muted_again_as_it_was(agent, rig):
    person, other = agent.person, {"id": "1", "value": "a\nb", "targets": [], "actorTarget": "all"}
    store(person, entry("mutedWordsPref", items=[other]))

    def words():
        return stored(person, "mutedWordsPref")[0]["items"]

    first = await agent.call("mute_word", value=" #Tea ")
    [_, word] = words()
    assert is_tid(key := word.pop("id")) and first["previous"] == []
    assert word == {"value": "Tea", "targets": ["tag", "content"], "actorTarget": "all"}
    assert (await agent.call("mute_word", value="tea", targets=["content", "tag"]))["unchanged"]

    await agent.call(
        "mute_word", value="TEA", tags_only=True, duration="7d", only_non_followed=True
    )
    [_, word] = words()
    assert (word["id"], word["targets"], word["actorTarget"]) == (key, ["tag"], "exclude-following")
    assert parse_time(word["expiresAt"]) == pytest.approx(rig.clock.seconds() + 7 * 86400, abs=600)
    text = (await agent.call("get_preferences")).text
    assert (
        '  "a\\nb", tags only\n  "Tea", tags only, only from accounts not followed, until' in text
    )

    [removed] = (await agent.call("unmute_word", value="#tea"))["removed"]
    assert words() == [other]
    assert (await agent.call("unmute_word", value="tea"))["unchanged"]
    await agent.call("mute_word", **removed)
    assert words()[1] | {"id": key} == word


async def test_a_mute_that_makes_no_sense_is_refused_by_name(agent, rig):
    for argument, given in [
        ("value", {"value": " # "}),
        ("value", {"value": "a" * 1001}),
        ("targets", {"targets": ["text"]}),
        ("targets", {"targets": ["content"], "tags_only": True}),
        ("expires_at", {"expires_at": "tomorrow"}),
        ("expires_at", {"expires_at": "9999-12-31T23:59:59-10:00"}),
        ("expires_at", {"expires_at": "2001-01-01"}),
        ("expires_at", {"expires_at": "2999-01-01", "duration": "24h"}),
    ]:
        refusal = await agent.refused("invalid_arguments", "mute_word", **{"value": "tea", **given})
        assert refusal["argument"] == argument

    assert writes(rig) == []


async def test_a_feed_and_a_list_are_saved_pinned_and_unsaved(agent, rig, network, bob):
    person, feed, bobs = agent.person, network.services["feed_uri"], curated(bob)["uri"]
    store(person)

    def feeds():
        [saved] = stored(person, "savedFeedsPrefV2")
        return [(each["type"], each["value"], each["pinned"]) for each in saved["items"]]

    following = ("timeline", "following", True)
    saved = await agent.call("save_feed", uri=feed)
    await agent.call("save_feed", uri=bobs.replace(bob.did, bob.handle), pinned=True)
    assert feeds() == [following, ("list", bobs, True), ("feed", feed, False)]
    assert (saved["previous"], saved["pinned"]) == (None, False)
    assert "another client" in saved["note"]
    assert f"list {bobs} (pinned)" in (await agent.call("get_preferences")).text

    again = await agent.call("save_feed", uri=bobs)
    assert (again["unchanged"], again["pinned"]) == (True, True)
    bob.delete(bobs)
    await agent.call("save_feed", uri=bobs, pinned=False)
    assert feeds() == [following, ("list", bobs, False), ("feed", feed, False)]
    await agent.call("unsave_feed", uri=bobs)
    assert feeds() == [following, ("feed", feed, False)]
    assert (await agent.call("unsave_feed", uri=bobs))["unchanged"]
    await agent.refused("not_found", "save_feed", uri=bobs)
    assert len(writes(rig)) == 4


async def test_feedback_goes_to_the_feeds_own_service_if_it_takes_any(agent, rig, network, bob):
    service, post = network.services["feedgen_did"], bob.post("hello")["uri"]
    feed = bob.create(
        "app.bsky.feed.generator", "mine", did=service, displayName="F", acceptsInteractions=True
    )["uri"]
    network.settle()
    given = {"uri": post, "kind": "show_less", "feed_context": "why", "req_id": "r1"}

    deaf = network.services["feed_uri"]
    await agent.refused("invalid_arguments", "feed_feedback", feed=deaf, **given)
    assert writes(rig) == []
    await agent.refused("upstream_not_implemented", "feed_feedback", feed=feed, **given)
    rig.proxy.on("sendInteractions", answer(200))
    await agent.call("feed_feedback", feed=feed, **given)

    sent = rig.proxy.seen("sendInteractions")[-1]
    [interaction] = send_interactions.Data.model_validate(sent.json).interactions
    assert sent.headers["atproto-proxy"] == f"{service}#bsky_fg"
    assert (sent.json["feed"], interaction.item) == (feed, post)
    assert interaction.event == "app.bsky.feed.defs#requestLess"
    assert (interaction.feed_context, interaction.req_id) == ("why", "r1")


async def test_another_namespace_gets_its_own_names_and_no_feedback(rig, network, bob):
    rig.describe_network(namespace="town.delve", not_served=["feed.sendInteractions"])
    agent = await rig.agent()
    feed, post = (
        uri.replace("app.bsky", "town.delve")
        for uri in (network.services["feed_uri"], bob.post("hello")["uri"])
    )

    await agent.call("save_feed", uri=feed)
    await agent.call("mute_word", value="tea")
    await agent.call("set_label_visibility", label="spam", visibility="show")
    await agent.call("bookmark", uri=post)
    await agent.call("report", subject=post, reason="spam")

    read = await agent.call("get_preferences")
    assert read["saved_feeds"][-1] == {"type": "feed", "value": feed, "pinned": False}
    assert [word["value"] for word in read["muted_words"]] == ["tea"]
    assert not [each for each in rig.proxy.seen() if "app.bsky" in f"{each.target}{each.body}"]
    assert "feed_feedback" not in await agent.tools()
    await agent.refused("not_served", "feed_feedback", feed=feed, uri=post, kind="show_more")
