"""The outbox's counts, limits and costs."""

from hypothesis import given
from hypothesis import strategies as st

from at_mcp.store.checkpoints import Checkpoints, Step, TimeSpan
from at_mcp.store.events import Event, Queue
from at_mcp.store.outbox import Outbox
from at_mcp.store.stream import Streamed, StreamPosition, StreamProgress
from support.clockwork import MemoryDatabase, now_or_never


def event(did, number, size=10):
    return Event(did, "mention", f"at://bob/post/{number}", "bob", number, b"x" * size)


def accept(outbox, *events):
    progress, did = Checkpoints(outbox.database, outbox), events[0].did
    now_or_never(progress.open_for_webhook(did, did, 0, 0))
    now_or_never(progress.forget_cursors(did, Queue.all))
    step = Step(TimeSpan(0, "page"), checkpoint=events[-1].at, overlapped_at=0)
    return now_or_never(progress.save(did, events, {Queue.all: step}, None, 1e6))


def pending(outbox, did):
    return [parcel.id for parcel in now_or_never(outbox.take(did, 100))[0]]


@given(
    st.lists(
        st.tuples(st.sampled_from(["accept", "done", "skip", "replay"]), st.integers(0, 5)),
        max_size=40,
    )
)
def test_a_lane_is_a_queue_that_takes_each_event_once(steps):
    outbox = Outbox(MemoryDatabase(), 3, 10**6)
    queue, aside, seen = [], set(), set()
    for step, number in steps:
        id = event("a", number).id
        if step == "accept":
            accept(outbox, event("a", number))
            if id not in seen and len(queue) < 3:
                queue.append(id)
                seen.add(id)
        elif step == "done":
            now_or_never(outbox.take("a", 0, [id]))
            queue, aside = [each for each in queue if each != id], aside - {id}
        elif step == "skip" and now_or_never(outbox.set_aside("a", id)):
            queue.remove(id)
            aside.add(id)
        elif step == "replay" and now_or_never(outbox.replay("a", id, 0)):
            aside.remove(id)
            queue.append(id)

        state = now_or_never(outbox.state("a"))
        assert pending(outbox, "a") == queue
        assert (state.pending, state.set_aside) == (len(queue), len(aside))
        assert now_or_never(outbox.select("a", 0, ["mention"])).matching == len(queue)
        assert outbox.database.sql.execute("SELECT * FROM outbox_size").fetchone() == (
            10 * len(queue),
        )


def filled():
    outbox = Outbox(MemoryDatabase(), 100, 4 * 2**20)
    for did in "abcd":
        assert accept(outbox, *(event(did, number, 2**19) for number in range(3))).refused
    return outbox


def test_a_full_outbox_still_moves_an_empty_lane_one_event_at_a_time():
    outbox = filled()
    assert accept(outbox, event("e", 1, 2**21), event("e", 2, 2**21)).refused
    assert pending(outbox, "e") == [event("e", 1).id]


def test_a_full_outbox_leaves_each_lane_its_reserve():
    outbox = filled()
    assert accept(outbox, *(event("e", number, 2**16) for number in range(5))).refused
    assert len(pending(outbox, "e")) == 4 and now_or_never(outbox.state("e")).full

    now_or_never(outbox.discard("a"))
    assert not now_or_never(outbox.state("e")).full


def test_an_event_that_was_refused_begins_the_backlog():
    outbox = Outbox(MemoryDatabase(), 1, 10**6)
    saved = accept(outbox, event("a", 1000), event("a", 2000), event("a", 3000))
    span = saved.progress.queues[Queue.all].oldest
    assert 1999 < span.since < 2000 and span.cursor == "page"


def test_the_stream_keeps_a_position_for_a_full_lane_until_a_replay_has_caught_up():
    outbox = Outbox(MemoryDatabase(), 1, 10**6)
    store = StreamProgress(outbox.database, outbox, polled=False)
    # All in the same microsecond, as the writes of one commit may be.
    batch = [
        Streamed(event(did, number), StreamPosition("url", number - 1, 6), for_inbox=False)
        for number, did in enumerate("abaca", start=1)
    ]
    intake = now_or_never(store.accept_live(batch, StreamPosition("url", 9, 7), 0))

    assert (intake.grown, intake.behind) == ({"a", "b", "c"}, {"a"})
    assert [now_or_never(store.position(did)).cursor for did in (None, "a")] == [9, 2]
    for number in (3, 5):
        now_or_never(outbox.discard("a"))
        replayed = store.accept_replayed(
            "a", [batch[number - 1]], StreamPosition("url", number, 7), 0
        )
        assert now_or_never(replayed).caught_up == (number == 5)
        assert pending(outbox, "a") == [event("a", number).id]
    assert now_or_never(store.position("a")) is None


def test_an_event_costs_the_same_steps_with_ten_pending_as_with_ten_thousand():
    def steps_with(count):
        outbox, steps = Outbox(MemoryDatabase(), 20_000, 10**9), []
        accept(outbox, *(event("a", number) for number in range(count)))
        outbox.database.sql.set_progress_handler(lambda: steps.append(1), 1)
        accept(outbox, event("a", count))
        now_or_never(outbox.failed("a", event("a", 0).id, "why", 0))
        now_or_never(outbox.take("a", 1, [event("a", 0).id]))
        now_or_never(outbox.state("a"))
        now_or_never(outbox.select("a", 5, ["mention", "like"]))
        return len(steps)

    assert steps_with(10_000) < 1.1 * steps_with(10)
