"""The command that shows and changes an account's limits."""

from argparse import Namespace

from at_mcp.admin import Backend
from at_mcp.cli.declaration import NAME, Report, command, option, settings_for, table, with_backend
from at_mcp.errors import SetupError
from at_mcp.limits import BUDGETS, KEYS, PRESETS, Limits, assignments
from at_mcp.protocol.syntax import Json

_OTHER_KEYS = ", ".join(key for key in KEYS if key not in (*BUDGETS, "messages"))


@command(
    NAME,
    option("--preset", choices=PRESETS, help="replace them all with this set"),
    option(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help=f"change one, after any preset: N/hour or N/day for {', '.join(BUDGETS)}; "
        f"a number or true for {_OTHER_KEYS}; reply or start for messages; off for any",
    ),
)
def limits(options: Namespace) -> Report:
    """
    Show or change what an account may do: its budgets, and the rules for its posts.

    A change holds from the next write. What has been spent stays spent.
    """
    try:
        changes = assignments(options.set)
    except ValueError as error:
        raise SetupError(f"{error} Nothing was saved.") from None

    async def work(backend: Backend) -> Report:
        data = await backend.ask(
            "limits", name=options.name, preset=options.preset, changes=changes
        )
        if options.preset or changes:
            when = "from now on" if backend.is_daemon else "when the daemon starts"
            note = f"Saved. They apply {when}."
        elif not data["limits"]:
            note = f"None is set. To begin: at-mcp limits {options.name} --preset careful"
        else:
            note = "" if data["own"] else "These come from AT_MCP_LIMITS."
        return Report(data, f"{_table(data)}\n{note}".rstrip())

    return with_backend(settings_for(options), work)


def _table(data: Json) -> str:
    rows, limits = [], Limits().changed(data["limits"])
    for key in KEYS:
        value, usage = limits.value(key), data["budgets"].get(key, {})
        rows.append(
            [
                key,
                "off" if value is False else str(value).lower(),
                usage.get("left"),
                usage.get("resets_at"),
            ]
        )
    return table(("LIMIT", "VALUE", "LEFT", "RESETS"), rows)
