"""
What the operator can ask of an installation's state.

The daemon answers these over its socket. With no daemon, a command runs them itself.
"""

import difflib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from attrs import Factory, evolve, field, frozen
from twisted.internet.defer import DeferredLock
from twisted.internet.threads import deferToThread

from at_mcp.accounts.call import OPERATOR, Caller
from at_mcp.accounts.config import AccountConfig, AccountsFile, Credentials, editing_accounts
from at_mcp.accounts.enrolment import confirm_some, enrol, examine, named_in, try_again
from at_mcp.accounts.grants import Grant, GrantFile
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.message_access import probe_chat_service
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.runtime import Runtime
from at_mcp.admin.bot_label import bot_hint, label_as_bot
from at_mcp.admin.checkup.running import Checkup
from at_mcp.admin.limits import limits_of, save_limits
from at_mcp.admin.rows import pause_of, read_rows
from at_mcp.admin.undo.running import undo
from at_mcp.errors import SetupError
from at_mcp.inbound.hub import Inbound
from at_mcp.protocol.syntax import Json
from at_mcp.store.activity import Activity, Selection
from at_mcp.toolkit.invocation import Toolbox
from at_mcp.toolkit.results import mcp_result
from at_mcp.util.escaping import excerpt

Operation = TypeVar("Operation", bound=Callable[..., Awaitable[Json]])
_OFFERED: dict[str, Callable[..., Awaitable[Json]]] = {}


def _offered(operation: Operation) -> Operation:
    _OFFERED[operation.__name__] = operation
    return operation


