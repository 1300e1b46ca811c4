"""The cases for a GPU: those of cases.py, and one for each kernel that is written by hand."""

from __future__ import annotations

import importlib
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import ndrs
import numpy as np
import torch

from .cases import CASES, Case, Sizes, floats, one, one_of_rows, softmax

# Several times the L2 cache of any GPU.
LARGE = Sizes(matrix=(16384, 8192), rows=(32768, 4096), images=1024, frames=(32,), square=8192)
TINY = Sizes(matrix=(96, 128), rows=(40, 64), images=1, frames=(), square=32)

# A case that memory bounds should be no slower than the best peer, within 3%.
MEMORY_BOUND_TARGET = 0.97
MATMUL_TARGET = 0.95
OTHER_TARGET = 0.5

SPECIAL_FUNCTIONS = {
    "numpy": "scipy.special",
    "cupy": "cupyx.scipy.special",
    "jax.numpy": "jax.scipy.special",
}


def gelu(xp: Any, x: Any) -> Any:
    special = importlib.import_module(SPECIAL_FUNCTIONS[xp.__name__])
    return x * (1 + special.erf(x * 0.5**0.5)) / 2


@cache
def generator(xp: Any) -> Any:
    return xp.random.default_rng(0)


def integers(low: int, high: int, *shape: int) -> Any:
    return np.random.default_rng(0).integers(low, high, shape, dtype=np.int32)


def table_and_rows(sizes: Sizes) -> tuple[Any, ...]:
    count = sizes.rows[0]
    return floats(*sizes.rows).astype(np.float16), integers(0, count, count)


def linear(format: str) -> Case:
    """Eight rows by quantised weights. The peers have the same values in float32."""

    def data(sizes: Sizes) -> tuple[Any, ...]:
        # Every format holds −1, 0 and 1.
        return floats(8, sizes.rows[1]), integers(-1, 2, *sizes.rows).astype(np.float32)

    return Case(
        f"linear_{format}",
        OTHER_TARGET,
        data,
        lambda xp, x, weight: x @ weight.T,
        ndrs=ndrs.nn.linear,
        prepare=lambda x, weight: [x, ndrs.quantize(weight, format)],
        without=("floor",),
        tolerance=1e-3,
    )


KERNEL_CASES = [
    # Compilers cannot take a result whose size depends on the values.
    Case(
        "mask",
        OTHER_TARGET,
        lambda sizes: (floats(*sizes.matrix), floats(*sizes.matrix, seed=1) > 0),
        lambda xp, x, mask: x[mask],
        compiled=False,
    ),
    Case("cumsum", OTHER_TARGET, one, lambda xp, x: x.reshape(-1).cumsum(0), tolerance=5e-3),
    Case("cumsum_rows", OTHER_TARGET, one, lambda xp, x: x.cumsum(1), tolerance=1e-4),
    Case("argmax", OTHER_TARGET, one, lambda xp, x: x.argmax()),
    Case("argmax_rows", OTHER_TARGET, one, lambda xp, x: x.argmax(1)),
    Case(
        "normal",
        OTHER_TARGET,
        one,
        lambda xp, x: generator(xp).standard_normal(x.shape, dtype=xp.float32),
        ndrs=lambda x: generator(ndrs).standard_normal(x.shape, x.dtype, device=x.device),
        torch=torch.randn_like,
        jax=lambda x: jax.random.normal(jax.random.key(x[0, 0].astype(int)), x.shape),
        without=("floor",),
        tolerance=0.05,
        is_random=True,
    ),
    Case("gather_rows", OTHER_TARGET, table_and_rows, lambda xp, table, rows: table[rows]),
    Case(
        "gelu",
        OTHER_TARGET,
        one_of_rows,
        gelu,
        ndrs=ndrs.nn.gelu,
        torch=torch.nn.functional.gelu,
        tolerance=1e-6,
    ),
    Case(
        "silu",
        OTHER_TARGET,
        one_of_rows,
        lambda xp, x: x / (1 + xp.exp(-x)),
        ndrs=ndrs.nn.silu,
        torch=torch.nn.functional.silu,
        tolerance=1e-6,
    ),
    Case(
        "pow",
        OTHER_TARGET,
        lambda sizes: (np.abs(floats(*sizes.rows)),),
        lambda xp, x: x**2.2,
        tolerance=1e-6,
    ),
    Case(
        "softmax_long",
        OTHER_TARGET,
        lambda _: (floats(8, 128_256),),
        softmax,
        ndrs=ndrs.nn.softmax,
        torch=lambda x: torch.softmax(x, -1),
        tolerance=1e-5,
    ),
    linear("int8"),
    linear("int4"),
    Case(
        "integer_matmul",
        OTHER_TARGET,
        lambda sizes: (integers(-99, 99, sizes.square // 4, sizes.square // 4),),
        lambda xp, x: x @ x.T,
        without=("torch", "torch.compile", "floor"),
    ),
]

GPU_CASES = [
    replace(case, target=MATMUL_TARGET if case.name == "matmul" else MEMORY_BOUND_TARGET)
    for case in CASES
] + KERNEL_CASES
