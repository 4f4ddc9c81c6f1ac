"""The other end of the wire: a small model of PDSes, a directory and a receiver of events."""

import json
import re
from base64 import urlsafe_b64encode
from collections import defaultdict
from itertools import count
from urllib.parse import parse_qs, parse_qsl, urlsplit

from attrs import define, field, frozen

from at_mcp.protocol.records import record_cid
from at_mcp.protocol.syntax import format_time
from at_mcp.xrpc.http import Answer
from simulation.hosting import DIRECTORY
from support.notifications import Notifications

STRANGER = "did:plc:stranger"
POST = "app.bsky.feed.post"
TOKEN_SECONDS = 240
_CREATING = ("createRecord", "applyWrites")
_WRITING = (*_CREATING, "deleteRecord")
_TOKENLESS = ("createSession", "refreshSession", "getRepoStatus", "resolveHandle", "describeServer")


def answer(status, body, **headers):
    return Answer(status, headers, json.dumps(body).encode())


def _refusal(error, status=400, message=None):
    return answer(status, {"error": error, "message": message or error})


@frozen
class Asked:
    """A request, read. `call` is the tool call that it was made for, if any."""

    host: str
    did: str | None
    method: str
    arguments: dict
    token: str
    call: object

    @classmethod
    def of(cls, request, call):
        """Every handle, token and password has its account's name in it."""
        url = urlsplit(request.url)
        method = "document" if "/did:" in url.path else re.split("[./]", url.path)[-1]
        arguments = json.loads(request.body) if request.body else dict(parse_qsl(url.query))
        if "reasons" in arguments:
            arguments["reasons"] = parse_qs(url.query)["reasons"]
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        name = re.search("hooked|inboxed", f"{token} {request.url} {arguments}")
        did = name and f"did:plc:{name[0]}"
        return cls(f"{url.scheme}://{url.netloc}", did, method, arguments, token, call)

    @property
    def points(self):
        """What it costs of the account's limit on writes."""
        return 1 if self.method == "deleteRecord" else 3 * len(self.creates)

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
    homes: dict
    limits: object
    records: dict = field(factory=dict)
    notifications: dict = field(factory=lambda: defaultdict(Notifications))
    # The URIs of those that were filed in the past.
    backdated: set = field(factory=set)
    # The URIs that each account's consumer has taken, repeats included.
    received: dict = field(factory=lambda: defaultdict(list))
    # How far the AppView is behind.
    lag: float = 0
    # When each access token expires, and the refresh tokens that are still good.
    access: dict = field(factory=dict)
    refresh: set = field(factory=set)
    # When each account last had a login refused for being suspended.
    turned_away: dict = field(factory=dict)
    _issuers: dict = field(factory=dict)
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
        if self.limits is None or asked.host == DIRECTORY:
            return self.serve(asked)
        return self.limits.apply(asked, self._clock.seconds(), self.serve)

    def serve(self, asked):
        """As `handle`, past the rate limits."""
        result = self._objection(asked) or getattr(self, f"_{asked.method}")(asked)
        return result if isinstance(result, Answer) else answer(200, result)

    def _objection(self, asked):
        """What the reference PDS has against a request's token, or its account."""
        if asked.host == DIRECTORY or asked.method in _TOKENLESS:
            return None
        home, method = self.homes[asked.did], asked.method
        if self._foreign(asked):
            return _refusal("InvalidToken")
        if self.access.get(asked.token, 0) <= self._clock.seconds():
            return _refusal("ExpiredToken")
        if (status := home.status_at(asked.host)) == "active":
            return None
        if method in _WRITING:
            return _refusal(
                "AccountTakedown" if status == "takendown" else "AccountDeactivated", 401
            )
        if method in ("getRecord", "listRecords"):
            return _refusal("InvalidRequest", message=f"Could not find repo: {asked.did}")
        if method == "getSession" and status == "takendown":
            return _refusal("InvalidRequest", message="Could not find user info for account")
        if method in ("listNotifications", "getPosts") and asked.host != home.host:
            return _refusal("BadJwtSignature", 401)
        return None

    def _foreign(self, asked):
        groups = self.homes[asked.did].groups
        return groups[self._issuers[asked.token]] != groups[asked.host]

    def _document(self, asked):
        home = self.homes[asked.did]
        return home.document(home.host)

    def _describeServer(self, asked):
        return {}

    def _resolveHandle(self, asked):
        known = asked.arguments["handle"] == self.homes[asked.did].handle
        return {"did": asked.did} if known else _refusal("InvalidRequest")

    def _getRepoStatus(self, asked):
        return self.homes[asked.did].standing_at(asked.host)

    def _events(self, asked):
        self.received[asked.did].append(asked.arguments["uri"])
        return {}

    def _getSession(self, asked):
        # A host's copy of the DID document stays as it was when the account left.
        home = self.homes[asked.did]
        identity = {"handle": home.handle, "didDoc": home.document(asked.host)}
        return home.standing_at(asked.host) | identity

    def _createSession(self, asked):
        home, given = self.homes[asked.did], asked.arguments
        if suspended := home.status_at(asked.host) == "takendown":
            self.turned_away[asked.did] = self._clock.seconds()
        known = given["identifier"] in (home.did, home.handle)
        if suspended or not known or home.passwords[given["password"]] != asked.host:
            return _refusal("AuthenticationRequired", 401)
        return self._issue(asked)

    def _refreshSession(self, asked):
        if self._foreign(asked):
            return _refusal("InvalidToken")
        if self.homes[asked.did].status_at(asked.host) == "takendown":
            return _refusal("AccountTakedown", 401)
        if asked.token not in self.refresh:
            return _refusal("ExpiredToken")
        self.refresh.remove(asked.token)
        return self._issue(asked)

    def _issue(self, asked):
        now, refresh = int(self._clock.seconds()), f"{asked.did}:{next(self._serial)}"
        claims = {"iat": now, "exp": now + TOKEN_SECONDS, "jti": refresh}
        payload = urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
        access = f"e30.{payload}.{asked.did.removeprefix('did:plc:'):_<8}"
        self.access[access] = claims["exp"]
        self.refresh.add(refresh)
        self._issuers[access] = self._issuers[refresh] = asked.host
        return self._getSession(asked) | {"accessJwt": access, "refreshJwt": refresh}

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
