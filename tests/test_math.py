"""Accuracy of the functions that are not exactly rounded, against NumPy in a higher precision."""

import ndrs
import numpy as np
import pytest

from . import oracle
from .support import DTYPES, F32, F64, put, ulps, values


def sample(rng, dtype, count=60_000):
    """Every exponent and sign, the range where most uses fall, and the special values."""
    bits = rng.integers(0, 2 ** (8 * dtype.itemsize), count, dtype=f"u{dtype.itemsize}")
    ranges = [rng.uniform(-top, top, count // 2) for top in (1, 10, 110, 750)]
    return np.concatenate([bits.view(dtype), *ranges, values(rng, (200,), dtype)]).astype(dtype)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_exp(dtype, backend, rng):
    x = sample(rng, dtype)
    assert ulps(ndrs.exp(put(x, backend)), np.exp(x.astype(np.longdouble))).max() <= 1.5


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_pow(dtype, backend, rng):
    a, b = values(rng, (5000,), dtype), values(rng, (5000,), dtype)
    assert ulps(put(a, backend) ** put(b, backend), a.astype(np.longdouble) ** b).max() <= 2


def test_result_dtypes(device, rng):
    for dtype in DTYPES:
        x = values(rng, (50,), dtype, special=False)
        got = ndrs.exp(put(x, device))
        assert got.dtype == oracle.elementwise("exp", x).dtype
        assert ulps(got, np.exp(x.astype(F64).astype(np.longdouble))).max() <= 2
