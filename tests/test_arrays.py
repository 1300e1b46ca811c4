"""Scans, searching, sorting, sets, manipulation and pickling, against NumPy."""

import copy
import pickle

import ndrs
import numpy as np
import pytest

from .support import (
    BF16,
    BOOL,
    C64,
    C128,
    COMPLEX,
    DTYPES,
    F16,
    F32,
    F64,
    FLOATS,
    FP8,
    INTS,
    NARROW,
    get,
    pick,
    put,
    random_shape,
    same,
    scatter,
    values,
)

PLAIN = [BOOL, *INTS, F16, F32, F64]


def arrays(rng, dtypes=PLAIN, special=True, most=6000):
    for dtype in dtypes * 3:
        shape = tuple(n or 1 for n in random_shape(rng, most)) or (5,)
        yield (
            scatter(rng, values(rng, shape, dtype, special)),
            int(rng.integers(-len(shape), len(shape))),
        )


def test_argmax_down_few_columns(backend, rng):
    for dtype in ["int8", "int64", "float32", "float64"]:
        for shape in [(128, 2), (2, 1001, 3), (500, 15)]:
            a = rng.integers(-60, 60, shape).astype(dtype)
            if a.dtype.kind == "f":
                a[rng.random(shape) < 1 / shape[-2]] = np.nan
            same(put(a, backend).argmax(-2), a.argmax(-2))
            same(put(a, backend).argmin(-2), a.argmin(-2))


def test_argmax_and_argmin(backend, rng):
    for special in [False, True]:
        for a, axis in arrays(rng, special=special):
            for name in ["argmax", "argmin"]:
                options = {"axis": pick(rng, [axis, None]), "keepdims": bool(rng.integers(2))}
                same(getattr(put(a, backend), name)(**options), getattr(a, name)(**options))
    long = np.zeros(900_000, F32)
    long[[300_000, 800_000]] = 1
    assert put(long, backend).argmax().item() == 300_000
    long[[600_000, 700_000]] = np.nan
    assert put(long, backend).argmax().item() == put(long, backend).argmin().item() == 600_000


@pytest.mark.large
def test_argmax_past_2_to_the_31(device):
    x = ndrs.zeros(2**31 + 8, "uint8", device=device)
    x[2**31 + 5] = 1
    assert x.argmax().item() == 2147483653


def test_scans(backend, rng):
    for a, axis in arrays(rng, [BOOL, *INTS]):
        same(put(a, backend).cumsum(axis), a.cumsum(axis))
        same(
            ndrs.cumulative_prod(put(a, backend), axis=axis, include_initial=True),
            np.cumulative_prod(a, axis=axis, include_initial=True),
        )
    for a, axis in arrays(rng, [F32, F64, *COMPLEX], special=False):
        got = put(a, backend).cumsum(axis)
        assert got.dtype == a.dtype
        np.testing.assert_allclose(get(got), a.astype(C128).cumsum(axis), rtol=2e-7, atol=1e-9)
    assert ndrs.ones(5000, F16, device=backend).cumsum()[-1].item() == 5000
    assert ndrs.full(10**6, 0.1, F32, device=backend).cumsum()[-1].item() == pytest.approx(
        1e5, 1e-7
    )


def test_other_reductions(backend, rng):
    for a, axis in arrays(rng):
        x = put(a, backend)
        same(x.any(axis), a.any(axis))
        same(x.all(axis), a.all(axis))
        same(ndrs.count_nonzero(x, axis=axis), np.count_nonzero(a, axis=axis))
        same(ndrs.diff(x, axis=axis, n=2), np.diff(a, 2, axis))
        if a.dtype not in FLOATS:
            same(x.prod(axis), a.prod(axis))
    for dtype in [F32, C128]:
        a = (1 + values(rng, (40, 50), dtype, special=False) / 100).astype(dtype)
        np.testing.assert_allclose(get(put(a, backend).prod(0)), a.prod(0), rtol=1e-5)


def test_variance_is_centred(backend, rng):
    for shape, axis in [((3, 5000), 1), ((5000, 3), 0), ((70, 70), None)]:
        a = (1e6 + rng.standard_normal(shape)).astype(F32)
        np.testing.assert_allclose(
            get(put(a, backend).var(axis)), a.astype(F64).var(axis), rtol=1e-6
        )
        np.testing.assert_allclose(
            get(put(a, backend).std(axis, ddof=1)), a.astype(F64).std(axis, ddof=1), rtol=1e-6
        )
    same(put(np.array([0, 1000], F16), backend).std(), F16.type(500))


def test_sorting(device, rng):
    for a, axis in arrays(rng, [*PLAIN, BF16, *FP8], most=20_000):
        x = put(a, device)
        wide = a.astype(F32) if a.dtype in NARROW else a
        order = np.argsort(wide, axis, stable=True)
        same(ndrs.argsort(x, axis=axis), order)
        same(ndrs.sort(x, axis=axis), np.take_along_axis(a, order, axis), zeros=False)
        backwards = (
            a.shape[axis] - 1 - np.flip(np.argsort(np.flip(wide, axis), axis, stable=True), axis)
        )
        same(ndrs.argsort(x, axis=axis, descending=True), backwards)
        same(
            ndrs.sort(x, axis=axis, descending=True),
            ndrs.take_along_axis(x, put(backwards, device), axis=axis),
            zeros=False,
        )


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_share_the_sort_of_one_long_row(threads, backend, rng):
    ndrs.set_num_threads(threads)
    for dtype in [F32, F64, np.dtype("int32"), np.dtype("uint64"), F16]:
        a = values(rng, (150_001,), dtype)
        for row in [a, np.sort(a), a[rng.integers(0, 3, len(a))], np.full_like(a, 7)]:
            # NumPy 2.4's default sort misplaces float16 on AVX-512.
            want = np.sort(row, stable=True)
            same(ndrs.sort(put(row, backend)), want, zeros=False)
            same(ndrs.sort(put(row, backend), descending=True), want[::-1], zeros=False)


