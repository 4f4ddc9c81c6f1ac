"""
An account's limits: the operator's policy on its conduct, as one value.

A key is a field of `Limits`. Its parsing, its place in the accounts file and how it is shown all
follow from that field. What spends a budget is in `accounts/spending.py`.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self, get_args

from attrs import evolve, field, fields_dict, frozen

from at_mcp.util.escaping import excerpt

MessageMode = Literal["off", "reply", "start"]
_PERIODS = {"hour": 3600, "day": 86400}
_BUDGET = re.compile(r"([0-9]{1,9}) ?(?:/|per|an?) ?(h|hr|hour|d|day)")
_ON, _OFF = ("true", "on", "yes", "1"), ("false", "off", "no", "none")


@frozen
class Budget:
    """How many of one kind of action an account may take in an hour or a day."""

    limit: int
    period: str

    @property
    def window_seconds(self) -> int:
        return _PERIODS[self.period]

    def __str__(self) -> str:
        return f"{self.limit}/{self.period}"


def _budget(text: str) -> Budget:
    if not (match := _BUDGET.fullmatch(text)):
        raise ValueError("must be N/hour, N/day or off")
    return Budget(int(match[1]), "hour" if match[2].startswith("h") else "day")


def _daily(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?: ?/ ?day)?", text)):
        raise ValueError("must be a whole number, which is for a day, or off")
    return int(match[1])


def _switch(text: str) -> bool:
    if text not in (*_ON, "0"):
        raise ValueError("must be true or false")
    return text in _ON


def _mode(text: str) -> str:
    if text not in get_args(MessageMode):
        raise ValueError("must be off, reply or start")
    return text


def _key(parse: Callable[[str], object], meaning: str, default: Budget | None = None) -> Any:
    off = False if parse is _switch else "off" if parse is _mode else None
    return field(default=default or off, metadata={"parse": parse, "meaning": meaning, "off": off})


@frozen(kw_only=True)
class Limits:
    """What an account may do. A budget that is off has no bound, and one of 0 allows none."""

    likes: Budget | None = _key(_budget, "Likes.")
    follows: Budget | None = _key(_budget, "Follows.")
    deletes: Budget | None = _key(_budget, "Posts, lists and other things deleted.")
    reports: Budget | None = _key(_budget, "Reports to moderators.")
    profile_edits: Budget | None = _key(_budget, "Edits of the profile, its pin or its status.")
    list_additions: Budget | None = _key(_budget, "Accounts put on lists and starter packs.")
    addressed_only: bool = _key(
        _switch,
        "Reply to or quote only the account's own posts, those that address it, and followers'. "
        "Mention only followers and the author being answered.",
    )
    replies_per_thread: int | None = _key(
        _daily,
        "The most posts in a day in a thread where another account has posted, "
        "and the most messages in a conversation.",
    )
    require_alt: bool = _key(_switch, "No picture or video without alt text.")
    messages: MessageMode = _key(
        _mode,
        "Direct messages: off, reply (only where the other side has written) or start. "
        "A grant also needs --messages.",
    )
    messages_sent: Budget | None = _key(_budget, "Direct messages sent.", Budget(30, "hour"))
    conversations_started: Budget | None = _key(
        _budget, "Conversations in which the account writes first.", Budget(5, "day")
    )

    @property
    def budgets(self) -> dict[str, Budget]:
        """Those that are set. While messages are off, theirs have nothing to count."""
        keys = [key for key in BUDGETS if self.messages != "off" or key not in MESSAGE_KEYS]
        return {key: each for key in keys if (each := getattr(self, key))}

    def value(self, key: str) -> str | int | bool:
        """As JSON that `changed` takes."""
        value: Budget | str | int | None = getattr(self, key)
        return "off" if value is None else str(value) if isinstance(value, Budget) else value

    def given(self) -> dict[str, str | int | bool]:
        """The `value` of each key that is not at its default."""
        return {key: self.value(key) for key in KEYS if getattr(self, key) != KEYS[key].default}

    def changed(self, changes: Mapping[str, object]) -> Self:
        """Each value is text, JSON or None, which is off. Raises `ValueError`."""
        return evolve(self, **dict(_parsed(key, value) for key, value in changes.items()))

    def within(self, other: "Limits") -> Self:
        """The limits that allow nothing which either of these forbids."""
        stricter = {key: _stricter(getattr(self, key), getattr(other, key)) for key in KEYS}
        return evolve(self, **stricter)

    def __str__(self) -> str:
        """As `parse_limits` takes it."""
        pairs = (f"{key}={str(value).lower()}" for key, value in self.given().items())
        return ",".join(pairs) or "none"


KEYS = fields_dict(Limits)
BUDGETS = tuple(key for key, each in KEYS.items() if each.metadata["parse"] is _budget)
MESSAGE_KEYS = ("messages", "messages_sent", "conversations_started")
PRESETS = {
    "careful": Limits(
        likes=Budget(30, "day"),
        follows=Budget(10, "day"),
        deletes=Budget(10, "day"),
        reports=Budget(3, "day"),
        profile_edits=Budget(3, "day"),
        list_additions=Budget(20, "day"),
        addressed_only=True,
        replies_per_thread=5,
        require_alt=True,
    ),
    "none": Limits(),
}


def _stricter(one: Any, other: Any) -> Any:
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, Budget):
        period = max(one.period, other.period, key=_PERIODS.__getitem__)
        return Budget(min(one.limit, other.limit), period)
    if isinstance(one, str):
        return min(one, other, key=get_args(MessageMode).index)
    return (one or other) if isinstance(one, bool) else min(one, other)


def _parsed(given: str, value: object) -> tuple[str, Any]:
    if (key := str(given).strip().lower().replace("-", "_")) not in KEYS:
        near = difflib.get_close_matches(key, KEYS, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The limits are {', '.join(KEYS)}."
        raise ValueError(f"{excerpt(str(given))} is not a limit. {hint}")
    if (text := " ".join(str(value).lower().split())) in _OFF:
        return key, KEYS[key].metadata["off"]
    try:
        return key, KEYS[key].metadata["parse"](text)
    except ValueError as error:
        raise ValueError(f"{key} {error}, not {excerpt(str(value))}.") from None


def preset_named(name: str) -> Limits:
    if (found := PRESETS.get(name.strip().lower())) is None:
        raise ValueError(f"{excerpt(name)} is not a preset. They are {' and '.join(PRESETS)}.")
    return found


def assignments(texts: Iterable[str]) -> dict[str, str]:
    """The changes in texts such as `likes=10/hour`. One may hold several, between commas."""
    changes = {}
    for text in (part for each in texts for part in re.split(r"[,\n]", each) if part.strip()):
        key, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{excerpt(text.strip())} is not KEY=VALUE, such as likes=10/hour.")
        changes[key.strip()] = value.strip()
    return changes


def parse_limits(text: str) -> Limits:
    """A preset, changes, or both, as in `careful,likes=10/hour`. Raises `ValueError`."""
    first, _, rest = text.partition(",")
    if "=" in first:
        return Limits().changed(assignments([text]))
    return preset_named(first).changed(assignments([rest]))
