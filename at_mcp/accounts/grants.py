"""Grants: bearer tokens that each name one account and one scope, kept only as digests."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from attrs import asdict, define, field, fields_dict, frozen

from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.settings import LEAST_RESULT_BYTES, Format, Settings
from at_mcp.social.style import Style
from at_mcp.util.escaping import excerpt
from at_mcp.util.files import (
    check_keys,
    damaged,
    editing,
    read_entries,
    version_of,
    write_entries,
)

# Each includes those before it.
Scope = Literal["read", "write", "manage"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
_TOKEN_PREFIX = "kite-"
_LONGEST_NAME = 64


@frozen(kw_only=True)
class Grant:
    """What a caller may do, and how it is shown. What is None is as the settings have it."""

    id: str
    scope: Scope
    # The operator's label for it. Several grants may share one.
    name: str | None = None
    # Tools or families. They narrow the scope, and `deny` wins.
    only: tuple[str, ...] | None = None
    deny: tuple[str, ...] | None = None
    # Whether it reaches direct messages, whatever its scope.
    messages: bool = False
    format: Format | None = None
    tools: str | None = None
    result_bytes: Annotated[int, msgspec.Meta(ge=LEAST_RESULT_BYTES)] | None = None

    @classmethod
    def trusted(
        cls, grant_id: str, format: Format | None = None, messages: bool = False
    ) -> "Grant":
        """For one who needs no token, such as the operator."""
        return Grant(id=grant_id, scope="manage", format=format, messages=messages)

    def covers(self, scope: Scope) -> bool:
        return SCOPES.index(scope) <= SCOPES.index(self.scope)

    def style(self, settings: Settings) -> Style:
        format = self.format or settings.format
        return Style(
            compact=format == "compact",
            structured=format == "json",
            result_bytes=self.result_bytes or settings.result_bytes,
        )


@frozen(kw_only=True)
class IssuedGrant(Grant):
    """A grant in the grants file: for one account, and for whoever has its token."""

    account: str
    digest: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")] = field(repr=False)
    issued_at: str
    expires_at: str | None = None

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and parse_time(self.expires_at) <= now

    def described(self) -> Json:
        return {name: value for name, value in _entry(self).items() if name != "digest"}


_KEYS = frozenset(fields_dict(IssuedGrant))


def grant_name(text: str) -> str:
    name = " ".join(text.split())
    if not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise ValueError(f"must be 1 to {_LONGEST_NAME} printable characters")
    return name


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def new_token() -> str:
    return _TOKEN_PREFIX + secrets.token_urlsafe(32)


def possible_tokens(text: str) -> set[str]:
    """What in `text` has a token's shape, even if it is broken across lines or lacks its prefix."""
    body = "[A-Za-z0-9_-]"
    after_prefix = re.findall(f"(?i:{_TOKEN_PREFIX})(?=({body}{{43}}))", "".join(text.split()))
    alone = re.findall(f"(?<!{body}){body}{{43}}(?!{body})", text)
    return {_TOKEN_PREFIX + each for each in (*after_prefix, *alone)}


def new_grant_id() -> str:
    # One that began with a dash would read as an option to `revoke`.
    while (candidate := secrets.token_urlsafe(8)).startswith("-"):
        pass
    return candidate


@define
class GrantFile:
    """
    The grants file, cached until it changes.

    `check_tools` raises `ValueError` for a tool set that does not exist.
    """

    path: Path
    _check_tools: Callable[[str], object]
    _version: object = field(default=(), init=False)
    _by_digest: dict[str, IssuedGrant] = field(factory=dict, init=False)

    def find(self, token: str) -> IssuedGrant | None:
        """Looks at the file every time, so a revocation holds from the next request."""
        if (version := version_of(self.path)) != self._version:
            self._by_digest = {grant.digest: grant for grant in self.load()}
            self._version = version
        return self._by_digest.get(digest_of(token))

    def load(self) -> list[IssuedGrant]:
        grants = []
        for number, entry in enumerate(read_entries(self.path, "grants"), start=1):
            try:
                grants.append(self._grant(entry))
            except (ValueError, msgspec.ValidationError) as error:
                raise damaged(self.path, f"in grant {number}, {error}") from None
        return grants

    @contextmanager
    def editing(self) -> Iterator[list[IssuedGrant]]:
        """The grants, saved as they are left."""
        with editing(self.path):
            grants = self.load()
            yield grants
            write_entries(self.path, "grants", [_entry(grant) for grant in grants])

    def revoke(self, grant_id: str) -> IssuedGrant:
        with self.editing() as grants:
            revoked = [grant for grant in grants if grant.id == grant_id]
            if not revoked:
                # A token given by mistake must not be echoed.
                problem = f"No grant has the id {excerpt(grant_id, 12)}."
                raise SetupError(f"{problem} List them with: at-mcp grants", "not_found")
            grants[:] = [grant for grant in grants if grant.id != grant_id]
        return revoked[0]

    def _grant(self, entry: Json) -> IssuedGrant:
        # A misspelt `expires_at` must not give a grant that never expires.
        check_keys(entry, _KEYS)
        grant = msgspec.convert(entry, IssuedGrant)
        if grant.expires_at is not None:
            parse_time(grant.expires_at)
        if grant.name is not None:
            grant_name(grant.name)
        for name in (*(grant.only or ()), *(grant.deny or ())):
            self._check_tools(name)
            if not (name.isidentifier() and name.islower()):
                raise ValueError(f"{excerpt(name)} must be one name, in lower case")
        if grant.tools is not None:
            self._check_tools(grant.tools)
        return grant


def _entry(grant: IssuedGrant) -> Json:
    return asdict(grant, filter=lambda _, value: value is not None and value is not False)
