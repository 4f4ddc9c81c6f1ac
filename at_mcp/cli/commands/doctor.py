"""Checking an installation, and saying how to mend it."""

import os
import stat
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from attrs import asdict, frozen

from at_mcp.accounts.config import AccountConfig, Receiver, load_accounts
from at_mcp.admin import Backend
from at_mcp.admin.wording import NEEDS_RELOAD, stall_of
from at_mcp.cli.declaration import (
    NO_DAEMON,
    Report,
    command,
    grant_file,
    settings_for,
    with_backend,
)
from at_mcp.errors import CallError, SetupError
from at_mcp.protocol.syntax import Json
from at_mcp.settings import VARIABLES, Settings, absolute_path
from at_mcp.util.files import check_private

MAX_CLOCK_ERROR_SECONDS = 30
_LOGINS_AT_ONCE = 8


@frozen
class Finding:
    """The result of one check. If it failed, `message` says how to mend that."""

    check: str
    ok: bool
    message: str


@command()
def doctor(options: Namespace) -> Report:
    """Check the settings, file modes, daemon, logins and clock, and say how to mend what fails."""
    findings = _examine(options)
    width = max(len(finding.check) for finding in findings)
    text = "\n".join(
        f"{'ok  ' if each.ok else 'FAIL'}  {each.check:{width}}  {each.message}"
        for each in findings
    )
    failed = sum(not finding.ok for finding in findings)
    problem = f"{failed} of {len(findings)} checks failed." if failed else None
    return Report({"checks": [asdict(finding) for finding in findings]}, text, problem)


def _examine(options: Namespace) -> list[Finding]:
    try:
        settings = settings_for(options)
    except SetupError as error:
        return [Finding("settings", False, str(error))]
    accounts: list[AccountConfig] = []
    findings = [
        Finding("settings", True, " ".join([f"On {settings.network.label}.", *settings.warnings])),
        _file("accounts", settings.accounts_file, lambda p: accounts.extend(load_accounts(p))),
        _file("grants", settings.grants_file, lambda _: grant_file(settings).load()),
        _file("state", settings.state_dir, lambda path: check_private(path, 0o700)),
    ]
    if all(finding.ok for finding in findings):
        try:
            findings += with_backend(settings, lambda backend: _running(backend, accounts))
        except (SetupError, CallError) as error:
            findings.append(Finding("daemon", False, str(error)))
    return findings + [_file("secret", path, _private) for path in _secrets(settings, accounts)]


def _file(check: str, path: Path, inspect: Callable[[Path], object]) -> Finding:
    try:
        inspect(path)
    except SetupError as error:
        return Finding(check, False, str(error))
    return Finding(check, True, f"{path}{'' if path.exists() else ' is not made yet'}")


def _secrets(settings: Settings, accounts: list[AccountConfig]) -> list[Path]:
    paths = [settings.delivery_token_file, settings.delivery_secret_file]
    paths += [Path(a.delivery.token_file) for a in accounts if isinstance(a.delivery, Receiver)]
    holders = {
        settings.sources.get(name, "")
        for name, each in VARIABLES.items()
        if each.metadata["secret"]
    }
    paths += [absolute_path(source) for source in holders if os.path.isfile(source)]
    return list(dict.fromkeys(filter(None, paths)))


def _private(path: Path) -> None:
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Put the secret there.") from None
    if mode & stat.S_IRWXO:
        raise SetupError(f"Anyone can reach {path}. Run: chmod 600 {path}")


async def _running(backend: Backend, accounts: list[AccountConfig]) -> list[Finding]:
    # Imported here, so that the other commands start without Twisted.
    from twisted.internet.defer import DeferredSemaphore

    from at_mcp.util.deferreds import gather

    findings = [
        Finding("daemon", backend.is_daemon, "It is running." if backend.is_daemon else NO_DAEMON)
    ]
    if not accounts:
        findings.append(Finding("login", False, "There are no accounts. Run: at-mcp add"))
    rows = (await backend.ask("status"))["accounts"]
    places = DeferredSemaphore(_LOGINS_AT_ONCE)
    logins = await gather(places.run(_login, backend, row) for row in rows)
    findings += [finding for finding, _ in logins]
    for row in rows:
        if row["delivery"]:
            stall = f"{stall_of(row['delivery'])} Mend that, or see: at-mcp outbox {row['id']}"
            findings.append(Finding(f"delivery {row['id']}", False, stall))
    if known := [ahead for _, ahead in logins if ahead is not None]:
        findings.append(_clock(min(known, key=abs)))
    return findings


async def _login(backend: Backend, row: Json) -> tuple[Finding, float | None]:
    """With how far our clock is ahead of the account's PDS's, if that was learnt."""
    name = row["id"]
    check = f"login {name}"
    if row["needs_reload"]:
        return Finding(check, False, NEEDS_RELOAD), None
    if row["disconnected"]:
        return Finding(check, True, "It is disconnected, so not tried."), None
    try:
        answer = await backend.ask("examine", name=name)
    except CallError as error:
        return Finding(check, False, str(error)), None
    return Finding(check, True, f"@{row['handle']}"), answer["clock_ahead"]


def _clock(ahead: float) -> Finding:
    if abs(ahead) <= MAX_CLOCK_ERROR_SECONDS:
        return Finding("clock", True, "It agrees with the PDS's.")
    way = "ahead of" if ahead > 0 else "behind"
    wrong = f"It is {abs(ahead):.0f} s {way} the PDS's. Turn on time synchronisation."
    return Finding("clock", False, wrong)
