"""The control listener."""

import pytest
import treq

from at_mcp.accounts.config import Receiver
from support.control import get, measured
from support.network import on_the_fake
from support.timing import until
from support.web import free_port

network = on_the_fake

MARKUP = '<script>alert("x")</script> & <b>bold</b>'


@pytest.mark.reference
async def test_it_shows_what_is_public_and_nothing_else(rig, bob):
    agent = await rig.agent(control_port=free_port())
    await agent.call("post", text=MARKUP)
    regretted = await agent.call("post", text="regretted words")
    await agent.call("delete_post", uri=regretted["uri"])
    await agent.call("save_draft", text="private words")
    await agent.call("mute", actor=bob.handle)
    await agent.refused("invalid_arguments", "like")
    rig.proxy.clear()

    pages = {path: await get(rig, path) for path in ("/", "/identities", "/health", "/metrics")}

    assert {code for code, _ in pages.values()} == {200}
    page = pages["/"][1]
    assert "&lt;script&gt;" in page and "<script" not in page and "2 of 16 used" in page
    tokens = (await rig.daemon.roster.named("agent")).session.tokens
    private = ("regretted", "private words", bob.handle, bob.did, "kite-", tokens.access)
    everything = "".join(text for _, text in pages.values())
    assert [each for each in (*private, agent.person.app_password) if each in everything] == []
    metrics = await measured(rig)
    assert metrics["at_mcp_calls_total", "ok", "post"] == 2
    assert metrics["at_mcp_calls_total", "invalid_arguments", "like"] == 1
    assert metrics["at_mcp_call_seconds_count", "post"] == 2
    assert metrics["at_mcp_write_quota_used", "agent"] == 2
    assert metrics["at_mcp_logins_total", "agent"] == 1
    assert rig.proxy.seen() == []


async def test_identities_are_those_of_the_file(rig):
    agent = await rig.agent(control_port=free_port())
    rig.add("unloaded")
    url = f"http://127.0.0.1:{rig.settings.control_port}/identities"

    first, second = (await (await treq.get(url, persistent=False)).json())["identities"]

    assert first == {
        "id": "agent",
        "handle": agent.person.handle,
        "did": agent.person.did,
        "service": rig.proxy.url,
        "descriptor": {
            "name": "at_mcp-agent",
            "type": "http",
            "url": rig.url,
            "headers": [{"name": "x-at-mcp-account-did", "value": agent.person.did}],
        },
        "runtime": {"running": True, "ready": True, "disconnected": False},
    }
    assert second["runtime"] is None
    assert (await get(rig, "/identities", host="rebound.test"))[0] == 403
    assert (await get(rig, "/identities", "POST"))[0] == (await get(rig, "/mcp"))[0] == 404
    rig.settings.accounts_file.write_text("{")
    code, text = await get(rig, "/identities")
    assert code == 503 and "configuration_unreadable" in text


async def test_a_stalled_lane_shows_on_the_page_and_in_the_metrics_after_a_restart(rig, bob):
    (token := rig.directory / "token").write_text("secret")
    nowhere = Receiver(f"http://127.0.0.1:{free_port()}/", str(token))
    person = rig.add(delivery=nowhere)
    bob.mention(person)
    rig.network.settle()
    rig.configure(control_port=free_port(), notifications_interval_seconds=1)
    await rig.start()

    async def stalls():
        metrics = await measured(rig)
        return {key: at for key, at in metrics.items() if "stalled_since" in key[0]}

    before = await until(stalls)
    rig.clock.skip(5)
    await rig.restart()

    assert await stalls() == before
    metrics = await measured(rig)
    assert metrics["at_mcp_outbox_pending", "agent"] == 1
    assert metrics["at_mcp_outbox_oldest_seconds", "agent"] >= 5
    assert "stalled since" in (await get(rig, "/"))[1]
