"""Limits on what a peer can make us hold. Twisted's client and treq have none."""

import zlib
from typing import Any

from attrs import frozen
from twisted.internet import protocol
from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure
from twisted.web.client import HTTP11ClientProtocol, HTTPConnectionPool, ResponseDone  # type: ignore[attr-defined]
from twisted.web.http import PotentialDataLoss
from twisted.web.iweb import IAgent, IResponse
from zope.interface import implementer

MAX_HEAD_BYTES = 256 * 1024

_ENCODING = b"unread-content-encoding"
_GZIP = 16 + zlib.MAX_WBITS


class TooLarge(Exception):
    pass


class _BoundedHead(HTTP11ClientProtocol):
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
    class _factory(HTTPConnectionPool._factory):  # type: ignore[misc,valid-type]
        # Otherwise it logs two lines for every connection.
        noisy = False

        def buildProtocol(self, address: object) -> _BoundedHead:
            return _BoundedHead(self._quiescentCallback)


@implementer(IAgent)
@frozen
class StillCompressed:
    """Leaves inflating to `BoundedBody`. treq would inflate each chunk whole, layer on layer."""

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
    """Fails with `TooLarge` as soon as it inflates past `max_bytes`. Cancelling it hangs up."""

    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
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
            self._hang_up(TooLarge())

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
