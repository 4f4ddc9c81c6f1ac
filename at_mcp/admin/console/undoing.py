"""Undo in the console: choosing what, seeing the plan, and reading how it went."""

from twisted.web.template import Flattenable, Tag, tags

from at_mcp.admin.console.activity import choice, replaced
from at_mcp.admin.console.layout import Visit, badge, card, faint, theirs
from at_mcp.admin.console.names import Names, look_up
from at_mcp.admin.wording import counted, moment
from at_mcp.errors import SetupError
from at_mcp.protocol.syntax import Json, format_time, parse_time
from at_mcp.store.activity import Activity, ActivityRow, Selection
from at_mcp.util.escaping import defuse, excerpt

_MOST_SHOWN = 200
_TONES = {"done": "good", "failed": "bad", "impossible": "warn"}
_STATES = {"left": "left alone", "impossible": "cannot be undone"}


async def ask_undo(visit: Visit, name: str) -> Tag:
    chooser = "" if visit.field("id") else await _chooser(visit, name)
    if not (visit.field("id") or visit.field("since")):
        return visit.question(name, "Undo several", chooser)
    answer = await visit.operations.ask("undo", name=name, **_selected(visit))
    count = answer["remaining"]
    return visit.question(
        name,
        f"Undo {counted(count, 'action')}?" if count else "There is nothing to undo",
        chooser,
        await _steps(visit, name, "The plan, newest first", answer["steps"]),
        tags.p("This cannot be taken back: a deleted post is gone for good.") if count else "",
        _confirmation(visit, name, answer, f"Undo {counted(count, 'action')}"),
    )


async def undo(visit: Visit, name: str) -> Tag:
    answer = await visit.operations.ask(
        "undo", name=name, **_selected(visit), confirmed=visit.field("plan")
    )
    done = sum(step["state"] == "done" for step in answer["steps"])
    problem, left = answer["problem"], answer["remaining"]
    return visit.question(
        name,
        f"Undid {counted(done, 'action')}" + (f", with {left:,} to go" if left else ""),
        tags.p(theirs(problem), role="alert", class_="notice bad") if problem else "",
        await _steps(visit, name, "What happened", answer["steps"]),
        _confirmation(visit, name, answer, "Continue"),
    )


def _selected(visit: Visit) -> Json:
    since = None
    if text := visit.field("since"):
        try:
            # A browser gives it to the minute, with no zone.
            since = format_time(parse_time(f"{text}:00Z"))
        except ValueError:
            raise SetupError(
                f"The time must be like 2026-01-31T09:00, not {excerpt(text)}."
            ) from None
    return {"id": visit.number("id"), "since": since, "grant": visit.field("grant") or None}


async def _chooser(visit: Visit, name: str) -> Tag:
    identity = await visit.operations.roster.named(name)
    grants, _ = await Activity(visit.operations.runtime.database).choices(identity.did)
    since = visit.field("since") or format_time(visit.seconds - 3600)[:16]
    field = tags.input(type="datetime-local", name="since", value=since, required="")
    form = tags.form(
        tags.label(tags.small("Since (UTC)"), field, class_="wide"),
        choice("grant", {key: label or key for key, label in grants.items()}, visit.field("grant")),
        tags.button("Show the plan"),
        action=visit.url("accounts", name, "undo"),
        class_="filters",
    )
    return card("What to undo", form, tags.p(faint("Nothing changes until you confirm the plan.")))


async def _steps(visit: Visit, name: str, heading: str, steps: list[Json]) -> Flattenable:
    if not steps:
        return ""
    identity = await visit.operations.roster.named(name)
    steps, more = steps[:_MOST_SHOWN], len(steps) - _MOST_SHOWN
    ids = [step["id"] for step in steps]
    among = Selection(before=max(ids) + 1, grant=visit.field("grant") or None)
    activity = Activity(visit.operations.runtime.database)
    rows = {
        row.id: row for row in await activity.select(identity.did, among, max(ids) - min(ids) + 1)
    }
    shown = [(step, rows.get(step["id"])) for step in steps]
    names = await look_up(visit, name, [_about(step, row) for step, row in shown])
    return card(
        heading,
        tags.ol([_step(step, row, names) for step, row in shown], class_="rows"),
        tags.p(faint(f"And {more:,} older, which at-mcp undo lists.")) if more > 0 else "",
    )


def _about(step: Json, row: ActivityRow | None) -> str | None:
    return (row and row.target) or step["subject"] or None


def _step(step: Json, row: ActivityRow | None, names: Names) -> Tag:
    state, action = str(step["state"]), step["action"]
    about = _about(step, row)
    return tags.li(
        tags.div(
            tags.b(theirs(action[:1].upper() + action[1:])),
            badge(_STATES.get(state, state), _TONES.get(state, "plain")),
            class_="spread",
        ),
        tags.blockquote(defuse(row.text))
        if row and row.text
        else (row and replaced(row, backwards=True)) or tags.p(names.of(about) if about else ""),
        tags.p(theirs(step["reason"])) if step["reason"] else "",
        tags.p(
            tags.small(f"{moment(step['at'])} · by ", theirs((row and row.label) or step["grant"]))
        ),
    )


def _confirmation(visit: Visit, name: str, answer: Json, words: str) -> Tag:
    if not answer["remaining"]:
        return tags.p(tags.a(f"Back to {name}", href=visit.url("accounts", name), class_="button"))
    selected = {key: visit.field(key) for key in ("id", "since", "grant")}
    buttons = visit.choices(name, words, "danger")
    return visit.form(("accounts", name, "undo"), buttons, **selected, plan=answer["plan"])
