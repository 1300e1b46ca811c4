"""`ndrs inspect`."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import ndrs

from .._native import Tensor, _Reader, _TensorInfo
from .._pieces import pieces
from .text import printable, size, table

_STATS = ["min", "max", "mean", "nan", "inf"]


@ndrs.fuse
def _summarise(x: Tensor, total: int) -> tuple[Tensor, ...]:
    wide = x.astype(ndrs.float64)
    if x.dtype.kind != "f":
        return x.min(), x.max(), (wide / total).sum(), ndrs.asarray(0), ndrs.asarray(0)
    finite = ndrs.isfinite(x)
    low, high = ndrs.where(finite, wide, ndrs.inf).min(), ndrs.where(finite, wide, -ndrs.inf).max()
    # Dividing first keeps the sum finite.
    share = ndrs.where(finite, wide / total, 0).sum()
    return low, high, share, ndrs.isnan(x).sum(), ndrs.isinf(x).sum()


def _stats(reader: _Reader, listed: _TensorInfo) -> dict[str, Any]:
    """The range and the mean of the finite values, and how many are not."""
    stats, total = dict.fromkeys(_STATS), math.prod(listed.shape)
    if listed.dtype.kind in "cV":
        return stats
    parts = [[one.item() for one in _summarise(x, total)] for x in pieces(reader, listed)]
    lows, highs, shares, nans, infs = zip(*parts, strict=True) if parts else [()] * 5
    stats |= {"nan": sum(nans), "inf": sum(infs)}
    if finite := total - sum(nans) - sum(infs):
        low, high = min(lows), max(highs)
        stats |= {
            "min": low,
            "max": high,
            "mean": float(min(max(sum(shares) * (total / finite), low), high)),
        }
    return stats


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def show(path: Path, stats: bool, as_json: bool) -> None:
    reader = _Reader(path)
    tensors: list[dict[str, Any]] = [
        {
            "name": one.name,
            "dtype": one.format or one.dtype.name,
            "quantized": bool(one.format),
            "shape": one.shape,
            "bytes": one.nbytes,
        }
        | (_stats(reader, one) if stats else {})
        for one in reader.list()
    ]
    elements, total = (
        sum(math.prod(one["shape"]) for one in tensors),
        sum(one["bytes"] for one in tensors),
    )
    if as_json:
        print(
            json.dumps(
                {
                    "tensors": tensors,
                    "elements": elements,
                    "bytes": total,
                    "metadata": reader.metadata,
                },
                indent=2,
            )
        )
        return
    extra = _STATS if stats else []
    rows = [
        [
            one["name"] or path.name,
            one["dtype"] + " quantised" * one["quantized"],
            str(tuple(one["shape"])),
            size(one["bytes"]),
            *(_cell(one[key]) for key in extra),
        ]
        for one in tensors
    ]
    print(table([["name", "dtype", "shape", "size", *extra], *rows], left=3))
    print(f"{len(tensors)} tensor{'s' * (len(tensors) != 1)}, {elements:,} elements, {size(total)}")
    for key, value in reader.metadata.items():
        print(printable(f"metadata {key}: {value[:200]}"))
    if reader.undecoded:
        print(printable(f"Quantised weights are shown as stored: {reader.undecoded}."))
