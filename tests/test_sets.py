"""Sorts, searches and sets against NumPy, on data that takes each of their methods."""

import ndrs
import numpy as np
import pytest

from .support import BF16, BOOL, F16, F32, F64, INTS, get, pick, put, same, scatter, values

# Around a group of searches, the shortest row that is counted, and enough work for several threads.
LENGTHS = [0, 1, 2, 15, 16, 17, 255, 256, 1500, 70_001]


def clustered(rng, length, dtype):
    """Integers in a range of random width, which may touch either end of the dtype's."""
    info = np.iinfo(dtype)
    span = min(pick(rng, [0, 3, 200, 5000, 2**40]), info.max - info.min)
    least = pick(rng, [info.min, info.max - span, max(info.min, -span // 2)])
    return rng.integers(least, least + span, length, dtype=dtype, endpoint=True)


def near_ties(rng, length, dtype):
    """64-bit values that differ only in their last bits, beside some that are far away."""
    bits = np.float64(1.5).view(np.uint64) + rng.integers(0, 50, length, dtype=np.uint64)
    array = bits.view(dtype)
    far = rng.random(length) < 0.05
    array[far] = values(rng, far.sum(), dtype)
    return array


def samples(rng):
    for length in LENGTHS:
        for dtype in INTS:
            yield clustered(rng, length, dtype)
        for dtype in [BOOL, F16, F32, F64, pick(rng, INTS)]:
            yield values(rng, length, dtype)
        for dtype in [F64, np.dtype("int64"), np.dtype("uint64")]:
            yield near_ties(rng, length, dtype)


def test_sorts_are_stable_both_ways(backend, rng):
    for a in samples(rng):
        x = put(a, backend)
        order = np.argsort(a, stable=True)
        same(ndrs.argsort(x), order)
        same(ndrs.sort(x), a[order], zeros=False)
        backwards = len(a) - 1 - np.argsort(a[::-1], stable=True)[::-1]
        same(ndrs.argsort(x, descending=True), backwards)
        same(ndrs.sort(x, descending=True), a[backwards], zeros=False)


def test_rows_of_one_sort_may_take_different_methods(backend, rng):
    a = np.stack([clustered(rng, 900, np.int64) for _ in range(30)])
    same(ndrs.sort(put(a, backend)), np.sort(a))
    same(ndrs.argsort(put(a, backend)), np.argsort(a, stable=True))


def test_unique(rng):
    for a in samples(rng):
        x = put(scatter(rng, a))
        want = np.unique_all(a)
        for got, wanted in zip(ndrs.unique_all(x), want, strict=True):
            same(got, wanted)
        counted = ndrs.unique_counts(x)
        same(counted.values, want.values)
        same(counted.counts, want.counts)
        same(ndrs.unique_values(x), want.values, zeros=False)


@pytest.mark.parametrize("zeros", [[0.0, -0.0], [-0.0, 0.0], [-0.0], [0.0]])
def test_counted_values_have_the_bits_that_they_first_had(zeros):
    nans = np.array([0xFFC00001, 0x7FC00002], np.uint32).view(F32)
    a = np.concatenate([nans[:1], F32.type([2, *zeros, -1]), nans[1:]])
    want = np.concatenate([F32.type([-1, zeros[0], 2]), nans])
    assert get(ndrs.unique_counts(put(a)).values).tobytes() == want.tobytes()


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side, rng):
    for a in samples(rng):
        sought = np.concatenate([values(rng, 40, a.dtype), a[:20_000]])
        ordered = np.sort(a)
        got = ndrs.searchsorted(put(scatter(rng, ordered)), put(sought), side=side)
        same(got, np.searchsorted(ordered, sought, side))


def test_searches_compare_mixed_dtypes_exactly(rng):
    dtypes = [BOOL, *INTS, F16, BF16, F32, F64]
    for own in dtypes:
        for other in dtypes:
            ordered = ndrs.sort(put(values(rng, 50, own)))
            sought = put(values(rng, (37, 1), other))
            is_before = (ordered < sought) | (ndrs.isnan(sought) & ~ndrs.isnan(ordered))
            same(ndrs.searchsorted(ordered, sought[:, 0]), is_before.sum(axis=1))
            same(ndrs.isin(sought, ordered), (ordered == sought).any(axis=1, keepdims=True))


def test_a_search_of_unsorted_data_stays_in_bounds(rng):
    found = get(ndrs.searchsorted(put(values(rng, 1000, F32)), put(values(rng, 1000, F32))))
    assert found.min() >= 0 and found.max() <= 1000


def test_isin(rng):
    for a in samples(rng):
        others = a[: len(a) // 3]
        sought = np.concatenate([values(rng, 40, a.dtype), a])
        same(ndrs.isin(put(sought), put(scatter(rng, others))), np.isin(sought, others))
