"""Ten thousand accounts on twenty rate-limited hosts, all collecting and delivering."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from random import Random

import httpx2
from attrs import evolve
from msgspec import UNSET

from at_mcp.accounts.grants import GrantFile, IssuedGrant, digest_of, new_grant_id, new_token
from at_mcp.protocol.syntax import format_time
from at_mcp.service import CATALOGUE
from at_mcp.settings import read_settings
from bench.clients import ToolClient
from bench.hosts import LIMIT
from bench.measuring import Figure, alternate, p99, ratio, seconds
from bench.stage import Replay, wait_for
from bench.traffic import Stream
from support.processes import BIN
from support.web import free_port

ACCOUNTS, HOSTS = 10_000, 20
_CALLS, _MENTIONS = 1000, 200
# Calls count against their hosts' limits too, of which polling leaves about 100 a second.
_CALLS_A_SECOND = 50


class City:
    """
    The daemon, with a grant for each account.

    The first account of each host has an inbox, and the second a receiver that keeps time. They
    hear only the stream. Every other finds a new mention at each sweep, and delivers it.
    """

    def __init__(self, stage):
        self.stage, self.stream = stage, Stream()
        self.replay = replay = Replay(stage, HOSTS)
        self.inboxes = [evolve(each, delivery=UNSET) for each in replay.accounts(HOSTS)]
        self.timed = replay.accounts(HOSTS, "timed")
        accounts = self.inboxes + self.timed
        for account in accounts:
            replay.ask(f"/quiet/{account.did}")
        accounts += replay.accounts(ACCOUNTS - len(accounts))
        port = free_port()
        self.control = f"http://127.0.0.1:{port}"
        settings = {"jetstream": 1, "jetstream_url": replay.url_of(self.stream)}
        self.daemon = stage.daemon(replay.services, accounts, control_port=port, **settings)
        self._tokens = {account.id: new_token() for account in accounts}
        fields = {"scope": "manage", "format": "json", "issued_at": format_time(time.time())}
        path = read_settings(self.daemon.environment).grants_file
        with GrantFile(path, CATALOGUE.tool_set).editing() as issued:
            issued += [
                IssuedGrant(id=new_grant_id(), digest=digest_of(token), account=name, **fields)
                for name, token in self._tokens.items()
            ]
        replay.ask(f"/chatter/{self.stream.name}")
        wait_for(lambda: replay.count("createSession") >= ACCOUNTS, 400)

    def client(self, account):
        return ToolClient(self.daemon.url, self._tokens[account.id])

    def command(self, *arguments):
        command = [BIN / "at-mcp", *arguments]
        options = {"env": self.daemon.environment, "input": "password", "text": True}
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


def city(stage):
    return measure(City(stage))


def measure(city):
    replay, began, before = city.replay, time.monotonic(), city.replay.count("open")
    figures = [_calls(city), *_mentions(city), *_stalls(city)]
    rate = (replay.count("open") - before) / (time.monotonic() - began)
    assert rate > 20, rate
    peak, fullest = city.daemon.process.peak_megabytes(), replay.count("fullest")
    return [
        Figure("peak resident MB", peak, f"{rate:.0f} events delivered a second", at_most=300),
        Figure("429s", replay.count("429"), f"at most {fullest} of {LIMIT} used", at_most=0),
        *figures,
    ]


def _calls(city):
    """By an account on each host in turn."""
    replay = city.replay
    [only] = replay.accounts(1)
    alone = replay.daemon([evolve(only, credentials=evolve(only.credentials, service=replay.url))])

    def side(clients):
        turns = cycle(clients)

        def call():
            time.sleep(0.5 / _CALLS_A_SECOND)
            return seconds(next(turns).call, "get_profile")

        return call

    sides = side(list(map(city.client, city.timed))), side([alone.client()])
    samples = alternate(_CALLS, *sides, warm_up=HOSTS)
    alone.process.kill()
    return ratio("p99 of get_profile, over one account's", *samples, "ms", p99, at_most=2)


def _mentions(city):
    """Each comes at a random moment of an inbox's wait, its sweeps included."""
    random, waits, hooks = Random(0), [], []

    def mention(account):
        uri, frame = city.stream.mention(account)
        sent = time.monotonic()
        city.replay.send(city.stream, [frame])
        return uri, sent

    def wait(client):
        items = client.call("get_inbox", wait_seconds=15)["structuredContent"]["items"]
        at = time.monotonic()
        client.call("ack_inbox", ids=[item["id"] for item in items])
        return at, [item["uri"] for item in items]

    clients = list(map(city.client, city.inboxes))
    with ThreadPoolExecutor(HOSTS) as threads:
        waiting = [threads.submit(wait, client) for client in clients]
        time.sleep(2)
        for number in range(_MENTIONS):
            time.sleep(random.uniform(0, 0.25))
            uri, sent = mention(city.inboxes[turn := number % HOSTS])
            at, uris = waiting[turn].result()
            assert uris == [uri], uris
            waits.append(at - sent)
            if number + HOSTS < _MENTIONS:
                waiting[turn] = threads.submit(wait, clients[turn])
            uri, sent = mention(city.timed[turn])
            hooks.append(city.replay.ask("/arrival", uri.encode()) - sent)
    return [
        Figure(f"p99 to {name}, ms", p99(taken) * 1e3, f"at most {max(taken) * 1e3:.0f}", 100)
        for name, taken in (("a waiting get_inbox", waits), ("a webhook", hooks))
    ]


def _stalls(city):
    """The longest that a call waits during each, and the most CPU used during one call."""
    client, cpu = city.client(city.timed[0]), city.daemon.process.cpu
    browser = httpx2.Client(follow_redirects=True, timeout=120, trust_env=False)
    city.stage.enter_context(browser)

    def page(url):
        assert browser.get(url).status_code in ((200, 503) if url.endswith("/ready") else (200,))

    def stall(name, action):
        waits, work, over, began = [], [], False, time.monotonic()
        with ThreadPoolExecutor(1) as thread:
            acting = thread.submit(action)
            # What a command changed may be read only by the next call.
            while not over:
                over, used = acting.done(), cpu()
                waits.append(seconds(client.call, "identity_status"))
                work.append(cpu() - used)
                time.sleep(0.005)
            acting.result()
        detail = f"{max(work):.3f} s of CPU; it took {time.monotonic() - began:.1f} s"
        return Figure(f"longest wait in s: {name}", round(max(waits), 3), detail, at_most=0.2)

    home = str(browser.get(city.command("console").split()[-1]).url)
    [new] = city.replay.accounts(1)
    service = ("--service", new.credentials.service, "--password-stdin")
    paths = ("/", "/identities", "/metrics", "/ready", "/health")
    actions = {path: partial(page, city.control + path) for path in paths}
    actions["the console"] = partial(page, home)
    actions["an account's page"] = partial(page, f"{home}accounts/a4321")
    for words in (
        ["status"],
        ["list"],
        ["add", new.id, "--handle", new.credentials.handle, *service],
        ["limits", "a4321", "--preset", "careful"],
        ["connection", "a4321"],
        ["grants"],
        ["pause", "a4321"],
        ["reload"],
    ):
        actions[words[0]] = partial(city.command, *words)
    return [stall(name, action) for name, action in actions.items()]
