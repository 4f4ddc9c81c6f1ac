"""The posts and messages that count against `replies_per_thread`, each for a day."""

from collections import defaultdict
from math import ceil
from sqlite3 import Connection

from attrs import astuple, frozen

from at_mcp.errors import CallError, Code
from at_mcp.protocol.syntax import format_time
from at_mcp.store.database import Table, transaction

_DAY = 24 * 3600


@frozen
class ThreadPost:
    """
    A post in the thread at `root`, or quoting it. Threads with one `origin` count as one.

    A message has its recipient for both, and any unique `uri`.
    """

    origin: str
    uri: str
    root: str


def _refusal(origin: str, limit: int, sent: list[float], needed: int, now: float) -> CallError:
    place, things = "thread", "posts a day in a thread where others have posted"
    if not origin.startswith("at://"):
        place, things = "conversation", "messages a day in a conversation"
    reason = (
        f"replies_per_thread allows {limit} {things}. "
        f"The account has made {len(sent)} in this one, and this would add {needed}."
    )
    if needed > limit:
        remedy = "send fewer posts" if limit else "only the operator can allow it"
        return CallError(
            Code.limit_refused,
            reason,
            advice=f"Nothing changed, and waiting will not help: {remedy}.",
            limit="replies_per_thread",
            retry="change_argument" if limit else "no",
        )
    room_at = sent[len(sent) + needed - limit - 1] + _DAY
    return CallError(
        Code.limit_refused,
        reason,
        advice=f"Nothing changed; let the {place} rest until {format_time(room_at)}.",
        limit="replies_per_thread",
        resets_at=format_time(room_at),
        retry_after=ceil(room_at - now),
    )


class ThreadPosts(Table):
    """What each account has lately posted in threads that it shares with others."""

    @transaction
    def origin(self, sql: Connection, did: str, uri: str) -> str | None:
        """That of a counted post, or of a root that one was counted under."""
        row = sql.execute(
            "SELECT origin FROM thread_posts WHERE did = :did AND :uri IN (origin, root, uri)"
            " ORDER BY rowid",
            {"did": did, "uri": uri},
        ).fetchone()
        return str(row[0]) if row else None

    @transaction
    def count(
        self,
        sql: Connection,
        did: str,
        posts: list[ThreadPost],
        limit: int,
        now: float,
        dry_run: bool,
    ) -> list[ThreadPost]:
        """Count all of `posts`, or refuse. Returns those that an earlier sending had not."""
        by_origin = defaultdict[str, dict[str, ThreadPost]](dict)
        for post in posts:
            by_origin[post.origin].setdefault(post.uri, post)
        counted: list[ThreadPost] = []
        for origin, wanted in by_origin.items():
            rows = sql.execute(
                "SELECT uri, at FROM thread_posts WHERE did = ? AND origin = ? AND at > ?",
                (did, origin, now - _DAY),
            )
            sent = dict(rows)
            new = [post for uri, post in wanted.items() if uri not in sent]
            if new and len(sent) + len(new) > limit:
                raise _refusal(origin, limit, sorted(sent.values()), len(new), now)
            counted += new
        if dry_run:
            return []
        sql.execute("DELETE FROM thread_posts WHERE at <= ?", (now - _DAY,))
        sql.executemany(
            "INSERT INTO thread_posts VALUES (?, ?, ?, ?, ?)",
            [(did, *astuple(post), now) for post in counted],
        )
        return counted

    @transaction
    def refund(self, sql: Connection, did: str, posts: list[ThreadPost]) -> None:
        sql.executemany(
            "DELETE FROM thread_posts WHERE did = ? AND origin = ? AND uri = ?",
            [(did, post.origin, post.uri) for post in posts],
        )
