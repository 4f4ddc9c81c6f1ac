"""The console's jobs, done in a real browser."""

import pytest

from at_mcp.accounts.config import Receiver
from support.console import console_link
from support.network import on_the_fake
from support.proxy import answer, pass_on
from support.timing import until
from support.web import LocalServer
from support.webhooks import Recorder, status, status_is

network = on_the_fake

MARKUP = '<img src=x onerror="document.title=1"> & </blockquote><b>bold</b>'


async def enter(rig, browser):
    await browser.emulate(1100)
    await browser.open(await console_link(rig))
    await browser.complaints()


async def test_pausing_limiting_and_revoking(rig, browser):
    rig.add()
    await rig.start()
    token = rig.grant(name="night shift")
    agent = await rig.client(token)
    await enter(rig, browser)

    await browser.reach_by_keyboard("agent")
    await browser.reach_by_keyboard("Pause writes")
    await agent.refused("account_paused", "post", text="one")
    await browser.reach_by_keyboard("Resume writes")
    await agent.call("post", text="one")

    await browser.reach_by_keyboard("Change limits")
    await browser.click("Use careful")
    await browser.click("Change limits")
    await browser.fill("Likes", "2/hour")
    await browser.fill("Require alt", False)
    await browser.click("Save")
    limits = (await rig.daemon.operations.limits("agent"))["limits"]
    assert limits["likes"] == "2/hour" and limits["addressed_only"] and "require_alt" not in limits
    assert "0 of 2" in await browser.text("#limits")

    await browser.click("Revoke night shift")
    await browser.click("Cancel")
    await agent.call("post", text="two")
    await browser.click("Revoke night shift")
    await browser.reach_by_keyboard("Revoke")
    assert (await rig.post(token, {})).code == 401
    assert await browser.complaints() == []


@pytest.mark.reference
async def test_reading_the_activity_and_undoing_it(rig, browser, bob):
    person = rig.add()
    await rig.start()
    careful, wild = await rig.client(name="careful"), await rig.client(name="wild")
    await careful.call("post", text="kept")
    await wild.call("update_profile", display_name=MARKUP[:40])
    await wild.call("follow", actor=bob.did)
    await wild.call("post", text=MARKUP)
    await enter(rig, browser)

    await browser.click("agent")
    assert await browser.text("blockquote") == f"{MARKUP}\nkept"
    assert MARKUP[:40] in await browser.text("#activity")
    assert await browser.evaluate("document.images.length") == 0
    assert await browser.evaluate(f"!!document.querySelector('a[href$=\"/profile/{bob.did}\"]')")
    await browser.fill("Grant", "wild")
    await browser.click("Filter")
    assert await browser.text("blockquote") == MARKUP

    await browser.click("Undo no.")
    assert await browser.text("blockquote") == MARKUP and len(person.texts()) == 2
    await browser.click("Undo 1 action")
    assert person.texts() == ["kept"]

    await browser.click("Back to agent")
    await browser.click("Undo several")
    await browser.fill("Grant", "wild")
    await browser.click("Show the plan")
    await wild.call("post", text="after the plan")
    await browser.click("Undo 2 actions")
    assert await browser.text("h1") == "Undid 2 actions"
    assert person.records("app.bsky.graph.follow") == []
    assert sorted(person.texts()) == ["after the plan", "kept"]
    assert await browser.complaints() == []


async def test_an_undo_that_was_cut_short_continues_with_its_own_plan(rig, browser):
    agent = await rig.agent()
    for text in ("one", "two"):
        await agent.call("post", text=text)
    await enter(rig, browser)
    for control in ("agent", "Undo several", "Show the plan"):
        await browser.click(control)

    rig.proxy.on("deleteRecord", pass_on)
    rig.proxy.on("deleteRecord", answer(502))
    await browser.click("Undo 2 actions")
    assert await browser.text("h1") == "Undid 1 action, with 1 to go"
    assert await browser.text("[role=alert]") and agent.person.texts() == ["one"]

    await agent.call("post", text="after the plan")
    await browser.click("Continue")
    assert await browser.text("h1") == "Undid 1 action"
    assert agent.person.texts() == ["after the plan"]


async def test_a_stuck_event_is_retried_skipped_and_queued_again(rig, browser, bob):
    receiver = Recorder(rig, lambda event: 500)
    (token := rig.directory / "token").write_text("the receiver's token")
    mention = bob.mention(rig.add(delivery=Receiver(receiver.url, str(token))))
    await rig.start()

    async def attempts():
        return ((await status(rig))["delivery"] or {}).get("attempts", 0)

    async def backed_off():
        """Its own retries grow rare, so that the next is the button's."""
        await rig.daemon.operations.outbox("agent", 1, True, None, None)
        return await attempts() >= 12

    await until(backed_off)
    await enter(rig, browser)

    assert "not being delivered" in await browser.text("#needs-attention")
    await browser.click("agent")
    tried = len(receiver.deliveries)
    await browser.click("Retry now")
    await until(lambda: len(receiver.deliveries) > tried, 10)
    await browser.click("Skip this event")
    await status_is(rig, pending=0, set_aside=1)
    receiver.choose = lambda event: 204
    await browser.click("Queue it again")
    await receiver.has(1)
    assert receiver.uris == [mention["uri"]]


async def test_pages_fit_a_phone_and_follow_its_colours(rig, browser):
    agent = await rig.agent()
    await agent.call("post", text="w" * 300)
    await enter(rig, browser)
    backgrounds = set()

    for scheme in ("light", "dark"):
        await browser.emulate(340, scheme=scheme)
        for control in (
            "agent",
            "Change limits",
            "Cancel",
            "Undo several",
            "Show the plan",
            "at-mcp",
        ):
            await browser.click(control)
            assert await browser.evaluate("document.documentElement.scrollWidth") <= 340, control
        backgrounds.add(await browser.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert len(backgrounds) == 2
    assert await browser.complaints() == []


async def test_another_local_site_may_link_to_it_but_never_gets_the_cookie(rig, browser):
    await rig.agent()
    link, cookies = await console_link(rig), []

    def render(request):
        cookies.append(request.getHeader("cookie"))
        return f'<a href="{link}">Console</a>'.encode()

    site = LocalServer(render)
    rig.cleanup.push_async_callback(site.close)
    await browser.open(f"http://localhost:{site.port}/")
    await browser.click("Console")

    async def arrived():
        return "attention" in await browser.evaluate("document.title")

    await until(arrived)
    assert await browser.evaluate("document.cookie") == ""
    await browser.open(site.url)
    assert set(cookies) == {None}
