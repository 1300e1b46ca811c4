"""Reads a tensor of any size in bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ._native import QuantizedTensor, Tensor, _Reader, _TensorInfo, dtype, float32

# A piece has this many elements, rounded up to whole rows where it must be.
_PIECE_ELEMENTS = 1 << 21


def read_pieces(
    reader: _Reader,
    info: _TensorInfo,
    *,
    row_multiple: int | None = None,
    decode_to: dtype = float32,
) -> Iterator[Tensor]:
    """A tensor's values in order: as vectors, or as matrices of a multiple of `row_multiple` rows.

    A quantised tensor is decoded, and always comes as matrices.
    """
    total = math.prod(info.shape)
    if total == 0:
        return
    if info.format and row_multiple is None:
        row_multiple = 1
    unit = row_multiple * info.shape[-1] if row_multiple else 1
    step = math.ceil(_PIECE_ELEMENTS / unit) * unit
    # A compressed or column-major tensor has to be read whole.
    whole = None if info.seekable else reader.read(info.position).ravel()
    for start in range(0, total, step):
        stop = min(start + step, total)
        piece = reader.read(info.position, (start, stop)) if whole is None else whole[start:stop]
        if isinstance(piece, QuantizedTensor):
            piece = piece.dequantize(decode_to)
        yield piece.reshape(-1, info.shape[-1]) if row_multiple else piece
