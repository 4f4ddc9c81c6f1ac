"""Commands that change the accounts file. Each takes effect in a running daemon at once."""

import getpass
import re
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress

from attrs import asdict, evolve
from msgspec import UNSET

from at_mcp.accounts.config import AccountConfig, AccountQuota, Credentials, editing_accounts
from at_mcp.admin import Backend
from at_mcp.cli.declaration import (
    NAME,
    Report,
    command,
    find,
    grant_file,
    option,
    saved,
    settings_for,
    standard_input,
    table,
    with_backend,
)
from at_mcp.errors import CallError, Code, SetupError
from at_mcp.protocol import syntax
from at_mcp.settings import SECONDS, Settings, whole_number
from at_mcp.util.escaping import defuse

_APP_PASSWORD = re.compile(r"[a-z0-9]{4}(-[a-z0-9]{4}){3}")
_SERVICE = option(
    "--service", metavar="URL", type=syntax.service_url, help="its PDS; looked up if not given"
)
_PASSWORD = option(
    "--password-stdin",
    action="store_true",
    help="read the app password from standard input, instead of asking",
)


def _handle(text: str) -> str:
    handle = syntax.tidy_actor(text)
    # An email address logs in too.
    if not syntax.is_actor(handle) and "@" not in handle:
        raise ValueError("must be a whole handle, such as my-agent.bsky.social")
    return handle


def change(
    settings: Settings, name: str, edit: Callable[[AccountConfig], AccountConfig]
) -> tuple[AccountConfig, str]:
    """The account as saved, and a sentence on when that takes effect."""

    async def work(backend: Backend) -> tuple[AccountConfig, str]:
        with editing_accounts(settings.accounts_file) as accounts:
            accounts[name] = account = edit(find(accounts, name))
        return account, await _applied(backend, settings)

    return with_backend(settings, work)


async def _applied(backend: Backend, settings: Settings) -> str:
    try:
        served = (await backend.ask("apply"))["accounts_file"]
    except SetupError as error:
        raise SetupError(
            f"The change was saved, but cannot take effect. {error}", error.code
        ) from None
    if not backend.is_daemon:
        return "It takes effect when the daemon starts."
    if served != str(settings.accounts_file):
        return f"The running daemon uses another accounts file, {served}."
    return "It is in effect in the running daemon."


def _read_password(options: Namespace) -> str:
    if sys.stdin and sys.stdin.isatty():
        try:
            password = getpass.getpass("App password (not shown): ")
        except EOFError:
            password = ""
    elif options.password_stdin:
        password = standard_input()
    else:
        raise SetupError("There is no terminal to ask for the password. Use --password-stdin.")
    if len(password.strip().splitlines()) != 1:
        raise SetupError("The app password must be one line, and not empty.")
    return password


async def _logged_in(
    backend: Backend, name: str, given: Credentials, did: str | None
) -> AccountConfig:
    found = await backend.ask("log_in", did=did, **asdict(given))
    return AccountConfig(
        name, found["did"], Credentials(found["handle"], given.password, found["service"])
    )


async def _new_host(backend: Backend, settings: Settings, account: AccountConfig) -> str | None:
    """Where the account has moved to, if it has."""
    # Imported here, so that the commands that need only files start without Twisted.
    from twisted.internet import reactor

    from at_mcp.accounts.enrolment import new_host

    async def found_moved() -> bool:
        # A daemon that serves another accounts file will not say.
        with suppress(SetupError):
            if not backend.is_daemon:
                # Only a running account knows, and this starts it.
                with suppress(CallError):
                    await backend.ask("examine", name=account.id)
            return any(
                row["did"] == account.did and row["problem"]["code"] == Code.account_moved.name
                for row in (await backend.ask("status"))["accounts"]
                if row["problem"]
            )
        return False

    return await new_host(reactor, settings, account, found_moved)


def password_caution(account: AccountConfig) -> str:
    if _APP_PASSWORD.fullmatch(account.credentials.password):
        return ""
    return (
        " Its password does not look like an app password. If it is the account's own, make an app "
        f"password in the app's settings, and run: at-mcp update {account.id}"
    )


async def _labelled(backend: Backend, name: str, added: Report) -> Report:
    try:
        await backend.ask("label_as_bot", name=name)
    except (CallError, SetupError) as error:
        reason = error.reason if isinstance(error, CallError) else error
        problem = f"{name} was added, but may lack its bot label. {reason} Run: at-mcp doctor"
        return evolve(added, problem=problem)
    return Report({**added.data, "bot": True}, f"{added.text}\nIt is labelled as a bot.")


async def _with_bot_hint(backend: Backend, name: str, added: Report) -> Report:
    with suppress(CallError, SetupError):
        if hint := (await backend.ask("bot_hint", name=name))["hint"]:
            return Report({**added.data, "hint": hint}, f"{added.text}\n{hint}")
    return added


