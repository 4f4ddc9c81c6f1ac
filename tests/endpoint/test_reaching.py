"""The daemon at each kind of address, reached as `connection` says."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import treq
import trustme
from twisted.internet import reactor
from twisted.internet.threads import deferToThread

from at_mcp import connect
from at_mcp.endpoint.binding import try_bindings
from at_mcp.errors import SetupError
from at_mcp.util.listeners import BoundAddress, parse_hosts
from support.processes import BIN, at_mcp, environment_of, listening
from support.rig import tool_call
from support.timing import pause, until
from support.web import free_port

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
PATH = f"{os.environ['PATH']}:/usr/sbin"


@pytest.fixture
def network(fake):
    return fake


@pytest.fixture
def pem(tmp_path):
    """A key and certificate for localhost. Their authority is ca.crt, beside them."""
    authority, path = trustme.CA(), tmp_path / "server.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(path)
    return path


def program(name):
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is not installed")


def spawn(rig, *command):
    process = subprocess.Popen(list(map(str, command)), env=environment_of(rig))
    rig.cleanup.callback(process.wait)
    rig.cleanup.callback(process.kill)
    return process


async def relay(token, message, *arguments, within=()):
    """One answer, through the relay's file alone, without site-packages."""
    done = await deferToThread(
        subprocess.run,
        [*within, sys.executable, "-IS", connect.__file__, *map(str, arguments)],
        input=json.dumps(message),
        env={"AT_MCP_GRANT": token},
        capture_output=True,
        text=True,
        timeout=60,
    )
    return json.loads(done.stdout) if done.stdout else done.stderr


async def test_tcp_tls_and_a_unix_socket_serve_together(rig, pem):
    plain, secure, control = free_port(), free_port(), free_port()
    path, ca = rig.directory / "a b.sock", pem.with_name("ca.crt")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    rig.configure(
        listen=f"unix:{path}:mode=660, TCP:{plain}:interface=127.0.0.1\n"
        f"ssl:{secure}:privatekey={pem}:interface=127.0.0.1",
        allowed_hosts="Daemon.Test",
        control_port=control,
    )
    person, token = rig.add(), rig.grant()
    await rig.start()
    url, tls = f"http://127.0.0.1:{plain}/mcp", f"https://localhost:{secure}"

    for flags in (), ("--url", f"unix:{path}"), ("--url", tls, "--ca-file", ca):
        issued = await at_mcp(rig, "connection", "agent", "--transport=stdio", "--json", *flags)
        mcp = issued.json["mcp"]
        await relay(
            mcp["env"]["AT_MCP_GRANT"], tool_call("post", text=mcp["args"][1][:5]), *mcp["args"]
        )
    untrusted = await relay(token, tool_call("post", text="no"), "--url", tls, "--did", person.did)

    assert person.texts() == ["http:", "unix:", "https"]
    assert "certificate is not trusted" in untrusted["error"]["message"]
    assert path.stat().st_mode & 0o777 == 0o660 and not listening(rig.settings.port)
    for host, status in ("daemon.test:80", 200), ("DAEMON.test.", 200), ("daemon.test.x", 403):
        headers = {"host": host, "authorization": f"Bearer {token}"}
        assert (await treq.post(url, json=LIST, headers=headers, persistent=False)).code == status
    for host, status in ("localhost:81", 200), ("daemon.test:81", 403):
        headers |= {"host": host, "origin": "http://localhost:81"}
        assert (await treq.post(url, json=LIST, headers=headers, persistent=False)).code == status
    page = f"http://127.0.0.1:{control}/identities"
    assert (await treq.get(page, headers={"host": "daemon.test"}, persistent=False)).code == 403
    [identity] = (await (await treq.get(page, persistent=False)).json())["identities"]
    assert identity["descriptor"]["url"] == url
    with pytest.raises(SetupError, match="is taken"):
        try_bindings(reactor, rig.settings)
    assert path.is_socket()


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("4400", "not a description"),
        ("tcp://127.0.0.1:4400", "not a description"),
        ("tcp:127.0.0.1:4400", "needs a port"),
        ("tcp:4400:host=127.0.0.1", "takes port, interface"),
        ("tcp6:4400:interface=::1", "escape"),
        ("unix:mcp.sock", "full path"),
        ("unix:{here}/network.toml", "not a socket"),
        ("unix:{here}/none/mcp.sock", "No such file"),
        (f"unix:{{here}}/{'a' * 110}", "too long"),
        ("unix:{here}/a unix:{here}/a", "twice"),
        ("tcp:{port}:127.0.0.1 tcp:{port}:127.0.0.1", "is taken"),
        ("ssl:{port}:interface=127.0.0.1:privateKey={here}/none", "none: No such file"),
        ("ssl:{port}:interface=127.0.0.1:privateKey={here}/network.toml", "matching pair"),
        ("tls:{here}:{port}:interface=127.0.0.1", "no .pem files"),
        ("systemd:domain=INET:index=0", "passed no such socket"),
        ("systemd:domain=UNIX:index=0", "use unix:PATH"),
    ],
)
async def test_a_bad_description_is_explained(rig, description, cause):
    rig.configure(listen=description.format(here=rig.directory, port=free_port()))
    with pytest.raises(SetupError, match=f"AT_MCP_LISTEN.*{cause}"):
        try_bindings(reactor, rig.settings)


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        ("127.0.0.1", "127.0.0.2", False),
        ("127.0.0.1", "0.0.0.0", True),
        ("127.0.0.1", "::", True),
        ("::", "0.0.0.0", True),
        ("::1", "::", True),
        ("::1", "0.0.0.0", False),
        ("::ffff:127.0.0.1", "127.0.0.1", True),
        ("::ffff:0.0.0.0", "127.0.0.1", True),
        # A socket that serves IPv6 alone.
        ("::!", "0.0.0.0", False),
        ("::!", "::1", True),
    ],
)
def test_which_addresses_cannot_share_a_port(first, second, clash):
    one, other = (BoundAddress(each.rstrip("!"), 1, each.endswith("!")) for each in (first, second))
    assert one.clashes(other) == other.clashes(one) == clash


