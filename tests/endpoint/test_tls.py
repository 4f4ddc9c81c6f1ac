"""Over TLS, an answer counts as sent only once the system has it."""

import socket
import ssl
from contextlib import asynccontextmanager, suppress
from select import select

import trustme
from twisted.internet import reactor
from twisted.internet.ssl import PrivateCertificate
from twisted.internet.threads import deferToThread
from twisted.web import http
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from at_mcp.endpoint.admission import AdmissionSite
from support.timing import until


class Holding(Resource):
    isLeaf = True
    request = None

    def render(self, request):
        self.request = request
        return NOT_DONE_YET


@asynccontextmanager
async def asked():
    """A client's socket, its unanswered request, and the server's TCP transport."""
    authority, context, holding = trustme.CA(), ssl.create_default_context(), Holding()
    authority.configure_trust(context)
    context.set_alpn_protocols(["h2", "http/1.1"])
    pem = authority.issue_cert("localhost").private_key_and_cert_chain_pem.bytes()
    site = AdmissionSite(holding, reactor, lambda _: None, 100, "")
    port = reactor.listenSSL(
        0, site, PrivateCertificate.loadPEM(pem).options(), interface="127.0.0.1"
    )
    plain = socket.create_connection(("127.0.0.1", port.getHost().port), 10)
    with await deferToThread(context.wrap_socket, plain, server_hostname="localhost") as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await until(lambda: holding.request)
        tcp = holding.request.channel.transport.transport
        yield client, holding.request, tcp
    await until(lambda: not tcp.connected)
    await port.stopListening()


async def test_an_answer_that_counts_as_sent_has_left():
    async with asked() as (client, request, tcp):
        sending = request.send(b"receipt")
        # The reactor does this before any timer, if earlier bytes were waiting.
        tcp.doWrite()
        tcp.getHandle().shutdown(socket.SHUT_WR)

        assert await sending
        assert b"".join(iter(client.recv, b"")).endswith(b"receipt")


async def test_an_answer_to_a_client_that_has_just_ended_tls_was_not_sent():
    async with asked() as (client, request, tcp):
        client.setblocking(False)
        with suppress(ssl.SSLWantReadError):
            client.unwrap()
        select([tcp], [], [], 10)
        tcp.doRead()

        assert not await request.send(b"receipt")


async def test_an_answer_that_the_client_never_takes_was_not_sent():
    async with asked() as (client, request, _):
        sending = request.send(bytes(32 * 2**20))
        await deferToThread(client.recv)
        client.close()

        assert not await sending


async def test_only_http_1_is_offered(monkeypatch):
    # As when the h2 and priority packages are installed.
    monkeypatch.setattr(http, "H2_ENABLED", True)
    async with asked() as (client, _, _):
        assert client.selected_alpn_protocol() == "http/1.1"
