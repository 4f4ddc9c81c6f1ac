"""
A snapshot: a tree of names, each with a few words that say what it is.

In memory it maps paths to sets of words. On disk it is an outline, in which `= a.b` stands for
all that is under `a.b`.
"""

from collections import defaultdict
from pathlib import Path

DIRECTORY = Path(__file__).with_name("snapshots")
# Each is a burden on a client, so it may be lifted but never added.
_BURDENS = {"null", "absent", "required", "enum"}
# With the direction in which each may move.
_BOUNDS = {"minimum": -1, "minItems": -1, "maximum": 1, "maxItems": 1}


def breaches(released, current):
    """How a program written against `released` could fail on `current`."""
    found = []
    for path, old in released.items():
        if path not in current:
            if len(path) == 1 or path[:-1] in current:
                found.append(f"{'.'.join(path)} is gone")
        elif not _compatible(old, current[path]):
            found.append(f"{'.'.join(path)} was {_said(old)}, and is {_said(current[path])}")
    for path, new in current.items():
        if "required" in new and path not in released and path[:-1] in released:
            found.append(f"{'.'.join(path)} is new, and required")
    return found


def _compatible(old, new):
    (old_bounds, old), (new_bounds, new) = _split(old), _split(new)
    for name, bound in new_bounds.items():
        if name not in old_bounds or (bound - old_bounds[name]) * _BOUNDS[name] < 0:
            return False
    if "null" in old and old <= _BURDENS:
        # It was never seen with a value, so its type is not known.
        return "absent" in old or "absent" not in new
    return old - _BURDENS <= new and all(word.startswith("default=") for word in new - old)


def _split(words):
    pairs = {word: word.partition("=") for word in words}
    bounds = {name: float(value) for name, _, value in pairs.values() if name in _BOUNDS}
    return bounds, {word for word, (name, *_) in pairs.items() if name not in _BOUNDS}


def _said(words):
    return " ".join(sorted(words, key=lambda word: (word in _BURDENS, "=" in word, word)))


def load(name):
    return parse((DIRECTORY / f"{name}.txt").read_text("utf-8"))


def save(name, snapshot):
    (DIRECTORY / f"{name}.txt").write_text(outline(snapshot), "utf-8")


def parse(text):
    snapshot, path, under = {}, (), defaultdict(list)

    def add(path, words):
        snapshot[path] = words
        for depth in range(1, len(path)):
            under[".".join(path[:depth])].append((path[depth:], words))

    for line in text.splitlines():
        name, _, said = f"{line.lstrip()} ".partition(": ")
        words, _, same_as = f" {said}".partition(" = ")
        path = (*path[: (len(line) - len(line.lstrip())) // 2], name.strip())
        add(path, set(words.split()))
        for rest, words in list(under[same_as.strip()]):
            add(path + rest, words)
    return snapshot


def outline(snapshot):
    children, first_seen = defaultdict(list), {}
    for path in sorted(snapshot):
        children[path[:-1]].append(path)

    def contents(path):
        return tuple((each[-1], _said(snapshot[each]), contents(each)) for each in children[path])

    def lines(path):
        line = "  " * (len(path) - 1) + path[-1]
        said = _said(snapshot[path])
        if (
            len(children[path]) > 1
            and (first := first_seen.setdefault(contents(path), path)) != path
        ):
            yield f"{line}: {said} = {'.'.join(first)}".replace(":  =", ": =")
            return
        yield f"{line}: {said}" if said else line
        for child in children[path]:
            yield from lines(child)

    return "".join(f"{line}\n" for path in children[()] for line in lines(path))
