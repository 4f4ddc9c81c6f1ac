"""Budgets: what spends them, what does not, and setting them from each front."""

import json

import pytest
from twisted.internet import reactor
from twisted.internet.defer import gatherResults

from at_mcp.accounts.repository import Repository
from at_mcp.accounts.writing import WriteCall
from at_mcp.embedding import Accounts, CallError, SetupError
from at_mcp.limits import PRESETS
from at_mcp.protocol.records import Write, new_record
from support.processes import as_person, at_mcp, run
from support.proxy import answer, lose_answer
from support.repository import commit
from support.rig import tool_call


def dids(count):
    return [f"did:web:member{number}.test" for number in range(count)]


async def used(agent):
    budgets = (await agent.call("identity_status"))["budgets"]
    return {key: each["used"] for key, each in budgets.items() if each["used"]}


async def test_batches_spend_by_what_they_change_and_are_refused_whole(rig):
    agent = await rig.agent(limits="list_additions=100/day,deletes=3/day")
    pack = await agent.call("create_starter_pack", name="Pack", actors=dids(2))
    uri = (await agent.call("create_list", name="List", purpose="curate"))["uri"]

    refusal = await agent.refused("budget_exhausted", "add_to_list", list=uri, actors=dids(100))
    assert (refusal["limit"], refusal["left"]) == ("list_additions", 98)
    hopeless = await agent.refused(
        "budget_exhausted", "create_starter_pack", name="Large", actors=dids(101)
    )
    assert hopeless["retry"] == "change_argument" and "resets_at" not in hopeless.data
    assert len(rig.proxy.seen("applyWrites")) == 2

    await agent.call("add_to_list", list=uri, actors=dids(90))
    await agent.call("add_to_list", list=uri, actors=dids(98))
    assert (await agent.call("add_to_list", list=uri, actors=dids(98)))["unchanged"]
    await agent.refused("budget_exhausted", "remove_from_list", list=uri, actors=dids(4))
    await agent.call("remove_from_list", list=uri, actors=dids(1))
    await agent.call("delete_starter_pack", uri=pack["uri"])
    assert await used(agent) == {"list_additions": 100, "deletes": 2}

    # Enough for two commits, of which only the second names the list.
    commit(agent.person, "graph.listitem", [{"subject": each, "list": uri} for each in dids(150)])
    await rig.daemon.operations.ask("limits", name="agent", changes={"deletes": "2/day"})
    await agent.refused("budget_exhausted", "delete_list", uri=uri)
    await rig.daemon.operations.ask("limits", name="agent", changes={"deletes": "3/day"})
    assert (await agent.call("delete_list", uri=uri))["deleted_count"] == 248
    assert (await used(agent))["deletes"] == 3


async def test_each_action_spends_its_own_budget_and_taking_back_is_free(rig, bob, carol):
    budgets = ("likes", "follows", "deletes", "reports", "profile_edits")
    agent = await rig.agent(limits=",".join(f"{key}=1/hour" for key in budgets))
    theirs = [bob.post(text)["uri"] for text in "ab"]
    mine = [agent.person.post(text)["uri"] for text in "ab"]
    rig.network.settle()
    calls = [
        ("like", {"uri": theirs[0]}, {"uri": theirs[1]}),
        ("follow", {"actor": bob.did}, {"actor": carol.did}),
        ("delete_post", {"uri": mine[0]}, {"uri": mine[1]}),
        ("update_profile", {"display_name": "One"}, {"display_name": "Two"}),
    ]
    for tool, first, second in calls:
        await agent.call(tool, **first)
        assert (await agent.call(tool, **first))["unchanged"]
        await agent.refused("budget_exhausted", tool, **second)
    await agent.refused("budget_exhausted", "pin_post", uri=mine[1])
    await agent.call("report", subject=bob.did, reason="spam")
    await agent.refused("budget_exhausted", "report", subject=bob.did, reason="spam")

    assert not (await agent.call("unlike", uri=theirs[0]))["unchanged"]
    assert not (await agent.call("unfollow", actor=bob.did))["unchanged"]
    await agent.call("reply", uri=theirs[0], text="Replies are apart.")
    assert await used(agent) == dict.fromkeys(budgets, 1)


