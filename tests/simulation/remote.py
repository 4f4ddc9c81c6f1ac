"""The other end of the wire: a small model of a PDS, and a receiver of events."""

import json
from base64 import urlsafe_b64encode
from collections import defaultdict
from itertools import count
from urllib.parse import parse_qs, parse_qsl, urlsplit

from attrs import define, field, frozen

from at_mcp.records.cids import record_cid
from at_mcp.syntax import format_time
from at_mcp.xrpc.http import Answer
from support.notifications import Notifications

STRANGER = "did:plc:stranger"
POST = "app.bsky.feed.post"
TOKEN_SECONDS = 240
_CREATING = ("createRecord", "applyWrites")


def answer(status, body, **headers):
    return Answer(status, headers, json.dumps(body).encode())


def _refusal(error):
    return answer(400, {"error": error, "message": error})


@frozen
class Asked:
    """A request, read. `call` is the tool call that it was made for, if any."""

    did: str
    method: str
    arguments: dict
    token: str
    call: object

    @classmethod
    def of(cls, request, call):
        """Each account has a PDS and a receiver at a path of its own."""
        url = urlsplit(request.url)
        name, *_, method = url.path.replace(".", "/").split("/")[1:]
        arguments = json.loads(request.body) if request.body else dict(parse_qsl(url.query))
        if "reasons" in arguments:
            arguments["reasons"] = parse_qs(url.query)["reasons"]
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return cls(f"did:plc:{name}", method, arguments, token, call)

    @property
    def creates(self):
        """The records that it would make, by URI."""
        if self.method not in _CREATING:
            return {}
        writes = self.arguments.get("writes", [self.arguments])
        return {self.uri(each): each.get("record") or each["value"] for each in writes}

    def uri(self, address):
        return f"at://{self.did}/{address['collection']}/{address['rkey']}"


@define
class Remote:
    """`changed` is told of each request that changes a repository."""

    _clock: object
    _changed: object
    _page_size: int
    records: dict = field(factory=dict)
    notifications: dict = field(factory=lambda: defaultdict(Notifications))
    # The URIs of those that were filed in the past.
    backdated: set = field(factory=set)
    # The URIs that each account's consumer has taken, repeats included.
    received: dict = field(factory=lambda: defaultdict(list))
    # How far the AppView is behind.
    lag: float = 0
    access: dict = field(factory=dict)
    refresh: set = field(factory=set)
    _indexed: float = 0
    _serial: count = field(factory=count)

    def notify(self, did, reason, ago=0):
        row = self.notifications[did].add(reason, self._clock.seconds() - ago, STRANGER)
        if ago:
            self.backdated.add(row["uri"])

    def events(self, did):
        """The notifications that its consumer is owed, oldest first."""
        return [row for row in self.notifications[did].rows if row["reason"] != "follow"]

    def handle(self, asked):
        needs_token = asked.method not in ("createSession", "refreshSession", "events")
        if needs_token and self.access.get(asked.token, 0) <= self._clock.seconds():
            return _refusal("ExpiredToken")
        result = getattr(self, f"_{asked.method}")(asked)
        return result if isinstance(result, Answer) else answer(200, result)

    def _events(self, asked):
        self.received[asked.did].append(asked.arguments["uri"])
        return {}

    def _createSession(self, asked):
        now, serial = int(self._clock.seconds()), str(next(self._serial))
        claims = {"iat": now, "exp": now + TOKEN_SECONDS, "jti": serial}
        access = f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.e30"
        self.access[access] = claims["exp"]
        self.refresh.add(serial)
        identity = {"did": asked.did, "handle": "agent.test", "didDoc": {"id": asked.did}}
        return identity | {"accessJwt": access, "refreshJwt": serial}

    def _refreshSession(self, asked):
        if asked.token not in self.refresh:
            return _refusal("ExpiredToken")
        self.refresh.remove(asked.token)
        return self._createSession(asked)

    def _getPreferences(self, asked):
        return {"preferences": []}

    def _getPosts(self, asked):
        record = {"text": "hello"}
        view = {"uri": asked.arguments["uris"], "author": {"did": STRANGER}, "viewer": {}}
        return {"posts": [view | {"record": record, "cid": record_cid(record)}]}

    def _listNotifications(self, asked):
        # An index that lags stands still. It does not take back what it has listed.
        self._indexed = max(self._indexed, self._clock.seconds() - self.lag)
        given, indexed = asked.arguments, format_time(self._indexed)
        # Small pages, so that a few dozen notifications make a backlog. The limit still counts.
        limit = max(int(given["limit"]) - 100 + self._page_size, self._page_size - 4)
        cursor = min(given.get("cursor", indexed), indexed)
        return self.notifications[asked.did].page(limit, given["reasons"], cursor)

    def _getRecord(self, asked):
        return self.records.get(asked.uri(asked.arguments)) or _refusal("RecordNotFound")

    def _listRecords(self, asked):
        prefix = asked.uri(asked.arguments | {"rkey": ""})
        return {"records": [each for uri, each in self.records.items() if uri.startswith(prefix)]}

    def _applyWrites(self, asked):
        creates = asked.creates
        # As the reference PDS does: a key that exists fails the whole commit, with no detail.
        if not self.records.keys().isdisjoint(creates):
            return answer(500, {"error": "InternalServerError"})
        made = [{"uri": uri, "cid": record_cid(v), "value": v} for uri, v in creates.items()]
        self.records |= {each["uri"]: each for each in made}
        self._changed(asked)
        return {"results": made}

    def _createRecord(self, asked):
        result = self._applyWrites(asked)
        return result if isinstance(result, Answer) else result["results"][0]

    def _deleteRecord(self, asked):
        if self.records.pop(asked.uri(asked.arguments), None) is None:
            return {}
        self._changed(asked)
        return {"commit": {"rev": str(next(self._serial))}}
