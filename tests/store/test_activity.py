"""How much of the activity is kept, and how it is selected and counted."""

import sqlite3

import pytest

from at_mcp.protocol.syntax import format_time, parse_time
from at_mcp.store.activity import KEPT_BYTES, KEPT_SECONDS, Activity, ActivityRow, Selection
from at_mcp.store.schema import migrate, migrations
from support.clockwork import MemoryDatabase, now_or_never

DID, NOW, DAY = "did:plc:a", parse_time("2027-01-10T12:00"), 24 * 3600


@pytest.fixture
def activity():
    return Activity(MemoryDatabase())


def note(activity, tool="like", outcome="ok", at=NOW, grant="g", did=DID, **fields):
    row = ActivityRow(format_time(at), grant, tool, outcome, **fields)
    now_or_never(activity.record(did, [row]))


def ids(activity, limit=None, did=DID, **selection):
    return [row.id for row in now_or_never(activity.select(did, Selection(**selection), limit))]


def test_refusals_and_acknowledgements_push_out_only_their_own_kind(activity):
    note(activity, kind="likes")
    note(activity, outcome="budget_exhausted")
    for _ in range(3000):
        note(activity, "ack_inbox")
    assert ids(activity, tool="like") == [2, 1]
    assert 1000 < len(ids(activity, tool="ack_inbox")) < 3000

    for n in range(3000):
        note(activity, outcome="budget_exhausted", subject=str(n))
    assert ids(activity, before=3) == [1]


def test_writes_go_after_90_days_or_past_their_room_and_no_id_returns(activity, monkeypatch):
    monkeypatch.setitem(KEPT_BYTES, "writes", 10_000)
    note(activity, did="did:plc:quiet", kind="likes")
    for _ in range(5):
        note(activity, text="x" * 2500, kind="posts")
    assert ids(activity) == [5, 4, 3]

    note(activity, at=NOW + KEPT_SECONDS - 1, kind="likes")
    assert ids(activity, did="did:plc:quiet") == [1]
    note(activity, at=NOW + KEPT_SECONDS + 1, kind="likes")
    assert (ids(activity), ids(activity, did="did:plc:quiet")) == ([7, 6], [])
    note(activity, at=NOW + KEPT_SECONDS + 1, did="did:plc:quiet")
    assert ids(activity, did="did:plc:quiet") == [2]


def test_selecting_counting_and_marking(activity):
    note(activity, at=NOW - DAY, kind="likes", label="Night shift")
    for _ in range(2):
        note(activity, "post", grant="h", kind="posts", subject="at://resent")
    note(activity, outcome="unchanged")
    for _ in range(3):
        note(activity, outcome="budget_exhausted")
    now_or_never(activity.mark_undone(DID, 1, NOW))

    assert ids(activity) == [7, 4, 3, 2, 1]
    assert ids(activity, grant="night SHIFT") == ids(activity, until=NOW) == [1]
    assert ids(activity, grant="h") == ids(activity, since=NOW, only_writes=True) == [3, 2]
    assert ids(activity, 2, before=4) == [3, 2]
    assert now_or_never(activity.select(DID, Selection(id=1)))[0].undone_at == format_time(NOW)
    assert now_or_never(activity.counts(DID, NOW - DAY)) == {
        "2027-01-09": {"likes": 1},
        "2027-01-10": {"posts": 1, "refused": 3},
    }


def test_released_rows_keep_their_numbers_and_what_is_public(activity):
    activity.database.sql = sql = sqlite3.connect(":memory:", isolation_level=None)
    sql.executescript(";".join(migrations()[n] for n in range(1, 5)) + "; PRAGMA user_version = 4")
    old = [(7, "post", "ok", "hello"), (8, "post", "ok", None), (9, "like", "not_found", None)]
    for number, tool, outcome, text in old:
        values = DID, number, format_time(NOW), tool, outcome, text
        sql.execute("INSERT INTO activity VALUES (?, ?, ?, 'g', ?, ?, 'at://x', ?)", values)
    migrate(sql)
    note(activity, "post", "post_text_too_long", text="never published")

    assert (ids(activity), ids(activity, only_writes=True)) == ([10, 9, 8, 7], [8, 7])
    assert [row.text for row in now_or_never(activity.public_posts(DID, 9))] == ["hello"]
