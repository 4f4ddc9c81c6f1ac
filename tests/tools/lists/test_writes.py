"""Making, changing and deleting lists and starter packs; muting and blocking by list or thread."""

from support.proxy import Hold, answer, lose_answer, pass_on
from support.repository import checked, commit

LIST, PACK = "app.bsky.graph.list", "app.bsky.graph.starterpack"


def a_list(person, purpose="curatelist", **fields):
    return person.create(LIST, name="A list", purpose=f"app.bsky.graph.defs#{purpose}", **fields)[
        "uri"
    ]


def view(person, uri):
    person.network.settle()
    return person.query("app.bsky.graph.getList", list=uri)


def members(person, uri):
    return {item["subject"]["did"] for item in view(person, uri)["items"]}


async def test_several_members_come_and_go_in_one_commit(rig, agent, bob, carol):
    me, uri = agent.person, a_list(agent.person)
    [old] = commit(me, "graph.listitem", [{"subject": bob.did, "list": uri}])
    await agent.refused("invalid_arguments", "add_to_list", list=uri, actors=[])
    await agent.refused(
        "handle_not_resolved", "add_to_list", list=uri, actors=[carol.handle, "nobody.test"]
    )

    actors = [bob.handle, carol.handle, carol.did, me.did]
    added = await agent.call("add_to_list", list=uri, actors=actors)
    assert (added["added_count"], added["already_on"], added["uri"]) == (2, [bob.did], old)
    assert members(me, uri) == {bob.did, carol.did, me.did}

    absent = f"did:plc:{'a' * 24}"
    removed = await agent.call(
        "remove_from_list", list=uri, actor=bob.handle, actors=[carol.did, absent]
    )
    assert (removed["removed_count"], removed["not_on"]) == (2, [absent])
    assert members(me, uri) == {me.did}
    assert [len(each.json["writes"]) for each in rig.proxy.seen("applyWrites")] == [2, 2]


async def test_a_list_from_its_making_to_its_deletion(agent, bob, carol):
    me, other = agent.person, a_list(agent.person)
    [bystander] = commit(me, "graph.listitem", [{"subject": bob.did, "list": other}])
    description = f"By @{bob.handle} and @nobody.test"
    made = await agent.call("create_list", name="Tea", purpose="curate", description=description)
    uri, record = made["uri"], checked(me, "graph.list")[1]
    [facet] = view(me, uri)["list"]["descriptionFacets"]
    assert (record["uri"], record["cid"]) == (uri, made["cid"])
    assert facet["features"][0]["did"] == bob.did and "nobody.test" in made["note"]

    added = await agent.call("add_to_list", list=made["web_url"], actor=bob.handle)
    again = await agent.call("add_to_list", list=uri, actor=bob.did)
    assert (
        again.data.items() >= {"unchanged": True, "uri": added["uri"], "cid": added["cid"]}.items()
    )
    await agent.call("add_to_list", list=uri, actor=carol.handle)
    assert members(me, uri) == {bob.did, carol.did}
    commit(me, "graph.listitem", [{"subject": bob.did, "list": uri}])
    assert len((await agent.call("remove_from_list", list=uri, actor=bob.did))["deleted"]) == 2
    assert (await agent.call("remove_from_list", list=uri, actor=bob.did))["unchanged"]
    assert members(me, uri) == {carol.did}

    edit = await agent.call("update_list", uri=uri, name="Coffee", description="")
    assert not view(me, uri)["list"].keys() & {"description", "descriptionFacets"}
    assert (await agent.call("update_list", uri=uri, name="Coffee"))["unchanged"]
    await agent.call("update_list", uri=uri, **edit["previous"])
    assert checked(me, "graph.list")[1] == record

    assert (await agent.call("delete_list", uri=uri))["deleted_count"] == 2
    assert (await agent.call("delete_list", uri=uri))["unchanged"]
    assert [each["uri"] for each in checked(me, "graph.listitem")] == [bystander]
    await agent.refused("not_found", "update_list", uri=uri, name="Back")
    await agent.refused("not_found", "add_to_list", list=uri, actor=bob.did)
    assert [each["uri"] for each in checked(me, "graph.list")] == [other]


