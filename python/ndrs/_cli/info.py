"""`ndrs info`."""

from __future__ import annotations

import argparse

import ndrs

SUMMARY = "show the version, instruction set, threads and GPUs"
DESCRIPTION = """\
Shows the version of ndrs, the instruction set and the number of threads that
it uses, and the GPUs. If no GPU can be used, it says what is missing."""


def run(_: argparse.Namespace) -> None:
    print(f"version          {ndrs.__version__}")
    print(f"instruction set  {ndrs.get_isa()} (has {', '.join(ndrs.available_isas())})")
    print(f"threads          {ndrs.get_num_threads()}")
    print(f"CUDA             {_describe_gpus()}")


def _describe_gpus() -> str:
    try:
        # Counting devices gives no reason when there are none, and making a tensor does.
        ndrs.ones(1, device="cuda")
        return ", ".join(ndrs.cuda.device_name(n) for n in range(ndrs.cuda.device_count()))
    except RuntimeError as error:
        return f"not available ({error})"
