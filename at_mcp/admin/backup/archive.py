"""A backup's format: a zip file of a manifest and the files that it lists."""

import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
from attrs import frozen

from at_mcp.errors import SetupError
from at_mcp.settings import Settings
from at_mcp.store.database import STATE_FILE
from at_mcp.util.escaping import excerpt
from at_mcp.util.files import flush

VERSION = 1
ACCOUNTS, GRANTS = "accounts.json", "grants.json"
_MANIFEST = "at-mcp-backup.json"
_STATE = re.compile(rf"(stdio/[0-9a-f]{{64}}/)?{re.escape(STATE_FILE)}")
# A spoilt header may seem to ask for a password or another compression: a `RuntimeError`.
_DAMAGE = (BadZipFile, zlib.error, LZMAError, EOFError, ValueError, RuntimeError)


@frozen
class _Versioned:
    """All that a manifest of any version is sure to have."""

    version: int


@frozen
class Manifest(_Versioned):
    """What a backup says of itself. `made_by` is at-mcp's version."""

    made_by: str
    made_at: str
    network: str
    members: list[str]

    @property
    def states(self) -> list[str]:
        return [name for name in self.members if is_state(name)]

    @property
    def has_stdio(self) -> bool:
        return any(name != STATE_FILE for name in self.states)


def is_state(member: str) -> bool:
    return _STATE.fullmatch(member) is not None


def place_of(member: str, settings: Settings) -> Path:
    """Where an installation keeps a member. No path is in the archive, so it can move."""
    files = {ACCOUNTS: settings.accounts_file, GRANTS: settings.grants_file}
    return files.get(member, settings.state_dir / member)


def create(path: Path) -> Path:
    """An empty private file, in a folder made for it if need be."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir(0o700)
    path.touch(0o600, exist_ok=False)
    return path


def pack(path: Path, manifest: Manifest, folder: Path) -> None:
    with ZipFile(create(path), "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest))
        for member in manifest.members:
            archive.write(folder / member, member)
    flush(path)


class Unusable(SetupError):
    """An archive that cannot be restored. `problem` continues a sentence that names it."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} {problem}. Nothing was restored.")


def newer(path: Path) -> Unusable:
    return Unusable(path, "was made by a newer at-mcp, so upgrade first")


def read_manifest(path: Path) -> Manifest:
    with _opened(path) as archive:
        if _MANIFEST not in archive.namelist():
            raise Unusable(path, "is not a backup of at-mcp")
        text = archive.read(_MANIFEST)
        if msgspec.json.decode(text, type=_Versioned).version > VERSION:
            raise newer(path)
        manifest = msgspec.json.decode(text, type=Manifest)
        if sorted(archive.namelist()) != sorted({_MANIFEST, *manifest.members}):
            raise ValueError("its files are not those that it lists")
        for member in manifest.members:
            if member not in (ACCOUNTS, GRANTS) and not is_state(member):
                raise ValueError(f"{excerpt(member)} has no place in a backup")
        # Read through once, so that a fault in unpacking is the disk's and not the archive's.
        if failed := archive.testzip():
            raise ValueError(f"{excerpt(failed)} fails its checksum")
    return manifest


def unpack(path: Path, manifest: Manifest, folder: Path) -> None:
    with ZipFile(path) as archive:
        for member in manifest.members:
            with archive.open(member) as source, create(folder / member).open("wb") as copy:
                shutil.copyfileobj(source, copy)


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise Unusable(path, f"cannot be read: {error.strerror}") from None
    try:
        with file, ZipFile(file) as archive:
            yield archive
    except (*_DAMAGE, OSError, msgspec.DecodeError) as error:
        raise Unusable(path, f"is damaged, or is not a backup of at-mcp ({error})") from None
