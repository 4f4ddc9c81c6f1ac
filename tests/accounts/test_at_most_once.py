"""A post lands at most once, wherever its request or its answer is lost."""

from base64 import b64decode

import pytest
from twisted.internet.defer import DeferredList, gatherResults

from support.pictures import swatch
from support.processes import start_daemon
from support.proxy import (
    Hold,
    Proxy,
    answer,
    bad_gateway_after_commit,
    drop_request,
    lose_answer,
    pass_on,
)
from support.rig import tool_call
from support.timing import until

MINUTE, HOUR = 60, 3600
UNKNOWN = "write_outcome_unknown"
THREAD = [{"text": "one", "images": [swatch()]}, {"text": "two"}, {"text": "three"}]


async def used(agent):
    return (await agent.call("identity_status"))["write_quota"]["used"]


def unseen(rig, method="createRecord"):
    """The next write lands, and neither its answer nor the read-back says so."""
    rig.proxy.on(method, lose_answer)
    rig.proxy.on("getRecord", answer(503))


async def later(rig, token, seconds):
    """The same grant on a new connection, since the daemon closes those left idle."""
    rig.clock.skip(seconds)
    return await rig.client(token)


async def calls_in_progress(rig, count):
    identity = await rig.daemon.roster.named("agent")
    await until(lambda: len(identity._calls) == count)


async def test_a_lost_answer_is_settled_by_reading_the_key(rig, agent, bob):
    parent = bob.post("hello")["uri"]
    uris = []
    for fault in (lose_answer, bad_gateway_after_commit):
        rig.proxy.on("createRecord", fault, times=2)
        rig.proxy.on("applyWrites", fault)
        receipts = [
            await agent.call("post", text="post"),
            await agent.call("reply", uri=parent, text="reply"),
            *(await agent.call("post_thread", posts=THREAD, reply_rule=[]))["posts"],
        ]
        assert not any(each["unchanged"] or each["deleted"] for each in receipts)
        uris += [(each["uri"], each["cid"]) for each in receipts]

    assert [(each["uri"], each["cid"]) for each in agent.person.records()] == uris
    assert len(rig.proxy.seen("createRecord")) + len(rig.proxy.seen("applyWrites")) == 6
    assert await used(agent) == 10


async def test_an_answer_stalled_past_the_deadline_leaves_time_to_read_back(rig, agent):
    hold = rig.proxy.on("createRecord", Hold())
    call = agent.attempt("post", text="hello")
    await hold.arrived
    await hold.exchange.forward()
    reading = rig.proxy.on("getRecord", Hold())

    identity = await rig.daemon.roster.named("agent")
    [running] = identity._calls
    rig.clock.skip(running.deadline.remaining - 3)
    await reading.arrived
    rig.clock.skip(-60)
    await reading.release()

    assert (await call)["uri"] == agent.person.records()[0]["uri"]


async def test_a_request_that_never_arrived_is_sent_again_only_by_a_repeat(rig, agent):
    rig.proxy.on("applyWrites", drop_request)
    doubt = await agent.refused(UNKNOWN, "post_thread", posts=THREAD, reply_rule=["following"])
    assert doubt["outcome"] == "unknown"
    assert "safe" in doubt.text and doubt["uri"] in doubt.text
    assert agent.person.records() == []

    receipt = await agent.call("post_thread", posts=THREAD, reply_rule=["following"])

    assert receipt["posts"][0]["uri"] == doubt["uri"]
    assert not receipt["unchanged"]
    assert agent.person.texts() == ["one", "two", "three"]
    for method in ("applyWrites", "uploadBlob"):
        first, second = rig.proxy.seen(method)
        assert first.body == second.body
    assert await used(agent) == 6


async def test_a_request_that_could_not_leave_is_a_plain_failure(rig, agent):
    await agent.call("post", text="first")
    closed, rig.proxy = rig.proxy, Proxy(rig.proxy.upstream)
    await closed.close()
    await rig.daemon.roster.runtime.http.stopService()

    failure = await agent.refused("upstream_failed", "post", text="second")

    assert "outcome" not in failure.data and agent.person.texts() == ["first"]


