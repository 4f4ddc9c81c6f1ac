"""
A proxy in front of the reference PDS, which records requests and spoils those it is told to.

A fault is `async def fault(exchange)`. Methods are matched by the end of their name.
"""

import json
from urllib.parse import parse_qs, urlsplit

from attrs import define, field
from twisted.internet import reactor
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.web.server import NOT_DONE_YET

from at_mcp.xrpc.endpoints import Route
from at_mcp.xrpc.http import PooledHttp, Request
from support.web import LocalServer

_PASSED_ON = ("authorization", "content-type", "atproto-proxy", "atproto-accept-labelers")
_PASSED_BACK = ("ratelimit-", "retry-after")


@define(eq=False)
class Exchange:
    proxy: "Proxy"
    request: object
    target: str
    headers: dict
    body: bytes
    closed: bool = False
    # What the PDS said of its rate limits.
    limits: dict = field(factory=dict)

    @property
    def method(self):
        return urlsplit(self.target).path.rpartition("/")[2]

    @property
    def parameters(self):
        """Each name, with the list of its values."""
        return parse_qs(urlsplit(self.target).query)

    @property
    def json(self):
        return json.loads(self.body)

    async def forward(self):
        """Have the PDS handle it, and return its status and body without sending them on."""
        proxy, verb = self.proxy, self.request.method.decode()
        is_json = "json" in self.headers.get("content-type", "")
        answer = await proxy.http.send(
            Request(
                verb,
                proxy.upstream + proxy.inward(self.target.encode()).decode(),
                {name: self.headers[name] for name in _PASSED_ON if name in self.headers},
                (proxy.inward(self.body) if is_json else self.body) or None,
            )
        )
        self.limits = {
            name: value for name, value in answer.headers.items() if name.startswith(_PASSED_BACK)
        }
        return answer.status, proxy.outward(answer.body)

    def respond(self, status, body, headers=()):
        if not self.closed:
            self.request.setResponseCode(status)
            for name, value in {"content-type": "application/json", **dict(headers)}.items():
                self.request.setHeader(name, str(value))
            self.request.write(body if isinstance(body, bytes) else json.dumps(body).encode())
            self.request.finish()

    def hang_up(self):
        if not self.closed:
            self.request.transport.abortConnection()


async def pass_on(exchange):
    exchange.respond(*await exchange.forward(), exchange.limits)


async def drop_request(exchange):
    exchange.hang_up()


async def lose_answer(exchange):
    await exchange.forward()
    exchange.hang_up()


async def bad_gateway_after_commit(exchange):
    await exchange.forward()
    exchange.respond(502, b"<html>Bad Gateway</html>")


async def stall_body(exchange):
    """The PDS handles it, and half the answer arrives."""
    status, body = await exchange.forward()
    if not exchange.closed:
        exchange.request.setResponseCode(status)
        exchange.request.setHeader("content-length", str(len(body)))
        exchange.request.write(body[: len(body) // 2])


def answer(status, body=None, headers=()):
    """Answer without the PDS ever hearing of it."""

    async def fault(exchange):
        exchange.respond(status, {} if body is None else body, headers)

    return fault


def rewrite(change):
    """`change` edits the PDS's JSON answer in place."""

    async def fault(exchange):
        status, body = await exchange.forward()
        change(document := json.loads(body))
        exchange.respond(status, document)

    return fault


class Hold:
    """Keeps a request waiting. Await `arrived`; then `release` it, or never."""

    def __init__(self):
        self.arrived = Deferred()

    async def __call__(self, exchange):
        self.exchange = exchange
        self.arrived.callback(None)

    async def release(self, fault=pass_on):
        await fault(self.exchange)


@define(eq=False)
class Proxy:
    """With a `namespace`, it also renames that to `app.bsky` and back."""

    upstream: str
    namespace: str | None = None
    # Other proxies, whose addresses it gives in place of their upstreams'.
    fronts: list = field(factory=list)
    exchanges: list = field(factory=list)
    _faults: list = field(factory=list)
    http: PooledHttp = field(factory=lambda: PooledHttp(reactor, Route()))
    _server: LocalServer = field(init=False)

    def __attrs_post_init__(self):
        self._server = LocalServer(self._render)

    @property
    def url(self):
        return self._server.url

    def on(self, method, fault, times=1):
        """Use `fault` for the next `times` requests; for all of them if `times` is None."""
        self._faults.append([method, fault, times])
        return fault

    def clear(self):
        self._faults.clear()
        self.exchanges.clear()

    def seen(self, method=""):
        return [each for each in self.exchanges if each.method.endswith(method)]

    def inward(self, data):
        return data.replace(self.namespace.encode(), b"app.bsky") if self.namespace else data

    def outward(self, data):
        # A DID document names the real PDS, and would lead the client around us.
        for each in (self, *self.fronts):
            data = data.replace(f'"{each.upstream}"'.encode(), f'"{each.url}"'.encode())
        return data.replace(b"app.bsky", self.namespace.encode()) if self.namespace else data

    async def close(self):
        await self._server.close()
        await self.http.stopService()

    def _render(self, request):
        headers = {
            name.decode().lower(): values[-1].decode()
            for name, values in request.requestHeaders.getAllRawHeaders()
        }
        exchange = Exchange(self, request, request.uri.decode(), headers, request.content.read())
        request.notifyFinish().addErrback(lambda _: setattr(exchange, "closed", True))
        self.exchanges.append(exchange)
        fault = pass_on
        for rule in self._faults:
            if exchange.method.endswith(rule[0]) and rule[2] != 0:
                fault, rule[2] = rule[1], rule[2] and rule[2] - 1
                break
        ensureDeferred(fault(exchange))
        return NOT_DONE_YET
