"""Arguments that must be taken whole or refused, and never half obeyed."""

import itertools

import ndrs
import numpy as np
import pytest

from .support import INTS, put, same


@pytest.mark.parametrize("dtype", [dtype for dtype in INTS if dtype.kind == "i"], ids=str)
def test_an_integer_to_a_negative_power_is_refused(dtype, device):
    x = put(np.array([3, 1], dtype), device)
    exponents = put(np.array([2, -1], dtype), device)

    def in_place(x, exponent):
        x **= exponent

    for exponent in [-1, exponents, exponents[1], ndrs.broadcast_to(exponents[1], (2,))]:
        for function in [
            pow,
            in_place,
            lambda x, exponent: ndrs.pow(x, exponent, out=x),
            lambda x, exponent: (x + 1) ** (exponent * 1),
        ]:
            for run in [function, ndrs.fuse(function)]:
                with pytest.raises(ValueError, match="negative power -1"):
                    run(x, exponent)
    for base in [2, x.astype("uint8"), x > 1]:
        with pytest.raises(ValueError, match="negative power -1"):
            base**exponents
    assert x.tolist() == [3, 1]
    assert (x ** abs(exponents)).tolist() == [9, 1]
    assert (x.astype("float32") ** exponents).tolist() == [9, 1]
    assert (x[:0, None] ** exponents).shape == (0, 2)


@pytest.mark.parametrize("name", ["var", "std"])
def test_correction_and_ddof_are_one_option(name):
    a = np.array([1.0, 2, 6])
    x = ndrs.asarray(a)
    for function in [getattr(ndrs, name), getattr(ndrs.Tensor, name), getattr(np, name)]:
        for correction in [0, 1]:
            with pytest.raises(ValueError, match="correction"):
                function(x, correction=correction, ddof=1)
        for options in [{"correction": 1}, {"ddof": 1}, {"correction": 1, "ddof": 0}]:
            assert function(x, **options).item() == getattr(np, name)(a, ddof=1)


@pytest.mark.parametrize("name", ["var", "std", "mean"])
def test_an_out_error_names_the_function(name):
    with pytest.raises(TypeError, match=f"^{name}: cannot cast"):
        getattr(ndrs, name)(ndrs.ones((2, 2)), 0, out=ndrs.zeros(2, "int8"))


def test_roll_takes_every_shift(device, rng):
    a = np.arange(101 * 7).reshape(101, 7)
    x = put(a, device)
    shifts = rng.integers(-200, 200, 70).tolist()
    axes = rng.integers(-2, 2, 70).tolist()
    for convert in [list, tuple, np.array, iter]:
        same(ndrs.roll(x, convert(shifts), convert(axes)), np.roll(a, shifts, axes))
        same(ndrs.roll(x, 1, convert(axes)), np.roll(a, 1, axes))
        same(ndrs.roll(x, convert(shifts), 0), np.roll(a, shifts, 0))
        same(ndrs.roll(x, convert(shifts)), np.roll(a, shifts))
    with pytest.raises(ValueError, match="do not match"):
        ndrs.roll(x, shifts, axes[:69])
    with pytest.raises(ValueError, match="at most"):
        ndrs.roll(x, itertools.repeat(1), itertools.repeat(0))
