"""The fake PDS on a loopback port, which is also a directory, a Jetstream and a receiver."""

import hashlib
import json
import time
from base64 import b32encode, b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

from at_mcp.protocol.syntax import format_time
from at_mcp.xrpc.http import Request
from support.pds import POST, STRANGER, FakePds, answer, did_of

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def cid_of(value):
    """Well-formed, and different for each value; not the CID that a PDS would compute."""
    digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
    return "b" + b32encode(b"\x01\x71\x12\x20" + digest).decode().lower().rstrip("=")


class LoopbackPds(FakePds):
    """Each of `names` has an account, as has the stranger. `ahead` is added to the clock."""

    def __init__(self, *names, ahead=0):
        super().__init__(lambda: time.time() + ahead)
        self.ahead = ahead
        self.lock = Lock()
        # The last part of each method's name, as it is asked for.
        self.asked = []
        # The headers and body of each event that the receiver has accepted.
        self.deliveries = []
        self.receiving = True
        self.subscribers = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.remote = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"
        self._announced = {}
        for name in ("stranger", *names):
            self.register(name, self.url)
        Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def now(self):
        return format_time(self.seconds())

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
        self.keep(view["uri"], record)
        with self.lock:
            return self.notifications[did_of(name)].insert(view)["uri"]

    def keep(self, uri, record):
        """A post that is announced must be in its author's repository, or it has been deleted."""
        self._announced[uri] = {"uri": uri, "cid": cid_of(record), "value": record}

    def _getRecord(self, asked):
        return self._announced.get(asked.uri(asked.arguments)) or super()._getRecord(asked)

    def stream(self, key, record, did=STRANGER):
        """Send a commit to Jetstream's subscribers, and return its URI."""
        record = record | {"createdAt": self.now()}
        commit = {"operation": "create", "collection": record["$type"], "rkey": key}
        commit |= {"record": record, "cid": cid_of(record)}
        frame = {"did": did, "time_us": int(self.seconds() * 1e6), "kind": "commit"}
        data = json.dumps(frame | {"commit": commit}).encode()
        self.keep(uri := f"at://{did}/{record['$type']}/{key}", record)
        for subscriber in list(self.subscribers):
            with suppress(OSError):
                subscriber.sendall(b"\x81\x7e" + len(data).to_bytes(2) + data)
        return uri

    def texts(self):
        return [each["value"]["text"] for uri, each in self.records.items() if POST + "/" in uri]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        remote = self.server.remote
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if self.path.startswith("/subscribe"):
            self._subscribe(remote)
        elif self.path == "/events":
            if receiving := remote.receiving:
                remote.deliveries.append((headers, body))
            self._send(answer(200 if receiving else 503, {}))
        else:
            with remote.lock:
                asked = remote.read(Request(self.command, remote.url + self.path, headers, body))
                remote.asked.append(asked.method)
                answered = remote.handle(asked)
            self._send(answered)

    do_POST = do_GET

    def date_time_string(self):
        return super().date_time_string(self.server.remote.seconds())

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def _send(self, answered):
        self.send_response(answered.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(answered.body))
        self.end_headers()
        self.wfile.write(answered.body)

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
