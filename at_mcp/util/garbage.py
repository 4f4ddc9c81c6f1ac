"""Keeping the garbage collector's pauses short in a process with thousands of accounts."""

import ctypes
import gc
import sys
from contextlib import suppress

from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime
from twisted.internet.task import LoopingCall

_YOUNG_SECONDS = 0.25
_FULL_SECONDS = 600
_NEVER = 2**30
_M_MMAP_THRESHOLD, _LARGE_BYTES = -3, 512 * 1024


class GarbageSchedule(Service):
    """
    The service that collects garbage by the clock, from the first `settle` on.

    Python collects when more objects have been made than freed. Thousands of accounts replace
    theirs without adding any, so minutes of them would be walked in one pause.
    """

    name = "garbage"

    def __init__(self, clock: IReactorTime) -> None:
        self._loop = LoopingCall(self._collect)
        self._loop.clock = clock
        self._thresholds = gc.get_threshold()
        self._rounds = 0

    def settle(self) -> None:
        """What is alive now will last, so no later collection need walk it."""
        gc.collect()
        gc.freeze()
        if self.running and not self._loop.running:
            self._thresholds = gc.get_threshold()
            gc.set_threshold(*self._thresholds[:2], _NEVER)
            _give_back_large_buffers()
            self._loop.start(_YOUNG_SECONDS, now=False)

    def stopService(self) -> None:
        super().stopService()
        if self._loop.running:
            self._loop.stop()
            gc.set_threshold(*self._thresholds)

    def _collect(self) -> None:
        self._rounds += 1
        gc.collect(1 if self._rounds % (_FULL_SECONDS / _YOUNG_SECONDS) else 2)


def _give_back_large_buffers() -> None:
    """Otherwise glibc keeps, for each thread, the megabytes of the longest page it has built."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
