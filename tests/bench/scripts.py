"""
Each job as a frugal agent would do it, with the release in `text` and with this tree in `compact`.

A script acts only on the facts of its request and on the text of results.
"""

import re

from attrs import frozen

from bench.jobs import ANSWER, LIST_NAME, NOTES, SCRAP, TOPIC, Facts, key_of

_EVENT = r"\bev_\w+"
_LINK = r'https://[^\s"]+/post/\w+'
_LIST = r"at://[\w:./]+\.list/\w+|https://\S+/lists/\w+"


def _find(pattern, text):
    match = re.search(pattern, text, re.MULTILINE)
    return match and match[match.lastindex or 0]


def _items(text):
    return [each for each in text.split("\n\n") if re.match(r"\d+\. ", each)]


def _words(item):
    """Those of the post itself, and not of one that it answers or quotes."""
    return _find(r"^> (.*)", item) or ""


def _account(item):
    return _find(r"@([\w.-]+)", item)


def _likes(text):
    return int(_find(r"(\d+) likes?", text) or 0)


@frozen
class Script:
    """The jobs whose steps are the same on both sides. `ask` calls a tool, and gives its text."""

    ask: object
    facts: Facts

    def post_in(self, item):
        """The name by which tools take the post that this item shows."""
        raise NotImplementedError

    async def thread(self):
        return _find(_LINK, await self.ask("post_thread", posts=[{"text": each} for each in NOTES]))

    async def clean_up(self):
        me = self.facts.me
        for item in _items(await self.ask("search_posts", query=SCRAP, detail="brief", author=me)):
            await self.ask("delete_post", uri=self.post_in(item))
        for item in _items(await self.ask("get_follows", actor=me)):
            if "follows you" not in item:
                await self.unfollow(_account(item))

    async def digest(self):
        items = await self.skim("get_timeline", since=self.facts.yesterday, mark_read=True)
        others = [each for each in items if _account(each) != self.facts.me]
        return [key_of(self.post_in(each)) for each in others if TOPIC in _words(each)]

    async def idle(self):
        events = re.findall(_EVENT, await self.ask("get_inbox"))
        return events + await self.skim("get_timeline", since="last_read")

    async def skim(self, tool, **arguments):
        """The items of every page."""
        items, arguments = [], {"detail": "brief", "limit": 50, **arguments}
        while True:
            page = await self.ask(tool, **arguments)
            items += _items(page)
            if not (cursor := _find(r"cursor: (\S+)$", page)):
                return items
            arguments["cursor"] = cursor

    async def new_list(self):
        return _find(_LIST, await self.ask("create_list", name=LIST_NAME, purpose="curate"))


class Released(Script):
    def post_in(self, item):
        return _find(r"^(?:uri: )?(at://\S+)", item)

    async def results(self):
        # Only a full post has counts. This reads less than the whole week in full would.
        week = await self.skim("get_author_feed", actor=self.facts.me, since=self.facts.last_week)
        uris = [self.post_in(each) for each in week if "\nreply to " not in each]
        posts = _items(await self.ask("get_posts", uris=uris))
        return len(posts), sum(map(_likes, posts)), key_of(self.post_in(max(posts, key=_likes)))

    async def history(self):
        # A search by `mentions` would miss replies and quotes, which mention nobody.
        items = await self.skim("get_author_feed", actor=self.facts.me)
        return [_words(each) for each in items if f"@{self.facts.regular}" in each]

    async def triage(self):
        inbox = await self.ask("get_inbox", limit=50)
        events = [each for each in inbox.split("\n\n") if _words(each)]
        # Only a full post names its parent.
        since = _find(r"^\w+ from .* (\S+Z)$", events[0])
        sent = await self.ask("get_author_feed", actor=self.facts.me, since=since)
        for event in events:
            uri = self.post_in(event)
            if _words(event).endswith("?") and uri not in sent:
                await self.ask("reply", uri=uri, text=ANSWER)
            elif "thank you" in _words(event):
                await self.ask("like", uri=uri, cid=_find(r"cid: (\w+)", event))
        await self.ask("ack_inbox", ids=re.findall(_EVENT, inbox))

    async def list(self):
        made = await self.new_list()
        for member in self.facts.members:
            await self.ask("add_to_list", list=made, actor=member)

    async def unfollow(self, handle):
        await self.ask("unfollow", uri=handle)


class Compact(Script):
    def post_in(self, item):
        # An indented post is context.
        return _find(r"^(?! ).*?([\w.:-]+/\w{13})\b", item)

    async def results(self):
        stats = await self.ask("get_post_stats", since=self.facts.last_week)
        totals, *posts = _find(r"^Posts: (?:.+\n)+", stats + "\n").splitlines()
        best = self.post_in(max(posts, key=_likes))
        return int(_find(r"\d+", totals)), _likes(totals), key_of(best)

    async def history(self):
        items = _items(await self.ask("get_exchanges", actor=self.facts.regular))
        return [_words(each) for each in items]

    async def triage(self):
        waiting = []
        for event in (await self.ask("get_inbox", limit=50)).split("\n\n"):
            if _words(event).endswith("?") and "\nyou answered it" not in event:
                await self.ask("reply", uri=self.post_in(event), text=ANSWER, ack=True)
                continue
            if "thank you" in _words(event):
                await self.ask("like", uri=self.post_in(event))
            waiting += re.findall(_EVENT, event)
        await self.ask("ack_inbox", ids=waiting)

    async def list(self):
        await self.ask("add_to_list", list=await self.new_list(), actors=self.facts.members)

    async def unfollow(self, handle):
        await self.ask("unfollow", actor=handle)
