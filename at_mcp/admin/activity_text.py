"""The words for what a row of the activity did, given the row as the operation answers it."""

import json
from collections.abc import Iterator

from at_mcp.protocol.syntax import Json
from at_mcp.util.escaping import defuse, excerpt

_SHOWN = 3


def details_of(row: Json) -> str:
    """One line: the grant's label, the target, the values replaced, and what became of it."""
    replaced = list(replaced_by(row))
    more = max(len(replaced) - _SHOWN, 0)
    details = [
        row["label"] and f"by {excerpt(row['label'])}",
        row["target"] not in (None, row["subject"]) and f"to {defuse(row['target'])}",
        *replaced[:_SHOWN],
        more and f"and {more} more",
        row["times"] > 1 and f"{row['times']} times",
        row["undone_at"] and "undone",
    ]
    return "; ".join(str(each) for each in details if each)


def replaced_by(row: Json) -> Iterator[str]:
    """Each value that the row's write replaced, shortened."""
    for effect in row["effects"]:
        match effect:
            case {"action": "update", "before": dict(before), "after": after}:
                yield from _changes(before, after)
            case {"action": "delete", "uri": uri} if uri != row["subject"]:
                yield f"deleted {defuse(uri)}"
            case {"type": "preferences", "before": before, "after": after}:
                yield from _changes(_by_type(before), _by_type(after))
            case {"method": method, "inverse": inverse, "inverse_body": body} if method == inverse:
                yield from _changes(body, effect["body"])


def _changes(before: Json, after: Json) -> Iterator[str]:
    for name in before | after:
        if (old := before.get(name)) != after.get(name):
            words = old if isinstance(old, str) else json.dumps(old, ensure_ascii=False)
            yield f"{defuse(name)} was {'unset' if old is None else excerpt(words, 60)}"


def _by_type(entries: list[Json]) -> Json:
    grouped: Json = {}
    for entry in entries:
        fields = {name: value for name, value in entry.items() if name != "$type"}
        grouped.setdefault(str(entry.get("$type")).rpartition("#")[2], []).append(fields)
    return grouped
