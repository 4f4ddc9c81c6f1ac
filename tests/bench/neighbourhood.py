"""An account with three weeks behind it and a day's work ahead, on the reference network."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from random import Random
from secrets import token_hex

from attrs import define, field

from at_mcp.protocol.syntax import KeyMaker, format_time
from support.network import Person

HOUR, DAY = 3600, 24 * 3600
POST, LIKE, REPOST = (f"app.bsky.feed.{name}" for name in ("post", "like", "repost"))
FOLLOW = "app.bsky.graph.follow"
_PROFILE = "app.bsky.actor.profile"
_TRADES = "potter sailor editor farmer tailor ranger singer brewer weaver porter keeper mapper"
_TOPICS = "tide tables,harbour charts,storm warnings,ferry times,buoy readings,moon phases,sea maps"
_NEWS = (
    "The {} now refresh every ten minutes, and each reading says which station it came from.",
    "A note on {}: the figures for the outer islands were an hour late this morning. That is "
    "mended, and the archive has been corrected back to the start of the month.",
    "We have been asked how far ahead {} can be trusted. Three days is safe, a week is a fair "
    "guess, and anything beyond that is for planning only. The method is in the manual.",
)
_CHATTER = (
    "Spent the morning comparing {} with my grandmother's almanac. The almanac held up well.",
    "Long day on the water. If you depend on {}, check them twice this week: the wind has been "
    "backing all afternoon and nothing on the east side is running when it says it will.",
    "I gave a short talk on {} at the library tonight. Eleven people came, which is nine more than "
    "last time, and one of them had kept a notebook of every high water since 1974. I am going "
    "back on Saturday with a scanner.",
    "Not a good week for {}.",
)
_QUESTION = "do the {} cover the north coast as well, or only the stations listed in the manual?"
_THANKS = "thank you for the work on {}, it saved our club a wasted trip out on Sunday morning."
_REMARK = "I passed the piece about {} on to the harbour office, who had not seen it before."
_ANSWER = "Good point about {}. I have checked it against the station's own log, and it holds."
_SCRAPS = ("test, please ignore", "test 2, please ignore", "another test, please ignore")


@define(eq=False)
class Record:
    """`ref` has its `uri` and `cid` once it is written."""

    author: Person
    value: dict
    age: float
    ref: dict = field(factory=dict)
    likes: int = 0

    @property
    def uri(self):
        return self.ref["uri"]

    @property
    def text(self):
        return self.value["text"]

    @property
    def parent(self):
        return self.value.get("reply", {}).get("parent", {}).get("uri")


class Neighbourhood:
    """
    An account and twelve neighbours, the same each time but for identifiers and dates.

    What the jobs are checked against is kept here, and no script sees it.
    """

    def __init__(self, network):
        self.network, self.now = network, time.time()
        self.records, self._unwritten = [], defaultdict(list)
        self._topics = cycle(_TOPICS.split(","))
        with ThreadPoolExecutor(4) as pool:
            self.agent, *self.neighbours = pool.map(self._person, ["tides", *_TRADES.split()])
        self.regular = self.neighbours[0]
        self.mutuals, self.aloof = self.neighbours[:9], self.neighbours[9:]
        # The AppView takes a reply for a stray unless it has the parent, hence the rounds.
        for step in (self._publish, self._respond, self._answer):
            step()
            self._write()

    def posts(self, authors, days):
        """Newest first."""
        found = [
            each
            for each in self.records
            if each.value["$type"] == POST and each.author in authors and each.age < days * DAY
        ]
        return sorted(found, key=lambda each: each.age)

    def _publish(self):
        """Profiles, follows, the account's 21 posts and 3 scraps, and its neighbours' 76."""
        for person in (self.agent, *self.neighbours):
            name = person.handle.partition("-")[0].title()
            about = f"{name} by the sea. Mostly here for {next(self._topics)} and the weather."
            self._add(person, _PROFILE, 30 * DAY, displayName=name, description=about)
        for person in self.neighbours:
            self._add(self.agent, FOLLOW, 29 * DAY, subject=person.did)
        for person in self.mutuals:
            self._add(person, FOLLOW, 28 * DAY, subject=self.agent.did)
        self.news = [self._post(self.agent, _NEWS[n % 3], n * DAY + 20 * HOUR) for n in range(21)]
        self.scraps = [self._post(self.agent, each, 2.5 * DAY) for each in _SCRAPS]
        self.chatter = [
            self._post(self.neighbours[n % 12], _CHATTER[n % 5 % 4], (n + 1) * HOUR / 2)
            for n in range(40)
        ]
        self._older = [
            self._post(self.neighbours[n % 6], _CHATTER[n % 4], (n + 3) * DAY / 2 - HOUR)
            for n in range(36)
        ]

    def _respond(self):
        """Reactions, the account's 36 replies and 2 quotes, and today's 25 mentions and replies."""
        for post, likes in zip(self.news, (6, 4, 2, 9, 1, 3, 5), strict=False):
            self._react(post, LIKE, likes)
            self._react(post, REPOST, likes // 3)
        for post, likes in zip(self.chatter[::7], (2, 7, 1, 5, 3, 6), strict=True):
            self._react(post, LIKE, likes)
        self.told = []
        for post in self._older:
            reply = self._post(self.agent, _ANSWER, post.age - HOUR, post)
            self.told += [reply] * (post.author is self.regular)
        for post in self._older[6:24:12]:
            embed = {"$type": "app.bsky.embed.record", "record": post.ref}
            self.told.append(self._post(self.agent, _NEWS[0], post.age - 2 * HOUR, embed=embed))

        self.questions, self.thanks = [], []
        kinds = cycle([(_QUESTION, self.questions), (_THANKS, self.thanks)] * 2 + [(_REMARK, [])])
        for n, (words, kept) in zip(range(25), kinds, strict=False):
            author, age = self.neighbours[(n + 1) % 12], 13 * HOUR - n * HOUR / 2
            if n % 3:
                kept.append(self._mention(author, words, age))
            else:
                kept.append(self._post(author, words, age, self.news[n % 2]))

    def _answer(self):
        """Three of the ten questions were answered from another client."""
        for question in self.questions[:3]:
            self._post(self.agent, _ANSWER, question.age - HOUR / 4, question)

    def _person(self, trade):
        account = self.network.control("account", name=f"{trade}-{token_hex(3)}")
        return Person(self.network, **account)

    def _react(self, post, collection, times):
        for person in [each for each in self.neighbours if each is not post.author][:times]:
            self._add(person, collection, post.age - 600, subject=post.ref)
            post.likes += collection == LIKE

    def _mention(self, author, words, age):
        name = f"@{self.agent.handle}"
        feature = {"$type": "app.bsky.richtext.facet#mention", "did": self.agent.did}
        facet = {"index": {"byteStart": 0, "byteEnd": len(name)}, "features": [feature]}
        return self._post(author, f"{name} {words}", age, facets=[facet])

    def _post(self, author, words, age, parent=None, **fields):
        if parent:
            root = parent.value.get("reply", {}).get("root", parent.ref)
            fields["reply"] = {"parent": parent.ref, "root": root}
        text = words.format(next(self._topics))
        return self._add(author, POST, age, text=text, langs=["en"], **fields)

    def _add(self, author, collection, age, **fields):
        # No two have the same time, so that every feed has one order.
        age += len(self.records) / 100
        value = {"$type": collection, "createdAt": format_time(self.now - age), **fields}
        self.records.append(record := Record(author, value, age))
        self._unwritten[author.did].append(record)
        return record

    def _write(self):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._commit, self._unwritten.values()))
        self._unwritten.clear()
        self.network.settle()

    def _commit(self, records):
        writes = [
            {
                "$type": "com.atproto.repo.applyWrites#create",
                "collection": each.value["$type"],
                "rkey": self._key(each),
                "value": each.value,
            }
            for each in records
        ]
        author = records[0].author
        answer = author.procedure("com.atproto.repo.applyWrites", repo=author.did, writes=writes)
        for record, made in zip(records, answer["results"], strict=True):
            record.ref |= {"uri": made["uri"], "cid": made["cid"]}

    def _key(self, record):
        """The one that a client would have made at that time."""
        if record.value["$type"] == _PROFILE:
            return "self"
        return KeyMaker(Random(0)).next(self.now - record.age)
