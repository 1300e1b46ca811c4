import math

import ndrs
import numpy as np
import pytest

from .support import (
    BOOL,
    F16,
    F32,
    F64,
    FLOATS,
    FP8,
    INTS,
    NARROW,
    REALS,
    get,
    put,
    random_shape,
    same,
    scatter,
    values,
)


def random_axes(rng, ndim):
    if rng.random() < 0.2:
        return None
    return tuple(axis - ndim * int(rng.integers(2)) for axis in range(ndim) if rng.random() < 0.5)


def cases(rng, dtypes, special):
    for dtype in dtypes:
        for most in [300] * 6 + [20_000] * 5 + [400_000]:
            x = scatter(rng, values(rng, random_shape(rng, most), dtype, special))
            if rng.random() < 0.1:
                x = np.broadcast_to(x, (3, *x.shape))
            yield x, {"axis": random_axes(rng, x.ndim), "keepdims": bool(rng.integers(2))}


@pytest.mark.parametrize("name", ["min", "max"])
def test_extremes(name, backend, rng):
    for special in [False, True]:
        for x, options in cases(rng, REALS, special):
            wide = x.astype(F32) if x.dtype in NARROW else x
            try:
                want = getattr(wide, name)(**options).astype(x.dtype)
            except ValueError:
                with pytest.raises(ValueError, match="no elements"):
                    getattr(put(x, backend), name)(**options)
                continue
            same(
                getattr(put(x, backend), name)(**options), want, f"{x.shape} {options}", zeros=False
            )


def test_many_long_rows(backend, rng):
    for dtype in [F32, F64, *map(np.dtype, ["bool", "uint8", "int16", "int64"])]:
        row_bytes = int(rng.integers(4200, 40_000))
        rows = 17_000_000 // row_bytes | 1
        cols = row_bytes // dtype.itemsize
        a = np.resize(values(rng, (99_991,), dtype, special=False), (rows, cols + 1))[:, 1:]
        a[5] = 0
        a[6] = 1
        a[rng.integers(len(a), size=9), rng.integers(cols, size=9)] = (
            np.nan if dtype.kind == "f" else 1
        )
        x = ndrs.asarray(a, device=backend)
        for name in ["min", "max", *["sum"] * (dtype.kind != "f")]:
            same(getattr(x, name)(axis=1), getattr(a, name)(axis=1))
        same(ndrs.fuse(lambda x: abs(x).max(axis=1))(x), abs(a).max(axis=1))


def test_negative_zero_is_the_lesser(backend):
    for shape in [(2, 2), (70, 70)]:
        x = put(np.where(np.eye(*shape), -0.0, 0.0), backend)
        for t in [x, -x, x.astype(F32)]:
            for axis in [0, 1, None]:
                assert np.signbit(get(t.min(axis))).all() and not np.signbit(get(t.max(axis))).any()


def test_integer_sums_are_exact(backend, rng):
    for x, options in cases(rng, [BOOL, *INTS], special=True):
        same(put(x, backend).sum(**options), x.sum(**options), f"{x.shape} {x.strides} {options}")


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.filterwarnings("ignore:Mean of empty")
def test_float_sums_are_accurate(name, backend, rng):
    for x, options in cases(rng, FLOATS + INTS[:2] * (name == "mean"), special=False):
        got = getattr(ndrs, name)(put(x, backend), **options)
        dtype = F32 if x.dtype in FP8 else F64 if x.dtype in INTS else x.dtype
        exact = x.astype(F64).astype(np.longdouble)
        want = getattr(exact, name)(**options)
        scale = getattr(np.abs(exact), name)(**options)
        assert (got.dtype, got.shape) == (dtype, want.shape)
        bound = 4 * np.finfo(F64 if dtype == F64 else F32).eps * scale
        bound += ndrs.finfo(dtype).eps * (np.abs(want) + ndrs.finfo(dtype).smallest_normal)
        right = np.abs(get(got).astype(F64) - want) <= bound
        assert (right | np.isnan(want) & np.isnan(get(got).astype(F64))).all(), (x.shape, options)


def test_long_and_narrow_sums(backend):
    def ones(shape, dtype):
        return ndrs.ones(shape, dtype, device=backend)

    assert ones((20_000_000, 2), F32).mean(axis=0).tolist() == [1, 1]
    assert ones((4096, 2), F16).sum(axis=0).tolist() == [4096, 4096]
    assert ones((100_000, 2), F16).mean(axis=0).tolist() == [1, 1]
    assert ones(70_000, "uint8").sum().item() == 70_000
    tenth = float(F32.type(0.1))
    for shape, axis in [
        ((2**22,), 0),
        ((2**21, 3), 0),
        ((2**15, 200), 0),
        ((3, 2**21), 1),
        ((999, 3, 999), (0, 2)),
    ]:
        x = ones(shape, F32) * 0.1
        count = x.size // x.sum(axis).size
        np.testing.assert_allclose(get(x.sum(axis)), count * tenth, rtol=1e-6)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_partial_totals_that_are_wider_than_the_result(dtype, device):
    x = ndrs.ones((2, 400_000), dtype, device=device)
    assert x.max(1).tolist() == x.mean(1).tolist() == [1, 1]


def test_threads_never_change_a_sum(rng):
    x = ndrs.asarray(rng.standard_normal((700, 3, 1100), dtype=F32))
    for t in [x, x.T, x[:, :, ::2]]:
        for axis in [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)]:
            sums = set()
            for threads in [1, 2, 3, 7]:
                ndrs.set_num_threads(threads)
                sums.add(t.sum(axis).tobytes())
            assert len(sums) == 1


def test_dtype_and_out(device):
    x = put(np.array([[200, 100], [1, 2]], np.uint8), device)
    same(x.sum(1, dtype="uint8"), np.array([44, 3], np.uint8))
    same(x.mean(dtype=F32), F32.type(75.75))
    out = ndrs.zeros(2, F32, device=device)
    assert ndrs.sum(x, axis=0, out=out) is out and out.tolist() == [201, 102]
    with pytest.raises(ValueError, match="shape"):
        x.sum(out=out)
    with pytest.raises(TypeError, match="cannot cast"):
        x.mean(0, out=x[0])


def test_empty_and_bad_axes(device):
    empty = ndrs.zeros((0, 3), device=device)
    assert empty.sum(0).tolist() == [0, 0, 0] and math.isnan(empty.mean().item())
    assert empty.max(1).shape == (0,)
    for axis in [2, -3, (0, 5)]:
        with pytest.raises(np.exceptions.AxisError, match="sum"):
            empty.sum(axis)
    with pytest.raises(ValueError, match="repeated"):
        empty.sum((1, -1))
