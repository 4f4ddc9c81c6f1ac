"""What one life of the daemon owes its hosts, judged by what it sent and what it had heard."""

from collections import Counter, defaultdict

from attrs import frozen

_BACKGROUND = ("listNotifications", "getLog", "listConvos", "createSession", "refreshSession")
# The one that finds it out, and one more if its call ended before it could ask why.
_LOGINS_WHILE_AWAY = 2


@frozen
class Bound:
    """What an answer said was left. `heard` is its place in the world's history."""

    remaining: int
    until: float
    heard: int


class Manners:
    """Times are the world's `age`, since the daemon cannot tell a jump ahead from waiting."""

    def __init__(self, world):
        self._world = world
        self._require = world.rules.require
        # By host and DID; or by host and None, for the address's limit.
        self._bounds = defaultdict(list)
        self._background = defaultdict(list)
        self._logins = Counter()

    def sent(self, asked):
        if asked.points:
            self._check_room(asked)
        if asked.method in _BACKGROUND and (limits := self._world.remote.limits):
            (limit, seconds), now = limits.address, self._world.age
            recent = [at for at in self._background[asked.host] if at > now - seconds] + [now]
            self._background[asked.host] = recent
            self._require(len(recent) <= limit / 2, "polling took over half a window", len(recent))

    def heard(self, asked, answer):
        self._note_limit(asked, answer)
        world = self._world
        if asked.method == "refreshSession" and answer.status == 200:
            home = world.remote.homes[asked.did]
            if home.status_at(asked.host) == "active":
                # Its session has followed it, so it is not away, and may lose that as any can.
                del self._logins[asked.did, home.absences, world.operator.acts]
        if asked.method == "createSession" and answer.status in (200, 401):
            home = world.remote.homes[asked.did]
            if home.status_at(asked.host) != "active" and answer.body.endswith(b"}"):
                # Whatever the operator does may start a session afresh.
                self._logins[spell := (asked.did, home.absences, world.operator.acts)] += 1
                few = self._logins[spell] <= _LOGINS_WHILE_AWAY
                self._require(few, "an account that is away kept logging in", asked.did)

    def _note_limit(self, asked, answer):
        world, headers = self._world, answer.headers
        if "ratelimit-policy" not in headers:
            return
        if answer.status == 429:
            world.note("limit reached", asked.did, asked.method)
        of_address = headers["ratelimit-policy"] == "{};w={}".format(*world.remote.limits.address)
        if of_address or asked.points:
            until = world.age + int(headers["ratelimit-reset"]) - world.clock.seconds()
            bound = Bound(int(headers["ratelimit-remaining"]), until, len(world.history))
            self._bounds[asked.host, None if of_address else asked.did].append(bound)

    def _check_room(self, asked):
        # An account's writes go one at a time. Other answers may come as this one is journalled.
        address = [each for each in self._bounds[asked.host, None] if each.heard < asked.call.began]
        for bounds, cost in ((self._bounds[asked.host, asked.did], asked.points), (address, 1)):
            full = any(each.remaining < cost and self._world.age < each.until for each in bounds)
            self._require(not full, "a write was sent past a known limit", asked.did, cost)
