"""The posts lately shown to an account's agents, by their short references."""

from collections import OrderedDict

from attrs import define, field

MAX_SHOWN = 1000
SHOWN_SECONDS = 3600
# Two are enough to know that a reference is ambiguous.
_MAX_AUTHORS = 2


@define
class ShownPosts:
    """
    Whose post each `handle/rkey` was when it was shown.

    It is no cache of handles: an entry speaks for one post. So a handle that changes hands takes
    none of its old posts along, and its new owner's are looked up as usual.
    """

    # Least lately shown first. Each has its authors' DIDs, and when it was last shown.
    _posts: OrderedDict[str, tuple[tuple[str, ...], float]] = field(factory=OrderedDict)

    def add(self, handle: str, key: str, did: str, now: float) -> None:
        others = []
        if (reference := f"{handle}/{key}") in self._posts:
            others = [each for each in self.authors(handle, key, now) if each != did]
            self._posts.move_to_end(reference)
        self._posts[reference] = (did, *others)[:_MAX_AUTHORS], now
        if len(self._posts) > MAX_SHOWN:
            self._posts.popitem(last=False)

    def authors(self, handle: str, key: str, now: float) -> tuple[str, ...]:
        """More than one, if a handle's next owner has reused the key."""
        dids, shown_at = self._posts.get(f"{handle}/{key}", ((), now))
        return dids if 0 <= now - shown_at < SHOWN_SECONDS else ()
