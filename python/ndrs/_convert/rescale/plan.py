"""Turns a model's folds into edits of its tensors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..._native import (
    Tensor,
    _Reader,
    concat,
    float16,
    float32,
    float64,
    isfinite,
    ones,
    stack,
    where,
)
from .. import names
from ..config import Config
from ..edits import Edit, read_rows
from ..options import DTYPES
from ..shard import Step
from .factors import choose_factors, column_roots
from .folds import Fold, LinearFold, NormFold, Rows, find_folds

# Eight bits lose too little to be worth a model that its adapters no longer fit.
RESCALED_FORMATS = ["int4", "q4_0", "q4_k_m", "q5_k_m", "q6_k"]


@dataclass
class Rescaling:
    """The steps that have gained edits, by name, and notes for the user."""

    steps: dict[str, Step] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _MultiplyColumns:
    factors: Tensor

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        return rows * self.factors


@dataclass(frozen=True, eq=False)
class _DivideRows:
    divisors: Tensor

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        return rows / self.divisors[first_row : first_row + len(rows), None]


@dataclass(frozen=True, eq=False)
class _ReplaceVector:
    values: Tensor

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        return self.values.astype(rows.dtype).reshape(rows.shape)


def plan_rescaling(
    source: Path,
    reader: _Reader,
    config: Config,
    steps: Mapping[str, Step],
    *,
    quantized: Collection[str],
    selected: Collection[str],
) -> Rescaling:
    """Plans each fold whose matrices are all `quantized` and whose vectors are all `selected`.

    Each step's `dtype` must still be that of its values.
    """
    folds = []
    for fold in find_folds(config, {name: step.shape for name, step in steps.items()}):
        may_change = [name in quantized for name in _matrices(fold)]
        may_change += [
            name in selected and steps[name].dtype.name in DTYPES for name in _vectors(fold)
        ]
        if all(may_change):
            folds.append(fold)
    if not folds:
        return Rescaling()
    if (source / names.ADAPTER_CONFIG).exists():
        note = "Did not rescale the weights, so that the folder's adapter still fits them."
        return Rescaling(notes=[note])

    planner = _Planner(reader, steps)
    for fold in folds:
        if isinstance(fold, NormFold):
            planner.add_norm_fold(fold)
        else:
            planner.add_linear_fold(fold)
    note = (
        f"Rescaled {len(planner.edited)} weights and norms against each other, so that less is "
        "lost. An adapter that was trained on the source does not fit the result."
    )
    return Rescaling(planner.edited, [note])


def _matrices(fold: Fold) -> list[str]:
    if isinstance(fold, NormFold):
        return [consumer.name for consumer in fold.consumers]
    return [fold.producer.name, fold.consumer.name]


def _vectors(fold: Fold) -> list[str]:
    """With the norm always among them, excluding the norms keeps every weight's scale."""
    if isinstance(fold, LinearFold) and fold.bias:
        return [fold.norm, fold.bias]
    return [fold.norm]


class _Planner:
    """Gathers edits. Each fold is measured without the others, whose row factors would cancel."""

    def __init__(self, reader: _Reader, steps: Mapping[str, Step]) -> None:
        self.edited: dict[str, Step] = {}
        self._reader = reader
        self._infos = reader.list()
        self._steps = steps

    def add_norm_fold(self, fold: NormFold) -> None:
        # Each projection counts alike: keys and values have fewer rows, but matter no less.
        roots = stack([self._column_roots(consumer) for consumer in fold.consumers])
        wanted = choose_factors(roots.mean(axis=0))

        step = self._steps[fold.norm]
        pieces = read_rows(self._reader, self._infos[step.position], step.edits)
        old_weight = concat(list(pieces)).ravel().astype(float64)
        old_gain = old_weight + fold.offset
        # The factors follow from the rounded weight, so that the rounding changes nothing.
        new_weight = (old_gain / wanted - fold.offset).astype(step.dtype).astype(float64)
        factors = old_gain / (new_weight + fold.offset)
        # A gain that is zero, or that would round to zero, stays as it is.
        is_usable = isfinite(factors) & (factors > 0)
        new_weight = where(is_usable, new_weight, old_weight)
        factors = where(is_usable, factors, 1)

        self._add(fold.norm, _ReplaceVector(new_weight.astype(step.dtype)))
        multiply = _MultiplyColumns(factors.astype(float32))
        for name in dict.fromkeys(_matrices(fold)):
            self._add(name, multiply)

    def add_linear_fold(self, fold: LinearFold) -> None:
        roots = self._column_roots(fold.consumer).reshape(-1, fold.readers, fold.head_size)
        # A mixture of experts has millions of factors, and float16 halves their memory.
        factors = choose_factors(roots.mean(axis=1).ravel()).astype(float16)

        for_columns = factors
        if fold.readers > 1:
            for_columns = factors.reshape(-1, fold.head_size).repeat(fold.readers, axis=0).ravel()
        self._add(fold.consumer.name, _MultiplyColumns(for_columns))

        for_rows = factors
        row_count = self._steps[fold.producer.name].shape[0]
        if len(factors) < row_count:
            for_rows = ones(row_count, float16)
            for_rows[fold.producer.rows.start : fold.producer.rows.stop] = factors
        self._add(fold.producer.name, _DivideRows(for_rows))
        if fold.bias:
            self._add(fold.bias, _MultiplyColumns(1 / for_rows.astype(float32)))

    def _column_roots(self, matrix: Rows) -> Tensor:
        step = self._steps[matrix.name]
        return column_roots(self._reader, self._infos[step.position], step.edits, matrix.rows)

    def _add(self, name: str, edit: Edit) -> None:
        step = self.edited.get(name, self._steps[name])
        self.edited[name] = replace(step, edits=(*step.edits, edit))
