"""Running the reactor for one piece of work."""

import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from twisted.application.service import IService
from twisted.internet.defer import CancelledError, Deferred, ensureDeferred, maybeDeferred
from twisted.internet.error import ReactorNotRunning
from twisted.python.failure import Failure

T = TypeVar("T")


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
