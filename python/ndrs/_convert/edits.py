"""Changes to a tensor's values, made a few rows at a time before it is cast or quantised."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

from .._native import Tensor, _Reader, _TensorInfo, float32, result_type
from .._pieces import read_pieces


class Edit(Protocol):
    """A change such as merging an adapter. It must pickle, so that a Dask worker can make it."""

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        """The new values of some rows, which are a matrix of float32 or float64."""


def apply_edits(rows: Tensor, edits: Sequence[Edit], first_row: int) -> Tensor:
    """Some rows of a tensor after its edits. With no edits they keep their dtype."""
    if edits:
        rows = rows.astype(result_type(rows, float32), copy=False)
    for edit in edits:
        rows = edit.apply(rows, first_row)
    return rows


def read_rows(
    reader: _Reader, info: _TensorInfo, edits: Sequence[Edit], *, row_multiple: int = 1
) -> Iterator[Tensor]:
    """A tensor after its edits, as matrices of a multiple of `row_multiple` rows.

    A row is one position on the first axis, and a vector is a single row. With no edits the values
    keep their dtype.
    """
    row_shape = info.shape[1:] if len(info.shape) > 1 else info.shape
    first_row = 0
    lines_in_a_row = math.prod(row_shape[:-1])
    for piece in read_pieces(reader, info, row_multiple=row_multiple * lines_in_a_row):
        rows = piece.reshape(-1, math.prod(row_shape))
        rows = apply_edits(rows, edits, first_row)
        first_row += len(rows)
        yield rows
