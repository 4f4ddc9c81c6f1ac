"""
Reads whose posts and accounts carry notes on what the app would do with them.

A read never fails for want of these marks; it says why they are missing.
"""

from typing import TypeVar

from attrs import define, evolve, field
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children
from at_mcp.social.labelers import Labeler, labeler_of, labelers
from at_mcp.social.moderation import Moderator, Place
from at_mcp.social.muted_words import muted_words
from at_mcp.social.pages import ROOM, Listing, Page
from at_mcp.social.posts import Post
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.profiles import Profile
from at_mcp.toolkit.argument_types import PageArguments
from at_mcp.toolkit.paging import Fetch, fetch_page, querying, whole_page
from at_mcp.util import codec

Subject = TypeVar("Subject", bound=Post | Profile)

_SETTINGS_MAX_AGE = 300
# What only adds to an answer must not use up the call's time.
PATIENCE_SECONDS = 2


async def read_labelers(call: Call, saved: PreferenceList, dids: list[str]) -> list[Labeler]:
    """In the order asked for. An account that runs no labeler is left out."""
    answer = await call.query(Method.appview("labeler.getServices"), dids=dids, detailed=True)
    views = {str(child(view, "creator").get("did")): view for view in children(answer, "views")}
    return [labeler_of(call.network, views[did], saved) for did in dids if did in views]


async def named_labeler(call: Call, saved: PreferenceList, argument: str, did: str) -> Labeler:
    if not (found := await read_labelers(call, saved, [did])):
        raise invalid(argument, "names an account that runs no labeler")
    return found[0]


async def subscribed_labeler(call: Call, saved: PreferenceList, actor: str) -> Labeler:
    """For a `labeler` argument."""
    labeler = await named_labeler(call, saved, "labeler", await call.resolve(actor))
    if not labeler.subscribed:
        raise invalid("labeler", "is not one of this account's; call subscribe_labeler first")
    return labeler


@define
class ModeratedRead:
    """For one call. It must `learn` from an answer before it can `mark` what is in it."""

    call: Call
    # Whose feed this is, by handle or DID.
    owner: str | None = None
    unread: str | UnsetType = field(default=UNSET, init=False)
    _judge: Moderator | None = field(default=None, init=False)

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
            saved = await call.recent_preferences(_SETTINGS_MAX_AGE, PATIENCE_SECONDS)
            self._judge = Moderator(call.did, saved, muted_words(saved, call.now()))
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


async def read_moderated(
    call: Call,
    listing: Listing[Subject],
    arguments: PageArguments,
    method: Method,
    key: str,
    /,
    **parameters: object,
) -> Page[Subject]:
    """As `read_page`."""
    return await fetch_moderated(
        call, listing, arguments, querying(call, method, **parameters), key
    )


async def fetch_moderated(
    call: Call, listing: Listing[Subject], arguments: PageArguments, fetch: Fetch, key: str
) -> Page[Subject]:
    judging = ModeratedRead(call)
    page, _ = await fetch_page(
        call, judging.marking(listing), arguments, judging.learning(fetch), key
    )
    page.moderation_unread = judging.unread
    return page


async def whole_moderated(
    call: Call, listing: Listing[Subject], answer: Json, key: str, room: int = ROOM
) -> Page[Subject]:
    """As `whole_page`."""
    judging = ModeratedRead(call)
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
