"""Small loopback servers."""

import os
import socket
from contextlib import suppress
from random import Random

from twisted.internet import reactor
from twisted.protocols.policies import WrappingFactory
from twisted.web.resource import Resource
from twisted.web.server import Site

# Below the range from which the system serves connections and `listen(0)`, and shared out among
# the workers. So nothing takes a port before its server starts, or while it restarts.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = list(range(10_000 + _WORKER, 32_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))))
Random().shuffle(_PORTS)


def free_port():
    while True:
        port = _PORTS.pop()
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class LocalServer(Resource):
    """Answers every request with `render(request)`; over TLS if given `tls` options."""

    isLeaf = True

    def __init__(self, render, tls=None):
        super().__init__()
        self.render = render
        site = Site(self, timeout=None, parsePOSTFormSubmission=False)
        site.log = lambda request: None
        self._factory = WrappingFactory(site)
        options = {"interface": "127.0.0.1", "backlog": 1024}
        self._port = (
            reactor.listenSSL(0, self._factory, tls, **options)
            if tls
            else reactor.listenTCP(0, self._factory, **options)
        )
        self.port = self._port.getHost().port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def connections(self):
        return len(self._factory.protocols)

    async def close(self):
        await self._port.stopListening()
        for protocol in list(self._factory.protocols):
            protocol.transport.abortConnection()
