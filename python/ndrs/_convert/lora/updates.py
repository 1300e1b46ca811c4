"""The edits that an adapter makes to a model's tensors."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._errors import ConvertError
from ..._native import Tensor, _Reader, sqrt, square

# The tensors of one module: its two factors, and DoRA's magnitudes.
_TENSORS_KEPT = 3


class AdapterFile:
    """An adapter's tensors, which are read as they are needed. A Dask worker opens it again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader = _Reader(path)
        self.tensors = {info.name: info for info in self._reader.list()}
        self.read = functools.lru_cache(_TENSORS_KEPT)(self._read)
        for name, info in self.tensors.items():
            if info.format or info.opaque or info.dtype.kind != "f" or not info.shape:
                raise ConvertError(f"the adapter's {name} is not an array of plain floats")

    def _read(self, name: str) -> Tensor:
        tensor: Tensor = self._reader.read(self.tensors[name].position)
        return tensor

    def read_elements(self, name: str, start: int, stop: int) -> Tensor:
        elements: Tensor = self._reader.read(self.tensors[name].position, (start, stop))
        return elements

    def __reduce__(self) -> tuple[Any, ...]:
        return AdapterFile, (self._path,)


@dataclass(frozen=True)
class Replacement:
    """Puts a tensor that was trained whole in the place of the model's."""

    file: AdapterFile
    name: str

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        start = first_row * rows.shape[1]
        elements = self.file.read_elements(self.name, start, start + rows.size)
        return elements.reshape(rows.shape).astype(rows.dtype)


@dataclass(frozen=True)
class BiasUpdate:
    """Adds a scaled vector."""

    file: AdapterFile
    name: str
    scale: float

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        return rows + self.file.read(self.name).astype(rows.dtype) * self.scale


@dataclass(frozen=True)
class LowRankUpdate:
    """Adds `scale * B @ A`, or its transpose. A convolution's kernel counts as more columns."""

    file: AdapterFile
    a: str
    b: str
    scale: float
    is_transposed: bool

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        a = self._matrix(self.a)
        b = self._matrix(self.b)
        left, right = (a.T, b.T) if self.is_transposed else (b, a)
        left = left[first_row : first_row + len(rows)]
        return rows + (left.astype(rows.dtype) @ right.astype(rows.dtype)) * self.scale

    def _matrix(self, name: str) -> Tensor:
        tensor = self.file.read(name)
        return tensor.reshape(len(tensor), -1)


@dataclass(frozen=True)
class Magnitudes:
    """Gives each row the length that DoRA has learnt for it."""

    file: AdapterFile
    name: str

    def apply(self, rows: Tensor, first_row: int) -> Tensor:
        wanted = self.file.read(self.name).reshape(-1, 1)[first_row : first_row + len(rows)]
        lengths = sqrt(square(rows).sum(axis=1, keepdims=True))
        return rows * (wanted.astype(rows.dtype) / lengths)
