"""The command that reverses what an account's grants wrote."""

import sys
from argparse import Namespace
from collections import Counter
from functools import partial

from at_mcp.admin import Backend
from at_mcp.cli.declaration import (
    NAME,
    Report,
    command,
    option,
    past_time,
    settings_for,
    table,
    with_backend,
)
from at_mcp.protocol.syntax import Json, format_time
from at_mcp.settings import whole_number
from at_mcp.util.escaping import excerpt

_LONGEST_WAIT_SECONDS = 60
_COUNTED = {
    "planned": "to undo",
    "done": "undone",
    "left": "left alone",
    "impossible": "cannot be undone",
    "failed": "failed",
}


@command(
    NAME,
    option("id", metavar="ID", nargs="?", type=whole_number(1), help="as `activity` lists it"),
    option("--since", metavar="TIME", type=past_time, help="everything from a time, or an age: 2h"),
    option(
        "--grant", metavar="G", type=str, help="with --since: only this grant's, by id or label"
    ),
    option("--yes", action="store_true", help="carry the plan out"),
)
def undo(options: Namespace) -> Report:
    """
    Show how an account's writes would be reversed, and with --yes reverse them.

    What has changed since is left alone. It is safe to interrupt and to repeat.
    """
    answer = with_backend(settings_for(options), partial(_work, options))
    counts = Counter(step["state"] for step in answer["steps"])
    rows = [
        (
            *(step[name] for name in ("id", "tool", "state", "action", "subject")),
            step["reason"] or (step["text"] and excerpt(step["text"], 60)),
        )
        for step in answer["steps"]
    ]
    lines = [table(("ID", "TOOL", "STATE", "STEP", "SUBJECT", "NOTE"), rows, "Nothing to undo.")]
    if told := [f"{counts[state]} {words}" for state, words in _COUNTED.items() if counts[state]]:
        lines.append(f"{', '.join(told)}.")
    if counts["planned"] and not options.yes:
        lines.append("Nothing was changed. To carry this out, add --yes.")
    problem = None
    if answer["problem"]:
        wait = answer["retry_after"] and f" in {answer['retry_after']:.0f} seconds"
        problem = f"{answer['problem']} To go on, run the same command again{wait or ''}."
    elif counts["failed"]:
        problem = "Some steps failed. Running the same command again tries only what is left."
    return Report(answer, "\n".join(lines), problem)


async def _work(options: Namespace, backend: Backend) -> Json:
    # Imported here, so that the commands that need only files start without Twisted.
    from twisted.internet import reactor
    from twisted.internet.task import deferLater

    asked = {name: getattr(options, name) for name in ("name", "id", "grant")}
    # An age is fixed here, so that every round of a long undo means the same time.
    asked["since"] = None if options.since is None else format_time(options.since)
    answer = await backend.ask("undo", **asked)
    steps = {step["step"]: step for step in answer["steps"]}
    while options.yes and answer["plan"]:
        before = answer["remaining"]
        answer = await backend.ask("undo", **asked, confirmed=answer["plan"])
        steps |= {step["step"]: step for step in answer["steps"]}
        wait = answer["retry_after"] or 0
        progressed = answer["remaining"] < before
        if answer["problem"] and not (progressed and 0 < wait <= _LONGEST_WAIT_SECONDS):
            break
        if answer["remaining"]:
            waiting = f" Waiting {wait:.0f} seconds for the service." if wait else ""
            print(f"{answer['remaining']} steps to go.{waiting}", file=sys.stderr)
            await deferLater(reactor, wait)
    return answer | {"steps": list(steps.values())}