@frozen
class Operations:
    """
    Everything that an operator can ask for, by name.

    Arguments and results are JSON. Failures are `SetupError` or `CallError`.
    """

    roster: Roster
    inbound: Inbound
    toolbox: Toolbox
    # A command, unlike the daemon, runs only the account that it needs.
    is_daemon: bool = True
    # Of two readings of the accounts file, the older must not be applied last.
    _applying: DeferredLock = field(factory=DeferredLock, init=False)
    _file: AccountsFile = field(
        default=Factory(
            lambda self: AccountsFile(self.runtime.settings.accounts_file), takes_self=True
        ),
        init=False,
    )
    _reading: DeferredLock = field(factory=DeferredLock, init=False)

    @property
    def runtime(self) -> Runtime:
        return self.roster.runtime

    def new_caller(self) -> Caller:
        return Caller(Grant.trusted(OPERATOR, "json"))

    async def ask(self, operation: str, /, **arguments: Any) -> Json:
        if operation not in _OFFERED:
            raise SetupError("The daemon is of another version than this command. Restart it.")
        return await _OFFERED[operation](self, **arguments)

    async def configured(self) -> list[AccountConfig]:
        async with self._reading:
            accounts: list[AccountConfig] = await deferToThread(self._file.read, self.roster.loaded)
        return accounts

    @_offered
    async def ping(self) -> Json:
        return {"accounts_file": str(self.runtime.settings.accounts_file)}

    @_offered
    async def log_in(
        self, handle: str, password: str, service: str | None, did: str | None
    ) -> Json:
        account = await enrol(self.runtime, "", Credentials(handle, password, service), did)
        credentials = account.credentials
        # Saving the same credentials changes nothing, yet they have just been shown to work.
        identities = await self.roster.all()
        await try_again(each for each in identities if each.account.credentials == credentials)
        return {"did": account.did, "handle": credentials.handle, "service": credentials.service}

    @_offered
    async def apply(self) -> Json:
        """Make the roster match the accounts file, or if that is at fault change nothing."""
        async with self._applying:
            # Two edits in one tick of the file system's clock may look like one.
            await self._reading.run(self._file.forget)
            accounts = await self.configured()
            self.inbound.check(accounts)
            await self.roster.reconcile(accounts)
        return await self.ping()

    @_offered
    async def reload(self) -> Json:
        """`apply`, and wait until every connected account has logged in or failed to."""
        await self._seed()
        await self.apply()
        await self.roster.in_batches(try_again, await self.roster.all())
        return await self.status()

    async def _seed(self) -> None:
        """Write a missing accounts file from the environment: every account in it, or none."""
        path, named = self.runtime.settings.accounts_file, named_in(self.runtime.settings)
        if not named or path.exists():
            return
        accounts = [await enrol(self.runtime, name, each) for name, each in named.items()]

        def save() -> None:
            with editing_accounts(path) as saved:
                if not path.exists():
                    saved.update({account.id: account for account in accounts})

        await deferToThread(save)

    @_offered
    async def confirmed_status(self) -> Json:
        await confirm_some(await self.roster.all(), self.new_caller())
        return await self.status()

    @_offered
    async def status(self) -> Json:
        rows = {row["id"]: row for row in await self.rows()}
        loaded = self.roster.loaded
        problem = None
        try:
            configured = {account.id: account for account in await self.configured()}
        except SetupError as error:
            configured, problem = {}, str(error)
        for name, row in rows.items():
            row["configured"] = None if problem else name in configured
            old, new = loaded.get(name), configured.get(name)
            row["needs_reload"] = not problem and old is not new and old != new
        for name in configured.keys() - rows.keys():
            account = configured[name]
            rows[name] = {
                "id": name,
                "handle": account.credentials.handle,
                "did": account.did,
                **dict.fromkeys(("running", "ready", "disconnected", "paused", "restored"), False),
                **dict.fromkeys(
                    ("problem", "trouble", "paused_at", "write_quota", "inbound", "delivery")
                ),
                "limits": account.limits_under(self.runtime.settings).given(),
                "budgets": {},
                "configured": True,
                "needs_reload": True,
                "login_count": 0,
            }
        return {
            "network": self.runtime.network.name,
            "accounts": list(rows.values()),
            "stream": self.inbound.stream_status(),
            "removed": await self.inbound.unclaimed({row["did"] for row in rows.values()}),
            "configuration_problem": problem,
        }

    async def rows(self, identities: list[IdentityService] | None = None) -> list[Json]:
        """The status of these accounts, or of all in the roster, from local state alone."""
        return [row async for batch in await self.row_batches(identities) for row in batch]

    async def row_batches(
        self, identities: list[IdentityService] | None = None
    ) -> AsyncIterator[list[Json]]:
        """As `rows`, for a reader that need not hold them all at once."""
        chosen = await self.roster.all() if identities is None else identities
        return read_rows(self.roster, self.inbound, chosen)

    @_offered
    async def limits(
        self, name: str, preset: str | None = None, changes: Json | None = None
    ) -> Json:
        """With neither a preset nor changes, it only shows them."""
        if preset is not None or changes:
            settings, known = self.runtime.settings, self.roster.loaded
            await deferToThread(save_limits, settings, name, preset, changes or {}, known)
            try:
                await self.apply()
            except SetupError as error:
                raise SetupError(f"The change was saved, but cannot take effect. {error}") from None
        account = (await self.roster.named(name)).account
        shown = await limits_of(self.runtime, [account])
        return {"id": name, "own": account.limits is not None, **shown[account.did]}

    @_offered
    async def disconnect(self, name: str) -> Json:
        await self.roster.disconnect(name)
        return await self.status()

    @_offered
    async def pause(self, name: str) -> Json:
        return await self._set_paused(name, True)

    @_offered
    async def resume(self, name: str) -> Json:
        return await self._set_paused(name, False)

    async def _set_paused(self, name: str, paused: bool) -> Json:
        identity = await self.roster.named(name)
        was_restored = identity.restored
        changed = await self.roster.set_paused(name, paused)
        if was_restored and not paused:
            await self.inbound.retry(identity)
        return {"id": name, **pause_of(await self.roster.named(name)), "unchanged": not changed}

    @_offered
    async def reconnect(self, name: str) -> Json:
        await self.roster.reconnect(name)
        return await self.status()

    @property
    def _grant_file(self) -> GrantFile:
        return GrantFile(self.runtime.settings.grants_file, self.toolbox.catalogue.tool_set)

    @_offered
    async def grants(self, name: str | None = None) -> Json:
        """Those of the account `name`, or of every account."""
        issued = await deferToThread(self._grant_file.load)
        return {"grants": [each.described() for each in issued if name in (None, each.account)]}

    @_offered
    async def revoke(self, id: str) -> Json:
        await deferToThread(self._grant_file.revoke, id)
        return {"grant": id, "revoked": True}

    @_offered
    async def call(
        self,
        name: str,
        tool: str,
        arguments: object,
        caller: Caller | None = None,
        messages: bool = False,
    ) -> Json:
        """Whoever gives a `caller` settles it. Otherwise, to return is to answer."""
        if caller is None:
            with self.new_caller().answering() as caller:
                return await self.call(name, tool, arguments, caller, messages)
        if tool not in (tools := self.toolbox.catalogue.tools):
            [nearest] = difflib.get_close_matches(tool, tools, n=1, cutoff=0)
            raise SetupError(f"No tool is named {excerpt(tool)}. Did you mean {nearest}?")
        if tools[tool].needs_messages and not messages:
            raise SetupError(f"{tool} reaches direct messages. To allow that, add --messages.")
        caller.grant = evolve(caller.grant, messages=messages)
        identity = await self._started(name)

        async def find_identity() -> IdentityService:
            return identity

        outcome = await self.toolbox.invoke(tools[tool], arguments, find_identity, caller)
        return mcp_result(outcome)

    @_offered
    async def examine(self, name: str) -> Json:
        return await examine(await self._started(name), self.new_caller())

    @_offered
    async def examine_messages(self, name: str) -> Json:
        """Fails unless the chat service answers the account."""
        identity = await self._started(name)
        await identity.run(self.new_caller(), probe_chat_service)
        return {}

    @_offered
    async def checkup(self, name: str, step: str | None = None, inputs: Json | None = None) -> Json:
        checkup = Checkup(self.toolbox, self.inbound, await self._started(name))
        return await checkup.answer(step, inputs or {})

    @_offered
    async def bot_hint(self, name: str) -> Json:
        identity = await self._started(name)
        return {"hint": await identity.run(self.new_caller(), bot_hint)}

    @_offered
    async def label_as_bot(self, name: str) -> Json:
        with self.new_caller().answering() as caller:
            outcome = await self.toolbox.invoke(
                label_as_bot, {}, lambda: self._started(name), caller
            )
        if outcome.error:
            raise outcome.error
        return {}

    @_offered
    async def activity(
        self, name: str, limit: int, messages: bool = False, **selection: Any
    ) -> Json:
        """`selection` holds the fields of a `Selection`."""
        did = (await self.roster.named(name)).did
        rows = await Activity(self.runtime.database).select(did, Selection(**selection), limit)
        return {"activity": [row.described(messages) for row in rows]}

    @_offered
    async def undo(
        self,
        name: str,
        id: int | None = None,
        since: str | None = None,
        grant: str | None = None,
        confirmed: str | None = None,
    ) -> Json:
        return await undo(await self._started(name), id, since, grant, confirmed)

    @_offered
    async def outbox(
        self,
        name: str,
        limit: int,
        retry: bool,
        skip: str | None,
        replay: str | None,
        discard: bool = False,
    ) -> Json:
        """A removed account goes by its last name or its DID. Its events can only be dropped."""
        if await self.roster.find(name) is None and (removed := await self._removed(name)):
            if retry or skip is not None or replay is not None:
                raise SetupError(f"{name} was removed. Add it again, or give only --discard.")
            return await self._outbox_of_removed(removed, limit, discard)
        identity = await self.roster.named(name)
        if skip is not None and not await self.inbound.skip(identity, skip):
            raise SetupError(f"{name} has no pending event {excerpt(skip)}.")
        if replay is not None and not await self.inbound.replay(identity, replay):
            raise SetupError(f"{name} has set aside no event {excerpt(replay)}.")
        discarded = await self.inbound.discard(identity.did) if discard else 0
        if retry or discard:
            await self.inbound.retry(identity)
        events = await self.inbound.outbox(identity.did, limit)
        return {**await self.inbound.status(identity), "events": events, "discarded": discarded}

    async def _removed(self, name: str) -> Json | None:
        removed = await self.inbound.unclaimed({each.did for each in await self.roster.all()})
        named = [each for each in removed if name in (each["name"], each["did"])]
        if len(named) > 1:
            dids = ", ".join(each["did"] for each in named)
            raise SetupError(f"Several removed accounts were named {name}. Give one of: {dids}")
        return next(iter(named), None)

    async def _outbox_of_removed(self, removed: Json, limit: int, discard: bool) -> Json:
        discarded = await self.inbound.discard(removed["did"]) if discard else 0
        return {
            "consumer": "removed",
            **{count: 0 if discard else removed[count] for count in ("pending", "set_aside")},
            **dict.fromkeys(("full", "more_upstream"), False),
            **dict.fromkeys(("oldest_seconds", "problem", "delivery")),
            "events": await self.inbound.outbox(removed["did"], limit),
            "discarded": discarded,
        }

    async def _started(self, name: str) -> IdentityService:
        identity = await self.roster.named(name)
        if not (self.is_daemon or identity.running or identity.disconnected):
            identity.startService()
        return identity
