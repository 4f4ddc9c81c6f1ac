"""Muting words and tags."""

from typing import Annotated, Literal

from attrs import frozen

from at_mcp.accounts.call import Call
from at_mcp.errors import invalid
from at_mcp.records.muted_words import TARGETS, MutedWord, mute, muted_words, sanitized, unmute
from at_mcp.records.text import check_length
from at_mcp.syntax import format_time, parse_time
from at_mcp.tools.declaration import Tool
from at_mcp.tools.kinds import about
from at_mcp.tools.writing.changes import (
    NO_SWAP,
    UNDO_WITH_PREVIOUS,
    ChangeReceipt,
    checked_time,
    id_maker,
)

_DAYS = {"24h": 1, "7d": 7, "30d": 30}


@frozen(kw_only=True)
class WordArguments:
    value: str

    def __attrs_post_init__(self) -> None:
        if not (word := sanitized(self.value)).strip():
            raise invalid("value", "must hold a word, tag or phrase")
        check_length("value", word, graphemes=1000, bytes=10_000)


@frozen(kw_only=True)
class MuteWordArguments(WordArguments):
    tags_only: bool = False
    targets: Annotated[list[str] | None, about("Instead of tags_only: tag, content.")] = None
    duration: Literal["24h", "7d", "30d", "forever"] = "forever"
    expires_at: Annotated[str | None, about("Instead of duration: an ISO 8601 time.")] = None
    only_non_followed: bool = False

    @property
    def places(self) -> list[str]:
        if self.targets:
            return list(dict.fromkeys(target.strip().lower() for target in self.targets))
        return ["tag"] if self.tags_only else list(TARGETS)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not set(self.places) <= set(TARGETS):
            raise invalid("targets", f"may hold only {' and '.join(TARGETS)}")
        if self.tags_only and "content" in self.places:
            raise invalid("targets", "holds content, which tags_only rules out; give one of them")
        if self.expires_at is not None:
            checked_time("expires_at", self.expires_at)
            if self.duration in _DAYS:
                raise invalid("expires_at", "cannot be given with duration")

    def end(self, now: float) -> str | None:
        if self.duration in _DAYS:
            return format_time(now + _DAYS[self.duration] * 24 * 3600)
        if self.expires_at is None:
            return None
        if parse_time(self.expires_at) <= now:
            raise invalid("expires_at", f"has passed; it is now {format_time(now)}")
        return checked_time("expires_at", self.expires_at)


@frozen(kw_only=True)
class MuteReceipt(ChangeReceipt[list[MutedWord]]):
    value: str


@frozen(kw_only=True)
class UnmuteReceipt(MuteReceipt):
    removed: list[MutedWord]


@Tool.manage()
async def mute_word(call: Call, arguments: MuteWordArguments) -> MuteReceipt:
    """Mute a word, tag or phrase, or change its mute. The app hides matches; reads here do not."""
    value, now = arguments.value, call.now()
    end = arguments.end(now)
    change = await call.identity.preferences.adjust(
        call,
        lambda saved: muted_words(saved, now, value),
        lambda saved: mute(
            saved, value, arguments.places, arguments.only_non_followed, end, id_maker(call)
        ),
    )
    undo = UNDO_WITH_PREVIOUS if change.previous else "To undo, call unmute_word."
    return MuteReceipt.of("mute_word", change, undo, NO_SWAP, value=change.now[0].value)


@Tool.manage()
async def unmute_word(call: Call, arguments: WordArguments) -> UnmuteReceipt:
    """Stop muting a word, tag or phrase. get_preferences lists them."""
    value, now = arguments.value, call.now()
    change = await call.identity.preferences.adjust(
        call,
        lambda saved: muted_words(saved, now, value),
        lambda saved: unmute(saved, value, id_maker(call)),
    )
    undo = "To undo, call mute_word with the removed values."
    return UnmuteReceipt.of(
        "unmute_word", change, undo, NO_SWAP, value=sanitized(value), removed=change.previous
    )
