"""Changing who may answer a post, hiding replies and detaching quotes."""

from support.proxy import pass_on
from support.repository import checked

THREADGATE, POSTGATE = "app.bsky.feed.threadgate", "app.bsky.feed.postgate"


def gates(agent, kind):
    return [record["value"] for record in checked(agent.person, f"feed.{kind}gate")]


def view(person, post):
    person.network.settle()
    return person.query("app.bsky.feed.getPosts", uris=post["uri"])["posts"][0]


def quote(person, post):
    return person.post("look", embed={"$type": "app.bsky.embed.record", "record": post})


async def test_rules_change_one_at_a_time_and_can_be_put_back(rig, agent, bob):
    me = agent.person
    post = me.post("hello")
    friends = me.create("app.bsky.graph.list", name="L", purpose="app.bsky.graph.defs#curatelist")

    def change(**rules):
        return agent.call("set_post_interactions", uri=post["uri"], **rules)

    rule = ["mentioned", "following", "followers", friends["uri"].replace(me.did, me.handle)]
    first = await change(reply_rule=rule, quotes="disabled")
    assert first["reply_rule"] == [*rule[:3], friends["uri"]]
    assert len(rig.proxy.seen("applyWrites")) == 1
    viewer = view(bob, post)["viewer"]
    assert viewer["replyDisabled"] and viewer["embeddingDisabled"]
    me.create("app.bsky.graph.listitem", list=friends["uri"], subject=bob.did)
    assert not view(bob, post)["viewer"]["replyDisabled"]

    second = await change(reply_rule=["nobody"])
    assert (second["reply_rule"], second["quotes"]) == ([], "disabled")
    assert gates(agent, "thread")[0]["allow"] == [] and gates(agent, "post")
    rig.proxy.clear()
    assert (await change(reply_rule=[], quotes="disabled"))["unchanged"]
    assert (await change())["unchanged"] and not rig.proxy.seen("applyWrites")

    undone = await change(**first["previous"])
    assert (undone["reply_rule"], undone["quotes"]) == (["everyone"], "allowed")
    assert undone["threadgate_uri"] is undone["postgate_uri"] is None
    assert gates(agent, "thread") == gates(agent, "post") == []


async def test_an_edit_keeps_what_it_does_not_know_and_yields_to_another_client(rig, agent, bob):
    post = agent.person.post("hello")
    reply = bob.reply(post, "hi")["uri"]
    agent.person.create(THREADGATE, post["uri"][-13:], post=post["uri"], allow=[], later="kept")
    [before] = gates(agent, "thread")

    async def overtaken(exchange):
        agent.person.post("from elsewhere")
        await pass_on(exchange)

    rig.proxy.on("applyWrites", overtaken)
    await agent.refused("changed_meanwhile", "hide_reply", uri=reply)
    assert gates(agent, "thread") == [before]

    await agent.call("hide_reply", uri=reply)
    assert gates(agent, "thread") == [before | {"hiddenReplies": [reply]}]
    await agent.call("set_post_interactions", uri=post["uri"], reply_rule=["everyone"])
    await agent.call("unhide_reply", uri=reply)
    del before["allow"]
    assert gates(agent, "thread") == [before]


async def test_a_reply_at_any_depth_is_hidden_and_shown_again_even_once_deleted(agent, bob):
    post = agent.person.post("hello")
    near = bob.reply(post, "near")
    deep = bob.reply(near, "deep", root=post)

    hidden = [await agent.call("hide_reply", uri=each["uri"]) for each in (near, deep, deep)]

    assert [each["unchanged"] for each in hidden] == [False, False, True]
    assert hidden[1]["subject_uri"] == post["uri"]
    assert view(bob, post)["threadgate"]["record"]["hiddenReplies"] == [near["uri"], deep["uri"]]
    assert "allow" not in gates(agent, "thread")[0]
    bob.delete(deep["uri"])
    shown = [await agent.call("unhide_reply", uri=each["uri"]) for each in (deep, near, near)]
    assert [each["unchanged"] for each in shown] == [False, False, True]
    assert gates(agent, "thread") == []


async def test_a_quote_is_detached_and_reattached(agent, bob):
    post = agent.person.post("hello")
    card = {"uri": "https://example.com", "title": "", "description": ""}
    media = {"$type": "app.bsky.embed.external", "external": card}
    embed = {"$type": "app.bsky.embed.recordWithMedia", "record": {"record": post}, "media": media}
    plain, with_media = quote(bob, post), bob.post("look", embed=embed)

    for each in (plain, with_media):
        await agent.call("detach_quote", uri=each["uri"])
    assert gates(agent, "post")[0]["detachedEmbeddingUris"] == [plain["uri"], with_media["uri"]]
    assert view(bob, plain)["embed"]["record"]["detached"]

    for each in (plain, with_media):
        await agent.call("reattach_quote", uri=each["uri"])
    assert gates(agent, "post") == []
    assert view(bob, plain)["embed"]["record"]["value"]["text"] == "hello"


async def test_what_is_not_the_accounts_to_govern_is_refused(rig, agent, bob):
    mine, theirs, gone = agent.person.post("mine"), bob.post("theirs"), agent.person.post("gone")
    agent.person.delete(gone["uri"])
    my_reply = agent.person.reply(theirs, "hi")
    full = [f"{theirs['uri']}{n}" for n in range(50)]
    agent.person.create(POSTGATE, mine["uri"][-13:], post=mine["uri"], detachedEmbeddingUris=full)

    for code, tool, post in [
        ("invalid_arguments", "set_post_interactions", theirs),
        ("invalid_arguments", "set_post_interactions", my_reply),
        ("not_found", "set_post_interactions", gone),
        ("invalid_arguments", "hide_reply", mine),
        ("invalid_arguments", "hide_reply", bob.reply(my_reply, "hi", root=theirs)),
        ("referenced_record_unreadable", "unhide_reply", gone),
        ("invalid_arguments", "detach_quote", quote(bob, theirs)),
        ("invalid_arguments", "detach_quote", quote(bob, mine)),
    ]:
        await agent.refused(code, tool, uri=post["uri"], reply_rule=[])

    assert not rig.proxy.seen("applyWrites")
