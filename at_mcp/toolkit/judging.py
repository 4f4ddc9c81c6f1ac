"""Finding the wishes among a write's unknown arguments, and saying what to use instead."""

import re
from collections.abc import Mapping
from contextlib import suppress

from attrs import frozen

from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.toolkit.wishes import NETWORK, SEEN, TIME, WISHES, WRAPPERS, Wish

_NOTHING = "|null|undefined"
_MAX_WORD = 100
_MAX_PARTS = 100
# A time this close behind is taken for a caller's own reading of the clock.
_RECENT_SECONDS = 300
_SKEW_SECONDS = 5
_NOT_PLAIN = re.compile(r"[\W_]")
# Inside a picture or a link, most names only describe it: its `type`, `file` name or `date`.
_IN_ATTACHMENTS = (
    "a preview",
    "a time",
    "an audience",
    "a parent",
    "a content warning",
    "a card's picture",
    "a video or sound",
    "captions",
    "alt text",
    "an attachment",
    "a limit on replies",
)
_DESCRIBING = re.compile("date|time|timestamp|createdat|publishedat|uri|type|kind|icon|file|alt")
# A reply's parent decides these.
_OF_A_PARENT = re.compile("(reply|thread)?root.*|.*cid|(thread|conversation)(uri|url|id)|isreply")


def plain(text: str) -> str:
    """The same for `dry_run`, `dryRun` and `Dry-Run`."""
    return _NOT_PLAIN.sub("", text[:_MAX_WORD]).lower()


def is_wrapper(name: str) -> bool:
    return re.fullmatch(WRAPPERS, plain(name)) is not None


@frozen
class Judge:
    """Finds the wishes among the unknown arguments of one call to a write."""

    tool: str
    network: Network
    now: float

    def wish(self, name: str, value: object, beside: Json, in_attachment: bool) -> Wish | None:
        """
        What the argument asks for, unless that is nothing, or happens anyway.

        `beside` has the known arguments of the same object, less their fillers.
        """
        name = plain(name)
        private = self.tool not in SEEN and self.tool != "update_seen"
        if (in_attachment or private) and _DESCRIBING.fullmatch(name):
            return None
        if (self.tool == "reply" or beside.get("reply_to")) and _OF_A_PARENT.fullmatch(name):
            return None
        for wish in WISHES:
            if (
                (wish.tools is None or self.tool in wish.tools)
                and wish.names.fullmatch(name)
                and (not in_attachment or wish.what in _IN_ATTACHMENTS)
            ):
                if "dry_run" in wish.arguments and _word(beside.get("dry_run")) == "true":
                    continue
                if wish.only is None:
                    return wish if self._asks(wish, value, beside) else None
                if any(re.fullmatch(wish.only, word) for word in _words(value)):
                    return wish
        return None

    def _asks(self, wish: Wish, value: object, beside: Json) -> bool:
        own = (self.network.name, self.network.label) if wish is NETWORK else ()
        harmless = "|".join([_NOTHING, wish.harmless, *map(plain, own)])
        repeated = [beside[name] for name in (*wish.arguments, "actor") if name in beside]
        if value in repeated or [value] in repeated:
            return False
        parts, written = [value], self._written(wish, beside.get("text"))
        # The list grows as it is read.
        for part in parts:
            if isinstance(part, dict) and part.get("allow") == []:
                # In a thread gate, this is how nobody is allowed.
                return True
            if isinstance(part, list | dict):
                if len(parts) + len(part) > _MAX_PARTS:
                    return True
                parts += part.values() if isinstance(part, dict) else part
            elif not (
                re.fullmatch(harmless, _word(part))
                or self._is_now(wish, part)
                or (written and str(part)[:_MAX_WORD].lower().lstrip("@#") in written)
            ):
                return True
        return False

    def _written(self, wish: Wish, text: object) -> set[str]:
        """The words that follow the wish's sign in a post's text."""
        if not (wish.sign and isinstance(text, str)):
            return set()
        words = text[: self.network.post_bytes].lower().split()
        return {word[1:].rstrip(".,:;!?") for word in words if word[0] == wish.sign}

    def _is_now(self, wish: Wish, value: object) -> bool:
        if wish is TIME and isinstance(value, str):
            with suppress(ValueError):
                return -_SKEW_SECONDS <= self.now - parse_time(value[:_MAX_WORD]) <= _RECENT_SECONDS
        return False


def _word(value: object) -> str:
    """A string of nothing but signs, such as an emoji, still says something."""
    text = "null" if value is None else str(value)
    return plain(text) or ("" if len(text) < _MAX_WORD and not text.strip(" \t\r\n[]{}") else "?")


def _words(value: object) -> list[str]:
    """Of one value, or of a list of them."""
    entries = value[:_MAX_PARTS] if isinstance(value, list) else [value]
    return [_word(each) for each in entries if not isinstance(each, list | dict)]


def advice(wish: Wish, arguments: Mapping[str, str], nested: bool = False) -> str:
    """The rest of a sentence about the argument. `arguments` has the tool's paths, by name."""
    path = next((arguments[name] for name in wish.arguments if name in arguments), None)
    instead = f"use {path}" if path else wish.otherwise or "leave it out"
    if nested and path and "." not in path:
        instead += ", at the top level"
    return f"is no argument here, and asks for {wish.what}, so nothing was done: {instead}"
