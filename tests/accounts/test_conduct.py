"""The limits on what a post may do: require_alt, addressed_only and replies_per_thread."""

from twisted.internet.defer import gatherResults

from support.pictures import swatch
from support.proxy import Hold, answer, drop_request
from support.timing import until

REFUSED, UNKNOWN = "limit_refused", "write_outcome_unknown"


async def refused(agent, limit, tool, **arguments):
    """A dry run is refused as the call is."""
    for dry_run in (True, False):
        refusal = await agent.refused(REFUSED, tool, **arguments, dry_run=dry_run)
        assert refusal["limit"] == limit
    return refusal


async def used(agent):
    return (await agent.call("identity_status"))["write_quota"]["used"]


def reference(receipt):
    return {"uri": receipt["uri"], "cid": receipt["cid"]}


def quoting(post):
    return {"embed": {"$type": "app.bsky.embed.record", "record": post}}


def set_limits(rig, **changes):
    return rig.daemon.operations.ask("limits", name="agent", changes=changes)


async def test_a_picture_without_alt_text_is_not_even_uploaded(rig, bob):
    agent = await rig.agent(limits="require_alt=true")
    theirs = bob.post("hello")["uri"]

    for alt in ("", " \r\n\u200b"):
        images = [swatch() | {"alt": "A swatch"}, swatch() | {"alt": alt}]
        await refused(agent, "require_alt", "post", text="hi", images=images, quote=theirs)
        parts = [{"text": "one"}, {"text": "two", "images": images}]
        refusal = await refused(agent, "require_alt", "post_thread", posts=parts)

    assert "post 2" in refusal.text
    assert not rig.proxy.seen("uploadBlob") and await used(agent) == 0
    await agent.call("post", text="hi", images=images[:1])
    [record] = agent.person.records()
    assert record["value"]["embed"]["images"][0]["image"]["size"] > 0


async def test_it_speaks_only_when_addressed_or_to_a_follower(rig, bob, carol):
    agent = await rig.agent(limits="addressed_only=true")
    own = reference(await agent.call("post", text=f"I am @{agent.person.handle}"))
    carol.follow(agent.person)
    followers, strangers = carol.post("a follower's"), bob.post("a stranger's")
    aside = bob.reply(carol.reply(own, "to you"), "to carol", root=own)
    asked = [bob.mention(agent.person), bob.reply(own, "so?"), bob.post("look", **quoting(own))]
    rig.network.settle()

    for tool, arguments in [
        ("reply", {"uri": strangers["uri"], "text": "buy this", "images": [swatch()]}),
        ("reply", {"uri": aside["uri"], "text": "buy this"}),
        ("post", {"quote": strangers["uri"], "text": "buy this"}),
        ("post", {"text": f"hello @{bob.handle}"}),
        ("reply", {"uri": followers["uri"], "text": f"ask @{bob.handle}"}),
        ("post_thread", {"posts": [{"text": "one"}], "reply_to": strangers["uri"]}),
        ("post_thread", {"posts": [{"text": "one"}, {"text": "two", "quote": strangers["uri"]}]}),
    ]:
        await refused(agent, "addressed_only", tool, **arguments)
    assert not rig.proxy.seen("uploadBlob") and await used(agent) == 1

    for post in asked:
        text = f"@{bob.handle}, meet @{carol.handle}"
        await agent.call("reply", uri=post["uri"], text=text, quote=post["uri"])
    for post in (own, followers):
        await agent.call("reply", uri=post["uri"], text="yes", quote=post["uri"])
    rig.proxy.on("getProfiles", answer(503))
    assert (await agent.attempt("reply", uri=strangers["uri"], text="buy this")).is_error
    assert len(agent.person.records()) == 6


async def test_a_look_up_that_is_refused_does_not_say_that_no_one_asked(rig, bob):
    agent = await rig.agent(limits="addressed_only=true")
    mention = bob.mention(agent.person)["uri"]
    rig.network.settle()
    rig.proxy.on("getRecord", answer(403, {"error": "Forbidden"}))

    await agent.refused("upstream_rejected", "reply", uri=mention, text="yes?")
    await agent.call("reply", uri=mention, text="yes?")


