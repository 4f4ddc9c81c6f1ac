"""Going out through a proxy: a real tinyproxy, and a fake clock for one that misbehaves."""

import shutil

import pytest
import pytest_twisted
import trustme
from twisted.internet import reactor
from twisted.internet.address import IPv4Address
from twisted.internet.defer import ensureDeferred
from twisted.internet.interfaces import IReactorPluggableNameResolver
from twisted.internet.testing import MemoryReactorClock, StringTransport
from twisted.python.failure import Failure
from zope.interface import implementer

from at_mcp.accounts.config import AccountConfig, Credentials, editing_accounts
from at_mcp.errors import SetupError
from at_mcp.protocol.proxy import Proxy
from at_mcp.settings import read_settings
from at_mcp.xrpc.endpoints import Route
from at_mcp.xrpc.http import NeverSent, PooledHttp, Request
from at_mcp.xrpc.tunnel import TUNNEL_SECONDS
from at_mcp.xrpc.websocket import Disconnected, listen
from support.pds import POST
from support.timing import until
from support.tinyproxy import PASSWORD, Tinyproxy
from support.web import LocalServer, free_port

# Only ever words in a CONNECT line: `Fenced` and the stand-in behind the proxy dial neither.
PUBLIC, OTHER_PUBLIC = "192.88.99.1", "192.88.99.2"
NAMES = {
    "127.0.0.1": ["127.0.0.1"],
    "pictures.test": ["127.0.0.1", OTHER_PUBLIC, PUBLIC],
    "inside.test": ["127.0.0.1"],
}


@implementer(IReactorPluggableNameResolver)
class Fenced:
    """A reactor that knows only `NAMES`, and dials only loopback."""

    def __init__(self, real):
        self._real, self.nameResolver = real, self

    def resolveHostName(self, receiver, host, portNumber=0):
        for address in NAMES.get(host, ()):
            receiver.addressResolved(IPv4Address("TCP", address, portNumber))
        receiver.resolutionComplete()

    def connectTCP(self, host, *arguments, **options):
        assert host == "127.0.0.1"
        return self._real.connectTCP(host, *arguments, **options)

    def __getattr__(self, name):
        return getattr(self._real, name)


@pytest.fixture
def network(fake):
    return fake


@pytest_twisted.async_yield_fixture()
async def tinyproxy(tmp_path):
    proxy = Tinyproxy(shutil.which("tinyproxy") or pytest.skip("needs tinyproxy"), tmp_path)
    try:
        await proxy.ready()
        yield proxy
    finally:
        await proxy.close()


@pytest_twisted.async_yield_fixture()
async def site():
    server = LocalServer(lambda request: server.requests.append(request) or b"hello")
    server.requests = []
    yield server
    await server.close()


async def send(tinyproxy, url, proxy=None, **options):
    given = {"AT_MCP_PROXY": proxy or tinyproxy.url, "SSL_CERT_FILE": str(tinyproxy.trust_file)}
    http = PooledHttp(Fenced(reactor), Route.of(read_settings(given)))
    try:
        return (await http.send(Request("POST", url, body=bytes(300_000), **options))).body
    finally:
        await http.stopService()


@pytest.mark.programs
async def test_a_daemon_posts_listens_and_delivers_through_it(tinyproxy, rig, fake):
    port = int(fake.pds.address.rpartition(":")[2])
    hosts = ("pds.test", "plc.test", "stream.test", "receiver.test")
    for host in hosts:
        tinyproxy.publish(host, port)
    fake.pds.url = "https://pds.test"
    person = fake.person()
    rig.describe_network(pds="https://pds.test", plc="https://plc.test")
    rig.environment["SSL_CERT_FILE"] = str(tinyproxy.trust_file)
    rig.configure(
        proxy=tinyproxy.url,
        jetstream=1,
        jetstream_url="wss://stream.test/subscribe",
        delivery_url="https://receiver.test/events",
        delivery_token="the-receivers-token",
    )
    credentials = Credentials(person.handle, person.app_password, "https://pds.test")
    with editing_accounts(rig.settings.accounts_file) as accounts:
        accounts["agent"] = AccountConfig("agent", person.did, credentials)
    await rig.start()
    client = await rig.client()

    await client.call("post", text="Through the tunnel")
    await client.refused("secret_in_text", "post", text=f"It is {PASSWORD.lower()}")
    await until(lambda: fake.pds.subscribers)
    mention = {"$type": "app.bsky.richtext.facet#mention", "did": person.did}
    facet = {"index": {"byteStart": 0, "byteEnd": 3}, "features": [mention]}
    uri = fake.pds.stream("3kmention", {"$type": POST, "text": "@me", "facets": [facet]})
    await until(lambda: fake.pds.deliveries)

    assert fake.pds.texts() == ["Through the tunnel"]
    [(headers, body)] = fake.pds.deliveries
    assert uri in body.decode() and "proxy-authorization" not in headers
    assert {f"{host}:443" for host in hosts if host != "plc.test"} <= set(tinyproxy.asked)


