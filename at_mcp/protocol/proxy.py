"""An HTTP proxy as a value: where it is, and the credentials that it asks for."""

import re
from base64 import b64encode
from urllib.parse import unquote_to_bytes, urlsplit

from attrs import field, frozen


@frozen
class Proxy:
    """An HTTP proxy. Its user name and password may be secrets, so its repr leaves them out."""

    host: str
    port: int
    user: bytes = field(default=b"", repr=False)
    password: bytes = field(default=b"", repr=False)

    @property
    def credentials(self) -> str | None:
        """As the Basic scheme spells them."""
        if not (self.user or self.password):
            return None
        return b64encode(self.user + b":" + self.password).decode()

    @property
    def secrets(self) -> list[str]:
        if self.credentials is None:
            return []
        # A user name that comes alone is a token.
        return [(self.password or self.user).decode(errors="replace"), self.credentials]


def parse_proxy(text: str) -> Proxy:
    """From a URL, or a bare `host:port`. Raises `ValueError`, never quoting it."""
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        host, port = parts.hostname or "", parts.port
    except ValueError:
        host, port = "", None
    if (
        not re.fullmatch(r"[a-z0-9_.:-]+", host)
        or port == 0
        or any((parts.path.strip("/"), parts.query, parts.fragment))
    ):
        raise ValueError(
            "must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with any "
            "punctuation in the password percent-encoded"
        )
    if parts.scheme != "http":
        raise ValueError("must start with http://: SOCKS, and TLS to the proxy, are not supported")
    user, password = (unquote_to_bytes(each or "") for each in (parts.username, parts.password))
    return Proxy(host, port or 80, user, password)
