"""The operator's socket: one line of JSON each way, for its owner alone."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from twisted.application.service import Service
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.endpoints import UNIXClientEndpoint, connectProtocol
from twisted.internet.interfaces import IListeningPort
from twisted.internet.protocol import Factory, connectionDone
from twisted.logger import Logger
from twisted.protocols.basic import LineOnlyReceiver
from twisted.python.failure import Failure

from at_mcp.endpoint.flushing import Flusher
from at_mcp.errors import CallError, Code, SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.util.escaping import quote

if TYPE_CHECKING:
    from at_mcp.accounts.call import Caller
    from at_mcp.admin.operations import Operations


class _OneLine(LineOnlyReceiver):
    """Either end of a connection that carries one request and its reply."""

    delimiter = b"\n"
    MAX_LENGTH = 64 * 1024 * 1024

    def __init__(self) -> None:
        self.received: Deferred[Json] = Deferred()
        self.lost: Deferred[None] = Deferred()

    def send(self, message: Json) -> None:
        try:
            # Several times as fast, which tells in the status of thousands of accounts.
            line = msgspec.json.encode(message, enc_hook=str.__str__)
        except UnicodeEncodeError:
            line = json.dumps(message).encode()
        self.sendLine(line)

    def lineReceived(self, line: bytes) -> None:
        if not self.received.called:
            self.received.callback(json.loads(line))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if not self.received.called:
            problem = "The daemon went away before it answered. What was asked may have been done."
            self.received.errback(SetupError(problem))
        self.lost.callback(None)


class OperatorSocket(Service):
    """
    The Unix socket on which the daemon answers commands.

    It has no authentication but its file's mode.
    """

    name = "operator socket"
    _log = Logger()

    def __init__(
        self,
        reactor: Any,
        path: Path,
        operations: "Operations",
        answers: Mapping[str, Callable[[], Json]],
    ) -> None:
        # What only a daemon can be asked.
        self._answers = answers
        self._reactor = reactor
        self._path = path
        self._operations = operations
        self._port: IListeningPort | None = None

    def startService(self) -> None:
        super().startService()
        factory = Factory.forProtocol(self._connection)
        factory.noisy = False
        # We hold the state lock, so a socket that is there is a dead daemon's.
        self._path.unlink(missing_ok=True)
        self._port = self._reactor.listenUNIX(str(self._path), factory, mode=0o600)

    def stopService(self) -> Any:
        super().stopService()
        return self._port and self._port.stopListening()

    def _connection(self) -> _OneLine:
        line = _OneLine()
        line.received.addCallbacks(
            lambda request: ensureDeferred(self._answer(line, request)), lambda _: None
        )
        return line

    async def _answer(self, line: _OneLine, request: Json) -> None:
        caller = self._operations.new_caller()
        line.lost.addCallback(lambda _: caller.leave())
        reply = await self._reply(request, caller)
        sent = await Flusher(line.transport).flush(lambda: line.send(reply))
        caller.settle(sent and "result" in reply)
        line.transport.loseConnection()  # type: ignore[union-attr]

    async def _reply(self, request: Json, caller: "Caller") -> Json:
        try:
            if request["network"] != (ours := self._operations.runtime.network.name):
                raise SetupError(
                    f"The daemon on this state serves the network {quote(ours)}. "
                    "Give this command the same AT_MCP_NETWORK or AT_MCP_ENV_FILE."
                )
            if answer := self._answers.get(request["ask"]):
                return {"result": answer()}
            # A call must learn whether its receipt was read. All else just runs to its end.
            given = request["arguments"] | ({"caller": caller} if request["ask"] == "call" else {})
            return {"result": await self._operations.ask(request["ask"], **given)}
        except SetupError as error:
            return {"problem": str(error), "cause": error.code}
        except CallError as error:
            return {"code": error.code.name, "problem": error.reason, "advice": error.advice}
        except Exception:
            self._log.failure("An operator's request failed unexpectedly.")
            return {"problem": "The daemon failed unexpectedly; its log says why."}


async def ask_daemon(reactor: Any, path: Path, network: str, ask: str, arguments: Json) -> Json:
    """Fails as `Operations` does, or with `ConnectError` if no daemon listens."""
    line = _OneLine()
    await connectProtocol(UNIXClientEndpoint(reactor, str(path)), line)
    line.send({"network": network, "ask": ask, "arguments": arguments})
    reply = await line.received
    if "code" in reply:
        raise CallError(Code[reply["code"]], reply["problem"], advice=reply["advice"])
    if "problem" in reply:
        raise SetupError(reply["problem"], reply.get("cause", "failed"))
    return dict(reply["result"])
