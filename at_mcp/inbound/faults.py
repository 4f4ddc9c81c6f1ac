"""How long a status speaks of a failure that nothing is going to try again."""

from math import inf

from attrs import define, field
from twisted.internet.interfaces import IReactorTime

SHOWN_SECONDS = 600


@define
class RecentFault:
    """The latest such failure. No success will come to clear it, so time does."""

    _clock: IReactorTime
    _text: str | None = field(default=None, init=False)
    _at: float = field(default=-inf, init=False)

    @property
    def text(self) -> str | None:
        return self._text if 0 <= self._clock.seconds() - self._at < SHOWN_SECONDS else None

    def note(self, text: str) -> None:
        self._text, self._at = text, self._clock.seconds()
