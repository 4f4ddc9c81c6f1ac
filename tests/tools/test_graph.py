"""Follows, blocks and mutes of accounts."""

from support.proxy import Hold, answer, lose_answer, rewrite
from support.repository import checked, commit


def viewer(person, other):
    person.network.settle()
    return person.query("app.bsky.actor.getProfile", actor=other.did)["viewer"]


async def test_a_relation_is_made_once_and_undone_by_its_record_or_a_handle(rig, agent, bob):
    me = agent.person
    for kind, state in ("follow", "following"), ("block", "blocking"):
        rig.proxy.on("createRecord", lose_answer)
        await agent.refused("write_outcome_unknown", kind, actor=f"@{bob.handle}")
        again = await agent.call(kind, actor=bob.did)
        [record] = checked(me, f"graph.{kind}")
        assert again["unchanged"] and again["uri"] == record["uri"] == viewer(me, bob)[state]
        assert again["actor"] == record["value"]["subject"] == bob.did

        [twin] = commit(me, f"graph.{kind}", [{"subject": bob.did}])
        undone = await agent.call(f"un{kind}", uri=record["uri"])
        assert undone["deleted"] == [record["uri"], twin]

        made = await agent.call(kind, actor=bob.handle)
        assert not made["unchanged"]
        assert (await agent.call(f"un{kind}", uri=bob.handle))["deleted"] == [made["uri"]]
        assert (await agent.call(f"un{kind}", actor=bob.handle))["unchanged"]
        made = await agent.call(kind, actor=bob.handle)
        assert (await agent.call(f"un{kind}", actor=bob.handle))["deleted"] == [made["uri"]]
        await agent.refused("invalid_arguments", f"un{kind}")
        assert state not in viewer(me, bob)


async def test_blocking_and_its_undoing_need_no_appview(rig, agent, bob):
    stall = rig.proxy.on("getProfiles", Hold())
    blocking = agent.attempt("block", actor=bob.handle)
    await stall.arrived
    rig.clock.skip(5)
    made = await blocking

    rig.proxy.on("getProfiles", answer(503))
    assert viewer(agent.person, bob)["blocking"] == made["uri"]
    assert (await agent.call("unblock", uri=bob.handle))["deleted"] == [made["uri"]]


async def test_a_mute_says_whether_it_changed_anything(agent, bob):
    for tool, muted in ("mute", True), ("unmute", False):
        assert not (await agent.call(tool, actor=bob.handle))["unchanged"]
        assert viewer(agent.person, bob)["muted"] is muted
        assert (await agent.call(tool, actor=bob.handle))["unchanged"]


async def test_a_mute_of_only_reposts_or_quotes_shows_in_reads(agent, network, bob, carol):
    agent.person.follow(bob)
    bob.create("app.bsky.feed.repost", subject=carol.post("reposted"))
    bob.post("his own")
    network.settle()

    assert not (await agent.call("mute", actor=bob.handle, only_reposts=True))["unchanged"]
    timeline = await agent.call("get_timeline")
    assert [each["raw_text"] for each in timeline["items"]] == ["his own"]
    assert "you muted their reposts" in timeline.text
    assert (await agent.call("mute", actor=bob.handle, only_reposts=True))["unchanged"]

    await agent.call("mute", actor=bob.handle, only_quotes=True)
    profile = await agent.call("get_profile", actor=bob.did)
    assert profile["viewer"]["muted_quotes"] and "you muted their quotes" in profile.text
    assert not profile["viewer"]["muted"] and "muted_reposts" not in profile["viewer"]
    assert not (await agent.call("unmute", actor=bob.handle))["unchanged"]


async def test_a_partial_mute_never_silently_becomes_a_whole_one(rig, agent, bob):
    rig.proxy.on("getProfiles", rewrite(lambda it: it["profiles"][0].update(viewer={})))
    rig.network.settle()
    await agent.refused("not_served", "mute", actor=bob.did, only_reposts=True)
    rig.proxy.on("getProfiles", answer(503))
    await agent.refused("upstream_unavailable", "mute", actor=bob.did, only_reposts=True)
    assert not rig.proxy.seen("muteActor")

    async def ignore_the_options(exchange):
        agent.person.procedure("app.bsky.graph.muteActor", actor=bob.did)
        exchange.respond(200, {})

    rig.proxy.on("muteActor", ignore_the_options)
    receipt = await agent.call("mute", actor=bob.did, only_reposts=True)
    assert "may have muted the whole account" in receipt["note"]


async def test_what_names_no_one_else_is_refused(rig, agent, bob):
    theirs = bob.follow(agent.person)
    for tool in "follow", "block", "mute":
        await agent.refused("handle_not_resolved", tool, actor="nobody.test")
        await agent.refused("invalid_arguments", tool, actor=agent.person.handle)
    for uri in theirs["uri"], bob.post("hello")["uri"], "who knows":
        await agent.refused("wrong_record_kind", "unfollow", uri=uri)

    assert [each.method for each in rig.proxy.seen() if each.body] == [
        "com.atproto.server.createSession"
    ]


async def test_delve_follows_in_blueskys_namespace_and_unfollows_in_both(rig, bob):
    rig.describe_network(namespace="town.delve")
    # Without the renaming, the PDS keeps the two namespaces apart.
    rig.proxy.namespace = None
    rig.proxy.on("getProfiles", answer(200, {"profiles": [{"did": bob.did}]}), times=None)
    agent = await rig.agent()
    me = agent.person

    for kind in "follow", "block":
        made = await agent.call(kind, actor=bob.did)
        assert [each["uri"] for each in checked(me, f"graph.{kind}")] == [made["uri"]]
        older = me.create(f"town.delve.graph.{kind}", subject=bob.did)

        undone = await agent.call(f"un{kind}", uri=made["uri"])

        assert undone["deleted"] == [made["uri"], older["uri"]]
        assert not me.records(f"town.delve.graph.{kind}") + checked(me, f"graph.{kind}")


async def visit_get_relationships(call, scene):
    await call("get_relationships", actor=scene.me.did, others=[scene.bob.did])
