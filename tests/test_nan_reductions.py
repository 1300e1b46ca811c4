"""The reductions and scans that skip NaN, against NumPy and exact arithmetic."""

import statistics

import ndrs
import numpy as np
import pytest

from .support import (
    BOOL,
    COMPLEX,
    DTYPES,
    F32,
    F64,
    FLOATS,
    INTS,
    REALS,
    get,
    pick,
    put,
    random_shape,
    same,
    scatter,
    values,
)
from .test_order import from_numpy, random_axes

NAN = float("nan")
INF = float("inf")


def sample(rng, dtypes, special):
    """Values of which none, some, most or all are NaN, if the dtype has that."""
    dtype = pick(rng, [*dtypes, F32, F64, F32, F64])
    a = values(rng, random_shape(rng, pick(rng, [500, 20_000])), dtype, special)
    if dtype in FLOATS + COMPLEX:
        nan = complex(1, NAN) if dtype in COMPLEX else NAN
        a[rng.random(a.shape) < pick(rng, [0, 0.05, 0.5, 0.95, 1])] = nan
    return a


def widened(a):
    return a if a.dtype in [BOOL, *INTS] else a.astype(complex if a.dtype in COMPLEX else F64)


def run(rng, name, x, *args, **kwargs):
    function = getattr(ndrs, name)
    return pick(rng, [function, ndrs.fuse(function)])(x, *args, **kwargs)


@pytest.mark.parametrize("name", ["nansum", "nanprod", "nanmean", "nanvar", "nanstd"])
def test_arithmetic(name, device, rng):
    for _ in range(150):
        a = sample(rng, DTYPES, special=False)
        if name == "nanprod" and a.dtype in FLOATS + COMPLEX:
            a = np.asarray(1 + widened(a) / 500).astype(a.dtype)
        axis = random_axes(rng, a.ndim)
        options = {"keepdims": bool(rng.integers(2))}
        if name in ["nanvar", "nanstd"] and a.dtype in FLOATS + COMPLEX:
            options["ddof"] = pick(rng, [0, 1, 2.5])
        x = put(scatter(rng, a), device)
        got = run(rng, name, x, axis, **options)
        want = from_numpy(name, widened(a), axis, **options)
        plain = getattr(ndrs, name.removeprefix("nan"))(x, axis, **options)
        assert (got.dtype, got.shape, got.is_contiguous()) == (plain.dtype, want.shape, True)
        if want.dtype in INTS:
            same(got, want)
            continue
        tolerance = float(ndrs.finfo(got.dtype).eps) * (1 if got.itemsize == 2 else 200)
        scale = from_numpy("nansum", abs(widened(a))) if name == "nansum" else 1
        slack = min(tolerance, 1e-5) * scale
        np.testing.assert_allclose(widened(get(got)), want, tolerance, slack)


@pytest.mark.parametrize("name", ["nanmin", "nanmax"])
def test_extremes(name, backend, rng):
    for _ in range(100):
        a = sample(rng, REALS, special=True)
        axis = random_axes(rng, a.ndim)
        keepdims = bool(rng.integers(2))
        x = put(scatter(rng, a), backend)
        try:
            want = from_numpy(name, widened(a), axis, keepdims=keepdims)
        except ValueError:
            with pytest.raises(ValueError, match="no elements"):
                run(rng, name, x, axis)
            continue
        same(run(rng, name, x, axis, keepdims=keepdims), want.astype(a.dtype), zeros=False)


@pytest.mark.parametrize(("name", "extreme"), [("nanargmin", "nanmin"), ("nanargmax", "nanmax")])
def test_positions_of_extremes(name, extreme, device, rng):
    for _ in range(200):
        a = sample(rng, REALS, special=True)
        if a.size == 0:
            continue
        axis = pick(rng, [None, *range(-a.ndim, a.ndim)])
        keepdims = bool(rng.integers(2))
        x = put(scatter(rng, a), device)
        # NumPy's own may give the position of a NaN in a lane whose extreme is infinite.
        is_best = widened(a) == from_numpy(extreme, widened(a), axis, keepdims=True)
        if is_best.any(axis).all():
            same(
                run(rng, name, x, axis, keepdims=keepdims), is_best.argmax(axis, keepdims=keepdims)
            )
        else:
            with pytest.raises(ValueError, match=f"{name}: every element of a lane is NaN"):
                run(rng, name, x, axis)


def test_nan_loses_even_to_an_infinity():
    x = ndrs.asarray([[NAN, -INF, NAN], [5, NAN, 2], [NAN, INF, INF]])
    assert ndrs.nanargmax(x, 1).tolist() == [1, 0, 1]
    assert ndrs.nanargmin(x, -1, keepdims=True).tolist() == [[1], [2], [1]]
    assert ndrs.nanargmax(x[:1], keepdims=True).tolist() == [[1]]
    assert ndrs.nanmax(x, 1).tolist() == [-INF, 5, INF]


