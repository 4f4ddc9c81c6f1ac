"""An account's status, in the words that the status page and the status command share."""

from at_mcp.protocol.syntax import Json

NEEDS_RELOAD = "It was added, changed or removed in the accounts file. Run: at-mcp reload"
RESTORED = "It was restored from a backup. Until it is resumed, no grant or webhook is served."


def state_of(row: Json) -> str:
    if row["disconnected"]:
        return "disconnected"
    if row["ready"]:
        return "ready"
    if row["problem"]:
        return str(row["problem"]["code"]).removeprefix("account_").replace("_", " ")
    return "logging in" if row["running"] else "not running"


def events_of(row: Json) -> str:
    inbound = row["inbound"]
    if not inbound or inbound["consumer"] is None:
        return "not collected"
    oldest, stretched = inbound["oldest_seconds"], inbound.get("stretched_interval_seconds")
    parts = [
        f"{inbound['consumer']}: {inbound['pending']} pending",
        oldest is not None and f"oldest {_duration(oldest)}",
        inbound["set_aside"] and f"{inbound['set_aside']} set aside",
        inbound["full"] and "full, so collection is held",
        inbound.get("messages", {}).get("full") and "no room for more messages",
        inbound.get("more_upstream") and "more upstream",
        stretched and f"polled every {_duration(stretched)}, as the host is slow or rate-limited",
    ]
    return ", ".join(part for part in parts if part)


def removed_of(removed: Json) -> str:
    count, name = removed["pending"] + removed["set_aside"], removed["name"]
    who = f"{name} ({removed['did']})" if name else removed["did"]
    return (
        f"{who} was removed, and has {counted(count, 'saved event')}. "
        f"To drop them: at-mcp outbox {removed['did']} --discard"
    )


def stall_of(lane: Json) -> str:
    tries = counted(lane["attempts"], "try", "tries")
    return f"stalled since {moment(lane['since'])} after {tries}: {lane['reason']}"


def stream_of(stream: Json) -> str:
    lag = stream["lag_seconds"]
    parts = [
        "connected" if stream["connected"] else "not connected",
        lag is not None and f"{_duration(lag)} behind",
        stream["skipped"] and f"{counted(stream['skipped'], 'event')} skipped",
        stream["paused_by"] and f"paused for {', '.join(stream['paused_by'])}",
        stream["problem"],
    ]
    return ", ".join(part for part in parts if part)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def _duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"
