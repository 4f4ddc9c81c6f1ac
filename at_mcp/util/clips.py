"""
Video files, read and cleaned off the reactor thread.

The work is in `remuxing`, which needs PyAV. That is an extra, and slow to import.
"""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import BinaryIO

from twisted.internet.defer import CancelledError, Deferred, DeferredSemaphore
from twisted.internet.threads import deferToThread
from twisted.python.failure import Failure

from at_mcp.util.containers import BadClip, Clip
from at_mcp.util.files import sync

__all__ = ["BadClip", "Clip", "can_read_clips", "clean_clip", "read_clip"]

# Pictures and name look-ups need the same threads. Reading does not queue behind cleaning.
_readers = DeferredSemaphore(1)
_cleaners = DeferredSemaphore(2)


def can_read_clips() -> bool:
    """Whether the `video` extra is installed."""
    return find_spec("av") is not None


async def read_clip(source: BinaryIO) -> Clip:
    """What a file's header and first frames say, whatever its name. Raises `BadClip`."""

    def read(stop: Event) -> Clip:
        from at_mcp.util.remuxing import describe

        return describe(source)

    return await _in_thread(_readers, read)


async def clean_clip(source: BinaryIO, target: Path) -> Clip:
    """
    Write a private copy with nothing but the picture and the sound, or leave none.

    Raises `BadClip`, or `OSError` if the disk fails.
    """

    def clean(stop: Event) -> Clip:
        from at_mcp.util.remuxing import copy

        with open(target, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            clip = copy(source, file, stop)
            file.flush()
            sync(file.fileno())
        return clip

    try:
        return await _in_thread(_cleaners, clean)
    except BaseException:
        target.unlink(missing_ok=True)
        raise


async def _in_thread(slots: DeferredSemaphore, work: Callable[[Event], Clip]) -> Clip:
    """Cancelling asks `work` to stop, and waits until it has let go of its files."""
    stop = Event()
    async with slots:
        outcome: Clip | Failure | None = None
        waiting: Deferred[None] = Deferred()

        def ended(result: Clip | Failure) -> None:
            nonlocal outcome
            outcome = result
            waiting.callback(None)

        deferToThread(work, stop).addBoth(ended)
        while outcome is None:
            try:
                await waiting
            except CancelledError:
                stop.set()
                waiting = Deferred()
    if stop.is_set():
        raise CancelledError
    if isinstance(outcome, Failure):
        outcome.raiseException()
    return outcome
