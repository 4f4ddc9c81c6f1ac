"""Progress on a terminal: following a video's upload to its end, and a checkup's steps."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from at_mcp.protocol.syntax import Json

_CELLS = 30
_CLEAR_LINE = "\r\x1b[K"


async def follow_upload(
    call: Callable[[Any], Awaitable[Json]], arguments: Json, terminal: TextIO | None
) -> Json:
    """The last result of `call`, which is `upload_video`. The bar is gone by then."""

    def show(line: str) -> None:
        if terminal:
            print(_CLEAR_LINE + line, end="", file=terminal, flush=True)

    pace = {"wait_seconds": 1} if terminal else {}
    try:
        while True:
            result = await call(arguments | pace)
            job = result.get("structuredContent") or {}
            if result["isError"] or job.get("state") != "working":
                return result
            if terminal:
                show(bar(job.get("stage") or "waiting", job["progress"], _columns(terminal)))
            arguments = {"id": job["id"]}
    finally:
        show("")


@contextmanager
def show_step(stream: TextIO, step: str, done: int, total: int) -> Iterator[None]:
    """A bar while the step runs, or a line where there is no terminal to draw over."""
    if not stream.isatty():
        print(f"{done + 1}/{total} {step}", file=stream, flush=True)
        yield
        return
    print(bar(f"{step:28}", 100 * done // total, _columns(stream)), end="", file=stream, flush=True)
    try:
        yield
    finally:
        print(_CLEAR_LINE, end="", file=stream, flush=True)


def bar(stage: str, percent: int, columns: int) -> str:
    """It is narrower than `columns`, since a line that wraps cannot be drawn over."""
    words = f"{percent:3}% {stage:10}"
    cells = min(_CELLS, columns - len(words) - len("[]  "))
    done = cells * percent // 100
    return f"[{'#' * done:-<{cells}}] {words}" if cells > 0 else words[: columns - 1]


def _columns(terminal: TextIO) -> int:
    with suppress(OSError):
        return os.get_terminal_size(terminal.fileno()).columns or 80
    return 80