class TestOnTheFake:
    @pytest.fixture
    def network(self, fake):
        return fake

    @pytest.fixture
    def posts(self, bob):
        return [bob.post(str(number))["uri"] for number in range(12)]

    async def test_a_budget_holds_at_once_across_a_restart_and_until_its_reset(self, rig, posts):
        agent = await rig.agent(limits="likes=3/hour")

        results = await gatherResults([agent.attempt("like", uri=uri) for uri in posts[1:]])
        assert [each["code"] for each in results if each.is_error] == ["budget_exhausted"] * 8
        assert len(rig.proxy.seen("createRecord")) == 3

        await rig.restart()
        rig.clock.skip(-5000)
        await agent.refused("budget_exhausted", "like", uri=posts[0])
        rig.clock.skip(5000)
        refusal = await agent.refused("budget_exhausted", "like", uri=posts[0])
        for format in ("json", "text", "compact"):
            status = await (await rig.client(format=format)).call("identity_status")
            told = json.loads(status.text)
            assert told["limits"] == {"likes": "3/hour"} and told["budgets"]["likes"]["left"] == 0
            assert told["budgets"]["likes"]["resets_at"] == refusal["resets_at"]
        rig.clock.skip(refusal["retry_after"])
        await agent.call("like", uri=posts[0])
        assert await used(agent) == {"likes": 1}

    async def test_a_refusal_is_free_a_retry_counts_once_and_a_doubt_counts(self, rig, posts):
        agent = await rig.agent(limits="likes=2/hour")
        rig.proxy.on("createRecord", answer(400, {"error": "InvalidRequest", "message": "no"}))
        await agent.refused("upstream_rejected", "like", uri=posts[0])
        assert await used(agent) == {}

        rig.proxy.on("createRecord", answer(400, {"error": "ExpiredToken", "message": "old"}))
        await agent.call("like", uri=posts[0])
        assert await used(agent) == {"likes": 1}

        rig.proxy.on("createRecord", lose_answer)
        await agent.refused("write_outcome_unknown", "like", uri=posts[1])
        assert (await agent.call("like", uri=posts[1]))["unchanged"]
        assert await used(agent) == {"likes": 2}

    async def test_the_command_changes_a_running_account_and_binds_the_operator(self, rig, posts):
        rig.add()
        await at_mcp(rig, "limits", "agent", "--preset", "Careful", "--set", "likes=1/hour")
        await rig.start()
        agent, identity = await rig.client(), await rig.daemon.roster.named("agent")
        await agent.call("like", uri=posts[0])
        called = await rig.daemon.operations.call("agent", "like", {"uri": posts[1]})
        assert called["structuredContent"]["code"] == "budget_exhausted"

        bad = await at_mcp(rig, "limits", "agent", "--preset", "none", "--set", "likes=9", code=1)
        assert "N/hour" in bad.err and "Nothing was saved" in bad.err
        unknown = await at_mcp(rig, "limits", "nobody", "--preset", "none", "--json", code=1)
        assert unknown.json["code"] == "not_found"
        shown = (await at_mcp(rig, "limits", "agent", "--set", "likes=2/day", "--json")).json
        assert shown["limits"] == PRESETS["careful"].given() | {"likes": "2/day"}
        assert shown["budgets"]["likes"]["left"] == 1
        await agent.call("like", uri=posts[1])
        refusal = await agent.refused("budget_exhausted", "like", uri=posts[2])
        assert refusal["retry_after"] > 3600

        await rig.daemon.operations.ask("limits", name="agent", preset="none")
        await agent.call("like", uri=posts[2])
        assert await rig.daemon.roster.named("agent") is identity

    async def test_a_write_by_no_tool_is_bound_unless_its_call_is_unlimited(self, rig, bob):
        await rig.agent(limits="follows=0/day")
        identity, operations = await rig.daemon.roster.named("agent"), rig.daemon.operations

        class Unlimited(WriteCall):
            limited = False

        def follow(call):
            collection, repository = "app.bsky.graph.follow", Repository(call)
            record = new_record(collection, call.now(), subject=bob.did)
            return repository.create(Write(repository.uri(collection), record))

        with pytest.raises(CallError, match="follows budget"):
            await identity.run(operations.new_caller(), follow, kind=WriteCall)
        await identity.run(operations.new_caller(), follow, kind=Unlimited)
        assert len(rig.proxy.seen("createRecord")) == 1

    async def test_stdio_and_embedding_take_limits(self, rig, carol, posts):
        script = json.dumps(tool_call("like", uri=posts[0]))
        settings = as_person(rig, carol) | {"AT_MCP_LIMITS": "careful,likes=0/day"}
        ended = await run(rig, "at_mcp-stdio", input=script, **settings)
        refusal = json.loads(ended.out)["result"]["structuredContent"]
        assert (refusal["code"], refusal["retry"]) == ("budget_exhausted", "no")

        state, network = rig.directory / "embedded", rig.environment["AT_MCP_NETWORK"]
        with pytest.raises(SetupError, match="likes must be"):
            Accounts(reactor, state, network=network, limits={"likes": 1})
        accounts = Accounts(reactor, state, network=network, limits={"likes": "1/day"})
        accounts.startService()
        rig.cleanup.push_async_callback(accounts.stopService)
        account = await accounts.log_in(carol.handle, carol.app_password, rig.proxy.url)
        await account.call("like", uri=posts[0])
        with pytest.raises(CallError, match="likes budget"):
            await account.call("like", uri=posts[1])
