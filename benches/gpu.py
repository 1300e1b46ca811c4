"""Races ndrs on a GPU against PyTorch, torch.compile, CuPy and jax.jit.

It needs only those and the installed wheel. Checking the values and compiling the peers take most
of the time, so several processes do that first. The races then have the GPU to themselves.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import jax
import ndrs
import torch

from . import report
from .cases import Sizes
from .contenders import Result, check, own_call, peer_calls
from .gpu_cases import GPU_CASES, LARGE, TINY
from .race import ROUNDS, once, race

CASES = {case.name: case for case in GPU_CASES}
# About what the largest case takes of a GPU's memory, with every library's copy of the data.
BYTES_PER_JOB = 10 << 30


@dataclass(frozen=True)
class Setting:
    sizes: Sizes
    peers_device: str
    rounds: int


FULL = Setting(LARGE, "cuda", ROUNDS)
DRY_RUN = Setting(TINY, "cpu", rounds=1)


def wait(last_result: object) -> None:
    """Every library shares the device's primary context. JAX alone may not have queued its work."""
    jax.block_until_ready(last_result)
    ndrs.cuda.synchronize()


def release_memory() -> None:
    ndrs.empty_cache()
    torch.cuda.empty_cache()


def rehearse(name: str, setting: Setting) -> None:
    """Checks ndrs's values, and leaves torch.compile's kernels in its cache on the disk."""
    case = CASES[name]
    data = case.data(setting.sizes)
    result = own_call(case, data, "cuda")()
    check(case, data, result)
    for call in peer_calls(case, data, setting.peers_device, result).values():
        wait(call())
    release_memory()


def measure(name: str, setting: Setting) -> Result:
    case = CASES[name]
    data = case.data(setting.sizes)
    mine = own_call(case, data, "cuda")
    release_memory()
    first_call = once(mine, 1, wait)
    contenders = {"ndrs": mine, **peer_calls(case, data, setting.peers_device, mine())}
    return Result(name, case.target, race(contenders, wait, setting.rounds), first_call)


def job_count(setting: Setting) -> int:
    cores = os.cpu_count() or 1
    if setting.peers_device == "cpu":
        return cores
    memory = torch.cuda.get_device_properties(0).total_memory
    return max(1, min(cores, memory // BYTES_PER_JOB))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.gpu", description=__doc__)
    parser.add_argument("cases", nargs="*", help="the cases to run; by default, all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the table in the docs")
    mode.add_argument(
        "--dry-run",
        action="store_true",
        help="try the benchmark itself, on tiny data, with the peers on the CPU and uncompiled",
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    names = options.cases or list(CASES)
    setting = DRY_RUN if options.dry_run else FULL
    if options.dry_run:
        os.environ["TORCHDYNAMO_DISABLE"] = "1"

    # CUDA does not work in a forked process.
    with ProcessPoolExecutor(job_count(setting), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(rehearse, names, [setting] * len(names)))

    results = []
    # With an empty cache, each first call includes its compilation.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NDRS_KERNEL_CACHE"] = cache
        for name in names:
            results.append(measure(name, setting))
            print(f"{name}: {results[-1].ratio:.2f}× {results[-1].best_peer}", file=sys.stderr)
    text = report.table(results, "cuda", summarise=True)
    print(text)
    if options.write:
        report.publish("cuda", text)


if __name__ == "__main__":
    main()
