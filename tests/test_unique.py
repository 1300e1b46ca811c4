"""`unique` against NumPy's, with each of its options."""

import ndrs
import numpy as np
import pytest

from .support import BF16, BOOL, COMPLEX, F16, F32, F64, INTS, pick, put, same, scatter, values

FLAGS = ["return_index", "return_inverse", "return_counts", "equal_nan"]


def assert_same_parts(got, want, note):
    assert isinstance(got, tuple) == isinstance(want, tuple)
    parts = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    for got_part, wanted_part in parts:
        same(got_part, wanted_part, note, zeros=False)
        assert got_part.is_contiguous()


@pytest.mark.parametrize("dtype", [BOOL, *INTS, F16, F32, F64, *COMPLEX], ids=str)
def test_elements_and_slices(dtype, device, rng):
    for _ in range(60):
        shape = [pick(rng, [0, 1, 1, 2, 2, 3, 3, 4]) for _ in range(rng.integers(4))]
        axis = None
        if shape and rng.random() < 0.6:
            axis = int(rng.integers(-len(shape), len(shape)))
            shape[axis] = pick(rng, [0, 1, 2, 9, 300])
        choices = values(rng, pick(rng, [1, 2, 3, 20]), dtype)
        if dtype.kind in "fc" and rng.random() < 0.5:
            choices = np.append(choices, np.array([np.nan, 0.0, -0.0], dtype))
        a = np.asarray(rng.choice(choices, shape))
        options = {flag: bool(rng.integers(2)) for flag in FLAGS} | {"axis": axis}
        # Only with `return_index` is NumPy's sort stable, which decides the order of the NaNs.
        # In slices of float16 alone, it puts NaN first.
        wide = a.astype(F32) if dtype == F16 else a
        distinct, index, inverse, counts = np.unique(
            wide, True, True, True, axis, equal_nan=options["equal_nan"]
        )
        distinct = distinct.astype(dtype)
        asked = zip([index, inverse, counts], FLAGS, strict=False)
        extras = [part for part, flag in asked if options[flag]]
        want = (distinct, *extras) if extras else distinct
        unique = pick(
            rng, [ndrs.unique, ndrs.fuse(lambda x, **named: ndrs.unique(x.copy(), **named))]
        )
        got = unique(put(scatter(rng, a), device), **options)
        assert_same_parts(got, want, f"{shape} {options}")


def test_narrow_floats_have_one_nan():
    a = np.array([np.nan, 2, np.nan, -1, 2], BF16)
    same(ndrs.unique(put(a)), np.array([-1, 2, np.nan], BF16))


def test_any_byte_but_zero_is_the_same_bool():
    rows = ndrs.asarray([[2, 0], [1, 1], [1, 0]], "uint8").view("bool")
    assert ndrs.unique(rows, axis=0).tolist() == [[True, False], [True, True]]


def test_numpys_function_runs_natively(monkeypatch):
    monkeypatch.delattr("ndrs._numpy._run_in_numpy")
    a = np.array([[3, 1], [3, 1], [0, 4]])
    want = np.unique(a, return_counts=True, axis=0)
    assert_same_parts(np.unique(put(a), return_counts=True, axis=0), want, "")


@pytest.mark.parametrize("shape", [(), (2,), (2, 2)])
def test_an_axis_out_of_range(shape):
    with pytest.raises(np.exceptions.AxisError, match="unique"):
        ndrs.unique(ndrs.ones(shape), axis=len(shape))
