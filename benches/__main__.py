"""Races ndrs against NumPy, PyTorch, torch.compile and jax.jit."""

from __future__ import annotations

import argparse
import subprocess
import sys
from functools import partial

import ndrs
import torch

from . import contenders, report
from .cases import CASES
from .jobs import JOBS

# These set up their libraries as those load, or fork workers, so each needs a process of its own.
OWN_PROCESS = ["warm", "normalise", "photos", "beside"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("cases", nargs="*", help="the cases to run; by default, all")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    races = {case.name: partial(contenders.run, case) for case in CASES}
    if unknown := set(options.cases) - races.keys() - JOBS.keys() - set(OWN_PROCESS):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    torch.set_num_threads(ndrs.get_num_threads())
    for section, group in [("cpu", races), ("jobs", JOBS)]:
        results = []
        for name, run in group.items():
            if not options.cases or name in options.cases:
                results.append(run())
                print(f"{name}: {results[-1].ratio:.2f}× {results[-1].best_peer}", file=sys.stderr)
        if results:
            text = report.table(results, "cpu", summarise=section != "jobs")
            print(text, end="\n\n")
            if options.write:
                report.publish(section, text)
            if options.write and section != "jobs":
                report.chart(results, section)
    for name in OWN_PROCESS:
        if not options.cases or name in options.cases:
            command = [sys.executable, "-m", f"benches.{name}"]
            subprocess.run([*command, "--write"] if options.write else command, check=True)


main()
