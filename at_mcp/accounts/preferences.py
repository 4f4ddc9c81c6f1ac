"""An account's preferences, which every read and every post depends on."""

from collections.abc import Callable
from copy import deepcopy
from math import inf
from typing import Generic, TypeVar

from attrs import define, field, frozen

from at_mcp.accounts.call import Call, Caller
from at_mcp.errors import CallError, Unreadable
from at_mcp.records.label_settings import MAX_LABELERS, subscriptions
from at_mcp.records.preferences import PreferenceList
from at_mcp.syntax import Json
from at_mcp.waiting import Shared

T = TypeVar("T")
_LABELERS_MAX_AGE = 300
# Polling reads them again only after both, so that it adds little to a sweep at any interval.
_LABELERS_MAX_AGE_IN_BACKGROUND, _LABELERS_USES_IN_BACKGROUND = 3600, 85
_LABELERS_WAIT_SECONDS = 3


@frozen
class Change(Generic[T]):
    previous: T
    now: T

    @property
    def unchanged(self) -> bool:
        return self.previous == self.now


@define
class Preferences:
    _entries: list[Json] = field(factory=list, init=False)
    _read_at: float = field(default=-inf, init=False)
    _edits: int = field(default=0, init=False)
    _background_uses_left: int = field(default=0, init=False)
    _reading: Shared[list[Json]] = field(factory=Shared, init=False)

    async def read(self, call: Call) -> list[Json]:
        """As the service holds them now. Do not change what comes back."""
        edits, asked_at = self._edits, call.now()
        entries = (await call.query("actor.getPreferences")).get("preferences")
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise Unreadable("The account's preferences could not be read.")
        if edits == self._edits:
            self._entries, self._read_at = entries, asked_at
            self._background_uses_left = _LABELERS_USES_IN_BACKGROUND
        return entries

    async def recent(self, call: Call, max_age: float, patience: float = inf) -> list[Json]:
        """As they were at most `max_age` seconds ago, our own edits included."""
        if 0 <= call.now() - self._read_at < max_age:
            return self._entries
        if call.caller.background:
            call.identity.session.limits.charge()
        reading = self._reading.join(lambda: call.identity.run(Caller("preferences"), self.read))
        return await call.deadline.within(patience, reading)

    async def edit(self, call: Call, change: Callable[[list[Json]], list[Json]]) -> bool:
        """
        Write what `change` makes of a copy of them; say whether that differed.

        The protocol has no swap for these: another client's edit in between is lost.
        """
        async with call.turn():
            before = await self.read(call)
            after = change(deepcopy(before))
            if after == before:
                return False
            try:
                await call.procedure("actor.putPreferences", {"preferences": after})
            finally:
                self._edits += 1
                self._read_at = -inf
                # A reading in flight may have been answered before the write.
                self._reading = Shared()
            return True

    async def current(self, call: Call) -> PreferenceList:
        return PreferenceList(call.network, await self.read(call))

    async def adjust(
        self,
        call: Call,
        setting: Callable[[PreferenceList], T],
        change: Callable[[PreferenceList], object],
    ) -> Change[T]:
        """`edit`, unless `setting` reads the same after `change`: a default need not be stored."""
        readings: list[T] = []

        def edited(entries: list[Json]) -> list[Json]:
            saved = PreferenceList(call.network, deepcopy(entries))
            readings.append(setting(saved))
            change(saved)
            readings.append(setting(saved))
            return entries if Change(*readings).unchanged else saved.entries

        await self.edit(call, edited)
        return Change(*readings)

    async def labelers(self, call: Call) -> str:
        """The `atproto-accept-labelers` header. A read goes on if they cannot be learnt."""
        await call.ready()
        max_age: float = _LABELERS_MAX_AGE
        if call.caller.background:
            max_age = inf if self._background_uses_left > 0 else _LABELERS_MAX_AGE_IN_BACKGROUND
            self._background_uses_left -= 1
        try:
            entries = await self.recent(call, max_age, _LABELERS_WAIT_SECONDS)
        except CallError:
            entries = self._entries
        own = call.network.labeler_did
        others = [did for did in subscriptions(PreferenceList(call.network, entries)) if did != own]
        return ",".join([f"{own};redact", *others[:MAX_LABELERS]])
