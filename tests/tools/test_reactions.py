"""Likes and reposts: one a subject, however often they are asked for."""

from support.proxy import Hold, answer, lose_answer
from support.repository import checked, commit

NOT_INDEXED = answer(200, {"posts": []})


async def spent(agent):
    return (await agent.call("identity_status"))["write_quota"]["used"]


def view(person, post):
    person.network.settle()
    return person.query("app.bsky.feed.getPosts", uris=post["uri"])["posts"][0]


async def test_a_reaction_is_made_once_and_undone_by_its_record_or_its_post(agent, bob):
    me, post = agent.person, bob.post("hello")
    by_handle = post["uri"].replace(bob.did, bob.handle)
    link = f"https://bsky.app/profile/{bob.handle}/post/{post['uri'].split('/')[-1]}"
    for kind, quota in ("like", 0), ("repost", 1):
        first = await agent.call(kind, uri=by_handle)
        assert view(me, post)["viewer"][kind] == first["uri"]
        again = await agent.call(kind, uri=post["uri"], cid=f" {post['cid']}\n")

        [record] = checked(me, f"feed.{kind}")
        assert record["value"]["subject"] == post
        assert (first["uri"], first["cid"]) == (record["uri"], record["cid"])
        assert (first["subject_uri"], first["subject_cid"]) == (post["uri"], post["cid"])
        assert not first["unchanged"] and again.data == first.data | {"unchanged": True}
        assert await spent(agent) == quota

        undone = await agent.call(f"un{kind}", uri=first["uri"])
        assert (undone["deleted"], undone["subject_uri"]) == ([first["uri"]], post["uri"])
        assert (await agent.call(f"un{kind}", uri=first["uri"]))["unchanged"]
        second = await agent.call(kind, uri=link)
        assert (await agent.call(f"un{kind}", uri=link))["deleted"] == [second["uri"]]
        assert (await agent.call(f"un{kind}", uri=link))["unchanged"]
        assert view(me, post)[f"{kind}Count"] == 0


async def test_a_lost_answer_and_a_lagging_appview_cost_one_repost(rig, agent, bob):
    post = bob.post("hello")
    rig.proxy.on("getPosts", NOT_INDEXED, times=None)
    rig.proxy.on("createRecord", lose_answer)

    lost = await agent.refused("write_outcome_unknown", "repost", uri=post["uri"])
    again = await agent.call("repost", uri=post["uri"])

    [record] = checked(agent.person, "feed.repost")
    assert again["unchanged"] and lost["uri"] == again["uri"] == record["uri"]
    assert record["value"]["subject"] == post
    assert await spent(agent) == 1


async def test_a_first_request_that_lands_late_leaves_one_like(rig, agent, bob):
    post = bob.post("hello")
    hold = rig.proxy.on("createRecord", Hold())
    first = agent.attempt("like", **post)
    await hold.arrived
    rig.clock.skip(20)
    assert (await first)["code"] == "write_outcome_unknown"

    await agent.call("like", **post)
    await hold.release()

    assert len(checked(agent.person, "feed.like")) == 1


async def test_the_repository_outranks_the_appview(rig, agent, bob):
    me, post = agent.person, bob.post("hello")
    [old] = commit(me, "feed.like", [{"subject": post}])
    others = [{"subject": post | {"uri": f"{post['uri']}{n}"}} for n in range(100)]
    commit(me, "feed.like", others)
    stale = view(me, post)
    assert (await agent.call("like", **post))["uri"] == old
    assert len(rig.proxy.seen("listRecords")) == 1

    me.delete(old)
    rig.proxy.on("getPosts", answer(200, {"posts": [stale]}))
    assert not (await agent.call("like", **post))["unchanged"]


async def test_undo_deletes_duplicates_in_one_commit_even_of_a_deleted_post(rig, agent, bob):
    post, other = bob.post("hello"), bob.post("other")
    *twins, kept = commit(agent.person, "feed.like", [{"subject": p} for p in (post, post, other)])
    bob.delete(post["uri"])

    undone = await agent.call("unlike", uri=twins[0])

    assert sorted(undone["deleted"]) == twins
    assert len(rig.proxy.seen("applyWrites")) == 1
    assert [each["uri"] for each in checked(agent.person, "feed.like")] == [kept]


async def test_an_old_like_of_a_post_that_has_no_view_is_still_found(rig, agent, bob):
    post = bob.post("hello")
    [old] = commit(agent.person, "feed.like", [{"subject": post}])
    [stored] = agent.person.records("app.bsky.feed.like")
    other = stored | {"uri": f"{old}x", "value": {"subject": bob.post("other")}}
    rig.proxy.on("getPosts", NOT_INDEXED)
    rig.proxy.on("listRecords", answer(200, {"records": [other] * 1000, "cursor": "z"}), times=2)

    assert (await agent.call("unlike", uri=post["uri"]))["deleted"] == [old]


async def test_feeds_and_labelers_are_liked_too(agent, network):
    labeler = f"at://{network.services['labeler_did']}/app.bsky.labeler.service/self"
    for uri in network.services["feed_uri"], labeler:
        liked = await agent.call("like", uri=uri)
        [record] = checked(agent.person, "feed.like")
        assert record["value"]["subject"]["uri"] == uri and liked["note"] is None
        assert (await agent.call("unlike", uri=uri))["deleted"] == [liked["uri"]]


async def test_a_wrong_subject_is_refused_at_no_cost(rig, agent, bob, network):
    post, gone = bob.post("hello"), bob.post("gone")
    theirs = bob.create("app.bsky.feed.like", subject=post)
    bob.delete(gone["uri"])
    network.settle()

    wrong = await agent.refused("subject_cid_mismatch", "repost", uri=post["uri"], cid=gone["cid"])
    assert wrong["current_cid"] == post["cid"]
    await agent.refused("subject_cid_unknown", "repost", uri=gone["uri"])
    elsewhere = post["uri"].replace(bob.did, "did:plc:" + "a" * 24)
    await agent.refused("subject_cid_unknown", "repost", uri=elsewhere)
    await agent.refused("invalid_arguments", "repost", uri=post["uri"], cid="bafy")
    await agent.refused("invalid_arguments", "repost", uri=network.services["feed_uri"])
    await agent.refused("wrong_record_kind", "unrepost", uri=theirs["uri"])
    await agent.refused("wrong_record_kind", "unlike", uri=theirs["uri"])
    await agent.refused("wrong_record_kind", "unlike", uri=bob.handle)
    bob.create("app.bsky.graph.block", subject=agent.person.did)
    network.settle()
    assert "block" in (await agent.refused("subject_cid_unknown", "repost", **post)).text

    assert await spent(agent) == 0
    assert not rig.proxy.seen("createRecord") and not rig.proxy.seen("applyWrites")
