"""Every command, and reading the arguments that choose one."""

import argparse
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from at_mcp import __version__
from at_mcp.cli.commands import (
    accounts,
    backups,
    connections,
    doctor,
    events,
    limits,
    serving,
    status,
    undoing,
)
from at_mcp.cli.declaration import Command
from at_mcp.settings import absolute_path
from at_mcp.util.escaping import defuse

COMMANDS = [
    each
    for module in (accounts, limits, connections, serving, status, undoing, events, backups, doctor)
    for each in vars(module).values()
    if isinstance(each, Command)
]


class Mistake(SystemExit):
    """A mistake in the arguments, which has been shown on standard error."""

    def __init__(self, message: str) -> None:
        super().__init__(2)
        self.message = message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        with suppress(SystemExit):
            super().error(message)
        raise Mistake(message)


def parse(arguments: Sequence[str], program: str) -> argparse.Namespace:
    """Raises `SystemExit` once it has shown help, the version or a mistake."""
    parser = _parser(program)
    options, unknown = parser.parse_known_args(arguments, argparse.Namespace(json=False, file=None))
    if unknown:
        # Only options are named: a stray value may be a password.
        flags = [each.partition("=")[0] for each in unknown if each.startswith("--")]
        parser.error(defuse(f"not understood: {' '.join(flags) or 'too many arguments'}"))
    return options


def _parser(program: str) -> argparse.ArgumentParser:
    # These are taken before the command's name or after it.
    anywhere = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    anywhere.add_argument("--json", action="store_true", help="print JSON, for scripts")
    anywhere.add_argument(
        "--file", metavar="PATH", type=absolute_path, help="use this accounts file"
    )
    parser = _Parser(
        program,
        description="A lasting Bluesky account for a locally run AI agent, over MCP.",
        epilog="To begin: add, then connection, then serve. Settings come from AT_MCP_* variables.",
        parents=[anywhere],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"at-mcp {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        words = inspect.getdoc(command.run) or ""
        own = commands.add_parser(
            command.name,
            help=words.partition("\n")[0],
            description=words,
            parents=[anywhere],
            # Otherwise `--password SECRET` would pass for --password-stdin.
            allow_abbrev=False,
        )
        own.set_defaults(command=command)
        for option in command.options:
            own.add_argument(*option.flags, **option.details)
    return parser