async def test_two_listeners_may_share_an_address(rig):
    ports = free_port(), free_port()
    rig.configure(listen=" ".join(f"tcp:{port}:127.0.0.1" for port in ports))
    bindings, _ = try_bindings(reactor, rig.settings)
    assert [each.url for each in bindings] == [f"http://127.0.0.1:{port}/mcp" for port in ports]


async def test_an_address_that_is_only_tried_never_looks_ready(rig):
    port, path = free_port(), rig.directory / "mcp.sock"
    rig.configure(listen=f"tcp:{port}:127.0.0.1 unix:{path}", control_port=free_port())
    settings = rig.settings
    trials = deferToThread(lambda: [try_bindings(reactor, settings) for _ in range(500)])
    while not trials.called:
        assert not (listening(port) or listening(settings.control_port) or path.exists())
        await pause(0)
    await trials
    assert not any(each.is_socket() for each in rig.directory.iterdir())


async def test_connection_cautions_about_an_unknown_name_and_plain_http(rig):
    rig.configure(allowed_hosts="known.test")
    rig.add()

    async def cautions(url):
        issued = await at_mcp(rig, "connection", "agent", "--json", "--url", url)
        return " ".join(issued.json.get("cautions", []))

    assert await cautions("https://Known.test:4443") == ""
    assert re.fullmatch("Add other.test .* unencrypted.", await cautions("http://other.test"))


def test_allowed_hosts_are_taken_as_people_write_them():
    given = "A.test:80, https://b.test/mcp at_mcp 0::1"
    assert parse_hosts(given) == ["a.test", "b.test", "at_mcp", "[::1]"]
    with pytest.raises(ValueError, match="not one host"):
        parse_hosts("*.test")


