"""Starting the reference servers, and describing them as a network."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from at_mcp.errors import SetupError
from at_mcp.protocol.network import load_network
from at_mcp.protocol.syntax import Json

LAUNCHER = Path(str(files(__package__).joinpath("network", "up")))
_PACKAGES = {"bash": ("bash", "bash"), "npm": ("npm", "node")}


def network_file(services: Json, **overrides: object) -> str:
    """`services` is the line that the launcher prints when it is ready."""
    model = load_network("bluesky")
    table = {
        "name": "sandbox",
        "label": "Sandbox",
        "namespace": model.namespace,
        "pds": services["pds_url"],
        "plc": services["plc_url"],
        "web": model.web,
        "appview_did": services["appview_did"],
        "appview_url": services["appview_url"],
        "labeler_did": services["labeler_did"],
        "post_graphemes": model.post_graphemes,
        "post_bytes": model.post_bytes,
    }
    if "card_url" in services:
        table["card_service"] = services["card_url"]
    if "chat_did" in services:
        table["chat_did"] = services["chat_did"]
    if "video_url" in services:
        table |= {"video_service": services["video_url"], "video_did": services["video_did"]}
    table |= overrides
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())


def check_prerequisites() -> None:
    for program, (debian, homebrew) in _PACKAGES.items():
        if shutil.which(program) is None:
            mac = sys.platform == "darwin"
            install = f"brew install {homebrew}" if mac else f"sudo apt-get install {debian}"
            raise SetupError(f"The sandbox needs {program}. Install it with: {install}")


class NetworkProcess(ProcessProtocol):
    """
    The child process that runs the reference servers.

    `ready` fires with the services' addresses. Its own remarks go to `report`.
    """

    def __init__(self, reactor: Any, report: Callable[[str], None]) -> None:
        self.ready: Deferred[Json] = Deferred()
        self._waiting: list[Deferred[None]] = []
        self._report = report
        self._output = b""
        # Its databases' sockets need a short path, which TMPDIR may not be.
        environment = os.environ | {"TMPDIR": "/tmp"}
        self._process = reactor.spawnProcess(
            self, shutil.which("bash"), ["bash", str(LAUNCHER)], environment
        )

    def outReceived(self, data: bytes) -> None:
        self._output += data
        if self._output.endswith(b"\n") and not self.ready.called:
            self.ready.callback(json.loads(self._output))

    def errReceived(self, data: bytes) -> None:
        if not self.ready.called:
            self._report(data.decode(errors="replace").rstrip())

    def processEnded(self, reason: Failure) -> None:
        if not self.ready.called:
            self.ready.errback(SetupError("The network did not start; the lines above say why."))
        for waiter in self._waiting:
            waiter.callback(None)

    def ended(self) -> Deferred[None]:
        if self._process.pid is None:
            return succeed(None)
        self._waiting.append(waiter := Deferred[None]())
        return waiter

    def stop(self) -> Deferred[None]:
        if self._process.pid is not None:
            self._process.signalProcess("TERM")
        return self.ended()
