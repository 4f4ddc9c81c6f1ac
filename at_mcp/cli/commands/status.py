"""Commands about accounts as they run."""

import json
import sys
from argparse import Namespace
from urllib.parse import urlsplit

from at_mcp.accounts.config import account_name
from at_mcp.admin import Backend
from at_mcp.admin.activity_text import details_of
from at_mcp.admin.trouble import listing
from at_mcp.admin.wording import (
    NEEDS_RELOAD,
    RESTORED,
    events_of,
    removed_of,
    stall_of,
    state_of,
    stream_of,
)
from at_mcp.cli.declaration import (
    NAME,
    NO_DAEMON,
    Report,
    command,
    option,
    past_time,
    settings_for,
    standard_input,
    table,
    with_backend,
)
from at_mcp.cli.progress import follow_upload
from at_mcp.errors import SetupError, invalid
from at_mcp.protocol.network import Network
from at_mcp.protocol.syntax import Json
from at_mcp.settings import VARIABLES, whole_number
from at_mcp.util.escaping import excerpt

_UPLOAD = "upload_video"


def _ask(options: Namespace, operation: str, **arguments: object) -> tuple[Json, bool]:
    """The answer, and whether it was a daemon's."""

    async def work(backend: Backend) -> tuple[Json, bool]:
        return await backend.ask(operation, **arguments), backend.is_daemon

    return with_backend(settings_for(options), work)


def _messages(options: Namespace) -> Json:
    """Said only when given, since a daemon that predates an upgrade does not know it."""
    return {"messages": True} if options.messages else {}


def _status_text(answer: Json) -> str:
    rows, notes = [], []
    for row in answer["accounts"]:
        name, quota = row["id"], row["write_quota"]
        used = quota and f"{quota['used']}/{quota['limit']}"
        state = state_of(row) + (", paused" if row.get("paused") else "")
        rows.append((name, row["handle"], state, used, events_of(row)))
        troubles = [
            row["problem"] and row["problem"]["message"],
            row["delivery"] and f"Delivery is {stall_of(row['delivery'])}",
            row["inbound"] and row["inbound"]["problem"],
            row["needs_reload"] and NEEDS_RELOAD,
            row.get("restored") and RESTORED,
        ]
        notes += [f"{name}: {trouble}" for trouble in troubles if trouble]
    notes += map(removed_of, answer.get("removed", ()))
    if answer["stream"]:
        notes.append(f"Jetstream: {stream_of(answer['stream'])}")
    headings = ("NAME", "HANDLE", "STATE", "QUOTA", "EVENTS")
    return "\n".join([table(headings, rows, "There are no accounts."), *notes])


def _troubles(answer: Json) -> str | None:
    if any("trouble" not in row for row in answer["accounts"]):
        return "The daemon is too old to be checked. Restart it."
    troubled = {row["id"]: row["trouble"] for row in answer["accounts"] if row["trouble"]}
    return f"In trouble: {listing(troubled)}." if troubled else None


@command(option("--check", action="store_true", help="also fail if an account is in trouble"))
def status(options: Namespace) -> Report:
    """Show how each account stands. Fails if the daemon is not running."""
    answer, is_daemon = _ask(options, "confirmed_status")
    if not is_daemon:
        return Report(answer, _status_text(answer), NO_DAEMON, "service_unavailable")
    problem = answer["configuration_problem"]
    if options.check and not problem:
        return Report(answer, _status_text(answer), _troubles(answer), "account_in_trouble")
    return Report(answer, _status_text(answer), problem, "configuration_unreadable")


@command()
def reload(options: Namespace) -> Report:
    """
    Make the daemon match the accounts file, after you edit that by hand.

    Unchanged accounts run on. Fails if a connected account cannot log in.
    """

    async def work(backend: Backend) -> Json | None:
        return await backend.ask("reload") if backend.is_daemon else None

    if (answer := with_backend(settings_for(options), work)) is None:
        return Report({}, "", NO_DAEMON, "service_unavailable")
    failed = [row["id"] for row in answer["accounts"] if row["running"] and not row["ready"]]
    problem = f"Could not log in: {', '.join(failed)}." if failed else None
    return Report(answer, _status_text(answer), problem, "account_unavailable")


@command(NAME)
def disconnect(options: Namespace) -> Report:
    """Stop an account's calls, collection and delivery until `reconnect`, across restarts."""
    answer, _ = _ask(options, "disconnect", name=options.name)
    return Report(answer, f"Disconnected {options.name}.")


@command(NAME)
def pause(options: Namespace) -> Report:
    """
    Refuse every grant's writes until `resume`, across restarts.

    Reads, collection, `call` and `undo` go on.
    """
    answer, _ = _ask(options, "pause", name=options.name)
    said = "{} was paused already." if answer["unchanged"] else "Paused {}."
    return Report(answer, said.format(options.name))


@command(
    option("name", metavar="NAME", nargs="?", type=account_name, help="the account's name here"),
    option("--stdio", action="store_true", help="instead, those that only at_mcp-stdio runs"),
)
def resume(options: Namespace) -> Report:
    """Let a paused account's grants write again or, after `restore`, work at all."""
    if options.stdio == (options.name is not None):
        raise SetupError("Give either an account's NAME or --stdio.")
    if options.stdio:
        return _resume_stdio(options)
    answer, _ = _ask(options, "resume", name=options.name)
    said = "{} was not paused." if answer["unchanged"] else "Resumed {}."
    return Report(answer, said.format(options.name))


