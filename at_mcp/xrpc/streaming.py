"""A request's body that is a stretch of a file, and is never all in memory."""

from pathlib import Path

from attrs import frozen
from twisted.internet.defer import Deferred, ensureDeferred
from twisted.internet.interfaces import IConsumer
from twisted.internet.threads import deferToThread
from twisted.web.iweb import IBodyProducer
from zope.interface import implementer

_CHUNK_BYTES = 512 * 1024


@frozen
class FilePart:
    """`length` bytes of a file, from `offset`."""

    path: Path
    offset: int
    length: int

    def read(self, start: int) -> bytes:
        """The chunk that begins `start` bytes into the part. It blocks."""
        with self.path.open("rb") as file:
            file.seek(self.offset + start)
            if chunk := file.read(min(_CHUNK_BYTES, self.length - start)):
                return chunk
        raise EOFError


@implementer(IBodyProducer)
class StreamedBody:
    """A producer of a `FilePart`. Twisted's `FileBodyProducer` reads on the reactor's thread."""

    def __init__(self, part: FilePart) -> None:
        self._part = part
        self.length = part.length
        self._paused: Deferred[None] | None = None
        self._stopped = False

    def startProducing(self, consumer: IConsumer) -> Deferred[None]:
        done: Deferred[None] = Deferred(lambda _: self.stopProducing())
        # The interface has a stopped producer never fire.
        ensureDeferred(self._produce(consumer)).addBoth(
            lambda outcome: None if self._stopped else done.callback(outcome)
        )
        return done

    async def _produce(self, consumer: IConsumer) -> None:
        sent = 0
        while sent < self.length:
            chunk = await deferToThread(self._part.read, sent)
            if self._paused is not None:
                await self._paused
            if self._stopped:
                return
            consumer.write(chunk)
            sent += len(chunk)

    def pauseProducing(self) -> None:
        self._paused = self._paused or Deferred()

    def resumeProducing(self) -> None:
        paused, self._paused = self._paused, None
        if paused is not None:
            paused.callback(None)

    def stopProducing(self) -> None:
        self._stopped = True
        self.resumeProducing()
