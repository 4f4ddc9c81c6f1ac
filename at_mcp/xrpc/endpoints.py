"""Where connections go: verified TLS, and only public addresses for a stranger's URL."""

import re
from functools import cached_property, lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import certifi
from attrs import frozen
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

# cryptography reads a whole bundle, but is set to refuse a root that certifi still carries.
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
CONNECT_SECONDS = 5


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


@implementer(IAgentEndpointFactory)
class Endpoints:
    """The maker of TCP and TLS endpoints, for the HTTP agents and the WebSocket alike."""

    def __init__(self, reactor: Any, trust: Trust) -> None:
        self._reactor = reactor
        self._trust = trust
        # An agent asks for every request, and a new TLS context costs more than the request.
        self._cached = lru_cache(maxsize=256)(self.to)

    def to(self, host: str, port: int, secure: bool) -> IStreamClientEndpoint:
        endpoint = HostnameEndpoint(self._reactor, host, port, timeout=CONNECT_SECONDS)
        return wrapClientTLS(self._trust.for_host(host), endpoint) if secure else endpoint

    def endpointForURI(self, uri: URI) -> IStreamClientEndpoint:
        return self._cached(uri.host.decode("ascii"), uri.port, uri.scheme != b"http")


def is_public(host: str) -> bool:
    address = ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_global and not address.is_multicast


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
