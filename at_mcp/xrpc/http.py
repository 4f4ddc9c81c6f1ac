"""The one way out: pooled HTTP with verified TLS, no redirects, no cookies and bounded answers."""

import zlib
from collections.abc import Mapping
from typing import Any, Literal, Protocol

from attrs import field, frozen
from OpenSSL import SSL
from treq.client import HTTPClient
from twisted.application.service import Service
from twisted.internet import protocol
from twisted.internet.defer import CancelledError, Deferred, DeferredList, succeed
from twisted.internet.interfaces import IConsumer
from twisted.python.failure import Failure
from twisted.web.client import (  # type: ignore[attr-defined]
    Agent,
    HTTP11ClientProtocol,
    HTTPConnectionPool,
    ResponseDone,
)
from twisted.web.http import PotentialDataLoss
from twisted.web.http_headers import Headers
from twisted.web.iweb import IAgent, IBodyProducer, IResponse
from zope.interface import implementer

from at_mcp import __version__
from at_mcp.xrpc.endpoints import NOT_CONNECTED, Endpoints, Route
from at_mcp.xrpc.streaming import FilePart, StreamedBody

MAX_ANSWER_BYTES = 32 * 1024 * 1024
MAX_HEAD_BYTES = 256 * 1024
# A POST on a connection that the peer has just closed cannot be told from one that it
# processed, so POSTs reuse a connection only briefly. A GET is simply sent again.
_IDLE_SECONDS = {"GET": 60, "POST": 2}
_IDLE_CONNECTIONS_PER_HOST = 128
_DRAIN_SECONDS = 1

_ENCODING = b"unread-content-encoding"
_GZIP = 16 + zlib.MAX_WBITS


class NeverSent(Exception):
    """The request did not reach its peer."""


class AnswerLost(Exception):
    """The request may have reached its peer, and no whole answer came back."""


class AnswerTooLarge(AnswerLost):
    """The answer passed its limit, and was dropped there."""


@frozen
class Request:
    """One HTTP request. Its headers and body may hold secrets, so its repr leaves them out."""

    method: Literal["GET", "POST"]
    url: str
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    body: bytes | FilePart | None = field(default=None, repr=False)
    max_bytes: int = MAX_ANSWER_BYTES
    public_only: bool = False
    # Its body is read only briefly, to keep the connection, and may then be given as empty.
    status_only: bool = False


@frozen
class Answer:
    """One whole HTTP response, inflated."""

    status: int
    headers: Mapping[str, str]  # Names are in lower case.
    body: bytes = field(repr=False)


class Http(Protocol):
    """Whatever sends a request and gives back its answer."""

    async def send(self, request: Request) -> Answer:
        """Raises `NeverSent` or `AnswerLost`. Cancelling it closes the connection."""


class PooledHttp(Service):
    """
    The real `Http`, which keeps connections for reuse.

    Strangers' URLs have pools of their own, so that none is given a connection to a private
    address.
    """

    name = "http"

    def __init__(self, reactor: Any, route: Route) -> None:
        self._reactor, self._route = reactor, route
        self._pools: list[BoundedPool] = []
        self._agents = {}
        for restricted in (False, True):
            endpoints = Endpoints(reactor, route, restricted)
            for method, idle_seconds in _IDLE_SECONDS.items():
                pool = BoundedPool(reactor)
                pool.maxPersistentPerHost = _IDLE_CONNECTIONS_PER_HOST
                pool.cachedConnectionTimeout = idle_seconds
                self._pools.append(pool)
                agent = Agent.usingEndpointFactory(reactor, endpoints, pool)
                self._agents[method, restricted] = StillCompressed(agent)

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        return DeferredList([pool.closeCachedConnections() for pool in self._pools])

    async def send(self, request: Request) -> Answer:
        try:
            response = await self._begin(request)
            reading = BoundedBody(request.max_bytes).read(response)
            if request.status_only:
                reading.addTimeout(_DRAIN_SECONDS, self._reactor).addErrback(lambda _: b"")
            body = await reading
        except AnswerTooLarge:
            raise
        except NOT_CONNECTED as cause:
            raise NeverSent(self._route.explain(cause, request.url)) from None
        except Exception as cause:
            raise _classify(cause) from None
        headers = {
            name.decode("latin-1").lower(): values[-1].decode("latin-1")
            for name, values in response.headers.getAllRawHeaders()
        }
        return Answer(response.code, headers, body)

    def _begin(self, request: Request) -> Any:
        agent = self._agents[request.method, request.public_only]
        sent = {"user-agent": f"at-mcp/{__version__}", **request.headers}
        headers = Headers({name: [value] for name, value in sent.items()})
        if request.method == "GET":
            # Without treq, whose handling of URLs and cookies is a seventh of a short read's cost.
            return agent.request(b"GET", request.url.encode(), headers)
        # A client keeps cookies, so none outlives its request.
        return HTTPClient(agent).post(
            request.url,
            headers=headers,
            data=None if request.body is None else _producer(request.body),
            allow_redirects=False,
            unbuffered=True,
        )


