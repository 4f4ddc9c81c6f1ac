"""What a command reads from standard input, and how it lays out a table."""

import sys
from collections.abc import Sequence


def standard_input() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace") if sys.stdin else ""


def table(headings: Sequence[str], rows: Sequence[Sequence[object]], empty: str = "") -> str:
    if not rows:
        return empty
    cells = [list(headings)] + [
        ["-" if cell is None else " ".join(str(cell).split()) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
