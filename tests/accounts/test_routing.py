"""Where a request goes, with which headers, and how far we page on our own."""

import base64
import json

import pytest

from at_mcp.accounts.call import MAX_PAGES, Call, Caller
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.writing import WriteCall
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.protocol.methods import Method
from support.proxy import Proxy, answer

LABELERS = "atproto-accept-labelers"


async def started(rig, person=None):
    """A function that runs some work as a new account."""
    rig.add(person=person)
    await rig.start()
    identity = await rig.daemon.roster.named("agent")
    return lambda work: identity.run(Caller(Grant.trusted("test")), work, kind=WriteCall)


def own_profile(call):
    return call.query(Method.appview("actor.getProfile"), actor=call.did)


def routes(rig, method):
    return {each.headers.get("atproto-proxy") for each in rig.proxy.seen(method)}


def claims(exchange):
    return json.loads(
        base64.urlsafe_b64decode(exchange.headers["authorization"].split(".")[1] + "==")
    )


@pytest.fixture
def appview(rig):
    """A proxy that the network file names as its AppView."""
    proxy = Proxy(rig.network.services["appview_url"])
    rig.cleanup.push_async_callback(proxy.close)
    rig.describe_network(appview_url=proxy.url)
    rig.configure(appview_reads="direct")
    return proxy


async def test_only_the_namespaces_methods_are_passed_to_the_appview(rig, network, bob):
    run = await started(rig)
    await run(own_profile)
    await run(lambda call: call.resolve(bob.handle))
    await run(lambda call: call.procedure(Method.appview("graph.muteActor"), {"actor": bob.did}))
    await run(
        lambda call: call.procedure(Method.preferences("actor.putPreferences"), {"preferences": []})
    )
    for method in ("getProfile", "muteActor"):
        assert routes(rig, method) == {f"{network.services['appview_did']}#bsky_appview"}
    for method in ("resolveHandle", "getPreferences", "putPreferences"):
        assert routes(rig, method) == {None}


@pytest.mark.parametrize("hosted_elsewhere", [False, True])
async def test_delve_keeps_the_preferences_of_accounts_that_it_does_not_host(
    rig, network, hosted_elsewhere
):
    pds = network.services["pds_url"] if hosted_elsewhere else rig.proxy.url
    rig.describe_network(namespace="town.delve", appview_keeps_preferences=True, pds=pds)
    run = await started(rig)
    await run(lambda call: call.query(Method.preferences("actor.getPreferences")))
    expected = f"{network.services['appview_did']}#bsky_appview" if hosted_elsewhere else None
    assert routes(rig, "town.delve.actor.getPreferences") == {expected}


async def test_reads_ask_for_the_labels_of_the_accounts_labelers(rig, network, bob, carol):
    own = network.services["labeler_did"]

    def subscribe(*dids):
        labelers = [{"did": did} for did in dids]
        preference = {"$type": "app.bsky.actor.defs#labelersPref", "labelers": labelers}
        bob.procedure("app.bsky.actor.putPreferences", preferences=[preference])

    async def header():
        await run(own_profile)
        return rig.proxy.seen("getProfile")[-1].headers[LABELERS]

    subscribe(own, carol.did)
    run = await started(rig, bob)
    assert await header() == f"{own};redact,{carol.did}"

    # A change made in the app is noticed within minutes, not paid for by every read.
    subscribe()
    assert await header() == f"{own};redact,{carol.did}"
    rig.clock.skip(301)
    rig.proxy.on("getPreferences", answer(502))
    assert await header() == f"{own};redact,{carol.did}"
    assert await header() == f"{own};redact"


async def test_direct_reads_use_a_token_bound_to_the_method(rig, network, appview, bob):
    run = await started(rig)
    await run(lambda call: call.procedure(Method.appview("graph.muteActor"), {"actor": bob.did}))
    network.settle()
    # The token lasts a minute by the PDS's clock, however wrong ours is.
    rig.clock.skip(4000)
    profile = await run(lambda call: call.query(Method.appview("actor.getProfile"), actor=bob.did))
    assert profile["viewer"]["muted"]

    [read] = appview.seen("getProfile")
    token = claims(read)
    assert (token["lxm"], token["aud"]) == (read.method, network.services["appview_did"])
    assert token["exp"] - token["iat"] == 60
    assert read.headers[LABELERS] and "atproto-proxy" not in read.headers
    assert not rig.proxy.seen("getProfile")
    assert not appview.seen("muteActor") and not appview.seen("getPreferences")
    assert rig.proxy.seen("getPreferences")


async def test_an_appview_that_refuses_a_direct_read_does_not_blame_the_password(rig, appview):
    run = await started(rig)
    appview.on("getProfile", answer(401, {"error": "BadJwtAudience"}))
    with pytest.raises(CallError, match="check appview_did") as raised:
        await run(own_profile)
    assert raised.value.code is Code.upstream_rejected
    assert not rig.proxy.seen("refreshSession")
    assert (await run(own_profile))["handle"]


class Scripted(Call):
    """A call whose answers hold only the cursors that it was given."""

    def __init__(self, cursors):
        self.cursors, self.asked = iter(cursors), []

    async def query(self, method, /, cursor=None):
        self.asked.append(cursor)
        return {"items": [], "cursor": next(self.cursors)}


@pytest.mark.parametrize("last", [None, "", 7, "start", "a", "b"])
async def test_paging_goes_past_empty_pages_until_a_cursor_is_missing_or_repeats(last):
    call = Scripted(["a", "b", last, "c"])
    assert (
        len([page async for page in call.pages(Method.appview("graph.getFollows"), cursor="start")])
        == 3
    )
    assert call.asked == ["start", "a", "b"]


async def test_endless_paging_fails_at_a_stated_bound():
    call = Scripted(map(str, range(2 * MAX_PAGES)))
    with pytest.raises(Unreadable, match=f"past {MAX_PAGES} pages"):
        [page async for page in call.pages(Method.appview("graph.getFollows"))]
    assert len(call.asked) == MAX_PAGES
