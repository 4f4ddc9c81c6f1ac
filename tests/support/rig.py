"""An installation for one test: its files, its proxy, and the daemon in this process."""

import json
import time
from contextlib import AsyncExitStack

import treq
from twisted.internet import reactor

from at_mcp.accounts.config import AccountConfig, Credentials, editing_accounts
from at_mcp.accounts.grants import GrantFile, IssuedGrant, digest_of, new_grant_id, new_token
from at_mcp.daemon import daemon
from at_mcp.endpoint.addresses import mcp_url
from at_mcp.protocol.syntax import format_time
from at_mcp.sandbox.launcher import network_file
from at_mcp.service import CATALOGUE
from at_mcp.settings import read_settings
from support.client import McpClient, over_http
from support.proxy import Proxy
from support.timing import SkippingClock, until
from support.web import free_port


class Rig:
    """`environment` holds its settings; change it before `start`."""

    def __init__(self, network, directory):
        self.network = network
        self.directory = directory
        self.proxy = Proxy(network.services["pds_url"])
        self.plc = Proxy(network.services["plc_url"], fronts=[self.proxy])
        self.clock = SkippingClock()
        self.daemon = None
        self.cleanup = AsyncExitStack()
        self.environment = {
            "AT_MCP_NETWORK": str(directory / "network.toml"),
            "AT_MCP_ACCOUNTS_FILE": str(directory / "accounts.json"),
            "AT_MCP_STATE_DIR": str(directory / "state"),
            "AT_MCP_PORT": str(free_port()),
        }
        self.describe_network()

    def describe_network(self, **keys):
        """With another `namespace`, the proxy renames it for the reference servers."""
        self.proxy.namespace = keys.get("namespace")
        hosts = {"pds": self.proxy.url, "plc": self.plc.url}
        text = network_file(self.network.services, **(hosts | keys))
        (self.directory / "network.toml").write_text(text)

    def configure(self, **settings):
        self.environment |= {f"AT_MCP_{name.upper()}": str(each) for name, each in settings.items()}

    @property
    def settings(self):
        return read_settings(self.environment)

    @property
    def url(self):
        return mcp_url(self.environment["AT_MCP_PORT"])

    def add(self, name="agent", person=None, password=None, **options):
        """Put a new person, unless one is given, in the accounts file."""
        person = person or self.network.person()
        credentials = Credentials(person.handle, password or person.app_password, self.proxy.url)
        with editing_accounts(self.settings.accounts_file) as accounts:
            accounts[name] = AccountConfig(name, person.did, credentials, **options)
        return person

    def grant(self, account="agent", scope="manage", **options):
        token = new_token()
        with GrantFile(self.settings.grants_file, CATALOGUE.tool_set).editing() as grants:
            grants.append(
                IssuedGrant(
                    id=new_grant_id(),
                    account=account,
                    scope=scope,
                    digest=digest_of(token),
                    issued_at=format_time(time.time()),
                    **options,
                )
            )
        return token

    async def start(self):
        """Returns once each connected account is ready, or has failed to log in."""
        self.daemon = daemon(reactor, self.settings, self.clock)
        self.daemon.tree.startService()
        identities = await self.daemon.roster.all()
        await until(lambda: all(each.ready or each.problem for each in identities))

    async def stop(self):
        if self.daemon is not None:
            running, self.daemon = self.daemon, None
            await running.tree.stopService()

    async def restart(self):
        await self.stop()
        await self.start()

    async def client(self, token=None, mode="auto", **grant):
        client = await McpClient.connect(over_http(self.url, token or self.grant(**grant)), mode)
        self.cleanup.push_async_callback(client.close)
        return client

    async def agent(self, **settings):
        """Add an account, start, and connect. The client's `person` is that account."""
        self.configure(**settings)
        person = self.add()
        await self.start()
        client = await self.client()
        client.person = person
        return client

    def post(self, token, message, headers=()):
        """One bare HTTP request. Cancel the Deferred to hang up."""
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        grant = {"authorization": f"Bearer {token}"} if token else {}
        headers = {"content-type": "application/json", **grant, **dict(headers)}
        return treq.post(self.url, data=body, headers=headers, persistent=False)

    async def close(self):
        await self.proxy.close()
        await self.plc.close()
        await self.cleanup.aclose()
        await self.stop()


def tool_call(tool, request_id=1, /, **arguments):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
