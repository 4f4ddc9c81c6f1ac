"""No password, token or grant of the installation is sent or recorded."""

import json
import sqlite3
from contextlib import closing
from threading import current_thread
from urllib.parse import quote

import pytest
from twisted.logger import formatEvent

from at_mcp.accounts.config import Receiver
from at_mcp.accounts.grants import new_token
from at_mcp.accounts.secrets import Secrets
from at_mcp.errors import CallError
from at_mcp.settings import Settings
from at_mcp.store.sessions import Tokens
from support.pictures import swatch

SECRET = "secret_in_text"


@pytest.fixture
def secrets(tmp_path):
    return Secrets(Settings(accounts_file=tmp_path / "accounts.json"))


async def refuses(secrets, text):
    try:
        await secrets.check({"text": text})
    except CallError:
        return True
    return False


async def test_no_kind_of_secret_leaves_in_any_argument(rig, logged):
    token_file = rig.directory / "receiver.token"
    token_file.write_text("first-receiver-token-81\n")
    other = rig.add("other", delivery=Receiver("http://127.0.0.1:9/", str(token_file)))
    person = rig.add()
    await rig.start()
    tokens = (await rig.daemon.roster.named("other")).session.tokens
    await rig.daemon.operations.ask("disconnect", name="other")
    await rig.restart()
    grant = rig.grant("other")
    agent = await rig.client()
    await agent.call("get_profile")
    token_file.write_text("second-receiver-token-82\n")
    kinds = [person.app_password, other.app_password, tokens.access, tokens.refresh, grant]
    kinds += ["first-receiver-token-81", "second-receiver-token-82"]
    asked = len(rig.proxy.seen("uploadBlob")), len(rig.proxy.seen("resolveHandle"))

    for secret in kinds:
        picture = swatch() | {"alt": f"It says {secret}."}
        for tool, argument, arguments in [
            ("post", "text", {"text": f"@{other.handle} {secret}", "dry_run": True}),
            ("post", "images[0].alt", {"text": "hi", "images": json.dumps([picture])}),
            ("post", "link.url", {"text": "hi", "link": {"url": f"https://a.test/?k={secret}"}}),
            ("post", "idempotency_key", {"text": "hi", "idempotency_key": secret}),
            ("post", "langs[0]", {"text": "hi", "langs": [secret]}),
            ("update_profile", "description", {"description": secret}),
            ("follow", "actor", {"actor": secret}),
            ("search_posts", "query", {"query": secret}),
        ]:
            refusal = await agent.refused(SECRET, tool, **arguments)
            assert refusal["argument"] == argument and secret[-16:] not in refusal.text

    assert (len(rig.proxy.seen("uploadBlob")), len(rig.proxy.seen("resolveHandle"))) == asked
    assert not rig.proxy.seen("searchPosts") and person.records() == []
    await rig.stop()
    [state] = rig.settings.state_dir.glob("*.sqlite*")
    with closing(sqlite3.connect(state)) as sql:
        kept = [line for line in sql.iterdump() if not line.startswith('INSERT INTO "sessions"')]
    kept = "\n".join([*kept, *map(formatEvent, logged)])
    assert SECRET in kept and not [each for each in kinds if each[-16:] in kept]


async def test_a_grant_is_found_however_it_is_written_and_its_like_is_not(rig, agent):
    grant = rig.grant()
    halves = [{"text": f"It is {grant[:20]}"}, {"text": f"{grant[20:]} in all"}]

    for text in (f"x{grant}y", f"{grant[:30]}\r\n{grant[30:]}", grant[5:], f"K{grant[1:]}"):
        await agent.refused(SECRET, "post", text=text)
    await agent.refused(SECRET, "post_thread", posts=halves)
    await agent.call("post", text=f"{new_token()} is none of ours")


@pytest.mark.parametrize(
    ("secret", "text", "refused"),
    [
        ("ab3d-ef5h-ij7l-mn2p", "It is AB3D EF5H\nIJ7L MN2P!", True),
        ("ab3d-ef5h-ij7l-mn2p", "xab3def5hij7lmn2px", True),
        ("ab3d-ef5h-ij7l-mn2p", "ab3d-ef5h-ij7l-xxxx", False),
        ("ab3d-ef5h-ij7l-mn2p", "word " * 5000 + "ab3d-ef5h-ij7l-mn2p", True),
        ("c0rrect/horse+battery", "https://a.test/?k=" + quote("c0rrect/horse+battery", ""), True),
        ("https://ntfy.test/bluesky-bot-alerts", "I set up Bluesky bot alerts", False),
        ("https://ntfy.test/bluesky-bot-alerts", "See ntfy.test/bluesky-bot-alerts", True),
        ("k9Qz-Bluesky-Mentions-Webhook", "My Bluesky mentions webhook is up", False),
        ("k9Qz-Bluesky-Mentions-Webhook", "It is k9Qz-Bluesky-Mentions-Webhook", True),
        ("whsec_Zm9vYmFyLWJhei1xdXV4LTEyMzQ1Njc4", "Zm9vYmFyLWJhei1xdXV4LTEyMzQ1Njc4", True),
        ("hunter2", "pw=hunter2&x", True),
        ("secret", "Ask the secretary", False),
        ("t", "t for two", False),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_what_counts_as_holding_a_secret(secrets, secret, text, refused):
    secrets.keep(secret)

    assert await refuses(secrets, text) == refused


async def test_a_replaced_token_is_kept_for_two_more_renewals(secrets):
    tokens = [[new_token()[-30:], new_token()[-30:]] for _ in range(4)]
    for pair in tokens:
        for _ in range(3):
            secrets.keep_tokens(Tokens("did:plc:a", "a.test", "", *pair))

    found = [[await refuses(secrets, each) for each in pair] for pair in tokens]
    assert found == [[False] * 2, *[[True] * 2] * 3]


async def test_a_write_reads_no_file_of_secrets_on_the_reactor(rig, monkeypatch):
    (token_file := rig.directory / "receiver.token").write_text("first-receiver-token-81\n")
    rig.add("other", delivery=Receiver("http://127.0.0.1:9/", str(token_file)))
    agent, threads = await rig.agent(), []

    def read_secret(path):
        threads.append(current_thread())
        return path.read_text()

    monkeypatch.setattr("at_mcp.accounts.secrets.read_secret", read_secret)
    await agent.call("post", text="hello")

    assert threads and current_thread() not in threads
