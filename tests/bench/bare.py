"""
The libraries with nothing on top.

    python -m bench.bare listen URL
    python -m bench.bare post URL LOOPS BYTES
    python -m bench.bare relay URL HEADERS PORT
"""

import json
import sys

import treq
from autobahn.twisted.websocket import WebSocketClientFactory, WebSocketClientProtocol, connectWS
from klein import Klein
from twisted.internet import reactor
from twisted.internet.defer import ensureDeferred
from twisted.web.client import HTTPConnectionPool
from twisted.web.server import Site


class Deaf(WebSocketClientProtocol):
    def onMessage(self, payload, isBinary):
        pass


def listen(url):
    factory = WebSocketClientFactory(url)
    factory.protocol = Deaf
    # As the daemon does.
    factory.setProtocolOptions(utf8validateIncoming=False)
    connectWS(factory)


def post(url, loops, size):
    pool = HTTPConnectionPool(reactor)
    pool.maxPersistentPerHost = int(loops)
    body, headers = b"0" * int(size), {"content-type": "application/json"}

    async def loop():
        while True:
            response = await treq.post(url, data=body, headers=headers, pool=pool)
            await response.content()

    for _ in range(int(loops)):
        ensureDeferred(loop())


def relay(url, headers, port):
    """Answers any call with what `url` gives. It checks nothing, and renders nothing."""
    app, pool, headers = Klein(), HTTPConnectionPool(reactor), json.loads(headers)

    @app.route("/mcp", methods=["POST"])
    async def call(request):
        asked = json.load(request.content)
        found = await (await treq.get(url, headers=headers, pool=pool)).json()
        return json.dumps({"id": asked["id"], "result": {"structuredContent": found}})

    reactor.listenTCP(int(port), Site(app.resource()), interface="127.0.0.1")


if __name__ == "__main__":
    {"listen": listen, "post": post, "relay": relay}[sys.argv[1]](*sys.argv[2:])
    reactor.run()
