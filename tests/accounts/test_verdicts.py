"""A PDS passes on other services' refusals word for word. None is a verdict on our account."""

import pytest

from support.proxy import Proxy, answer, drop_request, rewrite

UNRESOLVED = answer(400, {"error": "InvalidRequest", "message": "Unable to resolve handle"})


async def assert_untouched(rig, agent):
    status = await agent.call("identity_status")
    assert (status["logged_in"], status["problem"]) == (True, None)
    assert not rig.proxy.seen("refreshSession") and len(rig.proxy.seen("createSession")) == 1


@pytest.mark.parametrize(
    ("status", "name"),
    [
        (401, "AuthenticationRequired"),
        (400, "ExpiredToken"),
        (400, "InvalidToken"),
        (401, "AccountTakedown"),
        (401, "AccountDeactivated"),
        (400, "RepoDeactivated"),
    ],
)
async def test_another_services_refusal_causes_no_refresh_and_no_second_write(
    rig, network, agent, bob, status, name
):
    post = bob.post("hello")
    for method, tool, arguments in (
        ("getFeed", "get_feed", {"feed": network.services["feed_uri"]}),
        ("muteActor", "mute", {"actor": bob.did}),
        ("getRecord", "get_record", {"uri": post["uri"]}),
    ):
        rig.proxy.on(method, answer(status, {"error": name}))
        refusal = await agent.refused("upstream_rejected", tool, **arguments)
        assert "password" not in refusal.text and len(rig.proxy.seen(method)) == 1
    await assert_untouched(rig, agent)


@pytest.mark.parametrize("change", ["deactivate", "take_down"])
async def test_a_neighbours_absence_is_not_ours(rig, agent, bob, change):
    getattr(bob, change)()

    await agent.refused("upstream_rejected", "get_profile", actor=bob.did)

    await assert_untouched(rig, agent)


async def test_a_write_is_not_sent_again_while_its_refusal_is_unexplained(rig, agent, bob):
    rig.proxy.on("muteActor", answer(401))
    rig.proxy.on("getSession", drop_request, times=None)

    await agent.refused("upstream_failed", "mute", actor=bob.did)

    assert len(rig.proxy.seen("muteActor")) == 1
    await assert_untouched(rig, agent)


@pytest.fixture
def appview(rig):
    proxy = Proxy(rig.network.services["appview_url"])
    rig.cleanup.push_async_callback(proxy.close)
    rig.describe_network(appview_url=proxy.url)
    return proxy


@pytest.mark.parametrize(
    ("at_pds", "at_appview"),
    [(UNRESOLVED, answer(503)), (UNRESOLVED, answer(403)), (answer(403), answer(503))],
    ids=["appview down", "appview forbids", "pds forbids"],
)
async def test_an_outage_is_not_taken_for_an_unknown_handle(rig, appview, bob, at_pds, at_appview):
    agent = await rig.agent()
    rig.proxy.on("resolveHandle", at_pds, times=None)
    appview.on("resolveHandle", at_appview, times=None)

    await agent.refused("upstream_unavailable", "post", text=f"hello @{bob.handle}")
    await agent.refused("upstream_unavailable", "follow", actor=bob.handle)

    assert not rig.proxy.seen("createRecord")


async def test_the_appview_has_the_last_word_on_a_handle(rig, appview, bob):
    agent = await rig.agent()
    rig.proxy.on("resolveHandle", UNRESOLVED)

    await agent.call("follow", actor=bob.handle)
    await agent.refused("handle_not_resolved", "follow", actor="nobody.second")

    assert [each.headers.get("authorization") for each in appview.seen()] == [None, None]


async def test_an_account_left_out_of_an_answer_is_not_called_missing(rig, agent, bob, carol):
    rig.proxy.on("getRelationships", rewrite(lambda answer: answer["relationships"].pop()))
    asked = {"actor": agent.person.did, "others": [bob.did, carol.did]}

    await agent.refused("response_unreadable", "get_relationships", **asked)

    missing = {"actor": carol.did, "notFound": True}
    rig.proxy.on(
        "getRelationships", rewrite(lambda answer: answer["relationships"].__setitem__(1, missing))
    )
    items = (await agent.call("get_relationships", **asked))["items"]
    assert [each["not_found"] for each in items] == [False, True]
