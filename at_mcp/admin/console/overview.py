"""The console's first page: what needs attention, then every account, a page at a time."""

from collections import Counter
from math import ceil

from twisted.web.template import Flattenable, Tag, tags

from at_mcp.admin.console.chart import in_words
from at_mcp.admin.console.health import badges, concerns, explained
from at_mcp.admin.console.layout import Visit, card, faint, gauge, labelled, theirs, worded
from at_mcp.admin.wording import counted, events_of, removed_of, stream_of
from at_mcp.protocol.syntax import Json
from at_mcp.store.activity import Activity
from at_mcp.util.deferreds import gather

PAGE = 25
_MOST_CONCERNS = 5
_HEADINGS = ("Account", "State", "Last 24 hours", "Quota", "Budgets", "Events")


async def overview_page(visit: Visit) -> Tag:
    status = await visit.operations.status()
    rows = sorted(
        status["accounts"],
        key=lambda row: (not row["trouble"], not concerns(row), not row["paused"], row["id"]),
    )
    concerned, general = list(filter(concerns, rows)), _of_the_installation(status)
    if concerned:
        verb = "needs" if len(concerned) == 1 else "need"
        heading = f"{counted(len(concerned), 'account')} {verb} attention"
    else:
        heading = "Something needs attention" if general else "Nothing needs attention"
    counts = {
        state: sum(row[state] for row in rows) for state in ("ready", "paused", "disconnected")
    }
    facts = [counted(len(rows), "account"), *(f"{n:,} {what}" for what, n in counts.items() if n)]
    if status["stream"]:
        facts.append(f"Jetstream {stream_of(status['stream'])}")
    return visit.page(
        heading,
        tags.div(
            tags.div(tags.h1(heading), tags.p(faint(theirs(" · ".join(facts))))), class_="title"
        ),
        _attention(visit, general, concerned) if general or concerned else "",
        await _accounts(visit, rows),
    )


def _of_the_installation(status: Json) -> list[str]:
    stream = status["stream"]
    found = [
        status["configuration_problem"],
        stream and stream["problem"] and f"Jetstream: {stream_of(stream)}",
        *map(removed_of, status["removed"][:_MOST_CONCERNS]),
    ]
    return [each for each in found if each]


def _attention(visit: Visit, general: list[str], rows: list[Json]) -> Tag:
    items = [tags.li(explained([each])) for each in general] + [
        tags.li(tags.div(_name(visit, row), badges(row), class_="spread"), explained(concerns(row)))
        for row in rows[:_MOST_CONCERNS]
    ]
    if (more := len(rows) - _MOST_CONCERNS) > 0:
        items.append(tags.li(faint(f"And {more:,} more, which come first among the accounts.")))
    return card("Needs attention", tags.ul(items, class_="rows"))


def _name(visit: Visit, row: Json) -> Tag:
    # One that is only in the accounts file has no page until it is loaded.
    if row["write_quota"] is None:
        return tags.span(row["id"], class_="name")
    return tags.a(row["id"], href=visit.url("accounts", row["id"]), class_="name")


async def _accounts(visit: Visit, rows: list[Json]) -> Tag:
    if not rows:
        return card("Accounts", tags.p("None yet. Add one with ", tags.code("at-mcp add"), "."))
    query = visit.field("q")
    wanted = query.removeprefix("@").casefold()
    found = [
        row
        for row in rows
        if any(wanted in row[key].casefold() for key in ("id", "handle", "did") if row[key])
    ]
    box = tags.input(type="search", name="q", value=query, placeholder="Name, handle or DID")
    search = tags.form(
        labelled(box, "Find an account"), tags.button("Search"), role="search", action=visit.url()
    )
    if not found:
        return card(
            "Accounts", tags.p("No account matches ", tags.q(theirs(query)), "."), aside=search
        )
    pages = ceil(len(found) / PAGE)
    page = min(max(visit.number("page") or 1, 1), pages)
    lines = await gather(_line(visit, row) for row in found[(page - 1) * PAGE : page * PAGE])
    head = tags.thead(tags.tr([tags.th(each, scope="col") for each in _HEADINGS]))

    def turn(words: str, to: int) -> Tag:
        return tags.a(words, href=visit.url(q=query, page=to)) if 1 <= to <= pages else faint(words)

    pager = tags.nav(
        turn("Previous", page - 1), faint(f"Page {page} of {pages}"), turn("Next", page + 1)
    )
    return card(
        "Accounts",
        tags.table(head, tags.tbody(lines), class_="accounts"),
        labelled(pager, "Pages") if pages > 1 else "",
        aside=search,
    )


async def _line(visit: Visit, row: Json) -> Tag:
    activity = Activity(visit.operations.runtime.database)
    days = await activity.counts(row["did"], visit.seconds - 24 * 3600)
    quota, spent = row["write_quota"], row.get("budgets") or {}
    fullest = max(
        spent, key=lambda key: spent[key]["used"] / (spent[key]["limit"] or 1), default=None
    )
    cells: dict[str, Flattenable] = {
        "Last 24 h": in_words(sum(map(Counter, days.values()), Counter[str]())) or faint("quiet"),
        "Quota": gauge("Write quota", quota) if quota else "",
        "Budgets": faint("none set"),
        "Events": events_of(row),
    }
    if fullest and (usage := spent[fullest])["used"]:
        cells["Budgets"] = [gauge(fullest, usage), " ", worded(fullest).lower()]
    elif spent:
        cells["Budgets"] = faint(f"{len(spent)} set, unused")
    return tags.tr(
        tags.th(_name(visit, row), tags.small(theirs(f"@{row['handle']}")), scope="row"),
        tags.td(badges(row)),
        [tags.td(tags.span(cell), **{"data-label": label}) for label, cell in cells.items()],
    )