def test_searching_and_sets(device, rng):
    for a, _ in arrays(rng, [BOOL, INTS[0], INTS[7], F32], most=500):
        x = put(a, device)
        others = np.sort(values(rng, (rng.integers(20),), a.dtype))
        for got, want in zip(ndrs.nonzero(x), np.nonzero(a), strict=True):
            same(got, want)
        for side in ["left", "right"]:
            same(
                ndrs.searchsorted(put(others, device), x, side=side),
                np.searchsorted(others, a, side),
            )
        same(ndrs.isin(x, put(others, device)), np.isin(a, others))
        unique = ndrs.unique_all(x)
        want = np.unique(a, return_index=True, return_counts=True, equal_nan=False)
        for got, wanted in zip(
            [unique.values, unique.indices, unique.counts, ndrs.unique_values(x)],
            [*want, want[0]],
            strict=True,
        ):
            same(got, wanted, zeros=False)
        same(unique.values[unique.inverse_indices], a, zeros=False)
    z = put([1j, 1, 1j, 0], device)
    assert ndrs.unique_counts(z).counts.tolist() == [1, 2, 1]
    assert ndrs.isin(z, 1j).tolist() == [True, False, True, False]


def test_manipulation(device, rng):
    for a, axis in arrays(rng, [BOOL, INTS[1], F32, C128], most=400):
        x = put(a, device)
        counts = rng.integers(0, 3, a.shape[axis])
        same(ndrs.concat([x, x.astype(C64)], axis=axis), np.concat([a, a.astype(C64)], axis))
        same(ndrs.stack([x, x], axis=axis), np.stack([a, a], axis))
        same(ndrs.flip(x, axis=axis), np.flip(a, axis))
        same(ndrs.roll(x, -3, axis=axis), np.roll(a, -3, axis))
        same(ndrs.moveaxis(x, axis, 0), np.moveaxis(a, axis, 0))
        same(ndrs.tile(x, (2, 3)), np.tile(a, (2, 3)))
        same(ndrs.repeat(x, 2, axis=axis), np.repeat(a, 2, axis))
        same(ndrs.repeat(x, put(counts, device), axis=axis), np.repeat(a, counts, axis))
        for how in [[1, 3], a.shape[axis]]:
            for got, want in zip(ndrs.split(x, how, axis), np.split(a, how, axis), strict=True):
                same(got, want)
        if a.ndim > 1:
            same(ndrs.tril(x, k=1), np.tril(a, 1))
    with pytest.raises(ValueError, match=r"\(2,\) and \(1, 2\)"):
        ndrs.concat([ndrs.ones(2), ndrs.ones((1, 2))])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad(mode, device, rng):
    options = {"constant_values": 7} if mode == "constant" else {}
    for _ in range(15):
        a = values(rng, tuple(rng.integers(1, 5, rng.integers(1, 4))), F32)
        widths = pick(rng, [2, (0, 3), rng.integers(0, 9, (a.ndim, 2))])
        same(ndrs.pad(put(a, device), widths, mode, **options), np.pad(a, widths, mode, **options))


def test_creation(device):
    same(ndrs.eye(3, 4, k=1, device=device), np.eye(3, 4, 1))
    same(ndrs.linspace(-1, 2, 7, device=device), np.linspace(-1, 2, 7))
    same(
        ndrs.linspace(0, 1j, 4, endpoint=False, device=device),
        np.linspace(0, 1j, 4, endpoint=False),
    )
    same(ndrs.arange(5, 100_000, 3, device=device), np.arange(5, 100_000, 3))
    same(ndrs.arange(0, 5000, 0.5, dtype=F32, device=device), np.arange(0, 5000, 0.5, F32))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickling(protocol, device, rng):
    for dtype in DTYPES:
        x = put(scatter(rng, values(rng, random_shape(rng), dtype)), device)
        for twin in [pickle.loads(pickle.dumps(x, protocol)), copy.copy(x), copy.deepcopy(x)]:
            same(twin, x)
            assert twin.device == x.device and twin.writable and not ndrs.may_share_memory(twin, x)


def test_pickling_out_of_band():
    x = ndrs.ones((100, 100), BF16)
    buffers = []
    stream = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert len(stream) < 200 and ndrs.may_share_memory(pickle.loads(stream, buffers=buffers), x)


def test_the_namespace():
    info = ndrs.__array_namespace_info__()
    assert ndrs.ones(1).__array_namespace__(api_version="2025.12") is ndrs
    assert (
        list(info.dtypes(kind="real floating")) == ["float32", "float64"]
        and info.devices()[0] == "cpu"
    )


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "bfloat16", "complex64"])
def test_bytes_are_those_of_the_elements(dtype, device):
    a = np.arange(6).reshape(2, 3).astype(dtype)
    x = put(a, device)
    for index in [0, ..., np.s_[:, ::-2], np.s_[:0], np.s_[1, 2, ...]]:
        assert bytes(x[index]) == a[index].tobytes()
    assert bytes(x.size * ndrs.ones(1, "int8")[0]) == bytes(6)
