"""Times ndrs's ops in turn with PyTorch's, whose threads compete for the same cores."""

from __future__ import annotations

import argparse

import ndrs
import torch

from . import report
from .environment import WARM_ALLOCATOR, restart_with
from .race import race

SIZES = [100_003, 400_009, 1_500_007, 6_000_011]
# The most that the two ops in turn should take, over the sum of their times alone.
TARGET = 1.2


def measure(size: int) -> list[str]:
    theirs = torch.rand(size)
    ours = ndrs.asarray(theirs, copy=True)
    seconds = race(
        {
            "ndrs": lambda: ndrs.tanh(ours),
            "torch": lambda: torch.exp(theirs),
            "both": lambda: (ndrs.tanh(ours), torch.exp(theirs)),
        }
    )
    ratio = seconds["both"] / (seconds["ndrs"] + seconds["torch"])
    cells = [report.milliseconds(time) for time in seconds.values()]
    return [f"{size:,}", *cells, f"{ratio:.2f}×" + " (missed)" * (ratio > TARGET)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.beside", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    restart_with(WARM_ALLOCATOR)
    torch.set_num_threads(ndrs.get_num_threads())
    head = ["Elements", "ndrs alone", "PyTorch alone", "In turn", "Over their sum"]
    text = f"{report.machine()}.\n\n{report.markdown(head, [measure(size) for size in SIZES])}"
    print(text)
    if options.write:
        report.publish("beside", text)


if __name__ == "__main__":
    main()
