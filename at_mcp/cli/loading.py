"""Setting the garbage collector for a process that serves."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# A page of posts is thousands of objects, all freed by their counts. Python's 700 would have
# each page walked several times in its short life.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


@contextmanager
def loading() -> Iterator[None]:
    """
    What is made within lasts as long as the process, so no collection need ever walk it.

    That saves a fifth of the time to start, and later a long pause at each full collection.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
