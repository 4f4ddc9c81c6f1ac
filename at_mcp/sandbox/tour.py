"""`at-mcp sandbox`: a network, its neighbours, a daemon on throw-away state, and one round."""

import asyncio
import json
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent
from twisted.internet.defer import ensureDeferred
from twisted.internet.threads import blockingCallFromThread, deferToThread

from at_mcp.accounts.config import AccountConfig, Credentials, editing_accounts
from at_mcp.admin.operations import Operations
from at_mcp.cli.backend import reach
from at_mcp.cli.commands.connections import issue
from at_mcp.cli.mcp_hosts import client_configuration
from at_mcp.daemon import daemon
from at_mcp.endpoint.addresses import INTERFACE, descriptor, mcp_url
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.sandbox.launcher import NetworkProcess, check_prerequisites, network_file
from at_mcp.settings import Settings, read_settings
from at_mcp.util.escaping import defuse
from at_mcp.xrpc.endpoints import Route
from at_mcp.xrpc.http import Http, PooledHttp, Request

AGENT = "agent"
NEIGHBOURS = {
    "gardener": "The first tomatoes are in. #gardening",
    "stargazer": "Clear skies tonight: Saturn is just above the moon.",
    "baker": f"Welcome, @{AGENT}.test! What brings you here?",
}
# These live on the second PDS, as most of an account's neighbours do on a real network.
ELSEWHERE = ("gardener", "stargazer")
REPLY = "Hello! I am an agent, and this is my first post."
GREETER, GREETING = "gardener", "Welcome! Would you like some tomatoes?"
THANKS = "Thank you, but I do not eat."
LINK = "https://example.com/agents"


def show(text: str) -> None:
    print(defuse(text), flush=True)


async def tour(reactor: Any, stay: bool) -> None:
    check_prerequisites()
    async with AsyncExitStack() as cleanup:
        show("Starting Bluesky's reference servers on this machine.")
        show("The first run downloads about 700 MB; after that this takes about 15 seconds.")
        network = NetworkProcess(reactor, show)
        cleanup.push_async_callback(network.stop)
        services = await network.ready
        directory = Path(cleanup.enter_context(TemporaryDirectory(prefix="at-mcp-sandbox-")))
        settings = _configure(directory, services)
        http = PooledHttp(reactor, Route())
        cleanup.push_async_callback(http.stopService)

        def settle() -> Any:
            return ensureDeferred(_control(http, services, "settle"))

        show(f"Creating @{AGENT}.test and its neighbours, and starting the daemon.")
        made = {name: await _account(http, services, name) for name in (AGENT, *NEIGHBOURS)}
        with editing_accounts(settings.accounts_file) as accounts:
            accounts.update(made)
        installation = daemon(reactor, settings)
        installation.tree.startService()
        cleanup.push_async_callback(installation.tree.stopService)
        await _populate(installation.operations, made)
        await settle()

        _, token = issue(settings, made[AGENT], None, scope="manage", messages=True)
        conversation = first_round(
            mcp_url(settings.port), token, show, lambda: blockingCallFromThread(reactor, settle)
        )
        try:
            await deferToThread(asyncio.run, conversation)
        except* SetupError as failures:
            raise SetupError("The first round failed.") from failures
        show("\nTo be this agent, give your MCP client:\n")
        show(client_configuration(descriptor(made[AGENT], mcp_url(settings.port), token)))
        if stay:
            link = await reach(reactor, settings, lambda backend: backend.ask("console"))
            show(_farewell(directory, settings, link["url"]))
            await network.ended()
            raise SetupError("The sandbox's network has stopped.")