async def test_a_refused_post_leaves_no_doubt_and_frees_its_key(rig, agent):
    rig.proxy.on("createRecord", answer(429, headers={"retry-after": "5"}))
    await agent.refused("upstream_rate_limited", "post", text="one", idempotency_key="k")
    rig.clock.skip(5)
    await agent.call("post", text="two", idempotency_key="k")

    assert agent.person.texts() == ["two"]


async def test_a_first_request_that_lands_late_makes_no_second_post(rig, agent):
    async def left_hanging(text):
        late = rig.proxy.on("createRecord", Hold())
        call = agent.attempt("post", text=text)
        await late.arrived
        late.exchange.hang_up()
        doubt = await call
        assert doubt["code"] == UNKNOWN
        return late.exchange, doubt["uri"]

    late, before = await left_hanging("before the repeat")
    await late.forward()
    assert (await agent.call("post", text="before the repeat"))["unchanged"]

    late, during = await left_hanging("between the read-back and the resend")

    async def overtaken(resend):
        await late.forward()
        await pass_on(resend)

    rig.proxy.on("createRecord", overtaken)
    assert (await agent.call("post", text="between the read-back and the resend"))["uri"] == during

    late, after = await left_hanging("after the repeat")
    await agent.call("post", text="after the repeat")
    status, _ = await late.forward()

    assert status == 500
    assert [each["uri"] for each in agent.person.records()] == [before, during, after]


async def test_a_repeat_finds_its_post_before_it_looks_at_the_quota(rig):
    agent = await rig.agent(write_limit=1)
    unseen(rig)
    doubt = await agent.refused(UNKNOWN, "post", text="hello")

    rig.proxy.on("getRecord", answer(503))
    assert (await agent.refused(UNKNOWN, "post", text="hello"))["uri"] == doubt["uri"]
    receipt = await agent.call("post", text="hello")

    assert (receipt["uri"], receipt["unchanged"]) == (doubt["uri"], True)
    assert len(rig.proxy.seen("createRecord")) == 1
    # That receipt ended the doubt, so this is a new post.
    await agent.refused("write_quota_exhausted", "post", text="hello")


async def test_a_refused_resend_leaves_the_outcome_unknown(rig, agent):
    rig.proxy.on("createRecord", drop_request)
    rig.proxy.on("createRecord", answer(400, {"error": "InvalidRequest"}))

    doubts = [await agent.refused(UNKNOWN, "post", text="hello") for _ in range(2)]
    receipt = await agent.call("post", text="hello")

    assert {each["uri"] for each in doubts} == {receipt["uri"]}
    assert agent.person.texts() == ["hello"]


async def test_a_doubt_lasts_until_the_quota_lets_it_be_settled(rig):
    person = (await rig.agent(write_limit=1)).person
    agent = await rig.client(token := rig.grant())
    rig.proxy.on("createRecord", drop_request)
    doubt = await agent.refused(UNKNOWN, "post", text="hello")
    refusal = await agent.refused("write_quota_exhausted", "post", text="hello")
    assert (refusal["uri"], refusal["outcome"]) == (doubt["uri"], "unknown")
    await rig.proxy.seen("createRecord")[0].forward()

    agent = await later(rig, token, refusal["retry_after"] + MINUTE)

    assert (await agent.call("post", text="hello"))["unchanged"]
    assert person.texts() == ["hello"]


async def test_without_a_key_a_doubt_is_one_grants_and_lasts_fifteen_minutes(rig, agent):
    asker = await rig.client(token := rig.grant())
    for text in ("soon", "late", "shared"):
        unseen(rig)
        await asker.refused(UNKNOWN, "post", text=text)

    await agent.call("post", text="shared")
    await asker.call("post", text="soon", langs=["en"])
    asker = await later(rig, token, 14 * MINUTE)
    assert (await asker.call("post", text="soon"))["unchanged"]
    asker = await later(rig, token, 2 * MINUTE)
    await asker.call("post", text="late")

    assert agent.person.texts() == ["soon", "late", "shared", "shared", "soon", "late"]


