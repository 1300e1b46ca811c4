"""`ndrs convert`."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from tqdm import tqdm

import ndrs

from .._convert.options import DTYPES, FORMATS
from . import signals
from .text import format_size, printable

# The library's messages put its keywords in backticks, and here they are flags.
_KEYWORD = re.compile(r"`(dtype|quantize|include|exclude|lora|force|scheduler)`")
_SIZE = re.compile(r"(?P<number>\d+(\.\d+)?) ?((?P<prefix>[KMGT])(?P<binary>I)?)?B?")
_WORST_ERRORS_SHOWN = 3


def _size(text: str) -> int:
    """The bytes in a size such as 5GB or 512MiB."""
    size = _SIZE.fullmatch(text.upper())
    if not size:
        raise argparse.ArgumentTypeError(f"expected a size such as 5GB or 512MiB, not {text!r}")
    base = 1024 if size["binary"] else 1000
    power = "KMGT".index(size["prefix"]) + 1 if size["prefix"] else 0
    return round(float(size["number"]) * int(base**power))


def _with_flags(message: str) -> str:
    return _KEYWORD.sub(r"--\1", message).replace("`shard_bytes`", "--shard-size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a model folder, a tensor file, or hf://ORG/NAME")
    parser.add_argument(
        "target",
        type=Path,
        help="a folder or a .gguf file for a folder, or else a .safetensors file",
    )
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--dtype", type=str.lower, choices=DTYPES)
    goal.add_argument("--quantize", type=str.lower, choices=FORMATS)
    for flag, action in [("--include", "convert only"), ("--exclude", "leave alone")]:
        text = f"{action} the tensors whose names hold this, with * and ? as wildcards; repeatable"
        parser.add_argument(flag, metavar="PATTERN", action="append", default=[], help=text)
    parser.add_argument(
        "--lora", metavar="ADAPTER", help="merge the PEFT adapter in this folder into the weights"
    )
    parser.add_argument(
        "--shard-size",
        metavar="SIZE",
        type=_size,
        help="split or merge the weights into files of up to this size, such as 5GB; by default "
        "the source's shards are kept",
    )
    parser.add_argument(
        "--force",
        "--overwrite",
        action="store_true",
        help="replace the target file, or the model in the target folder",
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="spread the shards over a Dask cluster with shared storage",
    )


def run(arguments: argparse.Namespace) -> None:
    with tqdm(unit="B", unit_scale=True, leave=False, disable=not sys.stderr.isatty()) as bar:

        def show_progress(done: int, total: int) -> None:
            with signals.deferred():
                bar.total = total
                bar.update(done - bar.n)

        try:
            report = ndrs.convert(
                arguments.source,
                arguments.target,
                dtype=arguments.dtype,
                quantize=arguments.quantize,
                include=arguments.include,
                exclude=arguments.exclude,
                lora=arguments.lora,
                shard_bytes=arguments.shard_size,
                force=arguments.force,
                scheduler=arguments.scheduler,
                progress=None if bar.disable else show_progress,
            )
        except ndrs.ConvertError as error:
            raise ndrs.ConvertError(_with_flags(str(error))) from None
    for line in _report_lines(report, arguments.target):
        print(printable(line))


def _report_lines(report: ndrs.ConvertReport, target: Path) -> list[str]:
    contents = f"{len(report.tensors)} tensors"
    if report.quantized:
        contents += f", {len(report.quantized)} of them quantised"
    sizes = f"{format_size(report.source_bytes)} -> {format_size(report.target_bytes)}"
    ratio = report.target_bytes / max(report.source_bytes, 1)
    lines = [f"Wrote {target}: {contents}, {sizes} ({ratio:.0%}).", *report.notes]
    lines.append("Worst relative RMS errors:" if report.errors else "No value changed.")
    for name, error in list(report.errors.items())[:_WORST_ERRORS_SHOWN]:
        lines.append(f"  {error:7.2%}  {name}")
    return lines
