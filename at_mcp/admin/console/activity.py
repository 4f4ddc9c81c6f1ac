"""An account's activity as readable entries, under the chart of its last days."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from itertools import groupby

from twisted.web.template import Flattenable, Tag, tags

from at_mcp.accounts.call import OPERATOR
from at_mcp.admin.console.chart import DAYS, chart
from at_mcp.admin.console.layout import (
    Visit,
    badge,
    card,
    faint,
    labelled,
    long_day,
    theirs,
    worded,
)
from at_mcp.admin.console.names import Names, look_up, outward
from at_mcp.errors import Code, SetupError
from at_mcp.protocol.links import record_link
from at_mcp.store.activity import Activity, ActivityRow, Selection
from at_mcp.store.effects import RecordEffect
from at_mcp.util.escaping import defuse, excerpt

PAGE = 30
# Any other tool, and any call that did not succeed, goes by the tool's name.
_DID = {
    "post": "Posted",
    "post_thread": "Posted in a thread",
    "reply": "Replied",
    "send_message": "Messaged",
    "like": "Liked",
    "repost": "Reposted",
    "follow": "Followed",
    "unfollow": "Unfollowed",
    "block": "Blocked",
    "mute": "Muted",
    "report": "Reported",
    "delete_post": "Deleted",
    "update_profile": "Edited the profile",
}


_WORDED_FIELDS = {"displayName": "Name", "name": "Name", "description": "Description"}


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


async def chart_card(visit: Visit, name: str, did: str) -> Tag:
    today = datetime.fromtimestamp(visit.seconds, UTC).date()
    days = [today - timedelta(back) for back in reversed(range(DAYS))]
    counts = await Activity(visit.operations.runtime.database).counts(did, _midnight(days[0]))
    drawn = chart(
        {day: Counter(counts.get(day.isoformat(), {})) for day in days},
        lambda day: visit.url("accounts", name, day=day) + "#activity",
        visit.field("day"),
    )
    return card(f"Last {DAYS} days", drawn)


async def activity_card(visit: Visit, name: str, did: str) -> Tag:
    activity = Activity(visit.operations.runtime.database)
    filters = {key: visit.field(key) for key in ("grant", "tool", "day")}
    rows = await activity.select(did, _selection(visit), PAGE + 1)
    grants, tools = await activity.choices(did)
    shown, here = rows[:PAGE], ("accounts", name)
    names = await look_up(
        visit, name, [each for row in shown for each in (row.target, row.subject)]
    )
    form = tags.form(
        choice("grant", {key: label or key for key, label in grants.items()}, filters["grant"]),
        choice("tool", {tool: tool for tool in tools}, filters["tool"]),
        tags.label(tags.small("Day"), tags.input(type="date", name="day", value=filters["day"])),
        tags.button("Filter"),
        action=visit.url(*here) + "#activity",
        class_="filters",
    )
    entries = [
        [
            tags.h3(long_day(date.fromisoformat(day))),
            tags.ol([_entry(visit, name, row, names) for row in of_day], class_="rows"),
        ]
        for day, of_day in groupby(shown, lambda row: row.at[:10])
    ]
    narrowed = any(filters.values())
    links = []
    if narrowed or visit.field("before"):
        links.append(tags.a("Show the latest", href=visit.url(*here) + "#activity"))
    if len(rows) > PAGE:
        older = visit.url(*here, **filters, before=shown[-1].id)
        links.append(tags.a("Older", href=older + "#activity"))
    return card(
        "Activity",
        form if tools else "",
        entries or tags.p(faint("Nothing matches." if narrowed else "Nothing was written.")),
        labelled(tags.nav(links), "Pages") if links else "",
        aside=tags.a("Undo several…", href=visit.url(*here, "undo", grant=filters["grant"])),
    )


def _selection(visit: Visit) -> Selection:
    since = until = None
    if day := visit.field("day"):
        try:
            since = _midnight(date.fromisoformat(day))
            until = _midnight(date.fromisoformat(day) + timedelta(1))
        except (ValueError, OverflowError):
            raise SetupError(f"The day must be like 2026-01-31, not {excerpt(day)}.") from None
    grant, tool = visit.field("grant") or None, visit.field("tool").lower() or None
    return Selection(
        since=since, until=until, grant=grant, tool=tool, before=visit.number("before")
    )


def choice(name: str, options: Mapping[str, str], chosen: str) -> Tag:
    """A menu of all, or one of `options`. Those that would read alike show their values too."""
    options = {"": "All", **({chosen: chosen} if chosen else {}), **options}
    alike = Counter(options.values())
    menu = [
        tags.option(defuse(words if alike[words] == 1 else f"{words} ({value})"), value=value)(
            **{"selected": ""} if value == chosen else {}
        )
        for value, words in options.items()
    ]
    return tags.label(tags.small(worded(name)), tags.select(menu, name=name))


def _entry(visit: Visit, name: str, row: ActivityRow, names: Names) -> Tag:
    deed = _DID.get(row.tool) if row.outcome == "ok" else None
    refused = row.shelf == "refusals"
    heading = tags.span(
        tags.b(deed or worded(row.tool)),
        [" to " if row.tool == "reply" else " ", names.of(row.target)] if row.target else "",
        [" ", _outcome(row)] if row.outcome != "ok" or row.undone_at else "",
        class_=f"deed {'refused' if refused else row.kind or ''}",
    )
    facts: list[Flattenable] = [
        tags.span("by ", theirs(row.label or row.grant_id)),
        f"no. {row.id}",
    ]
    if row.private_text:
        facts.append("private")
    if row.subject and row.subject != row.target and not row.undone_at:
        if link := record_link(visit.network, row.subject):
            facts.append(outward("Open", link))
        elif not row.subject.startswith("at://"):
            facts.append(names.of(row.subject))
    # Undo leaves the operator's own writes alone.
    if row.kind not in (None, "messages") and not row.undone_at and row.grant_id != OPERATOR:
        undo = tags.a("Undo…", href=visit.url("accounts", name, "undo", id=row.id))
        facts.append(labelled(undo, f"Undo no. {row.id}, {row.tool}"))
    return tags.li(
        tags.div(heading, tags.small(tags.time(row.at[11:16], datetime=row.at)), class_="spread"),
        tags.blockquote(defuse(text)) if (text := row.private_text or row.text) else "",
        replaced(row),
        tags.p(tags.small(facts[0], [[" · ", each] for each in facts[1:]])),
    )


def _outcome(row: ActivityRow) -> Tag:
    if row.undone_at or row.outcome == "unchanged":
        return badge("undone" if row.undone_at else "changed nothing")
    words = worded(row.outcome).lower() + (f", {row.times:,} times" if row.times > 1 else "")
    code = Code.__members__.get(row.outcome)
    return badge(words, "warn")(title=code.advice if code else "")


def replaced(row: ActivityRow, backwards: bool = False) -> list[Tag]:
    """The words of a record, such as the profile's name, that the write changed."""
    changes = []
    for effect in row.effects:
        if isinstance(effect, RecordEffect) and effect.action != "delete":
            before, after = effect.before or {}, effect.after or {}
            if backwards:
                before, after = after, before
            changes += [
                tags.p(
                    faint(label, ": "),
                    _quoted(before.get(key)),
                    faint(" → "),
                    _quoted(after.get(key)),
                )
                for key, label in _WORDED_FIELDS.items()
                if before.get(key) != after.get(key)
            ]
    return changes


def _quoted(value: object) -> Tag:
    return tags.q(theirs(str(value))) if value else faint("none")
