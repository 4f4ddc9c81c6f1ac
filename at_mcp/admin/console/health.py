"""How an account stands, as the overview and its own page both show it."""

from twisted.web.template import Flattenable, Tag, tags

from at_mcp.admin.console.layout import badge, theirs, worded
from at_mcp.admin.wording import NEEDS_RELOAD, counted, stall_of, state_of
from at_mcp.protocol.syntax import Json


def badges(row: Json) -> Tag:
    if row["ready"] and row["trouble"]:
        state = badge("events stuck", "bad")
    else:
        state = badge(
            state_of(row), "good" if row["ready"] else "bad" if row["trouble"] else "plain"
        )
    return tags.span(state, [" ", badge("paused", "warn")] if row["paused"] else "")


def concerns(row: Json) -> list[str]:
    """What a person should see to, worst first. Some of it may quote a service."""
    quota, inbound = row["write_quota"], row["inbound"] or {}
    found = [
        row["trouble"] and row["trouble"]["message"],
        row["problem"] and row["problem"]["message"],
        row["delivery"] and f"Delivery is {stall_of(row['delivery'])}",
        inbound.get("problem"),
        row.get("needs_reload") and NEEDS_RELOAD,
        quota and quota["used"] >= quota["limit"] and "It has used all its write quota.",
        *(
            f"It has used all its budget of {worded(key).lower()}."
            for key, usage in (row.get("budgets") or {}).items()
            if usage["used"] and not usage["left"]
        ),
        inbound.get("set_aside") and f"It has {counted(inbound['set_aside'], 'event')} set aside.",
    ]
    return [each for each in found if each]


def explained(concerns: list[str]) -> Flattenable:
    first, *rest = concerns
    return [tags.p(theirs(first)), [tags.p(theirs(each), class_="faint") for each in rest]]
