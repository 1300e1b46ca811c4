"""Streams the tensors of a plan into a GGUF file."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

from ..._errors import ConvertError
from ..._native import (
    QuantizedTensor,
    Tensor,
    _GgufWriter,
    _Reader,
    _TensorInfo,
    quantize,
)
from ..accuracy import ErrorMeter
from ..edits import read_rows
from ..progress import TensorProgress
from ..shard import Step
from .plan import GgufPlan, GgufTensor


def write_gguf(
    path: Path, reader: _Reader, plan: GgufPlan, advance: Callable[[int], object]
) -> dict[str, float]:
    """Writes the file, and returns the relative RMS error of each tensor that has one.

    `advance` is called after each piece, with the bytes of the source that it stands for.
    """
    errors = {}
    infos = reader.list()
    with _GgufWriter(path, plan.tensors, plan.metadata) as writer:
        for tensor in plan.tensors:
            step = tensor.source
            if not isinstance(step, Step):
                writer.append(tensor.name, step)
            elif error := _write_tensor(
                reader, infos[step.position], step, tensor, writer, advance
            ):
                errors[tensor.name] = error
        writer.finish()
    return errors


def _write_tensor(
    reader: _Reader,
    info: _TensorInfo,
    step: Step,
    tensor: GgufTensor,
    writer: _GgufWriter,
    advance: Callable[[int], object],
) -> float:
    head = tensor.interleaved_head
    # A vector comes whole, and a matrix in whole heads.
    row_multiple = head if head and len(tensor.shape) == 2 else 1
    row_length = math.prod(tensor.shape[1:])
    meter = ErrorMeter(step.name)
    progress = TensorProgress(step.shape, step.source_bytes, advance)
    for values in read_rows(reader, info, step.edits, row_multiple=row_multiple):
        if head:
            halves = values.reshape(-1, 2, head // 2, row_length)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        converted = _convert_piece(values, step, tensor)
        writer.append(tensor.name, converted)
        meter.add(values, converted)
        progress.add(values.size)
    return meter.relative_error()


def _convert_piece(values: Tensor, step: Step, tensor: GgufTensor) -> Tensor | QuantizedTensor:
    if not tensor.is_quantized:
        return values.astype(tensor.type, copy=False)
    try:
        return quantize(values, tensor.type)
    except ValueError:
        raise ConvertError(
            f"{step.name} has NaN, infinity or a value too large for {tensor.type}, so it cannot "
            "be quantised"
        ) from None
