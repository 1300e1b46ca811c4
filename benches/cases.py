"""The cases: what each library is asked to do, written as its users would write it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import ndrs
import numpy as np
import torch

Function = Callable[..., Any]


@dataclass(frozen=True)
class Sizes:
    matrix: tuple[int, int]
    rows: tuple[int, int]
    images: int
    frames: tuple[int, ...]
    square: int


CPU = Sizes(matrix=(4096, 4096), rows=(4096, 1024), images=32, frames=(), square=1024)


@dataclass(frozen=True)
class Case:
    name: str
    # The least ratio of the best peer's time to ndrs's that is aimed for.
    target: float
    data: Callable[[Sizes], tuple[Any, ...]]
    # Takes an array namespace and the data. It serves every library that has no form below.
    array: Function
    ndrs: Function | None = None
    torch: Function | None = None
    torch_out: Function | None = None
    jax: Function | None = None
    # Turns ndrs's tensors into the arguments of its form, before the timing.
    prepare: Function | None = None
    # The peers that cannot do it.
    without: tuple[str, ...] = ()
    fused: bool = False
    # Whether compilers take part. They cannot win a case that is all call overhead.
    compiled: bool = True
    # 0 demands NumPy's exact values.
    tolerance: float = 0.0
    # Whether the result is a sample, of which only the mean and the deviation can be checked.
    is_random: bool = False


def floats(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def pixels(*shape: int) -> Any:
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def one(sizes: Sizes) -> tuple[Any, ...]:
    return (floats(*sizes.matrix),)


def two(sizes: Sizes) -> tuple[Any, ...]:
    return floats(*sizes.matrix), floats(*sizes.matrix, seed=1)


def one_of_rows(sizes: Sizes) -> tuple[Any, ...]:
    return (floats(*sizes.rows),)


def dense(xp: Any, x: Any) -> Any:
    """Row-major. JAX's results always are."""
    if xp is ndrs:
        return x.contiguous()
    return xp.ascontiguousarray(x) if hasattr(xp, "ascontiguousarray") else x


def image(xp: Any, images: Any, mean: Any, std: Any) -> Any:
    x = (images.astype(xp.float32) * (1 / 255) - mean) / std
    return dense(xp, x.astype(xp.float16).transpose(0, 3, 1, 2))


def int8_rows(xp: Any, x: Any) -> Any:
    scale = xp.abs(x).max(axis=1, keepdims=True) / 127
    return xp.round(x / scale).astype(xp.int8)


def softmax(xp: Any, x: Any) -> Any:
    powers = xp.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return (
        centred / xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias
    )


def cast(name: str, target: float, dtype: str) -> Case:
    numpy_dtype = getattr(ml_dtypes, dtype, None) or np.dtype(dtype)
    return Case(
        name,
        target,
        one,
        lambda xp, x: x.astype(numpy_dtype),
        ndrs=lambda x: x.astype(getattr(ndrs, dtype)),
        torch=lambda x: x.to(getattr(torch, dtype)),
        torch_out=lambda x, out: out.copy_(x),
    )


def add(name: str, target: float, data: Callable[[Sizes], tuple[Any, ...]], **more: Any) -> Case:
    def into(a: Any, b: Any, out: Any) -> Any:
        return torch.add(a, b, out=out)

    return Case(name, target, data, lambda xp, a, b: a + b, torch_out=into, **more)


MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)

CASES = [
    Case(
        "image",
        2,
        lambda sizes: (pixels(sizes.images, 224, 224, 3), MEAN, STD),
        image,
        torch=lambda x, mean, std: (
            ((x.float() * (1 / 255) - mean) / std).half().permute(0, 3, 1, 2).contiguous()
        ),
        fused=True,
    ),
    Case(
        "frame",
        1,
        lambda sizes: (pixels(*sizes.frames, 1080, 1920, 3),),
        lambda xp, x: xp.clip(x.astype(xp.float32) * (1 / 255), 0, 1).astype(xp.float16),
        torch=lambda x: (x.float() * (1 / 255)).clamp(0, 1).half(),
        fused=True,
    ),
    Case("chain", 2, two, lambda xp, a, b: (a * b + a) * 0.5 - b * b, fused=True),
    Case(
        "int8_rows",
        1.2,
        one,
        int8_rows,
        torch=lambda x: (x / (x.abs().amax(1, keepdim=True) / 127)).round().to(torch.int8),
        fused=True,
    ),
    cast("cast_f16", 2, "float16"),
    cast("cast_bf16", 2, "bfloat16"),
    cast("cast_fp8", 1.3, "float8_e4m3fn"),
    add("add", 2, two),
    add("add_mid", 1, lambda _: (floats(512, 512), floats(512, 512, seed=1))),
    add("add_row", 2.5, lambda sizes: (floats(*sizes.matrix), floats(sizes.matrix[1]))),
    Case(
        "add_transposed",
        2.5,
        lambda sizes: (floats(*sizes.matrix), floats(*sizes.matrix[::-1], seed=1)),
        lambda xp, a, b: a + b.T,
        torch_out=lambda a, b, out: torch.add(a, b.T, out=out),
    ),
    Case(
        "transpose_copy",
        5,
        one,
        lambda xp, x: dense(xp, x.T),
        torch=lambda x: x.T.contiguous(),
        torch_out=lambda x, out: out.copy_(x.T),
    ),
    Case("sum_all", 1, one, lambda xp, x: x.sum(), tolerance=1e-4),
    Case("sum_axis0", 1.5, one, lambda xp, x: x.sum(axis=0), tolerance=1e-4),
    Case("max_axis1", 1, one, lambda xp, x: x.max(axis=1), torch=lambda x: x.amax(1)),
    Case(
        "exp",
        1,
        one_of_rows,
        lambda xp, x: xp.exp(x),
        torch_out=lambda x, out: torch.exp(x, out=out),
        tolerance=1e-6,
    ),
    Case(
        "softmax",
        1.3,
        one_of_rows,
        softmax,
        ndrs=ndrs.nn.softmax,
        torch=lambda x: torch.softmax(x, -1),
        torch_out=lambda x, out: torch.softmax(x, -1, out=out),
        tolerance=1e-6,
    ),
    Case(
        "layer_norm",
        1.2,
        lambda sizes: (floats(*sizes.rows), floats(sizes.rows[1], seed=1), floats(sizes.rows[1])),
        layer_norm,
        ndrs=ndrs.nn.layer_norm,
        torch=lambda x, weight, bias: torch.layer_norm(x, weight.shape, weight, bias),
        tolerance=1e-6,
    ),
    Case(
        "matmul",
        0.9,
        lambda sizes: (
            floats(sizes.square, sizes.square),
            floats(sizes.square, sizes.square, seed=1),
        ),
        lambda xp, a, b: a @ b,
        torch_out=lambda a, b, out: torch.matmul(a, b, out=out),
        tolerance=1e-5,
    ),
    add("tiny_add", 1, lambda _: (floats(16), floats(16, seed=1)), compiled=False),
    Case("tiny_slice", 1, lambda _: (floats(8, 8),), lambda xp, x: x[1:3, ::2], compiled=False),
]