async def test_two_bots_that_answer_or_quote_each_other_come_to_a_stop(rig):
    rig.configure(limits="replies_per_thread=3,addressed_only=true", write_limit=100)
    people = [rig.add("agent"), rig.add("other")]
    people[1].follow(people[0])
    await rig.start()
    bots = [await rig.client(account=name) for name in ("other", "agent")]
    rig.network.settle()

    for moves in (["reply"], ["post"], ["post", "reply", "reply"]):
        last = (await bots[1].call("post", text=f"@{people[1].handle} {moves}"))["uri"]
        for turn in range(20):
            tool = moves[turn % len(moves)]
            at = {"uri" if tool == "reply" else "quote": last}
            result = await bots[turn % 2].attempt(tool, text=f"no, you {turn}", **at)
            if result.is_error:
                break
            last = result["uri"]
        assert (turn, result["code"], result["limit"]) == (6, REFUSED, "replies_per_thread")


async def test_the_count_holds_at_once_and_across_a_restart_and_lasts_a_day(rig, bob):
    agent = await rig.agent(limits="replies_per_thread=3")
    theirs, token = bob.post("hello")["uri"], rig.grant()
    parts = [{"text": str(n)} for n in range(4)]
    long = await refused(agent, "replies_per_thread", "post_thread", posts=parts, reply_to=theirs)
    assert long["retry"] == "change_argument"
    await agent.call("reply", uri=theirs, text="only a trial", dry_run=True)
    rig.proxy.on("createRecord", answer(400, {"error": "InvalidRequest"}))
    await agent.refused("upstream_rejected", "reply", uri=theirs, text="never made")
    first = await agent.call("reply", uri=theirs, text="first", idempotency_key="k")

    calls = [agent.attempt("reply", uri=first["uri"], text=f"also {n}") for n in range(6)]
    results = await gatherResults(calls)

    assert [each["code"] for each in results if each.is_error] == [REFUSED] * 4
    assert len(agent.person.records()) == 3 and await used(agent) == 4
    await rig.restart()
    agent = await rig.client(token)
    refusal = await refused(agent, "replies_per_thread", "reply", uri=theirs, text="more")
    again = await agent.call("reply", uri=theirs, text="first", idempotency_key="k")
    assert (again["uri"], again["unchanged"]) == (first["uri"], True)
    assert 86000 < refusal["retry_after"] <= 86400
    rig.clock.skip(refusal["retry_after"])
    await (await rig.client(token)).call("reply", uri=theirs, text="more")


async def test_its_own_thread_counts_only_once_another_has_posted_there(rig, bob):
    agent = await rig.agent(limits="replies_per_thread=1")
    thread = await agent.call("post_thread", posts=[{"text": str(n)} for n in range(3)])
    root, middle, last = map(reference, thread["posts"])
    for text in ("alone", "still alone"):
        await agent.call("reply", uri=last["uri"], text=text)

    bob.reply(middle, "hello", root=root)
    rig.network.settle()

    await agent.call("reply", uri=last["uri"], text="in company")
    await refused(agent, "replies_per_thread", "reply", uri=last["uri"], text="again")


async def test_a_post_in_doubt_counts_once_and_a_new_limit_leaves_it_in_doubt(rig, bob):
    agent = await rig.agent(limits="replies_per_thread=1")
    reply = {"uri": bob.post("hello")["uri"], "text": "hi"}
    rig.proxy.on("createRecord", drop_request)
    doubt = await agent.refused(UNKNOWN, "reply", **reply)
    await agent.refused(REFUSED, "reply", **reply | {"text": "another"})

    await set_limits(rig, addressed_only="true")
    refusal = await agent.refused(REFUSED, "reply", **reply)
    assert (refusal["limit"], refusal["outcome"]) == ("addressed_only", "unknown")
    assert "Nothing changed" not in refusal.text and agent.person.records() == []

    await set_limits(rig, addressed_only="off")
    assert (await agent.call("reply", **reply))["uri"] == doubt["uri"]


async def test_a_limit_binds_a_post_that_was_already_waiting_for_its_turn(rig, agent, bob):
    hold = rig.proxy.on("createRecord", Hold())
    sent = agent.attempt("post", text="sent")
    await hold.arrived
    waiting = agent.attempt("reply", uri=bob.post("hello")["uri"], text="buy this")
    identity = await rig.daemon.roster.named("agent")
    await until(lambda: identity.write_lock.waiting)

    await set_limits(rig, addressed_only="true")
    await hold.release()

    assert not (await sent).is_error and (await waiting)["limit"] == "addressed_only"
