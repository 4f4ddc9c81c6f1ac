"""
Reading an account's incoming messages, oldest first.

The chat service keeps one log for all of an account's conversations, ordered by revision. Each
page is saved with the revision that it reaches, so a restart repeats nothing and skips nothing.

The log gives no history, and may forget its oldest entries. So at the first start, and whenever it
has not been read to its end for an hour, the conversations themselves are searched for what came
between the saved revision and the first that the log still has.
"""

from collections.abc import Awaitable, Callable, Iterable

from attrs import Factory, define, field
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from at_mcp.accounts.message_access import discreetly
from at_mcp.errors import CallError, Code, Unreadable
from at_mcp.inbound.events import message_event
from at_mcp.inbound.faults import RecentFault
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json, parse_time
from at_mcp.social.fields import child, children, string
from at_mcp.social.messages import DEFS, by_did, in_context
from at_mcp.store.chat import ChatEntry, ChatPosition, ChatPositions

LONG_STOP_SECONDS = 3600
# The most pages that one sweep reads of the log, of the conversations, or of one of them.
PAGES = 10
# The most requests for one search of the conversations, and the most messages that it keeps.
SEARCH_REQUESTS, _SEARCH_KEPT = 200, 1000
_PAGE_SIZE = 100
_CREATED, _DELETED = f"{DEFS}logCreateMessage", f"{DEFS}logDeleteMessage"
_WRITTEN = (f"{DEFS}messageView", f"{DEFS}deletedMessageView")

# Given the name of a `convo` method and its parameters, it asks the chat service.
Ask = Callable[[str, Json], Awaitable[Json]]


