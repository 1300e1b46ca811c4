"""Which tensors a change of dtype must not narrow, and which dtype a loader must then use."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from .._native import _Reader, _TensorInfo, finfo, isfinite
from .._native import dtype as DType
from .._pieces import read_pieces
from .architectures import (
    FLOAT32_BESIDE_FLOAT16,
    FLOAT32_IN_ANY_MODEL,
    FLOAT32_IN_DIFFUSERS,
    FLOAT32_IN_MODEL,
)
from .config import Config, parts_of
from .options import DTYPES


def wide_tensors(
    tensors: Mapping[str, _TensorInfo], config: Config | None, dtype: DType
) -> list[str]:
    """The tensors that `dtype` would narrow, and that the checkpoint or its model keeps wide."""
    usual_itemsize = _usual_itemsize(tensors.values(), config or {})
    needs_float32 = [*FLOAT32_IN_ANY_MODEL, *float32_modules(config or {}, dtype)]
    in_diffusers = set(FLOAT32_IN_DIFFUSERS.get(str((config or {}).get("_class_name")), ()))
    wide = []
    for name, info in tensors.items():
        if not _is_plain_float(info) or info.dtype.itemsize <= dtype.itemsize:
            continue
        is_listed = is_among(name, needs_float32) or not in_diffusers.isdisjoint(name.split("."))
        is_needed_wide = dtype.itemsize < 4 and is_listed
        if is_needed_wide or info.dtype.itemsize > usual_itemsize:
            wide.append(name)
    return wide


def float32_modules(config: Config, dtype: DType) -> list[str]:
    """What transformers holds in float32 when it loads this model in a 16-bit `dtype`."""
    tables = [FLOAT32_IN_MODEL]
    if dtype.name == "float16":
        tables.append(FLOAT32_BESIDE_FLOAT16)
    model_types = [str(part.get("model_type")) for part in parts_of(config)]
    return [name for table in tables for key in model_types for name in table.get(key, [])]


def is_among(name: str, modules: Iterable[str]) -> bool:
    """Whether a tensor is one of `modules` or is inside one. `norm` stands for `q_norm` too."""
    return any(re.search(rf"(^|[._]){re.escape(module)}($|\.)", name) for module in modules)


def overflows(reader: _Reader, info: _TensorInfo, dtype: DType) -> bool:
    """Whether a finite value of a tensor would be infinite in `dtype`."""
    if info.format is None and finfo(info.dtype).max <= finfo(dtype).max:
        return False
    pieces = read_pieces(reader, info)
    return any((isfinite(piece) != isfinite(piece.astype(dtype))).any() for piece in pieces)


def _is_plain_float(info: _TensorInfo) -> bool:
    return info.format is None and info.dtype.kind == "f" and info.dtype.itemsize > 1


def _usual_itemsize(tensors: Collection[_TensorInfo], config: Config) -> int:
    """The itemsize of most weights, or in a quantised model, of those that are not quantised."""
    floats = [info for info in tensors if info.format or info.dtype.kind == "f"]
    itemsize = _commonest_itemsize(floats)
    if itemsize > 1:
        return itemsize
    for part in parts_of(config):
        if (declared := part.get("dtype") or part.get("torch_dtype")) in DTYPES:
            return DType(declared).itemsize
    matrices = [info for info in floats if _is_plain_float(info) and len(info.shape) >= 2]
    return _commonest_itemsize(matrices) if matrices else 2


def _commonest_itemsize(tensors: Iterable[_TensorInfo]) -> int:
    """That of the most elements, and the larger in a tie. Codes count as one byte."""
    elements: Counter[int] = Counter()
    for info in tensors:
        elements[info.dtype.itemsize] += math.prod(info.shape)
    return max(elements, key=lambda itemsize: (elements[itemsize], itemsize), default=1)
