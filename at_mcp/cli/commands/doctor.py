"""Checking an installation, and saying how to mend it."""

import os
import shlex
import stat
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from attrs import asdict, frozen

from at_mcp.accounts.config import AccountConfig, Receiver, account_name, load_accounts
from at_mcp.admin import Backend
from at_mcp.admin.wording import NEEDS_RELOAD, stall_of
from at_mcp.cli.commands.accounts import password_caution
from at_mcp.cli.commands.checkup import check_up
from at_mcp.cli.declaration import (
    NO_DAEMON,
    Report,
    command,
    grant_file,
    option,
    settings_for,
    with_backend,
)
from at_mcp.errors import CallError, Code, SetupError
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
    # It works, but perhaps not as was meant.
    warning: bool = False

    @property
    def verdict(self) -> str:
        return "warn" if self.warning else "ok" if self.ok else "FAIL"


def _warning(check: str, message: str) -> Finding:
    return Finding(check, True, message, warning=True)


@command(
    option(
        "--deep",
        metavar="NAME",
        type=account_name,
        help="instead, try every read and service as this account, changing nothing, and print "
        "a report that is fit to publish",
    )
)
def doctor(options: Namespace) -> Report:
    """Check the settings, file modes, daemon, logins and clock, and say how to mend what fails."""
    if options.deep is not None:
        return _deep(settings_for(options), options.deep)
    findings = _examine(options)
    width = max(len(finding.check) for finding in findings)
    text = "\n".join(f"{each.verdict:4}  {each.check:{width}}  {each.message}" for each in findings)
    failed = sum(not finding.ok for finding in findings)
    problem = f"{failed} of {len(findings)} checks failed." if failed else None
    return Report({"checks": [asdict(finding) for finding in findings]}, text, problem)


def _deep(settings: Settings, name: str) -> Report:
    # Without a daemon the log goes to this terminal, and will be pasted along with the report.
    return with_backend(
        settings, lambda backend: check_up(backend, settings, name, sys.stderr), anonymous=True
    )


def _examine(options: Namespace) -> list[Finding]:
    try:
        settings = settings_for(options)
    except SetupError as error:
        return [Finding("settings", False, str(error))]
    accounts: list[AccountConfig] = []
    findings = [
        Finding("settings", True, f"On {settings.network.label}."),
        *(_warning("settings", each) for each in settings.warnings),
        _video(),
        _file("accounts", settings.accounts_file, lambda p: accounts.extend(load_accounts(p))),
        _file("grants", settings.grants_file, lambda _: grant_file(settings).load()),
        _file("state", settings.state_dir, lambda path: check_private(path, 0o700)),
    ]
    if all(finding.ok for finding in findings):
        findings += _stranded(settings, accounts) + _unheard(settings, accounts)
        try:
            findings += with_backend(
                settings, lambda backend: _running(backend, settings, accounts)
            )
        except (SetupError, CallError) as error:
            findings.append(Finding("daemon", False, str(error)))
    return findings + [_file("secret", path, _private) for path in _secrets(settings, accounts)]


def _video() -> Finding:
    # Imported here, so that the other commands start without Twisted.
    from at_mcp.util.clips import can_read_clips

    if can_read_clips():
        return Finding("video", True, "PyAV is installed.")
    return _warning(
        "video",
        "upload_video is not listed, since PyAV is not installed. In at-mcp's source, run: "
        f"{shlex.quote(sys.executable)} -m pip install '.[video]'. Then restart the daemon.",
    )


def _file(check: str, path: Path, inspect: Callable[[Path], object]) -> Finding:
    try:
        inspect(path)
    except SetupError as error:
        return Finding(check, False, str(error))
    return Finding(check, True, f"{path}{'' if path.exists() else ' is not made yet'}")


def _stranded(settings: Settings, accounts: list[AccountConfig]) -> list[Finding]:
    """Grants for a name that is in the accounts file no longer."""
    names, lost = {account.id for account in accounts}, dict[str, list[str]]()
    for grant in grant_file(settings).load():
        if grant.account not in names and not grant.expired(time.time()):
            label = f" ({grant.name})" if grant.name else ""
            lost.setdefault(grant.account, []).append(grant.id + label)
    return [
        Finding(
            f"grants {name}",
            False,
            f"No account is named {name}, so these fail: {', '.join(grants)}. Give the account "
            "that name back, or issue new grants and end these with: at-mcp revoke ID",
        )
        for name, grants in lost.items()
    ]