@define
class ChatLog:
    """
    The reader of one account's chat log, which saves the messages of others to its lane.

    `arrived` is called when it adds events. `fault` says that something may have been left out.
    `lead` gives how far our clock is ahead of the service's.
    """

    _store: ChatPositions
    _network: Network
    _clock: IReactorTime
    _did: str
    _name: str
    _ask: Ask
    _arrived: Callable[[], object]
    _lead: Callable[[], float]
    fault: RecentFault = field(
        default=Factory(lambda self: RecentFault(self._clock), takes_self=True), init=False
    )
    _requests_left: int = field(default=0, init=False)
    _log = Logger()

    async def read(self, position: ChatPosition) -> None:
        """Read until the log ends or the room does, for `PAGES` pages at most."""
        if position.held:
            return
        level_at, now = position.level_at, self._clock.seconds()
        more = True
        if position.rev is None or level_at is None or abs(now - level_at) > LONG_STOP_SECONDS:
            position, more = await self._catch_up(position)
        for _ in range(PAGES):
            if not more or position.held:
                return
            rev = position.rev or ""
            logs = await self._page(rev)
            reached = logs[-1]["rev"] if logs else None
            position = await self._save(self._entries(logs), reached, level=not logs)
            more = bool(logs) and position.rev == reached

    async def _page(self, after: str) -> list[Json]:
        answer = await self._ask("getLog", {"cursor": after})
        if not isinstance(answer.get("logs"), list):
            raise Unreadable("The chat service's log could not be read.")
        logs = [each for each in children(answer, "logs") if _rev(each) > after]
        return sorted(logs, key=_rev)

    def _entries(self, logs: Iterable[Json]) -> list[ChatEntry]:
        entries = []
        for each in logs:
            if (kind := each.get("$type")) in (_CREATED, _DELETED):
                view, profiles = child(each, "message"), by_did(children(each, "relatedProfiles"))
                conversation = string(each, "convoId") or ""
                entries.append(
                    self._entry(_rev(each), view, conversation, profiles, kind == _DELETED)
                )
        return [*filter(None, entries)]

    def _entry(
        self, rev: str, view: Json, conversation: str, profiles: Json, deleted: bool = False
    ) -> ChatEntry | None:
        """None for the account's own message, and for what nobody wrote."""
        sender, now = string(child(view, "sender"), "did"), self._clock.seconds()
        if sender in (None, self._did) or not string(view, "id"):
            return None
        whole = in_context(view, conversation, profiles, self._did)
        if deleted:
            whole["$type"] = f"{DEFS}deletedMessageView"
        try:
            with discreetly():
                event = message_event(self._network, self._did, whole, now)
        except Exception:
            if self.fault.text is None:
                self._log.failure("Reading a message failed unexpectedly.")
            self.fault.note("A message came without its content; the log has the cause.")
            event = message_event(self._network, self._did, whole, now, bare=True)
        return ChatEntry(rev, event, deleted)

    async def _catch_up(self, position: ChatPosition) -> tuple[ChatPosition, bool]:
        """Save what the log cannot give. Also returns whether the log is to be read next."""
        # Asked first: whatever comes during the search is after it, and so is left to the log.
        newest = await self._ask("getLog", {})
        head = max([string(newest, "cursor") or "", *map(_rev, children(newest, "logs"))])
        kept = await self._first_kept(position.rev) if position.rev else None
        self._requests_left = SEARCH_REQUESTS
        conversations = await self._conversations(position.rev or "")
        head = head or max(map(_rev, conversations), default="")
        found: list[ChatEntry] = []
        for conversation in conversations:
            found += [
                entry
                for entry in await self._messages(conversation, position)
                if (entry.rev < kept if kept else entry.rev <= head)
            ]
            found = sorted(found, key=lambda entry: entry.rev)[:_SEARCH_KEPT]
        whole = len(found) < _SEARCH_KEPT
        if level := whole and not kept:
            reached = max(head, position.rev or "") or None
        else:
            reached = found[-1].rev if found else position.rev
        position = await self._save(found, reached, level)
        return position, whole and not level and position.rev == reached

    async def _first_kept(self, after: str) -> str | None:
        try:
            return next(map(_rev, await self._page(after)), None)
        except CallError as error:
            # It may refuse a cursor that is older than its log.
            if error.code in (Code.upstream_rejected, Code.response_unreadable):
                return None
            raise

    async def _conversations(self, after: str) -> list[Json]:
        """Those in which anything has happened."""
        pages = await self._search("listConvos", {}, "convos", lambda each: _rev(each) <= after)
        listed = {string(each, "id"): each for page in pages for each in children(page, "convos")}
        return [each for id, each in listed.items() if id and _rev(each) > after]

    async def _messages(self, conversation: Json, position: ChatPosition) -> list[ChatEntry]:
        since = position.since - self._lead()

        def old(view: Json) -> bool:
            return _rev(view) <= (position.rev or "") or _sent_before(view, since)

        if (last := child(conversation, "lastMessage")) and old(last):
            return []
        id, members = conversation["id"], children(conversation, "members")
        try:
            pages = await self._search("getMessages", {"convoId": id}, "messages", old)
        except CallError as error:
            if error.code is Code.message_refused:
                self.fault.note("A blocked or closed conversation could not be searched.")
            elif error.code is not Code.not_found:
                raise
            # It is closed to the account, or the account has left it since it was listed.
            return []
        entries = (
            self._entry(_rev(view), view, id, profiles)
            for page in pages
            for profiles in [by_did([*members, *children(page, "relatedProfiles")])]
            for view in children(page, "messages")
            if view.get("$type") in _WRITTEN and not old(view)
        )
        return [*filter(None, entries)]

    async def _search(
        self, method: str, parameters: Json, key: str, old: Callable[[Json], bool]
    ) -> list[Json]:
        """The pages of a list that is newest first, down to one that ends in something `old`."""
        pages, cursor = [], None
        for _ in range(min(PAGES, self._requests_left)):
            self._requests_left -= 1
            page = await self._ask(method, parameters | {"limit": _PAGE_SIZE, "cursor": cursor})
            if not isinstance(page.get(key), list):
                raise Unreadable("The chat service's answer could not be read.")
            pages.append(page)
            if not (cursor := string(page, "cursor")) or any(map(old, children(page, key)[-1:])):
                return pages
        if self.fault.text is None:
            self._log.warn("{name} has too many messages to search them all.", name=self._name)
        self.fault.note("Too many messages came to search them all; get_messages has any missed.")
        return pages

    async def _save(
        self, entries: list[ChatEntry], reached: str | None, level: bool
    ) -> ChatPosition:
        now = self._clock.seconds()
        position, grown = await self._store.save(self._did, entries, reached, level, now)
        if grown:
            self._arrived()
        return position


def _rev(view: Json) -> str:
    return string(view, "rev") or ""


def _sent_before(view: Json, time: float) -> bool:
    try:
        return parse_time(string(view, "sentAt") or "") < time
    except (ValueError, OverflowError):
        return False