def _producer(body: bytes | FilePart) -> IBodyProducer:
    return StreamedBody(body) if isinstance(body, FilePart) else _WholeBody(body)


def _classify(cause: Exception) -> Exception:
    # Only the kind of error is kept: its text may quote a header.
    for reason in getattr(cause, "reasons", ()):
        if reason.check(SSL.Error) and "certificate verify failed" in str(reason.value):
            return NeverSent("its certificate is not trusted")
        if "VerificationError" in reason.type.__name__:
            return NeverSent("its certificate is for another name")
    return AnswerLost("the connection ended without a whole answer")


@implementer(IBodyProducer)
class _WholeBody:
    """A request's body in one write. treq's producer takes a turn of the reactor for each chunk."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self.length = len(body)

    def startProducing(self, consumer: IConsumer) -> Deferred[None]:
        consumer.write(self._body)
        return succeed(None)

    def pauseProducing(self) -> None:
        pass

    def resumeProducing(self) -> None:
        pass

    def stopProducing(self) -> None:
        pass


class _BoundedHead(HTTP11ClientProtocol):
    """
    An HTTP client connection that hangs up on a status line and headers past `MAX_HEAD_BYTES`.
    """

    _head_bytes: int | None = None

    def request(self, request: Any) -> Any:
        self._head_bytes = 0
        return super().request(request).addBoth(self._head_ended)

    def _head_ended(self, outcome: object) -> object:
        self._head_bytes = None
        return outcome

    def dataReceived(self, data: bytes) -> None:
        super().dataReceived(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.transport.abortConnection()  # type: ignore[union-attr]


class BoundedPool(HTTPConnectionPool):
    """
    A pool of `_BoundedHead` connections.

    Twisted has no public way to choose a pool's protocol, so this extends its private factory. That
    is why pyproject.toml gives Twisted a ceiling.
    """

    class _factory(HTTPConnectionPool._factory):  # type: ignore[misc,valid-type]
        # Otherwise it logs two lines for every connection.
        noisy = False

        def buildProtocol(self, address: object) -> _BoundedHead:
            return _BoundedHead(self._quiescentCallback)


@implementer(IAgent)
@frozen
class StillCompressed:
    """
    An agent that leaves inflating to `BoundedBody`.

    treq would inflate each chunk whole, layer on layer.
    """

    _agent: IAgent

    def request(
        self, method: bytes, uri: bytes, headers: Any = None, bodyProducer: Any = None
    ) -> Any:
        headers.setRawHeaders(b"accept-encoding", [b"gzip"])
        return self._agent.request(method, uri, headers, bodyProducer).addCallback(_hide_encoding)


def _hide_encoding(response: IResponse) -> IResponse:
    if encodings := response.headers.getRawHeaders(b"content-encoding"):
        response.headers.removeHeader(b"content-encoding")
        response.headers.setRawHeaders(_ENCODING, encodings)
    return response


class BoundedBody(protocol.Protocol):
    """
    A reader of one response's body. Cancelling it hangs up.

    It fails with `AnswerTooLarge` as soon as the body inflates past `max_bytes`.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = self._room = max_bytes
        self._chunks: list[bytes] = []
        self._inflater: Any = None
        self._done: Deferred[bytes] = Deferred(lambda _: self._hang_up(CancelledError()))

    def read(self, response: IResponse) -> Deferred[bytes]:
        if response.headers.getRawHeaders(_ENCODING, [b""])[-1].lower() == b"gzip":
            self._inflater = zlib.decompressobj(_GZIP)
        response.deliverBody(self)
        return self._done

    def dataReceived(self, data: bytes) -> None:
        if self._done.called:
            return
        if self._inflater is not None:
            try:
                data = self._inflate(data)
            except zlib.error as error:
                self._hang_up(error)
                return
        self._chunks.append(data)
        self._room -= len(data)
        if self._room < 0:
            self._hang_up(AnswerTooLarge(f"its answer is over {self._max_bytes} bytes"))

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        if self._done.called:
            return
        if reason.check(ResponseDone, PotentialDataLoss):
            self._done.callback(b"".join(self._chunks))
        else:
            self._done.errback(reason)

    def _inflate(self, data: bytes) -> bytes:
        if self._inflater.eof:
            # zlib would keep all that follows.
            raise zlib.error("data after the end")
        inflated: bytes = self._inflater.decompress(data, self._room + 1)
        return inflated

    def _hang_up(self, cause: Exception) -> None:
        self._done.errback(cause)
        self.transport.stopProducing()  # type: ignore[union-attr]
