"""Running one command: its output, its errors and its exit code."""

import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from at_mcp.errors import CallError, SetupError
from at_mcp.util.escaping import defuse

if TYPE_CHECKING:
    from at_mcp.cli.declaration import Report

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
    from at_mcp.cli.commands import Mistake, parse
    from at_mcp.cli.declaration import Report

    try:
        options = parse(arguments, program)
    except Mistake as mistake:
        if "--json" in arguments:
            _print_json(Report({}, "", mistake.message, cause="invalid_arguments"))
        raise
    try:
        report = options.command.run(options)
    except SetupError as error:
        report = Report({}, "", str(error), cause=error.code)
    except CallError as error:
        report = Report({}, "", str(error), error.code.name)
    if report is None:
        return 0
    if options.json:
        _print_json(report)
    elif report.text:
        encoding = sys.stdout.encoding
        print(defuse(report.text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    if report.problem:
        print(f"{program}: {defuse(report.problem)}", file=sys.stderr)
    return 1 if report.problem else 0


def _print_json(report: "Report") -> None:
    data = {"ok": not report.problem, **report.data}
    if report.problem:
        code = report.cause or report.code
        data |= {"error": report.code, "code": code, "message": report.problem}
    print(json.dumps(data, indent=2), flush=True)