async def test_a_key_holds_for_a_day_across_grants_and_restarts(rig, agent):
    first = await agent.call("post", text="hi @nobody.test", idempotency_key="k")
    await rig.restart()
    other = await later(rig, rig.grant(), 23 * HOUR)

    again = await other.call("post", text="hi @nobody.test", idempotency_key="k")
    assert again.data == first.data | {"unchanged": True}
    await other.refused("idempotency_key_reused", "post", text="other", idempotency_key="k")
    assert await used(other) == 0

    await other.call("post", text="hi @nobody.test", idempotency_key="another")
    other = await later(rig, rig.grant(), 2 * HOUR)
    await other.call("post", text="other", idempotency_key="k")
    assert len(agent.person.records()) == 3


async def test_a_second_try_that_adds_a_key_is_still_a_repeat(rig, agent):
    unseen(rig)
    doubt = await agent.refused(UNKNOWN, "post", text="hello")

    for _ in range(2):
        assert (await agent.call("post", text="hello", idempotency_key="k"))["uri"] == doubt["uri"]

    assert agent.person.texts() == ["hello"]


async def test_a_repeat_knows_a_picture_by_its_bytes(rig, tmp_path):
    agent = await rig.agent(media_dir=tmp_path)
    red, blue = swatch("red"), swatch("blue")
    by_path = {"text": "", "images": [{"path": "it.png", "alt": "red"}], "idempotency_key": "k"}
    await agent.call("post", text="", images=[red], idempotency_key="k")

    (tmp_path / "it.png").write_bytes(b64decode(red["data"]))
    assert (await agent.call("post", **by_path))["unchanged"]
    (tmp_path / "it.png").write_bytes(b64decode(blue["data"]))
    await agent.refused("idempotency_key_reused", "post", **by_path)

    assert len(rig.proxy.seen("uploadBlob")) == 1


async def test_what_is_known_to_have_landed_and_is_gone_is_never_sent_again(rig, agent):
    seen = await agent.call("post", text="seen", idempotency_key="k")
    agent.person.delete(seen["uri"])
    unseen(rig)
    removed = await agent.refused(UNKNOWN, "post", text="removed")
    await agent.call("delete_post", uri=removed["uri"])
    gated = {"text": "its gate remains", "quotes": "disabled"}
    unseen(rig, "applyWrites")
    agent.person.delete((await agent.refused(UNKNOWN, "post", **gated))["uri"])
    unseen(rig, "applyWrites")
    agent.person.delete((await agent.refused(UNKNOWN, "post_thread", posts=THREAD))["uri"])
    rig.proxy.clear()

    for arguments in ({"text": "seen", "idempotency_key": "k"}, {"text": "removed"}, gated):
        receipt = await agent.call("post", **arguments)
        assert receipt["unchanged"] and receipt["deleted"] and receipt["warning"]
    thread = await agent.call("post_thread", posts=THREAD)

    assert [each["deleted"] for each in thread["posts"]] == [True, False, False]
    assert {each.method for each in rig.proxy.seen()} == {"com.atproto.repo.getRecord"}
    assert agent.person.texts() == ["two", "three"]


async def test_a_post_deleted_while_its_repeat_uploads_stays_deleted(rig, agent):
    arguments = {"text": "hello", "images": [swatch()]}
    rig.proxy.on("createRecord", drop_request)
    doubt = await agent.refused(UNKNOWN, "post", **arguments)
    uploading = rig.proxy.on("uploadBlob", Hold())
    repeat = agent.attempt("post", **arguments)
    await uploading.arrived

    await rig.proxy.seen("createRecord")[0].forward()
    await agent.call("delete_post", uri=doubt["uri"])
    await uploading.release()

    assert (await repeat)["deleted"]
    assert agent.person.records() == []