async def test_deleting_450_members_says_how_far_it_got_and_can_be_finished(rig, agent):
    me, uri = agent.person, a_list(agent.person)
    items = commit(
        me, "graph.listitem", [{"subject": f"did:web:n{n}.test", "list": uri} for n in range(450)]
    )
    rig.proxy.on("applyWrites", pass_on)
    rig.proxy.on("applyWrites", answer(429, headers={"retry-after": 30}))

    stopped = await agent.refused("partially_written", "delete_list", uri=uri)

    left = [each["uri"] for each in me.records("app.bsky.graph.listitem")]
    assert "200 of 451" in stopped["message"] and stopped["retry_after"] == 30
    assert sorted(stopped["deleted"] + left) == sorted(items) and me.records(LIST)

    rig.clock.skip(30)
    finished = await agent.call("delete_list", uri=uri)
    assert sorted(finished["deleted"]) == sorted([*left, uri])
    assert finished.text == f"Deleted {uri}. Records removed in all: 251."
    assert not me.records(LIST) + me.records("app.bsky.graph.listitem")


async def test_a_member_added_meanwhile_is_neither_doubled_nor_orphaned(rig, agent, bob):
    me, uri = agent.person, a_list(agent.person)
    for tool, arguments in (
        ("add_to_list", {"list": uri, "actor": bob.did}),
        ("delete_list", {"uri": uri}),
    ):
        hold = rig.proxy.on("applyWrites", Hold())
        attempt = agent.attempt(tool, **arguments)
        await hold.arrived
        commit(me, "graph.listitem", [{"subject": bob.did, "list": uri}])
        await hold.release()
        assert (await attempt)["code"] == "changed_meanwhile"

    assert len(checked(me, "graph.listitem")) == 2 and me.records(LIST)


async def test_a_starter_pack_from_its_making_to_its_deletion(rig, agent, bob, carol, network):
    me, feed, name = agent.person, network.services["feed_uri"], "茶" * 50
    await agent.refused("handle_not_resolved", "create_starter_pack", name="x", actors=["no.test"])
    made = await agent.call(
        "create_starter_pack", name=name, actors=[bob.handle, bob.did], feeds=[feed]
    )
    assert len(rig.proxy.seen("applyWrites")) == len(checked(me, "graph.listitem")) == 1
    await agent.call("add_to_list", list=made["uri"], actor=carol.handle)
    assert members(me, made["list"]) == {bob.did, carol.did}
    pack = me.query("app.bsky.graph.getStarterPack", starterPack=made["uri"])["starterPack"]
    assert (pack["record"]["name"], pack["feeds"][0]["uri"]) == (name, feed)
    assert checked(me, "graph.list")[0]["value"]["name"] == "茶" * 21

    edit = await agent.call("update_starter_pack", uri=made["uri"], description="Hi", feeds=[])
    [record] = checked(me, "graph.starterpack")
    assert record["value"].keys() == {"$type", "createdAt", "name", "list", "description"}
    assert edit["previous"] == {"description": "", "feeds": [feed]}

    assert made["uri"] in (await agent.attempt("delete_list", uri=made["list"]))["message"]
    assert (await agent.call("delete_starter_pack", uri=made["uri"]))["deleted_count"] == 4
    assert not me.records(PACK) + me.records(LIST) + me.records("app.bsky.graph.listitem")

    borrowed = me.create(PACK, name="On a list of its own", list=a_list(me))["uri"]
    assert (await agent.call("delete_starter_pack", uri=borrowed))["deleted"] == [borrowed]

    rig.proxy.on("applyWrites", lose_answer)
    lost = await agent.refused("write_outcome_unknown", "create_starter_pack", name="Lost")
    assert [each["uri"] for each in me.records(PACK)] == [lost["uri"]]


async def test_opting_out_of_a_starter_pack_and_back_in(agent, bob):
    me, uri = agent.person, a_list(bob, "referencelist")
    pack = bob.create(PACK, name="Bots", list=uri)["uri"]
    commit(bob, "graph.listitem", [{"subject": me.did, "list": uri}])

    for opted_out in True, False:
        first = await agent.call("set_list_opt_out", list=pack, opted_out=opted_out)
        again = await agent.call("set_list_opt_out", list=uri, opted_out=opted_out)
        assert not first["unchanged"] and again["unchanged"]
        assert len(checked(me, "graph.referencelistoptout")) == opted_out
        assert view(bob, uri)["items"][0].get("subjectOptedOut", False) is opted_out
    await agent.refused("invalid_arguments", "set_list_opt_out", list=a_list(bob), opted_out=True)