@pytest.mark.programs
async def test_loopback_goes_direct_and_tls_is_verified_to_the_far_end(tinyproxy, site):
    tinyproxy.publish("good.test", site.port)
    tinyproxy.publish("misnamed.test", site.port, name="good.test")
    tinyproxy.publish("unknown.test", site.port, authority=trustme.CA())

    assert await send(tinyproxy, site.url) == b"hello"
    assert tinyproxy.asked == []
    assert await send(tinyproxy, "https://good.test/") == b"hello"
    for host, words in (("misnamed.test", "another name"), ("unknown.test", "not trusted")):
        with pytest.raises(NeverSent, match=words):
            await send(tinyproxy, f"https://{host}/")
    assert len(site.requests) == 2


@pytest.mark.programs
async def test_what_the_proxy_refuses_was_never_sent(tinyproxy, site):
    tinyproxy.publish("good.test", site.port)

    for url, proxy, words in [
        ("https://good.test/", f"127.0.0.1:{tinyproxy.port}", "valid user and password"),
        ("https://good.test/", tinyproxy.url.replace("agent", "other"), "valid user and password"),
        ("https://good.test/", f"127.0.0.1:{free_port()}", "made to the proxy"),
        ("https://good.test:8443/", None, "status 403"),
        ("https://down.test/", None, "status 502"),
    ]:
        with pytest.raises(NeverSent, match=words) as refusal:
            await send(tinyproxy, url, proxy)
        assert PASSWORD not in str(refusal.value)
    assert site.requests == []


@pytest.mark.programs
async def test_a_strangers_name_is_resolved_here_and_asked_for_by_address(tinyproxy, site):
    tinyproxy.publish(PUBLIC, site.port, name="pictures.test")

    assert await send(tinyproxy, "https://pictures.test/", public_only=True) == b"hello"
    for host in ("inside.test", "nowhere.test", f"127.0.0.1:{site.port}"):
        with pytest.raises(NeverSent, match="no usable address"):
            await send(tinyproxy, f"https://{host}/", public_only=True)

    assert tinyproxy.asked == [f"{OTHER_PUBLIC}:443", f"{PUBLIC}:443"]
    assert [request.getHeader("host") for request in site.requests] == ["pictures.test"]


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (lambda clock, *_: clock.advance(TUNNEL_SECONDS), "opened no connection in"),
        (lambda _, proxy, __: proxy.dataReceived(b"SSH-2.0\r\n\r\n"), "not HTTP"),
        (lambda _, proxy, __: proxy.dataReceived(b"HTTP/1.1 200 " + bytes(20_000)), "too long"),
        (lambda _, proxy, __: proxy.connectionLost(Failure(OSError())), "hung up"),
        (lambda _, __, sending: sending.cancel(), "no connection could be made"),
    ],
)
def test_a_tunnel_that_never_opens_was_never_sent_to(mishap, words):
    clock, transport = MemoryReactorClock(), StringTransport()
    http = PooledHttp(Fenced(clock), Route(proxy=Proxy("127.0.0.1", 3128)))
    sending = ensureDeferred(http.send(Request("POST", "https://pds.test/", body=b"x")))
    proxy = clock.tcpClients[0][2].buildProtocol(None)
    proxy.makeConnection(transport)

    mishap(clock, proxy, sending)

    failures = []
    sending.addErrback(failures.append)
    assert failures[0].check(NeverSent) and words in str(failures[0].value)
    assert transport.value() == b"CONNECT pds.test:443 HTTP/1.1\r\nHost: pds.test:443\r\n\r\n"
    assert transport.disconnecting or words == "hung up"
    assert not clock.getDelayedCalls()


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "UNRELATED"])
async def test_a_failed_connection_mentions_a_proxy_that_is_not_used(variable):
    route = Route.of(read_settings({variable: f"http://me:{PASSWORD}@127.0.0.1:{free_port()}"}))
    http = PooledHttp(Fenced(reactor), route)

    with pytest.raises(NeverSent) as far:
        await http.send(Request("GET", "https://pds.test/"))
    with pytest.raises(Disconnected) as stream:
        await listen(Fenced(reactor), reactor, route, "wss://stream.test/", [], list, list)
    with pytest.raises(NeverSent) as near:
        await http.send(Request("GET", f"http://127.0.0.1:{free_port()}/"))

    for words in (str(far.value), str(stream.value)):
        assert (variable in words and "AT_MCP_PROXY" in words) == (variable != "UNRELATED")
        assert PASSWORD not in words
    assert "PROXY" not in str(near.value)


def test_the_setting_is_read_as_people_write_it_and_never_quoted():
    def read(text):
        return read_settings({"AT_MCP_PROXY": text})

    assert read(" HTTP://Proxy.test:3128/ ").proxy == read("proxy.test:3128").proxy
    assert read("http://[::1]").proxy == Proxy("::1", 80)
    settings = read("http://me:hush%2F@x@proxy.test:8080")
    assert settings.proxy == Proxy("proxy.test", 8080, b"me", b"hush/@x")
    assert "hush" not in repr(settings) + repr(settings.proxy)
    for bad in ("socks5://me:hush@a:1", "https://me:hush@a", "me:hush/@a", "me:1#hush@a", "a:0"):
        with pytest.raises(SetupError, match="AT_MCP_PROXY must") as refusal:
            read(bad)
        assert "hush" not in str(refusal.value)
