"""
A PDS that replays a recorded timeline, a Jetstream and webhook receivers, on one port.

It does as little as it can, so that it is never what is being measured.
"""

import json
import struct
import sys
import time
from base64 import urlsafe_b64encode
from collections import Counter, defaultdict

from autobahn.twisted.resource import WebSocketResource
from autobahn.twisted.websocket import WebSocketServerFactory, WebSocketServerProtocol
from twisted.internet import reactor
from twisted.internet.defer import Deferred, DeferredQueue, ensureDeferred
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Site

from at_mcp.protocol.syntax import format_time
from bench.traffic import POSTS, TIMELINE, did_of

counts = Counter()
waiting = defaultdict(DeferredQueue)
listeners = defaultdict(DeferredQueue)


def _session(request):
    given, now = json.load(request.content)["identifier"], int(time.time())
    if given.startswith("did:"):
        did, handle = given, "agent.test"
    else:
        did, handle = did_of(int(given[1:].removesuffix(".test"))), given
    claims = {"scope": "com.atproto.appPass", "sub": did, "iat": now, "exp": now + 7200}
    parts = (json.dumps(part).encode() for part in ({"alg": "ES256K"}, claims, "x" * 62))
    token = ".".join(urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
    pds = {"id": "#atproto_pds", "type": "AtprotoPersonalDataServer"}
    pds["serviceEndpoint"] = f"http://{request.getHeader('host')}"
    tokens = {"accessJwt": token, "refreshJwt": token}
    return {"did": did, "handle": handle, "didDoc": {"id": did, "service": [pds]}, **tokens}


def _notifications(request):
    """One that is new, before the old ones that fill a page."""
    page = [
        {key: post[key] for key in ("uri", "cid", "author", "record", "labels")}
        | {"reason": "mention", "isRead": False, "indexedAt": "2020-01-01T00:00:00.000Z"}
        for post in POSTS
    ]
    page[0] |= {"uri": f"{page[0]['uri']}{counts.total()}", "indexedAt": format_time(time.time())}
    return {"notifications": page}


_PROFILE = POSTS[0]["author"] | {"description": POSTS[0]["record"]["text"], "postsCount": 50}
METHODS = {
    "createSession": _session,
    "getPreferences": lambda _: {"preferences": []},
    "getProfile": lambda _: _PROFILE,
    "getTimeline": lambda _: TIMELINE,
    "listNotifications": _notifications,
}


class Listener(WebSocketServerProtocol):
    def onConnect(self, request):
        self.name = request.path.split("/")[2]
        return next(iter(request.protocols), None)

    def onOpen(self):
        listeners[self.name].put(self)

    def write(self, frames):
        self.transport.write(b"".join(struct.pack("!BBH", 129, 126, len(f)) + f for f in frames))

    def send(self, frames):
        """Fires at the answer to a ping that follows them."""
        self.ponged = Deferred()
        self.write(frames)
        self.sendPing()
        return self.ponged

    def onPong(self, payload):
        self.ponged.callback(None)


class Replay(Resource):
    isLeaf = True

    def render(self, request):
        ensureDeferred(self.serve(request))
        return NOT_DONE_YET

    async def serve(self, request):
        match request.path.decode().split("/")[1:]:
            case ["xrpc", nsid]:
                counts[method := nsid.rpartition(".")[2]] += 1
                answer(request, METHODS[method](request))
            case ["receiver", "open"]:
                counts["open"] += 1
                answer(request)
            case ["receiver", name]:
                waiting[name].put(request)
            case ["accept", name, number]:
                for _ in range(int(number)):
                    while (delivery := await waiting[name].get()).channel is None:
                        pass
                    answer(delivery)
                answer(request)
            case ["send", name]:
                listener = await listeners[name].get()
                await listener.send(request.content.read().split(b"\n"))
                listeners[name].put(listener)
                answer(request)
            case ["answer", method]:
                body = request.content.read()
                METHODS[method] = lambda _: body
                answer(request)
            case ["count", name]:
                answer(request, counts[name])


def answer(request, value=None):
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    request.setHeader("content-type", "application/json")
    request.setHeader("content-length", str(len(body)))
    request.write(body)
    request.finish()


class ReplaySite(Site):
    def __init__(self, root):
        super().__init__(root, timeout=None, parsePOSTFormSubmission=False)
        factory = WebSocketServerFactory()
        factory.protocol = Listener
        self._stream = WebSocketResource(factory)

    def getResourceFor(self, request):
        return self._stream if request.path.startswith(b"/stream/") else self.resource

    def log(self, request):
        pass


if __name__ == "__main__":
    reactor.listenTCP(int(sys.argv[1]), ReplaySite(Replay()), 1024, "127.0.0.1")
    reactor.run()
