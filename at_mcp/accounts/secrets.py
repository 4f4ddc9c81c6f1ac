"""
The installation's passwords, tokens and grants, and finding one in a call's arguments.

A secret is known by its last letters and digits, in lower case. So other spacing, case or
punctuation does not hide it, and a search costs the same however many accounts there are.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread

from at_mcp.accounts.config import AccountConfig, Receiver
from at_mcp.accounts.grants import GrantFile, possible_tokens
from at_mcp.errors import CallError, Code, SetupError, invalid
from at_mcp.protocol.proxy import Proxy
from at_mcp.settings import VARIABLES, Settings
from at_mcp.store.sessions import Tokens
from at_mcp.util.files import read_secret

InThread = Callable[..., Deferred[Any]]
# As many as an app password has.
_LETTERS_KEPT = 16
# Of one that ends in words, as a passphrase or an alert's URL may: anyone might write those.
_LETTERS_KEPT_OF_WORDS = 32
# With fewer than the first, a secret counts only as whole words; than the second, not at all.
_DISTINCTIVE, _SHORTEST = 12, 6
# Three sessions' worth: a token that was replaced goes on working for a while.
_TOKENS_KEPT = 6
_FILES_READ_AT_ONCE = 32
_SEARCHED_IN_THE_REACTOR = 10_000
_NO_LETTER = r"[\W_]"


def _letters(text: str) -> str:
    return re.sub(f"{_NO_LETTER}+", "", text.casefold())


def _ending(secret: str) -> str:
    letters = _letters(re.sub("^https?://", "", secret))
    # Capitals within a word are as good a sign of randomness as digits.
    random = re.search("[a-z][A-Z]", secret[-_LETTERS_KEPT:])
    in_words = letters[-_LETTERS_KEPT:].isalpha() and not random
    return letters[-(_LETTERS_KEPT_OF_WORDS if in_words else _LETTERS_KEPT) :]


class Secrets:
    """What no call may send. A password that was replaced is kept until the process ends."""

    def __init__(self, settings: Settings, in_thread: InThread = deferToThread) -> None:
        self._in_thread = in_thread
        self._settings = settings
        self._grants = GrantFile(settings.grants_file, lambda _: None)
        self._endings: set[str] = set()
        self._lengths: frozenset[int] = frozenset()
        self._tokens: dict[str, tuple[str, ...]] = {}
        # Files of secrets can be rewritten at any time. The one read longest ago is first.
        self._files: deque[Path] = deque()
        self._watched: set[Path] = set()
        for each in VARIABLES.values():
            if each.metadata["secret"] and (value := getattr(settings, each.name)):
                for secret in value.secrets if isinstance(value, Proxy) else [value]:
                    self.keep(secret)
        self._watch(settings.delivery_token_file, settings.delivery_secret_file)

    def keep(self, secret: str) -> None:
        if len(ending := _ending(secret)) >= _SHORTEST:
            self._endings.add(ending)
            self._lengths |= {len(ending)}

    def keep_account(self, account: AccountConfig) -> None:
        self.keep(account.credentials.password)
        self._watch(_token_file(account))

    def keep_tokens(self, tokens: Tokens) -> None:
        before = self._tokens.get(tokens.did, ())
        new = [each for each in map(_ending, (tokens.access, tokens.refresh)) if each not in before]
        kept = (*before, *new)
        self._tokens[tokens.did] = kept[-_TOKENS_KEPT:]
        self._endings.difference_update(kept[:-_TOKENS_KEPT])
        for ending in new:
            self.keep(ending)

    async def read_files(self, account: AccountConfig) -> None:
        """Read again those that `account` uses, and the next few of the rest."""
        settings, count = self._settings, min(len(self._files), _FILES_READ_AT_ONCE)
        own = (_token_file(account), settings.delivery_token_file, settings.delivery_secret_file)
        paths = {*filter(None, own), *(self._files[n] for n in range(count))}
        self._files.rotate(-count)
        for line in await self._in_thread(_lines, paths) if paths else ():
            self.keep(line)

    async def check(self, texts: Mapping[str, str]) -> None:
        """Refuses `texts`, which are keyed by their arguments' paths, if they hold a secret."""
        whole = " ".join(texts.values())
        # Only a digest can tell a grant, and that may mean reading the grants file.
        if len(whole) > _SEARCHED_IN_THE_REACTOR or possible_tokens(unquote(whole)):
            argument = await self._in_thread(self._holder, texts)
        else:
            argument = self._holder(texts)
        if argument is not None:
            problem = "holds one of this installation's passwords, tokens or grants"
            raise invalid(argument, problem, Code.secret_in_text)

    def _holder(self, texts: Mapping[str, str]) -> str | None:
        # Together, since a thread may break one across two posts.
        if not self._is_in(" ".join(texts.values())):
            return None
        return next((path for path, text in texts.items() if self._is_in(text)), "arguments")

    def _is_in(self, text: str) -> bool:
        spellings = {text, unquote(text)}
        return any(map(self._has_ending, spellings)) or any(map(self._has_grant, spellings))

    def _has_ending(self, text: str) -> bool:
        letters = _letters(text)
        for length in self._lengths:
            windows = (letters[n : n + length] for n in range(len(letters) - length + 1))
            for found in {each for each in windows if each in self._endings}:
                if length >= _DISTINCTIVE or _stands_alone(found, text.casefold()):
                    return True
        return False

    def _has_grant(self, text: str) -> bool:
        try:
            return any(map(self._grants.find, possible_tokens(text)))
        except SetupError:
            reason = "The arguments may hold a grant, and the grants file cannot be read."
            raise CallError(Code.state_unavailable, reason) from None

    def _watch(self, *paths: Path | None) -> None:
        for path in set(filter(None, paths)) - self._watched:
            self._watched.add(path)
            self._files.append(path)
            for line in _lines([path]):
                self.keep(line)


def _lines(paths: Iterable[Path]) -> list[str]:
    lines = []
    for path in paths:
        # Delivery reports a file that cannot be read.
        with suppress(OSError, ValueError):
            # What is read from a pipe would be lost to delivery.
            lines += read_secret(path).splitlines() if path.is_file() else []
    return lines


def _token_file(account: AccountConfig) -> Path | None:
    return Path(account.delivery.token_file) if isinstance(account.delivery, Receiver) else None


def _stands_alone(letters: str, text: str) -> bool:
    spaced = f"{_NO_LETTER}*+".join(letters)
    return re.search(rf"(?<![^\W_]){spaced}(?![^\W_])", text) is not None
