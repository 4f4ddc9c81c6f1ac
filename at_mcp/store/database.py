"""The state file, worked on by one thread so that the reactor never waits for the disk."""

import sqlite3
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from attrs import frozen
from twisted.application.service import Service
from twisted.internet.defer import Deferred, fail
from twisted.internet.interfaces import IReactorFromThreads
from twisted.logger import Logger
from twisted.python.failure import Failure

from at_mcp.errors import CallError, Code, SetupError
from at_mcp.store.locks import StateLock
from at_mcp.store.schema import open_state
from at_mcp.util.files import private_directory

STATE_FILE = "state.sqlite3"

T = TypeVar("T")
P = ParamSpec("P")
Work = Callable[[sqlite3.Connection], T]


class StateUnavailable(CallError):
    """The state could not be read or saved; nothing of the attempt was kept."""

    def __init__(self, cause: object) -> None:
        super().__init__(Code.state_unavailable, f"The server's state is unavailable: {cause}.")


class Database(Protocol):
    """Whatever runs transactions on the state, in the order that they are given."""

    def transact(self, work: Work[T]) -> Deferred[T]:
        """Do `work`, all or nothing, after all earlier work. Fires once it is durable."""


@frozen
class Table:
    """The base of a class that keeps one kind of state."""

    database: Database


TableT = TypeVar("TableT", bound=Table)


def transaction(
    method: Callable[Concatenate[TableT, sqlite3.Connection, P], T],
) -> Callable[Concatenate[TableT, P], Deferred[T]]:
    """Run a `Table` method as one transaction. Its callers leave the connection out."""

    @wraps(method)
    def submit(table: TableT, /, *args: P.args, **kwargs: P.kwargs) -> Deferred[T]:
        return table.database.transact(lambda sql: method(table, sql, *args, **kwargs))

    return submit


def commit_together(sql: sqlite3.Connection, batch: list[Work[Any]]) -> list[Any]:
    """Each result, or a `Failure`. One flush serves the batch, yet each fails alone."""
    outcomes: list[Any] = []
    try:
        sql.execute("BEGIN")
        for work in batch:
            sql.execute("SAVEPOINT work")
            try:
                outcomes.append(work(sql))
            except sqlite3.Error as error:
                outcomes.append(Failure(StateUnavailable(error)))
                sql.execute("ROLLBACK TO work")
            except Exception:
                outcomes.append(Failure())
                sql.execute("ROLLBACK TO work")
            sql.execute("RELEASE work")
        sql.execute("COMMIT")
    except sqlite3.Error as error:
        sql.rollback()
        if len(batch) > 1:
            # A full disk that refuses one's write need not refuse another's read.
            return [commit_together(sql, [work])[0] for work in batch]
        failed = outcomes and isinstance(outcomes[0], Failure)
        return outcomes if failed else [Failure(StateUnavailable(error))]
    return outcomes


class Store(Service):
    """The service that owns a state directory: its lock, its database and the writer thread."""

    name = "store"
    _log = Logger()

    def __init__(
        self, reactor: IReactorFromThreads, directory: Path, network: str, program: str
    ) -> None:
        self.directory = directory
        self._reactor = reactor
        self._network = network
        self._program = program
        self._lock = StateLock(directory)
        self._queue: SimpleQueue[tuple[Work[Any], Deferred[Any]] | None] = SimpleQueue()
        self._closed: Deferred[None] = Deferred()

    def check(self) -> None:
        """Raise the `SetupError` that starting would, and hold nothing."""
        self._open().close()
        self._lock.release()

    def startService(self) -> None:
        sql = self._open()
        self._closed = Deferred()
        Thread(target=self._serve, args=(sql,), name="at-mcp store", daemon=True).start()
        super().startService()

    def stopService(self) -> Deferred[None] | None:
        if not self.running:
            return None
        super().stopService()
        self._queue.put(None)
        return self._closed.addCallback(lambda _: self._lock.release())

    def transact(self, work: Work[T]) -> Deferred[T]:
        if not self.running:
            return fail(StateUnavailable("it is closed"))
        done: Deferred[T] = Deferred()
        self._queue.put((work, done))
        return done

    def _open(self) -> sqlite3.Connection:
        private_directory(self.directory)
        try:
            self._lock.acquire(self._program)
            return open_state(self.directory / STATE_FILE, self._network)
        except OSError as error:
            self._lock.release()
            raise SetupError(f"Cannot use {self.directory}: {error.strerror}.") from None
        except BaseException:
            self._lock.release()
            raise

    def _serve(self, sql: sqlite3.Connection) -> None:
        closing = False
        while not closing:
            queued = [self._queue.get()]
            while not self._queue.empty():
                queued.append(self._queue.get())
            closing = queued[-1] is None
            jobs = [job for job in queued if job is not None]
            try:
                outcomes = commit_together(sql, [work for work, _ in jobs])
            except Exception:
                # Were this thread to die, all who use the state would wait for ever.
                self._reactor.callFromThread(self._log.failure, "The store failed.", Failure())
                outcomes = [Failure(StateUnavailable("it failed unexpectedly")) for _ in jobs]
            self._reactor.callFromThread(_fire, [done for _, done in jobs], outcomes)
        try:
            sql.close()
        finally:
            self._reactor.callFromThread(self._closed.callback, None)


def _fire(waiting: list[Deferred[Any]], outcomes: list[Any]) -> None:
    for done, outcome in zip(waiting, outcomes, strict=True):
        if isinstance(outcome, Failure):
            done.errback(outcome)
        else:
            done.callback(outcome)
