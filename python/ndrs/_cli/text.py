"""What the command prints."""

from __future__ import annotations

import sys
from collections.abc import Sequence


class Refusal(Exception):
    """Why a command will not do as it was asked."""


def printable(text: str) -> str:
    """One line that a terminal shows as it is, whatever a file or a tensor is called."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "ascii"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def size(count: float) -> str:
    for unit in ["B", "kB", "MB", "GB"]:
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def table(rows: Sequence[Sequence[str]], left: int) -> str:
    """Columns in line: the first `left` to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 100) for column in zip(*cells, strict=True)]
    pad = [str.ljust if at < left else str.rjust for at in range(len(widths))]
    return "\n".join(
        "  ".join(p(cell, w) for p, cell, w in zip(pad, row, widths, strict=True)).rstrip()
        for row in cells
    )
