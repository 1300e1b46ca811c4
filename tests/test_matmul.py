import ndrs
import numpy as np
import pytest
from ndrs import nn

from . import oracle
from .support import (
    BF16,
    BOOL,
    C128,
    COMPLEX,
    DTYPES,
    F16,
    F32,
    F64,
    FP8,
    INTS,
    get,
    pick,
    put,
    same,
    scatter,
    shrink,
    values,
)


def check(got, a, b):
    if a.dtype == BOOL or a.dtype in INTS:
        return same(got, a @ b)
    assert got.dtype == (F32 if a.dtype in FP8 else a.dtype)
    a, b = (x.astype(C128 if x.dtype in COMPLEX else F64) for x in (a, b))
    sums = 1e-15 if got.dtype in (F64, C128) else 1e-6
    bound = (np.abs(a) @ np.abs(b)) * sums + np.abs(a @ b) * ndrs.finfo(got.dtype).eps + 1e-7
    assert got.shape == bound.shape and (np.abs(get(got).astype(a.dtype) - a @ b) <= bound).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_any_shapes_and_layouts(dtype, device, rng):
    for _ in range(25):
        m, k, n = (pick(rng, [0, 1, 1, 2, 5, 17, 64, 100]) for _ in range(3))
        batch = tuple(rng.integers(1, 4, rng.integers(3)))
        left = pick(rng, [(k,), *[(*shrink(rng, batch), m, k)] * 3])
        right = pick(rng, [(k,), *[(*shrink(rng, batch), k, n)] * 3])
        a, b = (
            scatter(rng, values(rng, shape, dtype, special=dtype in INTS))
            for shape in (left, right)
        )
        check(put(a, device) @ put(b, device), a, b)


@pytest.mark.parametrize("shape", [(301, 200, 150), (3, 900, 1001), (1001, 900, 1)], ids=str)
def test_threaded_products(shape, device, rng):
    ndrs.set_num_threads(3)
    for dtype in [F32, np.dtype("int32")]:
        a, b = (values(rng, s, dtype, special=False) for s in (shape[:2], shape[1:]))
        check(put(a, device) @ put(b.T.copy(), device).T, a, b)


def test_transposed_operands_are_not_copied(device):
    x = ndrs.ones((2, 40, 40), F32, device=device)
    assert [step.ops for step in ndrs.explain(lambda: x.mT @ x[0].T)] == [["matmul"]]


def test_narrow_floats_accumulate_in_float32(device):
    for dtype in [F16, BF16]:
        x = ndrs.ones(4096, dtype, device=device)
        assert (x @ x).item() == ndrs.vecdot(x, x).item() == 4096


def test_linear_and_gemm(device, rng):
    x, w, c = (rng.integers(-4, 5, shape).astype(F32) for shape in [(2, 5, 8), (3, 8), (3,)])
    for dtype in [F32, BF16]:
        mine = [put(v.astype(dtype), device) for v in (x, w, c)]
        same(nn.linear(*mine), oracle.cast(x @ w.T + c, dtype), zeros=False)
        got = nn.gemm(mine[0], mine[1].T, mine[2], alpha=0.5, beta=2)
        same(got, oracle.cast(0.5 * (x @ w.T) + 2 * c, dtype), zeros=False)
    x = put(x, device)
    w = put(w, device)
    same(nn.gemm(x, w.T, ndrs.full(3, np.nan, F32, device=device), beta=0), x @ w.T)
    same(ndrs.tensordot(x, w, axes=([2], [1])), x @ w.T)
    out = ndrs.zeros((2, 5, 3), F32, device=device)
    assert ndrs.matmul(x, w.T, out=out) is out and out.tolist() == (x @ w.T).tolist()
    for action in [lambda: x @ w, lambda: x @ 2, lambda: nn.linear(x, w.T)]:
        with pytest.raises(ValueError, match=r"\(2, 5, 8\)"):
            action()
