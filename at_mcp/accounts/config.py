"""The accounts file: what it holds, and reading, checking and editing it."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from attrs import asdict, define, evolve, field, fields_dict, frozen
from msgspec import UNSET, Meta, UnsetType

from at_mcp.errors import SetupCode, SetupError
from at_mcp.limits import Limits
from at_mcp.protocol import syntax
from at_mcp.protocol.syntax import Json
from at_mcp.settings import LONGEST_SECONDS, Settings
from at_mcp.store.events import KINDS, POSTS, REACTIONS, Queue
from at_mcp.util.escaping import excerpt
from at_mcp.util.files import check_keys, damaged, editing, read_entries, version_of, write_entries

T = TypeVar("T")
_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_-]{0,63}")
_SPELLINGS: dict[str, tuple[str, ...]] = {
    **{kind + ending: (kind,) for kind in KINDS for ending in ("", "s")},
    "replies": ("reply",),
    "posts": POSTS,
    "reactions": REACTIONS,
}


def account_name(text: str) -> str:
    if not _NAME.fullmatch(text.strip()):
        raise ValueError("must be 1 to 64 letters, digits, - or _, starting with a letter or digit")
    return text.strip()


def event_kinds(given: Iterable[str], **groups: tuple[str, ...]) -> tuple[str, ...]:
    """In any case, singular or plural, and several to a string. `groups` are further names."""
    spellings, words = _SPELLINGS | groups, re.findall(r"[^\s,|]+", " ".join(given).lower())
    if unknown := [word for word in words if word not in spellings]:
        raise ValueError(f"has {excerpt(unknown[0])}, which is not one of {', '.join(KINDS)}")
    return tuple(kind for kind in KINDS if any(kind in spellings[word] for word in words))


def webhook_kinds(given: object) -> tuple[str, ...]:
    """There is no `all`: private messages go to a webhook only by name."""
    if not (kinds := event_kinds(msgspec.convert(given, list[str]), default=Queue.all.value)):
        raise ValueError("must name a kind of event")
    return kinds


def _trimmed(text: str) -> str:
    return text.strip()


@frozen
class Credentials:
    """What logs in. With no `service`, the handle's own PDS is looked up."""

    handle: str = field(converter=syntax.tidy_actor)
    password: str = field(repr=False, converter=_trimmed)
    service: str | None = None

    @property
    def digest(self) -> str:
        text = "\n".join((self.handle, self.password, self.service or ""))
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()


@frozen
class Receiver:
    """Where one account's events are posted."""

    url: str = field(repr=False)
    token_file: str


@frozen
class Callback:
    """The function that takes an embedded account's events, and how long it may take over one."""

    function: Callable[[Json], Awaitable[object]]
    seconds: float


@frozen
class AccountQuota:
    """An account's own quota. What it leaves as None comes from the settings."""

    limit: Annotated[int, Meta(ge=1)] | None = None
    window_seconds: Annotated[int, Meta(ge=1, le=LONGEST_SECONDS)] | None = None

    def given(self) -> Json:
        return asdict(self, filter=lambda _, value: value is not None)


@frozen
class AccountConfig:
    """One account as the accounts file has it. `id` is the operator's name for it."""

    id: str
    did: str
    credentials: Credentials
    # None holds events for a receiver to come; UNSET leaves the choice to the settings.
    delivery: Receiver | Callback | UnsetType | None = UNSET
    write_quota: AccountQuota = field(factory=AccountQuota)
    # None leaves them to the settings.
    limits: Limits | None = None
    # The kinds that its webhook is sent.
    events: tuple[str, ...] = Queue.all.value

    def limits_under(self, settings: Settings) -> Limits:
        return settings.limits if self.limits is None else self.limits

    def runs_as(self, other: "AccountConfig") -> bool:
        """Whether they differ only in what a running account can take up."""
        return self == evolve(other, write_quota=self.write_quota, limits=self.limits)

    def described(self) -> Json:
        """What may be shown of it."""
        handle, service = self.credentials.handle, self.credentials.service
        return {"id": self.id, "handle": handle, "did": self.did, "service": service}