def _resume_stdio(options: Namespace) -> Report:
    # Imported here, so that other commands start without Twisted.
    from at_mcp.store.oversight import StdioPause

    paused = StdioPause(settings_for(options).state_dir)
    unchanged = paused.since is None
    paused.lift()
    state = "were not paused" if unchanged else "are resumed"
    said = f"The accounts that only at_mcp-stdio runs {state}."
    return Report({"paused": False, "unchanged": unchanged}, said)


@command(NAME)
def reconnect(options: Namespace) -> Report:
    """Let a disconnected account run again, if it can log in."""
    answer, _ = _ask(options, "reconnect", name=options.name)
    return Report(answer, f"Reconnected {options.name}.")


@command(
    NAME,
    option("tool", metavar="TOOL", type=str.lower, help="such as get_timeline"),
    option("arguments", metavar="JSON", nargs="?", help="an object; - reads standard input"),
    option("--messages", action="store_true", help="let the call reach direct messages"),
)
def call(options: Namespace) -> Report:
    """Call any tool as the account, with full scope. Its activity names the operator."""
    given = standard_input() if options.arguments == "-" else options.arguments or ""
    try:
        arguments = json.loads(given.strip() or "{}")
    except (ValueError, RecursionError) as error:
        example = """'{"text": "Hello"}'"""
        raise invalid("arguments", f"must be JSON, such as {example} ({error})") from None
    result = with_backend(settings_for(options), lambda backend: _call(backend, options, arguments))
    data = result.get("structuredContent") or {"content": result["content"]}
    text = result["content"][0]["text"]
    if result["isError"]:
        return Report(data, "", text.partition("\n")[0], text.partition(":")[0])
    if options.tool == _UPLOAD and data["state"] == "failed":
        return Report(data, text, "The upload failed.")
    return Report(data, text)


async def _call(backend: Backend, options: Namespace, arguments: object) -> Json:
    async def once(arguments: object) -> Json:
        return await backend.ask(
            "call", name=options.name, tool=options.tool, arguments=arguments, **_messages(options)
        )

    if options.tool == _UPLOAD and isinstance(arguments, dict) and "wait_seconds" not in arguments:
        terminal = sys.stderr if sys.stderr and sys.stderr.isatty() else None
        # Without a daemon, the upload goes on only while this command does.
        if terminal or not backend.is_daemon:
            return await follow_upload(once, arguments, terminal)
    return await once(arguments)


@command(
    NAME,
    option("--limit", metavar="N", type=whole_number(1), default=20, help="default: 20"),
    option("--since", metavar="TIME", type=past_time, help="such as 24h, 7d or 2026-01-31"),
    option("--grant", metavar="GRANT", type=str, help="a grant's id or label, or operator"),
    option("--tool", metavar="TOOL", type=str.lower, help="such as follow"),
    option("--before", metavar="ID", type=whole_number(1), help="only what came before this row"),
    option("--messages", action="store_true", help="show the text of direct messages"),
)
def activity(options: Namespace) -> Report:
    """List what an account wrote or was refused, newest first. --json has every value in full."""
    selection = {name: getattr(options, name) for name in ("since", "grant", "tool", "before")}
    asked = selection | _messages(options)
    answer, _ = _ask(options, "activity", name=options.name, limit=options.limit + 1, **asked)
    shown, more = answer["activity"][: options.limit], answer["activity"][options.limit :]
    headings = ("WHEN", "GRANT", "TOOL", "OUTCOME", "SUBJECT", "TEXT", "ID", "DETAILS")
    rows = [
        (
            *(row["at"], row["grant"], row["tool"], row["outcome"], row["subject"]),
            *(_text_of(row), row["id"], details_of(row) or None),
        )
        for row in shown
    ]
    narrowed = any(each is not None for each in selection.values())
    empty = "Nothing matches." if narrowed else f"{options.name} has written nothing."
    before = shown[-1]["id"] if more else None
    text = table(headings, rows, empty) + f"\nFor older rows, add --before {before}." * bool(more)
    return Report({"activity": shown, "before": before}, text)


def _text_of(row: Json) -> str | None:
    if row["text"]:
        return excerpt(row["text"], 60)
    return "(private: add --messages)" if row.get("private") else None


@command()
def settings(options: Namespace) -> Report:
    """Show each setting and where it came from. A secret shows only as set or unset."""
    given = settings_for(options)
    shown = []
    for name, declared in VARIABLES.items():
        value = getattr(given, declared.name)
        if declared.metadata["secret"]:
            value = "set" if value else "unset"
        elif isinstance(value, Network):
            value = value.name
        elif value and not declared.repr:
            value = "{0.scheme}://{0.netloc}/…".format(urlsplit(value))
        elif not isinstance(value, int | None):
            value = str(value)
        shown.append({"name": name, "value": value, "source": given.sources.get(name, "default")})
    text = table(("SETTING", "VALUE", "SOURCE"), [list(row.values()) for row in shown])
    data = {"settings": shown, "warnings": given.warnings}
    return Report(data, "\n".join([text, *given.warnings]))
