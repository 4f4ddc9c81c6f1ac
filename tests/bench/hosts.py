"""The replaying server as many rate-limited hosts, with a busy stream and a timed receiver."""

import json
import sys
import time
from base64 import urlsafe_b64decode
from collections import defaultdict

from attrs import define
from twisted.internet import reactor
from twisted.internet.defer import DeferredQueue, ensureDeferred
from twisted.internet.task import deferLater

from bench import replay
from bench.replay import METHODS, Replay, ReplaySite, answer, counts
from bench.traffic import POSTS, Stream

# A Bluesky PDS's limit for one address.
LIMIT, WINDOW_SECONDS = 3000, 300
_FRAMES_A_SECOND = 500


@define
class Window:
    """A fixed window, which opens at its first request."""

    ends_at: float = 0
    used: int = 0

    def admits(self, request):
        if (now := time.time()) >= self.ends_at:
            self.ends_at, self.used = now + WINDOW_SECONDS, 0
        self.used += 1
        request.setHeader("ratelimit-limit", str(LIMIT))
        request.setHeader("ratelimit-remaining", str(max(LIMIT - self.used, 0)))
        request.setHeader("ratelimit-reset", str(int(self.ends_at)))
        request.setHeader("ratelimit-policy", f"{LIMIT};w={WINDOW_SECONDS}")
        counts["fullest"] = max(counts["fullest"], self.used)
        return self.used <= LIMIT


def _did(request):
    claims = request.getHeader("authorization").split(".")[1]
    return json.loads(urlsafe_b64decode(claims + "=="))["sub"]


class Hosts(Replay):
    """Each of `ports` is a host with a limit of its own."""

    def __init__(self, ports):
        super().__init__()
        self._windows = {port: Window() for port in ports}
        self._arrivals = defaultdict(DeferredQueue)
        self._quiet = set()
        mentioned = METHODS["listNotifications"]
        METHODS.update(
            listNotifications=lambda request: (
                {"notifications": []} if _did(request) in self._quiet else mentioned(request)
            ),
            describeServer=lambda _: {"did": "did:web:pds.test", "availableUserDomains": []},
            getSession=lambda request: {"did": _did(request), "handle": "a.test", "active": True},
            getPosts=lambda request: {
                "posts": [POSTS[0] | {"uri": uri.decode()} for uri in request.args[b"uris"]]
            },
            listRecords=lambda _: {"records": []},
        )

    async def serve(self, request):
        window = self._windows.get(request.getHost().port)
        match request.path.decode().split("/")[1:]:
            case ["xrpc", _] if window and not window.admits(request):
                counts["429"] += 1
                request.setResponseCode(429)
                answer(request, {"error": "RateLimitExceeded"})
            case ["xrpc", nsid] if nsid.rpartition(".")[2] not in METHODS:
                request.setResponseCode(400)
                answer(request, {"error": "InvalidRequest"})
            case ["quiet", did]:
                answer(request, self._quiet.add(did))
            case ["receiver", "timed"]:
                self._arrivals[json.load(request.content)["uri"]].put(time.monotonic())
                answer(request)
            case ["arrival"]:
                answer(request, await self._arrivals[request.content.read().decode()].get())
            case ["chatter", name]:
                ensureDeferred(_chatter(replay.listeners[name]))
                answer(request)
            case _:
                await super().serve(request)


async def _chatter(listeners):
    stream = Stream()
    while True:
        listeners.put(listener := await listeners.get())
        listener.write(stream.noise(_FRAMES_A_SECOND // 50))
        await deferLater(reactor, 1 / 50)


if __name__ == "__main__":
    own, *limited = map(int, sys.argv[1:])
    site = ReplaySite(Hosts(limited))
    for port in (*limited, own):
        reactor.listenTCP(port, site, 1024, "127.0.0.1")
    reactor.run()
