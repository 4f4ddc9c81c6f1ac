"""The one way out: pooled HTTP with verified TLS, no redirects, no cookies and bounded bodies."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from attrs import field, frozen
from OpenSSL import SSL
from treq.client import HTTPClient
from twisted.application.service import Service
from twisted.internet import error, protocol
from twisted.internet.defer import Deferred, DeferredList, succeed
from twisted.internet.interfaces import IConsumer
from twisted.python.failure import Failure
from twisted.web.client import (
    Agent,
    ContentDecoderAgent,
    GzipDecoder,
    HTTPConnectionPool,
    ResponseDone,
)
from twisted.web.http import PotentialDataLoss
from twisted.web.http_headers import Headers
from twisted.web.iweb import IBodyProducer, IResponse
from zope.interface import implementer

from at_mcp import __version__
from at_mcp.xrpc.endpoints import Endpoints
from at_mcp.xrpc.public import public_only
from at_mcp.xrpc.tls import Trust

MAX_ANSWER_BYTES = 32 * 1024 * 1024
# A POST on a connection that the peer has just closed cannot be told from one that it
# processed, so POSTs reuse a connection only briefly. A GET is simply sent again.
_IDLE_SECONDS = {"GET": 60, "POST": 2}
_IDLE_CONNECTIONS_PER_HOST = 128


class NeverSent(Exception):
    """The request did not reach its peer."""


class AnswerLost(Exception):
    """The request may have reached its peer, and no whole answer came back."""


class AnswerTooLarge(AnswerLost):
    """The answer passed its limit, and was dropped there."""


@frozen
class Request:
    method: Literal["GET", "POST"]
    url: str
    headers: Mapping[str, str] = field(factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)
    max_bytes: int = MAX_ANSWER_BYTES
    public_only: bool = False


@frozen
class Answer:
    status: int
    headers: Mapping[str, str]  # Names are in lower case.
    body: bytes = field(repr=False)


class Http(Protocol):
    async def send(self, request: Request) -> Answer:
        """Raises `NeverSent` or `AnswerLost`. Cancelling it closes the connection."""


class _QuietPool(HTTPConnectionPool):
    """Twisted's logs two lines for every connection."""

    class _factory(HTTPConnectionPool._factory):  # type: ignore[misc,valid-type]
        noisy = False


class PooledHttp(Service):
    name = "http"

    def __init__(self, reactor: Any, trust: Trust) -> None:
        self._pools: list[HTTPConnectionPool] = []
        self._agents = {}
        for method, idle_seconds in _IDLE_SECONDS.items():
            for restricted, connector in ((False, reactor), (True, public_only(reactor))):
                pool = _QuietPool(reactor)
                pool.maxPersistentPerHost = _IDLE_CONNECTIONS_PER_HOST
                pool.cachedConnectionTimeout = idle_seconds
                self._pools.append(pool)
                self._agents[method, restricted] = Agent.usingEndpointFactory(
                    connector, Endpoints(connector, trust), pool
                )

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        return DeferredList([pool.closeCachedConnections() for pool in self._pools])

    async def send(self, request: Request) -> Answer:
        try:
            response = await self._begin(request)
            body = await _BoundedBody(request.max_bytes).read(response)
        except AnswerTooLarge:
            raise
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
            inflating = ContentDecoderAgent(agent, [(b"gzip", GzipDecoder)])
            return inflating.request(b"GET", request.url.encode(), headers)
        # A client keeps cookies, so none outlives its request.
        return HTTPClient(agent).post(
            request.url,
            headers=headers,
            data=None if request.body is None else _WholeBody(request.body),
            allow_redirects=False,
            unbuffered=True,
        )


def _classify(cause: Exception) -> Exception:
    # Only the kind of error is kept: its text may quote a header.
    if isinstance(cause, error.DNSLookupError):
        return NeverSent("its name has no usable address")
    if isinstance(cause, error.ConnectError | error.ConnectingCancelledError):
        return NeverSent("no connection could be made")
    for reason in getattr(cause, "reasons", ()):
        if reason.check(SSL.Error) and "certificate verify failed" in str(reason.value):
            return NeverSent("its certificate is not trusted")
        if "VerificationError" in reason.type.__name__:
            return NeverSent("its certificate is for another name")
    return AnswerLost("the connection ended without a whole answer")


@implementer(IBodyProducer)
class _WholeBody:
    """One write, where treq's own producer would take a turn of the reactor for each chunk."""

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


class _BoundedBody(protocol.Protocol):
    def __init__(self, max_bytes: int) -> None:
        self._room = self._max_bytes = max_bytes
        self._chunks: list[bytes] = []
        self._done: Deferred[bytes] = Deferred(lambda _: self._hang_up(AnswerLost()))

    def read(self, response: IResponse) -> Deferred[bytes]:
        response.deliverBody(self)
        return self._done

    def dataReceived(self, data: bytes) -> None:
        self._room -= len(data)
        if self._room >= 0:
            self._chunks.append(data)
        elif not self._done.called:
            self._hang_up(AnswerTooLarge(f"its answer is over {self._max_bytes} bytes"))

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        if self._done.called:
            return
        if reason.check(ResponseDone, PotentialDataLoss):
            self._done.callback(b"".join(self._chunks))
        else:
            self._done.errback(reason)

    def _hang_up(self, cause: AnswerLost) -> None:
        self._done.errback(cause)
        self.transport.stopProducing()  # type: ignore[union-attr]
