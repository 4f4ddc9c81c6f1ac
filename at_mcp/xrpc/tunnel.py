"""Connections through an HTTP proxy, by CONNECT. TLS runs inside them, from end to end."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen
from twisted.internet import error, protocol
from twisted.internet.address import HostnameAddress
from twisted.internet.defer import CancelledError, Deferred, ensureDeferred
from twisted.internet.endpoints import HostnameEndpoint
from twisted.internet.interfaces import IProtocol, IProtocolFactory, IStreamClientEndpoint
from twisted.python.failure import Failure
from zope.interface import implementer

from at_mcp.protocol.proxy import Proxy

# To reach the proxy, and for it to reach the peer.
TUNNEL_SECONDS = 10
_MAX_HEAD_BYTES = 16 * 1024
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_STATUS = re.compile(rb"HTTP/1\.\d (\d{3})\b")


class NoTunnel(error.ConnectError):
    """The proxy opened no tunnel, so the peer heard nothing. `clause` says why, in our words."""

    def __init__(self, clause: str) -> None:
        super().__init__(string=clause)
        self.clause = clause


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@implementer(IStreamClientEndpoint)
@frozen
class TunnelEndpoint:
    """A tunnel to the first that the proxy reaches of the names or addresses that `find` gives."""

    _reactor: Any
    _proxy: Proxy
    _find: Callable[[], Deferred[Sequence[str]]]
    _port: int

    def connect(self, protocolFactory: IProtocolFactory) -> Deferred[IProtocol]:
        def not_connected(failure: Failure) -> Failure:
            # As other endpoints do, so that the caller knows that nothing was sent.
            failure.trap(CancelledError)
            address = HostnameAddress(self._proxy.host.encode(), self._proxy.port)
            return Failure(error.ConnectingCancelledError(address))

        def too_slow(outcome: object, seconds: float) -> None:
            raise NoTunnel(f"the proxy opened no connection in {seconds} seconds")

        connecting: Deferred[Any] = ensureDeferred(self._connect(protocolFactory))
        connecting.addTimeout(TUNNEL_SECONDS, self._reactor, too_slow)
        return connecting.addErrback(not_connected)

    async def _connect(self, factory: IProtocolFactory) -> IProtocol:
        *others, last = await self._find()
        for host in others:
            try:
                return await (await self._ask_for(host, factory)).opened
            except _Declined:
                continue
        return await (await self._ask_for(last, factory)).opened

    async def _ask_for(self, host: str, factory: IProtocolFactory) -> "_Tunnel":
        if not re.fullmatch(r"[\w.:-]+", host, re.ASCII):
            raise error.DNSLookupError
        target = authority(host, self._port)
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
        if credentials := self._proxy.credentials:
            lines.append(f"Proxy-Authorization: Basic {credentials}")
        tunnel = _Tunnel("\r\n".join([*lines, "", ""]).encode(), factory)
        maker = protocol.Factory.forProtocol(lambda: tunnel)
        maker.noisy = False
        proxy = HostnameEndpoint(self._reactor, self._proxy.host, self._proxy.port, TUNNEL_SECONDS)
        try:
            await proxy.connect(maker)
        except (error.ConnectError, error.DNSLookupError, ValueError):
            raise NoTunnel("no connection could be made to the proxy") from None
        return tunnel


class _Declined(NoTunnel):
    """The proxy answered with an error, and might reach another address."""


class _Tunnel(protocol.Protocol):
    """A connection to the proxy, which is handed to `factory`'s protocol once the proxy agrees."""

    def __init__(self, request: bytes, factory: IProtocolFactory) -> None:
        self.opened: Deferred[IProtocol] = Deferred(lambda _: self._give_up(CancelledError()))
        self._request, self._factory = request, factory
        self._head = b""
        self._inner: Any = None

    def connectionMade(self) -> None:
        self.transport.write(self._request)  # type: ignore[union-attr]

    def dataReceived(self, data: bytes) -> None:
        if self._inner is not None:
            self._inner.dataReceived(data)
        elif not self.opened.called:
            self._head += data
            if end := _END_OF_HEAD.search(self._head):
                self._answered(self._head[end.end() :])
            elif len(self._head) > _MAX_HEAD_BYTES:
                self._give_up(NoTunnel("the proxy's answer was too long"))

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        if self._inner is not None:
            self._inner.connectionLost(reason)
        elif not self.opened.called:
            self.opened.errback(NoTunnel("the proxy hung up without an answer"))

    def _answered(self, rest: bytes) -> None:
        found = _STATUS.match(self._head)
        if found is None:
            self._give_up(NoTunnel("the proxy's answer was not HTTP"))
        elif (status := int(found[1])) in (401, 407):
            self._give_up(NoTunnel("the proxy wants a valid user and password in AT_MCP_PROXY"))
        elif not 200 <= status < 300:
            self._give_up(_Declined(f"the proxy would not connect, and gave status {status}"))
        else:
            self._inner = self._factory.buildProtocol(self.transport.getPeer())  # type: ignore[union-attr]
            self._inner.makeConnection(self.transport)
            self.opened.callback(self._inner)
            if rest:
                self._inner.dataReceived(rest)

    def _give_up(self, cause: Exception) -> None:
        self.transport.abortConnection()  # type: ignore[union-attr]
        self.opened.errback(cause)
