"""Complex numbers are ordered as NumPy orders them."""

import ndrs
import numpy as np
import pytest

from .support import COMPLEX, get, put, same, scatter


def with_ties(rng, shape, dtype):
    parts = rng.choice([-np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan], (*shape, 2))
    return parts.astype(np.finfo(dtype).dtype).view(dtype)[..., 0]


def test_a_nan_in_either_part_sorts_last():
    assert ndrs.argsort(ndrs.asarray([complex(1, np.nan), 1 + 1j, 2])).tolist() == [1, 2, 0]


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_sort_and_argsort(dtype, device, rng):
    for shape in [(0,), (1,), (300,), (4, 0), (5, 40, 3)]:
        a = scatter(rng, with_ties(rng, shape, dtype))
        x = put(a, device)
        for axis in range(a.ndim):
            same(ndrs.argsort(x, axis), np.argsort(a, axis, stable=True))
            same(ndrs.sort(x, axis), np.sort(a, axis, stable=True))
            # Ties keep their order when descending too.
            from_the_end = np.flip(np.argsort(np.flip(a, axis), axis, stable=True), axis)
            same(ndrs.argsort(x, axis, descending=True), a.shape[axis] - 1 - from_the_end)


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_searchsorted_and_sets(dtype, device, rng):
    ordered = np.sort(with_ties(rng, (30,), dtype))
    sought = with_ties(rng, (200,), dtype)
    for values in [sought, sought.real]:
        x = put(values, device)
        for side in ["left", "right"]:
            want = np.searchsorted(ordered, values, side)
            same(ndrs.searchsorted(put(ordered, device), x, side), want)
        same(ndrs.isin(x, put(ordered, device)), (values[:, None] == ordered).any(1))
    distinct = get(ndrs.unique_values(put(sought, device)))
    np.testing.assert_array_equal(distinct, np.unique(sought, equal_nan=False))
