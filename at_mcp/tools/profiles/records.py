"""Profiles, their links and statuses: from arguments to records, and back for undoing."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from at_mcp.errors import invalid
from at_mcp.protocol.records import Record, Write, new_record, picture_cid, revised
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import entries
from at_mcp.social.labels import self_labels

# Each text argument of a profile: its field, and its limits in graphemes and bytes.
TEXTS = {
    "display_name": ("displayName", 64, 640),
    "description": ("description", 256, 2560),
    "pronouns": ("pronouns", 20, 200),
    "website": ("website", None, None),
}
PICTURES = ("avatar", "banner")
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+-]*:(?!\d)")
_SHORTENERS = re.compile(
    r"(.*\.)?(bit\.ly|buff\.ly|cutt\.ly|goo\.gl|is\.gd|ow\.ly|rb\.gy|rebrand\.ly|shorturl\.at"
    r"|t\.co|t\.ly|tiny\.cc|tinyurl\.com)\.?"
)


def https_url(argument: str, text: str) -> str:
    """An address as the AppView will show it, which is only with `https://`."""
    text = text.strip()
    url = text if _SCHEME.match(text) else f"https://{text}"
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme == "https" and "." in (parts.hostname or "") and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed or "@" in parts.netloc or " " in url or not url.isprintable():
        raise invalid(argument, "must be an https:// address")
    return "https" + url[len("https") :]


def link_url(argument: str, text: str) -> str:
    url = https_url(argument, text)
    if _SHORTENERS.fullmatch(urlsplit(url).hostname or ""):
        raise invalid(argument, "is a shortened link; give the address that it leads to")
    return url


def labels_of(profile: Json) -> list[str]:
    return [each["val"] for each in entries(profile.get("labels"), "values", "val")]


def with_labels(profile: Json, labels: list[str] | None) -> Json:
    if labels is None or set(labels) == set(labels_of(profile)):
        return profile
    return revised(profile, labels=self_labels(labels) or {})


def profile_arguments(profile: Json) -> Json:
    return {
        **{argument: profile.get(field) or "" for argument, (field, _, _) in TEXTS.items()},
        **{f"{field}_cid": picture_cid(profile, field) for field in PICTURES},
        "labels": labels_of(profile),
    }


def link_arguments(links: list[Record]) -> list[Json]:
    return [
        revised({"url": each.value.get("url")}, title=each.value.get("title")) for each in links
    ]


def relink(
    shown: list[Record],
    wanted: list[tuple[str, str]],
    collection: str,
    now: float,
    new_uri: Callable[[], str],
) -> tuple[list[Record], list[Write]]:
    """
    The link records for each wanted URL and title, and the writes that turn `shown` into them.

    An address that is already shown keeps its record, and with that its icon.
    """
    spare, links, writes = {each.uri: each for each in shown}, [], []
    for url, title in wanted:
        old = next((each for each in spare.values() if each.value.get("url") == url), None)
        if old is None:
            write = Write(new_uri(), new_record(collection, now, url=url, title=title or None))
        else:
            del spare[old.uri]
            write = Write(old.uri, revised(old.value, title=title), replaces=True)
        if old is not None and write.value == old.value:
            links.append(old)
        else:
            links.append(write.record)
            writes.append(write)
    return links, writes + [Write(uri, None) for uri in spare]


def status_card(status: Json | None) -> Json:
    match status:
        case {"embed": {"external": dict(card)}}:
            return card
    return {}


def status_arguments(status: Json | None) -> Json:
    if status is None:
        return {"kind": "clear"}
    card = status_card(status)
    return revised(
        {"kind": "live"},
        url=card.get("uri"),
        duration_minutes=status.get("durationMinutes"),
        title=card.get("title"),
        description=card.get("description"),
    )
