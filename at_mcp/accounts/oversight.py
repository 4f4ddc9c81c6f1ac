"""Holding an account under at_mcp-stdio to the daemon's pause, limits and quota for its DID."""

from functools import reduce
from pathlib import Path

from attrs import evolve
from twisted.application.service import Service
from twisted.internet.defer import DeferredLock
from twisted.logger import Logger

from at_mcp.accounts.config import AccountConfig, AccountQuota, load_accounts
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import CallError, Code, SetupError
from at_mcp.limits import Limits, parse_limits
from at_mcp.settings import Settings
from at_mcp.store.database import STATE_FILE
from at_mcp.store.oversight import DaemonState, Handover, StdioPause, read_daemon_state
from at_mcp.store.quota import Quota

_log = Logger()


def _quota_of(settings: Settings) -> Quota:
    return Quota(settings.write_limit, settings.write_window_seconds)


class Publisher(Service):
    """Saves the daemon's settings that an `Overseer` needs, since that has its own environment."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def startService(self) -> None:
        super().startService()
        settings, handover = self._runtime.settings, Handover(self._runtime.database)
        handover.publish(settings.accounts_file, settings.limits, _quota_of(settings)).addErrback(
            lambda failure: _log.failure("The limits were not saved for at_mcp-stdio.", failure)
        )


class Overseer(Service):
    """Reads the daemon's files for one account. The daemon need not be running."""

    name = "overseer"

    def __init__(self, identity: IdentityService) -> None:
        self._identity, self._runtime = identity, identity.runtime
        self._looking = DeferredLock()
        self._loaded: dict[Path, tuple[object, list[AccountConfig]]] = {}

    async def look(self) -> None:
        """Take up the pause, limits and spending as they are now. Raises if they are unreadable."""
        identity, runtime = self._identity, self._runtime
        async with self._looking:
            try:
                theirs, limits, quota = await runtime.in_thread(self._read)
            except (SetupError, OSError, ValueError) as error:
                reason = f"The daemon's pause and limits for this account cannot be read: {error}"
                raise CallError(Code.state_unavailable, reason) from None
            identity.paused_at = theirs.paused_at
            own = AccountQuota(quota.limit, quota.window_seconds)
            identity.account = evolve(identity.account, limits=limits, write_quota=own)
            if theirs.quota or theirs.budgets or theirs.thread_posts:
                now = runtime.clock.seconds()
                await Handover(runtime.database).take_up(identity.did, theirs, limits, now)

    def _read(self) -> tuple[DaemonState, Limits, Quota]:
        settings = self._runtime.settings
        theirs = read_daemon_state(settings.state_dir / STATE_FILE, self._identity.did)
        default = parse_limits(theirs.default_limits) if theirs.default_limits else settings.limits
        paths = {settings.accounts_file, Path(theirs.accounts_file or settings.accounts_file)}
        found = [each for path in paths for each in self._entries(path)]
        if not found and theirs.paused_at is None:
            theirs = evolve(theirs, paused_at=StdioPause(settings.state_dir).since)
        limits = reduce(Limits.within, (each.limits or default for each in found), settings.limits)
        quota = _quota_of(settings)
        usual = theirs.default_quota or quota
        for own in (each.write_quota for each in found):
            quota = quota.within(evolve(usual, **own.given()))
        return theirs, limits, quota

    def _entries(self, path: Path) -> list[AccountConfig]:
        """The DID's entry, if any. A file of thousands is parsed again only when it changes."""
        if not path.exists():
            return []
        status = path.stat()
        version = (status.st_ino, status.st_ctime_ns, status.st_size)
        if path not in self._loaded or self._loaded[path][0] != version:
            own = [each for each in load_accounts(path) if each.did == self._identity.did]
            self._loaded[path] = version, own
        return self._loaded[path][1]
