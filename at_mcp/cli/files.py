"""The installation's files, as a command finds them."""

import argparse

from attrs import evolve

from at_mcp.accounts.config import Account, load_accounts
from at_mcp.accounts.grants import GrantFile
from at_mcp.errors import SetupError
from at_mcp.settings import Settings, read_settings


def settings_for(options: argparse.Namespace) -> Settings:
    settings = read_settings()
    if options.file is None:
        return settings
    sources = {**settings.sources, "AT_MCP_ACCOUNTS_FILE": "--file"}
    return evolve(settings, accounts_file=options.file, sources=sources)


def find(accounts: dict[str, Account], name: str) -> Account:
    if name not in accounts:
        known = f"There is: {', '.join(list(accounts)[:20])}." if accounts else "There are none."
        raise SetupError(f"No account is named {name}. {known}")
    return accounts[name]


def saved(settings: Settings) -> dict[str, Account]:
    return {account.id: account for account in load_accounts(settings.accounts_file)}


def check_tool_set(names: str) -> None:
    # Imported here: the tools take far longer to load than a command on files takes to run.
    from at_mcp.tools.catalogue import tool_set

    tool_set(names)


def grant_file(settings: Settings) -> GrantFile:
    return GrantFile(settings.grants_file, check_tool_set)