def _unheard(settings: Settings, accounts: list[AccountConfig]) -> list[Finding]:
    """Accounts that have messages off, though a grant was issued to reach them."""
    grants = grant_file(settings).load()
    wanted = {each.account for each in grants if each.messages and not each.expired(time.time())}
    return [
        _warning(
            f"messages {account.id}",
            "A grant has --messages, but the account has them off. "
            f"To turn them on: at-mcp limits {account.id} --set messages=reply",
        )
        for account in accounts
        if account.id in wanted and account.limits_under(settings).messages == "off"
    ]


def _absent_daemon(settings: Settings) -> Finding:
    """Why `serve` would fail, if it would."""
    from twisted.internet import reactor

    from at_mcp.endpoint.binding import try_bindings

    try:
        try_bindings(reactor, settings, inheriting=False)
    except SetupError as error:
        return Finding("daemon", False, f"The daemon is not running, and cannot start. {error}")
    return Finding("daemon", False, NO_DAEMON)


async def _present_daemon(backend: Backend) -> list[Finding]:
    found = await backend.ask("addresses")
    exposed = "Plain HTTP is served on {}, so whoever can read that network can read the grants."
    return [
        Finding("daemon", True, f"It is running, at {' and '.join(found['urls'])}"),
        *(_warning("listen", exposed.format(address)) for address in found["exposed"]),
    ]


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


async def _running(
    backend: Backend, settings: Settings, accounts: list[AccountConfig]
) -> list[Finding]:
    # Imported here, so that the other commands start without Twisted.
    from twisted.internet.defer import DeferredSemaphore

    from at_mcp.util.deferreds import gather

    findings = await _present_daemon(backend) if backend.is_daemon else [_absent_daemon(settings)]
    if not accounts:
        findings.append(Finding("login", False, "There are no accounts. Run: at-mcp add"))
    rows = (await backend.ask("status"))["accounts"]
    places = DeferredSemaphore(_LOGINS_AT_ONCE)
    saved = {account.id: account for account in accounts}
    logins = await gather(places.run(_login, backend, row, saved.get(row["id"])) for row in rows)
    findings += [finding for found, _ in logins for finding in found]
    for row in rows:
        if row["delivery"]:
            stall = f"{stall_of(row['delivery'])} Mend that, or see: at-mcp outbox {row['id']}"
            findings.append(Finding(f"delivery {row['id']}", False, stall))
    if known := [ahead for _, ahead in logins if ahead is not None]:
        findings.append(_clock(min(known, key=abs)))
    return findings


async def _login(
    backend: Backend, row: Json, account: AccountConfig | None
) -> tuple[list[Finding], float | None]:
    """With how far our clock is ahead of the account's PDS's, if that was learnt."""
    name = row["id"]
    check = f"login {name}"
    if row["needs_reload"] or account is None:
        return [Finding(check, False, NEEDS_RELOAD)], None
    if row["disconnected"]:
        return [Finding(check, True, "It is disconnected, so not tried.")], None
    try:
        answer = await backend.ask("examine", name=name)
    except CallError as error:
        return [Finding(check, False, str(error))], None
    findings = [Finding(check, True, f"@{row['handle']}")]
    if caution := _password(account, answer.get("main_password")):
        findings.append(_warning(f"password {name}", caution))
    with suppress(CallError, SetupError):
        if hint := (await backend.ask("bot_hint", name=name))["hint"]:
            findings.append(_warning(f"label {name}", hint))
    if "messages" in row.get("limits", ()):
        findings.append(await _messages(backend, name))
    return findings, answer["clock_ahead"]


async def _messages(backend: Backend, name: str) -> Finding:
    check = f"messages {name}"
    try:
        await backend.ask("examine_messages", name=name)
    except CallError as error:
        mend = f"Turn them off: at-mcp limits {name} --set messages=off"
        unserved = error.code is Code.not_served
        return Finding(check, False, f"{error.reason} {mend if unserved else error.advice}")
    return Finding(check, True, "The app password reaches them.")


def _password(account: AccountConfig, is_main: bool | None) -> str:
    """Where the PDS does not say which kind it is, its look decides."""
    if is_main:
        return (
            "This is the account's main password, with which the account can be taken over. "
            f"Make an app password in the app's settings, and run: at-mcp update {account.id}"
        )
    return password_caution(account).strip() if is_main is None else ""


def _clock(ahead: float) -> Finding:
    if abs(ahead) <= MAX_CLOCK_ERROR_SECONDS:
        return Finding("clock", True, "It agrees with the PDS's.")
    way = "ahead of" if ahead > 0 else "behind"
    wrong = f"It is {abs(ahead):.0f} s {way} the PDS's. Turn on time synchronisation."
    return Finding("clock", False, wrong)
