"""From a notification on the reference network to a receiver, and what an operator sees of it."""

from base64 import b64encode

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from twisted.logger import formatEvent

from at_mcp.accounts.config import Receiver
from at_mcp.errors import SetupError
from support.timing import until
from support.webhooks import DROP, HANG, Recorder, interact, status, status_is, sweep


def secret(word):
    return "whsec_" + b64encode(word.encode() * 8).decode()


async def delivering(rig, choose=lambda event: 204, **settings):
    receiver, person = Recorder(rig, choose), rig.add()
    rig.configure(delivery_url=receiver.url, **settings)
    await rig.start()
    return receiver, person


async def stalled(rig, attempts, name="agent"):
    async def report():
        delivery = (await status(rig, name))["delivery"]
        return delivery and delivery["attempts"] >= attempts and delivery

    return await until(report)


async def test_each_kind_of_event_arrives_once_in_order_with_its_fields(rig, bob):
    receiver, person = await delivering(rig, delivery_token="inline")
    done = interact(bob, person)
    bob.follow(person)
    await sweep(rig)
    events = await receiver.has(5)
    await status_is(rig, pending=0)
    await rig.restart()
    last = bob.mention(person)
    await sweep(rig)
    await receiver.has(6)

    assert receiver.uris == [*(uri for _, uri in done), last["uri"]]
    assert [event["reason"] for event in events] == [reason for reason, _ in done]
    mention, reply, _, like, _ = events
    post = person.records()[0]["uri"]
    assert (
        mention.items()
        >= {
            "source": "notifications",
            "kind": "inbound_notification",
            "inbound?": True,
            "matched_did": person.did,
            "author": bob.handle,
            "author_did": bob.did,
            "raw_text": f"@{person.handle} hello",
            "thread_root_uri": mention["uri"],
            "network": {"name": rig.settings.network.name, "label": rig.settings.network.label},
        }.items()
    )
    assert reply["thread_root_uri"] == reply["thread_parent_uri"] == like["subject_uri"] == post
    assert not {"is_read", "thread_root_uri"} & like.keys()
    headers = receiver.deliveries[0].headers
    assert (headers["authorization"], headers["content-type"]) == (
        "Bearer inline",
        "application/json",
    )
    assert "webhook-signature" not in headers
    assert person.query("app.bsky.notification.getUnreadCount")["count"] == 7


async def test_only_a_2xx_accepts_and_a_stall_is_reported_across_restarts(rig, bob):
    receiver, person = await delivering(rig)
    receiver.script += [307, DROP, HANG, 410, 500]
    mentions = [bob.mention(person)["uri"] for _ in range(2)]
    await sweep(rig)

    first = await stalled(rig, 1)
    assert "307, a redirect" in first["reason"]
    rig.clock.skip(1)
    await stalled(rig, 2)
    rig.clock.skip(2)
    await receiver.tried(3)
    rig.clock.skip(10)
    assert "within 10 seconds" in (await stalled(rig, 3))["reason"]
    await rig.restart()
    later = await stalled(rig, 4)
    assert later.items() >= {"state": "stalled", "since": first["since"], "pending": 2}.items()
    assert (await status(rig))["oldest_seconds"] >= 13

    await receiver.has(2)
    assert receiver.uris == mentions
    assert len({each.headers["webhook-id"] for each in receiver.deliveries}) == 2
    assert {each.path for each in receiver.deliveries} == {"/events"}
    await status_is(rig, pending=0, delivery=None, oldest_seconds=None)


