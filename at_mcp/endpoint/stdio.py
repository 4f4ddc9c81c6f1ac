"""MCP over standard input and output: one message a line."""

from mcp_types import jsonrpc
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from zope.interface import implementer

from at_mcp.accounts.call import Caller
from at_mcp.accounts.grants import Grant
from at_mcp.endpoint.dispatch import (
    END_BYTES,
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Dispatcher,
    RpcError,
    decode,
    id_in_unparsed,
)
from at_mcp.endpoint.flushing import Flusher
from at_mcp.toolkit.invocation import FindIdentity
from at_mcp.util import codec


@implementer(IHalfCloseableProtocol)
class StdioFront(Protocol):
    """
    The stdio front: one client, under one grant.

    `ended` fires once the input has ended and every call on it has been answered.
    """

    def __init__(self, dispatcher: Dispatcher, grant: Grant, find_identity: FindIdentity) -> None:
        self.ended: Deferred[None] = Deferred()
        self._dispatcher = dispatcher
        self._grant = grant
        self._find_identity = find_identity
        self._line = bytearray()
        self._too_long = False
        self._callers: set[Caller] = set()
        self._unanswered = 0
        self._reading = True

    def connectionMade(self) -> None:
        self._flusher = Flusher(self.transport)

    def dataReceived(self, data: bytes) -> None:
        *endings, start = data.split(b"\n")
        for ending in endings:
            self._extend(ending)
            line, self._line = bytes(self._line), bytearray()
            if self._too_long:
                self._too_long = False
                self._send(RpcError(jsonrpc.INVALID_REQUEST, TOO_LARGE).reply(id_in_unparsed(line)))
            elif line and not line.isspace():
                self._unanswered += 1
                ensureDeferred(self._answer(line))
        self._extend(start)

    def readConnectionLost(self) -> None:
        self.dataReceived(b"\n")
        self._reading = False
        self._close_if_done()

    def writeConnectionLost(self) -> None:
        self.connectionLost()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        for caller in list(self._callers):
            caller.leave()
        if not self.ended.called:
            self.ended.callback(None)

    def _extend(self, data: bytes) -> None:
        self._line += data
        if len(self._line) > MAX_MESSAGE_BYTES:
            self._too_long = True
        if self._too_long:
            del self._line[END_BYTES:-END_BYTES]

    async def _answer(self, line: bytes) -> None:
        callers = []

        def new_caller() -> Caller:
            callers.append(caller := Caller(self._grant))
            self._callers.add(caller)
            return caller

        sent = False
        try:
            try:
                reply = await self._dispatcher.answer_all(
                    decode(line), self._find_identity, new_caller
                )
            except RpcError as error:
                reply = error.reply(id_in_unparsed(line))
            cancelled = callers and all(caller.gone for caller in callers)
            if reply is not None and not cancelled:
                sent = await self._send(reply)
        finally:
            for caller in callers:
                caller.settle(sent)
            self._callers.difference_update(callers)
            self._unanswered -= 1
            self._close_if_done()

    def _send(self, reply: object) -> Deferred[bool]:
        transport, line = self.transport, codec.encode(reply) + b"\n"
        assert transport is not None
        return self._flusher.flush(lambda: transport.write(line))

    def _close_if_done(self) -> None:
        if not self._reading and not self._unanswered:
            assert self.transport is not None
            self.transport.loseConnection()
