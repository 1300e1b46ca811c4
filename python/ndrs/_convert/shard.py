"""Converts one file of a checkpoint, a piece at a time. A Dask worker can run it too."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import ndrs

from .._native import Tensor, _Reader, _TensorInfo, _Writer, dtype
from .._pieces import pieces
from .._cli.text import Refusal

Output = tuple[str, dtype, tuple[int, ...]]


@dataclass(frozen=True)
class Step:
    """What becomes of one tensor: it is cast to `dtype`, or quantised with scales of that dtype."""

    position: int
    name: str
    shape: tuple[int, ...]
    nbytes: int
    dtype: dtype
    format: str | None = None
    block: tuple[int, int] = (1, -1)

    def outputs(self) -> list[Output]:
        if not self.format:
            return [(self.name, self.dtype, self.shape)]
        rows, cols = self.shape
        grid = (rows // self.block[0], 1 if self.block[1] == -1 else cols // self.block[1])
        if self.format == "fp8":
            return [
                (self.name, ndrs.float8_e4m3fn, self.shape),
                (f"{self.name}_scale_inv", self.dtype, grid),
            ]
        scales = (f"{self.name}_scale", self.dtype, grid)
        if self.format == "int8":
            return [(self.name, ndrs.int8, self.shape), scales]
        return [
            (f"{self.name}_packed", ndrs.int32, (rows, cols // 8)),
            scales,
            (f"{self.name}_shape", ndrs.int64, (2,)),
        ]


@ndrs.fuse
def _squares(x: Tensor, near: Tensor, wide: dtype) -> tuple[Tensor, Tensor]:
    exact = x.astype(wide, copy=False)
    return ndrs.square(near.astype(wide, copy=False) - exact).sum(), ndrs.square(exact).sum()


def _norms(name: str, x: Tensor, near: Tensor) -> tuple[float, float]:
    """The root of the sum of squares of the error, and of the values, over the finite ones."""
    error, size = map(float, _squares(x, near, ndrs.result_type(x, ndrs.float32)))
    if math.isfinite(error + size):
        return math.sqrt(error), math.sqrt(size)
    finite = ndrs.isfinite(x)
    x, near = (ndrs.where(finite, one, 0).astype(ndrs.float64) for one in (x, near))
    largest = float(abs(x).max()) or 1.0
    if not ndrs.isfinite(near).all():
        raise Refusal(
            f"{name} holds {largest:.4g}, which would become infinite; use a wider dtype or "
            "--exclude it"
        )
    error, size = map(float, _squares(x / largest, near / largest, ndrs.float64))
    return math.sqrt(error) * largest, math.sqrt(size) * largest


def _converted(
    reader: _Reader, listed: _TensorInfo, step: Step
) -> Iterator[tuple[list[Tensor], Tensor, Tensor]]:
    """For each piece: what to append to each output, its values, and what they have become."""
    if not step.format:
        for x in pieces(
            reader,
            listed,
            decoded=ndrs.result_type(step.dtype, ndrs.float32) if listed.format else ndrs.float32,
        ):
            cast = x.astype(step.dtype, copy=False)
            yield [cast], x, cast
        return
    for at, x in enumerate(pieces(reader, listed, rows=step.block[0])):
        try:
            coded = ndrs.quantize(x, step.format, step.block, scale_dtype=step.dtype)
        except ValueError:
            raise Refusal(
                f"{step.name} has NaN, infinity or a value too large for float32, so it cannot "
                "be quantised"
            ) from None
        parts = [coded.codes, coded.scales.astype(step.dtype)]
        if step.format == "int4":
            parts = [
                parts[0].view(ndrs.int32),
                parts[1],
                *([] if at else [ndrs.asarray(step.shape)]),
            ]
        yield parts, x, coded.dequantize()


def convert_shard(
    source: _Reader | str,
    steps: list[Step],
    target: str,
    advance: Callable[[float], object] | None = None,
) -> dict[str, float]:
    """Writes one file, and returns the relative RMS error of each tensor that has one."""
    reader = _Reader(source) if isinstance(source, str) else source
    listed, errors = reader.list(), {}
    writer = _Writer(
        target, [output for step in steps for output in step.outputs()], reader.metadata
    )

    def append(names: list[str], parts: list[Tensor]) -> None:
        for name, part in zip(names, parts, strict=False):
            writer.append(name, part)

    try:
        # One piece is written while the next is read and converted.
        with ThreadPoolExecutor(1) as background:
            writing: Future[None] = background.submit(lambda: None)
            for step in steps:
                own, error, size = listed[step.position], 0.0, 0.0
                if (own.name or "tensor", tuple(own.shape)) != (step.name, step.shape):
                    raise Refusal(f"{own.file} changed while it was being read")
                for parts, x, near in _converted(reader, own, step):
                    writing.result()
                    writing = background.submit(
                        append, [output[0] for output in step.outputs()], parts
                    )
                    if step.format or not ndrs.can_cast(x, near.dtype):
                        norms = _norms(step.name, x, near)
                        error, size = math.hypot(error, norms[0]), math.hypot(size, norms[1])
                    if advance:
                        advance(step.nbytes * x.size // math.prod(step.shape))
                if error:
                    errors[step.name] = error / size
            writing.result()
        writer.close(keep=True)
    finally:
        writer.close(keep=False)
    return errors
