"""Restoring a backup: unpacked and checked aside, then put in place, with nothing overwritten."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import frozen

from at_mcp import __version__
from at_mcp.accounts.config import load_accounts
from at_mcp.accounts.grants import GrantFile, IssuedGrant
from at_mcp.admin.backup import archive
from at_mcp.admin.backup.archive import ACCOUNTS, GRANTS, Manifest, Unusable, place_of
from at_mcp.admin.backup.saving import CheckTools, Contents
from at_mcp.errors import SetupError
from at_mcp.settings import Settings
from at_mcp.store.database import STATE_FILE
from at_mcp.store.locks import COMMAND, StateLock
from at_mcp.store.oversight import StdioPause
from at_mcp.store.restoring import NewerState, is_unused, prepare_state
from at_mcp.store.schema import open_state
from at_mcp.util.escaping import excerpt
from at_mcp.util.files import editing, flush, private_directory, write_private


@frozen
class Restored(Contents):
    """What was restored. `dropped` are the grants that named no account."""

    dropped: list[IssuedGrant]


def restore(path: Path, settings: Settings, check_tools: CheckTools, now: float) -> Restored:
    """All or nothing. This blocks: commands only."""
    manifest = archive.read_manifest(path)
    if manifest.network != settings.network.name:
        theirs, ours = excerpt(manifest.network), excerpt(settings.network.name)
        raise Unusable(path, f"is of the network {theirs}, but AT_MCP_NETWORK gives {ours}")
    states = sorted({STATE_FILE, *manifest.states})
    _refuse_overwriting(settings, states)
    private_directory(settings.state_dir)
    try:
        with ExitStack() as held:
            # In the state directory, since a file moves at once only within its own disk.
            aside = TemporaryDirectory(prefix=".restoring-", dir=settings.state_dir)
            folder = Path(held.enter_context(aside))
            archive.unpack(path, manifest, folder)
            restored = _prepare(path, manifest, folder, settings, check_tools, now)
            lock = StateLock(settings.state_dir)
            held.callback(lock.release)
            lock.acquire(COMMAND)
            held.enter_context(editing(settings.accounts_file))
            held.enter_context(editing(settings.grants_file))
            _refuse_overwriting(settings, states)
            _put_in_place(folder, settings, manifest, states)
    except OSError as error:
        problem = f"cannot be unpacked in {settings.state_dir}: {error.strerror}"
        raise Unusable(path, problem) from None
    return restored


def _refuse_overwriting(settings: Settings, states: list[str]) -> None:
    # SQLite would take a log that was left behind for the new state's own.
    members = [ACCOUNTS, GRANTS, *states, *(f"{each}-wal" for each in states)]
    if is_unused(place_of(STATE_FILE, settings)):
        members.remove(STATE_FILE)
    places = [place_of(member, settings) for member in members]
    if taken := [str(place) for place in places if os.path.lexists(place)]:
        raise SetupError(
            f"Nothing was restored, since it would overwrite {', '.join(taken)}. Stop the daemon "
            "and move those away, or choose another AT_MCP_ACCOUNTS_FILE and AT_MCP_STATE_DIR."
        )


def _prepare(
    path: Path,
    manifest: Manifest,
    folder: Path,
    settings: Settings,
    check_tools: CheckTools,
    now: float,
) -> Restored:
    try:
        accounts = load_accounts(folder / ACCOUNTS)
        names = {account.id for account in accounts}
        with GrantFile(folder / GRANTS, check_tools).editing() as grants:
            # No pause would hold these, and they would work for the next account of that name.
            dropped = [grant for grant in grants if grant.account not in names]
            grants[:] = [grant for grant in grants if grant.account in names]
        if STATE_FILE not in manifest.states:
            open_state(folder / STATE_FILE, manifest.network).close()
        for member in {STATE_FILE, *manifest.states}:
            paused = [account.did for account in accounts] if member == STATE_FILE else []
            prepare_state(folder / member, manifest.network, settings.accounts_file, paused, now)
    except NewerState:
        raise archive.newer(path) from None
    except (ValueError, SetupError) as error:
        problem = str(error).replace(f"{folder}/", "").removesuffix(" It was left as it is.")
        if manifest.made_by != __version__:
            problem = f"at-mcp {excerpt(manifest.made_by)} made it, and here {problem}"
        raise Unusable(path, f"cannot be used: {problem.removesuffix('.')}") from None
    return Restored(manifest, accounts, grants, dropped)


def _put_in_place(folder: Path, settings: Settings, manifest: Manifest, states: list[str]) -> None:
    """The pauses go first and the accounts last, so that even after a crash no grant works."""
    with ExitStack() as on_failure:
        pause = StdioPause(settings.state_dir)
        if manifest.has_stdio and pause.since is None:
            on_failure.callback(pause.lift)
            pause.impose()
        for member in [*states, GRANTS, ACCOUNTS]:
            source, place = folder / member, place_of(member, settings)
            on_failure.callback(_remove, place)
            if member in states:
                private_directory(place.parent)
                flush(source)
                source.rename(place)
                flush(place.parent)
            elif source.exists():
                write_private(place, source.read_text("utf-8"))
        on_failure.pop_all()


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.unlink()
