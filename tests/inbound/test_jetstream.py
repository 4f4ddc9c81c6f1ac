"""The stream collector, against a bridge from the reference PDS's firehose."""

import json
import time
from random import Random

import pytest
import trustme
from atproto_jetstream import JetstreamClient
from twisted.application.service import Service
from twisted.internet import ssl
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.threads import deferToThread

from at_mcp.accounts.config import Receiver, load_accounts
from at_mcp.inbound.events import StreamedCommit
from at_mcp.protocol.syntax import KeyMaker, format_time
from at_mcp.xrpc.http import MAX_ANSWER_BYTES
from support.jetstream import Bridge
from support.timing import until
from support.webhooks import Recorder, interact, status, status_is, sweep

both_versions = pytest.mark.parametrize("version", ["v1", "v2"])
POST = "app.bsky.feed.post"


@pytest.fixture(scope="module")
def listener(network):
    """One account, for the tests in which only the bridge addresses it."""
    return network.person()


async def streaming(rig, person, version="v1", bridge=None, **settings):
    bridge, receiver = bridge or Bridge(rig), Recorder(rig)
    rig.add(person=person)
    defaults = {"jetstream": 1, "notifications": 0, "delivery_url": receiver.url}
    rig.configure(jetstream_url=bridge.url(version), **defaults | settings)
    await rig.start()
    return bridge, receiver


def stream(rig):
    return rig.daemon.inbound.stream_status()


@both_versions
async def test_real_commits_arrive_once_though_both_collectors_see_them(rig, network, bob, version):
    person = network.person()
    bridge, receiver = await streaming(rig, person, version, notifications=1)
    await bridge.follow_firehose()
    await bridge.connected()
    await sweep(rig)
    done = interact(bob, person)
    bob.post("for nobody")
    own, *events = await receiver.has(6)
    await sweep(rig)
    await status_is(rig, pending=0)

    assert len(receiver.deliveries) == 6
    assert (own["kind"], own["inbound?"]) == ("own_repo_commit", False)
    assert [(each["kind"], each["uri"]) for each in events] == [
        (f"inbound_{reason}", uri) for reason, uri in done
    ]
    reply, like = events[1], events[3]
    assert (
        reply.items()
        >= {
            "source": "inbound",
            "reasons": ["reply"],
            "matched_did": person.did,
            "did": bob.did,
            "author_did": bob.did,
            "collection": POST,
            "operation": "create",
            "text": "a reply",
            "cid": bob.records()[-3]["cid"],
            "thread_root_uri": own["uri"],
            "reply_parent_cid": own["cid"],
        }.items()
    )
    assert reply["time_us"] in [entry.time_us for entry in bridge.log]
    assert like["subject_uri"] == own["uri"] and None not in like.values()
    assert not {"dids", "wantedDids", "cursor"} & bridge.requests[0].keys()
    assert stream(rig).items() >= {"connected": True, "skipped": 0, "problem": None}.items()


async def test_the_bridge_speaks_v2_as_the_atproto_package_understands_it(rig, bob):
    bridge, heard = Bridge(rig), []
    await bridge.follow_firehose()
    client = JetstreamClient(
        {"collections": [POST]}, bridge.url("v2").rpartition("/")[0], compress=False
    )
    running = deferToThread(client.start, heard.append)
    try:
        await bridge.connected()
        bob.follow(bob)
        post = bob.post("hello")
        await until(lambda: heard)
    finally:
        await deferToThread(client.stop)
        await running

    [commit] = heard
    assert (commit.did, commit.cid, commit.record.text) == (bob.did, post["cid"], "hello")
    assert client.cursor == bridge.log[-1].seq


@both_versions
async def test_drops_replays_and_restarts_queue_each_event_once(rig, listener, version):
    bridge, receiver = await streaming(rig, listener, version)
    await bridge.connected()
    sent = [bridge.mention(listener) for _ in range(5)]
    await receiver.has(5)

    bridge.overlap = 1
    bridge.drop()
    sent += [bridge.mention(listener) for _ in range(3)]
    await receiver.has(8)
    await status_is(rig, pending=0)
    await rig.stop()
    sent.append(bridge.mention(listener))
    await rig.start()
    await receiver.has(9)

    assert receiver.uris == sent
    cursors = [entry.seq if version == "v2" else entry.time_us for entry in bridge.log]
    assert [int(each["cursor"][0]) for each in bridge.requests[1:]] == [cursors[4], cursors[7]]


async def test_a_cursor_is_not_taken_to_another_server(rig, listener):
    bridge, receiver = await streaming(rig, listener, "v2")
    await bridge.connected()
    sent = [bridge.mention(listener)]
    await receiver.has(1)
    await rig.stop()

    rig.configure(jetstream_url=bridge.url("v1"))
    await rig.start()
    await bridge.connected(2)
    assert (bridge.requests[1]["cursor"], receiver.uris[:1]) == ([str(bridge.log[0].time_us)], sent)


