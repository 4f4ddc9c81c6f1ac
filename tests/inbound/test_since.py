"""What the inbox says has happened to an event since it was saved."""

from collections import Counter

import pytest
from twisted.internet.defer import Deferred

from at_mcp.protocol.syntax import KeyMaker
from at_mcp.tools.inbox.checks import MISSING_POSTS, OWN_PAGES
from support.jetstream import Bridge
from support.pds import POST, answer
from support.proxy import rewrite
from support.webhooks import status_is


async def inbox(rig, agent):
    rig.network.settle()
    rig.clock.skip(1)
    result = await agent.call("get_inbox")
    return result.text, {item["uri"]: item for item in result["items"]}


async def test_an_answer_from_any_client_is_named_until_it_is_deleted(rig, agent, bob):
    first, second = bob.mention(agent.person), bob.mention(agent.person)
    made = agent.person.reply(first, "from the app")

    text, items = await inbox(rig, agent)
    assert [(each["answered"], each["deleted"], each["unchecked"]) for each in items.values()] == [
        (made["uri"], False, []),
        (None, False, []),
    ]
    assert text.count("you answered it") == 1 and made["uri"] in text and second["uri"] in items

    agent.person.delete(made["uri"])
    assert (await inbox(rig, agent))[1][first["uri"]]["answered"] is None


@pytest.mark.parametrize("host", ["first", "second"])
async def test_a_deleted_post_is_marked_and_its_content_withheld(rig, agent, host):
    author = rig.network.person(host)
    uri = author.mention(agent.person, "regretted")["uri"]
    assert "regretted" in (await inbox(rig, agent))[0]

    author.delete(uri)
    text, items = await inbox(rig, agent)

    assert items[uri]["deleted"] is True and "deleted since" in text
    assert "regretted" not in f"{text} {items}"


async def test_a_post_that_is_omitted_for_another_reason_keeps_its_text(rig, agent):
    muted, blocked, blocking, away = people = [rig.network.person("second") for _ in range(4)]
    uris = [each.mention(agent.person, "still here")["uri"] for each in people]
    await inbox(rig, agent)

    agent.person.procedure("app.bsky.graph.muteActor", actor=muted.did)
    agent.person.create("app.bsky.graph.block", subject=blocked.did)
    blocking.create("app.bsky.graph.block", subject=agent.person.did)
    away.deactivate()
    text, items = await inbox(rig, agent)

    marks = [[name for name, on in items[uri]["author_viewer"].items() if on] for uri in uris]
    assert marks == [["muted"], ["blocking"], ["blocked_by"], []]
    assert [items[uri]["deleted"] for uri in uris] == [False, False, False, None]
    assert items[uris[3]]["unchecked"] == ["deleted", "author"]
    assert text.count("still here") == 4 and text.count("could not check") == 1

    rig.proxy.on("getPosts", rewrite(lambda found: found["posts"].clear()))
    assert (await inbox(rig, agent))[1][uris[0]]["deleted"] is False


async def test_a_streamed_post_is_deleted_only_if_the_appview_had_it_or_our_pds_would(rig, bob):
    bridge, far = Bridge(rig), rig.network.person("second")
    agent = await rig.agent(jetstream=1, jetstream_url=bridge.url("v2"), notifications=0)
    await bridge.connected()
    await inbox(rig, agent)
    to_us = {"$type": "app.bsky.richtext.facet#mention", "did": agent.person.did}
    facet = {"index": {"byteStart": 0, "byteEnd": 2}, "features": [to_us]}
    # The last is real but notifies nobody, so the AppView shows it and no sweep lists it.
    seen = far.post("hi")["uri"]
    uris = [f"at://{far.did}/{POST}/unindexed", f"at://{bob.did}/{POST}/unindexed", seen]
    for uri in uris:
        did, _, key = uri.split("/")[2:]
        bridge.emit(did, POST, {"text": "hi", "facets": [facet]}, rkey=key)
    await status_is(rig, pending=3)

    _, items = await inbox(rig, agent)
    assert [items[uri]["deleted"] for uri in uris] == [None, True, False]
    assert (items[uris[0]]["raw_text"], items[uris[0]]["unchecked"]) == ("hi", ["deleted"])

    far.delete(seen)
    await rig.restart()
    assert (await inbox(rig, await rig.client()))[1][seen]["deleted"] is True


@pytest.fixture
def world(build):
    world = build(inbox=True)
    world.call("get_inbox")
    world.run(2)
    return world


def asked_by(world, **arguments):
    world.asked.clear()
    return world.call("get_inbox", **arguments)["items"], Counter(world.asked)


def test_an_idle_inbox_checks_nothing(world):
    assert asked_by(world) == ([], {"listNotifications": 1})


@pytest.mark.parametrize("fault", [lambda: answer(500, {}), lambda: answer(200, {}), Deferred])
def test_a_check_that_fails_or_hangs_costs_only_its_own_fact(world, fault):
    world.mention()
    world.run(1)
    world.answers["listRecords"] = fault()
    began = world.elapsed

    [item], _ = asked_by(world)

    assert (item["text"], item["deleted"], item["unchecked"]) == ("hello", False, ["answered"])
    assert world.elapsed - began < 3.2 and world.status["problem"] is None


def test_the_search_for_answers_goes_back_only_as_far_as_it_must_and_may(world):
    def publish(count, ago):
        keys = KeyMaker(world.identity.runtime.random)
        for _ in range(count):
            uri = f"at://did:plc:a0/{POST}/{keys.next(world.clock.seconds() - ago)}"
            world.pds.records[uri] = {"uri": uri, "cid": "cid", "value": {"text": "mine"}}

    publish(1000, ago=7200)
    world.mention()
    world.run(1)
    [item], asked = asked_by(world)
    assert (item["unchecked"], asked["listRecords"]) == ([], 1)

    publish(1000, ago=0)
    [item], asked = asked_by(world)
    assert (item["unchecked"], asked["listRecords"]) == (["answered"], OWN_PAGES)


def test_posts_that_vanish_together_cost_a_bounded_number_of_requests(world):
    world.flood(["mention"] * 50, 60, 50)
    world.answers["getPosts"] = answer(200, {"posts": []})
    world.answers["getRecord"] = answer(400, {"error": "RecordNotFound"})

    items, asked = asked_by(world, limit=50)

    assert asked["getRecord"] == MISSING_POSTS
    assert [item["deleted"] for item in items] == [True] * 20 + [None] * 30
