"""Reads a tensor of any size in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ._native import QuantizedTensor, Tensor, _Reader, _TensorInfo, dtype, float32

ELEMENTS = 1 << 21


def pieces(
    reader: _Reader, listed: _TensorInfo, rows: int = 0, decoded: dtype = float32
) -> Iterator[Tensor]:
    """The values in order: as vectors, or as matrices of a multiple of `rows` rows."""
    total, rows = math.prod(listed.shape), rows or bool(listed.format)
    if total == 0:
        return
    grain = rows * listed.shape[-1] if rows else 1
    step = -(-ELEMENTS // grain) * grain
    # A compressed or column-major tensor has to be read whole.
    whole = None if listed.seekable else reader.read(listed.position).ravel()
    for start in range(0, total, step):
        stop = min(start + step, total)
        part = reader.read(listed.position, (start, stop)) if whole is None else whole[start:stop]
        part = part.dequantize(decoded) if isinstance(part, QuantizedTensor) else part
        yield part.reshape(-1, listed.shape[-1]) if rows else part
