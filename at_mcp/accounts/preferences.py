"""Changing the account's preferences, which are read and written whole."""

from collections.abc import Callable
from copy import deepcopy
from typing import Generic, TypeVar

from attrs import frozen

from at_mcp.accounts.writing import WriteCall
from at_mcp.protocol.methods import Method
from at_mcp.social.preferences import PreferenceList

T = TypeVar("T")

_PUT_PREFERENCES = Method.preferences("actor.putPreferences")


@frozen
class Change(Generic[T]):
    """One setting, before a write and after it."""

    previous: T
    now: T

    @property
    def unchanged(self) -> bool:
        return self.previous == self.now


async def adjust_preferences(
    call: WriteCall,
    setting: Callable[[PreferenceList], T],
    change: Callable[[PreferenceList], object],
) -> Change[T]:
    """
    Write what `change` makes of the preferences, unless `setting` then reads the same.

    So a default is not stored. The protocol has no swap for preferences, so another client's edit
    between the read and the write is lost.
    """
    async with call.turn():
        before = (await call.preferences()).entries
        saved = PreferenceList(call.network, deepcopy(before))
        previous = setting(saved)
        change(saved)
        changed = Change(previous, setting(saved))
        if not changed.unchanged and saved.entries != before:
            try:
                await call.procedure(_PUT_PREFERENCES, {"preferences": saved.entries})
            finally:
                call.identity.preference_cache.invalidate()
        return changed
