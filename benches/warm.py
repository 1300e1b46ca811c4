"""Races the operations of cases.py again, against peers whose allocator keeps its pages."""

from __future__ import annotations

import argparse
import statistics

import ndrs
import torch

from . import contenders, report
from .cases import CASES
from .environment import WARM_ALLOCATOR, restart_with

MEAN_TARGET = 1.4
FLOOR = 0.95
MATMUL_FLOOR = 0.9


def cells(result: contenders.Result) -> list[str]:
    floor = MATMUL_FLOOR if result.name == "matmul" else FLOOR
    return [
        result.name,
        report.milliseconds(result.seconds["ndrs"]),
        result.best_peer,
        report.milliseconds(result.seconds[result.best_peer]),
        f"{result.ratio:.2f}×" + " (missed)" * (result.ratio < floor),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.warm", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    restart_with(WARM_ALLOCATOR)
    torch.set_num_threads(ndrs.get_num_threads())
    results = [contenders.run(case) for case in CASES]
    head = ["Case", "ndrs", "Best peer", "Its time", "Ratio"]
    table = report.markdown(head, [cells(result) for result in results])
    mean = statistics.geometric_mean(result.ratio for result in results)
    summary = f"Geometric mean: {mean:.2f}× the best peer" + " (missed)" * (mean < MEAN_TARGET)
    text = f"{report.setting('cpu')}\n\n{table}\n\n{summary}."
    print(text)
    if options.write:
        report.publish("warm", text)


if __name__ == "__main__":
    main()
