"""A small Jetstream, in both versions, that re-emits the reference PDS's firehose."""

import json
import time
from base64 import b64encode
from datetime import UTC, datetime

import libipld
from attrs import frozen
from autobahn.twisted.websocket import (
    WebSocketClientFactory,
    WebSocketClientProtocol,
    WebSocketServerFactory,
    WebSocketServerProtocol,
)
from autobahn.websocket.compress import PerMessageDeflateOfferAccept
from twisted.internet import reactor
from twisted.internet.defer import Deferred

from support.timing import until

V2 = "network.bsky.jetstream.subscribeEvents"
PATHS = {"v1": "/subscribe", "v2": f"/xrpc/{V2}"}
_FIRST_TIME_CURSOR = 10**15


@frozen
class Entry:
    seq: int
    time_us: int
    did: object
    commit: dict

    def v1(self):
        return {"did": self.did, "time_us": self.time_us, "kind": "commit", "commit": self.commit}

    def v2(self):
        moment = datetime.fromtimestamp(self.time_us / 1e6, UTC).isoformat(timespec="microseconds")
        fields = {"seq": self.seq, "did": self.did, "time": moment.replace("+00:00", "Z")}
        return _message("commit", **fields, **self.commit)


def _message(kind, **fields):
    return {"$type": "message", "payload": {"$type": f"{V2}#{kind}", **fields}}


def _as_json(value):
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        is_cid = len(value) == 36 and value[0] == 1
        return (
            {"$link": libipld.encode_cid(value)}
            if is_cid
            else {"$bytes": b64encode(value).decode()}
        )
    return value


class Bridge:
    """`requests` holds each client's parameters. Events before `oldest` (a seq) are forgotten."""

    def __init__(self, rig, tls=None, deflate=False):
        self.log, self.clients, self.requests = [], [], []
        self.oldest = 1
        # How many events before its cursor each client is sent again.
        self.overlap = 0
        self._rig = rig
        self._scheme = "wss" if tls else "ws"
        factory = WebSocketServerFactory()
        factory.protocol, factory.bridge = _Client, self
        factory.setProtocolOptions(openHandshakeTimeout=0)
        if deflate:
            factory.setProtocolOptions(
                perMessageCompressionAccept=lambda offers: PerMessageDeflateOfferAccept(offers[0])
            )
        options = {"interface": "127.0.0.1"}
        self._port = (
            reactor.listenSSL(0, factory, tls, **options)
            if tls
            else reactor.listenTCP(0, factory, **options)
        )
        self._upstream = None
        rig.cleanup.push_async_callback(self._close)

    def url(self, version):
        return f"{self._scheme}://localhost:{self._port.getHost().port}{PATHS[version]}"

    async def follow_firehose(self):
        factory = WebSocketClientFactory(self._rig.network.services["firehose_url"])
        factory.protocol, factory.bridge, factory.opened = _Firehose, self, Deferred()
        factory.setProtocolOptions(openHandshakeTimeout=0)
        self._upstream = reactor.connectTCP("127.0.0.1", factory.port, factory)
        await factory.opened

    async def connected(self, times=1):
        await until(lambda: len(self.requests) >= times and self.clients)

    def emit(self, did, collection, record, **commit):
        """Returns the record's URI."""
        seq = len(self.log) + 1
        now = max(time.time_ns() // 1000, self.log[-1].time_us + 1 if self.log else 0)
        commit = {"operation": "create", "collection": collection, "rkey": f"k{seq}", **commit}
        self.log.append(
            Entry(seq, now, did, commit | ({} if record is None else {"record": record}))
        )
        for client in self.clients:
            client.offer(self.log[-1])
        return f"at://{did}/{collection}/{commit['rkey']}"

    def mention(self, *people, text="hello", author="did:plc:stranger"):
        features = [{"$type": "app.bsky.richtext.facet#mention", "did": p.did} for p in people]
        facet = {"index": {"byteStart": 0, "byteEnd": 1}, "features": features}
        return self.emit(author, "app.bsky.feed.post", {"text": text, "facets": [facet]})

    def send_raw(self, data):
        for client in self.clients:
            client.sendMessage(data)

    def drop(self):
        for client in list(self.clients):
            self.clients.remove(client)
            client.dropConnection(abort=True)

    def go_silent(self):
        """Keep each connection open, but neither read from it nor write to it."""
        while self.clients:
            client = self.clients.pop()
            client.transport.pauseProducing()
            self._rig.cleanup.callback(client.transport.abortConnection)

    async def _close(self):
        if self._upstream is not None:
            self._upstream.disconnect()
        await self._port.stopListening()
        self.drop()


class _Firehose(WebSocketClientProtocol):
    def onOpen(self):
        self.factory.opened.callback(None)

    def onMessage(self, payload, isBinary):
        header, body = libipld.decode_dag_cbor_multi(payload)
        if header.get("t") != "#commit":
            return
        _, blocks = libipld.decode_car(body["blocks"])
        for operation in body["ops"]:
            collection, rkey = operation["path"].split("/")
            cid = operation["cid"]
            self.factory.bridge.emit(
                body["repo"],
                collection,
                cid and _as_json(blocks[cid]),
                rkey=rkey,
                rev=body["rev"],
                operation=operation["action"],
                **({"cid": libipld.encode_cid(cid)} if cid else {}),
            )


class _Client(WebSocketServerProtocol):
    pings = 0

    def onConnect(self, request):
        bridge, parameters = self.factory.bridge, request.params
        self.is_v2 = request.path == PATHS["v2"]
        self.collections = parameters.get("collections" if self.is_v2 else "wantedCollections")
        self.cursor = int(parameters["cursor"][0]) if "cursor" in parameters else None
        self.by_seq = self.is_v2 and (self.cursor or 0) < _FIRST_TIME_CURSOR
        bridge.requests.append(parameters)
        if self.is_v2 and "wantedCollections" in parameters:
            return self._reject("InvalidRequest")
        if self.by_seq and self.cursor and self.cursor < bridge.oldest:
            return self._reject("CursorTooOld")
        return "xrpc.v1.json" if "xrpc.v1.json" in request.protocols else None

    def onOpen(self):
        bridge = self.factory.bridge
        if self.cursor is not None:
            positions = [each.seq if self.by_seq else each.time_us for each in bridge.log]
            start = sum(position < self.cursor for position in positions)
            if self.is_v2 and start + 1 < bridge.oldest:
                self.sendMessage(json.dumps(_message("info", name="OutdatedCursor")).encode())
            for entry in bridge.log[max(start - bridge.overlap, bridge.oldest - 1) :]:
                self.offer(entry)
        bridge.clients.append(self)

    def onPing(self, payload):
        self.pings += 1
        super().onPing(payload)

    def onClose(self, wasClean, code, reason):
        if self in self.factory.bridge.clients:
            self.factory.bridge.clients.remove(self)

    def offer(self, entry):
        wanted = not self.collections or entry.commit["collection"] in self.collections
        if wanted and self.state == self.STATE_OPEN:
            self.sendMessage(json.dumps(entry.v2() if self.is_v2 else entry.v1()).encode())

    def _reject(self, name):
        body = json.dumps({"error": name})
        head = f"HTTP/1.1 400 Bad Request\r\nContent-Length: {len(body)}\r\n\r\n"
        self.transport.write((head + body).encode())
        self.transport.loseConnection()
        return Deferred()