async def test_the_one_window_a_post_deleted_elsewhere_unseen_comes_back_once(rig, agent):
    arguments = {"text": "hello", "idempotency_key": "k"}
    unseen(rig)
    doubt = await agent.refused(UNKNOWN, "post", **arguments)
    assert "the same idempotency_key" in doubt.text
    uri = doubt["uri"]

    for comes_back in (True, False):
        agent.person.delete(uri)
        assert (await agent.call("post", **arguments))["deleted"] is not comes_back
        assert len(agent.person.records()) == comes_back


@pytest.mark.parametrize("key", [{}, {"idempotency_key": "k"}], ids=["alike", "keyed"])
async def test_twins_at_once_make_one_post(rig, agent, key):
    hold = rig.proxy.on("createRecord", Hold())
    calls = [agent.attempt("post", text="hello", **key) for _ in range(5)]
    await hold.arrived
    await calls_in_progress(rig, 5)
    await hold.release()

    receipts = await gatherResults(calls)

    assert {each["uri"] for each in receipts} == {each["uri"] for each in agent.person.records()}
    assert sorted(each["unchanged"] for each in receipts) == [False, True, True, True, True]
    assert await used(agent) == 1


async def test_a_twin_that_is_slow_to_prepare_is_still_a_twin(rig, agent, bob):
    by_handle = bob.post("hello")["uri"].replace(bob.did, bob.handle)
    slow = rig.proxy.on("resolveHandle", Hold())
    twin = agent.attempt("reply", uri=by_handle, text="hi")
    await slow.arrived

    first = await agent.call("reply", uri=by_handle, text="hi")
    await calls_in_progress(rig, 1)
    await slow.release()

    assert (await twin)["uri"] == first["uri"]
    assert agent.person.texts() == ["hi"]


async def test_a_client_that_hung_up_or_cancelled_gets_its_post_by_asking_again(rig, agent):
    token = rig.grant()
    same_grant = await rig.client(token)
    cancellation = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
    for text in ("hung up", "cancelled"):
        hold = rig.proxy.on("createRecord", Hold())
        request = rig.post(token, tool_call("post", 7, text=text))
        await hold.arrived
        if text == "hung up":
            request.cancel()
            identity = await rig.daemon.roster.named("agent")
            await until(lambda calls=identity._calls: all(each.caller.gone for each in calls))
        else:
            await rig.post(token, cancellation | {"params": {"requestId": 7}})
        await hold.release()
        await DeferredList([request], consumeErrors=True)
        await calls_in_progress(rig, 0)

        assert (await same_grant.call("post", text=text))["unchanged"]

    assert agent.person.texts() == ["hung up", "cancelled"]


async def test_a_daemon_killed_between_journal_and_answer_posts_once(rig):
    people = {name: rig.add(name) for name in ("landed", "lost")}
    tokens = {name: rig.grant(name) for name in people}
    daemon = await start_daemon(rig)
    requests, sent = [], {}
    for name in people:
        hold = rig.proxy.on("applyWrites", Hold())
        requests.append(rig.post(tokens[name], tool_call("post_thread", posts=THREAD)))
        await hold.arrived
        sent[name] = hold.exchange
    await sent["landed"].forward()

    ended = DeferredList(requests, consumeErrors=True)
    await daemon.kill()
    await ended
    await start_daemon(rig)

    for name, person in people.items():
        agent = await rig.client(tokens[name])
        receipt = await agent.call("post_thread", posts=THREAD)

        assert receipt["unchanged"] == (name == "landed")
        keys = [write["rkey"] for write in sent[name].json["writes"]]
        assert [each["uri"].rpartition("/")[2] for each in person.records()] == keys
        assert await used(agent) == (3 if name == "landed" else 6)
