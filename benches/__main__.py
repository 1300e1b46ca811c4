"""Races ndrs against NumPy or CuPy, PyTorch, torch.compile and jax.jit."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import ndrs
import torch

from . import contenders, report
from .cases import CASES, CPU, GPU

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("cases", nargs="*", help="the cases to run; by default, all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    if unknown := set(options.cases) - {case.name for case in CASES}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    torch.set_num_threads(ndrs.get_num_threads())
    results = []
    for case in CASES:
        if not options.cases or case.name in options.cases:
            results.append(
                contenders.run(case, GPU if options.device == "cuda" else CPU, options.device)
            )
            print(f"{case.name}: {results[-1].ratio:.2f}× {results[-1].best_peer}", file=sys.stderr)
    text = report.table(results, options.device)
    print(text)
    if options.write:
        report.publish(PAGE, options.device, text)


main()
