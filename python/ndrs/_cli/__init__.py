"""The `ndrs` command."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import ndrs

from . import convert, inspect, signals
from .text import Refusal, printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ndrs", description="Inspects and converts tensor files.")
    parser.add_argument("--version", action="version", version=f"ndrs {ndrs.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    own = commands.add_parser("inspect", help="list the tensors of a file or a model folder")
    own.add_argument("path", type=Path)
    own.add_argument(
        "--stats", action="store_true", help="add range, mean, and counts of NaN and infinity"
    )
    own.add_argument("--json", action="store_true", help="print JSON")
    own.set_defaults(run=lambda given: inspect.show(given.path, given.stats, given.json))

    own = commands.add_parser("convert", help="change the dtype of a checkpoint, or quantise it")
    own.add_argument("source", type=Path, help="a model folder or a tensor file")
    own.add_argument("target", type=Path, help="a folder for a folder, or else a .safetensors file")
    goal = own.add_mutually_exclusive_group(required=True)
    goal.add_argument(
        "--dtype", type=str.lower, choices=["float16", "bfloat16", "float32", "float64"]
    )
    goal.add_argument("--quantize", type=str.lower, choices=["int8", "int4", "fp8"])
    for flag, what in [("include", "convert only"), ("exclude", "leave alone")]:
        text = f"{what} the tensors whose names hold this, with * and ? as wildcards; repeatable"
        own.add_argument(f"--{flag}", metavar="PATTERN", action="append", default=[], help=text)
    own.add_argument("--force", "--overwrite", action="store_true", help="replace the target")
    own.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="spread the shards over a Dask cluster with shared storage",
    )
    own.set_defaults(run=convert.run)

    own = commands.add_parser("run", help="apply a YAML pipeline to a file")
    own.add_argument("graph", type=Path)
    own.add_argument("input", type=Path, help="one tensor, or one named for each input port")
    own.add_argument("output", type=Path, help=".npy, .npz or .safetensors")
    own.add_argument("--force", "--overwrite", action="store_true", help="replace the output")
    own.set_defaults(run=_run_pipeline)

    own = commands.add_parser("info", help="show the version, instruction set, threads and GPUs")
    own.set_defaults(run=_info)
    return parser


def _run_pipeline(given: argparse.Namespace) -> None:
    pipeline = ndrs.Pipeline.from_file(given.graph)
    if os.path.lexists(given.output) and not given.force:
        raise Refusal(f"{given.output} exists; pass --force to replace it")
    if not pipeline.outputs:
        raise Refusal(f"{given.graph} has no output_ports")
    inputs = ndrs.load(given.input)
    if isinstance(inputs, dict) and len(inputs) == len(pipeline.inputs) == 1:
        [inputs] = inputs.values()
    elif isinstance(inputs, dict):
        inputs = {port: inputs[port] for port in pipeline.inputs if port in inputs} or inputs
    result = pipeline(inputs)
    if not isinstance(result, dict) and given.output.suffix.lower() != ".npy":
        result = {pipeline.outputs[0]: result}
    ndrs.save(given.output, result)


def _info(_: argparse.Namespace) -> None:
    try:
        ndrs.ones(1, device="cuda")
        gpus = ", ".join(ndrs.cuda.device_name(n) for n in range(ndrs.cuda.device_count()))
    except RuntimeError as error:
        gpus = f"not available ({error})"
    print(f"version          {ndrs.__version__}")
    print(f"instruction set  {ndrs.get_isa()} (has {', '.join(ndrs.available_isas())})")
    print(f"threads          {ndrs.get_num_threads()}")
    print(f"CUDA             {gpus}")


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    try:
        with signals.raising():
            given.run(given)
            sys.stdout.flush()
    except KeyboardInterrupt as stop:
        print("ndrs: stopped", file=sys.stderr)
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print(f"ndrs: {printable(str(error) or type(error).__name__)}", file=sys.stderr)
        return 1
    return 0
