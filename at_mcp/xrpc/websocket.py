"""One WebSocket connection that only listens. Autobahn is slow to import: do so when needed."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from autobahn.twisted.websocket import WebSocketClientFactory, WebSocketClientProtocol
from autobahn.websocket.compress import PerMessageDeflateOffer, PerMessageDeflateResponseAccept
from twisted.internet import protocol
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall
from twisted.python.failure import Failure

from at_mcp import __version__
from at_mcp.xrpc.endpoints import NOT_CONNECTED, Endpoints, Route
from at_mcp.xrpc.http import MAX_ANSWER_BYTES

# A peer is pinged this often, and dropped if nothing at all comes before the next ping is due.
PING_SECONDS = 15


class Disconnected(Exception):
    """
    The connection ended, or never began. The message is a clause in our own words.

    `rejection` is what the peer said, if it found fault with the request.
    """

    def __init__(self, cause: str, rejection: bytes | None = None) -> None:
        super().__init__(cause)
        self.rejection = rejection


async def listen(
    reactor: Any,
    clock: IReactorTime,
    route: Route,
    url: str,
    subprotocols: Sequence[str],
    opened: Callable[[], object],
    received: Callable[[bytes], object],
) -> NoReturn:
    """Runs until it raises `Disconnected`. Cancelling it closes the connection."""
    factory = WebSocketClientFactory(
        url, protocols=list(subprotocols), useragent=f"at-mcp/{__version__}", reactor=reactor
    )
    factory.noisy = False
    factory.setProtocolOptions(
        # Autobahn stops inflating a compressed message at this size too.
        maxMessagePayloadSize=MAX_ANSWER_BYTES,
        perMessageCompressionOffers=[PerMessageDeflateOffer()],
        perMessageCompressionAccept=PerMessageDeflateResponseAccept,
        # Failing the connection for one bad frame would only have that frame sent again.
        utf8validateIncoming=False,
        # Autobahn times this, and its own pings, by the global reactor.
        openHandshakeTimeout=0,
    )
    listener = _Listener(clock, opened, received)
    factory.protocol = lambda: listener  # type: ignore[assignment]
    endpoint = Endpoints(reactor, route).to(factory.host, factory.port, factory.isSecure)
    try:
        await endpoint.connect(factory)
    except (*NOT_CONNECTED, ValueError) as cause:
        raise Disconnected(route.explain(cause, url)) from None
    raise await listener.ended


class _Listener(WebSocketClientProtocol):
    """The client's end of the connection. It pings, and hangs up on a peer that stays silent."""

    def __init__(
        self, clock: IReactorTime, opened: Callable[[], object], received: Callable[[bytes], object]
    ) -> None:
        super().__init__()
        self.ended: Deferred[Disconnected] = Deferred(lambda _: self._hang_up("we hung up"))
        self._opened, self._received = opened, received
        self._upgraded = False
        self._silences = 0
        self._cause: str | None = None
        self._watch = LoopingCall(self._count_silence)
        self._watch.clock = clock

    def connectionMade(self) -> None:
        self._watch.start(PING_SECONDS, now=False)
        super().connectionMade()

    def dataReceived(self, data: bytes) -> None:
        if self._upgraded:
            self._silences = 0
        super().dataReceived(data)

    def onOpen(self) -> None:
        self._upgraded = True
        self._opened()

    def onMessageEnd(self) -> None:
        # Not `onMessage`: around that, Autobahn makes a Deferred for observers that we lack.
        if self._cause is None and not self.failedByMe:
            self._received(b"".join(self.message_data))

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        if self._watch.running:
            self._watch.stop()
        super().connectionLost(reason)
        if not self.ended.called:
            self.ended.callback(self._explain(reason))

    def _count_silence(self) -> None:
        self._silences += 1
        if self._silences > 1:
            self._hang_up("it went silent and answered no ping")
        elif self._upgraded:
            self.sendPing()

    def _hang_up(self, cause: str) -> None:
        self._cause = cause
        self.dropConnection(abort=True)

    def _explain(self, reason: Failure) -> Disconnected:
        if self._cause or self._upgraded:
            return Disconnected(self._cause or "the connection was closed")
        match getattr(self, "http_status_line", "").split():
            case [_, status, *_] if status.isascii() and status.isdigit():
                rejection = bytes(self.data) if status == "400" else None
                return Disconnected(f"it answered with status {status[:3]}", rejection)
        if (
            "certificate verify failed" in str(reason.value)
            or "Verif" in type(reason.value).__name__
        ):
            return Disconnected("its certificate is not trusted")
        return Disconnected("the connection was closed before it opened")
