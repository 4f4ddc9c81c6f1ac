"""
What has become of some events since they were saved, and what came before them.

Every fact starts as unchecked, and is struck off as it is learnt. So the work can fail or be
cut short at any point, and what it leaves is true.

An AppView keeps no trace of a deletion. `getPosts` omits a deleted post, but also one across a
block, one whose author is away and one that it has not indexed yet. `getRecord` ignores blocks,
and refuses an absent author in other words. So its `RecordNotFound` is a deletion if the AppView
once had the post, or if our own PDS holds its repository and answers for itself.
"""

from collections.abc import Awaitable, Iterable
from contextlib import suppress
from random import Random

from attrs import define, field

from at_mcp.accounts.call import Call
from at_mcp.accounts.profiles import batches, read_profiles
from at_mcp.accounts.repository import Repository
from at_mcp.errors import CallError
from at_mcp.protocol.methods import Method
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, KeyMaker, parse_time
from at_mcp.social.content import reply_uri
from at_mcp.social.fields import child, children, flag, kind_of, string
from at_mcp.social.posts import Post, post_of
from at_mcp.store.inbox import InboxNotes
from at_mcp.store.journal import Journal
from at_mcp.tools.inbox.events import InboxEvent
from at_mcp.util.deferreds import gather

EARLIER_POSTS = 3
OWN_PAGES = 5
MISSING_POSTS = 20
# An answer's key is a time on the clock of whichever client wrote it.
_CLOCK_SLACK_SECONDS = 3600


@define
class Checks:
    """One call's look at `events`, which it changes. `landed` has those that are acknowledged."""

    _call: Call
    _events: list[InboxEvent]
    landed: set[str] = field(factory=set, init=False)

    def __attrs_post_init__(self) -> None:
        for event in self._events:
            event.unchecked = ["answered", "deleted", "author"] if event.is_post else ["author"]

    async def run(self) -> None:
        posts = [event for event in self._events if event.is_post]
        parents = dict.fromkeys(filter(None, (event.thread_parent_uri for event in posts)))
        await _each(
            [
                self._settle_replies(posts),
                self._find_answers(posts),
                self._look_at(posts),
                self._read_authors([event for event in self._events if not event.is_post]),
                *map(self._add_earlier, parents),
            ]
        )

    async def _settle_replies(self, posts: list[InboxEvent]) -> None:
        """A reply with `ack` may have landed while a crash or a lost answer hid that from us."""
        call, journal = self._call, Journal(self._call.runtime.database)

        async def settle(event: InboxEvent, entry: int, uri: str) -> None:
            event.reply_in_doubt = uri
            if await Repository(call).get(uri):
                event.answer(uri)
                await journal.found(entry, call.now())
                self.landed.add(event.id)

        if by_id := {event.id: event for event in posts}:
            doubts = await journal.acknowledging(call.did, by_id, call.now())
            await _each(settle(by_id[id], *each) for id in doubts for each in doubts[id])

    async def _find_answers(self, posts: list[InboxEvent]) -> None:
        """From the repository, newest first, so that another client's answer counts at once."""
        call, waiting, cursor = self._call, {event.uri: event for event in posts}, None
        for _ in range(OWN_PAGES):
            if not waiting:
                return
            records, cursor = await Repository(call).page(call.network.nsid("feed.post"), cursor)
            for record in records:
                if event := waiting.pop(reply_uri(record.value, "parent"), None):
                    event.answer(record.uri)
            reached = records and records[-1].uri.rpartition("/")[2]
            for event in [*waiting.values()]:
                if cursor is None or (reached and reached < _earliest_answer(event)):
                    waiting.pop(event.uri).checked("answered")

    async def _look_at(self, posts: list[InboxEvent]) -> None:
        call, missing = self._call, list[InboxEvent]()

        async def look(batch: list[str]) -> None:
            answer = await call.query(Method.appview("feed.getPosts"), uris=batch)
            views = {string(view, "uri"): view for view in children(answer, "posts")}
            for event in posts:
                if view := views.get(event.uri):
                    event.mark_present()
                    event.update_author(child(view, "author"))
                elif event.uri in batch:
                    missing.append(event)

        await _each(map(look, batches(event.uri for event in posts)))
        missing.sort(key=posts.index)
        await _each(
            [
                self._remember([e.uri for e in posts if e.uri and e.deleted is False]),
                self._read_authors(missing),
                *map(self._explain_absence, missing[:MISSING_POSTS]),
            ]
        )

    async def _remember(self, uris: list[str]) -> None:
        if uris and self._call.runtime.settings.jetstream:
            await InboxNotes(self._call.runtime.database).shown_by_appview(self._call.did, uris)

    async def _explain_absence(self, event: InboxEvent) -> None:
        call = self._call
        if await Repository(call).get(event.uri or ""):
            event.mark_present()
        elif (
            event.source == "notifications"
            or await InboxNotes(call.runtime.database).was_indexed(call.did, event.id)
            or await self._hosted_here(event.author_did)
        ):
            event.mark_deleted()

    async def _hosted_here(self, did: str | None) -> bool:
        method = Method.pds("com.atproto.sync.getRepoStatus")
        return bool(flag(await self._call.query(method, did=did), "active"))

    async def _read_authors(self, events: list[InboxEvent]) -> None:
        async def read(dids: list[str]) -> None:
            profiles = await read_profiles(self._call, dids)
            for event in events:
                if profile := profiles.get(event.author_did or ""):
                    event.update_author(profile)

        await _each(map(read, batches(event.author_did for event in events)))

    async def _add_earlier(self, parent: str) -> None:
        answer = await self._call.query(
            Method.appview("feed.getPostThread"),
            uri=parent,
            depth=0,
            parentHeight=EARLIER_POSTS - 1,
        )
        earlier = _leading_to(self._call.network, child(answer, "thread"))
        for event in self._events:
            if event.thread_parent_uri == parent:
                event.earlier = earlier


async def _each(steps: Iterable[Awaitable[None]]) -> None:
    """All at once. A service that fails one step leaves only that step's facts unchecked."""

    async def attempt(step: Awaitable[None]) -> None:
        with suppress(CallError):
            await step

    await gather(map(attempt, steps))


def _earliest_answer(event: InboxEvent) -> str:
    """A record key that sorts before that of any answer to it."""
    try:
        made = parse_time(event.indexed_at or "")
    except (ValueError, OverflowError):
        made = 0
    return KeyMaker(Random(0)).next(made - _CLOCK_SLACK_SECONDS)


def _leading_to(network: Network, thread: Json) -> list[Post]:
    """A thread's post and those above it that can be seen, oldest first."""
    posts: list[Post] = []
    while kind_of(network, thread) == "feed.defs#threadViewPost" and len(posts) < EARLIER_POSTS:
        posts.insert(0, post_of(network, child(thread, "post")))
        thread = child(thread, "parent")
    return posts
