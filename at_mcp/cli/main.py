"""Running one command: its output, its errors and its exit code."""

import json
import os
import sys
from collections.abc import Sequence

from at_mcp.errors import CallError, SetupError
from at_mcp.util.escaping import defuse

INTERRUPTED = 130


def main() -> None:
    sys.exit(execute(sys.argv[1:], "at-mcp"))


def accounts_main() -> None:
    sys.exit(min(execute(["--json", *sys.argv[1:]], "at_mcp-accounts"), 1))


def execute(arguments: Sequence[str], program: str) -> int:
    """The exit code: 0 for done, 1 for failed, 2 for a mistake in the arguments."""
    try:
        return _execute(arguments, program)
    except SystemExit as ended:
        return int(ended.code or 0)
    except KeyboardInterrupt:
        print(f"{program}: Interrupted. What had started may have been done.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python would flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _execute(arguments: Sequence[str], program: str) -> int:
    # Imported here, so that Ctrl-C while they load is an interruption like any other.
    from at_mcp.cli.commands import parse
    from at_mcp.cli.declaration import Report

    options = parse(arguments, program)
    try:
        report = options.command.run(options)
    except SetupError as error:
        report = Report({}, "", str(error))
    except CallError as error:
        report = Report({}, "", str(error), error.code.name)
    if report is None:
        return 0
    if options.json:
        failure = {"error": report.code, "message": report.problem} if report.problem else {}
        data = {"ok": not report.problem, **report.data, **failure}
        print(json.dumps(data, indent=2), flush=True)
    elif report.text:
        encoding = sys.stdout.encoding
        print(defuse(report.text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    if report.problem:
        print(f"{program}: {defuse(report.problem)}", file=sys.stderr)
    return 1 if report.problem else 0
