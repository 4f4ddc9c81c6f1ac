"""Making a backup. It only reads, and asks nothing of the daemon, which therefore never waits."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import frozen

from at_mcp import __version__
from at_mcp.accounts.config import AccountConfig, Receiver, load_accounts
from at_mcp.accounts.grants import GrantFile, IssuedGrant
from at_mcp.admin.backup import archive
from at_mcp.admin.backup.archive import ACCOUNTS, GRANTS, Manifest, place_of
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import format_time
from at_mcp.settings import Settings
from at_mcp.store.database import STATE_FILE
from at_mcp.store.schema import copy_state
from at_mcp.util.files import editing, flush, private_directory, read_private

CheckTools = Callable[[str], object]


@frozen
class Contents:
    """What a backup holds."""

    manifest: Manifest
    accounts: list[AccountConfig]
    grants: list[IssuedGrant]

    @property
    def token_files(self) -> dict[str, Path]:
        """By account. They are the operator's own, and are not in the archive."""
        return {
            each.id: Path(each.delivery.token_file)
            for each in self.accounts
            if isinstance(each.delivery, Receiver)
        }


def save(path: Path, settings: Settings, check_tools: CheckTools, now: float) -> Contents:
    """`path` appears whole or not at all. This blocks: commands only."""
    if os.path.lexists(path):
        raise SetupError(f"{path} exists, and a backup overwrites nothing. Name a new file.")
    try:
        states = _states(settings.state_dir)
        if not settings.accounts_file.exists() and set(states) <= {STATE_FILE}:
            raise SetupError(
                f"There is no {settings.accounts_file}, so no backup was made. "
                "Run this with the daemon's settings."
            )
        with TemporaryDirectory(prefix=".at-mcp-backup-", dir=path.parent) as name:
            folder = Path(name)
            for member in states:
                copy = archive.create(folder / member)
                copy_state(place_of(member, settings), settings.network.name, copy)
            # After the slow part, so that a grant revoked meanwhile is not in the backup.
            with editing(settings.accounts_file), editing(settings.grants_file):
                accounts = load_accounts(settings.accounts_file)
                grants = GrantFile(settings.grants_file, check_tools).load()
                texts = {
                    each: read_private(place_of(each, settings)) for each in (ACCOUNTS, GRANTS)
                }
            files = {member: text for member, text in texts.items() if text is not None}
            for member, text in files.items():
                archive.create(folder / member).write_text(text, "utf-8")
            manifest = Manifest(
                version=archive.VERSION,
                made_by=__version__,
                made_at=format_time(now),
                network=settings.network.name,
                members=[*files, *states],
            )
            archive.pack(folder / "whole", manifest, folder)
            (folder / "whole").rename(path)
        flush(path.parent)
    except OSError as error:
        raise SetupError(f"Cannot make {path}: {error.strerror}.") from None
    return Contents(manifest, accounts, grants)


def _states(directory: Path) -> list[str]:
    if not directory.exists():
        return []
    private_directory(directory)
    found = [*directory.glob(STATE_FILE), *sorted(directory.glob(f"stdio/*/{STATE_FILE}"))]
    return list(filter(archive.is_state, (str(each.relative_to(directory)) for each in found)))
