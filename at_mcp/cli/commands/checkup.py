"""`doctor --deep`: asking for each step of a checkup, and the report that is fit to publish."""

import platform
from collections import Counter
from collections.abc import Iterator
from typing import TextIO

import msgspec

from at_mcp import __version__
from at_mcp.admin import Backend
from at_mcp.admin.checkup.checks import Check
from at_mcp.cli.declaration import Report, table
from at_mcp.cli.progress import show_step
from at_mcp.protocol.network import BUILT_IN
from at_mcp.protocol.syntax import Json
from at_mcp.settings import Settings

_FOOTER = "This report holds no handle, DID, text or secret, so it can go in a bug report."


async def check_up(backend: Backend, settings: Settings, name: str, progress: TextIO) -> Report:
    steps = (await backend.ask("checkup", name=name))["steps"]
    checks: dict[str, Check] = {}
    inputs: Json = {}
    for done, step in enumerate(steps):
        with show_step(progress, step, done, len(steps)):
            answer = await backend.ask("checkup", name=name, step=step, inputs=inputs)
        checks[step], inputs = msgspec.convert(answer["check"], Check), answer["inputs"]
        if not done and checks[step].verdict != "ok":
            # Every other step needs the login.
            break
    return _report(_setting(settings, backend), checks, stopped=len(checks) < len(steps))


def _setting(settings: Settings, backend: Backend) -> dict[str, str]:
    network = settings.network.name
    return {
        "at-mcp": __version__,
        "python": platform.python_version(),
        "system": platform.system(),
        # The name in a network's file may be its owner's.
        "network": network if network in BUILT_IN else "custom",
        "daemon": "running" if backend.is_daemon else "stopped",
    }


def _report(setting: dict[str, str], checks: dict[str, Check], stopped: bool) -> Report:
    counts = Counter(check.verdict for check in checks.values())
    rows = [
        (check.verdict, step, check.milliseconds, ", ".join(_details(check)))
        for step, check in checks.items()
    ]
    text = [
        ", ".join(f"{name} {value}" for name, value in setting.items()),
        table(("RESULT", "CHECK", "MS", "DETAILS"), rows),
        f"{counts['ok']} ok, {counts['FAIL']} failed, {counts['warn']} with a warning, "
        f"{counts['skip']} skipped.\n{_FOOTER}",
    ]
    listed = [{"check": step, **msgspec.to_builtins(check)} for step, check in checks.items()]
    problem = f"{counts['FAIL']} of {len(checks)} checks failed." if counts["FAIL"] else None
    if stopped:
        problem = "The login failed, so nothing else was tried. For the cause, run: at-mcp doctor"
    return Report({"setting": setting, "checks": listed}, "\n\n".join(text), problem)


def _details(check: Check) -> Iterator[str]:
    if check.items is not None:
        yield f"{check.items} item{'s' * (check.items != 1)}"
    if check.note:
        yield check.note.value + (f" ({check.unreadable})" if check.unreadable else "")
    status = f"HTTP {check.http_status}" if check.http_status else None
    yield from filter(None, (check.schema_path, check.code, status, check.service_error))
