"""The AT Protocol's identifiers, times and service addresses."""

import re
import unicodedata
from datetime import UTC, datetime
from functools import lru_cache
from random import Random
from typing import Any
from urllib.parse import urlsplit

from attrs import define, field, frozen

from at_mcp.util.listeners import is_loopback_address

Json = dict[str, Any]

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_LETTER_LABEL = rf"(?=[a-zA-Z]){_LABEL}"
_HANDLE = re.compile(rf"(?=.{{1,253}}\Z)(?:{_LABEL}\.)+{_LETTER_LABEL}")
_NSID = re.compile(rf"(?=.{{1,317}}\Z){_LETTER_LABEL}(?:\.{_LABEL})+\.[a-zA-Z][a-zA-Z0-9]{{0,62}}")
_DID = re.compile(r"(?=.{1,2048}\Z)did:[a-z]+:[a-zA-Z0-9._:%-]*[a-zA-Z0-9._-]")
_RECORD_KEY = re.compile(r"(?!\.\.?\Z)[a-zA-Z0-9._:~-]{1,512}")
_TID_DIGITS = "234567abcdefghijklmnopqrstuvwxyz"
_TID = re.compile(f"[{_TID_DIGITS[:16]}][{_TID_DIGITS}]{{12}}")
# RFC 5646, without the tags that it keeps only for history's sake.
_LANGUAGE = re.compile(
    r"""
    [a-z]{2,3} (?:-[a-z]{3}){0,3} (?:-[a-z]{4})? (?:-[a-z]{2}|-\d{3})?
    (?P<variants> (?:-[a-z\d]{5,8}|-\d[a-z\d]{3})* )
    (?P<extensions> (?:-[a-wyz\d](?:-[a-z\d]{2,8})+)* )
    (?:-x(?:-[a-z\d]{1,8})+)?
    | x(?:-[a-z\d]{1,8})+
    """,
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_HISTORIC_LANGUAGE = re.compile(r"i-[a-z]{3,8}|sgn-[A-Z]{2}-[A-Z]{2}|en-GB-oed")
# The app wraps a handle in marks of direction, and copying it brings them along.
INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_MAX_HANDLE, _MAX_LABEL = 253, 63


def is_handle(text: str) -> bool:
    return len(text) <= _MAX_HANDLE and _is_short_handle(text)


# A page asks this of each author several times.
@lru_cache(1024)
def _is_short_handle(text: str) -> bool:
    return _HANDLE.fullmatch(text) is not None


def is_did(text: str) -> bool:
    return _DID.fullmatch(text) is not None


def is_actor(text: str) -> bool:
    return is_did(text) or is_handle(text)


def is_nsid(text: str) -> bool:
    return _NSID.fullmatch(text) is not None


def is_record_key(text: str) -> bool:
    return _RECORD_KEY.fullmatch(text) is not None


def is_at_uri(text: str) -> bool:
    parts = text.removeprefix("at://").split("/")
    checks = (is_actor, is_nsid, is_record_key)
    return (
        text.startswith("at://")
        and len(parts) <= len(checks)
        and all(check(part) for check, part in zip(checks, parts, strict=False))
    )


def is_tid(text: str) -> bool:
    return _TID.fullmatch(text) is not None


def tid_time(tid: str) -> float:
    """The Unix time that a TID holds."""
    number = sum(_TID_DIGITS.index(digit) << 5 * place for place, digit in enumerate(tid[::-1]))
    return (number >> 10) / 1e6


def is_language(text: str) -> bool:
    return is_post_language(text) or _HISTORIC_LANGUAGE.fullmatch(text) is not None


def is_post_language(tag: str) -> bool:
    """A PDS takes no historic tag."""
    if (match := _LANGUAGE.fullmatch(tag)) is None:
        return False
    variants, extensions = (each.lower().split("-")[1:] for each in match.groups(""))
    once_each = variants + [each for each in extensions if len(each) == 1]
    return len(once_each) == len(set(once_each))


def tidy_language(text: str) -> str:
    """`EN` is `en`, and `pt_BR` is `pt-BR`."""
    language, dash, rest = text.strip().replace("_", "-").partition("-")
    return language.lower() + dash + rest


def tidy_actor(text: str) -> str:
    """A handle or DID as people type it, in its canonical form."""
    text = INVISIBLE.sub("", text).strip().removeprefix("@")
    if text.startswith("did:"):
        return text
    if (text := text.lower()).isascii() or len(text) > _MAX_HANDLE:
        return text
    encoded = ".".join(map(_ascii_label, unicodedata.normalize("NFKC", text).split(".")))
    return encoded if is_handle(encoded) else text


def _ascii_label(label: str) -> str:
    """Python's `idna` codec would make `ß` into `ss`, which is someone else's name."""
    spelt = all(each == "-" or unicodedata.category(each)[0] in "LMN" for each in label)
    if label.isascii() or len(label) > _MAX_LABEL or not spelt:
        return label
    return "xn--" + label.encode("punycode").decode()


@frozen
class AtUri:
    """
    The address of a repository, a collection or a record.

    `at://authority[/collection[/key]]`.
    """

    authority: str
    collection: str = ""
    key: str = ""

    @classmethod
    def parse(cls, text: str) -> "AtUri":
        """Raises `ValueError` unless `text` is exactly an AT URI."""
        if not is_at_uri(text):
            raise ValueError("not an AT URI")
        return cls(*text.removeprefix("at://").split("/"))

    def __str__(self) -> str:
        return "at://" + "/".join(filter(None, (self.authority, self.collection, self.key)))


@define
class KeyMaker:
    """Makes record keys (TIDs) that rise even when the clock does not."""

    _random: Random
    _last_microsecond: int = field(default=0, init=False)

    def next(self, now: float) -> str:
        self._last_microsecond = max(int(now * 1e6), self._last_microsecond + 1)
        number = self._last_microsecond << 10 | self._random.getrandbits(10)
        return "".join(_TID_DIGITS[number >> shift & 31] for shift in range(60, -1, -5))


def format_time(seconds: float) -> str:
    """Unix time as the protocol writes it, to the millisecond."""
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    """An ISO 8601 date or time as Unix time; UTC unless it says. Raises `ValueError`."""
    moment = datetime.fromisoformat(text.strip().upper())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


_AGE = re.compile(r"(\d{1,4}) *(h|hours?|d|days?|w|weeks?)(?: +ago)?", re.IGNORECASE | re.ASCII)
_SECONDS = {"h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


def is_age(text: str) -> bool:
    return bool(_AGE.fullmatch(text.strip()))


def parse_past(text: str, now: float) -> float:
    """As `parse_time`, but it also takes an age such as `24h`, `7d` or `2 weeks ago`."""
    if age := _AGE.fullmatch(text.strip()):
        return now - int(age[1]) * _SECONDS[age[2][0].lower()]
    return parse_time(text)


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or is_loopback_address(host)
    except ValueError:
        return False


def checked_url(text: str, secure: str = "https", plain: str = "http") -> str:
    """A URL that credentials may be sent to. Raises `ValueError`, never quoting it."""
    text = text.strip()
    try:
        parts = urlsplit(text)
        well_formed = parts.hostname and parts.port != 0 and re.fullmatch(r"[!-~]+", text)
    except ValueError:
        well_formed = False
    if not well_formed or not (
        parts.scheme == secure or (parts.scheme == plain and is_loopback(text))
    ):
        raise ValueError(f"must be a URL that starts with {secure}:// ({plain}:// on loopback)")
    if "@" in parts.netloc or parts.fragment:
        raise ValueError("must not hold a user name, a password or a fragment")
    return parts._replace(netloc=parts.netloc.lower()).geturl()


def service_url(text: str) -> str:
    """The base URL of a service, without a final slash or /xrpc. Raises `ValueError`."""
    if "?" in text:
        raise ValueError("must not hold a query")
    return checked_url(text).rstrip("/").removesuffix("/xrpc")
