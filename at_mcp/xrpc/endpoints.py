"""Where connections are made to, for HTTP and WebSockets alike."""

from functools import lru_cache
from typing import Any

from twisted.internet.endpoints import HostnameEndpoint, wrapClientTLS
from twisted.internet.interfaces import IStreamClientEndpoint
from twisted.web.client import URI
from twisted.web.iweb import IAgentEndpointFactory
from zope.interface import implementer

from at_mcp.xrpc.tls import Trust

CONNECT_SECONDS = 5


@implementer(IAgentEndpointFactory)
class Endpoints:
    def __init__(self, reactor: Any, trust: Trust) -> None:
        self._reactor = reactor
        self._trust = trust
        # An agent asks for every request, and a new TLS context costs more than the request.
        self._remembered = lru_cache(maxsize=256)(self.to)

    def to(self, host: str, port: int, secure: bool) -> IStreamClientEndpoint:
        endpoint = HostnameEndpoint(self._reactor, host, port, timeout=CONNECT_SECONDS)
        return wrapClientTLS(self._trust.for_host(host), endpoint) if secure else endpoint

    def endpointForURI(self, uri: URI) -> IStreamClientEndpoint:
        return self._remembered(uri.host.decode("ascii"), uri.port, uri.scheme != b"http")