def load_accounts(path: Path, known: Mapping[str, AccountConfig] = {}) -> list[AccountConfig]:
    """An entry that is as one of the `known` accounts would be saved gives that same object."""
    accounts = []
    for number, entry in enumerate(read_entries(path, "accounts"), start=1):
        try:
            same = known.get(str(entry.get("id")))
            accounts.append(same if same and _entry(same) == entry else _account(entry))
        except (ValueError, msgspec.ValidationError) as error:
            raise damaged(path, f"in account {number}, {error}") from None
    if problem := _duplicate(accounts):
        raise damaged(path, *problem)
    return accounts


@define
class AccountsFile:
    """The accounts file, cached until it changes. Reading it blocks."""

    _path: Path
    _version: object = field(default=(), init=False)
    _accounts: list[AccountConfig] = field(factory=list, init=False)

    def read(self, known: Mapping[str, AccountConfig]) -> list[AccountConfig]:
        if (version := version_of(self._path)) != self._version:
            self._accounts, self._version = load_accounts(self._path, known), version
        return self._accounts

    def forget(self) -> None:
        self._version = ()


@contextmanager
def editing_accounts(
    path: Path, known: Mapping[str, AccountConfig] = {}
) -> Iterator[dict[str, AccountConfig]]:
    """The accounts by name, saved as they are left."""
    with editing(path):
        accounts = {account.id: account for account in load_accounts(path, known)}
        yield accounts
        if problem := _duplicate(list(accounts.values())):
            raise SetupError(f"Nothing was saved: {problem[0]}.", problem[1])
        write_entries(path, "accounts", [_entry(account) for account in accounts.values()])


def _duplicate(accounts: list[AccountConfig]) -> tuple[str, SetupCode] | None:
    names: set[str] = set()
    owners: dict[str, str] = {}
    for account in accounts:
        if account.id in names:
            return f"two accounts are named {account.id}", "duplicate_id"
        if account.did in owners:
            return f"{owners[account.did]} and {account.id} are both {account.did}", "duplicate_did"
        names.add(account.id)
        owners[account.did] = account.id
    return None


def _account(entry: Json) -> AccountConfig:
    required = ("id", "handle", "did", "password", "service")
    check_keys(entry, (*required, "delivery", "events", "write_quota", "limits", "mcp_port"))
    for key in required:
        if not isinstance(entry.get(key), str) or not entry[key].strip():
            raise ValueError(f"{key} must be a string that is not blank")
    if not syntax.is_did(did := entry["did"].strip()):
        raise ValueError("did must be a DID")
    service = _checked("service", syntax.service_url, entry["service"])
    delivery = entry.get("delivery", UNSET)
    if delivery is not UNSET and delivery is not None:
        given = _shaped("delivery", delivery, Receiver)
        if not Path(given.token_file.strip()).is_absolute():
            raise ValueError("delivery.token_file must be an absolute path")
        url = _checked("delivery.url", syntax.checked_url, given.url)
        delivery = Receiver(url, given.token_file.strip())
    return AccountConfig(
        _checked("id", account_name, entry["id"]),
        did,
        Credentials(entry["handle"], entry["password"], service),
        delivery,
        _shaped("write_quota", entry.get("write_quota") or {}, AccountQuota),
        _checked("limits", _limits, entry.get("limits")),
        _checked("events", webhook_kinds, entry.get("events", Queue.all.value)),
    )


def _limits(given: object) -> Limits | None:
    if given is None:
        return None
    try:
        return Limits().changed(msgspec.convert(given, dict[str, object]))
    except ValueError as error:
        raise ValueError(str(error).removesuffix(".")) from None


def _checked(key: str, check: Any, value: object) -> Any:
    try:
        return check(value)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{key}: {error}") from None


def _shaped(key: str, value: Any, shape: type[T]) -> T:
    shaped: T = _checked(key, lambda given: msgspec.convert(given, shape), value)
    check_keys(value, fields_dict(shape))  # type: ignore[arg-type]
    return shaped


def _entry(account: AccountConfig) -> Json:
    login, delivery = account.credentials, account.delivery
    entry: Json = {"id": account.id, "did": account.did}
    entry |= {"handle": login.handle, "password": login.password, "service": login.service}
    if delivery is not UNSET:
        entry["delivery"] = delivery and asdict(delivery, recurse=False)
    if account.events != Queue.all.value:
        entry["events"] = list(account.events)
    if quota := account.write_quota.given():
        entry["write_quota"] = quota
    if account.limits is not None:
        entry["limits"] = account.limits.given()
    return entry
