"""Summarises the values of a tensor in a file, a piece at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from ._fusion import fuse
from ._native import Tensor, _Reader, _TensorInfo, asarray, float64, isfinite, isinf, isnan, where
from ._pieces import read_pieces


@dataclass
class Stats:
    """The range and the mean of the finite values, and how many are not. None does not apply."""

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    nan: int | None = None
    inf: int | None = None


class _PieceStats(NamedTuple):
    low: Tensor
    high: Tensor
    # The mean, with 0 for each value that is not finite.
    mean: Tensor
    nan: Tensor
    inf: Tensor


@fuse
def _summarise(piece: Tensor) -> _PieceStats:
    wide = piece.astype(float64)
    if piece.dtype.kind != "f":
        return _PieceStats(piece.min(), piece.max(), wide.mean(), asarray(0), asarray(0))
    finite = isfinite(piece)
    return _PieceStats(
        low=where(finite, wide, math.inf).min(),
        high=where(finite, wide, -math.inf).max(),
        mean=where(finite, wide, 0).mean(),
        nan=isnan(piece).sum(),
        inf=isinf(piece).sum(),
    )


def read_stats(reader: _Reader, info: _TensorInfo) -> Stats:
    is_complex_or_record = info.dtype.kind in "cV"
    if is_complex_or_record or info.opaque:
        return Stats()
    total = math.prod(info.shape)
    low = math.inf
    high = -math.inf
    # A float could not hold every sum.
    finite_sum = Fraction(0)
    nan_count = 0
    inf_count = 0
    for piece in read_pieces(reader, info):
        summary = _summarise(piece)
        low = min(low, summary.low.item())
        high = max(high, summary.high.item())
        finite_sum += Fraction(summary.mean.item()) * piece.size
        nan_count += summary.nan.item()
        inf_count += summary.inf.item()

    finite_count = total - nan_count - inf_count
    if finite_count == 0:
        return Stats(nan=nan_count, inf=inf_count)
    # Rounding can take the mean just outside the range.
    mean = float(min(max(finite_sum / finite_count, Fraction(low)), Fraction(high)))
    return Stats(min=low, max=high, mean=mean, nan=nan_count, inf=inf_count)
