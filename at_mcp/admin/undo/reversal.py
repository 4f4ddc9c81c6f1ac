"""What every kind of reversal has in common: what it looks at, and what it decides."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol

from attrs import define, field, frozen

from at_mcp.accounts.call import Call
from at_mcp.accounts.writing import WriteCall
from at_mcp.social.reverting import Path, Reverter

State = Literal["planned", "done", "left", "impossible", "failed"]
CHANGED = "It has changed since."


@frozen
class Verdict:
    """
    How one step stands. If it is planned, it replaces `found` with `wanted`.

    A `moot` step is left because nothing of its effect remains.
    """

    state: State
    reason: str | None = None
    found: Any = None
    wanted: Any = None
    moot: bool = False


MOOT = Verdict("left", "It is already as it was.", moot=True)


def verdict_of(reverter: Reverter, found: Any, now: Any, wanted: Any, note: str = "") -> Verdict:
    """`wanted` is what `reverter` made of `now`, which is the value in `found`."""
    names = ", ".join(dict.fromkeys(path[0] for path in reverter.left if path))
    if wanted == now:
        return Verdict("left", CHANGED) if reverter.left else MOOT
    kept = f"What has changed since in {names} stays." if names else ""
    return Verdict("planned", f"{kept} {note}".strip() or None, found, wanted)


@define
class Scene:
    """
    The account as the next step will find it.

    A plan writes what each step would leave into `assumed`, so that a chain of edits unwinds.
    `written` has the same of a plan or a run alike, and corrects the surveys, which are older.
    """

    assumed: dict[str, Any] = field(factory=dict)
    written: dict[str, Any] = field(factory=dict)
    theirs: dict[str, set[Path]] = field(factory=lambda: defaultdict(set))
    _surveys: dict[str, Any] = field(factory=dict)

    async def at(self, place: str, read: Callable[[], Awaitable[Any]]) -> Any:
        return self.assumed[place] if place in self.assumed else await read()

    async def survey(self, name: str, read: Callable[[], Awaitable[Any]]) -> Any:
        """A listing, which is read once for many steps."""
        if name not in self._surveys:
            self._surveys[name] = await read()
        return self._surveys[name]

    def forget_surveys(self) -> None:
        self._surveys.clear()


class Reversal(Protocol):
    """The way back from one effect."""

    @property
    def place(self) -> str:
        """What the effect changed. Effects on one place form a chain."""

    @property
    def action(self) -> str: ...

    @property
    def subject(self) -> str | None: ...

    def claim(self, reverter: Reverter) -> None:
        """The effect is a person's, so add the parts that it changed to `reverter.theirs`."""

    async def decide(self, call: Call, scene: Scene, reverter: Reverter) -> Verdict: ...

    async def perform(self, call: WriteCall, verdict: Verdict) -> None: ...
