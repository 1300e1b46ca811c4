"""`sliding_window_view` against NumPy's."""

import ndrs
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from .support import C128, F16, F64, INTS, pick, put, same, scatter, values


def test_random_windows(device, rng):
    compared = 0
    for _ in range(300):
        shape = [pick(rng, [0, 1, 3, 4, 6, 7]) for _ in range(rng.integers(1, 4))]
        a = values(rng, shape, pick(rng, [*INTS, F16, F64, C128]))
        axis = None
        if rng.random() < 0.7:
            axis = rng.integers(-len(shape), len(shape), rng.integers(1, 4)).tolist()
        window = rng.integers(0, 4, len(axis or shape)).tolist()
        x = put(scatter(rng, a), device)
        try:
            want = sliding_window_view(a, window, axis)
        except ValueError:
            with pytest.raises(ValueError, match="does not fit"):
                ndrs.sliding_window_view(x, window, axis)
            continue
        got = ndrs.sliding_window_view(x, window, axis)
        same(got, want)
        assert not got.writable
        assert got.size == 0 or ndrs.may_share_memory(got, x)
        compared += 1
    assert compared > 100


def test_windows_of_a_pending_tensor(rng):
    a = rng.integers(0, 9, (70, 90)).astype(F64)
    pooled = ndrs.fuse(lambda x: ndrs.sliding_window_view(x * 2, (3, 2)).sum(axis=(2, 3)))
    same(pooled(put(a)), sliding_window_view(a * 2, (3, 2)).sum(axis=(2, 3)))


def test_numpys_function_runs_natively(monkeypatch):
    monkeypatch.delattr("ndrs._numpy._run_in_numpy")
    same(sliding_window_view(ndrs.arange(3), 2), [[0, 1], [1, 2]])


def test_bad_arguments():
    x = ndrs.ones((3, 3))
    with pytest.raises(ValueError, match="each of 2 axes"):
        ndrs.sliding_window_view(x, 2)
    with pytest.raises(ValueError, match="negative"):
        ndrs.sliding_window_view(x, -1, 0)
    with pytest.raises(np.exceptions.AxisError):
        ndrs.sliding_window_view(x, 2, 2)
    with pytest.raises(ValueError, match="writeable"):
        ndrs.sliding_window_view(x, 2, 0, writeable=True)
    with pytest.raises(ValueError, match="limit of 64"):
        ndrs.sliding_window_view(x, [1] * 63, [0] * 63)
    with pytest.raises(ValueError, match="too big"):
        ndrs.sliding_window_view(ndrs.broadcast_to(x[0, 0], (2**40,)), 2**39)
