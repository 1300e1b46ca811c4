"""Chooses the factor of each column from a sample of its weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._fusion import fuse
from ..._native import (
    Tensor,
    _Reader,
    _TensorInfo,
    float32,
    isnan,
    maximum,
    sort,
    sqrt,
    square,
    where,
)
from ..edits import Edit, apply_edits

# The sample is this many runs of rows, evenly spread. More rows gain under 1% of the loss.
_RUNS = 16
_ROWS_IN_A_RUN = 32
# The limits of a factor, relative to that of the median column.
_LEAST_FACTOR = 0.5
_GREATEST_FACTOR = 8.0
# Less than the square root of any float32 but zero.
_TINY = 1e-30


def column_roots(reader: _Reader, info: _TensorInfo, edits: Sequence[Edit], rows: range) -> Tensor:
    """The mean square root of each column's magnitudes, where that of each row counts as 1.

    Roots find a column's typical size. Squares would be ruled by its few outliers, and the columns
    that matter most are small but for those.
    """
    sums = [_sum_relative_roots(run) for run in _sample(reader, info, edits, rows)]
    return sum(sums[1:], sums[0]) / min(len(rows), _RUNS * _ROWS_IN_A_RUN)


def choose_factors(roots: Tensor) -> Tensor:
    """The factors that give columns one size, from their `column_roots`.

    The least is 1, so that no activation grows, and none can newly overflow float16.
    """
    median = sort(roots)[len(roots) // 2]
    factors = square(median / roots).clip(_LEAST_FACTOR, _GREATEST_FACTOR)
    # Columns of zeros may give NaN. So do weights that are not finite, which are refused later.
    factors = where(isnan(factors), 1, factors)
    return factors / factors.min()


@fuse
def _sum_relative_roots(rows: Tensor) -> Tensor:
    roots = sqrt(abs(rows.astype(float32, copy=False)))
    return (roots / maximum(roots.mean(axis=1, keepdims=True), _TINY)).sum(axis=0)


def _sample(
    reader: _Reader, info: _TensorInfo, edits: Sequence[Edit], rows: range
) -> Iterator[Tensor]:
    """Runs of some of a matrix's `rows`, after its edits."""
    columns = info.shape[1]
    whole = None if info.seekable else reader.read(info.position)
    for run in _runs(rows):
        if whole is None:
            values = reader.read(info.position, (run.start * columns, run.stop * columns))
        else:
            values = whole[run.start : run.stop]
        yield apply_edits(values.reshape(-1, columns), edits, run.start)


def _runs(rows: range) -> list[range]:
    if len(rows) <= _RUNS * _ROWS_IN_A_RUN:
        starts = list(range(0, len(rows), _ROWS_IN_A_RUN))
    else:
        # The steps are seldom whole heads, so the runs fall on different parts of those.
        last_start = len(rows) - _ROWS_IN_A_RUN
        starts = [last_start * run // (_RUNS - 1) for run in range(_RUNS)]
    return [rows[start : start + _ROWS_IN_A_RUN] for start in starts]
