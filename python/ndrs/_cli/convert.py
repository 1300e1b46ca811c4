"""`ndrs convert`."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from tqdm import tqdm

import ndrs

from .._convert.options import DTYPES, FOLDER_FORMATS, FORMATS, GGUF_FORMATS
from . import signals
from .text import format_size, printable

SUMMARY = "convert, quantise or merge a model's weights"
DESCRIPTION = """\
Changes the dtype of a model's weights, quantises them, merges an adapter into
them, or changes their file format. The source is never modified, and the
target appears only once it is complete. The command then prints the sizes and
the tensors that lost the most accuracy."""
EXAMPLES = """\
examples:
  Halve a float32 model:
    ndrs convert model/ model-bf16/ --dtype bfloat16
  Quantise a model for vLLM or transformers:
    ndrs convert model/ model-int4/ --quantize int4
  Merge an adapter, and write a file for llama.cpp:
    ndrs convert model/ tuned.gguf --lora adapter/ --quantize q8_0
  Turn a PyTorch file into a .safetensors file:
    ndrs convert pytorch_model.bin model.safetensors"""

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
    parser.add_argument(
        "source",
        help="a model folder, a diffusers pipeline, a tensor file, or hf://ORG/NAME to download a "
        "model from Hugging Face (which needs the hub extra)",
    )
    parser.add_argument(
        "target",
        type=Path,
        help="what to write: a folder or a .gguf file if the source is a folder, and a "
        ".safetensors file if the source is a file",
    )
    _add_goals(parser)
    parser.add_argument(
        "--include",
        metavar="PATTERN",
        action="append",
        default=[],
        help="convert only the tensors whose names contain PATTERN, as in --include mlp. The "
        "others keep their dtype. * and ? are wildcards, and the option may be repeated. With "
        "--quantize, it names the Linear layers of a model that ndrs does not know. (default: "
        "every tensor that --dtype or --quantize applies to)",
    )
    parser.add_argument(
        "--exclude",
        metavar="PATTERN",
        action="append",
        default=[],
        help="keep the dtype of the tensors whose names contain PATTERN, as in --exclude "
        "'layers.0.*proj'. It may be repeated, and it overrides --include. --exclude norm turns "
        "off the rescaling that comes before quantising to fewer than 8 bits, so that adapters "
        "for the original model still fit the result. (default: none)",
    )
    parser.add_argument(
        "--lora",
        metavar="ADAPTER",
        help="first merge a PEFT LoRA adapter into the weights. ADAPTER is its folder, or "
        "hf://ORG/NAME. (default: none)",
    )
    parser.add_argument(
        "--shard-size",
        metavar="SIZE",
        type=_size,
        help="split or merge a folder's weights into files of at most SIZE, such as 5GB or 512MiB. "
        "A larger tensor gets a file of its own. (default: keep the source's shards)",
    )
    parser.add_argument(
        "--force",
        "--overwrite",
        action="store_true",
        help="replace the target file, or the model in the target folder. The folder's other "
        "files, such as a README, stay. (default: refuse a target that exists, unless it is an "
        "empty folder)",
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="convert the shards on the Dask cluster at ADDRESS, such as tcp://HOST:8786. Every "
        "worker must see the source and the target at the same paths. It needs the dask extra, "
        "and cannot write a .gguf file. (default: convert on this machine)",
    )


def _add_goals(parser: argparse.ArgumentParser) -> None:
    """Adds the two options that say what becomes of the weights, of which only one may be given."""
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument(
        "--dtype",
        metavar="DTYPE",
        type=str.lower,
        choices=DTYPES,
        help=f"store floating-point tensors as DTYPE: {', '.join(DTYPES)}. Quantised weights are "
        "decoded to it. Integer tensors, and those that the model needs in float32, keep their "
        "dtype. (default: every tensor keeps its dtype)",
    )
    goal.add_argument(
        "--quantize",
        metavar="FORMAT",
        type=str.lower,
        choices=FORMATS,
        help=f"quantise the weights. For a folder, FORMAT is one of {', '.join(FOLDER_FORMATS)}, "
        "which transformers and vLLM load, and only Linear layers are quantised. For a .gguf file, "
        f"it is one of {', '.join(GGUF_FORMATS)}, from the largest and most accurate to the "
        "smallest. No calibration data is needed. (default: do not quantise)",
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
