"""`uniform` stays inside its interval, whatever rounding does."""

import ml_dtypes
import ndrs
import numpy as np
import pytest

from .support import BF16, F16, F32, F64, FLOATS, get, put

COUNT = 20_000


def draw(low, high, dtype, device, size=COUNT):
    result = ndrs.random.default_rng(1).uniform(low, high, size, dtype=dtype, device=device)
    assert result.dtype == dtype
    return get(result).astype(F64)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_samples_stay_in_the_interval(dtype, device):
    info = ml_dtypes.finfo(dtype)
    eps = float(info.eps)
    top = float(info.max)
    least = float(info.smallest_subnormal)
    intervals = [
        (0, 1),
        (-1, 0),
        (0.1, 0.7),
        (-3.3, -1.1),
        (1, 1 + eps),
        (1 - 2 * eps, 1),
        (-1 - 3 * eps, -1),
        (-top, top),
        (top * (1 - 2 * eps), top),
        (0, 2 * least),
        (-2 * least, 0),
    ]
    for low, high in intervals:
        x = draw(low, high, dtype, device)
        assert low <= x.min() and x.max() < high, (low, high)
        # An interval that descends leaves out its end too.
        x = draw(high, low, dtype, device)
        assert low < x.min() and x.max() <= high, (high, low)

    lows, highs = np.array(intervals).T
    x = draw(put(lows, device), put(highs, device), dtype, device, (1000, len(intervals)))
    assert ((lows <= x) & (x < highs)).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_value_of_a_short_interval_is_drawn(dtype, device):
    eps = float(ml_dtypes.finfo(dtype).eps)
    for low, step in [(1, eps), (1 - 2 * eps, eps / 2), (-1, eps / 2)]:
        drawn = np.unique(draw(low, low + 4 * step, dtype, device))
        assert drawn.tolist() == [low + index * step for index in range(4)]


@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
def test_bounds_that_the_dtype_does_not_hold(dtype):
    eps = float(ml_dtypes.finfo(dtype).eps)
    # A comparison rounds the bound, here down to 1 + 2 eps.
    high = 1 + 2.25 * eps
    assert (ndrs.random.default_rng(1).uniform(1, high, COUNT, dtype=dtype) < high).all()
    assert set(draw(1 + 0.25 * eps, 1 + 3 * eps, dtype, "cpu")) == {1 + eps, 1 + 2 * eps}
    assert set(draw(1, 1 + 0.25 * eps, dtype, "cpu")) == {1}
    assert set(draw(1 + 0.6 * eps, 1 + 0.9 * eps, dtype, "cpu")) == {1}
    assert set(draw(0.3, 0.3, dtype, "cpu")) == {float(dtype.type(0.3))}


def test_bounds_out_of_range_are_refused():
    for high, dtype in [(1e6, F16), (1e39, F32), (np.inf, F64)]:
        with pytest.raises(OverflowError, match="out of range"):
            draw(0, high, dtype, "cpu")
    assert draw(0, 65536, F16, "cpu").max() < 65536
    with pytest.raises(ValueError, match="shape"):
        draw(ndrs.zeros((2, 3)), 1, F32, "cpu", 3)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_is_below_one(dtype, device):
    x = get(ndrs.random.default_rng(1).random(COUNT, dtype, device=device)).astype(F64)
    assert x.min() >= 0 and x.max() < 1
