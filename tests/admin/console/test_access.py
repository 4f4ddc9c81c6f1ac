"""Who gets into the console, and what a request needs."""

from urllib.parse import urlsplit

from at_mcp.admin.console.access import LINK_SECONDS, SESSION_SECONDS
from at_mcp.admin.console.actions import ACTIONS, QUESTIONS
from support.console import console_link, fetch, sign_in
from support.network import on_the_fake
from support.processes import at_mcp, listening

network = on_the_fake

PAGES = ["", "accounts/agent", "nowhere", *(f"accounts/agent/{each}" for each in QUESTIONS)]
CHANGES = ["leave", *(f"accounts/agent/{each}" for each in ACTIONS)]


async def is_paused(rig):
    [row] = await rig.daemon.operations.rows()
    return row["paused"]


async def test_the_command_prints_a_link_that_works_once(rig):
    rig.add()
    assert "at-mcp serve" in (await at_mcp(rig, "console", code=1)).err
    await rig.start()
    link = (await at_mcp(rig, "console")).out.split()[-1]

    previews = [await fetch(link, "HEAD"), await fetch(link, sec_purpose="prefetch")]
    first, second = await fetch(link), await fetch(link)

    assert [each.code for each in (*previews, first, second)] == [403, 403, 303, 403]
    assert "at-mcp console" in second.text and "set-cookie" not in second.headers
    path = first.headers["location"]
    attributes = set(first.headers["set-cookie"].lower().split("; ")[1:])
    assert len(path) > 30
    assert attributes == {"httponly", "samesite=strict", f"path={path.lower()}", "max-age=43200"}
    address = urlsplit(link)
    assert address.hostname == "127.0.0.1" and address.port != rig.settings.port
    await rig.stop()
    assert not listening(address.port)


async def test_links_and_sessions_end(rig):
    await rig.agent()
    link, leaving, staying = await console_link(rig), await sign_in(rig), await sign_in(rig)

    await leaving.post("leave")
    rig.clock.skip(LINK_SECONDS)

    assert (await fetch(link)).code == (await leaving.get()).code == 403
    assert (await staying.get()).code == 200
    rig.clock.skip(SESSION_SECONDS - LINK_SECONDS)
    assert (await staying.get()).code == 403


async def test_everything_needs_the_session_and_a_grant_is_none(rig):
    agent = await rig.agent()
    ours, other, grant = await sign_in(rig), await sign_in(rig), rig.grant()
    name = ours.cookie.partition("=")[0]
    cookies = (other.cookie, f"{name}={grant}", f"{name}=é", f"{name}=")

    for headers in ({"authorization": f"Bearer {grant}"}, *({"cookie": c} for c in cookies)):
        answers = [await fetch(ours.home + page, **headers) for page in PAGES]
        for page in CHANGES:
            answers.append(await fetch(ours.home + page, "POST", {"token": ours.token}, **headers))
        assert {each.code for each in answers} == {403}
        assert not any(
            agent.person.handle in each.text or ours.token in each.text for each in answers
        )

    assert (await fetch(f"{ours.home.rsplit('/', 2)[0]}/enter/{grant}")).code == 403
    assert agent.person.handle in (await ours.get()).text


async def test_a_change_needs_its_token_and_our_own_host_and_origin(rig):
    await rig.agent()
    ours, other = await sign_in(rig), await sign_in(rig)
    pause, signed = f"{ours.home}accounts/agent/pause", {"token": ours.token}

    refused = [await ours.post(page, token=each) for page in CHANGES for each in ("", other.token)]
    for header in (
        {"host": "rebound.test"},
        {"origin": "null"},
        {"origin": f"http://127.0.0.1:{rig.settings.port}"},
    ):
        refused.append(await fetch(pause, "POST", signed, cookie=ours.cookie, **header))

    assert {each.code for each in refused} == {403}
    assert (await ours.get(f"accounts/agent/pause?token={ours.token}")).code == 404
    assert not await is_paused(rig)
    assert (await ours.post("accounts/agent/pause")).code == 303
    assert await is_paused(rig)


async def test_no_page_can_be_framed_or_cached_or_shows_a_secret(rig):
    agent = await rig.agent()
    ours, grant = await sign_in(rig), rig.grant()
    tokens = (await rig.daemon.roster.named("agent")).session.tokens

    for answer in [await fetch(ours.home), *[await ours.get(page) for page in PAGES]]:
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert answer.headers["cache-control"] == "no-store"
        assert answer.headers["referrer-policy"] == "same-origin"
        for secret in (grant, tokens.access, agent.person.app_password):
            assert secret not in answer.text
