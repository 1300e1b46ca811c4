"""Converts one file of a checkpoint, a piece at a time. A Dask worker can run it too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .._errors import ConvertError
from .._native import (
    QuantizedTensor,
    Tensor,
    _Reader,
    _Scheme,
    _ShardWriter,
    _TensorInfo,
    float32,
    result_type,
)
from .._native import dtype as DType
from .._pieces import read_pieces
from .accuracy import ErrorMeter
from .edits import Edit, read_rows
from .progress import TensorProgress


@dataclass(frozen=True)
class Step:
    """What becomes of one tensor.

    Its `edits` come first. With no `scheme` it is then cast to `dtype`. With one it is quantised,
    and `dtype` is that of its scales. The native writers read `name`, `shape`, `dtype` and
    `scheme`.
    """

    # Its position in the reader's list.
    position: int
    name: str
    shape: tuple[int, ...]
    source_bytes: int
    dtype: DType
    scheme: _Scheme | None = None
    edits: tuple[Edit, ...] = ()


@dataclass(frozen=True)
class Shard:
    """One file to write."""

    path: Path
    steps: list[Step]


def stored_name(info: _TensorInfo) -> str:
    """A tensor's name in the target. That of a .npy file has none of its own."""
    return info.name or "tensor"


def convert_shard(
    reader: _Reader, tensors: list[_TensorInfo], shard: Shard, advance: Callable[[int], object]
) -> dict[str, float]:
    """Writes one file, and returns the relative RMS error of each tensor that has one.

    `tensors` is the reader's list, which is as long as the whole model. `advance` is called after
    each piece, with the bytes of the source that it stands for.
    """
    errors = {}
    with _ShardWriter(shard.path, shard.steps, reader.metadata) as writer:
        for step in shard.steps:
            info = tensors[step.position]
            # A Dask worker opens the source again, and so may find another file there.
            if stored_name(info) != step.name or tuple(info.shape) != step.shape:
                raise ConvertError(f"{info.file} changed while it was being read")
            if error := _convert_tensor(reader, info, step, writer, advance):
                errors[step.name] = error
        writer.finish()
    return errors


def _convert_tensor(
    reader: _Reader,
    info: _TensorInfo,
    step: Step,
    writer: _ShardWriter,
    advance: Callable[[int], object],
) -> float:
    meter = ErrorMeter(step.name)
    progress = TensorProgress(step.shape, step.source_bytes, advance)
    for values in _source_pieces(reader, info, step):
        converted = _convert_piece(values, step)
        writer.append(step.name, converted)
        meter.add(values, converted)
        progress.add(values.size)
    return meter.relative_error()


def _source_pieces(reader: _Reader, info: _TensorInfo, step: Step) -> Iterator[Tensor]:
    if step.scheme:
        block_rows, _ = step.scheme.block
        return read_rows(reader, info, step.edits, row_multiple=block_rows)
    if step.edits:
        return read_rows(reader, info, step.edits)
    if info.format:
        return read_pieces(reader, info, decode_to=result_type(step.dtype, float32))
    return read_pieces(reader, info)


def _convert_piece(values: Tensor, step: Step) -> Tensor | QuantizedTensor:
    if step.scheme is None:
        return values.astype(step.dtype, copy=False)
    try:
        return step.scheme.quantize(values, step.dtype)
    except ValueError:
        raise ConvertError(
            f"{step.name} has NaN, infinity or a value too large for {step.dtype.name}, so it "
            "cannot be quantised"
        ) from None
