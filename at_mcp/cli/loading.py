"""Fitting a process for serving: its garbage collector, and its limit on open files."""

import gc
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# A page of posts is thousands of objects, all freed by their counts. Python's 700 would have
# each page walked several times in its short life.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# A call that waits holds two, and macOS starts a process with 256. It allows this many.
_OPEN_FILES = 10_240
# After each system call the reactor waits this long for a thread that is reading a picture.
_THREAD_SWITCH_SECONDS = 0.001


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
