"""Medians, quantiles, partitions and `topk`, against NumPy, PyTorch and sorting."""

import warnings

import ndrs
import numpy as np
import pytest

from .support import (
    BOOL,
    C64,
    F16,
    F32,
    F64,
    FLOATS,
    FP8,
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
from .test_sets import clustered, near_ties

PICKING = ["lower", "higher", "nearest", "inverted_cdf", "closest_observation"]
INTERPOLATING = [
    *["linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf"],
    *["hazen", "weibull", "median_unbiased", "normal_unbiased"],
]
I64 = np.dtype("int64")


def random_axes(rng, ndim):
    if ndim == 0 or rng.random() < 0.25:
        return None
    if rng.random() < 0.6:
        return int(rng.integers(-ndim, ndim))
    return tuple(map(int, rng.permutation(ndim)[: rng.integers(ndim + 1)]))


def comparable(array):
    """The same order in a dtype that NumPy sorts rightly."""
    return array.astype(F64) if array.dtype in FLOATS else array


def patterns(rng, length, dtype):
    """Rows that take each branch of a selection, some of which defeat simple pivots."""
    ramp = np.arange(length)
    yield values(rng, length, dtype)
    yield rng.permutation(length).astype(dtype)
    yield pick(rng, [ramp, ramp[::-1], np.minimum(ramp, ramp[::-1]), ramp % 7]).astype(dtype)
    yield (rng.random(length) < pick(rng, [0, 0.01, 0.5, 1])).astype(dtype)
    if dtype in INTS:
        yield clustered(rng, length, dtype)
        yield np.full(length, np.iinfo(dtype).max, dtype)
    if dtype.itemsize == 8:
        yield near_ties(rng, length, dtype)


def check_selection(rng, a, x, axis):
    """Checks `partition`, `argpartition` and `topk` of the tensor `x`, whose values are `a`."""
    length = a.shape[axis]
    kth = rng.integers(-length, length, pick(rng, [1, 1, 2, 5, 40]))
    order = np.argsort(comparable(a), axis, stable=True)
    ordered = np.take_along_axis(a, order, axis)

    # Sorting each stretch between ranks sorts the whole only if every element is in its stretch.
    cuts = sorted({*(kth % length), *(kth % length + 1)})
    parts = np.split(comparable(get(ndrs.partition(x, kth, axis))), cuts, axis)
    resorted = np.concatenate([np.sort(part, axis) for part in parts], axis)
    np.testing.assert_array_equal(resorted, comparable(ordered))

    positions = ndrs.argpartition(x, kth, axis)
    assert positions.dtype == I64 and positions.is_contiguous()
    stretches = zip(np.split(get(positions), cuts, axis), np.split(order, cuts, axis), strict=True)
    for got, want in stretches:
        np.testing.assert_array_equal(np.sort(got, axis), np.sort(want, axis))

    k = min(length, pick(rng, [0, 1, 2, 10, 100, length // 3, length]))
    check_topk(a, x, k, axis)


def check_topk(a, x, k, axis):
    ascending = np.argsort(comparable(a), axis, stable=True)
    backwards = np.argsort(np.flip(comparable(a), axis), axis, stable=True)
    descending = a.shape[axis] - 1 - np.flip(backwards, axis)
    for largest, ranked in [(False, ascending), (True, descending)]:
        want = np.take(ranked, range(k), axis)
        top = ndrs.topk(x, k, axis, largest)
        same(top.indices, want)
        same(top.values, np.take_along_axis(a, want, axis))


def test_selection_in_one_row(backend, rng):
    for length in [1, 2, 3, 4, 5, 31, 33, 64, 65, 128, 129, 257, 1500, 9000]:
        for dtype in [F32, F64, I64, pick(rng, REALS)]:
            for a in patterns(rng, length, dtype):
                check_selection(rng, a, put(a, backend), 0)


def test_selection_in_any_layout(device, rng):
    for _ in range(150):
        a = values(rng, random_shape(rng), pick(rng, REALS))
        if a.ndim and a.size:
            x = put(scatter(rng, a), device)
            check_selection(rng, a, x, int(rng.integers(-a.ndim, a.ndim)))
            same(x, a)


@pytest.mark.heavy
@pytest.mark.parametrize("dtype", [F32, F64, I64, np.dtype("uint8")], ids=str)
def test_threads_share_long_rows(dtype, rng):
    ndrs.set_num_threads(3)
    # The last part of a shared row is too short to partition in vectors.
    for a in patterns(rng, 5 * 2**16 + 3, dtype):
        check_selection(rng, a, put(a), 0)
        q = rng.random(3)
        want = np.nanquantile(a, q, method="lower")
        same(ndrs.nanquantile(a, q, method="lower"), want, zeros=False)
    for shape in [(2, 300_000), (300, 700)]:
        a = values(rng, shape, dtype, special=False)
        check_selection(rng, a, put(a), 1)
        same(ndrs.median(a, 1), np.median(a, 1))


@pytest.mark.parametrize("dtype", [F32, F64, I64, BOOL, FP8[0]], ids=str)
def test_a_few_of_a_long_row_are_found_by_groups(dtype, device, rng):
    for length in [2**14, 20_011]:
        rows = np.stack(list(patterns(rng, length, dtype)))
        if dtype in FLOATS:
            rows[1, :-3] = np.nan
        # The extremes of this row lie after the last whole group.
        rows[2, -2:] = np.array([0, 1]) if dtype == BOOL else np.array([-400, 400])
        x = put(rows.T.copy(), device)
        for k in [1, 7, 60]:
            check_topk(rows.T, x, k, 0)
            check_topk(rows[0], x[:, 0], k, 0)


def test_complex_numbers_are_partitioned_as_they_sort(rng):
    a = values(rng, (5, 40), C64, special=False)
    same(ndrs.partition(a, 7)[:, 7], np.sort(a)[:, 7])
    same(ndrs.argpartition(a, 7)[:, 7], np.argsort(a)[:, 7])


def test_any_byte_but_zero_is_true():
    x = ndrs.asarray([2, 0, 1, 3], "uint8").view(BOOL)
    assert ndrs.topk(x, 2).indices.tolist() == [0, 2]
    assert ndrs.median(x).item() == 1


def test_partitions_flatten_and_work_in_place(rng):
    a = rng.permutation(600).reshape(2, 300)
    assert ndrs.partition(a, 123, None)[123] == 123
    assert a.ravel()[ndrs.asarray(a).argpartition(123, axis=None)[123]] == 123
    x = ndrs.asarray(a, copy=True)
    assert x.T.partition(50, 0) is None
    same(x[:, 50], np.sort(a)[:, 50])
    with pytest.raises(ValueError, match="overlaps itself"):
        ndrs.broadcast_to(x[0], (2, 300)).partition(1)


def test_selection_among_no_elements():
    for shape in [(0,), (3, 0), (0, 3)]:
        a = np.zeros(shape, F32)
        same(ndrs.partition(a, 1), np.partition(a, 1))
        same(ndrs.argpartition(a, 1), np.argpartition(a, 1))
        same(ndrs.topk(a, 0).values, a[..., :0])
    assert ndrs.topk(np.zeros((0, 3)), 2).indices.shape == (0, 2)


@pytest.mark.heavy
def test_topk_is_pytorchs(rng):
    import torch

    a = rng.permutation(6000).reshape(3, 50, 40).astype(F32)
    a[1, 2, 3] = np.nan
    for axis in [0, 1, -1]:
        for largest in [True, False]:
            want = torch.from_numpy(a).topk(3, axis, largest)
            got = ndrs.asarray(a).topk(3, axis, largest)
            same(got.values, want.values.numpy())
            same(got.indices, want.indices.numpy())


def from_numpy(name, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(getattr(np, name)(*args, **kwargs))


def with_nans(rng, a):
    if a.dtype in FLOATS:
        a[rng.random(a.shape) < pick(rng, [0, 0.01, 0.3, 0.9])] = np.nan
    return a


@pytest.mark.parametrize("method", PICKING + INTERPOLATING)
def test_quantiles_are_numpys(method, device, rng):
    for _ in range(40):
        dtype = pick(rng, [F16, F32, F64, F64, *INTS[::3]])
        a = with_nans(rng, values(rng, random_shape(rng, 1500), dtype, special=False))
        if a.size == 0:
            continue
        name = pick(rng, ["quantile", "percentile", "nanquantile", "nanpercentile"])
        # Eighths often fall on an element, or halfway between two.
        fractions = pick(rng, [rng.random(6), rng.integers(0, 9, 6) / 8])
        q = fractions * (100 if "percentile" in name else 1)
        q = pick(rng, [float(q[0]), q[0], q.tolist(), q.reshape(2, 3), q[:1]])
        options = {"method": method, "keepdims": bool(rng.integers(2))}
        axis = random_axes(rng, a.ndim)
        got = getattr(ndrs, name)(put(scatter(rng, a), device), q, axis, **options)

        # NumPy's `nan` forms take their dtype from the first lane, so the plain forms decide.
        plain = from_numpy(name.removeprefix("nan"), np.zeros_like(a), q, axis, **options)
        want = from_numpy(name, a.astype(F64), np.ravel(q), axis, **options).reshape(plain.shape)
        assert (got.dtype, got.shape, got.is_contiguous()) == (plain.dtype, plain.shape, True)
        tolerance = 0 if method in PICKING else 4 * np.finfo(plain.dtype).eps
        np.testing.assert_allclose(get(got).astype(F64), want, tolerance, tolerance)


def test_medians_are_numpys_to_the_bit(backend, rng):
    for _ in range(150):
        dtype = pick(rng, [BOOL, F16, F32, F64, *INTS])
        a = with_nans(rng, values(rng, random_shape(rng), dtype, special=False))
        axis = random_axes(rng, a.ndim)
        keepdims = bool(rng.integers(2))
        x = put(scatter(rng, a), backend)
        if a.size == 0:
            same(ndrs.median(x, axis), from_numpy("mean", a, axis))
            continue
        same(ndrs.median(x, axis, keepdims=keepdims), np.median(a, axis, keepdims=keepdims))
        want = from_numpy("nanmedian", a.astype(F64), axis, keepdims=keepdims)
        same(ndrs.nanmedian(x, axis, keepdims=keepdims), want.astype(np.median(a).dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_medians_of_every_float(dtype, rng):
    a = values(rng, (30, 601), dtype)
    wide = a.astype(F64)
    same(ndrs.nanquantile(a, 0.3, 1, method="lower").astype(F64), [
        np.sort(row)[int(0.3 * (np.count_nonzero(row == row) - 1))] for row in wide
    ], zeros=False)  # fmt: skip
    a[np.isnan(wide)] = 0
    want = np.median(a.astype(F64), 1).astype(F32 if dtype in FP8 else dtype)
    same(ndrs.median(a, 1), want, zeros=False)


@pytest.mark.parametrize("q", [0, 1, 0.5, [0, 1], [], np.float32(0.25), np.array(0.5)], ids=repr)
@pytest.mark.parametrize("dtype", [F16, F32, *INTS[:3]], ids=str)
def test_dtypes_follow_q_as_in_numpy(q, dtype):
    a = np.arange(6).astype(dtype)
    same(ndrs.asarray(a).quantile(q), np.quantile(a, q))
    assert ndrs.percentile(a, q).dtype == np.percentile(a, q).dtype


def test_interpolation_does_not_overflow():
    big = np.finfo(F64).max
    assert ndrs.quantile([-big, big], [0.5, 0.75]).tolist() == [0, pytest.approx(big / 2)]
    assert ndrs.median([big, big]) == big
    assert ndrs.quantile(np.array([-128, 127], "int8"), 0.2) == -77
    inf = np.inf
    assert ndrs.quantile([-inf, 1, inf, inf], [0, 0.1, 1 / 3, 0.5, 0.9]).tolist() == [
        *[-inf, -inf, 1, inf, inf]
    ]
    assert np.isnan(ndrs.median([-inf, inf]).item())


def test_order_statistics_inside_fuse_and_of_broadcast_views(rng):
    a = values(rng, (40, 300), F32, special=False)

    @ndrs.fuse
    def work(x):
        centred = x * 2 - ndrs.median(x * 2, 1, keepdims=True)
        return centred, ndrs.topk(centred + 1, 3).values, ndrs.partition(x + 1, 7)[:, 7]

    centred, top, seventh = work(put(a))
    same(centred, a * 2 - np.median(a * 2, 1, keepdims=True))
    same(top, np.sort(get(centred) + 1)[:, :-4:-1])
    same(seventh, np.sort(a + 1)[:, 7])
    view = np.broadcast_to(a[0], a.shape)
    check_selection(rng, view, ndrs.broadcast_to(put(a[0]), a.shape), 0)
    same(ndrs.median(view, 0), a[0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("quantile(x, 1.5)", ValueError, "from 0 to 1, and not 1.5"),
        ("quantile(x, [0.5, nan])", ValueError, "not NaN"),
        ("nanpercentile(x, -1)", ValueError, "from 0 to 100"),
        ("quantile(x, 1j)", TypeError, "q must be real"),
        ("quantile(x, 0.5, method='cubic')", ValueError, '"cubic" is not a method'),
        ("quantile(zeros(0, int8), 0.5, method='lower')", ValueError, "no elements"),
        ("quantile(x, zeros((1,) * 64), 0)", ValueError, "64"),
        ("quantile(x, broadcast_to(0.5, (2**50,)))", MemoryError, "allocate"),
        ("median(x, (0, 0))", ValueError, "median"),
        ("median(x, 2)", IndexError, "median"),
        ("median(x * 1j)", TypeError, "not supported for complex"),
        ("median(broadcast_to(0.5, (2**50,)))", MemoryError, "allocate"),
        ("partition(x, 3)", ValueError, "kth 3 is out of bounds"),
        ("argpartition(x, [0, -4])", ValueError, "kth -4 is out of bounds"),
        ("partition(x, 0.5)", TypeError, "integer"),
        ("partition(x[0, 0], 0)", IndexError, "partition"),
        ("topk(x, 4)", ValueError, "only 3 elements"),
        ("topk(x, -1)", ValueError, "cannot be -1"),
        ("topk(x * 1j, 1)", TypeError, "not supported for complex"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, vars(ndrs) | {"x": ndrs.ones((2, 3))})


@pytest.mark.parametrize("name", ["quantile", "percentile", "nanquantile", "nanpercentile"])
def test_numpys_functions_run_natively(name):
    # NumPy's own interpolation wraps around here.
    x = ndrs.asarray([-128, 127], "int8")
    assert getattr(np, name)(x, q=20 if "percentile" in name else 0.2, axis=0) == -77
    # NumPy finds a position in the dtype of `q`, so such a call is left to it.
    a = np.arange(11.0)
    q = np.float32(10 if "percentile" in name else 0.1)
    function = getattr(np, name)
    same(function(put(a), q, method="higher"), function(a, q, method="higher"))
