"""The installed programs, as real processes with a rig's settings."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from attrs import define, frozen
from twisted.internet.threads import deferToThread

from support.timing import until

BIN = Path(sys.executable).parent
_INHERITED = ("PATH", "LANG", "COVERAGE_PROCESS_CONFIG")


def environment_of(rig, **more):
    """HOME is the rig's own directory, so that no default can reach a real file."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {"HOME": str(rig.directory)} | rig.environment | more


@frozen
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def run(rig, program, *arguments, input="", code=0, **environment):
    """Run one of the programs to its end, which must be with `code`."""
    done = await deferToThread(
        subprocess.run,
        [BIN / program, *map(str, arguments)],
        input=input.encode(),
        capture_output=True,
        cwd=rig.directory,
        env=environment_of(rig, **environment),
        timeout=120,
    )
    finished = Finished(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert finished.code == code, finished
    assert "Traceback" not in finished.err, finished.err
    return finished


async def at_mcp(rig, *arguments, **options):
    return await run(rig, "at-mcp", *arguments, **options)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


def _serving(port):
    """
    A port listens before the daemon has its other ports and its signal handlers.

    Only its running reactor hangs up on a client that has nothing to say.
    """
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 90) as probe:
        probe.shutdown(socket.SHUT_WR)
        return probe.recv(1) == b""
    return False


@define
class DaemonProcess:
    process: subprocess.Popen
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    async def end(self, with_signal=signal.SIGTERM):
        """Returns its exit code."""
        self.process.send_signal(with_signal)
        await until(lambda: self.process.poll() is not None)
        return self.process.returncode

    async def kill(self):
        await self.end(signal.SIGKILL)


async def start_daemon(rig, command=("twistd", "-n", "--pidfile=", "at-mcp"), **options):
    """Returns once it serves. Use `rig.client()` to call it; the rig ends it with the test."""
    log_file = rig.directory / "daemon.log"
    with log_file.open("ab") as log:
        process = subprocess.Popen(
            [BIN / command[0], *command[1:]],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=rig.directory,
            env=environment_of(rig),
            **options,
        )
    daemon = DaemonProcess(process, log_file)
    rig.cleanup.push_async_callback(daemon.kill)
    port = int(rig.environment["AT_MCP_PORT"])
    await until(lambda: process.poll() is not None or deferToThread(_serving, port), 90)
    assert process.poll() is None, daemon.log
    return daemon


class Conversation:
    def __init__(self, rig, *command, **environment):
        self.process = subprocess.Popen(
            [BIN / command[0], *command[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment_of(rig, **environment),
        )
        rig.cleanup.callback(self.process.kill)

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    async def receive(self):
        return json.loads(await deferToThread(self.process.stdout.readline))

    async def ask(self, message):
        self.send(message)
        return await self.receive()

    async def end(self):
        """Close its input; return whatever else it wrote."""
        rest, _ = await deferToThread(self.process.communicate, timeout=30)
        assert self.process.returncode == 0
        return rest


def as_person(rig, person, password=None):
    return {
        "AT_MCP_HANDLE": person.handle,
        "AT_MCP_APP_PASSWORD": password or person.app_password,
        "AT_MCP_SERVICE": rig.proxy.url,
    }