async def test_a_silent_peer_is_dropped_and_a_quiet_one_is_not(rig, listener):
    bridge, receiver = await streaming(rig, listener)
    await bridge.connected()
    await until(lambda: stream(rig)["connected"])
    [client] = bridge.clients
    for pings in (1, 2, 3):
        rig.clock.skip(15)
        await until(lambda: client.pings == pings)  # noqa: B023
        await status(rig)
    assert len(bridge.requests) == 1 and stream(rig)["lag_seconds"] == 0

    bridge.go_silent()
    missed = bridge.mention(listener)
    await until(lambda: rig.clock.skip(15) or stream(rig)["problem"])
    assert "answered no ping" in stream(rig)["problem"] and stream(rig)["lag_seconds"] > 60
    await receiver.has(1)
    assert receiver.uris == [missed] and stream(rig)["problem"] is None


@both_versions
async def test_a_cursor_that_is_too_old_is_reported(rig, listener, version):
    bridge, receiver = await streaming(rig, listener, version)
    await bridge.connected()
    first = bridge.mention(listener)
    await receiver.has(1)
    await status_is(rig, pending=0)
    await rig.stop()
    _, kept = bridge.mention(listener), bridge.mention(listener)
    bridge.oldest = 3
    if version == "v1":
        rig.clock.skip(37 * 3600)

    await rig.start()
    await receiver.has(2)
    assert receiver.uris == [first, kept]
    assert stream(rig)["connected"] and "may be missing" in stream(rig)["problem"]


@both_versions
async def test_a_full_lane_is_named_slows_no_other_and_catches_up(rig, listener, bob, version):
    rig.add("other", bob)
    bridge, receiver = await streaming(rig, listener, version, inbound_max_events=2)
    receiver.choose = lambda event: 204 if event["matched_did"] == bob.did else 503
    await bridge.connected()
    sent = [bridge.mention(listener) for _ in range(6)]
    await until(lambda: stream(rig)["paused_by"] == ["agent"])
    await status_is(rig, pending=2, full=True)

    healthy = [bridge.mention(bob)]
    await receiver.has(1)
    await status_is(rig, "other", pending=0)
    await rig.restart()
    sent.append(bridge.mention(listener))
    healthy.append(bridge.mention(bob))
    await receiver.has(2)

    receiver.choose = lambda event: 204
    await until(lambda: rig.clock.skip(1) or not stream(rig)["paused_by"])
    sent.append(bridge.mention(listener))
    await receiver.has(10)
    assert receiver.uris == healthy + sent
    await until(lambda: len(bridge.clients) == 1)


async def test_a_record_older_than_its_receipt_is_not_news(rig, listener):
    bridge, receiver = await streaming(rig, listener, "v2")
    await bridge.connected()

    def like(days, key_days=0):
        record = {"subject": {"uri": f"at://{listener.did}/{POST}/1"}}
        if days is not None:
            record["createdAt"] = format_time(time.time() - days * 86400)
        key = KeyMaker(Random(0)).next(time.time() - key_days * 86400)
        return bridge.emit("did:plc:stranger", "app.bsky.feed.like", record, rkey=key)

    like(730), like(3.1), like(None, key_days=730), like(-9999, key_days=730)
    news = [like(2.9), like(None), like(-9999), like(-0.01, key_days=730)]

    await until(lambda: news[-1] in receiver.uris)
    assert receiver.uris == news and stream(rig)["skipped"] == 0


async def test_a_bug_of_ours_is_reported_and_costs_no_other_event(
    rig, listener, bob, monkeypatch, logged
):
    rig.add("other", bob)
    bridge, receiver = await streaming(rig, listener)
    await bridge.connected()
    event = StreamedCommit.event

    def faulty(commit, did, reasons):
        return 1 / 0 if did == bob.did else event(commit, did, reasons)

    monkeypatch.setattr(StreamedCommit, "event", faulty)
    sent = [bridge.mention(bob, listener) for _ in range(2)]

    await until(lambda: receiver.uris == sent or stream(rig)["skipped"])
    assert stream(rig)["skipped"] == 0 and "unexpectedly" in stream(rig)["problem"]
    assert [each["log_failure"].type for each in logged if "log_failure" in each] == [
        ZeroDivisionError
    ]
    logged.clear()


async def test_messages_are_compressed_if_the_server_will_and_inflate_only_so_far(rig, listener):
    bridge, receiver = await streaming(rig, listener, bridge=Bridge(rig, deflate=True))
    await bridge.connected()
    [client] = bridge.clients
    sent = [bridge.mention(listener, text="tea " * 500)]
    await receiver.has(1)
    assert client.trafficStats.outgoingOctetsWebSocketLevel < 500

    bridge.send_raw(b" " * (MAX_ANSWER_BYTES + 1))
    sent.append(bridge.mention(listener))
    await receiver.has(2)
    assert receiver.uris == sent and len(bridge.requests) == 2 and stream(rig)["skipped"] == 0


