"""The one HTTP client, against servers on loopback."""

import gzip

import pytest
import pytest_twisted
import trustme
from twisted.internet import reactor
from twisted.internet.ssl import PrivateCertificate

from at_mcp.errors import Refused
from at_mcp.xrpc.client import Host, Xrpc
from at_mcp.xrpc.endpoints import Route, Trust, is_public
from at_mcp.xrpc.http import AnswerTooLarge, NeverSent, PooledHttp, Request
from support.web import LocalServer, free_port

AUTHORITY = trustme.CA()


@pytest_twisted.async_yield_fixture()
async def http(tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    client = PooledHttp(reactor, Route(Trust(tmp_path / "authority.pem")))
    yield client
    await client.stopService()


@pytest_twisted.async_yield_fixture()
async def serve():
    servers = []

    def start(render=lambda request: b"hello", name=None, authority=AUTHORITY):
        def recording(request):
            server.requests.append(request)
            return render(request)

        pem = name and authority.issue_cert(name).private_key_and_cert_chain_pem.bytes()
        server = LocalServer(recording, pem and PrivateCertificate.loadPEM(pem).options())
        server.requests = []
        servers.append(server)
        return server

    yield start
    for server in servers:
        await server.close()


async def test_tls_is_verified_and_its_connection_kept(http, serve):
    server = serve(name="localhost")
    request = Request("GET", f"https://localhost:{server.port}/")

    assert [(await http.send(request)).body for _ in range(3)] == [b"hello"] * 3
    assert server.connections == 1


@pytest.mark.parametrize(
    ("name", "authority", "words"),
    [("other.test", AUTHORITY, "another name"), ("localhost", trustme.CA(), "not trusted")],
)
async def test_a_wrong_name_or_authority_hears_nothing(http, serve, name, authority, words):
    server = serve(name=name, authority=authority)

    with pytest.raises(NeverSent, match=words):
        await http.send(Request("POST", f"https://localhost:{server.port}/", body=b"secret"))

    assert server.requests == []


async def test_the_default_authorities_load_and_do_not_include_ours(serve):
    server = serve(name="localhost")

    with pytest.raises(NeverSent, match="not trusted"):
        await PooledHttp(reactor, Route()).send(Request("GET", f"https://localhost:{server.port}"))


async def test_a_closed_port_was_never_sent_to(http):
    with pytest.raises(NeverSent):
        await http.send(Request("POST", f"http://127.0.0.1:{free_port()}/", body=b"x"))


async def test_no_redirect_is_followed_and_no_cookie_kept(http, serve):
    def redirect(request):
        request.addCookie("who", "first")
        request.redirect(b"/elsewhere")
        return b""

    server = serve(redirect)

    answers = [await http.send(Request("GET", server.url)) for _ in range(2)]

    assert [answer.status for answer in answers] == [302, 302]
    assert [request.getHeader("cookie") for request in server.requests] == [None, None]


@pytest.mark.parametrize("compressed", [False, True])
async def test_an_answer_is_bounded_by_what_it_inflates_to(http, serve, compressed):
    def render(request):
        if not compressed:
            return bytes(1_000_000)
        request.setHeader("content-encoding", "gzip")
        return gzip.compress(bytes(1_000_000))

    url = serve(render).url

    assert (await http.send(Request("GET", url, max_bytes=1_000_000))).body == bytes(1_000_000)
    with pytest.raises(AnswerTooLarge):
        await http.send(Request("GET", url, max_bytes=999_999))


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_a_strangers_url_cannot_reach_this_machine(http, serve, host):
    server = serve(name=host)
    url = f"https://{host}:{server.port}/"
    await http.send(Request("GET", url))

    stranger = Host.from_stranger(url, loopback_allowed=False)
    with pytest.raises(NeverSent):
        await http.send(Request("GET", stranger.url, public_only=stranger.public_only))
    with pytest.raises(Refused):
        Host.from_stranger(url.replace("https", "http"), loopback_allowed=False)

    assert len(server.requests) == 1


async def test_a_picture_s_address_is_encoded_and_cannot_add_a_header(http, serve):
    server = serve()

    await Xrpc(http, reactor).download(Host(f"{server.url}/a%20b é@jpeg?c=d\r\nx:y"), 100)

    assert [request.uri for request in server.requests] == [b"/a%20b%20%C3%A9@jpeg?c=d%0D%0Ax:y"]


def test_which_addresses_are_public():
    private = ["10.0.0.1", "169.254.0.1", "100.64.0.1", "::1", "::ffff:10.0.0.1", "fd00::1"]
    private += ["fec0::1", "::10.0.0.1", "::ffff:0:a00:1", "64:ff9b:1::1"]
    private += ["64:ff9b::10.0.0.1", "2002:a00:1::"]
    public = ["1.2.3.4", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4", "2600::1"]

    assert [address for address in [*private, *public] if is_public(address)] == public
