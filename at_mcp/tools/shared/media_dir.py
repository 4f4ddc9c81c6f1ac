"""The media directory: the one place from which a caller may name a file."""

import os
import stat
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from at_mcp.errors import CallError, Code, invalid
from at_mcp.util.escaping import MAX_ECHOED, excerpt


def open_media(media_dir: Path | None, path: str, argument: str, otherwise: str = "") -> BinaryIO:
    """
    A regular file inside `media_dir`, or a refusal that names `argument`. It blocks.

    A relative `path` is taken from the directory. The caller closes the file.
    `otherwise` is a sentence on how to do without a directory.
    """
    if media_dir is None:
        problem, code = "cannot be read: no media directory is set", Code.media_dir_unset
        raise invalid(argument, problem, code, f"{code.advice} {otherwise}".strip())
    try:
        return _regular_file(Path(os.path.realpath(media_dir)), path)
    except (OSError, ValueError):
        # One answer for every cause, so that it tells nothing of files elsewhere.
        reason = f"{argument} is not a readable file in the media directory: {excerpt(path)}."
        advice = f"Put the file in {media_dir}, and give its path from there."
        raise CallError(
            Code.media_path_refused,
            reason,
            advice=advice,
            argument=argument,
            path=path[:MAX_ECHOED],
        ) from None


def _regular_file(root: Path, path: str) -> BinaryIO:
    inside = Path(os.path.realpath(root / path)).relative_to(root)
    with ExitStack() as opened:
        # Step by step, so that a link put there since is not followed. A pipe must not block.
        descriptor = None
        for name in (str(root), *inside.parts):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(name, flags, dir_fd=descriptor)
            opened.callback(os.close, descriptor)
        if descriptor is None or not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise ValueError("not a regular file")
        return open(os.dup(descriptor), "rb")
