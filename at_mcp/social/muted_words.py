"""Muted words: as the preferences hold them, and which of them a post holds by the app's rules."""

import re
from collections.abc import Callable
from contextlib import suppress

import regex
from attrs import frozen

from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.social.content import Body
from at_mcp.social.preferences import PreferenceList, amended, field_of
from at_mcp.social.profiles import Byline

TARGETS = ("tag", "content")
_KIND = "mutedWordsPref"
_NOT_FOLLOWED = "exclude-following"
_HASH = re.compile("^#(?!\ufe0f)")
_INVISIBLE = re.compile("[\r\n\u00ad\u2060\u200b-\u200d]+")
# Languages in which spaces do not mark where a word ends.
_UNSPACED = ("ja", "zh", "ko", "th", "vi")
_PUNCTUATION = regex.compile(r"\p{P}+")
_PHRASE = regex.compile(r"[\s\p{P}]")
_TRIMMED = regex.compile(r"[^\s\p{P}](?:\S*[^\s\p{P}])?")


@frozen(kw_only=True)
class MutedWord:
    """A word, phrase or tag that the account has muted."""

    id: str | None
    value: str
    targets: list[str]
    tags_only: bool
    only_non_followed: bool
    expires_at: str | None
    expired: bool


def sanitized(value: str) -> str:
    """As the app stores it. It drops only the first invisible run, so this is not idempotent."""
    return _INVISIBLE.sub("", _HASH.sub("", value.strip()), count=1)


def muted_words(saved: PreferenceList, now: float, value: str | None = None) -> list[MutedWord]:
    """All of them, or those that are `value`."""
    return [
        _summary(item, now)
        for item in _items(saved)
        if isinstance(field_of(item, "value"), str) and (value is None or _is(item, value))
    ]


def mute(
    saved: PreferenceList,
    value: str,
    targets: list[str],
    only_non_followed: bool,
    expires_at: str | None,
    new_id: Callable[[], str],
) -> None:
    """A word that is muted already is changed where it stands."""
    terms = {
        "targets": targets,
        "actorTarget": _NOT_FOLLOWED if only_non_followed else "all",
        "expiresAt": expires_at,
    }
    items = _items(saved)
    if not any(_is(item, value) for item in items):
        items = [*items, {"value": sanitized(value)}]
    _store(saved, [amended(item, terms) if _is(item, value) else item for item in items], new_id)


def unmute(saved: PreferenceList, value: str, new_id: Callable[[], str]) -> None:
    _store(saved, [item for item in _items(saved) if not _is(item, value)], new_id)


def _items(saved: PreferenceList) -> list[Json]:
    return list(saved.get(_KIND).get("items", ()))


def _store(saved: PreferenceList, items: list[Json], new_id: Callable[[], str]) -> None:
    # The app finds a word by its id, which old ones lack.
    named = [
        item | {"id": new_id()} if isinstance(item, dict) and not item.get("id") else item
        for item in items
    ]
    saved.update(_KIND, {"items": named})


def _is(item: object, value: str) -> bool:
    stored = field_of(item, "value")
    spellings = (value.strip().lower(), sanitized(value).lower())
    return isinstance(stored, str) and stored.lower() in spellings


def _summary(item: Json, now: float) -> MutedWord:
    key, stored, expires_at = item.get("id"), item.get("targets"), item.get("expiresAt")
    targets = [each for each in TARGETS if isinstance(stored, list) and each in stored]
    expired = False
    with suppress(ValueError):
        expired = parse_time(str(expires_at)) < now
    return MutedWord(
        id=key if isinstance(key, str) else None,
        value=item["value"],
        targets=targets,
        tags_only="content" not in targets,
        only_non_followed=item.get("actorTarget") == _NOT_FOLLOWED,
        expires_at=expires_at if isinstance(expires_at, str) else None,
        expired=expired,
    )


def words_in(body: Body, author: Byline, muted: list[MutedWord]) -> list[str]:
    """In its text, tags, alt text or link card."""
    followed = author.author_viewer and author.author_viewer.following
    muted = [each for each in muted if not (each.expired or (each.only_non_followed and followed))]
    if not muted:
        return []
    passages = [body.raw_text, *(image.alt for image in body.images or ())]
    if body.link:
        passages += [body.link.title, body.link.description]
    text = "\n".join(filter(None, passages)).lower()
    tags = [*(body.tags or ()), *(facet.tag for facet in body.facets or () if facet.type == "tag")]
    lowered, spellings = {tag.lower() for tag in tags if tag}, _spellings(text)
    unspaced = (body.langs or [""])[0] in _UNSPACED

    def holds(word: str) -> bool:
        anywhere = unspaced or _is_one_unit(word) or _PHRASE.search(word)
        return word in spellings or bool(anywhere and word in text)

    return [
        each.value
        for each in muted
        if (word := each.value.lower())
        and (word in lowered or (not each.tags_only and holds(word)))
    ]


def _is_one_unit(word: str) -> bool:
    """The app counts in UTF-16, so to it most emoji are two characters."""
    return len(word) == 1 and word <= "\uffff"


def _spellings(text: str) -> set[str]:
    """`tea-time` is also `tea`, `time`, `teatime` and `tea time`; `and/or` is only itself."""
    found = set(_TRIMMED.findall(text))
    # All at once, since a long post may have thousands.
    compounds = "\n".join(word for word in found if not word.isalnum() and "/" not in word)
    spaced = _PUNCTUATION.sub(" ", compounds)
    forms = (spaced, spaced.replace(" ", ""), spaced.replace(" ", "\n"))
    return found.union(*(form.split("\n") for form in forms))
