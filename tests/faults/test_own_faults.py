"""Our own faults are loud, and stop nothing else."""

import sqlite3
import weakref

import pytest
from twisted.application.service import Service
from twisted.internet import reactor
from twisted.internet.task import Clock

from at_mcp.service import Tree
from at_mcp.store.database import StateUnavailable, Store
from at_mcp.util.deferreds import Backoff
from support.clockwork import Clockwork, now_or_never


def take_failures(logged):
    failures = [event["log_failure"].value for event in logged if "log_failure" in event]
    logged.clear()
    return failures


def test_a_loop_outlives_an_attempt_that_raises(logged):
    clock, outcomes = Clock(), [None, 0]

    async def attempt():
        if len(outcomes) == 2:
            raise KeyError(outcomes.pop())
        return outcomes.pop()

    backoff = Backoff(clock, attempt, work="Counting")
    backoff.start()
    assert backoff.running and backoff.fault.startswith("Counting failed unexpectedly")
    assert [type(each) for each in take_failures(logged)] == [KeyError]

    clock.advance(1)
    assert (outcomes, backoff.running, backoff.fault) == ([], False, None)


def test_a_loop_that_has_ended_is_not_kept():
    clock, outcomes = Clock(), [None, 0]

    async def attempt():
        return outcomes.pop()

    backoff = Backoff(clock, attempt)
    backoff.start()
    loop = weakref.ref(clock.getDelayedCalls()[0].func)
    clock.advance(1)

    assert loop() is None and not backoff.running


def test_a_lock_file_that_cannot_be_opened_is_logged_shown_and_tried_again(tmp_path, logged):
    (tmp_path / "accounts.lock").mkdir()
    world = Clockwork(tmp_path)
    world.run(10)
    said = "accounts.lock in the state directory cannot be used: Is a directory."
    assert world.identity.problem.reason == said and not world.identity.ready
    assert any(said in str(event.get("problem")) for event in logged)

    (tmp_path / "accounts.lock").rmdir()
    world.run(10)
    assert world.identity.ready and world.identity.problem is None
    world.stop()


def test_a_login_that_raises_is_logged_shown_and_tried_again(tmp_path, logged):
    class Broken(Clockwork):
        mended = False

        async def send(self, request):
            return await super().send(request) if self.mended else 1 / 0

    world = Broken(tmp_path, notifications=False)
    assert "login failed unexpectedly" in world.identity.problem.reason
    assert [type(each) for each in take_failures(logged)] == [ZeroDivisionError]

    world.mended = True
    world.run(1)
    assert world.identity.ready and world.identity.problem is None
    world.stop()


def test_shutdown_goes_on_past_a_child_that_fails(logged):
    class Failing(Service):
        def stopService(self):
            raise OSError

    tree, first, ended = Tree(), Service(), []
    for child in (first, Failing()):
        child.setServiceParent(tree)
    tree.when_stopped.append(lambda: ended.append(True))
    tree.startService()
    now_or_never(tree.stopService())

    assert not first.running and ended
    assert [type(each) for each in take_failures(logged)] == [OSError]


async def test_the_stores_thread_outlives_a_failure_that_no_rollback_mends(tmp_path, logged):
    store = Store(reactor, tmp_path / "state", "test", "a test")
    store.startService()

    for work in (lambda sql: sql.close(), lambda sql: None):
        with pytest.raises(StateUnavailable):
            await store.transact(work).addTimeout(10, reactor)
    await store.stopService()

    assert {type(each) for each in take_failures(logged)} == {sqlite3.ProgrammingError}
