"""Where an account is hosted and whether it is active there, asked with no credential."""

from enum import Enum, auto

from attrs import frozen

from at_mcp.accounts.directory import pds_of
from at_mcp.errors import CallError, Code, Refused, Unreadable
from at_mcp.network import Network
from at_mcp.syntax import Json
from at_mcp.waiting import Deadline
from at_mcp.xrpc.client import Host, Xrpc

_LOOKUP_SECONDS = 5


class Status(Enum):
    """What one host says of an account."""

    active = auto()
    deactivated = auto()
    suspended = auto()
    not_hosted = auto()
    # It answered, but not the question. A login server in front of several PDSes may do that.
    withheld = auto()
    unreachable = auto()

    @classmethod
    def in_answer(cls, answer: Json) -> "Status":
        """A session, or a repository's status."""
        if answer.get("active") is not False:
            return cls.active
        if answer.get("status") in (None, "deactivated"):
            return cls.deactivated
        if answer["status"] in ("takendown", "suspended"):
            return cls.suspended
        # Any other, such as `throttled`, is about its firehose and does not stop it.
        return cls.not_hosted if answer["status"] == "deleted" else cls.active

    @classmethod
    def in_refusal(cls, refusal: CallError) -> "Status | None":
        """It need not be our own account that a refusal is about."""
        if refusal.details.get("upstream_message", "").startswith("Could not find repo"):
            return cls.not_hosted
        return _NAMED.get(refusal.details.get("service_error", ""))

    @property
    def absence(self) -> CallError | None:
        if self is Status.deactivated:
            return CallError(Code.account_deactivated, "The account is deactivated.")
        if self is Status.suspended:
            return CallError(Code.account_suspended, "The account's host has suspended it.")
        return None


_NAMED = {
    "AccountDeactivated": Status.deactivated,
    "RepoDeactivated": Status.deactivated,
    "AccountTakedown": Status.suspended,
    "RepoTakendown": Status.suspended,
    "RepoSuspended": Status.suspended,
    "AccountNotFound": Status.not_hosted,
    "RepoNotFound": Status.not_hosted,
}


@frozen
class Whereabouts:
    """Look-ups about one DID. As a rule they fail only when the deadline has passed."""

    xrpc: Xrpc
    network: Network
    did: str
    deadline: Deadline

    async def other_than(self, host: Host, surely: bool = False) -> Host | None:
        """The PDS in the DID document, if it is another. An outage is a no, unless `surely`."""
        try:
            lookup = pds_of(self.xrpc, self.network, self.did)
            named = await self.deadline.within(_LOOKUP_SECONDS, lookup)
        except CallError:
            self.deadline.check()
            if surely:
                raise
            return None
        return None if named.url == host.url else named

    async def status_at(self, host: Host) -> Status:
        lookup = self.xrpc.query(host, "com.atproto.sync.getRepoStatus", {"did": self.did})
        try:
            return Status.in_answer(await self.deadline.within(_LOOKUP_SECONDS, lookup))
        except CallError as failure:
            self.deadline.check()
            if isinstance(failure, Refused) and (status := Status.in_refusal(failure)):
                return status
            passing = isinstance(failure, Unreadable) or failure.code.retry in ("now", "after")
            return Status.unreachable if passing else Status.withheld

    async def seen_from(self, service: Host) -> Host | Status:
        """
        The host that the account has left `service` for, or else its status.

        That the DID document names another host is not enough: `service` may be a login server,
        or a private name for the same PDS.
        """
        status = await self.status_at(service)
        if status is Status.active or (named := await self.other_than(service)) is None:
            return status
        if (there := await self.status_at(named)) is not Status.active:
            return there if there.absence else status
        # The network's own login server may be down while its PDSes are up.
        outage = status is Status.unreachable and service.url == self.network.pds
        return there if outage or status is Status.withheld else named
