"""What the command prints."""

from __future__ import annotations

import sys
from collections.abc import Sequence

# A longer cell sticks out, and does not widen its column.
_MAX_COLUMN_WIDTH = 100


def printable(text: str) -> str:
    """One line that a terminal shows as it is, whatever a file or a tensor is called."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "ascii"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def format_size(count: float) -> str:
    for unit in ["B", "kB", "MB", "GB"]:
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def format_table(rows: Sequence[Sequence[str]], left_aligned: int) -> str:
    """Columns in line: the first `left_aligned` to the left, and the rest to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            cell.ljust(widths[column]) if column < left_aligned else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
