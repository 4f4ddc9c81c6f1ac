"""What the daemon looks at while nobody else does."""

from itertools import islice
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall

from at_mcp.accounts.roster import Roster
from at_mcp.admin.alerts import Alerts
from at_mcp.util.deferreds import Backoff

ROUND_SECONDS = 30
# Tokens that were issued together fall due together, and starting every renewal would stall calls.
_RENEWALS_IN_A_ROUND = 500


class Watch(Service):
    """
    The service that renews idle accounts' tokens, and has any `alerts` sent.

    Only a renewal shows that a login has died, and an idle account would otherwise make none.
    """

    name = "watch"

    def __init__(self, roster: Roster, alerts: Alerts | None) -> None:
        self._roster, self._alerts, self._clock = roster, alerts, roster.runtime.clock
        self._rounds = Backoff(self._clock, self._round, ROUND_SECONDS, ROUND_SECONDS, "Watching")
        self._first: IDelayedCall | None = None

    def startService(self) -> None:
        super().startService()
        self._first = self._clock.callLater(ROUND_SECONDS, self._rounds.start)

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        if self._first is not None and self._first.active():
            self._first.cancel()
        stopped = self._rounds.stop()
        if self._alerts is not None:
            self._alerts.close()
        return stopped

    async def _round(self) -> float:
        idle = (each for each in await self._roster.all() if each.needs_renewal)
        for identity in islice(idle, _RENEWALS_IN_A_ROUND):
            identity.keep_logging_in()
        if self._alerts is not None:
            await self._alerts.review()
        return 0
