"""Races every public function against its best peer, at a small size and a large one."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import ndrs
import numpy as np
import torch

from .. import report
from ..environment import AVX2_CAP, WARM_ALLOCATOR, restart_with
from . import summary
from .point import Point, check, contenders_for, race
from .summary import Result
from .table import FAMILIES

ROUNDS = 3
# A point that seems to miss its floor is measured again at length, and that figure stands.
ROUNDS_IF_MISSED = 9
# The published runs, and the options of each.
RUNS = {
    "Warm": [],
    "Cold": ["--cold"],
    "Warm, AVX2": ["--avx2"],
    "Warm, other shapes": ["--shapes", "second"],
}


def points(pattern: str) -> Iterator[Point]:
    for family, rows in FAMILIES.items():
        for row in rows:
            for dtype in row.dtypes:
                for size in row.sizes:
                    point = Point(family, row, dtype, size)
                    if re.search(pattern, point.name):
                        yield point


def measure(point: Point, options: argparse.Namespace, folder: Path) -> Result:
    contenders = contenders_for(point, options.shapes, folder, options.without)
    if point.row.is_checked:
        check(point, contenders)
    seconds = race(point, contenders, options.rounds)
    result = Result(point.name, point.family, point.size, seconds, point.row.unequal)
    if result.is_missed and options.rounds == ROUNDS:
        return dataclasses.replace(result, seconds=race(point, contenders, ROUNDS_IF_MISSED))
    return result


def run(options: argparse.Namespace) -> list[Result]:
    restart_with(({} if options.cold else WARM_ALLOCATOR) | (AVX2_CAP if options.avx2 else {}))
    torch.set_num_threads(ndrs.get_num_threads())
    results = []
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
        for point in points(options.pattern):
            results.append(measure(point, options, Path(folder)))
            print(results[-1].line(), flush=True)
    return results


def publish() -> None:
    """Makes each of the published runs in a process of its own."""
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "results.json")
        for title, arguments in RUNS.items():
            command = [sys.executable, "-m", "benches.api", "--json", path, *arguments]
            subprocess.run(command, check=True)
            runs[title] = [Result(**fields) for fields in json.loads(Path(path).read_text())]
    missed = (
        f"The points under their floor in the first run:\n\n{summary.missed_points(runs['Warm'])}"
    )
    report.publish("api", "\n\n".join([report.setting("cpu"), summary.table(runs), missed]))
    summary.chart(runs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.api", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression for the points to run")
    add("--shapes", choices=["first", "second"], default="first")
    add("--avx2", action="store_true", help="cap every library at AVX2")
    add("--cold", action="store_true", help="leave the peers the default allocator")
    add("--without", action="append", default=[], metavar="PEER", help="leave out a peer")
    add("--rounds", type=int, default=ROUNDS, help="the turns that each library takes")
    add("--json", type=Path, metavar="FILE", help="save every time")
    add("--write", action="store_true", help="make all the published runs, and update the docs")
    options = parser.parse_args()
    if options.write:
        publish()
        return
    results = run(options)
    if not results:
        parser.error(f"no point matches {options.pattern!r}")
    print(f"\n{summary.table({'Ratio (points missed)': results})}")
    if options.json:
        options.json.write_text(json.dumps([dataclasses.asdict(result) for result in results]))


if __name__ == "__main__":
    main()
