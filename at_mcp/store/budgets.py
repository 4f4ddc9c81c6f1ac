"""What is spent of each budget: a fixed window, opened by its first action, as the quota's is."""

from collections.abc import Mapping
from math import ceil
from sqlite3 import Connection

from attrs import frozen

from at_mcp.errors import CallError, Code
from at_mcp.limits import Budget, Limits
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.store.database import Table, transaction


@frozen
class BudgetUsage:
    """A budget, and how much of it is left. With no window open, `resets_at` is None."""

    limit: int
    window_seconds: int
    used: int
    left: int
    resets_at: str | None


def window(sql: Connection, did: str, key: str, budget: Budget, now: float) -> tuple[int, float]:
    """What is used, and when the window opened. With none open, it would open now."""
    row = sql.execute(
        "SELECT used, opened_at FROM budgets"
        " WHERE did = ? AND key = ? AND used AND opened_at + ? > ?",
        (did, key, budget.window_seconds, now),
    ).fetchone()
    return row or (0, now)


def _exhausted(
    key: str, budget: Budget, used: int, needed: int, ends_at: float, now: float
) -> CallError:
    facts: Json = {"limit": key, "left": max(budget.limit - used, 0)}
    if needed <= budget.limit:
        return CallError(
            Code.budget_exhausted,
            f"The account has used {used} of its {key} budget of {budget} and this needs "
            f"{needed}; it resets at {format_time(ends_at)}.",
            resets_at=format_time(ends_at),
            retry_after=ceil(ends_at - now),
            **facts,
        )
    remedy = "ask for fewer at once" if budget.limit else "only the operator can allow it"
    return CallError(
        Code.budget_exhausted,
        f"The account's whole {key} budget is {budget}, and this needs {needed}.",
        advice=f"Nothing changed, and waiting will not help: {remedy}.",
        retry="change_argument" if budget.limit else "no",
        **facts,
    )


def _usage(sql: Connection, did: str, limits: Limits, now: float) -> dict[str, BudgetUsage]:
    usage = {}
    for key, budget in limits.budgets.items():
        used, opened_at = window(sql, did, key, budget, now)
        resets_at = format_time(opened_at + budget.window_seconds) if used else None
        left = max(budget.limit - used, 0)
        usage[key] = BudgetUsage(budget.limit, budget.window_seconds, used, left, resets_at)
    return usage


class Budgets(Table):
    """What each account has spent of its budgets. A cost names only budgets that are set."""

    @transaction
    def spend(
        self,
        sql: Connection,
        did: str,
        limits: Limits,
        cost: Mapping[str, int],
        now: float,
        dry_run: bool = False,
    ) -> None:
        """Take all of `cost`, or none."""
        rows = []
        for key, needed in cost.items():
            budget = limits.budgets[key]
            used, opened_at = window(sql, did, key, budget, now)
            if used + needed > budget.limit:
                raise _exhausted(key, budget, used, needed, opened_at + budget.window_seconds, now)
            rows.append((did, key, used + needed, opened_at))
        if not dry_run:
            sql.executemany("REPLACE INTO budgets VALUES (?, ?, ?, ?)", rows)

    @transaction
    def refund(self, sql: Connection, did: str, cost: Mapping[str, int]) -> None:
        """Only in the turn that spent it, so that the window is still the same one."""
        sql.executemany(
            "UPDATE budgets SET used = max(used - ?, 0) WHERE did = ? AND key = ?",
            [(amount, did, key) for key, amount in cost.items()],
        )

    @transaction
    def usage(
        self, sql: Connection, did: str, limits: Limits, now: float
    ) -> dict[str, BudgetUsage]:
        return _usage(sql, did, limits, now)

    @transaction
    def usages(
        self, sql: Connection, limits: Mapping[str, Limits], now: float
    ) -> dict[str, dict[str, BudgetUsage]]:
        """For many accounts at once, by DID."""
        return {did: _usage(sql, did, each, now) for did, each in limits.items()}
