"""Where connections go: verified TLS, the proxy, and only public addresses for a stranger's URL."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Any, Self

import certifi
from attrs import Factory, frozen
from twisted.internet import error
from twisted.internet.defer import Deferred, succeed
from twisted.internet.endpoints import HostnameEndpoint, wrapClientTLS
from twisted.internet.interfaces import (
    IAddress,
    IHostnameResolver,
    IOpenSSLClientConnectionCreator,
    IReactorPluggableNameResolver,
    IResolutionReceiver,
    IStreamClientEndpoint,
)
from twisted.internet.ssl import Certificate, optionsForClientTLS, trustRootFromCertificates
from twisted.python.components import proxyForInterface
from twisted.web.client import URI
from twisted.web.iweb import IAgentEndpointFactory
from zope.interface import classImplements, implementer

from at_mcp.protocol.proxy import Proxy
from at_mcp.protocol.syntax import is_loopback
from at_mcp.settings import Settings
from at_mcp.xrpc.tunnel import NoTunnel, TunnelEndpoint, authority

# cryptography reads a whole bundle, but is set to refuse a root that certifi still carries.
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
CONNECT_SECONDS = 5
NOT_CONNECTED = (error.ConnectError, error.DNSLookupError, error.ConnectingCancelledError)
# Of a stranger's addresses, the proxy is asked for this many at most.
_ADDRESSES_TRIED = 3
_GLOBAL_UNICAST, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")


class Trust:
    """
    The certificate authorities that a peer's name and chain are checked against.

    They are certifi's unless a `bundle` is given.
    """

    def __init__(self, bundle: Path | None = None) -> None:
        self._bundle = bundle or Path(certifi.where())

    @cached_property
    def _authorities(self) -> Any:
        return trustRootFromCertificates(
            map(Certificate.loadPEM, _PEM.findall(self._bundle.read_bytes()))
        )

    def for_host(self, host: str) -> IOpenSSLClientConnectionCreator:
        return optionsForClientTLS(host, trustRoot=self._authorities)


@frozen
class Route:
    """How connections leave: whom they trust, and the proxy for all but loopback."""

    trust: Trust = Factory(Trust)
    proxy: Proxy | None = None
    # The variable that gives other programs here a proxy, if one does.
    ignored_proxy: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(Trust(settings.trust_file), settings.proxy, settings.ignored_proxy)

    def explain(self, cause: Exception, url: str) -> str:
        """Why no connection to `url` was made, as a clause in our own words."""
        if isinstance(cause, NoTunnel):
            return cause.clause
        unresolved = isinstance(cause, error.DNSLookupError)
        clause = "its name has no usable address" if unresolved else "no connection could be made"
        if is_loopback(url):
            return clause
        if self.proxy:
            return clause + " (a stranger's name is resolved here, not by the proxy)" * unresolved
        if self.ignored_proxy:
            return f"{clause} ({self.ignored_proxy} is not used; to use a proxy, set AT_MCP_PROXY)"
        return clause


@implementer(IAgentEndpointFactory)
class Endpoints:
    """
    The maker of TCP and TLS endpoints, for the HTTP agents and the WebSocket alike.

    If `restricted`, they reach only public addresses.
    """

    def __init__(self, reactor: Any, route: Route, restricted: bool = False) -> None:
        self._reactor, self._route, self._restricted = reactor, route, restricted
        self._direct = public_only(reactor) if restricted else reactor
        # An agent asks for every request, and a new TLS context costs more than the request.
        self._cached = lru_cache(maxsize=256)(self.to)

    def to(self, host: str, port: int, secure: bool) -> IStreamClientEndpoint:
        host, proxy = host.strip("[]"), self._route.proxy
        endpoint: IStreamClientEndpoint
        if proxy and not is_loopback(f"//{authority(host, port)}"):
            endpoint = TunnelEndpoint(self._reactor, proxy, partial(self._targets, host), port)
        else:
            endpoint = HostnameEndpoint(self._direct, host, port, timeout=CONNECT_SECONDS)
        return wrapClientTLS(self._route.trust.for_host(host), endpoint) if secure else endpoint

    def _targets(self, host: str) -> Deferred[Sequence[str]]:
        """What to ask the proxy for. Given a stranger's name, it might find a private address."""
        if not self._restricted:
            return succeed([host])
        addresses = _Addresses()
        self._direct.nameResolver.resolveHostName(addresses, host)
        return addresses.found

    def endpointForURI(self, uri: URI) -> IStreamClientEndpoint:
        return self._cached(uri.host.decode("ascii"), uri.port, uri.scheme != b"http")


def is_public(host: str) -> bool:
    """An IPv6 address that a gateway would turn into an IPv4 one is judged as that."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    # Python calls some local ranges global, such as fec0::/10.
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast


@implementer(IResolutionReceiver)
class _Addresses:
    """A receiver of a name's addresses. `found` gives the first few, and fails if there is none."""

    def __init__(self) -> None:
        self.found: Deferred[Sequence[str]] = Deferred()
        self._hosts: list[str] = []

    def resolutionBegan(self, resolutionInProgress: object) -> None:
        pass

    def addressResolved(self, address: Any) -> None:
        self._hosts.append(address.host)

    def resolutionComplete(self) -> None:
        # IPv4 first: the order suits this machine's routes, which say nothing of the proxy's.
        hosts = sorted(dict.fromkeys(self._hosts), key=lambda host: ":" in host)
        if hosts:
            self.found.callback(hosts[:_ADDRESSES_TRIED])
        else:
            self.found.errback(error.DNSLookupError())


class _PublicReceiver(proxyForInterface(IResolutionReceiver)):  # type: ignore[misc]
    """A receiver of a name's addresses that is told only of the public ones."""

    def addressResolved(self, address: IAddress) -> None:
        if is_public(getattr(address, "host", "")):
            self.original.addressResolved(address)


class _PublicResolver(proxyForInterface(IHostnameResolver)):  # type: ignore[misc]
    """A resolver that finds only public addresses."""

    def resolveHostName(self, receiver: IResolutionReceiver, *args: Any, **kwargs: Any) -> Any:
        return self.original.resolveHostName(_PublicReceiver(receiver), *args, **kwargs)


@frozen
class _PublicReactor:
    """A reactor that resolves names with `_PublicResolver`, and is otherwise the real one."""

    _reactor: Any

    @property
    def nameResolver(self) -> _PublicResolver:
        return _PublicResolver(self._reactor.nameResolver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reactor, name)


classImplements(_PublicReactor, IReactorPluggableNameResolver)


def public_only(reactor: Any) -> Any:
    """
    `reactor`, as if no name had a private address.

    The address that is checked is the one connected to, so a name that changes its answer
    gains nothing.
    """
    return _PublicReactor(reactor)
