"""Any write's receipt in the compact format: what happened on one line, warnings on the next."""

from collections.abc import Iterator
from typing import Any

from attrs import define, field

from at_mcp.protocol.links import profile_link, record_link, short_reference
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, is_at_uri, is_did
from at_mcp.social.text import Text, address, identifier, join, lines, say
from at_mcp.store.quota import QuotaUsage

_REMARKS = ("warning", "warnings", "note")
# The heading or another field says these, or no tool needs them.
_IMPLIED = {"ok", "action", "web_url", "cid", "subject_cid", "changed", "from", "looked_up"}
# The link says what was resolved, and the warning what was ignored.
_ASIDES = ("resolved", "ignored")
# What a write is about, most telling first; one that the caller named comes before all.
_SUBJECTS = ("subject_uri", "uri", "list", "subject", "actor")
# These are values for a later call, so a blank in them means something.
_SETTINGS = ("previous", "now")
# These may be a stranger's, so they are quoted even if they look like an identifier.
_WORDS = ("title", "description")


def receipt_text(
    network: Network, tool: str, receipt: Json, arguments: Json, quota: QuotaUsage | None
) -> Text:
    """A field is shown unless it is known to add nothing, so that a new one cannot be lost."""
    fields = {name: value for name, value in receipt.items() if name not in _ASIDES}
    if arguments.get("actors"):
        # It is only the first of them, and would pass for the only one.
        fields.pop("actor", None)
    unchanged = fields.pop("unchanged", False)
    teller = _Teller(network, [*_named_values(arguments)], unchanged)
    verdict, link = say("unchanged") if unchanged else say("done"), teller.link(fields)
    heading = join(" ", [say("{}:", identifier(tool)), verdict, link and address(link)])
    remarks = (
        say("{}: {}", identifier(name), _whole(words))
        for name, words in _named_values(receipt, skipping=_SETTINGS)
        if name in _REMARKS and words and isinstance(words, str)
    )
    return lines(
        join("; ", [heading, *teller.facts(fields), _quota_text(quota) if quota else None]),
        join(" ", dict.fromkeys(remarks)),
    )


def _quota_text(quota: QuotaUsage) -> Text:
    if quota.used < quota.limit or not quota.resets_at:
        return say("quota left: {} of {}", quota.limit - quota.used, quota.limit)
    return say("quota left: 0 of {} until {}", quota.limit, identifier(quota.resets_at))


@define
class _Teller:
    """Words a receipt's fields, less what the caller gave or has been told already."""

    _network: Network
    _given: list[tuple[str, Any]]
    _unchanged: bool
    _told: set[str] = field(factory=set, init=False)

    def link(self, fields: Json) -> str | None:
        """The page of what the write was about. For a thread, that of its first post."""
        [first, *_] = fields.get("posts") or [fields]
        if (subject := self._subject(first)) is None:
            return None
        self._told.add(subject)
        return self._page(subject)

    def facts(self, fields: Json) -> Iterator[Text]:
        for name, value in fields.items():
            if name in _SETTINGS:
                yield from self._setting(name, value)
            elif self._is_news(name, value) and (shown := self._value(name, value, fields)):
                yield identifier(name) if value is True else say("{} {}", identifier(name), shown)

    def _entry(self, fields: Json) -> Text | None:
        """One of a list, which must say which it is even if the caller or the link named it."""
        if (subject := self._subject(fields)) is None:
            return _bracketed([*self.facts(fields)])
        self._told.add(subject)
        if facts := _bracketed([*self.facts(fields)]):
            return say("{} {}", _whole(subject), facts)
        return _whole(subject)

    def _subject(self, fields: Json) -> str | None:
        named = (fields[name] for name in _SUBJECTS if _is_identifier(fields.get(name)))
        return max(filter(self._page, named), key=self._was_given, default=None)

    def _was_given(self, value: str) -> bool:
        return any(value == each for _, each in self._given)

    def _setting(self, name: str, value: Any) -> Iterator[Text]:
        if name == "now" and isinstance(value, dict):
            value = {key: each for key, each in value.items() if (key, each) not in self._given}
        if value != {} and not (name == "previous" and self._unchanged):
            yield say("{} {}", identifier(name), _whole(value))

    def _is_news(self, name: str, value: Any) -> bool:
        if name in _IMPLIED or name in _REMARKS or (name, value) in self._given:
            return False
        if _is_identifier(value) and name not in _WORDS:
            known = value in self._told or self._was_given(value)
            return not known and self._page(value) is not None
        if name == "unchanged":
            return value and not self._unchanged
        return value is not False and value not in (None, "", [])

    def _value(self, name: str, value: Any, beside: Json) -> Text | None:
        match value:
            case str() if name in _WORDS:
                return say("{}", value)
            case list() if name == "deleted":
                said = len(value) == 1 or "deleted_count" in beside
                return None if said else say("{} records", len(value))
            case dict():
                own = {key: each for key, each in value.items() if beside.get(key) != each}
                return _bracketed([*self.facts(own)])
            case [dict(), *_]:
                return join(", ", map(self._entry, value))
        return _whole(value)

    def _page(self, subject: str) -> str | None:
        """A like or a gate has none, and the tools take its subject in its place."""
        if is_did(subject):
            return profile_link(self._network, subject)
        if subject.endswith((".actor.profile/self", ".actor.status/self")):
            return profile_link(self._network, subject.split("/")[2])
        return record_link(self._network, subject)


def _bracketed(facts: list[Text]) -> Text | None:
    return say("({})", join("; ", facts)) if facts else None


def _is_identifier(value: object) -> bool:
    return isinstance(value, str) and (is_did(value) or is_at_uri(value))


def _whole(value: Any) -> Text:
    """Much as JSON, with identifiers bare and posts by reference."""
    match value:
        case None:
            return say("null")
        case bool():
            return say("true") if value else say("false")
        case list():
            return say("[{}]", join(", ", map(_whole, value)))
        case dict():
            pairs = (say("{}: {}", identifier(key), _whole(each)) for key, each in value.items())
            return join("", [say("{"), join(", ", pairs), say("}")])
    return identifier(short_reference(value)) if _is_identifier(value) else say("{}", value)


def _named_values(fields: Json, skipping: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each field, at any depth. A list comes whole, and then entry by entry."""
    for name, value in fields.items():
        if name in skipping:
            continue
        for each in [value, *value] if isinstance(value, list) else [value]:
            yield name, each
            if isinstance(each, dict):
                yield from _named_values(each, skipping)