@pytest.mark.programs
async def test_behind_nginx_with_tls_on_a_socket_from_systemd(rig, pem):
    nginx, here, front, back = program("nginx"), rig.directory, free_port(), free_port()
    page = (Path(__file__).parents[2] / "docs/reaching.md").read_text()
    location = re.search(r"```nginx\n(.*?)```", page, re.DOTALL)[1].replace("4400", str(back))
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (here / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {here}/nginx.pid; events {{}} http {{ access_log off;"
        + "".join(f"{name}_temp_path {here}/{name};" for name in folders)
        + f"server {{ listen 127.0.0.1:{front} ssl; ssl_certificate {pem};"
        f"ssl_certificate_key {pem}; {location} }} }}"
    )
    rig.configure(listen="systemd:domain=INET:name=mcp", allowed_hosts="mcp.test")
    person, token = rig.add(), rig.grant()
    # As systemd passes a socket.
    script = 'exec 3<&0 0</dev/null; LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=mcp exec "$0" serve'
    with socket.create_server(("127.0.0.1", back)) as passed:
        daemon = subprocess.Popen(
            ["sh", "-c", script, BIN / "at-mcp"], stdin=passed, env=environment_of(rig)
        )
    rig.cleanup.callback(daemon.kill)
    spawn(rig, nginx, "-p", here, "-c", here / "nginx.conf", "-e", "stderr")
    await until(lambda: listening(front))
    ca = pem.with_name("ca.crt")
    flags = ("--url", f"https://localhost:{front}/mcp", "--did", person.did, "--ca-file", ca)

    def status_as(host):
        tls = ssl.create_default_context(cafile=ca)
        connection = connect.http.client.HTTPSConnection("localhost", front, context=tls)
        headers = {"host": host, "authorization": f"Bearer {token}"}
        connection.request("POST", "/mcp", json.dumps(LIST), headers)
        with connection.getresponse() as response:
            return response.status

    await relay(token, tool_call("post", text="through nginx"), *flags)

    assert person.texts() == ["through nginx"]
    assert [await deferToThread(status_as, each) for each in ("mcp.test", "x.test")] == [200, 403]
    issued = await at_mcp(rig, "connection", "agent", "--json")
    assert issued.json["mcp"]["url"] == f"http://127.0.0.1:{back}/mcp"
    daemon.kill()
    daemon.wait()
    assert (await relay(token, LIST, *flags))["error"]["data"] == {"error": "outcome_unknown"}


@pytest.mark.programs
async def test_from_another_network_namespace(rig):
    """Both ends are in new namespaces, joined only to each other."""
    ip, unshare, nsenter = map(program, ("ip", "unshare", "nsenter"))
    if subprocess.run([unshare, "-rn", "true"]).returncode:
        pytest.skip("namespaces cannot be made")

    async def namespace(*command):
        pid = spawn(rig, *command, "sleep", "300").pid
        await until(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
        return pid, [nsenter, "-t", str(pid), "-U", "-n", "--preserve-credentials"]

    _, home = await namespace(unshare, "-rn")
    pid, away = await namespace(*home, unshare, "-n")
    for within, commands in (
        (home, f"link add v0 type veth peer name v1 netns {pid}\nlink set lo up\n"),
        (home, "addr add 10.9.0.1/24 dev v0\nlink set v0 up\n"),
        (away, "addr add 10.9.0.2/24 dev v1\nlink set v1 up\n"),
    ):
        subprocess.run([*within, ip, "-batch", "-"], input=commands, text=True, check=True)
    rig.configure(listen="tcp:4400", allowed_hosts="10.9.0.1", control_port=4401)
    person, token = rig.add(), rig.grant()
    serve = [*home, BIN / "at-mcp", "serve"]

    refused = await deferToThread(
        subprocess.run, serve, env=environment_of(rig), capture_output=True, text=True, timeout=60
    )
    assert refused.returncode == 1 and "plain HTTP on 0.0.0.0" in refused.stderr

    rig.configure(allow_plain_http=1)
    daemon = spawn(rig, *serve)
    await until(lambda: f":{4401:04X} " in Path(f"/proc/{daemon.pid}/net/tcp").read_text(), 60)

    def ask(port, *flags):
        url = f"http://10.9.0.1:{port}/mcp"
        return relay(token, LIST, "--url", url, "--did", person.did, *flags, within=away)

    assert "unencrypted" in await ask(4400)
    assert (await ask(4400, "--allow-plain-http"))["result"]["tools"]
    assert "Start it with" in (await ask(4401, "--allow-plain-http"))["error"]["message"]


async def test_tls_from_a_directory(rig, pem):
    port = free_port()
    rig.configure(listen=f"tls:{pem.parent}:{port}:interface=127.0.0.1")
    person, token = rig.add(), rig.grant()
    await rig.start()
    flags = ("--url", f"https://localhost:{port}", "--ca-file", pem.with_name("ca.crt"))
    assert (await relay(token, LIST, "--did", person.did, *flags))["result"]["tools"]
