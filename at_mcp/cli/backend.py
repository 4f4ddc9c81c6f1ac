"""Reaching an installation's state: through its daemon, or directly if none is running."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from attrs import frozen
from twisted.internet import defer
from twisted.internet.error import ConnectError
from twisted.internet.task import deferLater

from at_mcp.accounts.config import load_accounts
from at_mcp.admin import Backend
from at_mcp.admin.socket import ask_daemon
from at_mcp.endpoint.addresses import operator_socket
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Settings
from at_mcp.store.locks import COMMAND, PATIENCE_SECONDS, StateInUse

T = TypeVar("T")
_PING_SECONDS = 10
_FOR_ANY_FILE = ("log_in", "apply")


async def reach(reactor: Any, settings: Settings, work: Callable[[Backend], Awaitable[T]]) -> T:
    give_up_at = reactor.seconds() + PATIENCE_SECONDS
    while (daemon := await _find_daemon(reactor, settings)) is None:
        try:
            return await _directly(reactor, settings, work)
        except StateInUse:
            # By another command, or by a daemon that is starting or stopping.
            if reactor.seconds() > give_up_at:
                raise
        await deferLater(reactor, 0.1)
    return await work(daemon)


async def _directly(reactor: Any, settings: Settings, work: Callable[[Backend], Awaitable[T]]) -> T:
    # Imported here, since a command that asks the daemon needs none of it.
    from at_mcp.service import assemble

    installation = assemble(reactor, settings, [], COMMAND)
    installation.store.startService()
    try:
        # The roster is not started, so no account logs in unless the work asks it to.
        await installation.roster.reconcile(load_accounts(settings.accounts_file))
        return await work(installation.operations)
    finally:
        await installation.tree.stopService()


@frozen
class _Daemon:
    """The `Backend` that asks a running daemon, over its socket."""

    _reactor: Any
    _settings: Settings
    _accounts_file: Path
    is_daemon = True

    async def ask(self, operation: str, /, **arguments: Any) -> Json:
        ours, theirs = self._settings.accounts_file, self._accounts_file
        # The same name may be another account in the daemon's file.
        if operation not in _FOR_ANY_FILE and ours.exists() and ours.resolve() != theirs.resolve():
            raise SetupError(
                f"The daemon on this state serves the accounts in {theirs}, not those in {ours}. "
                "Give each accounts file its own AT_MCP_STATE_DIR."
            )
        try:
            return await _ask(self._reactor, self._settings, operation, arguments)
        except ConnectError:
            raise SetupError("The daemon stopped meanwhile. Run the command again.") from None


async def _find_daemon(reactor: Any, settings: Settings) -> _Daemon | None:
    asking = defer.ensureDeferred(_ask(reactor, settings, "ping", {}))
    try:
        answer = await asking.addTimeout(_PING_SECONDS, reactor)
    except ConnectError:
        return None
    except defer.TimeoutError:
        raise SetupError(
            "The daemon does not answer, so nothing was done. If it was suspended with Ctrl-Z, "
            "resume it with fg; otherwise restart it."
        ) from None
    return _Daemon(reactor, settings, Path(answer["accounts_file"]))


async def _ask(reactor: Any, settings: Settings, operation: str, arguments: Json) -> Json:
    path, network = operator_socket(settings.state_dir), settings.network.name
    return await ask_daemon(reactor, path, network, operation, arguments)
