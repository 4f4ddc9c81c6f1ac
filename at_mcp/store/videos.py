"""Each account's video jobs, and how long they are kept."""

import json
from sqlite3 import Connection
from typing import Any, Literal

from attrs import astuple, field, frozen

from at_mcp.protocol.syntax import Json
from at_mcp.store.database import Table, transaction

KEPT_SECONDS = 7 * 86400
MAX_KEPT = 100
State = Literal["working", "ready", "failed"]


@frozen
class VideoJob:
    """
    One video's way from a file to a blob. Its fields are the table's columns, in order.

    `size` is that of the cleaned copy, and 0 until there is one. `width` and `height` are as shown.
    """

    did: str
    id: str
    path: str
    started_at: float
    state: State = "working"
    size: int = 0
    mime_type: str = "video/mp4"
    width: int = 0
    height: int = 0
    duration_ms: int = 0
    gif: bool = field(default=False, converter=bool)
    upload_id: str | None = None
    processing_id: str | None = None
    error: str | None = None
    blob: Json = field(factory=dict)


def _job(row: Any) -> VideoJob:
    return VideoJob(*row[:-1], blob=json.loads(row[-1]))  # type: ignore[misc]


class VideoJobs(Table):
    """Every saved job."""

    @transaction
    def get(self, sql: Connection, did: str, id: str) -> VideoJob | None:
        row = sql.execute("SELECT * FROM video_jobs WHERE did = ? AND id = ?", (did, id)).fetchone()
        return _job(row) if row else None

    @transaction
    def working(self, sql: Connection, did: str) -> list[VideoJob]:
        rows = sql.execute("SELECT * FROM video_jobs WHERE did = ? AND state = 'working'", (did,))
        return [_job(row) for row in rows]

    @transaction
    def save(self, sql: Connection, job: VideoJob) -> None:
        """Old jobs make room for it."""
        row = (*astuple(job, recurse=False)[:-1], json.dumps(job.blob))
        sql.execute(f"REPLACE INTO video_jobs VALUES ({', '.join('?' * len(row))})", row)
        sql.execute("DELETE FROM video_jobs WHERE started_at < ?", (job.started_at - KEPT_SECONDS,))
        sql.execute(
            "DELETE FROM video_jobs WHERE did = ?1 AND state != 'working' AND id NOT IN"
            " (SELECT id FROM video_jobs WHERE did = ?1 ORDER BY started_at DESC LIMIT ?2)",
            (job.did, MAX_KEPT),
        )
