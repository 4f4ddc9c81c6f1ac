"""An account that is in no accounts file, whose DID is learnt when it first logs in."""

from attrs import define, field

from at_mcp.accounts.config import Account, Credentials
from at_mcp.accounts.identity import IdentityService
from at_mcp.accounts.roster import Roster
from at_mcp.accounts.session import Session
from at_mcp.waiting import Shared


@define
class StandaloneAccount:
    _roster: Roster
    _credentials: Credentials
    _session: Session = field(init=False)
    _identity: IdentityService | None = field(default=None, init=False)
    _starting: Shared[IdentityService] = field(factory=Shared, init=False)

    def __attrs_post_init__(self) -> None:
        self._session = Session(self._roster.runtime, self._credentials)

    async def identity(self) -> IdentityService:
        return self._identity or await self._starting.join(self._start)

    async def _start(self) -> IdentityService:
        tokens = await self._session.current()
        await self._roster.put(Account(tokens.handle, tokens.did, self._credentials))
        self._identity = await self._roster.named(tokens.handle)
        self._identity.session.name = None
        self._identity.session.logins += self._session.logins
        return self._identity
