"""
The changes that the console makes, each by its command's operation, and the pages that ask first.

An action gives a sentence for the account's page to show, or a page of its own.
"""

from collections.abc import Callable, Coroutine
from typing import Any, get_args

from twisted.web.template import Tag, tags

from at_mcp.admin.console.account import grant_terms
from at_mcp.admin.console.layout import Visit, card, hidden, theirs, worded
from at_mcp.admin.console.undoing import ask_undo, undo
from at_mcp.errors import SetupError
from at_mcp.limits import KEYS, PRESETS, Limits, MessageMode

_HOW = tags.p("Write a budget as 10/hour or 30/day. A blank budget has no bound.", class_="faint")


async def _pause(visit: Visit, name: str) -> str:
    await visit.operations.ask("pause", name=name)
    return f"Paused {name}."


async def _resume(visit: Visit, name: str) -> str:
    await visit.operations.ask("resume", name=name)
    return f"Resumed {name}. Its grants can write again."


async def _outbox(visit: Visit, name: str, **change: object) -> None:
    unchanged = {"retry": False, "skip": None, "replay": None}
    await visit.operations.ask("outbox", name=name, limit=1, **unchanged | change)


async def _retry(visit: Visit, name: str) -> str:
    await _outbox(visit, name, retry=True)
    return "The first event is being tried again. Reload to see how it went."


async def _skip(visit: Visit, name: str) -> str:
    await _outbox(visit, name, skip=visit.field("event"))
    return "The event is set aside, and those behind it move on. You can queue it again."


async def _replay(visit: Visit, name: str) -> str:
    await _outbox(visit, name, replay=visit.field("event"))
    return "The event is queued again."


async def _ask_revoke(visit: Visit, name: str) -> Tag:
    grants = (await visit.operations.grants(name))["grants"]
    if (grant := next((each for each in grants if each["id"] == visit.field("id")), None)) is None:
        raise SetupError(f"{name} has no such grant. It may have been revoked already.")
    return visit.question(
        name,
        "Revoke this grant?",
        card(
            "Grant",
            tags.p(tags.b(theirs(grant.get("name", ""))), " ", tags.code(theirs(grant["id"]))),
            tags.p(grant_terms(visit, grant), class_="faint"),
        ),
        tags.p(
            "Whoever holds it is refused from the next request on. This cannot be taken back: "
            "the agent would need a new grant."
        ),
        visit.form(
            ("accounts", name, "revoke"), visit.choices(name, "Revoke", "danger"), id=grant["id"]
        ),
    )


async def _revoke(visit: Visit, name: str) -> str:
    await visit.operations.ask("revoke", id=visit.field("id"))
    return "Revoked. The grant is refused from its next request on."


async def _ask_limits(visit: Visit, name: str, problem: str | None = None) -> Tag:
    """After a `problem`, the form holds what was typed."""
    current = Limits().changed((await visit.operations.limits(name))["limits"])

    def setting(key: str) -> Tag:
        held = getattr(current, key)
        saved = "on" if held is True else "" if held is None or held is False else str(held)
        value = visit.field(key) if problem else saved
        if KEYS[key].default is False:
            control = tags.input(type="checkbox", name=key, **{"checked": ""} if value else {})
        elif key == "messages":
            modes = [
                tags.option(mode, **{"selected": ""} if mode == value else {})
                for mode in get_args(MessageMode)
            ]
            control = tags.select(modes, name=key)
        else:
            control = tags.input(name=key, value=value, placeholder="off", autocomplete="off")
        meaning = KEYS[key].metadata["meaning"]
        hint = "" if meaning == f"{worded(key)}." else meaning
        words = tags.span(tags.b(worded(key)), " ", tags.small(hint))
        was = hidden(**{f"was.{key}": visit.field(f"was.{key}") if problem else saved})
        return tags.li(tags.label(words, control, class_="setting"), was)

    here = ("accounts", name, "limits")
    presets = [
        tags.li(
            tags.span(
                tags.b(worded(preset)),
                tags.br(),
                tags.small(
                    str(limits).replace(",", ", ")
                    if limits.given()
                    else "No limit, and no direct messages."
                ),
            ),
            visit.form(here, tags.button(f"Use {preset}"), preset=preset),
            class_="spread",
        )
        for preset, limits in PRESETS.items()
    ]
    settings = tags.ul(list(map(setting, KEYS)), class_="rows")
    return visit.question(
        name,
        f"Limits of {name}",
        tags.p(theirs(problem), role="alert", class_="notice bad") if problem else "",
        card(
            "Each limit", _HOW, visit.form(here, settings, visit.choices(name, "Save", "primary"))
        ),
        card("Presets", tags.ul(presets, class_="rows")),
    )


async def _limits(visit: Visit, name: str) -> str | Tag:
    # Only what was edited is sent, so a change made elsewhere meanwhile stands.
    edited = [key for key in KEYS if visit.field(key) != visit.field(f"was.{key}")]
    changes = {key: visit.field(key) or "off" for key in edited}
    try:
        await visit.operations.ask(
            "limits", name=name, preset=visit.field("preset") or None, changes=changes
        )
    except SetupError as error:
        return await _ask_limits(visit, name, str(error))
    return "The limits are saved, and apply from the next write."


QUESTIONS = {"revoke": _ask_revoke, "limits": _ask_limits, "undo": ask_undo}
ACTIONS: dict[str, Callable[[Visit, str], Coroutine[Any, Any, str | Tag]]] = {
    "pause": _pause,
    "resume": _resume,
    "retry": _retry,
    "skip": _skip,
    "replay": _replay,
    "revoke": _revoke,
    "limits": _limits,
    "undo": undo,
}
