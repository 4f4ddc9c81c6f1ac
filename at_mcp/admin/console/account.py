"""One account's page: what it did, what binds it, who may act as it, and what waits for it."""

from twisted.web.template import Flattenable, Tag, tags

from at_mcp.admin.console.activity import activity_card, chart_card
from at_mcp.admin.console.health import badges, concerns, explained
from at_mcp.admin.console.layout import Visit, badge, card, faint, gauge, labelled, theirs, worded
from at_mcp.admin.console.names import Names, look_up
from at_mcp.admin.wording import RESTORED, events_of, moment
from at_mcp.limits import KEYS, Limits
from at_mcp.protocol.syntax import Json, parse_time

_MOST_EVENTS = 3


async def account_page(visit: Visit, name: str) -> Tag:
    operations = visit.operations
    identity = await operations.roster.named(name)
    [row] = await operations.rows([identity])
    action = "resume" if row["paused"] else "pause"
    switch = tags.button(f"{worded(action)} writes", class_="primary" if row["paused"] else "")
    handle = identity.handle
    paused = row["paused"] and (
        f"Paused since {moment(row['paused_at'])}. "
        + (RESTORED if row["restored"] else "No grant can write. Reads and collection go on.")
    )
    return visit.page(
        name,
        tags.p(tags.a("All accounts", href=visit.url()), class_="back"),
        tags.div(
            tags.div(tags.h1(name), tags.p(Names(visit.network).of(handle), " ", badges(row))),
            visit.form(("accounts", name, action), switch),
            class_="title",
        ),
        tags.p(paused, class_="notice") if paused else "",
        card("Needs attention", explained(found)) if (found := concerns(row)) else "",
        await chart_card(visit, name, identity.did),
        tags.div(
            tags.div(
                _limits(visit, row),
                await _events(visit, row),
                await _grants(visit, name),
            ),
            await activity_card(visit, name, identity.did),
            class_="columns",
        ),
    )


def _allowance(label: str, usage: Json, per: str = "") -> Tag:
    heading = tags.span(label, " ", tags.small(per))
    resets = usage["resets_at"] and tags.p(tags.small(f"Resets {moment(usage['resets_at'])}"))
    return tags.li(tags.div(heading, gauge(label, usage), class_="spread"), resets or "")


def _limit(row: Json, key: str) -> Tag:
    value = Limits().changed(row["limits"]).value(key)
    if key in row["budgets"]:
        return _allowance(worded(key), row["budgets"][key], f"per {str(value).partition('/')[2]}")
    words = "on" if value is True else value if isinstance(value, str) else f"{value} a day"
    return tags.li(tags.span(worded(key)), tags.span(words), class_="spread")


def _limits(visit: Visit, row: Json) -> Tag:
    items = [_allowance("Write quota", row["write_quota"])]
    keys = [key for key in KEYS if key in row["limits"] or key in row["budgets"]]
    items += [_limit(row, key) for key in keys] or [tags.li(faint("No other is set."))]
    change = tags.a("Change…", href=visit.url("accounts", row["id"], "limits"))
    return card(
        "Limits",
        tags.ul(items, class_="rows"),
        aside=labelled(change, "Change limits"),
    )


async def _events(visit: Visit, row: Json) -> Tag:
    events = await visit.operations.inbound.outbox(row["did"], _MOST_EVENTS)
    names = await look_up(visit, row["id"], [event["uri"] for event in events])

    def button(action: str, words: str, event: Json) -> Tag:
        return visit.form(("accounts", row["id"], action), tags.button(words), event=event["id"])

    def entry(event: Json) -> Tag:
        buttons = []
        if aside := event["state"] == "set_aside":
            buttons = [button("replay", "Queue it again", event)]
        elif event is events[0] and (row["delivery"] or row["inbound"]["full"]):
            buttons = [button("retry", "Retry now", event)] if row["delivery"] else []
            buttons.append(button("skip", "Skip this event", event))
        failure = event["last_failure"]
        return tags.li(
            tags.p(tags.b(theirs(worded(event["kind"]))), " ", badge("set aside") if aside else ""),
            tags.p(names.of(event["uri"])) if event["uri"] else "",
            tags.p(
                tags.small(
                    moment(event["accepted_at"]), [" · ", theirs(failure)] if failure else ""
                )
            ),
            tags.div(buttons, class_="buttons") if buttons else "",
        )

    summary = events_of(row)
    return card(
        "Events",
        tags.p(faint(summary[0].upper(), summary[1:])),
        tags.ul(list(map(entry, events)), class_="rows") if events else "",
    )


async def _grants(visit: Visit, name: str) -> Tag:
    def entry(grant: Json) -> Tag:
        revoke = tags.a("Revoke…", href=visit.url("accounts", name, "revoke", id=grant["id"]))
        label = grant.get("name") or grant["id"]
        heading = tags.div(
            tags.b(theirs(label)), labelled(revoke, f"Revoke {label}"), class_="spread"
        )
        return tags.li(heading, tags.p(tags.small(grant_terms(visit, grant))))

    grants = (await visit.operations.grants(name))["grants"]
    none = tags.p(faint("None. Issue one with ", tags.code("at-mcp connection"), "."))
    return card("Grants", tags.ul(list(map(entry, grants)), class_="rows") if grants else none)


def grant_terms(visit: Visit, grant: Json) -> Flattenable:
    terms = [f"{grant['scope']} scope"]
    terms += [f"{key} {', '.join(grant[key])}" for key in ("only", "deny") if key in grant]
    if grant.get("messages"):
        terms.append("direct messages")
    terms.append(f"issued {grant['issued_at'][:10]}")
    if end := grant.get("expires_at"):
        terms.append("expired" if parse_time(end) <= visit.seconds else f"expires {end[:10]}")
    return theirs(" · ".join(terms))
