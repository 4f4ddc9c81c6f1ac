"""Endpoint descriptions, host names and addresses, read without importing Twisted."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from attrs import frozen

from at_mcp.util.escaping import excerpt

# Each kind's parameters, in Twisted's order.
_PARAMETERS = {
    "tcp": "port interface backlog",
    "tcp6": "port backlog interface",
    "ssl": "port privateKey certKey sslmethod interface backlog extraCertChain dhParameters",
    "tls": "path port backlog interface",
    "unix": "address mode backlog lockfile",
    "systemd": "domain index name",
}
_DEFAULTS = {"tcp6": {"interface": "::"}, "tls": {"interface": "::", "port": "443"}}
_FILES = ("address", "path", "privateKey", "certKey", "extraCertChain", "dhParameters")
_BETWEEN = re.compile(rf"(?<![\s,])[\s,]+(?=(?:{'|'.join(_PARAMETERS)}):)", re.IGNORECASE)
_EXAMPLE = "tcp:4400:interface=127.0.0.1"


@frozen
class Listener:
    """One endpoint description, with each of its parameters named."""

    kind: str
    parameters: dict[str, str]

    @property
    def secure(self) -> bool:
        return self.kind in ("ssl", "tls")

    @property
    def interface(self) -> str:
        return self.parameters.get("interface", "")

    def description(self, **overrides: str) -> str:
        pairs = (self.parameters | overrides).items()
        quoted = (name + "=" + re.sub(r"[\\:]", r"\\\g<0>", value) for name, value in pairs)
        return ":".join([self.kind, *quoted])


def parse_listeners(text: str) -> list[Listener]:
    """Descriptions with spaces or commas between them. Raises `ValueError`."""
    listeners = []
    for description in _BETWEEN.split(text.strip(", ")):
        try:
            listeners.append(_listener(description))
        except ValueError as error:
            raise ValueError(f"has {excerpt(description)}, which {error}") from None
    return listeners


def _listener(description: str) -> Listener:
    kind, *parts = re.findall(r"(?:\\.|[^:])+", description) or [""]
    if (kind := kind.lower()) not in _PARAMETERS or description[len(kind) :].startswith("://"):
        kinds = ", ".join(_PARAMETERS)
        raise ValueError(f"is not a description such as {_EXAMPLE}. The kinds are {kinds}")
    names = _PARAMETERS[kind].split()
    spellings, unnamed = {name.lower(): name for name in names}, iter(names)
    given: dict[str, str] = {}
    for part in parts:
        named = re.fullmatch(r"\s*(\w+)\s*=(.*)", part)
        name = spellings.get(named[1].lower()) if named else next(unnamed, None)
        if name is None or name in given:
            raise ValueError(f"cannot take {excerpt(part)}: {kind} takes {', '.join(names)}")
        given[name] = re.sub(r"\\(.)", r"\1", named[2] if named else part).strip()
    if re.search(r"interface=(\[|[0-9a-f]*::)", description, re.IGNORECASE):
        raise ValueError(r"must escape an IPv6 address's colons, as in interface=\:\:1")
    listener = Listener(kind, _DEFAULTS.get(kind, {}) | given)
    _check(listener, names)
    return listener


def _check(listener: Listener, names: list[str]) -> None:
    given = listener.parameters
    if "port" in names and not (
        re.fullmatch(r"[0-9]{1,5}", given.get("port", "")) and 0 < int(given["port"]) < 65536
    ):
        raise ValueError(f"needs a port from 1 to 65535, as in {_EXAMPLE}")
    for name in ("address", "path", "privateKey", "domain"):
        if name in names and not given.get(name):
            raise ValueError(f"needs {name}=")
    for name in _FILES:
        # A command and the daemon need not share a working directory.
        if not given.get(name, "/").startswith("/"):
            raise ValueError(f"needs a full path as its {name}")
    for name, form in ("mode", "0?[0-7]{3}"), ("backlog", "[0-9]{1,6}"), ("index", "[0-9]{1,6}"):
        if name in given and not re.fullmatch(form, given[name]):
            raise ValueError(f"has a bad {name}")
    if listener.kind == "systemd":
        if ("index" in given) == ("name" in given):
            raise ValueError("needs either index= or name=")
        # Twisted would open systemd's socket file to everyone, and delete it on stopping.
        if given["domain"].upper() not in ("INET", "INET6"):
            raise ValueError("needs domain=INET or INET6. For a Unix socket, use unix:PATH")


def host_name(text: str) -> str | None:
    """A `Host` header's name, without its port, in the one spelling that is compared."""
    if not (host := re.fullmatch(r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]{1,5})?", text.lower())):
        return None
    with suppress(ValueError):
        return f"[{IPv6Address(host[1].strip('[]'))}]"
    return host[1].removesuffix(".")


def parse_hosts(text: str) -> list[str]:
    """Names with spaces or commas between them. Of a URL, only the name counts."""
    names = []
    for word in text.replace(",", " ").split():
        host = re.sub(r"(?i)^https?://", "", word).partition("/")[0] if "://" in word else word
        if not (name := host_name(host) or host_name(f"[{host}]")) or name.startswith("."):
            raise ValueError(f"has {excerpt(word)}, which is not one host's ASCII name or address")
        names.append(name)
    return names


def is_loopback_address(address: str) -> bool:
    """Raises `ValueError` for a name."""
    return _unmapped(address).is_loopback


def _unmapped(address: str) -> IPv4Address | IPv6Address:
    """::ffff:127.0.0.1 is 127.0.0.1, which older Pythons do not see by themselves."""
    parsed = ip_address(address)
    return getattr(parsed, "ipv4_mapped", None) or parsed


@frozen
class BoundAddress:
    """Where a socket is bound. Unless it is `ipv6_only`, `::` serves IPv4 too."""

    host: str
    port: int
    ipv6_only: bool

    def clashes(self, other: "BoundAddress") -> bool:
        return self.port == other.port and (self._covers(other) or other._covers(self))

    def _covers(self, other: "BoundAddress") -> bool:
        mine, theirs = _unmapped(self.host), _unmapped(other.host)
        if not mine.is_unspecified:
            return mine == theirs
        return mine.version == theirs.version or (mine.version == 6 and not self.ipv6_only)
