"""
Reads whose posts and accounts carry notes on what the app would do with them.

A read never fails for want of these moderation notes; it says why they are missing.
"""

from typing import TypeVar

from attrs import define, evolve, field
from msgspec import UNSET, UnsetType

from at_mcp.accounts.call import Call
from at_mcp.errors import CallError, invalid
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.social.fields import child, children, string
from at_mcp.social.labelers import Labeler, labeler_of, labelers
from at_mcp.social.moderation import Moderator, Place
from at_mcp.social.muted_words import muted_words
from at_mcp.social.pages import ROOM, Listing, Page
from at_mcp.social.posts import Post
from at_mcp.social.preferences import PreferenceList
from at_mcp.social.profiles import Profile
from at_mcp.toolkit.argument_types import PageArguments
from at_mcp.toolkit.paging import Fetch, fetch_page, querying, whole_page

Moderated = TypeVar("Moderated", bound=Post | Profile)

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
    """
    Adds moderation notes to what one call reads.

    It must `learn` from an answer before it can `annotate` what is in it. `failure` says why
    it could not.
    """

    call: Call
    # Whose feed this is, by handle or DID.
    owner: str | None = None
    failure: str | UnsetType = field(default=UNSET, init=False)
    _moderator: Moderator | None = field(default=None, init=False)

    async def learn(self, answer: Json) -> Json:
        if not self.failure:
            try:
                await self._learn(answer)
            except CallError as problem:
                self.failure = f"{problem.code.name}: {problem.reason}"
        return answer

    async def _learn(self, answer: Json) -> None:
        call = self.call
        if self._moderator is None:
            saved = await call.recent_preferences(_SETTINGS_MAX_AGE, PATIENCE_SECONDS)
            self._moderator = Moderator(call.did, saved, muted_words(saved, call.now()))
        moderator = self._moderator
        unknown = [did for did in labelers(moderator.saved) if did not in moderator.labelers]
        sources = _label_sources(answer) if unknown else ()
        if wanted := [did for did in unknown if did in sources]:
            reading = read_labelers(call, moderator.saved, wanted)
            found = await call.deadline.within(PATIENCE_SECONDS, reading)
            moderator.labelers |= {labeler.did: labeler for labeler in found}

    def annotate(self, item: Moderated, place: Place) -> Moderated:
        if self.owner and isinstance(item, Post) and self.owner in (item.author, item.author_did):
            place = "own_feed"
        if self._moderator:
            self._moderator.annotate(item, place)
        return item

    def learning(self, fetch: Fetch) -> Fetch:
        async def learnt(limit: int, cursor: str | None) -> Json:
            return await self.learn(await fetch(limit, cursor))

        return learnt

    def annotating(self, listing: Listing[Moderated]) -> Listing[Moderated]:
        def annotated(network: Network, view: Json) -> Moderated:
            return self.annotate(listing.summarise(network, view), "list")

        return evolve(listing, summarise=annotated)


async def read_moderated(
    call: Call,
    listing: Listing[Moderated],
    arguments: PageArguments,
    method: Method,
    key: str,
    /,
    **parameters: object,
) -> Page[Moderated]:
    """As `read_page`."""
    return await fetch_moderated(
        call, listing, arguments, querying(call, method, **parameters), key
    )


async def fetch_moderated(
    call: Call, listing: Listing[Moderated], arguments: PageArguments, fetch: Fetch, key: str
) -> Page[Moderated]:
    moderation = ModeratedRead(call)
    page, _ = await fetch_page(
        call, moderation.annotating(listing), arguments, moderation.learning(fetch), key
    )
    page.moderation_unread = moderation.failure
    return page


async def whole_moderated(
    call: Call, listing: Listing[Moderated], answer: Json, key: str, room: int = ROOM
) -> Page[Moderated]:
    """As `whole_page`."""
    moderation = ModeratedRead(call)
    page = await whole_page(
        call, moderation.annotating(listing), await moderation.learn(answer), key, room
    )
    page.moderation_unread = moderation.failure
    return page


# Every other field of a view may lead to a label that counts.
_NOT_MODERATED = frozenset({"viewer", "associated", "status", "threadgate", "images"})
_NOT_MODERATED_OR_RECORD = _NOT_MODERATED | {"record", "value"}


def _label_sources(answer: Json) -> set[str | None]:
    """
    Who made the labels on the views in `answer`, at any depth.

    What stands beside a `cid` as a record is a stranger's, of any size and shape, and is not read.
    """
    sources: set[str | None] = set()
    views = [answer]
    while views:
        view = views.pop()
        skipped = _NOT_MODERATED_OR_RECORD if "cid" in view else _NOT_MODERATED
        for key, value in view.items():
            if type(value) is dict:
                if key not in skipped:
                    views.append(value)
            elif type(value) is list and value and key not in skipped:
                if key == "labels":
                    sources.update(string(label, "src") for label in children(view, key))
                else:
                    views += children(view, key)
    return sources
