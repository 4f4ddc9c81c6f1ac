"""
The write quota: a fixed window, opened by its first write.

A window can only open after the last one's end, so turning the clock back gains nothing.
"""

from collections.abc import Mapping
from math import ceil
from sqlite3 import Connection

from attrs import frozen

from at_mcp.errors import CallError, Code
from at_mcp.protocol.syntax import format_time
from at_mcp.store.database import Table, Work, transaction


@frozen
class Quota:
    """How many posts and reposts an account may publish in a window."""

    limit: int
    window_seconds: int

    def within(self, other: "Quota") -> "Quota":
        """The quota that allows nothing which either of these forbids."""
        return Quota(min(self.limit, other.limit), max(self.window_seconds, other.window_seconds))


@frozen
class QuotaUsage:
    """A quota, and how much of it is spent. With no window open, `resets_at` is None."""

    limit: int
    window_seconds: int
    used: int
    resets_at: str | None


def _window(sql: Connection, did: str, now: float) -> tuple[int, float | None]:
    row = sql.execute(
        "SELECT used, ends_at FROM quota WHERE did = ? AND ends_at > ?", (did, now)
    ).fetchone()
    return row or (0, None)


def _after(sql: Connection, did: str, quota: Quota, slots: int, now: float) -> tuple[int, float]:
    """The window once `slots` are taken, if it has room for them."""
    used, ends_at = _window(sql, did, now)
    ends_at = ends_at or now + quota.window_seconds
    if used + slots > quota.limit:
        raise CallError(
            Code.write_quota_exhausted,
            f"The account has used {used} of its {quota.limit} publishing writes and this "
            f"needs {slots}; the quota resets at {format_time(ends_at)}.",
            resets_at=format_time(ends_at),
            retry_after=ceil(ends_at - now),
        )
    return used + slots, ends_at


def add_spent(sql: Connection, did: str, slots: int, ends_at: float, now: float) -> None:
    """Count slots of another window, even past the limit. The later of the two ends holds."""
    used, ours = _window(sql, did, now)
    sql.execute("REPLACE INTO quota VALUES (?, ?, ?)", (did, used + slots, max(ends_at, ours or 0)))


def _usage(quota: Quota, used: int, ends_at: float | None) -> QuotaUsage:
    resets_at = format_time(ends_at) if ends_at else None
    return QuotaUsage(quota.limit, quota.window_seconds, used, resets_at)


class Quotas(Table):
    """What each account has spent of its quota."""

    @transaction
    def reserve(
        self,
        sql: Connection,
        did: str,
        quota: Quota,
        slots: int,
        now: float,
        also: Work[int] | None,
    ) -> int | None:
        """Take all of `slots` and do `also`, or neither. Returns what `also` does."""
        window = _after(sql, did, quota, slots, now)
        sql.execute("REPLACE INTO quota VALUES (?, ?, ?)", (did, *window))
        return also(sql) if also else None

    @transaction
    def check(self, sql: Connection, did: str, quota: Quota, slots: int, now: float) -> None:
        """Refuses as `reserve` would, and takes nothing."""
        _after(sql, did, quota, slots, now)

    @transaction
    def usage(self, sql: Connection, did: str, quota: Quota, now: float) -> QuotaUsage:
        return _usage(quota, *_window(sql, did, now))

    @transaction
    def usages(
        self, sql: Connection, quotas: Mapping[str, Quota], now: float
    ) -> dict[str, QuotaUsage]:
        """`usage` for some hundreds of DIDs, in one query."""
        marks = ", ".join("?" * len(quotas))
        query = f"SELECT did, used, ends_at FROM quota WHERE ends_at > ? AND did IN ({marks})"
        spent = {did: window for did, *window in sql.execute(query, (now, *quotas))}
        return {did: _usage(quota, *spent.get(did, (0, None))) for did, quota in quotas.items()}
