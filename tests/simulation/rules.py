"""What must hold, judged by what reached the wire and what callers were told."""

from collections import Counter, defaultdict

from at_mcp.limits import parse_limits
from support.pds import POST

WINDOW_SECONDS = 60
# No run lasts a day, so each has one window of this budget.
LIMITS = parse_limits("likes=1/day")
KINDS = ("mention", "reply", "quote", "like", "repost")
_SPENDING = (POST, "app.bsky.feed.repost")


class Rules:
    def __init__(self, world):
        self.broken = []
        # The DIDs of accounts that the operator has been told are disconnected.
        self.disconnected = set()
        # Texts whose keyless repeat came later than the promise lasts.
        self.lapsed = set()
        # Every URI under which each text has been published.
        self.uris = defaultdict(set)
        self.deleted = set()
        # The posts to which a reply has landed.
        self.answered = set()
        self._world = world
        self._windows = defaultdict(Counter)
        self._wrote = []
        self._likes = Counter()

    def require(self, holds, rule, *facts):
        if not holds:
            self.broken.append(f"{rule}: {' '.join(map(str, facts))}")
            self._world.note("BROKEN", self.broken[-1])

    def sent(self, asked):
        silent = asked.did not in self.disconnected
        self.require(silent, "a disconnected account acted", asked.did, asked.method)
        if password := asked.arguments.get("password"):
            chosen = self._world.remote.homes[asked.did].passwords[password]
            self.require(asked.host == chosen, "a password went astray", asked.did, asked.host)
        creates = asked.creates
        self.require(self.deleted.isdisjoint(creates), "a deleted post was sent again", *creates)
        if slots := sum(record["$type"] in _SPENDING for record in creates.values()):
            self._spend(asked.did, slots)

    def changed(self, asked):
        self._world.note("landed", asked.did, asked.method, *asked.creates)
        self._wrote.append(asked.call)
        for uri, record in asked.creates.items():
            if record["$type"] == POST:
                self.uris[record["text"]].add(uri)
                self.answered.add(record.get("reply", {}).get("parent", {}).get("uri"))
            elif record["$type"] == "app.bsky.feed.like":
                self._likes[asked.did] += 1
                within = self._likes[asked.did] <= LIMITS.likes.limit
                self.require(within, "a budget was exceeded", asked.did, uri)

    def judge(self):
        for text, uris in self.uris.items():
            self.require(len(uris) == 1 or text in self.lapsed, "a post exists twice", text, *uris)
        for call in self._wrote:
            self.require(not call.denied_change, "a write landed, yet nothing changed", call)
        for did in self._world.remote.notifications:
            self._judge_events(did)

    def _judge_events(self, did):
        remote = self._world.remote
        made, came = remote.events(did), [*dict.fromkeys(remote.received[did])]
        reasons = {row["uri"]: row["reason"] for row in made}
        self.require(reasons.keys() <= {*came}, "an event was lost", did, *reasons.keys() - {*came})
        self.require(reasons.keys() >= {*came}, "an event is not one", did, *came)
        # What the service did not list in its turn can only come late.
        late = remote.backdated | remote.notifications[did].hidden
        # A webhook has one order, and an inbox one for each kind.
        for kinds in [[kind] for kind in KINDS] if did == "did:plc:inboxed" else [KINDS]:
            got = [uri for uri in came if uri not in late and reasons.get(uri) in kinds]
            in_order = [uri for uri in reasons if uri in got]
            self.require(got == in_order, "events were reordered", did, *got)

    def _spend(self, did, slots):
        """The state says only when the window ends. What it holds is counted here."""
        row = self._world.sql.execute("SELECT ends_at FROM quota WHERE did = ?", (did,)).fetchone()
        windows, [ends_at] = self._windows[did], row or [0]
        if windows and ends_at not in windows:
            apart = ends_at - max(windows)
            self.require(apart > WINDOW_SECONDS - 0.001, "a quota window opened early", did, apart)
        windows[ends_at] += slots
        within = windows[ends_at] <= self._world.operator.limit_of(did)
        self.require(within, "a window exceeds its quota", did, windows[ends_at])
