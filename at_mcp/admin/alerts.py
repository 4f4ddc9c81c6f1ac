"""
Telling `AT_MCP_ALERT_URL` of trouble. An account goes through these states:

    sound      -> failing     when a review finds it in trouble
    failing    -> sound       in silence, if that ends within five minutes
    failing    -> announced   with a `firing` alert. Its trouble may then change without another
    announced  -> sound       with a `resolved` alert, once it is known to be sound or is removed

Accounts that take a step in the same review share one alert. An alert is saved before it is posted,
and posted at each review until it is accepted. No other is made meanwhile, so none pile up.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from uuid import uuid4

from attrs import define, field
from twisted.logger import Logger

from at_mcp.accounts.runtime import Runtime
from at_mcp.admin.trouble import MOST_NAMED, is_sound, listing
from at_mcp.inbound.webhooks import DELIVERY_SECONDS, NotAccepted, Webhook
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.store.alerts import SavedAlerts
from at_mcp.store.database import StateUnavailable
from at_mcp.util.deferreds import Deadline, OutOfTime
from at_mcp.util.escaping import json_line

LASTING_SECONDS = 300
# Stands where an account's name would, for a state that cannot be read. No account has this name.
_STATE = "(all accounts)"


@define(eq=False)
class Alerts:
    """The alerts of one installation. `rows` reads every account's status."""

    _runtime: Runtime
    _rows: Callable[[], Awaitable[list[Json]]]
    _webhook: Webhook
    # By name: its trouble's `code`, and `since` when it has had one.
    _failing: dict[str, Json] = field(factory=dict, init=False)
    _announced: dict[str, Json] = field(factory=dict, init=False)
    _unsent: list[Json] = field(factory=list, init=False)
    _quiet_until: dict[str, float] = field(factory=dict, init=False)
    _loaded: bool = field(default=False, init=False)
    _changed: bool = field(default=False, init=False)
    _closed: bool = field(default=False, init=False)
    _posting: Deadline | None = field(default=None, init=False)
    _last_complaint: str | None = field(default=None, init=False)
    _log = Logger()

    async def review(self) -> None:
        """Look at every account, and post what is due. One review runs at a time."""
        unsettled = await self._look()
        if not self._unsent:
            ripe = self._now() - LASTING_SECONDS
            ended = {n: each for n, each in self._announced.items() if n not in unsettled}
            lasting = {
                name: each
                for name, each in self._failing.items()
                if each["since"] <= ripe and name not in self._announced
            }
            if self._queue("resolved", ended):
                self._announced = {n: e for n, e in self._announced.items() if n not in ended}
            if self._queue("firing", lasting):
                self._announced |= lasting
        await self._save()
        while self._unsent and not self._closed and await self._post(self._unsent[0]):
            self._unsent, self._changed = self._unsent[1:], True
            await self._save()

    def close(self) -> None:
        self._closed = True
        if self._posting is not None:
            self._posting.abort()

    def _now(self) -> float:
        return self._runtime.clock.seconds()

    async def _look(self) -> set[str]:
        """Note who is failing. Returns the names of all that are not known to be sound."""
        try:
            if not self._loaded:
                announced, unsent = await SavedAlerts(self._runtime.database).load()
                self._announced, self._unsent = announced | self._announced, unsent + self._unsent
                self._loaded = True
            rows = await self._rows()
        except StateUnavailable as problem:
            codes, unsettled = {_STATE: problem.code.name}, {_STATE, *self._announced}
        else:
            codes = {row["id"]: row["trouble"]["code"] for row in rows if row["trouble"]}
            unsettled = {row["id"] for row in rows if not is_sound(row)}
        now = self._now()
        began = {name: min(each["since"], now) for name, each in self._failing.items()}
        self._failing = {
            name: {"code": code, "since": began.get(name, now)} for name, code in codes.items()
        }
        return unsettled

    def _queue(self, status: str, troubles: dict[str, Json]) -> bool:
        now = self._now()
        if not troubles or 0 < self._quiet_until.get(status, -inf) - now <= LASTING_SECONDS:
            return False
        if len(troubles) > MOST_NAMED:
            # An outage reaches a crowd's accounts one by one, and each review would find more.
            self._quiet_until[status] = now + LASTING_SECONDS
        self._unsent = [*self._unsent, self._alert(status, troubles)]
        self._changed = True
        return True

    def _alert(self, status: str, troubles: dict[str, Json]) -> Json:
        named = [
            {"id": name, "code": each["code"], "since": format_time(each["since"])}
            for name, each in sorted(troubles.items())[:MOST_NAMED]
        ]
        network = self._runtime.network
        what = "in trouble" if status == "firing" else "no longer in trouble"
        return {
            "id": f"al_{uuid4().hex}",
            "status": status,
            "text": f"at-mcp on {network.label}, {what}: {listing(troubles)}.",
            "at": format_time(self._now()),
            "network": network.name,
            "count": len(troubles),
            "accounts": named,
            "in_trouble": len(self._failing),
        }

    async def _save(self) -> None:
        # A full disk is a reason to alert, so it must not stop one.
        if self._changed and self._loaded:
            with suppress(StateUnavailable):
                await SavedAlerts(self._runtime.database).save(self._announced, self._unsent)
                self._changed = False

    async def _post(self, alert: Json) -> bool:
        body = json_line(alert).encode()
        self._posting = Deadline.after(self._runtime.clock, DELIVERY_SECONDS)
        try:
            await self._posting.bound(
                self._webhook.post(self._runtime.http, alert["id"], body, self._now())
            )
        except NotAccepted as refusal:
            reason = str(refusal)
        except OutOfTime:
            reason = f"The receiver did not answer within {DELIVERY_SECONDS} seconds."
        else:
            self._last_complaint = None
            self._log.info("Alerted: {text}", text=alert["text"])
            return True
        if reason != self._last_complaint and not self._closed:
            self._last_complaint = reason
            self._log.warn("An alert will be posted again. {why}", why=reason)
        return False
