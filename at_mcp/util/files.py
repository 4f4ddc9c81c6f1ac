"""Files that hold secrets: private, replaced whole, and edited by one process at a time."""

import fcntl
import json
import os
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from at_mcp.errors import SetupCode, SetupError
from at_mcp.util.escaping import excerpt

_EDIT_WAIT_SECONDS = 5
_MAX_SECRET_BYTES = 16 * 1024
VERSION = 1


def read_secret(path: Path) -> str:
    """A small file's text, such as a receiver's token."""
    # A pipe with no writer would otherwise stop the reactor.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, _MAX_SECRET_BYTES).decode("utf-8-sig")
    finally:
        os.close(descriptor)


def check_private(path: Path, mode: int = 0o600) -> os.stat_result | None:
    """The file's status, or None if it is absent. Refuses one that others could reach."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    if stat.S_ISLNK(status.st_mode):
        raise SetupError(f"{path} is a symbolic link. Put the real thing there.", "config_insecure")
    # Else we would advise a chmod that locks the operator out of a directory.
    kind, is_kind = ("directory", stat.S_ISDIR) if mode & stat.S_IXUSR else ("file", stat.S_ISREG)
    if not is_kind(status.st_mode):
        raise SetupError(f"{path} must be a {kind}.")
    if stat.S_IMODE(status.st_mode) != mode:
        raise SetupError(f"{path} must be private. Run: chmod {mode:o} {path}", "config_insecure")
    return status


def version_of(path: Path) -> object:
    """A value that changes when a private file does."""
    status = check_private(path)
    return status and (status.st_ino, status.st_size, status.st_ctime_ns)


def _check_ours(path: Path) -> None:
    """What root wrote there under sudo, the daemon's own user could not read."""
    place = path if path.exists() else path.parent
    if not place.exists():
        return
    status = place.stat()
    if status.st_uid != os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise SetupError(f"{place} belongs to user {status.st_uid}. Run this as that user.")


def private_directory(path: Path) -> None:
    """Make `path`, or take over an empty directory, for its owner alone."""
    try:
        _check_ours(path)
        for missing in reversed([each for each in (path, *path.parents) if not each.exists()]):
            missing.mkdir(0o700, exist_ok=True)
        if not path.is_symlink() and not any(path.iterdir()):
            path.chmod(0o700)
    except OSError as error:
        raise SetupError(f"Cannot use {path}: {error.strerror}.") from None
    check_private(path, 0o700)


def read_private(path: Path) -> str | None:
    if check_private(path) is None:
        return None
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. It was left as it is.") from None


def write_private(path: Path, text: str) -> None:
    """Replace the file so that a crash leaves either the old contents or the new."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            sync(file.fileno())
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    flush(path.parent)


def flush(path: Path) -> None:
    """Wait until a file's contents, or a directory's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def sync(descriptor: int) -> None:
    """As `flush`, for a file that is open."""
    # On macOS a plain fsync leaves the data in the drive's cache. Some disks allow nothing more.
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full)
            return
    os.fsync(descriptor)


@contextmanager
def editing(path: Path) -> Iterator[None]:
    """Hold the file's lock for one read, change and write. This blocks: commands only."""
    try:
        _check_ours(path)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(f"{path}.lock", timeout=_EDIT_WAIT_SECONDS, mode=0o600):
            yield
    except Timeout:
        raise SetupError(f"Another command is changing {path}. Try again.", "config_busy") from None
    except OSError as error:
        raise SetupError(f"Cannot change {path}: {error.strerror}.") from None


def damaged(path: Path, problem: object, code: SetupCode = "failed") -> SetupError:
    return SetupError(f"{path} is not valid: {problem}. It was left as it is.", code)


def read_entries(path: Path, key: str) -> list[dict[str, Any]]:
    """The objects in `{"version": 1, key: [...]}`. A missing file holds none."""
    text = read_private(path)
    if text is None:
        return []
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    match document:
        case {"version": int(version)} if version != VERSION:
            raise damaged(path, f"its version is {version}, and only {VERSION} is known")
        case {"version": int(), **rest} if rest.keys() == {key}:
            entries = rest[key]
            if isinstance(entries, list) and all(isinstance(each, dict) for each in entries):
                return entries
    raise damaged(path, f'it must hold "version": {VERSION} and a list of "{key}", and no more')


def check_keys(entry: dict[str, Any], known: Iterable[str]) -> None:
    """Raises `ValueError` for any other key, which may be a misspelling."""
    for key in entry.keys() - known:
        raise ValueError(f"{excerpt(key)} is not a known key")


def write_entries(path: Path, key: str, entries: list[dict[str, Any]]) -> None:
    # Asked to indent, `json` works in Python, at several times the time and memory.
    text = json.dumps({"version": VERSION, key: entries})
    # With half a surrogate pair in it, it stays on one line.
    with suppress(msgspec.DecodeError):
        text = msgspec.json.format(text)
    write_private(path, text + "\n")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{excerpt(name)} appears twice in one object")
    return found
