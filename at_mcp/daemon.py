"""The daemon: the tree of services, with its listeners."""

import signal
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from at_mcp.accounts.config import load_accounts
from at_mcp.accounts.grants import GrantFile
from at_mcp.admin.alerts import Alerts
from at_mcp.admin.console.listener import Console
from at_mcp.admin.metrics import Metrics
from at_mcp.admin.operations import Operations
from at_mcp.admin.socket import OperatorSocket
from at_mcp.admin.status_page import ControlEndpoint
from at_mcp.admin.watch import Watch
from at_mcp.endpoint.addresses import best_url, hosts_of, operator_socket
from at_mcp.endpoint.admission import AdmissionSite
from at_mcp.endpoint.binding import Binding, Listening, try_bindings
from at_mcp.endpoint.dispatch import Dispatcher
from at_mcp.endpoint.http import McpEndpoint
from at_mcp.errors import CallError, SetupError
from at_mcp.inbound.webhooks import Webhook
from at_mcp.service import CATALOGUE, Installation, assemble
from at_mcp.settings import Settings


def daemon(reactor: Any, settings: Settings, clock: IReactorTime | None = None) -> Installation:
    """Raises `SetupError` now, before twistd forks, for all that would stop it from starting."""
    grants = GrantFile(settings.grants_file, CATALOGUE.tool_set)
    grants.load()
    accounts = load_accounts(settings.accounts_file)
    installation = assemble(
        reactor, settings, accounts, "the at-mcp daemon", clock=clock, background=True
    )
    installation.inbound.check(accounts)
    installation.store.check()
    roster, toolbox, operations = installation.roster, installation.toolbox, installation.operations
    console, socket_path = Console(reactor, operations), operator_socket(settings.state_dir)
    bindings, control_binding = try_bindings(reactor, settings)
    urls = [binding.url for binding in bindings]
    exposed = [binding.address for binding in bindings if binding.exposed]
    answers = {"console": console.link, "addresses": lambda: {"urls": urls, "exposed": exposed}}
    installation.add(console)
    installation.add(OperatorSocket(reactor, socket_path, operations, answers))
    endpoint = McpEndpoint(roster, grants, Dispatcher(toolbox))
    _listen(installation, bindings, endpoint.site(hosts_of(settings, urls)))
    if control_binding is not None:
        metrics = Metrics()
        toolbox.observers.append(metrics.observe)
        control = ControlEndpoint(operations, metrics, best_url(urls)).site()
        _listen(installation, [control_binding], control)
    url = settings.alert_url
    alerts = Alerts(roster.runtime, operations.rows, Webhook(url)) if url else None
    installation.add(Watch(roster, alerts))
    installation.add(_Reloader(reactor, operations, bindings))
    return installation


def _listen(installation: Installation, bindings: list[Binding], site: AdmissionSite) -> None:
    installation.add(Listening(bindings, site))
    # Not with the listener: a write that is still finishing has an answer to send.
    installation.tree.when_stopped.append(site.hang_up)


class _Reloader(Service):
    """Announces the daemon, seeds a missing accounts file, and reloads on SIGHUP."""

    _log = Logger()

    def __init__(self, reactor: Any, operations: Operations, bindings: list[Binding]) -> None:
        self._bindings = bindings
        self._reactor = reactor
        self._operations = operations
        self._previous_handler: Any = signal.SIG_DFL

    def startService(self) -> None:
        super().startService()
        settings = self._operations.runtime.settings
        self._previous_handler = signal.signal(
            signal.SIGHUP, lambda *_: self._reactor.callFromThread(self._reload)
        )
        for warning in settings.warnings:
            self._log.warn("{warning}", warning=warning)
        for binding in self._bindings:
            self._log.info(
                "Serving {network} at {url}", network=settings.network.label, url=binding.url
            )
            if binding.exposed:
                self._log.warn("Plain HTTP is served on {address}.", address=binding.address)
        if not settings.accounts_file.exists():
            self._reactor.callWhenRunning(self._reload)

    def stopService(self) -> None:
        if self.running:
            signal.signal(signal.SIGHUP, self._previous_handler)
        super().stopService()

    def _reload(self) -> Deferred[None]:
        async def reload() -> None:
            try:
                count = len((await self._operations.reload())["accounts"])
            except (SetupError, CallError) as error:
                self._log.error("The accounts were left as they were. {error}", error=error)
            else:
                self._log.info("Accounts loaded: {count}.", count=count)

        return ensureDeferred(reload())
