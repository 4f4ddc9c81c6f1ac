"""A site that refuses a request from its headers, before any body is kept."""

from collections.abc import Callable
from http import HTTPStatus
from io import BytesIO
from typing import Any
from weakref import WeakSet

from twisted.internet.defer import Deferred, succeed
from twisted.internet.interfaces import IDelayedCall
from twisted.protocols.tls import BufferingTLSTransport
from twisted.web.http import HTTPChannel
from twisted.web.resource import IResource
from twisted.web.server import Request, Site

from at_mcp.endpoint.addresses import LOOPBACK_HOSTS
from at_mcp.endpoint.flushing import Flusher
from at_mcp.util.escaping import json_line
from at_mcp.util.listeners import host_name

REQUEST_SECONDS = 30
_IDLE_SECONDS = 120
# Hanging up on a sender at once would reset the connection before it read our refusal.
_LINGER_SECONDS = 5


class Refusal(Exception):
    """An HTTP refusal, answered as `{"error": ..., "message": ...}`."""

    def __init__(self, status: int, error: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.status = status
        self.body = json_line({"error": error, "message": message, **details}).encode()
        self.headers = {"content-type": "application/json"}
        if status == HTTPStatus.UNAUTHORIZED:
            self.headers["www-authenticate"] = 'Bearer realm="at_mcp"'

    def render(self, request: Request) -> bytes:
        request.setResponseCode(self.status)
        for name, value in self.headers.items():
            request.setHeader(name, value)
        return self.body


def header_values(request: Request, name: str) -> list[str]:
    values = request.requestHeaders.getRawHeaders(name.encode(), [])
    return [value.decode("latin-1").strip() for value in values]


def _check_host(request: Request, allowed: frozenset[str]) -> None:
    """Keeps out web pages, whether they call across origins or rebind their own name."""
    hosts = [host.lower() for host in header_values(request, "host")]
    if len(hosts) != 1 or host_name(hosts[0]) not in allowed:
        raise Refusal(
            403,
            "host_not_allowed",
            "Only a loopback Host is served, and at /mcp those in AT_MCP_ALLOWED_HOSTS.",
        )
    port = hosts[0].rpartition(":")[2]
    # Under any other name, a page on the client's loopback is not ours.
    ours = LOOPBACK_HOSTS if host_name(hosts[0]) in LOOPBACK_HOSTS else frozenset()
    for origin in header_values(request, "origin"):
        if origin.lower() not in (f"http://{name}:{port}" for name in ours):
            raise Refusal(403, "origin_not_allowed", "Web pages may not call this server.")


class AdmittedRequest(Request):
    """A request that is admitted or refused from its headers, before its body is kept."""

    channel: Any
    _refused = False
    _received = 0
    _timer: IDelayedCall | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._after(REQUEST_SECONDS, self._give_up)

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()
        site: AdmissionSite = self.channel.site
        try:
            _check_host(self, site.hosts)
            site.admit(self)
            if length is not None and length > site.max_bytes:
                raise site.too_large
        except Refusal as refusal:
            self._refuse(refusal)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        if not self._refused and self._received > self.channel.site.max_bytes:
            self._refuse(self.channel.site.too_large)
        if not self._refused:
            super().handleContentChunk(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self._refused:
            self.channel.loseConnection()
        else:
            self._stop_timer()
            super().requestReceived(command, path, version)

    def connectionLost(self, reason: Any) -> None:
        self._stop_timer()
        super().connectionLost(reason)

    def send(self, body: bytes) -> Deferred[bool]:
        """Write the whole response. Fires with whether it left this process."""
        self.setHeader("content-length", str(len(body)))
        transport = self.channel.transport
        # The channel's own timer rests until the request is finished.
        self._after(_IDLE_SECONDS, transport.abortConnection)
        if isinstance(transport, BufferingTLSTransport):
            return self._send_encrypted(transport, body)
        return Flusher(transport, transport.producer).flush(lambda: self.write(body))

    def _send_encrypted(self, tls: BufferingTLSTransport, body: bytes) -> Deferred[bool]:
        """TLS asks for more whether or not what it was given has left, so watch beneath it."""
        tcp: Any = tls.transport
        if tcp.disconnecting:
            # TLS has ended, and discards what is written.
            return succeed(False)

        def write() -> None:
            self.write(body)
            # It keeps small writes for the reactor's next turn, and has no public way to flush.
            tls._aggregator.flush()

        return Flusher(tcp, tcp.producer).flush(write)

    def finish(self) -> None:
        self._stop_timer()
        super().finish()

    def _give_up(self) -> None:
        self._refuse(
            Refusal(408, "request_timeout", f"A request must arrive in {REQUEST_SECONDS} s.")
        )

    def _refuse(self, refusal: Refusal) -> None:
        if self._refused:
            return
        self._refused = True
        self.content = BytesIO()
        self.requestHeaders.removeHeader(b"expect")
        headers = refusal.headers | {"content-length": len(refusal.body), "connection": "close"}
        head = [f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}"]
        head += [f"{name}: {value}" for name, value in headers.items()]
        self.channel.write("\r\n".join([*head, "", ""]).encode() + refusal.body)
        self._after(_LINGER_SECONDS, self.channel.transport.abortConnection)

    def _after(self, seconds: float, action: Callable[[], object]) -> None:
        self._stop_timer()
        self._timer = self.channel.site.reactor.callLater(seconds, action)

    def _stop_timer(self) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()


class AdmissionSite(Site):
    """
    A site for clients that call it by one of `hosts`, with limits on each request's size and time.

    `admit` raises a `Refusal` for headers that are not welcome.
    """

    noisy = False
    protocol = HTTPChannel  # type: ignore[assignment]

    def __init__(
        self,
        resource: IResource,
        clock: Any,
        admit: Callable[[Request], object],
        max_bytes: int,
        too_large: str,
        hosts: frozenset[str] = LOOPBACK_HOSTS,
    ) -> None:
        super().__init__(
            resource,
            AdmittedRequest,
            timeout=_IDLE_SECONDS,
            reactor=clock,
            parsePOSTFormSubmission=False,
        )
        self.admit = admit
        self.hosts = hosts
        self.max_bytes = max_bytes
        self._too_large = too_large
        self._channels: WeakSet[Any] = WeakSet()

    def buildProtocol(self, address: Any) -> Any:
        self._channels.add(channel := super().buildProtocol(address))
        return channel

    def acceptableProtocols(self) -> list[bytes]:
        """Twisted would offer HTTP/2 wherever h2 is installed, which `protocol` cannot speak."""
        return [b"http/1.1"]

    def hang_up(self) -> None:
        """End every connection, once what was written to it has gone."""
        for channel in list(self._channels):
            channel.loseConnection()

    @property
    def too_large(self) -> Refusal:
        return Refusal(413, "request_too_large", self._too_large)

    def log(self, request: object) -> None:
        """Calls are logged by what they did; an access log would only repeat them."""
