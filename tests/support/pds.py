"""
The fake PDS, with the directory and the little of an AppView that it stands in front of.

`test_contract.py` holds it to the reference servers. `loopback.py` serves it over HTTP.
"""

import hashlib
import json
import re
from base64 import b32encode, urlsafe_b64encode
from collections import defaultdict
from email.utils import formatdate
from itertools import count
from urllib.parse import parse_qs, unquote, urlsplit

from attrs import Factory, define, evolve, field, frozen

from at_mcp.protocol.records import record_cid
from at_mcp.protocol.syntax import format_time
from at_mcp.xrpc.http import Answer
from support import chat
from support.hosting import DIRECTORY, Home
from support.notifications import Notifications

STRANGER = "did:plc:stranger"
POST = "app.bsky.feed.post"
PASSWORD = "made-up00-pass-word"
_CREATING = ("createRecord", "applyWrites")
_WRITING = (*_CREATING, "putRecord", "deleteRecord")
_PUBLIC = ("getRecord", "listRecords")
_TOKENLESS = ("createSession", "getRepoStatus", "resolveHandle", "describeServer")
_NOT_XRPC = ("document", "health", "events")
_KEY_DIGITS = str.maketrans("01234567", "abcdefgh")
_LISTS = ("reasons", "uris", "actors", "members")


def did_of(name):
    return f"did:plc:{name}"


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
    proxy: str | None = None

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
        made = [each for each in writes if each.get("$type", "#create").endswith("#create")]
        return {self.uri(each): each.get("record") or each["value"] for each in made}

    def uri(self, address):
        return f"at://{self.did}/{address['collection']}/{address['rkey']}"


@frozen
class Token:
    did: str
    host: str
    scope: str
    # Whether it reaches messages.
    privileged: bool