async def test_a_poisoned_event_is_set_aside_and_can_be_replayed(rig, bob):
    receiver, person = await delivering(rig, lambda event: 400 if "bad" in event["text"] else 204)
    bad, good = (bob.mention(person, text)["uri"] for text in ("bad", "good"))
    await sweep(rig)
    await stalled(rig, 1)
    inbound, identity = rig.daemon.inbound, await rig.daemon.roster.named("agent")

    [poisoned, _] = await inbound.outbox(identity.did, 10)
    assert (poisoned["uri"], poisoned["kind"], poisoned["state"]) == (bad, "mention", "pending")
    assert not await inbound.replay(identity, poisoned["id"])
    assert await inbound.skip(identity, poisoned["id"])
    assert not await inbound.skip(identity, poisoned["id"])
    await status_is(rig, pending=0, set_aside=1, delivery=None)
    await sweep(rig)
    assert [each["state"] for each in await inbound.outbox(identity.did, 10)] == ["set_aside"]

    receiver.choose = lambda event: 204
    assert await inbound.replay(identity, poisoned["id"])
    await status_is(rig, pending=0, set_aside=0)
    assert receiver.uris == [good, bad]


async def test_tokens_and_secrets_are_read_for_each_delivery_and_never_shown(rig, bob, logged):
    token_file, secret_file = rig.directory / "token", rig.directory / "secret"
    token_file.write_text("hunter2\nsecond line\n")
    secret_file.write_text(secret("old"))
    receiver, person = await delivering(
        rig, delivery_token_file=token_file, delivery_secret_file=secret_file
    )
    bob.mention(person, "Prix 5€")
    await sweep(rig)
    reason = (await stalled(rig, 1))["reason"]
    assert "one line" in reason and receiver.deliveries == []

    token_file.write_text(" rotated\n")
    secret_file.write_text(f"{secret('new')}\n{secret('newer')}\n")
    await receiver.has(1)

    [delivery] = receiver.deliveries
    assert delivery.headers["authorization"] == "Bearer rotated"
    for word in ("new", "newer"):
        assert Webhook(secret(word)).verify(delivery.body, delivery.headers) == delivery.event
    with pytest.raises(WebhookVerificationError):
        Webhook(secret("old")).verify(delivery.body, delivery.headers)
    assert "hunter2" not in reason + "".join(map(formatEvent, logged))


async def test_held_events_wait_for_a_receiver_and_a_disconnect_stops_everything(rig, bob):
    person = rig.add(delivery=None)
    await rig.start()
    held = bob.mention(person)["uri"]
    await sweep(rig)
    await status_is(rig, consumer="held", pending=1)
    await rig.daemon.roster.disconnect("agent")
    await rig.stop()

    receiver = Recorder(rig)
    (rig.directory / "token").write_text("own")
    rig.add(person=person, delivery=Receiver(receiver.url, str(rig.directory / "token")))
    missed = bob.mention(person)["uri"]
    rig.network.settle()
    rig.proxy.clear()
    await rig.start()
    rig.clock.skip(120)
    await status_is(rig, consumer="webhook", pending=1)
    assert rig.proxy.seen() == receiver.deliveries == []

    await rig.daemon.roster.reconnect("agent")
    rig.clock.skip(60)
    await receiver.has(2)
    assert receiver.uris == [held, missed]
    assert receiver.deliveries[0].headers["authorization"] == "Bearer own"


async def test_an_arrangement_that_could_never_deliver_stops_start_up(rig):
    url, plain = "http://127.0.0.1:9/events", dict(rig.environment)
    person = rig.add()
    (rig.directory / "secret").write_text("whsec_\n")

    async def refused(words, **settings):
        rig.environment = dict(plain)
        rig.configure(**settings)
        with pytest.raises(SetupError, match=words):
            await rig.start()

    await refused("nothing collects", delivery_url=url, notifications=0)
    await refused("SECRET_FILE", delivery_secret_file=rig.directory / "secret")
    await refused("AT_MCP_JETSTREAM_URL", jetstream=1)
    rig.add(person=person, delivery=Receiver(url, "/token"))
    await refused("receiver of its own", delivery_url=url)
    await refused("nothing collects", notifications=0)


async def test_a_receiver_accepts_by_its_status_though_its_body_never_ends(rig, bob):
    receiver, person = await delivering(rig, lambda event: HANG)
    bob.mention(person)
    await sweep(rig)
    await receiver.tried(1)

    receiver.hanging[0].write(b"working on it")

    await status_is(rig, pending=0)
    assert len(receiver.deliveries) == 1