async def test_an_inbox_leaves_out_its_own_commits_and_never_pauses_the_stream(rig, listener, bob):
    bridge, receiver = Bridge(rig), Recorder(rig)
    (rig.directory / "token").write_text("token")
    rig.add("other", listener, delivery=Receiver(receiver.url, str(rig.directory / "token")))
    agent = await rig.agent(jetstream=1, jetstream_url=bridge.url("v1"), inbound_max_events=2)
    await bridge.connected()

    async def mention(author):
        uri = bridge.mention(agent.person, listener, author=author.did)
        await until(lambda: uri in receiver.uris)
        return uri

    await mention(bob)
    assert (await agent.call("get_inbox"))["items"] == []
    await mention(agent.person)
    sent = [await mention(bob) for _ in range(4)]

    result = await agent.call("get_inbox")
    assert [item["uri"] for item in result["items"]] == sent[:2]
    assert f"mention from @{bob.handle} " in result.text
    assert len(bridge.requests) == 1


async def test_a_reload_misses_nothing_and_a_disconnect_collects_nothing(rig, listener):
    bridge, receiver = await streaming(rig, listener)
    await bridge.connected()
    roster = rig.daemon.roster
    await roster.reconcile([])
    during = bridge.mention(listener)
    bridge.send_raw(b"a mark")
    await until(lambda: stream(rig)["skipped"] == 1)
    await roster.reconcile(load_accounts(rig.settings.accounts_file))
    await receiver.has(1)
    await status_is(rig, pending=0)

    await roster.disconnect("agent")
    bridge.mention(listener)
    bridge.send_raw(b"a mark")
    await until(lambda: stream(rig)["skipped"] == 2)
    await roster.reconnect("agent")
    after = bridge.mention(listener)
    await receiver.has(2)
    assert receiver.uris == [during, after]


async def test_a_reload_misses_nothing_however_long_it_takes(rig, listener):
    bridge, receiver = await streaming(rig, listener)
    await bridge.connected()
    roster, stopped, slow = rig.daemon.roster, Deferred(), Service()
    slow.stopService = lambda: stopped
    identity = await roster.named("agent")
    slow.setServiceParent(identity)
    reloading = ensureDeferred(roster.reconcile([]))
    await until(lambda: not identity.running)

    for marks in range(1, 7):
        rig.clock.skip(10)
        bridge.send_raw(b"a mark")
        await until(lambda marks=marks: stream(rig)["skipped"] == marks)
    during = bridge.mention(listener)
    bridge.send_raw(b"a mark")
    await until(lambda: stream(rig)["skipped"] == 7)
    stopped.callback(None)
    await reloading
    await roster.reconcile(load_accounts(rig.settings.accounts_file))

    after = bridge.mention(listener)
    await until(lambda: after in receiver.uris)
    assert receiver.uris == [during, after]


@both_versions
async def test_malformed_and_hostile_records_are_skipped_and_counted(rig, listener, version):
    bridge, receiver = await streaming(rig, listener, version)
    await bridge.connected()
    frames = [b"\xff\xfe", b"[]", b"{}", b"[" * 100_000, json.dumps({"time_us": 2**70}).encode()]
    for frame in frames:
        bridge.send_raw(frame)
    mine = {"uri": f"at://{listener.did}/{POST}/1"}
    bridge.emit("did:plc:stranger", POST, "no object")
    bridge.emit("did:plc:stranger", POST, {"text": 5, "reply": {"parent": mine}})
    bridge.emit("did:plc:stranger", "app.bsky.feed.like", {"subject": mine}, rkey="a/b")
    bridge.mention(listener, author="not a DID")
    bridge.mention(listener, author=["did:plc:stranger"])
    bridge.mention(listener, text="x" * 3001)
    odd = bridge.mention(listener, text="half \ud83d")

    [event] = await receiver.has(1)
    assert (event["uri"], event["raw_text"]) == (odd, "half \ufffd")
    assert stream(rig)["skipped"] == len(frames) + 6 and len(bridge.requests) == 1


async def test_a_message_in_fragments_arrives_whole(rig, listener):
    bridge, receiver = await streaming(rig, listener)
    await bridge.connected()
    bridge.clients[0].autoFragmentSize = 7

    sent = [bridge.mention(listener), bridge.mention(listener)]

    await receiver.has(2)
    assert receiver.uris == sent and stream(rig)["skipped"] == 0


async def test_a_message_past_the_limit_ends_the_connection_and_loses_nothing(rig, listener):
    bridge, receiver = await streaming(rig, listener)
    await bridge.connected()

    bridge.send_raw(b" " * (MAX_ANSWER_BYTES + 1))
    sent = bridge.mention(listener)

    await receiver.has(1)
    assert receiver.uris == [sent] and len(bridge.requests) == 2


async def test_over_tls_the_server_must_be_trusted(rig, listener):
    authority = trustme.CA()
    pem = authority.issue_cert("localhost").private_key_and_cert_chain_pem.bytes()
    bridge = Bridge(rig, ssl.PrivateCertificate.loadPEM(pem).options())
    _, receiver = await streaming(rig, listener, "v2", bridge)
    assert "not trusted" in await until(lambda: stream(rig)["problem"])
    sent = bridge.mention(listener)

    authority.cert_pem.write_to_path(rig.directory / "authority.pem")
    rig.environment["SSL_CERT_FILE"] = str(rig.directory / "authority.pem")
    await rig.restart()
    await receiver.has(1)
    assert receiver.uris == [sent]
