"""The log of a process that twistd does not run."""

import sys
from typing import Any

from twisted.logger import (
    FileLogObserver,
    LogEvent,
    LogLevel,
    eventAsText,
    formatTime,
    globalLogBeginner,
)

from at_mcp.quoting import defuse


def begin_logging(least: Any = LogLevel.info) -> None:
    """One line an event, on standard error. Only a terminal gets times: a journal adds its own."""

    def as_line(event: LogEvent) -> str | None:
        level = event.get("log_level", LogLevel.info)
        text = eventAsText(event, includeTimestamp=False, includeSystem=False).strip()
        if level < least or not text:
            return None
        when = f"{formatTime(event['log_time'])} " if sys.stderr.isatty() else ""
        return f"{when}{level.name}: " + defuse(text).replace("\n", "\\n") + "\n"

    globalLogBeginner.beginLoggingTo(
        [FileLogObserver(sys.stderr, as_line)], redirectStandardIO=False
    )