async def test_anothers_list_and_a_bad_name_are_refused_before_anything_is_sent(rig, agent, bob):
    uri = a_list(bob)
    pack = bob.create(PACK, name="Theirs", list=uri)["uri"]
    rig.proxy.clear()
    for tool, argument, arguments in [
        ("update_list", "uri", {"uri": uri, "name": "Mine"}),
        ("delete_list", "uri", {"uri": uri}),
        ("add_to_list", "list", {"list": pack, "actor": bob.handle}),
        ("remove_from_list", "list", {"list": uri, "actor": bob.handle}),
        ("update_starter_pack", "uri", {"uri": pack, "name": "Mine"}),
        ("delete_starter_pack", "uri", {"uri": pack}),
        ("create_list", "name", {"name": "茶" * 22, "purpose": "curate"}),
        ("create_list", "name", {"name": " ", "purpose": "curate"}),
        ("create_starter_pack", "description", {"name": "x", "description": "x" * 301}),
    ]:
        assert (await agent.refused("invalid_arguments", tool, **arguments))["argument"] == argument
    assert not rig.proxy.seen()


async def test_muting_and_blocking_by_a_moderation_list(agent, bob, carol):
    me, uri = agent.person, a_list(bob, "modlist")
    commit(bob, "graph.listitem", [{"subject": carol.did, "list": uri}])
    by_handle = uri.replace(bob.did, bob.handle)
    view(me, uri)

    for tool, state, undo in ("mute", "muted", "actor"), ("block", "blocked", "uri"):
        await agent.refused("invalid_arguments", f"{tool}_list", uri=a_list(bob))
        assert not (await agent.call(f"{tool}_list", uri=by_handle))["unchanged"]
        assert view(me, uri)["list"]["viewer"][state]
        assert (await agent.call(f"{tool}_list", uri=uri))["unchanged"]
        assert f"un{tool}_list" in (await agent.call(f"un{tool}", **{undo: carol.did}))["note"]

        assert not (await agent.call(f"un{tool}_list", uri=by_handle))["unchanged"]
        assert not view(me, uri)["list"]["viewer"].get(state)
        assert (await agent.call(f"un{tool}_list", uri=uri))["unchanged"]

    block = await agent.call("block_list", uri=uri)
    assert checked(me, "graph.listblock")[0]["cid"] == block["cid"]
    commit(me, "graph.listblock", [{"subject": uri}])
    assert "unblock_list" in (await agent.refused("wrong_record_kind", "unblock", uri=uri)).text
    bob.delete(uri)
    assert len((await agent.call("unblock_list", uri=block["uri"]))["deleted"]) == 2


async def test_a_record_whose_author_is_gone_is_not_found(agent):
    post = f"at://did:plc:{'a' * 24}/app.bsky.feed.post/3lbqmkbbcd222"
    listed = post.replace("feed.post", "graph.list")
    for tool in "mute_thread", "bookmark":
        await agent.refused("not_found", tool, uri=post)
    for tool in "block_list", "save_feed":
        await agent.refused("not_found", tool, uri=listed)
    await agent.refused("not_found", "report", subject=post, reason="spam")

    assert (await agent.call("unmute_thread", uri=post))["uri"] == post


async def test_a_thread_is_muted_by_its_root_whichever_post_names_it(agent, bob, network):
    root = bob.post("root")
    reply = bob.reply(root, "reply")
    odd = bob.reply(reply, "odd", root=root | {"uri": root["uri"].replace(bob.did, bob.handle)})
    network.settle()

    for tool, muted in ("mute_thread", True), ("unmute_thread", False):
        first = await agent.call(tool, uri=reply["uri"].replace(bob.did, bob.handle))
        network.settle()
        [post] = agent.person.query("app.bsky.feed.getPosts", uris=root["uri"])["posts"]
        assert post["viewer"]["threadMuted"] is muted and not first["unchanged"]
        assert (await agent.call(tool, uri=root["uri"]))["unchanged"]
        assert (await agent.call(tool, uri=odd["uri"]))["uri"] == root["uri"]

    bob.delete(root["uri"])
    await agent.refused("not_found", "mute_thread", uri=root["uri"])
    assert (await agent.call("unmute_thread", uri=root["uri"]))["uri"] == root["uri"]
