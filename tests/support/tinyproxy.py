"""A real tinyproxy, which hands every tunnel to a stand-in for the internet on loopback."""

import subprocess

import trustme
from twisted.internet import reactor
from twisted.internet.protocol import Factory
from twisted.internet.ssl import PrivateCertificate
from twisted.protocols.policies import WrappingFactory
from twisted.protocols.portforward import ProxyServer

from support.processes import listening
from support.timing import until
from support.web import free_port

PASSWORD = "Tunnel-pass-48151623"


class _FarSide(ProxyServer):
    """Takes tinyproxy's CONNECT, speaks TLS as the site asked for, and relays to its plain port."""

    head = b""

    def connectionMade(self):
        pass

    def dataReceived(self, data):
        if self.head.endswith(b"\r\n\r\n"):
            return super().dataReceived(data)
        self.head += data
        if self.head.endswith(b"\r\n\r\n"):
            self._open(self.factory.owner, self.head.split()[1].decode())
        return None

    def _open(self, owner, target):
        owner.asked.append(target)
        if target not in owner.sites:
            self.transport.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            self.transport.loseConnection()
            return
        self.factory.port, tls = owner.sites[target]
        self.transport.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.transport.startTLS(tls)
        super().connectionMade()


class Tinyproxy:
    """It wants a password, and tunnels only to port 443. `asked` lists what it passed on."""

    def __init__(self, program, directory):
        self.asked, self.sites = [], {}
        self._authority = trustme.CA()
        self.trust_file = directory / "authority.pem"
        self._authority.cert_pem.write_to_path(self.trust_file)
        far_side = Factory.forProtocol(_FarSide)
        far_side.owner, far_side.host = self, "127.0.0.1"
        self._far_side = WrappingFactory(far_side)
        self._listener = reactor.listenTCP(0, self._far_side, interface="127.0.0.1")
        self.port = free_port()
        self.url = f"http://agent:{PASSWORD}@127.0.0.1:{self.port}"
        (configuration := directory / "tinyproxy.conf").write_text(
            f"Port {self.port}\nListen 127.0.0.1\nLogLevel Critical\nConnectPort 443\n"
            f"BasicAuth agent {PASSWORD}\n"
            f"Upstream http 127.0.0.1:{self._listener.getHost().port}\n"
        )
        self._process = subprocess.Popen([program, "-d", "-c", configuration])

    async def ready(self):
        await until(lambda: listening(self.port))

    def publish(self, host, port, name=None, authority=None):
        """Serve a plain loopback `port` as `https://host`, with a certificate for `name`."""
        issued = (authority or self._authority).issue_cert(name or host)
        tls = PrivateCertificate.loadPEM(issued.private_key_and_cert_chain_pem.bytes()).options()
        self.sites[f"{host}:443"] = port, tls

    async def close(self):
        self._process.kill()
        self._process.wait()
        await self._listener.stopListening()
        await until(lambda: not self._far_side.protocols)
