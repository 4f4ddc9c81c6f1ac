"""What all the accounts of one installation share."""

from random import Random

from attrs import Factory, field, frozen
from twisted.internet.interfaces import IReactorTime
from twisted.internet.threads import deferToThread

from at_mcp.accounts.secrets import InThread, Secrets
from at_mcp.protocol.network import Network
from at_mcp.settings import Settings
from at_mcp.store.database import Database
from at_mcp.store.locks import AccountLocks
from at_mcp.xrpc.client import Xrpc
from at_mcp.xrpc.http import Http

CALL_SECONDS = 20


@frozen
class Runtime:
    """
    The settings, clock, HTTP client and state that every account is given.

    `in_thread` runs what would block.
    """

    settings: Settings
    clock: IReactorTime
    http: Http
    database: Database
    locks: AccountLocks
    random: Random = field(factory=Random)
    in_thread: InThread = deferToThread
    xrpc: Xrpc = field(
        default=Factory(lambda self: Xrpc(self.http, self.clock), takes_self=True), init=False
    )
    secrets: Secrets = field(
        default=Factory(lambda self: Secrets(self.settings, self.in_thread), takes_self=True),
        init=False,
    )

    @property
    def network(self) -> Network:
        return self.settings.network
