"""The commands that make a backup and restore one."""

import os
import time
from argparse import Namespace
from typing import TYPE_CHECKING

from at_mcp.admin.wording import counted
from at_mcp.cli.commands.connections import grants_table
from at_mcp.cli.declaration import Report, check_tool_set, command, option, settings_for
from at_mcp.protocol.syntax import Json
from at_mcp.settings import absolute_path

if TYPE_CHECKING:
    from at_mcp.admin.backup.saving import Contents


@command(option("archive", metavar="FILE", type=absolute_path, help="a new file"))
def backup(options: Namespace) -> Report:
    """
    Save the accounts, grants and state in one private file. The daemon may be running.

    The file holds the app passwords, and is not encrypted.
    """
    # Imported here, so that other commands start without Twisted.
    from at_mcp.admin.backup.saving import save

    settings = settings_for(options)
    saved = save(options.archive, settings, check_tool_set, time.time())
    own = (settings.delivery_token_file, settings.delivery_secret_file)
    outside = sorted({str(each) for each in (*saved.token_files.values(), *own) if each})
    lines = [f"Saved {_summary(saved)} in {options.archive}. It holds passwords: keep it private."]
    if not saved.manifest.states:
        lines.append(f"There was no state to save in {settings.state_dir}.")
    lines.append(f"Not in it: {', '.join(['the settings', *outside])}.")
    return Report(_described(options, saved) | {"not_included": outside}, "\n".join(lines))


@command(option("archive", metavar="FILE", type=absolute_path, help="made by `backup`"))
def restore(options: Namespace) -> Report:
    """
    Restore a backup, where there are no accounts, grants or state yet.

    Every account is left paused. Its grants can do nothing, not even read, until `resume`.
    """
    from at_mcp.admin.backup.restoring import restore

    restored = restore(options.archive, settings_for(options), check_tool_set, time.time())
    missing = {
        name: str(path) for name, path in restored.token_files.items() if not os.path.isfile(path)
    }
    lines = [
        f"Restored {_summary(restored)}, as of {restored.manifest.made_at}.",
        grants_table(restored.grants),
        *(
            f"The grant {grant.id} was left out: there is no account named {grant.account}."
            for grant in restored.dropped
        ),
        *(
            f"{name}: its webhook's token file is missing. Put it at {path}, or name another "
            f"with: at-mcp delivery {name}"
            for name, path in missing.items()
        ),
        "Every account is paused: its grants can do nothing, and its webhook is sent nothing.",
        "What happened after the backup is not known here. Events handled since will come again,",
        "and repeating a post made since will post it twice. To go on:",
        "  1. Stop the installation that this came from, if it still runs.",
        "  2. Revoke again each grant that was revoked since: at-mcp revoke GRANT_ID",
        "  3. For each account: at-mcp resume NAME",
    ]
    if restored.manifest.has_stdio:
        lines.append("  4. For those that only at_mcp-stdio runs: at-mcp resume --stdio")
    data = _described(options, restored) | {
        "paused": [account.id for account in restored.accounts],
        "stdio_paused": restored.manifest.has_stdio,
        "dropped_grants": [grant.described() for grant in restored.dropped],
        "missing_token_files": missing,
    }
    return Report(data, "\n".join(lines))


def _summary(contents: "Contents") -> str:
    accounts, grants = len(contents.accounts), len(contents.grants)
    return f"{counted(accounts, 'account')} and {counted(grants, 'grant')}" + (
        ", with the state" if contents.manifest.states else ""
    )


def _described(options: Namespace, contents: "Contents") -> Json:
    return {
        "file": str(options.archive),
        "made_at": contents.manifest.made_at,
        "network": contents.manifest.network,
        "accounts": [account.described() for account in contents.accounts],
        "grants": [grant.described() for grant in contents.grants],
    }