@define(slots=False)
class FakePds:
    """One object plays every host, so that an account can move. `seconds` tells the time."""

    seconds: object
    homes: dict = field(factory=dict)
    limits: object = None
    # Told of each request that changes a repository, or sends a message.
    changed: object = lambda asked: None
    token_seconds: int = 7200
    # The reference PDS lets a refresh token be used again for a while. Others need not.
    refreshes_once: bool = False
    # What a request for a hundred notifications gets, and how far the AppView is behind.
    page_size: int = 100
    lag: float = 0
    # "before" or "after" a commit is made, all that concerns records answers 502.
    outage: str | None = None
    records: dict = field(factory=dict)
    timeline: list = field(factory=list)
    notifications: dict = field(factory=lambda: defaultdict(Notifications))
    # When each token that is still good expires.
    access: dict = field(factory=dict)
    refresh: dict = field(factory=dict)
    # When each account last had a login refused for being suspended.
    turned_away: dict = field(factory=dict)
    chat: object = Factory(chat.Chat, takes_self=True)
    _tokens: dict = field(factory=dict)
    _indexed: float = 0
    _serial: count = field(factory=count)

    def register(self, name, host):
        home = Home(did_of(name), f"{name}.test", host, groups={host: host})
        home.passwords[PASSWORD] = host
        self.homes[home.did] = home
        return home

    def honour(self, token, did, host, scope, privileged=True):
        self._tokens[token] = Token(did, host, scope, privileged)
        lasts = self.token_seconds if scope == "access" else float("inf")
        getattr(self, scope)[token] = int(self.seconds()) + lasts

    def revoke_refresh_tokens(self, did):
        self.refresh = {t: at for t, at in self.refresh.items() if self._tokens[t].did != did}

    def read(self, request, call=None):
        url = urlsplit(request.url)
        path = unquote(url.path)
        method = "document" if path.startswith("/did:") else re.split("[./_]", path)[-1]
        given = {n: v if n in _LISTS else v[0] for n, v in parse_qs(url.query).items()}
        if request.body:
            given = {"blob": request.body} if method == "uploadBlob" else json.loads(request.body)
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        names = (given[n] for n in ("repo", "identifier", "handle", "did") if n in given)
        owner = self._tokens[token].did if token in self._tokens else path[1:]
        did = self._did(next(names, owner))
        if method == "createRecord":
            given.setdefault("rkey", f"3k{next(self._serial):011o}".translate(_KEY_DIGITS))
        proxy = request.headers.get("atproto-proxy")
        return Asked(f"{url.scheme}://{url.netloc}", did, method, given, token, call, proxy)

    def _did(self, name):
        if name in self.homes:
            return name
        return next((each.did for each in self.homes.values() if each.handle == name), None)

    def handle(self, asked, serve=None):
        """`serve` may stand in for all but the rate limits."""
        serve, now = serve or self.serve, self.seconds()
        limited = self.limits is not None and asked.host != DIRECTORY
        answered = self.limits.apply(asked, now, serve) if limited else serve(asked)
        return evolve(answered, headers={"date": formatdate(now, usegmt=True), **answered.headers})

    def serve(self, asked):
        """As `handle`, past the rate limits."""
        if asked.method in chat.METHODS and asked.proxy == f"{chat.CHAT_DID}#bsky_chat":
            return self._objection(asked) or self._pass_to_chat(asked)
        if not hasattr(self, f"_{asked.method}"):
            return _refusal("MethodNotImplemented", 501)
        result = self._objection(asked) or getattr(self, f"_{asked.method}")(asked)
        if self.outage and asked.method in (*_WRITING, *_PUBLIC):
            return _refusal("UpstreamFailure", 502)
        return result if isinstance(result, Answer) else answer(200, result)

    def _pass_to_chat(self, asked):
        if not self._tokens[asked.token].privileged:
            return _refusal("InvalidToken", message="Bad token method")
        if asked.host != self.homes[asked.did].host:
            return _refusal("BadJwtSignature", 401)
        try:
            result = getattr(self.chat, asked.method)(asked.did, **asked.arguments)
        except chat.Refused as refused:
            return _refusal(*refused.args)
        if asked.method == "sendMessage":
            self.changed(asked)
        return answer(200, result)

    def _objection(self, asked):
        """What the reference PDS has against a request's token, or its account."""
        method = asked.method
        if method in (*_TOKENLESS, *_NOT_XRPC):
            return None
        if (asked.token or method not in _PUBLIC) and (refusal := self._bad_token(asked)):
            return refusal
        home = self.homes.get(asked.did)
        if (status := home and home.status_at(asked.host)) == "active":
            return None
        if method in _PUBLIC:
            return _refusal("InvalidRequest", message=f"Could not find repo: {asked.did}")
        if method in _WRITING:
            error = "AccountTakedown" if status == "takendown" else "AccountDeactivated"
            return _refusal(error, 401)
        if method == "getSession" and status == "takendown":
            return _refusal("InvalidRequest", message="Could not find user info for account")
        if method in ("listNotifications", "getPosts") and asked.host != home.host:
            return _refusal("BadJwtSignature", 401)
        return None

    def _bad_token(self, asked):
        if not asked.token:
            return _refusal("AuthMissing", 401)
        scope = "refresh" if asked.method in ("refreshSession", "deleteSession") else "access"
        token = self._tokens.get(asked.token)
        if token is None or token.scope != scope:
            return _refusal("InvalidToken")
        home = self.homes[token.did]
        if home.groups[token.host] != home.groups[asked.host]:
            return _refusal("InvalidToken")
        if scope == "refresh" and home.status_at(asked.host) == "takendown":
            return _refusal("AccountTakedown", 401)
        if getattr(self, scope).get(asked.token, 0) <= self.seconds():
            return _refusal("ExpiredToken")
        if asked.method in _WRITING and asked.did != token.did:
            return _refusal("AuthenticationRequired", 401)
        return None

    def _document(self, asked):
        home = self.homes.get(asked.did)
        return home.document(home.host) if home else answer(404, {})

    def _describeServer(self, asked):
        return {}

    _health = _describeServer

    def _resolveHandle(self, asked):
        if self._did(asked.arguments["handle"]) is None:
            return _refusal("HandleNotFound")
        return {"did": asked.did}

    def _getRepoStatus(self, asked):
        home = self.homes.get(asked.did)
        return home.standing_at(asked.host) if home else _refusal("RepoNotFound")

    def _deactivateAccount(self, asked):
        self.homes[asked.did].status = "deactivated"
        return {}

    def _activateAccount(self, asked):
        self.homes[asked.did].status = "active"
        return {}

    def _getSession(self, asked):
        # A host's copy of the DID document stays as it was when the account left.
        home = self.homes[asked.did]
        identity = {"handle": home.handle, "didDoc": home.document(asked.host)}
        return home.standing_at(asked.host) | identity

    def _createSession(self, asked):
        home = self.homes.get(asked.did)
        if suspended := home and home.status_at(asked.host) == "takendown":
            self.turned_away[asked.did] = self.seconds()
        given = asked.arguments
        known = self._did(given["identifier"])
        if suspended or not known or home.passwords.get(given["password"]) != asked.host:
            return _refusal("AuthenticationRequired", 401)
        return self._issue(asked, given["password"] in home.privileged)

    def _createAppPassword(self, asked):
        given = asked.arguments
        password = self.homes[asked.did].make_password(asked.host, given.get("privileged", False))
        return {"name": given["name"], "password": password}

    def _refreshSession(self, asked):
        if self.refreshes_once:
            self._deleteSession(asked)
        return self._issue(asked, self._tokens[asked.token].privileged)

    def _deleteSession(self, asked):
        del self.refresh[asked.token]
        return {}

    def _issue(self, asked, privileged):
        now, session = int(self.seconds()), self._getSession(asked)
        claims = {"sub": asked.did, "iat": now, "exp": now + self.token_seconds}
        kind = "appPassPrivileged" if privileged else "appPass"
        for scope, claimed in (("access", kind), ("refresh", "refresh")):
            claims |= {"scope": f"com.atproto.{claimed}", "jti": next(self._serial)}
            payload = urlsafe_b64encode(json.dumps(claims).encode())
            session[f"{scope}Jwt"] = token = f"e30.{payload.decode().rstrip('=')}.made-up0"
            self.honour(token, asked.did, asked.host, scope, privileged)
        return session

    def _getPreferences(self, asked):
        return {"preferences": []}

    def _muteActor(self, asked):
        return {}

    def _profile(self, did):
        return {"did": did, "handle": self.homes[did].handle}

    def _getProfile(self, asked):
        did = self._did(asked.arguments["actor"])
        missing = _refusal("InvalidRequest", message="Profile not found")
        return self._profile(did) if did else missing

    def _getProfiles(self, asked):
        dids = map(self._did, asked.arguments["actors"])
        return {"profiles": [self._profile(did) for did in dids if did]}

    def _getTimeline(self, asked):
        return {"feed": [{"post": view} for view in self.timeline]}

    def _getPosts(self, asked):
        uris = asked.arguments["uris"]
        made = [self._view(self.records[uri]) for uri in uris if uri in self.records]
        # Those who notify from other hosts have no records here.
        rows = filter(None, map(self.notifications[asked.did].by_uri.get, uris))
        made += [
            row | {"author": {"viewer": {}} | row.get("author", {})}
            for row in rows
            if row["uri"].split("/")[2] not in self.homes
        ]
        return {"posts": made + [view for view in self.timeline if view["uri"] in uris]}

    def _view(self, made):
        return {
            "uri": made["uri"],
            "cid": made["cid"],
            "author": self._profile(made["uri"].split("/")[2]),
            "record": made["value"],
            "indexedAt": format_time(self.seconds()),
            "viewer": {},
        }

    def _listNotifications(self, asked):
        given, cursor = asked.arguments, asked.arguments.get("cursor")
        # An index that lags stands still. It does not take back what it has listed.
        self._indexed = max(self._indexed, self.seconds() - self.lag)
        if self._indexed < self.seconds():
            cursor = min(cursor or "9", format_time(self._indexed))
        limit = int(given.get("limit", 50))
        if self.page_size < 100:
            # So that a few dozen notifications make a backlog. The limit still counts.
            limit = max(limit - 100 + self.page_size, self.page_size - 4)
        return self.notifications[asked.did].page(limit, given.get("reasons"), cursor)

    def _uploadBlob(self, asked):
        data = asked.arguments["blob"]
        digest = b32encode(b"\x01\x55\x12\x20" + hashlib.sha256(data).digest())
        ref = {"$link": "b" + digest.decode().lower().rstrip("=")}
        kind = "image/png" if data.startswith(b"\x89PNG") else "image/jpeg"
        return {"blob": {"$type": "blob", "ref": ref, "mimeType": kind, "size": len(data)}}

    def _getRecord(self, asked):
        return self.records.get(asked.uri(asked.arguments)) or _refusal("RecordNotFound")

    def _listRecords(self, asked):
        given = asked.arguments
        first, last = (asked.uri(given | {"rkey": key}) for key in ("", given.get("cursor", "~~")))
        uris = sorted((uri for uri in self.records if first < uri < last), reverse=True)
        page = [self.records[uri] for uri in uris[: int(given.get("limit", 50))]]
        return {"records": page} | ({"cursor": page[-1]["uri"].split("/")[-1]} if page else {})

    def _applyWrites(self, asked):
        # As the reference PDS does: a key that exists fails the whole commit, with no detail.
        if not self.records.keys().isdisjoint(asked.creates):
            return _refusal("InternalServerError", 500)
        writes = asked.arguments.get("writes", [asked.arguments])
        return {"results": self._commit(asked, writes)}

    def _createRecord(self, asked):
        result = self._applyWrites(asked)
        return result if isinstance(result, Answer) else result["results"][0]

    def _putRecord(self, asked):
        return self._stale(asked) or self._commit(asked, [asked.arguments])[0]

    def _deleteRecord(self, asked):
        if asked.uri(asked.arguments) not in self.records:
            return {}
        if refusal := self._stale(asked):
            return refusal
        self._commit(asked, [asked.arguments])
        return {"commit": {"rev": str(next(self._serial))}}

    def _stale(self, asked):
        current = self.records.get(asked.uri(asked.arguments), {}).get("cid")
        if asked.arguments.get("swapRecord", current) != current:
            return _refusal("InvalidSwap")
        return None

    def _commit(self, asked, writes):
        if self.outage == "before":
            return [{}]
        results = []
        for write in writes:
            uri, value = asked.uri(write), write.get("record") or write.get("value")
            if value is None:
                self.records.pop(uri, None)
                results.append({})
            else:
                results.append({"uri": uri, "cid": record_cid(value)})
                self.records[uri] = results[-1] | {"value": value}
                self._index(self.records[uri])
        self.changed(asked)
        return results

    def _index(self, made):
        """Of all that notifies, only mentions are modelled."""
        for facet in made["value"].get("facets", []):
            for feature in facet["features"]:
                if did := feature.get("did"):
                    row = self._view(made) | {"reason": "mention", "isRead": False}
                    self.notifications[did].insert(row)