@pytest.mark.parametrize(("name", "neutral"), [("nancumsum", 0), ("nancumprod", 1)])
def test_scans(name, neutral, device, rng):
    for _ in range(60):
        a = sample(rng, DTYPES, special=False)
        axis = pick(rng, [None, *range(-a.ndim, a.ndim)])
        filled = a.copy()
        filled[np.isnan(widened(a))] = neutral
        want = getattr(ndrs, name.removeprefix("nan"))(put(filled, device), axis)
        same(run(rng, name, put(scatter(rng, a), device), axis), want)
    a = np.array([[2, NAN], [NAN, 3], [4, 5]])
    same(getattr(ndrs, name)(a, 0, dtype=F32), getattr(np, name)(a, 0, F32))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("repeats", [1, 3000])
def test_no_intermediate_leaves_the_range(dtype, repeats, device):
    info = np.finfo(dtype)
    for size in [info.max / dtype.type(2), info.smallest_normal * dtype.type(2**20)]:
        x = put(np.array([size, NAN, size, size] * repeats, dtype), device)
        assert ndrs.nanmean(x).item() == pytest.approx(float(size), 4 * float(info.eps), 0)
        assert ndrs.nanvar(x).item() == 0
        x = put(np.array([size, NAN, -size] * repeats, dtype), device)
        assert ndrs.nanstd(x).item() == pytest.approx(float(size), 4 * float(info.eps), 0)


def test_a_large_mean_does_not_spoil_the_variance(device, rng):
    a = (1e6 + rng.random(5000) / 4).astype(F32)
    a[rng.random(5000) < 0.9] = NAN
    numbers = a[a == a].tolist()
    x = put(a, device)
    assert ndrs.nanvar(x).item() == pytest.approx(statistics.pvariance(numbers), 1e-5)
    assert ndrs.nanstd(x, correction=1).item() == pytest.approx(statistics.stdev(numbers), 1e-5)


def test_results_that_a_float_holds_are_exact():
    for number in range(1, 50):
        for count in [3, 5, 7]:
            x = ndrs.asarray([0.0, 2.0 * number, NAN] * count)
            assert (x.nanmean().item(), ndrs.nanstd(x).item()) == (number, number)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_large_tensors(dtype, backend, rng):
    # Sums of whole numbers are exact in any order.
    a = rng.integers(-9, 10, (701, 515)).astype(dtype)
    a[rng.random(a.shape) < 0.3] = NAN
    a[5] = a[:, 7] = NAN
    # A NaN that a sum makes is not skipped.
    a[0, 0] = a[-1, -1] = INF
    a[0, -1] = -INF
    x = put(a, backend)
    for name in ["nansum", "nanmean", "nanmin", "nanmax"]:
        for axis in [None, 0, 1]:
            same(getattr(ndrs, name)(x, axis), from_numpy(name, a, axis), f"{name} along {axis}")
        same(getattr(ndrs, name)(x[1:-1, ::2]), from_numpy(name, a[1:-1, ::2]), name)
    # Only a filler that has no effect may be skipped.
    filled_sum = ndrs.fuse(lambda x: ndrs.where(x == x, x, 1).sum(axis=1))
    same(filled_sum(x), np.where(a == a, a, 1).sum(axis=1))


def test_dtype_and_out():
    a = np.array([[1.5, NAN], [2.5, 4]], F32)
    for name in ["nansum", "nanprod", "nanmean"]:
        for dtype in [F64, "complex64"]:
            same(getattr(ndrs, name)(a, 0, dtype=dtype), getattr(np, name)(a, 0, dtype))
    same(ndrs.asarray(a).nansum(dtype="int16"), np.nansum(a, dtype="int16"))
    out = ndrs.zeros(2)
    assert ndrs.nanmax(a, 1, out=out) is out and out.tolist() == [1.5, 4]
    with pytest.raises(TypeError, match="nanmean: not supported for int8"):
        ndrs.nanmean(a, dtype="int8")
    with pytest.raises(TypeError, match="not supported for complex"):
        ndrs.nanmax(a * 1j)
    with pytest.raises(IndexError, match="nanvar"):
        ndrs.nanvar(a, 2)


def test_a_sum_fuses_with_the_ops_before_it(rng):
    x = put(rng.standard_normal((300, 300)))
    plan = ndrs.explain(lambda x: ndrs.nansum(ndrs.sqrt(x), 1), x)
    assert len(plan) == 1
