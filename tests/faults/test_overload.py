"""One account is swamped, from above or from below, and its neighbour goes on working."""

import gzip
import json
import resource
import tracemalloc
from collections import Counter
from threading import Event

import pytest
import pytest_twisted
from twisted.internet.defer import ensureDeferred, gatherResults

from at_mcp.accounts.identity import MAX_CALLS_AT_ONCE
from at_mcp.accounts.runtime import CALL_SECONDS
from at_mcp.endpoint.dispatch import MAX_BATCH_MESSAGES, MAX_VALUES
from at_mcp.toolkit.arguments import MAX_CHARACTERS, MAX_ENTRIES
from at_mcp.tools.shared import pixels as pictures
from at_mcp.xrpc.http import MAX_ANSWER_BYTES, MAX_HEAD_BYTES
from support.load import call
from support.pictures import swatch
from support.processes import start_daemon
from support.proxy import Hold, answer
from support.rig import tool_call
from support.timing import pause, until


@pytest_twisted.async_fixture()
async def swamped(rig):
    """The person and the grant of one account, beside another that is named `neighbour`."""
    rig.configure(notifications=0, write_limit=1000)
    person = rig.add()
    rig.add("neighbour")
    await rig.start()
    return person, rig.grant()


async def neighbour_works(rig):
    receipt = await call(rig, rig.grant("neighbour"), "post", text="still here")
    assert receipt["text"] == "still here"


def flood(rig, token, calls):
    """Send them in batches, which need few connections. Gives the results in order."""

    async def send(batch):
        replies = await (await rig.post(token, batch)).json()
        return [reply["result"]["structuredContent"] for reply in replies]

    starts = range(0, len(calls), MAX_BATCH_MESSAGES)
    sending = [ensureDeferred(send(calls[at : at + MAX_BATCH_MESSAGES])) for at in starts]
    return gatherResults(sending).addCallback(lambda lists: [r for each in lists for r in each])


async def queued(rig, count):
    identity = await rig.daemon.roster.named("agent")
    await until(lambda: len(identity.write_lock.waiting) == count)


async def test_500_posts_queued_on_one_lock_each_land_once_or_cost_nothing(rig, swamped):
    person, token = swamped
    hold = rig.proxy.on("createRecord", Hold())
    posting = flood(rig, token, [tool_call("post", n, text=str(n)) for n in range(500)])
    await hold.arrived
    await queued(rig, 499)
    await neighbour_works(rig)

    await hold.release()
    await until(lambda: posting.called or len(rig.proxy.seen("createRecord")) > 20)
    # Those still queued run out of time together, while one write is held on its way.
    hold = rig.proxy.on("createRecord", Hold())
    await until(lambda: posting.called or hold.arrived.called)
    rig.clock.skip(CALL_SECONDS)
    results = await posting

    codes = Counter(result.get("code") for result in results)
    assert codes.keys() <= {None, "call_deadline_exceeded", "write_outcome_unknown"}
    assert codes[None] > 0 and codes["write_outcome_unknown"] <= 1
    published = [result["text"] for result in results if "code" not in result]
    assert sorted(person.texts()) == sorted(published)
    used = (await call(rig, token, "identity_status"))["write_quota"]["used"]
    assert used == 500 - codes["call_deadline_exceeded"]
    assert (await call(rig, token, "post", text="after"))["text"] == "after"


async def test_a_call_too_many_is_refused_at_once(rig, swamped, bob):
    _, token = swamped
    # The first read also fetches the preferences, in a call of its own.
    await call(rig, token, "get_profile", actor=bob.did)
    hold = rig.proxy.on("muteActor", Hold())
    calls = [tool_call("mute", n, actor=bob.did) for n in range(MAX_CALLS_AT_ONCE)]
    muting = flood(rig, token, calls)
    await hold.arrived
    await queued(rig, MAX_CALLS_AT_ONCE - 1)

    refusal = await call(rig, token, "get_profile", actor=bob.did)
    assert (refusal["code"], refusal["retry_after"]) == ("too_many_calls", CALL_SECONDS)
    assert f"{MAX_CALLS_AT_ONCE} calls" in refusal["message"]
    await neighbour_works(rig)

    rig.clock.skip(CALL_SECONDS)
    codes = Counter(result["code"] for result in await muting)
    assert codes == {"write_outcome_unknown": 1, "call_deadline_exceeded": MAX_CALLS_AT_ONCE - 1}
    assert (await call(rig, token, "get_profile", actor=bob.did))["handle"] == bob.handle


