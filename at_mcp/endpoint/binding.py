"""The daemon's listeners: trying their addresses first, and then listening there."""

import errno
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex
from typing import Any

from attrs import frozen
from OpenSSL import SSL, crypto
from twisted.application.service import Service
from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.endpoints import serverFromString
from twisted.internet.interfaces import IListeningPort, IStreamServerEndpoint
from twisted.internet.protocol import Factory
from twisted.python.failure import Failure

from at_mcp.endpoint.addresses import listeners_of, on_loopback, operator_socket, url_of
from at_mcp.errors import SetupError
from at_mcp.settings import Settings
from at_mcp.util.listeners import BoundAddress, Listener, is_loopback_address

_BACKLOG = "1024"


@frozen
class Binding:
    """A listener whose address was free. It is `exposed` if that is plain HTTP off loopback."""

    listener: Listener
    endpoint: IStreamServerEndpoint
    url: str
    # The address that the system gave it, if it is on a network.
    address: str | None
    exposed: bool


def try_bindings(
    reactor: Any, settings: Settings, inheriting: bool = True
) -> tuple[list[Binding], Binding | None]:
    """
    The MCP endpoint's and the control listener's. Raises `SetupError` if any would fail.

    Only the daemon is `inheriting` systemd's sockets, so a command leaves those out.
    """
    if settings.control_port == settings.port and not settings.listen:
        raise SetupError("AT_MCP_CONTROL_PORT must differ from AT_MCP_PORT.")
    variable = "AT_MCP_LISTEN" if settings.listen else "AT_MCP_PORT"
    listeners = [each for each in listeners_of(settings) if inheriting or each.kind != "systemd"]
    paths = [
        Path(each.parameters["address"]).resolve() for each in listeners if each.kind == "unix"
    ]
    if len({*paths, operator_socket(settings.state_dir)}) <= len(paths):
        raise SetupError("AT_MCP_LISTEN names one socket twice, or the operator's socket.")
    claimed: list[BoundAddress] = []
    mcp = [_try(reactor, settings, variable, each, claimed) for each in listeners]
    if settings.control_port is None:
        return mcp, None
    control = on_loopback(settings.control_port)
    return mcp, _try(reactor, settings, "AT_MCP_CONTROL_PORT", control, claimed)


def _try(
    reactor: Any, settings: Settings, variable: str, listener: Listener, claimed: list[BoundAddress]
) -> Binding:
    port = listener.parameters.get("port")
    place = f"port {port}" if port else listener.description()
    address, exposed = None, False
    try:
        if listener.kind == "unix":
            _try_path(Path(listener.parameters["address"]))
            url = url_of(settings, listener)
        else:
            bound = _inherited(reactor, listener) if port is None else _bound(listener)
            if any(map(bound.clashes, claimed)):
                raise _taken()
            claimed.append(bound)
            address, number = bound.host, bound.port
            url = url_of(settings, listener, (address, number))
            exposed = not (listener.secure or is_loopback_address(address))
            if exposed and not settings.allow_plain_http:
                raise SetupError(
                    f"{variable} would serve plain HTTP on {address}, port {number}, where grants "
                    "can be read off the network. Keep it to 127.0.0.1, use TLS, or on a private "
                    "network set AT_MCP_ALLOW_PLAIN_HTTP=1."
                )
        return Binding(listener, _endpoint(reactor, listener, address), url, address, exposed)
    except OSError as error:
        why = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        if error.errno == errno.EADDRINUSE:
            why = (
                f"{place.capitalize() if port else 'It'} is taken by another program or listener, "
                f"or by a daemon with another AT_MCP_STATE_DIR. Stop that, or change {variable}"
            )
    except (SSL.Error, crypto.Error):
        why = "Its key and certificate must be a matching pair, in PEM files with no passphrase"
    except (ValueError, AttributeError) as error:
        why = str(error).rstrip(".")
    raise SetupError(f"Cannot listen on {place} ({variable}): {why}.")


def _bound(listener: Listener) -> BoundAddress:
    """It must not listen: whatever waits for the port would take the trial for the daemon."""
    with socket.socket(socket.AF_INET6 if ":" in listener.interface else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        trial.bind((listener.interface, int(listener.parameters["port"])))
        return _address_of(trial)


def _inherited(reactor: Any, listener: Listener) -> BoundAddress:
    try:
        # Only Twisted knows: it takes systemd's variables out of the environment.
        endpoint: Any = _endpoint(reactor, listener, None)
    except LookupError:
        raise ValueError("systemd passed no such socket. Start it by its .socket unit") from None
    with socket.socket(fileno=os.dup(endpoint.fileno)) as passed:
        if passed.family != endpoint.addressFamily:
            raise ValueError(f"systemd's socket has the domain {passed.family.name[3:]}")
        return _address_of(passed)


def _address_of(bound: socket.socket) -> BoundAddress:
    host, port, *_ = bound.getsockname()
    ipv6_only = ":" in host and bound.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY) != 0
    return BoundAddress(host, port, ipv6_only)


def _taken() -> OSError:
    return OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))


def _try_path(path: Path) -> None:
    """Removes a socket on which nothing listens, which a daemon that was killed has left."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) != errno.ECONNREFUSED:
                raise _taken()
        path.unlink()
    elif os.path.lexists(path):
        raise ValueError("Something that is not a socket is there")
    # Another name, since whatever waits for the file would take the trial for the daemon. It is
    # no shorter, since a socket's path has a limit.
    beside = path.parent / f".{token_hex(3)}".ljust(len(os.fsencode(path.name)), "_")
    with socket.socket(socket.AF_UNIX) as trial:
        trial.bind(str(beside))
    beside.unlink()


def _endpoint(reactor: Any, listener: Listener, address: str | None) -> IStreamServerEndpoint:
    given = listener.parameters
    overrides = {"backlog": given.get("backlog", _BACKLOG)}
    if listener.kind == "systemd":
        overrides = {"domain": given["domain"].upper()}
    elif listener.kind == "unix":
        # A lock file holds a process id, which the next container has too.
        overrides["lockfile"] = "0"
    elif address and ":" not in address:
        # The address that was judged, though a name may resolve to another by now.
        overrides["interface"] = address
    if listener.kind == "tls" and not any(Path(given["path"]).rglob("*.pem")):
        raise ValueError(f"There are no .pem files in {given['path']}")
    endpoint: IStreamServerEndpoint = serverFromString(reactor, listener.description(**overrides))
    return endpoint


class Listening(Service):
    """Serves `site` at each binding. Unlike Twisted's service, it raises if one fails."""

    def __init__(self, bindings: Sequence[Binding], site: Factory[Any]) -> None:
        self._bindings = bindings
        self._site = site
        self._ports: list[IListeningPort] = []

    def startService(self) -> None:
        super().startService()
        failures: list[Failure] = []
        for binding in self._bindings:
            # Every kind that we take listens at once.
            binding.endpoint.listen(self._site).addCallbacks(self._ports.append, failures.append)
            if failures:
                raise SetupError(f"Cannot serve {binding.url}: {failures[0].getErrorMessage()}")

    def stopService(self) -> Deferred[Any]:
        super().stopService()
        ports, self._ports = self._ports, []
        return gatherResults([maybeDeferred(port.stopListening) for port in ports])
