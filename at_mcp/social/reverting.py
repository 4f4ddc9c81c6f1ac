"""Taking an edit back out of a value that others may have edited since."""

from collections.abc import Collection
from typing import Any

from attrs import define, field

from at_mcp.protocol.syntax import Json

Path = tuple[str, ...]
# What tells apart the preferences of one kind, and the items in one's list.
_WHICH_ENTRY = ("$type", "feed", "label", "labelerDid")
_WHICH_ITEM = ("value", "did")
_PREFERENCE_SETS = ("items", "labelers", "saved", "pinned")


@define
class Reverter:
    """
    Reverts one edit from `before` to `after`, in the parts where `now` still holds it.

    `theirs` is shared along a chain of edits, newest first. It collects the parts that someone
    else has put back, which are then theirs although an older edit left the same value.
    """

    theirs: set[Path] = field(factory=set)
    # False if a part may be as it was for another reason: the edit failed, or we put it back.
    surely_applied: bool = True
    # The parts that stay as someone changed them.
    left: list[Path] = field(factory=list, init=False)

    def whole(self, before: Any, after: Any, now: Any, path: Path = ()) -> Any:
        if before == after:
            return now
        if self._holds(after, now, path):
            return before
        if now != before:
            self.left.append(path)
        elif self.surely_applied:
            self.theirs.add(path)
        return now

    def fields(
        self, before: Json, after: Json, now: Json, sets: Collection[str] = (), path: Path = ()
    ) -> Json:
        """Field by field. The lists named in `sets` go item by item."""
        value = dict(now)
        for name in dict.fromkeys(each.removesuffix("Facets") for each in before | after):
            # Facets count bytes of their text, so neither may go back without the other.
            names, here = (name, f"{name}Facets"), (*path, name)
            old, new, held = (
                {key: each[key] for key in names if key in each} for each in (before, after, now)
            )
            lists = [each.get(name, []) for each in (old, new, held)]
            is_set = name in sets and all(isinstance(each, list) for each in lists)
            if is_set and not self._holds(new, held, here):
                if (items := self._items(lists[0], lists[1], lists[2], here)) != lists[2]:
                    value[name] = items
            elif (part := self.whole(old, new, held, here)) != held:
                value = {key: each for key, each in value.items() if key not in names} | part
        return value

    def preferences(self, before: list[Json], after: list[Json], now: list[Json]) -> list[Json]:
        """Entry by entry, and within one field by field."""
        old, new, held = (_grouped(each, _WHICH_ENTRY) for each in (before, after, now))
        entries = dict(held)
        for key, [*_, sample] in (old | new).items():
            path = (preference_name(sample), key)
            if key in new and key in held and not self._holds(new[key], held[key], path):
                blank = {name: sample[name] for name in _WHICH_ENTRY if name in sample}
                blank |= {name: [] for name in _PREFERENCE_SETS if name in sample}
                *shadowed, current = held[key]
                was = old.get(key, [blank])[-1]
                entries[key] = [
                    *shadowed,
                    self.fields(was, sample, current, _PREFERENCE_SETS, path),
                ]
            elif part := self.whole(old.get(key), new.get(key), held.get(key), path):
                entries[key] = part
            else:
                entries.pop(key, None)
        return now if entries == held else [entry for each in entries.values() for entry in each]

    def _items(self, before: list[Any], after: list[Any], now: list[Any], path: Path) -> list[Any]:
        old, new, held = (_grouped(each, _WHICH_ITEM) for each in (before, after, now))
        items = list(now)
        for key in old | new:
            there = held.get(key, [])
            if (
                part := self.whole(old.get(key, []), new.get(key, []), there, (*path, key))
            ) != there:
                items = [item for item in items if item not in there]
                for item in part:
                    items.insert(before.index(item), item)
        return items

    def _holds(self, after: Any, now: Any, path: Path) -> bool:
        overlaps = (each[: len(path)] == path[: len(each)] for each in self.theirs)
        return bool(now == after) and not any(overlaps)


def preference_name(entry: Json) -> str:
    return str(entry.get("$type")).rpartition("#")[2]


def _grouped(items: list[Any], which: Collection[str]) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for item in items:
        key = [item.get(name) for name in which] if isinstance(item, dict) else item
        groups.setdefault(repr(key), []).append(item)
    return groups
