"""Summarises the values of a tensor in a file, a piece at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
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
    # The piece's sum over the size of the whole tensor. Dividing first keeps the sum finite.
    share_of_mean: Tensor
    nan: Tensor
    inf: Tensor


@fuse
def _summarise(piece: Tensor, total: int) -> _PieceStats:
    wide = piece.astype(float64)
    if piece.dtype.kind != "f":
        return _PieceStats(piece.min(), piece.max(), (wide / total).sum(), asarray(0), asarray(0))
    finite = isfinite(piece)
    return _PieceStats(
        low=where(finite, wide, math.inf).min(),
        high=where(finite, wide, -math.inf).max(),
        share_of_mean=where(finite, wide / total, 0).sum(),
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
    mean = 0.0
    nan_count = 0
    inf_count = 0
    for piece in read_pieces(reader, info):
        summary = _summarise(piece, total)
        low = min(low, summary.low.item())
        high = max(high, summary.high.item())
        mean += summary.share_of_mean.item()
        nan_count += summary.nan.item()
        inf_count += summary.inf.item()

    finite_count = total - nan_count - inf_count
    if finite_count == 0:
        return Stats(nan=nan_count, inf=inf_count)
    mean *= total / finite_count
    # Rounding can take the mean just outside the range, or to infinity.
    mean = float(min(max(mean, low), high))
    return Stats(min=low, max=high, mean=mean, nan=nan_count, inf=inf_count)