class Gush:
    """An answer that goes on for as long as it is read."""

    sent = 0

    async def __call__(self, exchange):
        self.exchange = exchange
        exchange.request.registerProducer(self, streaming=False)

    def resumeProducing(self):
        self.sent += 2**16
        self.exchange.request.write(b" " * 2**16)

    def stopProducing(self):
        pass


async def test_an_endless_answer_is_dropped_at_its_limit(rig, swamped, bob):
    person, token = swamped
    gush = rig.proxy.on("getProfile", Gush())
    reading = ensureDeferred(call(rig, token, "get_profile", actor=bob.did))
    await until(lambda: gush.sent)
    await neighbour_works(rig)
    refusal = await reading
    assert refusal["code"] == "response_unreadable"
    assert f"over {MAX_ANSWER_BYTES} bytes" in refusal["message"]
    await until(lambda: gush.exchange.closed)
    assert MAX_ANSWER_BYTES < gush.sent < 2 * MAX_ANSWER_BYTES

    async def commit_then_gush(exchange):
        await exchange.forward()
        await Gush()(exchange)

    rig.proxy.on("createRecord", commit_then_gush)
    receipt = await call(rig, token, "post", text="hello")
    assert [record["uri"] for record in person.records()] == [receipt["uri"]]


async def test_an_answer_that_drips_for_ever_is_dropped_at_the_deadline(rig, swamped, bob):
    _, token = swamped
    hold = rig.proxy.on("getProfile", Hold())
    reading = ensureDeferred(call(rig, token, "get_profile", actor=bob.did))
    await hold.arrived
    hold.exchange.request.write(b"{")
    await neighbour_works(rig)
    for _ in range(4):
        hold.exchange.request.write(b" ")
        rig.clock.skip(CALL_SECONDS / 4)

    assert (await reading)["code"] == "call_deadline_exceeded"
    await until(lambda: hold.exchange.closed)


async def test_an_answer_that_nests_without_end_is_unreadable(rig, swamped, bob):
    _, token = swamped
    rig.proxy.on("getProfile", answer(200, b'{"a":' * 100_000))
    assert (await call(rig, token, "get_profile", actor=bob.did))["code"] == "response_unreadable"
    await neighbour_works(rig)


async def test_queued_calls_leave_descriptors_for_a_neighbour(rig, bob):
    """256 is the soft limit that macOS gives a shell or a launchd job; Linux gives 1,024."""
    rig.configure(notifications=0)
    rig.add()
    rig.add("neighbour")
    token = rig.grant()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    await start_daemon(
        rig, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    )
    await call(rig, token, "get_profile", actor=bob.did)

    async def never(exchange):
        pass

    rig.proxy.on("getProfile", never, times=None)
    for number in range(150):
        rig.post(token, tool_call("get_profile", number, actor=bob.did)).addErrback(lambda _: None)
        await until(lambda sent=number: len(rig.proxy.seen("getProfile")) > sent + 1)
    await neighbour_works(rig)


@pytest.mark.parametrize("layers", [1, 2])
async def test_an_answer_is_never_inflated_far_past_its_limit(rig, agent, bob, layers):
    body = bytes(4 * MAX_ANSWER_BYTES)
    for _ in range(layers):
        body = gzip.compress(body, 6)
    rig.proxy.on("getProfile", answer(200, body, {"content-encoding": ",".join(["gzip"] * layers)}))
    tracemalloc.start()
    try:
        refusal = await call(rig, rig.grant(), "get_profile", actor=bob.did)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refusal["code"] == "response_unreadable"
    assert peak < 2.5 * MAX_ANSWER_BYTES, f"{len(body)} bytes took {peak >> 20} MB"


