"""A command is declared once, on its function: the docstring is its help."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from attrs import frozen

from at_mcp.accounts.config import account_name
from at_mcp.syntax import Json

T = TypeVar("T")


@frozen
class Report:
    """`data` is for scripts and `text` for people. With a `problem`, the command has failed."""

    data: Json
    text: str
    problem: str | None = None
    code: str = "failed"


@frozen
class Option:
    flags: tuple[str, ...]
    details: Json


@frozen
class Command:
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


NAME = option("name", metavar="NAME", type=account_name, help="the account's name here")