def _configure(directory: Path, services: Json) -> Settings:
    """Nothing is read from the environment, so none of the user's own state can be reached."""
    (directory / "network.toml").write_text(network_file(services))
    with (
        socket.create_server((INTERFACE, 0)) as mcp,
        socket.create_server((INTERFACE, 0)) as control,
    ):
        variables = {
            "NETWORK": directory / "network.toml",
            "ACCOUNTS_FILE": directory / "accounts.json",
            "STATE_DIR": directory / "state",
            "PORT": mcp.getsockname()[1],
            "CONTROL_PORT": control.getsockname()[1],
            "WRITE_LIMIT": 100,
            "LIMITS": "messages=start",
            "NOTIFICATIONS_INTERVAL_SECONDS": 5,
        }
    lines = [f"AT_MCP_{name}='{value}'\n" for name, value in variables.items()]
    (directory / "sandbox.env").write_text("".join(lines))
    return read_settings({"AT_MCP_ENV_FILE": str(directory / "sandbox.env")})


async def _control(http: Http, services: Json, route: str, **body: object) -> Json:
    url = f"{services['control_url']}/{route}"
    answer: Json = json.loads(
        (await http.send(Request("POST", url, {}, json.dumps(body).encode()))).body
    )
    if "error" in answer:
        raise SetupError(f"The sandbox's network failed: {answer['error']}")
    return answer


async def _account(http: Http, services: Json, name: str) -> AccountConfig:
    host, url = ("second", "second_pds_url") if name in ELSEWHERE else ("first", "pds_url")
    made = await _control(http, services, "account", name=name, host=host, privileged=True)
    credentials = Credentials(made["handle"], made["app_password"], services[url])
    return AccountConfig(name, made["did"], credentials)


async def _populate(operations: Operations, made: dict[str, AccountConfig]) -> None:
    async def call(account: str, tool: str, **arguments: object) -> None:
        result = await operations.call(account, tool, arguments, messages=True)
        if result["isError"]:
            raise SetupError(f"{account} could not {tool}: {result['content'][0]['text']}")

    for name, text in NEIGHBOURS.items():
        await call(name, "update_profile", display_name=f"The {name}")
        await call(AGENT, "follow", actor=made[name].credentials.handle)
        await call(name, "post", text=text)
    await call(GREETER, "send_message", actor=made[AGENT].did, text=GREETING)


def _farewell(directory: Path, settings: Settings, console: str) -> str:
    at_mcp = Path(sys.executable).with_name("at-mcp")
    return f"""
The console is at {console}
That link works once; with the export below, `at-mcp console` prints another.
The status page is at http://{INTERFACE}:{settings.control_port}/
To play a neighbour from another shell:

  export AT_MCP_ENV_FILE={directory / "sandbox.env"}
  {at_mcp} call baker post '{{"text": "Are you there, @{AGENT}.test?"}}'
  {at_mcp} call baker send_message '{{"actor": "{AGENT}.test", "text": "Psst."}}' --messages

Press Ctrl-C to stop. Nothing is kept."""


async def first_round(
    url: str, token: str, show: Callable[[str], None], settle: Callable[[], object]
) -> None:
    """The client is asyncio's, so this runs on a thread of its own, where it may block."""
    headers = {"authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):

        async def call(tool: str, **arguments: object) -> Any:
            show(f"\n→ {tool} {json.dumps(arguments) if arguments else ''}".rstrip())
            result = await client.call_tool(tool, arguments)
            [text] = [each.text for each in result.content if isinstance(each, TextContent)]
            show("  " + text.replace("\n", "\n  "))
            if result.is_error:
                raise SetupError(f"The sandbox's call to {tool} failed.")
            return result.structured_content

        [mention] = (await call("get_inbox", kinds=["mention"]))["items"]
        receipt = await call("reply", uri=mention["uri"], text=REPLY)
        await call("ack_inbox", ids=[mention["id"]])
        settle()
        thread = await call("get_thread", uri=mention["uri"])
        if [reply["uri"] for reply in thread["replies"]] != [receipt["uri"]]:
            raise SetupError("The sandbox's reply is not in its thread.")
        card = (await call("post", text=f"Today's reading: {LINK}", card=True))["link_card"]
        if not (card["title"] and card["has_picture"]):
            raise SetupError("The sandbox's card was not filled in.")
        [greeting] = (await call("get_inbox", kinds=["message"], wait_seconds=20))["items"]
        await call("send_message", conversation=greeting["conversation"], text=THANKS)
        await call("ack_inbox", ids=[greeting["id"]])
