"""
Trouble: a connected account cannot work, or its events are stuck.

This is the one definition. A pause and a disconnect are the operator's choice, and are none.
Its words are all ours, so they may go anywhere; the rest of an account's row has the details.
"""

from at_mcp.protocol.syntax import Json

# So many accounts are named in a report of trouble. The rest are counted.
MOST_NAMED = 20
_OF_EVENTS = {
    "delivery_stalled": "Its events are not being delivered.",
    "outbox_full": "It has no room for more events, so collection is held.",
    "collection_failing": "Its events are not being collected.",
}


def trouble_of(row: Json) -> Json | None:
    """The `code` and `message` of the first thing to mend, given an account's status."""
    if row["disconnected"]:
        return None
    if row["problem"]:
        return {"code": row["problem"]["code"], "message": "It has no working login."}
    if not row["running"]:
        return {"code": "not_running", "message": "It is not running."}
    if not row["ready"]:
        return {"code": "logging_in", "message": "It has not logged in yet."}
    inbound = row["inbound"]
    if row["delivery"] or inbound["delivering"] is False:
        code = "delivery_stalled"
    elif inbound["full"]:
        code = "outbox_full"
    elif inbound["collecting"] is False:
        code = "collection_failing"
    else:
        return None
    return {"code": code, "message": _OF_EVENTS[code]}


def is_sound(row: Json) -> bool:
    """Whether it is known to have none. One that has just started may not have collected yet."""
    return not row["trouble"] and (row["disconnected"] or row["inbound"]["collecting"] is not None)


def listing(troubles: dict[str, Json]) -> str:
    """Accounts' names, each with its trouble's code."""
    named = [f"{name} ({troubles[name]['code']})" for name in sorted(troubles)[:MOST_NAMED]]
    more = len(troubles) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "")
