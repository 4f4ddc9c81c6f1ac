"""Verified TLS for every outgoing connection."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

import certifi
from twisted.internet.interfaces import IOpenSSLClientConnectionCreator
from twisted.internet.ssl import Certificate, optionsForClientTLS, trustRootFromCertificates

# cryptography reads a whole bundle, but is set to refuse a root that certifi still carries.
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


class Trust:
    """Checks a peer's name and chain against one bundle of authorities: certifi's by default."""

    def __init__(self, bundle: Path | None = None) -> None:
        self._bundle = bundle or Path(certifi.where())

    @cached_property
    def _authorities(self) -> Any:
        return trustRootFromCertificates(
            map(Certificate.loadPEM, _PEM.findall(self._bundle.read_bytes()))
        )

    def for_host(self, host: str) -> IOpenSSLClientConnectionCreator:
        return optionsForClientTLS(host, trustRoot=self._authorities)
