"""
Reads whose posts and accounts are marked with what the app would do with them.

A read never fails for want of these marks; it says why they are missing.
"""

from typing import TypeVar

from attrs import define, evolve, field
from msgspec import UNSET, UnsetType

from at_mcp import codec
from at_mcp.accounts.call import Call
from at_mcp.errors import CallError
from at_mcp.network import Network
from at_mcp.records.label_settings import labelers
from at_mcp.records.muted_words import muted_words
from at_mcp.records.preferences import PreferenceList
from at_mcp.syntax import Json
from at_mcp.tools.kinds import PageArguments
from at_mcp.tools.reading.labelers import read_labelers
from at_mcp.tools.reading.paging import Fetch, fetch_page, querying, whole_page
from at_mcp.views.accounts import Profile
from at_mcp.views.judging import Judge, Place
from at_mcp.views.pages import ROOM, Listing, Page
from at_mcp.views.posts import Post

Subject = TypeVar("Subject", bound=Post | Profile)

_SETTINGS_MAX_AGE = 300
# What only adds to an answer must not use up the call's time.
PATIENCE_SECONDS = 2


@define
class Judging:
    """For one call. It must `learn` from an answer before it can `mark` what is in it."""

    call: Call
    # Whose feed this is, by handle or DID.
    owner: str | None = None
    unread: str | UnsetType = field(default=UNSET, init=False)
    _judge: Judge | None = field(default=None, init=False)

    async def learn(self, answer: Json) -> Json:
        if not self.unread:
            try:
                await self._learn(answer)
            except CallError as problem:
                self.unread = f"{problem.code.name}: {problem.reason}"
        return answer

    async def _learn(self, answer: Json) -> None:
        call = self.call
        if self._judge is None:
            entries = await call.identity.preferences.recent(
                call, _SETTINGS_MAX_AGE, PATIENCE_SECONDS
            )
            saved = PreferenceList(call.network, entries)
            self._judge = Judge(call.did, saved, muted_words(saved, call.now()))
        judge = self._judge
        unknown = [did for did in labelers(judge.saved) if did not in judge.labelers]
        if wanted := _with_labels_in(answer, unknown):
            reading = read_labelers(call, judge.saved, wanted)
            found = await call.deadline.within(PATIENCE_SECONDS, reading)
            judge.labelers |= {labeler.did: labeler for labeler in found}

    def mark(self, item: Subject, place: Place) -> Subject:
        if self.owner and isinstance(item, Post) and self.owner in (item.author, item.author_did):
            place = "own_feed"
        if self._judge:
            self._judge.mark(item, place)
        return item

    def learning(self, fetch: Fetch) -> Fetch:
        async def learnt(limit: int, cursor: str | None) -> Json:
            return await self.learn(await fetch(limit, cursor))

        return learnt

    def marking(self, listing: Listing[Subject]) -> Listing[Subject]:
        def marked(network: Network, view: Json) -> Subject:
            return self.mark(listing.summarise(network, view), "list")

        return evolve(listing, summarise=marked)


async def read_judged(
    call: Call,
    listing: Listing[Subject],
    arguments: PageArguments,
    method: str,
    key: str,
    /,
    **parameters: object,
) -> Page[Subject]:
    """As `read_page`."""
    return await fetch_judged(call, listing, arguments, querying(call, method, **parameters), key)


async def fetch_judged(
    call: Call, listing: Listing[Subject], arguments: PageArguments, fetch: Fetch, key: str
) -> Page[Subject]:
    judging = Judging(call)
    page, _ = await fetch_page(
        call, judging.marking(listing), arguments, judging.learning(fetch), key
    )
    page.moderation_unread = judging.unread
    return page


async def whole_judged(
    call: Call, listing: Listing[Subject], answer: Json, key: str, room: int = ROOM
) -> Page[Subject]:
    """As `whole_page`."""
    judging = Judging(call)
    page = await whole_page(call, judging.marking(listing), await judging.learn(answer), key, room)
    page.moderation_unread = judging.unread
    return page


def _with_labels_in(answer: Json, dids: list[str]) -> list[str]:
    """At any depth. Searching the JSON is several times as fast as walking the answer."""
    try:
        _, *labels = codec.encode(answer).split(b'"src":"')
    except RecursionError:
        return dids
    sources = {label[: label.index(b'"')] for label in labels}
    return [did for did in dids if did.encode() in sources]
