"""Keeping two processes from owning one state directory, or one account."""

import fcntl
import hashlib
import os
import time
from contextlib import ExitStack
from pathlib import Path

from attrs import define, field
from filelock import FileLock, Timeout

from at_mcp.errors import SetupError
from at_mcp.util.escaping import defuse
from at_mcp.util.files import write_private

# A command holds the state only for a moment, so others wait for it.
COMMAND = "an at-mcp command"
PATIENCE_SECONDS = 25
# Long enough for a new holder to have named itself.
_SETTLING_SECONDS = 0.25


class StateInUse(SetupError):
    """Another process owns the state directory."""


class StateLock:
    """Ownership of a state directory. It ends with the process, however that ends."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._held = ExitStack()
        self._holder = directory / "state.holder"

    def acquire(self, program: str) -> None:
        """Blocks while a command holds it, unless `program` is one: those wait for themselves."""
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        while not self._take(0 if program == COMMAND else _SETTLING_SECONDS):
            holder = self._holder.read_text("utf-8") if self._holder.exists() else "another process"
            waits = program != COMMAND and holder.startswith(COMMAND)
            if not waits or time.monotonic() > give_up_at:
                raise StateInUse(f"{self._directory} is in use by {defuse(holder)}.")
        write_private(self._holder, f"{program} (process {os.getpid()})")

    def _take(self, seconds: float) -> bool:
        try:
            # Made anew each time: one from before twistd forked would be its parent's.
            self._held.enter_context(FileLock(self._directory / "state.lock", seconds, 0o600))
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._held.close()


@define
class AccountLocks:
    """
    Which accounts this process runs, among all that share a state directory.

    Each is one locked byte of one file, so a thousand accounts cost one descriptor.
    """

    _path: Path
    _descriptor: int | None = field(default=None, init=False)

    def acquire(self, did: str) -> bool:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _offset(did))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self, did: str) -> None:
        if self._descriptor is not None:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _offset(did))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _offset(did: str) -> int:
    return int.from_bytes(hashlib.sha256(did.encode()).digest()[:7])
