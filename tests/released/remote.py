"""Everything outside an installation, on one loopback port: PDS, PLC, Jetstream and receiver."""

import hashlib
import json
import time
from base64 import b32encode, b64encode, urlsafe_b64encode
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

PASSWORD = "made-up00-pass-word"
STRANGER = "did:plc:stranger"
POST = "app.bsky.feed.post"
_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def did_of(name):
    return f"did:plc:{name}"


def cid_of(value):
    """Well-formed, and different for each value; not the CID that a PDS would compute."""
    digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
    return "b" + b32encode(b"\x01\x71\x12\x20" + digest).decode().lower().rstrip("=")


def _token(did, scope):
    claims = json.dumps({"sub": did, "scope": scope, "iat": 0, "exp": 7200})
    return f"e30.{urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.made-up0"


class Refused(Exception):
    """With a status and the name of an error."""


class Remote:
    """Any name has an account here. `ahead` is added to the clock."""

    def __init__(self, ahead=0):
        self.ahead = ahead
        self.records, self.timeline, self.notifications = {}, [], defaultdict(list)
        # The last part of each method's name, as it is asked for.
        self.asked = []
        # The headers and body of each event that the receiver has accepted.
        self.deliveries = []
        self.receiving = True
        # "before" or "after" a commit is made, all that concerns records answers 502.
        self.outage = None
        self.subscribers = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.remote = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"
        Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def seconds(self):
        return time.time() + self.ahead

    def now(self):
        moment = datetime.fromtimestamp(self.seconds(), UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def view(self, key, record, **more):
        return {
            "uri": f"at://{STRANGER}/{record['$type']}/{key}",
            "cid": cid_of(record),
            "author": {"did": STRANGER, "handle": "stranger.test"},
            "record": record,
            "indexedAt": self.now(),
            **more,
        }

    def notify(self, name, reason, key, record, **more):
        """List a notification, and return its URI."""
        view = self.view(key, record, reason=reason, isRead=False, **more)
        self.notifications[did_of(name)].insert(0, view)
        return view["uri"]

    def stream(self, key, record, did=STRANGER):
        """Send a commit to Jetstream's subscribers, and return its URI."""
        record = record | {"createdAt": self.now()}
        commit = {"operation": "create", "collection": record["$type"], "rkey": key}
        commit |= {"record": record, "cid": cid_of(record)}
        frame = {"did": did, "time_us": int(self.seconds() * 1e6), "kind": "commit"}
        data = json.dumps(frame | {"commit": commit}).encode()
        for subscriber in list(self.subscribers):
            with suppress(OSError):
                subscriber.sendall(b"\x81\x7e" + len(data).to_bytes(2) + data)
        return f"at://{did}/{record['$type']}/{key}"

    def texts(self):
        return [each["value"]["text"] for uri, each in self.records.items() if POST + "/" in uri]

    def document(self, did):
        pds = {"id": "#atproto_pds", "type": "AtprotoPersonalDataServer"}
        return {
            "id": did,
            "alsoKnownAs": [f"at://{did.rpartition(':')[2]}.test"],
            "service": [pds | {"serviceEndpoint": self.url}],
        }

    def answer(self, method, token, given):
        self.asked.append(method)
        if not hasattr(self, f"_{method}"):
            raise Refused(501, "MethodNotImplemented")
        if method in ("createSession", "resolveHandle", "getRecord"):
            return getattr(self, f"_{method}")(given)
        scope = "refresh" if method == "refreshSession" else "access"
        for did in list(self.notifications):
            if token == _token(did, scope):
                return getattr(self, f"_{method}")(given | {"did": did})
        raise Refused(400, "InvalidToken")

    def _createSession(self, given):
        if given["password"] != PASSWORD:
            raise Refused(401, "AuthenticationRequired")
        did = did_of(given["identifier"].removeprefix("did:plc:").removesuffix(".test"))
        self.notifications.setdefault(did, [])
        return self._refreshSession({"did": did})

    def _refreshSession(self, given):
        tokens = {f"{scope}Jwt": _token(given["did"], scope) for scope in ("access", "refresh")}
        return self._getSession(given) | tokens

    def _getSession(self, given):
        did = given["did"]
        handle = f"{did.rpartition(':')[2]}.test"
        return {"did": did, "handle": handle, "didDoc": self.document(did), "active": True}

    def _resolveHandle(self, given):
        if not given["handle"].endswith(".test"):
            raise Refused(400, "HandleNotFound")
        return {"did": did_of(given["handle"].removesuffix(".test"))}

    def _getPreferences(self, given):
        return {"preferences": []}

    def _getProfiles(self, given):
        return {"profiles": [{"did": STRANGER, "handle": "stranger.test"}]}

    def _getTimeline(self, given):
        return {"feed": [{"post": view} for view in self.timeline]}

    def _getPosts(self, given):
        return {"posts": [view for view in self.timeline if view["uri"] in given["uris"]]}

    def _listNotifications(self, given):
        listed = [
            view
            for view in self.notifications[given["did"]]
            if view["indexedAt"] < given.get("cursor", "9")
            and view["reason"] in given.get("reasons", view["reason"])
        ]
        page = listed[: int(given.get("limit", 50))]
        return {"notifications": page} | ({"cursor": page[-1]["indexedAt"]} if page else {})

    def _uploadBlob(self, given):
        blob = {"$type": "blob", "mimeType": "image/png", "size": given["size"]}
        return {"blob": blob | {"ref": {"$link": cid_of(given["size"])}}}

    def _getRecord(self, given):
        uri = "at://{repo}/{collection}/{rkey}".format(**given)
        if self.outage:
            raise Refused(502, "UpstreamFailure")
        if uri not in self.records:
            raise Refused(400, "RecordNotFound")
        return self.records[uri]

    def _createRecord(self, given):
        write = given | {"value": given["record"]}
        return self._applyWrites(given | {"writes": [write]})["results"][0]

    def _applyWrites(self, given):
        made = {}
        for write in given["writes"]:
            uri = f"at://{given['did']}/{write['collection']}/{write['rkey']}"
            made[uri] = {"uri": uri, "cid": cid_of(write["value"]), "value": write["value"]}
        if not self.records.keys().isdisjoint(made):
            raise Refused(500, "InternalServerError")
        if self.outage != "before":
            self.records |= made
        if self.outage:
            raise Refused(502, "UpstreamFailure")
        return {"results": list(made.values())}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        remote, url = self.server.remote, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if url.path == "/subscribe":
            self._subscribe(remote)
        elif url.path == "/events":
            if receiving := remote.receiving:
                remote.deliveries.append(({k.lower(): v for k, v in self.headers.items()}, body))
            self._send(200 if receiving else 503, {})
        elif url.path.endswith(("/_health", ".describeServer")):
            self._send(200, {})
        elif url.path.startswith("/did"):
            self._send(200, remote.document(unquote(url.path[1:])))
        else:
            given = {name: ",".join(values) for name, values in parse_qs(url.query).items()}
            if body:
                given = json.loads(body) if body.startswith(b"{") else {"size": len(body)}
            token = self.headers.get("authorization", "").removeprefix("Bearer ")
            try:
                self._send(200, remote.answer(url.path.rpartition(".")[2], token, given))
            except Refused as refusal:
                self._send(refusal.args[0], {"error": refusal.args[1]})

    do_POST = do_GET

    def date_time_string(self):
        return super().date_time_string(self.server.remote.seconds())

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def _send(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def _subscribe(self, remote):
        proof = hashlib.sha1((self.headers["sec-websocket-key"] + _WEBSOCKET_GUID).encode())
        self.send_response(101)
        self.send_header("upgrade", "websocket")
        self.send_header("connection", "Upgrade")
        self.send_header("sec-websocket-accept", b64encode(proof.digest()).decode())
        self.end_headers()
        self.close_connection = True
        remote.subscribers.append(self.connection)
        try:
            # A subscriber sends only control frames: short, and masked.
            while (head := self.rfile.read(6)) and head[0] != 0x88:
                masked = self.rfile.read(head[1] & 0x7F)
                ping = bytes(byte ^ head[2 + n % 4] for n, byte in enumerate(masked))
                self.connection.sendall(bytes([0x8A, len(ping)]) + ping)
        finally:
            remote.subscribers.remove(self.connection)
