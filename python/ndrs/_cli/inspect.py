"""`ndrs inspect`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from .._native import _Reader, _TensorInfo
from .._stats import Stats, read_stats
from .text import format_size, format_table, printable

SUMMARY = "list the tensors of a file or a model folder"
DESCRIPTION = """\
Lists the name, dtype, shape and size of each tensor in a file or a model
folder, and then the metadata."""
EXAMPLES = """\
examples:
  List the tensors of a file:
    ndrs inspect model.gguf
  Look for NaN and infinity in a model, from a script:
    ndrs inspect model/ --stats --json"""

_STAT_NAMES = [field.name for field in dataclasses.fields(Stats)]
# A longer value of the metadata is cut to this many characters, except in JSON.
_METADATA_WIDTH = 200
_ELEMENTS_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        help="a model folder, a shard index, or a .safetensors, .gguf, .npy, .npz or PyTorch file",
    )
    parser.add_argument(
        "--stats",
        action="store_true",
        help="also read the values, and show the minimum, maximum and mean of each tensor's finite "
        "ones, and how many are NaN or infinite (default: read only the headers)",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="print JSON, with the metadata in full (default: print a table)",
    )


def run(arguments: argparse.Namespace) -> None:
    reader = _Reader(arguments.path)
    tensors = []
    for info in reader.list():
        tensor = _describe(info)
        if arguments.stats:
            tensor |= dataclasses.asdict(read_stats(reader, info))
        tensors.append(tensor)
    elements = sum(math.prod(tensor["shape"]) for tensor in tensors)
    nbytes = sum(tensor["bytes"] for tensor in tensors)

    if arguments.json:
        listing = {
            "tensors": tensors,
            "elements": elements,
            "bytes": nbytes,
            "metadata": {key: _as_json(value) for key, value in reader.metadata.items()},
        }
        print(json.dumps(listing, indent=2))
        return

    stat_names = _STAT_NAMES if arguments.stats else []
    rows = [["name", "dtype", "shape", "size", *stat_names]]
    for tensor in tensors:
        name = tensor["name"] or arguments.path.name
        dtype = f"{tensor['dtype']} quantised" if tensor["quantized"] else tensor["dtype"]
        stats = [_format_stat(tensor[stat]) for stat in stat_names]
        rows.append(
            [name, dtype, str(tuple(tensor["shape"])), format_size(tensor["bytes"]), *stats]
        )
    print(format_table(rows, left_aligned=3))
    noun = "tensor" if len(tensors) == 1 else "tensors"
    print(f"{len(tensors)} {noun}, {elements:,} elements, {format_size(nbytes)}")
    for key, value in reader.metadata.items():
        print(printable(f"metadata {key}: {_format_value(value)[:_METADATA_WIDTH]}"))
    if reader.undecoded:
        print(printable(f"Quantised weights are shown as stored: {reader.undecoded}."))


def _describe(info: _TensorInfo) -> dict[str, Any]:
    return {
        "name": info.name,
        "dtype": info.format or info.opaque or info.dtype.name,
        "quantized": info.format is not None,
        "shape": info.shape,
        "bytes": info.nbytes,
    }


def _as_json(value: Any) -> Any:
    """A value of the metadata, of the types that JSON has."""
    if isinstance(value, list):
        return [_as_json(element) for element in value]
    if isinstance(value, bytes):
        return list(value)
    if hasattr(value, "tolist"):
        return _as_json(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _format_value(value: Any) -> str:
    """A value of the metadata, with its dtype if it is a number, and its length if an array."""
    if isinstance(value, list) or getattr(value, "ndim", None) == 1:
        shown = [_format_element(element) for element in value[:_ELEMENTS_SHOWN]]
        if len(value) > _ELEMENTS_SHOWN:
            shown.append("...")
        kind = "items" if isinstance(value, list) else value.dtype.name
        return f"{len(value):,} {kind} [{', '.join(shown)}]"
    return f"{value!s} ({value.dtype})" if hasattr(value, "dtype") else str(value)


def _format_element(element: Any) -> str:
    if isinstance(element, str):
        return repr(element)
    return str(element) if getattr(element, "ndim", None) == 0 else _format_value(element)


def _format_stat(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
