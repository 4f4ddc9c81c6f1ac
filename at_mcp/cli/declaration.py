"""What commands are made of. Each is declared once, on its function: the docstring is its help."""

import argparse
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve, frozen

from at_mcp.accounts.config import AccountConfig, account_name, load_accounts
from at_mcp.accounts.grants import GrantFile
from at_mcp.admin import Backend
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json, format_time, parse_past
from at_mcp.settings import Settings, read_settings

if TYPE_CHECKING:
    from at_mcp.toolkit.catalogue import Catalogue

T = TypeVar("T")
NO_DAEMON = "The daemon is not running. Start it with: at-mcp serve"


@frozen
class Report:
    """
    What a command has to say.

    `data` is for scripts and `text` for people. With a `problem`, the command has failed.
    """

    data: Json
    text: str
    problem: str | None = None
    # A call's error code, and a `SetupError`'s.
    code: str = "failed"
    cause: str | None = None


@frozen
class Option:
    """One argument of a command, as `argparse` takes it."""

    flags: tuple[str, ...]
    details: Json


@frozen
class Command:
    """A command: the function that runs it, which gives its name and help, and its options."""

    run: Callable[[argparse.Namespace], Report | None]
    options: Sequence[Option]

    @property
    def name(self) -> str:
        return self.run.__name__.strip("_").replace("_", "-")


def command(*options: Option) -> Callable[[Callable[[argparse.Namespace], Report | None]], Command]:
    return lambda run: Command(run, options)


def option(*flags: str, help: str, **details: Any) -> Option:
    if parse := details.get("type"):
        details["type"] = _explained(parse)
    if choices := details.get("choices"):
        details.setdefault("type", lambda text: text.strip().lower())
        details["choices"] = list(choices)
    return Option(flags, {"help": help, **details})


def _explained(parse: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return parse(text.strip())
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def past_time(text: str) -> float:
    try:
        format_time(moment := parse_past(text, time.time()))
    except (ValueError, OverflowError):
        raise ValueError("must be an age such as 24h or 7d, or a time such as 2026-01-31") from None
    return moment


NAME = option("name", metavar="NAME", type=account_name, help="the account's name here")


def settings_for(options: argparse.Namespace) -> Settings:
    settings = read_settings()
    if options.file is None:
        return settings
    sources = {**settings.sources, "AT_MCP_ACCOUNTS_FILE": "--file"}
    return evolve(settings, accounts_file=options.file, sources=sources)


def find(accounts: dict[str, AccountConfig], name: str) -> AccountConfig:
    if name not in accounts:
        known = f"There is: {', '.join(list(accounts)[:20])}." if accounts else "There are none."
        raise SetupError(f"No account is named {name}. {known}", "not_found")
    return accounts[name]


def saved(settings: Settings) -> dict[str, AccountConfig]:
    return {account.id: account for account in load_accounts(settings.accounts_file)}


def catalogue() -> "Catalogue":
    # Imported here: the tools take far longer to load than a command on files takes to run.
    from at_mcp.service import CATALOGUE

    return CATALOGUE


def check_tool_set(names: str) -> None:
    catalogue().tool_set(names)


def grant_file(settings: Settings) -> GrantFile:
    return GrantFile(settings.grants_file, check_tool_set)


def with_backend(
    settings: Settings, work: Callable[[Backend], Awaitable[T]], anonymous: bool = False
) -> T:
    # Imported here, so that help and the commands that need only files start without Twisted.
    from twisted.logger import LogLevel

    from at_mcp.cli.backend import reach
    from at_mcp.cli.process import begin_logging, run

    begin_logging(LogLevel.critical, anonymous)
    return run(lambda reactor: reach(reactor, settings, work))


def standard_input() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace") if sys.stdin else ""


def table(headings: Sequence[str], rows: Sequence[Sequence[object]], empty: str = "") -> str:
    if not rows:
        return empty
    cells = [list(headings)] + [
        ["-" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
