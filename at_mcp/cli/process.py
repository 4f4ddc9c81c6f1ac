"""Setting a process up: its garbage collector and open files, its log, and its reactor."""

import gc
import os
import resource
import signal
import stat
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import walk_tb
from typing import Any, TextIO, TypeVar

from twisted.application.service import IService
from twisted.internet.defer import CancelledError, Deferred, ensureDeferred, maybeDeferred
from twisted.internet.error import ReactorNotRunning
from twisted.logger import (
    FileLogObserver,
    LogEvent,
    LogLevel,
    eventAsText,
    formatTime,
    globalLogBeginner,
)
from twisted.python.failure import Failure

from at_mcp.util.escaping import defuse

# A page of posts is thousands of objects, all freed by their counts. Python's 700 would have
# each page walked several times in its short life.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# A call that waits holds two, and macOS starts a process with 256. It allows this many.
_OPEN_FILES = 10_240
# After each system call the reactor waits this long for a thread that is reading a picture.
_THREAD_SWITCH_SECONDS = 0.001
_PACKAGE = Path(__file__).parents[1]
T = TypeVar("T")


@contextmanager
def loading() -> Iterator[None]:
    """
    What is made within lasts as long as the process, so no collection need ever walk it.

    That saves a fifth of the time to start, and later a long pause at each full collection.
    """
    _allow_open_files()
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def choose_reactor() -> None:
    """
    For the daemon: on macOS Twisted would choose select, which fails past 1,024 descriptors.

    Other programs hold few, and may read a terminal, which kqueue there cannot watch.
    """
    if sys.platform == "darwin" and "twisted.internet.reactor" not in sys.modules:
        from twisted.internet import kqreactor

        kqreactor.install()


def begin_logging(least: Any = LogLevel.info, anonymous: bool = False) -> None:
    """
    One line an event, on standard error.

    A terminal or a file gets times. What reads a pipe or a socket, as a journal does, adds its own.
    If `anonymous`, a line has nothing of an account's or a service's in it.
    """
    timed = sys.stderr.isatty() or _is_file(sys.stderr)

    def as_line(event: LogEvent) -> str | None:
        level = event.get("log_level", LogLevel.info)
        text = eventAsText(event, includeTimestamp=False, includeSystem=False).strip()
        if level < least or not text:
            return None
        if anonymous:
            text = _anonymous(event)
        when = f"{formatTime(event['log_time'])} " if timed else ""
        return f"{when}{level.name}: " + defuse(text).replace("\n", "\\n") + "\n"

    globalLogBeginner.beginLoggingTo(
        [FileLogObserver(sys.stderr, as_line)], redirectStandardIO=False
    )


def _anonymous(event: LogEvent) -> str:
    """A failure's kind and its last place in our source, since its words may quote anything."""
    if (failure := event.get("log_failure")) is None:
        return f"An unexpected failure in {event.get('log_namespace')}."
    ours = [
        f" at {Path(frame.f_code.co_filename).relative_to(_PACKAGE)}:{line}"
        for frame, line in walk_tb(failure.value.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(_PACKAGE)
    ]
    return f"An unexpected {failure.type.__name__}{ours[-1] if ours else ''}."


def _is_file(stream: TextIO) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except (OSError, ValueError):
        return False


def run(work: Callable[[Any], Coroutine[Any, Any, T]]) -> T:
    """`work(reactor)`. SIGINT or SIGTERM cancels it, waits for it, and is a KeyboardInterrupt."""
    from twisted.internet import reactor as installed

    reactor: Any = installed
    outcomes: list[Any] = []
    ended: Deferred[None] = Deferred()

    def stop() -> None:
        with suppress(ReactorNotRunning):
            reactor.stop()

    def start() -> None:
        # The reactor's own handlers answer a second Ctrl-C with a traceback.
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda *_: reactor.callFromThread(stop))
        working = ensureDeferred(work(reactor))

        def interrupt() -> Deferred[None]:
            working.cancel()
            return ended

        def finish(outcome: object) -> None:
            outcomes.append(outcome)
            ended.callback(None)
            stop()

        reactor.addSystemEventTrigger("before", "shutdown", interrupt)
        working.addBoth(finish)

    reactor.callWhenRunning(start)
    reactor.run()
    [outcome] = outcomes
    if isinstance(outcome, Failure):
        if outcome.check(CancelledError):
            raise KeyboardInterrupt
        outcome.raiseException()
    return outcome  # type: ignore[no-any-return]


async def serve_until(service: IService, end: Deferred[Any]) -> None:
    """A signal is an ordinary way for a service to end."""
    try:
        service.startService()
        await end
    except CancelledError:
        pass
    finally:
        await maybeDeferred(service.stopService)
