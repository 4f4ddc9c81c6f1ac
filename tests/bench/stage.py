"""The processes of one benchmark. All are on loopback, and all end with it. Linux only."""

import atexit
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from attrs import define

from at_mcp.accounts.config import AccountConfig, Credentials, Receiver, editing_accounts
from at_mcp.accounts.grants import GrantFile, IssuedGrant, digest_of, new_grant_id, new_token
from at_mcp.endpoint.addresses import mcp_url
from at_mcp.protocol.syntax import format_time
from at_mcp.sandbox.launcher import network_file
from at_mcp.service import CATALOGUE
from at_mcp.settings import read_settings
from bench.clients import JsonClient, ToolClient
from bench.traffic import Stream, did_of, handle_of
from support.network import reference_network
from support.processes import BIN, listening
from support.web import free_port

DAEMON = (BIN / "twistd", "-n", "--pidfile=", "at-mcp")


@cache
def network():
    """The reference network, started for the first benchmark that needs it."""
    lasting = ExitStack()
    atexit.register(lasting.close)
    return lasting.enter_context(reference_network())


def script(name, *arguments):
    return (sys.executable, "-m", f"bench.{name}", *map(str, arguments))


def wait_for(condition, seconds=120):
    limit = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < limit, "it never came true"
        time.sleep(0.05)


class Process(subprocess.Popen):
    def cpu(self):
        """Seconds used by all its threads. The number is what clock_getcpuclockid gives."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_megabytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


@define
class Daemon:
    """`tokens` has a grant for the first account in each format."""

    process: Process
    url: str
    tokens: dict
    environment: dict

    def client(self, format="json"):
        return ToolClient(self.url, self.tokens[format])


class Stage(ExitStack):
    def directory(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="at-mcp-bench-")))

    def spawn(self, command, environment=(), port=None, **options):
        """Given a `port`, it returns once the process listens there."""
        home = self.directory()
        log = home / "log"
        basics = {"PATH": os.environ["PATH"], "HOME": home, "PYTHONPATH": Path(__file__).parents[1]}
        with log.open("wb") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options}
            process = Process(command, cwd=home, env=basics | dict(environment), **options)
        self.enter_context(process)
        self.callback(process.kill)
        if port is not None:
            wait_for(lambda: process.poll() is not None or listening(port))
            assert process.poll() is None, log.read_text()
        return process

    def environment(self, services, **settings):
        home = self.directory()
        (home / "network.toml").write_text(network_file(services))
        files = {"network": "network.toml", "accounts_file": "accounts.json", "state_dir": "state"}
        settings |= {name: home / file for name, file in files.items()}
        return {f"AT_MCP_{name.upper()}": str(value) for name, value in settings.items()}

    def daemon(self, services, accounts, grants=3, **settings):
        port = free_port()
        environment = self.environment(services, port=port, **settings)
        files = read_settings(environment)
        with editing_accounts(files.accounts_file) as saved:
            saved |= {account.id: account for account in accounts}
        tokens = {}
        fields = {"account": accounts[0].id, "scope": "manage"}
        fields["issued_at"] = format_time(time.time())
        with GrantFile(files.grants_file, CATALOGUE.tool_set).editing() as issued:
            for format in islice(cycle(("text", "json", "compact")), grants):
                tokens[format] = new_token()
                digest = digest_of(tokens[format])
                issued.append(
                    IssuedGrant(id=new_grant_id(), digest=digest, format=format, **fields)
                )
        return Daemon(self.spawn(DAEMON, environment, port), mcp_url(port), tokens, environment)


class Replay:
    """
    The server in bench/replay.py, and daemons whose whole world it is.

    Given a number of `hosts`, it is the one in bench/hosts.py, and accounts go to each in turn.
    """

    def __init__(self, stage, hosts=0):
        self._stage = stage
        ports = set()
        while len(ports) <= hosts:
            ports.add(free_port())
        stage.spawn(script("hosts" if hosts else "replay", *ports), port=next(iter(ports)))
        self.url, *limited = (f"http://127.0.0.1:{port}" for port in ports)
        self._hosts = cycle(limited or [self.url])
        self.services = dict.fromkeys(("pds_url", "plc_url", "appview_url"), self.url)
        self.services |= dict.fromkeys(("appview_did", "labeler_did"), did_of(0))
        self.ask = JsonClient(self.url).ask
        self._token_file = stage.directory() / "token"
        self._token_file.write_text("receiver")
        self._enrolled = 0

    def accounts(self, count, receiver="open"):
        """New accounts. Every receiver but `open` answers only what `accept` lets through."""
        numbers = range(self._enrolled, self._enrolled + count)
        self._enrolled += count
        delivery = Receiver(self.receiver_url(receiver), str(self._token_file))
        return [
            AccountConfig(
                f"a{n}",
                did_of(n),
                Credentials(handle_of(n), "password", next(self._hosts)),
                delivery,
            )
            for n in numbers
        ]

    def daemon(self, accounts, stream=None, **settings):
        """Returns once all have logged in. Given a `stream`, it follows that and does not poll."""
        if stream is not None:
            settings |= {"notifications": 0, "jetstream": 1, "jetstream_url": self.url_of(stream)}
        logins = self.count("createSession") + len(accounts)
        daemon = self._stage.daemon(self.services, accounts, **settings)
        wait_for(lambda: self.count("createSession") >= logins)
        return daemon

    def receiver_url(self, receiver):
        return f"{self.url}/receiver/{receiver}"

    def url_of(self, stream: Stream):
        return f"{self.url.replace('http', 'ws')}/stream/{stream.name}{stream.path}"

    def count(self, name):
        """How often a method has been called, or a receiver has accepted an event."""
        return self.ask(f"/count/{name}")

    def send(self, stream: Stream, frames):
        """Returns once the stream's client has read them all."""
        self.ask(f"/send/{stream.name}", b"\n".join(frames))

    def accept(self, receiver, count):
        """Returns once that receiver has answered `count` deliveries."""
        self.ask(f"/accept/{receiver}/{count}")
