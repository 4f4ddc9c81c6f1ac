"""Showing and changing an account's limits, for the `limits` command and the console."""

from collections.abc import Mapping

from attrs import asdict, evolve

from at_mcp.accounts.config import AccountConfig, editing_accounts
from at_mcp.accounts.runtime import Runtime
from at_mcp.errors import SetupError
from at_mcp.limits import preset_named
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Settings
from at_mcp.store.budgets import Budgets
from at_mcp.util.escaping import excerpt


def save_limits(
    settings: Settings,
    name: str,
    preset: str | None,
    changes: Mapping[str, object],
    known: Mapping[str, AccountConfig],
) -> None:
    """Make `changes` to the preset, or else to what applies now. It blocks on the accounts file."""
    with editing_accounts(settings.accounts_file, known) as accounts:
        if (account := accounts.get(name)) is None:
            raise SetupError(f"No account is named {excerpt(name)}.", "not_found")
        try:
            base = account.limits_under(settings) if preset is None else preset_named(preset)
            accounts[name] = evolve(account, limits=base.changed(changes))
        except ValueError as error:
            raise SetupError(f"{error} Nothing was saved.") from None


async def limits_of(runtime: Runtime, accounts: list[AccountConfig]) -> dict[str, Json]:
    """By DID, the limits that apply and what is left of each budget."""
    limits = {account.did: account.limits_under(runtime.settings) for account in accounts}
    usages = await Budgets(runtime.database).usages(limits, runtime.clock.seconds())
    return {
        did: {
            "limits": limits[did].given(),
            "budgets": {key: asdict(each) for key, each in usage.items()},
        }
        for did, usage in usages.items()
    }