async def test_headers_are_dropped_at_their_limit(rig, agent, bob):
    async def headers(exchange):
        line = b"x-more: " + b"a" * 16_000 + b"\r\n"
        exchange.request.transport.write(
            b"HTTP/1.1 200 OK\r\n" + line * (2 * MAX_HEAD_BYTES // len(line))
        )
        exchange.request.transport.write(b"content-length: %d\r\n\r\n%s" % (len(body), body))

    body = json.dumps({"did": bob.did, "handle": bob.handle}).encode()
    rig.proxy.on("getProfile", headers, times=None)
    await agent.refused("upstream_failed", "get_profile", actor=bob.did)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("search_posts", {"query": "é" * (MAX_CHARACTERS + 1)}),
        ("post", {"text": "a", "langs": ["en" + " " * (MAX_CHARACTERS // 2)] * 2}),
    ],
    ids=["one string", "several"],
)
async def test_arguments_too_long_to_work_through_are_refused_unsent(rig, agent, tool, arguments):
    refusal = await agent.refused("invalid_arguments", tool, **arguments)

    assert f"{MAX_CHARACTERS:,} characters" in refusal.text
    assert not rig.proxy.seen("searchPostsV2") + rig.proxy.seen("createRecord")


async def test_a_request_of_too_many_values_is_refused_unparsed(rig, agent):
    response = await rig.post(rig.grant(), b"not even JSON" + b"," * (MAX_VALUES + 1))

    assert response.code == 400
    assert f"{MAX_VALUES:,} values" in (await response.json())["error"]["message"]


async def test_pictures_that_run_out_of_time_keep_their_decoders(rig, swamped, monkeypatch):
    _, token = swamped
    fit, begun, may_end = pictures.fit, [], Event()

    def held_fit(data, max_bytes):
        begun.append(data)
        may_end.wait()
        return fit(data, max_bytes)

    monkeypatch.setattr(pictures, "fit", held_fit)
    try:
        for number in range(10):
            posting = ensureDeferred(call(rig, token, "post", text=str(number), images=[swatch()]))
            await until(lambda sent=number + 1: len(begun) >= min(sent, 2))
            while not posting.called:
                await pause(0.1)
                rig.clock.skip(CALL_SECONDS)
            assert (await posting)["code"] == "call_deadline_exceeded"
        assert len(begun) == 2
    finally:
        may_end.set()

    assert "code" not in await call(rig, token, "post", text="after", images=[swatch()])
    assert len(begun) == 3


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("media_too_large", {"images": [{"alt": "", "data": "data:," + "%41" * 3_000_000}]}),
        ("invalid_image", {"images": [{"alt": "", "data": "ab " * 3_000_000}]}),
        ("invalid_arguments", {"langs": "[" + "[]," * 400_000 + "[]]"}),
        ("invalid_arguments", {"quotes": "a-" * 4_500_000}),
    ],
    ids=["escapes", "spaces", "JSON in a string", "a choice"],
)
async def test_a_huge_argument_is_refused_at_about_its_size(rig, swamped, code, arguments):
    body = json.dumps(tool_call("post", text="a", **arguments)).encode()
    tracemalloc.start()
    try:
        reply = await (await rig.post(swamped[1], body)).json()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert reply["result"]["structuredContent"]["code"] == code
    assert peak < 7 * len(body), f"{peak >> 20} MB"


async def test_lists_within_lists_are_refused_by_their_entries_in_all(rig, swamped):
    posts = [{"text": "a", "labels": ["porn"] * 1000}] * 25

    refusal = await call(rig, swamped[1], "post_thread", posts=posts)

    assert f"{MAX_ENTRIES:,} entries" in refusal["message"]


async def test_one_account_s_pictures_do_not_starve_another_s(rig, swamped, monkeypatch):
    _, token = swamped
    fit, begun, may_end = pictures.fit, [], Event()

    def held_fit(data, max_bytes):
        if (fitted := fit(data, max_bytes))[2] != (9, 9):
            begun.append(fitted)
            may_end.wait()
        return fitted

    monkeypatch.setattr(pictures, "fit", held_fit)
    posts = [{"text": "a", "images": [swatch()] * 4}] * 2
    thread = ensureDeferred(call(rig, token, "post_thread", posts=posts))
    try:
        await until(lambda: begun)
        images = [swatch(size=(9, 9))]
        assert "code" not in await call(rig, rig.grant("neighbour"), "post", text="", images=images)
    finally:
        may_end.set()
    assert len((await thread)["posts"]) == 2
