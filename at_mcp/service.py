"""The tree of services that runs accounts, whatever front is put on it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from attrs import frozen
from twisted.application.service import IService, MultiService
from twisted.internet.defer import Deferred, ensureDeferred, maybeDeferred
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from at_mcp.accounts.config import AccountConfig
from at_mcp.accounts.oversight import Publisher
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.runtime import Runtime
from at_mcp.accounts.video_uploads import Copies, VideoUploads
from at_mcp.admin.operations import Operations
from at_mcp.errors import SetupError
from at_mcp.inbound.hub import Inbound
from at_mcp.settings import Settings
from at_mcp.store.database import Store
from at_mcp.store.locks import AccountLocks
from at_mcp.toolkit.audit import Audit
from at_mcp.toolkit.catalogue import Catalogue
from at_mcp.toolkit.invocation import Toolbox
from at_mcp.tools import FAMILIES
from at_mcp.tools.posting.uploads import prepare_video
from at_mcp.util.garbage import GarbageSchedule
from at_mcp.xrpc.endpoints import Route
from at_mcp.xrpc.http import PooledHttp

CATALOGUE = Catalogue(FAMILIES)


class Tree(MultiService):
    """
    A service that stops its children one at a time, last first, so each outlives its users.

    One that fails to stop is logged, and the rest stop all the same.
    """

    _log = Logger()

    def __init__(self) -> None:
        super().__init__()
        self.when_stopped: list[Callable[[], object]] = []

    def stopService(self) -> Deferred[None]:
        return ensureDeferred(self._stop())

    async def _stop(self) -> None:
        self.running = False
        for stop in [*(child.stopService for child in reversed(list(self))), *self.when_stopped]:
            try:
                await maybeDeferred(stop)
            except Exception:
                self._log.failure("A service failed as it stopped.")


@frozen
class Installation:
    """A tree, and the parts of it that a front needs."""

    tree: Tree
    store: Store
    roster: Roster
    inbound: Inbound
    toolbox: Toolbox
    operations: Operations

    def add(self, service: IService) -> None:
        service.setServiceParent(self.tree)


def assemble(
    reactor: Any,
    settings: Settings,
    accounts: list[AccountConfig],
    program: str,
    *,
    clock: IReactorTime | None = None,
    background: bool = False,
    own_state: Path | None = None,
) -> Installation:
    """
    It opens no port. `program` is how it is named to another that wants its state.

    With `own_state`, it shares only the account locks with the rest of the state directory.
    """
    try:
        CATALOGUE.tool_set(settings.tools)
    except ValueError as error:
        raise SetupError(f"AT_MCP_TOOLS: {error}.") from None
    store = Store(reactor, own_state or settings.state_dir, settings.network.name, program)
    route = Route.of(settings)
    http = PooledHttp(reactor, route)
    locks = AccountLocks(settings.state_dir / "accounts.lock")
    runtime = Runtime(settings, clock or reactor, http, store, locks)
    inbound = Inbound(reactor, runtime, route, background)
    copies = Copies(store.directory / "videos", runtime.in_thread)
    prepare = partial(prepare_video, settings.media_dir)
    garbage = GarbageSchedule(reactor)
    roster = Roster(
        runtime,
        accounts,
        lambda identity: [*inbound.children(identity), VideoUploads(identity, copies, prepare)],
        garbage.settle if background else lambda: None,
    )
    inbound.wait_for(roster.settled)
    toolbox = Toolbox(runtime, CATALOGUE, [Audit(runtime)])
    operations = Operations(roster, inbound, toolbox, is_daemon=background)
    installation = Installation(Tree(), store, roster, inbound, toolbox, operations)
    installation.tree.setName("at-mcp")
    for service in (garbage, store, http, roster, inbound):
        installation.add(service)
    if background:
        installation.add(Publisher(runtime))
    return installation
