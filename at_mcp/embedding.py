"""
The Python API: run accounts and call their tools inside another Twisted program.

It reads no environment variable and opens no port. Only the names in `__all__` are public.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from inspect import isawaitable
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorTime

from at_mcp.accounts.call import Caller
from at_mcp.accounts.config import Callback, Credentials, webhook_kinds
from at_mcp.accounts.enrolment import StandaloneAccount
from at_mcp.accounts.grants import Grant
from at_mcp.accounts.roster import Roster
from at_mcp.errors import CallError, Code, SetupError, invalid
from at_mcp.limits import Limits, parse_limits
from at_mcp.protocol import syntax
from at_mcp.protocol.network import load_network
from at_mcp.service import CATALOGUE, Tree, assemble
from at_mcp.settings import LEAST_RESULT_BYTES, Settings
from at_mcp.store.events import MESSAGE
from at_mcp.toolkit.catalogue import OutOfScope
from at_mcp.toolkit.invocation import Toolbox
from at_mcp.toolkit.results import mcp_result
from at_mcp.util.deferreds import SingleFlight
from at_mcp.util.escaping import excerpt

__all__ = ["Account", "Accounts", "CallError", "Code", "Result", "SetupError"]


@frozen
class Result:
    """A tool's result: `text` for a model, `data` for a program, and the MCP `content` list."""

    text: str
    data: dict[str, Any]
    content: list[dict[str, Any]]


@frozen
class Account:
    """One logged-in account. `Accounts.log_in` makes it."""

    did: str
    handle: str
    _account: StandaloneAccount = field(repr=False)
    _roster: Roster = field(repr=False)
    _toolbox: Toolbox = field(repr=False)
    _grant: Grant = field(repr=False)

    async def call(self, tool: str, /, **arguments: object) -> Result:
        """Call any tool. Raises `CallError`. Cancelling this never cancels a started write."""
        if tool not in CATALOGUE.tools:
            raise invalid("tool", f"must be a tool's name, not {excerpt(tool)}")
        try:
            CATALOGUE.check_scope(self._grant, CATALOGUE.tools[tool])
        except OutOfScope as refusal:
            advice = "Give log_in messages=True."
            raise CallError(Code.limit_refused, str(refusal), advice=advice) from None
        with Caller(self._grant).answering() as caller:
            identity = self._account.identity
            outcome = await self._toolbox.invoke(CATALOGUE.tools[tool], arguments, identity, caller)
            result = mcp_result(outcome)
            if outcome.error is not None:
                raise outcome.error
            content = result["content"]
            return Result(content[0]["text"], result.get("structuredContent", {}), content)

    async def disconnect(self) -> None:
        """Stop its calls, collection and delivery until `reconnect`, even across a restart."""
        await self._change(self._roster.disconnect)

    async def reconnect(self) -> None:
        """Raises `CallError`, and leaves it disconnected, if it cannot log in."""
        await self._change(self._roster.reconnect)

    async def _change(self, change: Callable[[str], Awaitable[None]]) -> None:
        identity = await self._account.identity()
        name = identity.account.id
        if not self._roster.running or await self._roster.find(name) is not identity:
            raise CallError(Code.account_runtime_unavailable, "The account is not running.")

        async def changing() -> None:
            await change(name)

        # Apart from its caller, which may be a callback that the change cancels.
        await SingleFlight[None]().join(changing)


class Accounts(Tree):
    """
    The service that runs an embedding program's accounts.

    Starting it raises `SetupError` if `state_dir` is in use or damaged.
    """

    def __init__(
        self,
        reactor: Any,
        state_dir: Path | str,
        *,
        network: Path | str = "bluesky",
        write_limit: int | None = None,
        write_window_seconds: int | None = None,
        limits: str | Mapping[str, object] | None = None,
        media_dir: Path | str | None = None,
        result_bytes: int | None = None,
        poll_seconds: int = 60,
        callback_seconds: float = 60,
        clock: IReactorTime | None = None,
    ) -> None:
        super().__init__()
        quota = {"write_limit": write_limit, "write_window_seconds": write_window_seconds}
        given: dict[str, Any] = {name: each for name, each in quota.items() if each is not None}
        if any(each < 1 for each in given.values()):
            raise SetupError("write_limit and write_window_seconds must be at least 1.")
        if result_bytes is not None and result_bytes < LEAST_RESULT_BYTES:
            raise SetupError(f"result_bytes must be at least {LEAST_RESULT_BYTES}.")
        if poll_seconds < 1 or callback_seconds <= 0:
            raise SetupError("poll_seconds must be at least 1, and callback_seconds above 0.")
        self._callback_seconds = callback_seconds
        self._stopping = SingleFlight[None]()
        state = Path(state_dir).absolute()
        settings = Settings(
            network=load_network(str(network)),
            state_dir=state,
            accounts_file=state / "unused",
            media_dir=None if media_dir is None else Path(media_dir).absolute(),
            result_bytes=result_bytes,
            limits=_limits(limits or {}),
            notifications_interval_seconds=poll_seconds,
            **given,
        )
        self._installation = assemble(reactor, settings, [], "an embedding program", clock=clock)
        self._installation.tree.setServiceParent(self)

    def stopService(self) -> Deferred[None]:
        # Apart from its caller, which may be a callback that stopping cancels.
        return self._stopping.join(self._stop)

    async def log_in(
        self,
        handle: str,
        app_password: str,
        service: str | None = None,
        *,
        messages: bool = False,
        on_event: Callable[[Account, dict[str, Any]], object] | None = None,
        events: str | Iterable[str] = "default",
    ) -> Account:
        """
        Uses the saved session if these credentials made one. Raises `CallError`.

        With `messages`, its calls reach direct messages, as far as `limits` allows.
        `on_event` is given each event of the kinds in `events`, in order, until it returns.
        """
        try:
            credentials = Credentials(handle, app_password, service and syntax.service_url(service))
        except ValueError as error:
            raise invalid("service", str(error)) from None
        roster, toolbox = self._installation.roster, self._installation.toolbox
        grant = Grant.trusted("embedded", "json", messages)

        async def logged_in() -> Account:
            identity = await account.identity()
            return Account(identity.did, identity.account.id, account, roster, toolbox, grant)

        async def deliver(event: dict[str, Any]) -> None:
            assert on_event is not None
            # An event from an earlier run may come before log_in has returned.
            if isawaitable(outcome := on_event(await logged_in(), event)):
                await outcome

        options: dict[str, Any] = {}
        if on_event is not None:
            if not callable(on_event):
                raise invalid("on_event", "must be a function of an account and an event")
            delivery = Callback(deliver, self._callback_seconds)
            options = {"delivery": delivery, "events": _kinds(events, messages)}
        elif events != "default":
            raise invalid("events", "needs on_event")
        account = StandaloneAccount(roster, credentials, options)
        identity = await account.identity()
        if identity.disconnected:
            return await logged_in()
        tokens = await identity.tokens()
        return evolve(await logged_in(), handle=tokens.handle)


def _kinds(given: str | Iterable[str], messages: bool) -> tuple[str, ...]:
    try:
        kinds = webhook_kinds([given] if isinstance(given, str) else list(given))
    except ValueError as error:
        raise invalid("events", str(error)) from None
    if MESSAGE in kinds and not messages:
        raise invalid("events", "may name message only with messages=True")
    return kinds


def _limits(given: str | Mapping[str, object]) -> Limits:
    try:
        return parse_limits(given) if isinstance(given, str) else Limits().changed(given)
    except ValueError as error:
        raise SetupError(f"limits: {error}") from None