def _revoke_all(settings: Settings, name: str) -> int:
    if not settings.grants_file.exists():
        return 0
    with grant_file(settings).editing() as grants:
        before = len(grants)
        grants[:] = [grant for grant in grants if grant.account != name]
    return before - len(grants)


def _report(
    settings: Settings, account: AccountConfig, done: str, then: str, **more: object
) -> Report:
    data = {
        "account": account.described(),
        "file": str(settings.accounts_file),
        **more,
        "next": then,
    }
    who = f"{account.id} (@{account.credentials.handle}, {account.did})"
    return Report(data, f"{done} {who}. {then}")


@command(
    NAME,
    option("--handle", required=True, type=_handle, help="such as my-agent.bsky.social"),
    _SERVICE,
    _PASSWORD,
    option("--bot", action="store_true", help="label it as automated, keeping its other labels"),
)
def add(options: Namespace) -> Report:
    """Log in to an account with an app password, and save it."""
    settings, name = settings_for(options), options.name

    def check_free(accounts: dict[str, AccountConfig]) -> None:
        if name in accounts:
            problem = f"An account is already named {name}. To change it, use update."
            raise SetupError(problem, "duplicate_id")

    check_free(saved(settings))
    credentials = Credentials(options.handle, _read_password(options), options.service)

    async def work(backend: Backend) -> Report:
        account = await _logged_in(backend, name, credentials, None)
        with editing_accounts(settings.accounts_file) as accounts:
            check_free(accounts)
            # Grants left by an account that was deleted by hand must not reach this one.
            _revoke_all(settings, name)
            accounts[name] = account
        then = password_caution(account) or f" Next: at-mcp connection {name}"
        report = _report(settings, account, "Added", await _applied(backend, settings) + then)
        return await (_labelled if options.bot else _with_bot_hint)(backend, name, report)

    return with_backend(settings, work)


@command(NAME, option("--handle", type=_handle, help="its new handle"), _SERVICE, _PASSWORD)
def update(options: Namespace) -> Report:
    """
    Change an account's app password, handle or service.

    Nothing is saved unless they log in to the same DID. A new handle is found by itself, and so is
    the new host of an account that has moved.
    """
    settings, name = settings_for(options), options.name
    old = find(saved(settings), name)
    credentials = Credentials(
        options.handle or old.credentials.handle,
        _read_password(options),
        options.service or old.credentials.service,
    )

    async def work(backend: Backend) -> Report:
        given = credentials
        if options.service is None and (host := await _new_host(backend, settings, old)):
            print(f"{name} has moved to {defuse(host)}. Logging in there.", file=sys.stderr)
            given = evolve(credentials, service=host)
        new = await _logged_in(backend, name, given, old.did)
        with editing_accounts(settings.accounts_file) as accounts:
            accounts[name] = evolve(find(accounts, name), credentials=new.credentials)
        return _report(
            settings, new, "Updated", await _applied(backend, settings) + password_caution(new)
        )

    return with_backend(settings, work)


@command(NAME)
def remove(options: Namespace) -> Report:
    """
    Forget an account's credentials, and revoke its grants.

    Its quota, pending events and disconnection are kept, should it be added again.
    """
    settings = settings_for(options)

    async def work(backend: Backend) -> Report:
        with editing_accounts(settings.accounts_file) as accounts:
            account = accounts.pop(find(accounts, options.name).id)
            revoked = _revoke_all(settings, account.id)
        then = (
            f"Grants revoked: {revoked}. {await _applied(backend, settings)} "
            "The app password stays valid until you revoke it in the app."
        )
        return _report(settings, account, "Removed", then, removed=True, grants_revoked=revoked)

    return with_backend(settings, work)


@command()
def list_(options: Namespace) -> Report:
    """List the saved accounts."""
    accounts = saved(settings_for(options)).values()
    rows = [account.described() for account in accounts]
    text = table(
        ("NAME", "HANDLE", "DID", "SERVICE"),
        [list(row.values()) for row in rows],
        "There are no accounts. Add one with: at-mcp add NAME --handle HANDLE",
    )
    for account, row in zip(accounts, rows, strict=True):
        row["write_quota"] = account.write_quota.given() or None
        if account.delivery is not UNSET:
            row["delivery"] = account.delivery and asdict(account.delivery)
    return Report({"accounts": rows}, text)


@command(
    NAME,
    option("--limit", metavar="N", type=whole_number(1), help="posts, replies and reposts allowed"),
    option("--window-seconds", metavar="N", type=SECONDS, help="in a window this long"),
    option("--default", action="store_true", help="go back to the installation's quota"),
)
def write_quota(options: Namespace) -> Report:
    """
    Give an account a write quota of its own.

    What is not given is the installation's. What has been spent stays spent.
    """
    settings, quota = settings_for(options), AccountQuota(options.limit, options.window_seconds)
    if options.default == bool(quota.given()):
        raise SetupError("Give --limit, --window-seconds or both; or else --default alone.")
    account, then = change(settings, options.name, lambda old: evolve(old, write_quota=quota))
    return _report(settings, account, "Set the quota of", then, write_quota=quota.given() or None)
