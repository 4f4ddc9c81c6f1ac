"""Learning when an answer has left this process, and not merely joined a transport's buffer."""

from collections.abc import Callable
from typing import Any

from attrs import define, field
from twisted.internet.defer import Deferred, succeed
from twisted.internet.interfaces import IPullProducer
from zope.interface import implementer


@implementer(IPullProducer)
@define(eq=False)
class Flusher:
    """
    A producer with nothing to produce: a transport asks for more just when its buffer is empty.

    While it waits, it stands in for `displaced`, the transport's own streaming producer.
    """

    _transport: Any
    _displaced: object = None
    _waiting: list[Deferred[bool]] = field(factory=list, init=False)
    _closed: bool = field(default=False, init=False)

    def flush(self, write: Callable[[], object]) -> Deferred[bool]:
        """Call `write`. Fires with True once the system has it all, or False if it never will."""
        if not self._waiting:
            if self._displaced is not None:
                self._transport.unregisterProducer()
            # This asks for more at once, so nobody may be waiting yet.
            self._transport.registerProducer(self, streaming=False)
        if self._closed:
            return succeed(False)
        write()
        self._waiting.append(flushed := Deferred[bool]())
        return flushed

    def resumeProducing(self) -> None:
        if self._waiting:
            self._transport.unregisterProducer()
            if self._displaced is not None:
                self._transport.registerProducer(self._displaced, streaming=True)
            self._end(True)

    def stopProducing(self) -> None:
        self._closed = True
        self._end(False)

    def _end(self, flushed: bool) -> None:
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            each.callback(flushed)
