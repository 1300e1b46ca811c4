"""Accuracy of the functions that are not exactly rounded, against a higher precision."""

import math

import mpmath
import ndrs
import numpy as np
import pytest
from ndrs import nn

from . import oracle
from .support import C128, COMPLEX, F32, F64, REALS, get, put, same, scatter, ulps, values

ARITY_2 = ["pow", "atan2", "hypot", "logaddexp"]
ANALYTIC = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
]
FUNCTIONS = [*ANALYTIC, "erf", *ARITY_2]
ACTIVATIONS = {
    "sigmoid": (nn.sigmoid, lambda x: 1 / (1 + mpmath.exp(-x))),
    "silu": (nn.silu, lambda x: x / (1 + mpmath.exp(-x))),
    "gelu": (nn.gelu, lambda x: x * mpmath.erfc(-x / mpmath.sqrt(2)) / 2),
    "gelu_tanh": (
        lambda x: nn.gelu(x, approximate="tanh"),
        lambda x: (
            x / (1 + mpmath.exp(-mpmath.sqrt(8 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3)))
        ),
    ),
}


def sample(rng, dtype, count=20_000):
    """Every exponent and sign, the ranges where most uses fall, and the special values."""
    bits = rng.integers(0, 2 ** (8 * dtype.itemsize), count, dtype=f"u{dtype.itemsize}")
    ranges = [rng.uniform(-top, top, count // 2) for top in (1, 10, 110, 750)]
    return np.concatenate([bits.view(dtype), *ranges, values(rng, (200,), dtype)]).astype(dtype)


def precisely(function, x):
    with mpmath.workdps(40):
        return np.array([np.longdouble(mpmath.nstr(function(mpmath.mpf(float(v))), 25)) for v in x])


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", ANALYTIC)
def test_real_functions(name, dtype, backend, rng):
    x = sample(rng, dtype)
    got = getattr(ndrs, name)(put(x, backend))
    exact = getattr(np, name)(x.astype(np.longdouble))
    assert ulps(got, exact).max() <= (2 if dtype == F32 else 3)
    assert (np.signbit(get(got)) == np.signbit(exact))[exact == 0].all()


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_erf(dtype, backend, rng):
    x = np.concatenate([rng.uniform(-7, 7, 600), 10 ** rng.uniform(-30, 30, 200)]).astype(dtype)
    assert ulps(ndrs.erf(put(x, backend)), precisely(mpmath.erf, x)).max() <= 2


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", ARITY_2)
def test_functions_of_two(name, dtype, backend, rng):
    a = values(rng, (5000,), dtype)
    b = values(rng, (5000,), dtype)
    exact = getattr(np, name)(a.astype(np.longdouble), b)
    errors = ulps(getattr(ndrs, name)(put(a, backend), put(b, backend)), exact)
    # Where logaddexp is near 0 it cancels, and only its absolute error is small.
    assert errors[(np.abs(exact) > 1) | (name != "logaddexp") | (dtype == F32)].max() <= 2


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name, dtype, backend, rng):
    mine, formula = ACTIVATIONS[name]
    x = np.concatenate([rng.uniform(-top, top, 150) for top in (1e-3, 3, 14, 37)]).astype(dtype)
    assert ulps(mine(put(x, backend)), precisely(formula, x)).max() <= 4
    ends = mine(put(np.array([-np.inf, -1e30, np.nan, np.inf], dtype), backend)).tolist()
    assert (
        ends[:2] == [0, 0]
        and math.isnan(ends[2])
        and ends[3] == (1 if name == "sigmoid" else np.inf)
    )


def test_result_dtypes(device, rng):
    for dtype in REALS:
        x = values(rng, (50,), dtype, special=False)
        got = ndrs.exp(put(x, device))
        assert got.dtype == oracle.elementwise("exp", x).dtype
        assert ulps(got, np.exp(x.astype(F64).astype(np.longdouble))).max() <= 2


@pytest.mark.parametrize("name", FUNCTIONS)
def test_new_ops_fuse_with_the_same_bits(name, device, rng):
    x = put(values(rng, (5000,), F32), device)

    def chain():
        return getattr(ndrs, name)(*[x * 0.5] * (1 + (name in ARITY_2))) + 1

    same(ndrs.fuse(chain)(), chain())
    assert len(ndrs.explain(chain)) == 1


def close(got, exact, dtype):
    """Complex numbers agree to a few units in the last place of their size."""
    error = np.abs(get(got) - exact) / np.maximum(np.abs(exact), np.finfo(dtype).tiny)
    assert (
        got.dtype == dtype
        and error[np.abs(exact) < np.finfo(dtype).max].max() < 5 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
@pytest.mark.parametrize("name", [*ANALYTIC, "sqrt", "reciprocal", "square", "sign"])
def test_complex_functions(name, dtype, device, rng):
    sizes = 10 ** rng.uniform(-1 if name.endswith(("1p", "m1")) else -12, 2.5, (2, 2000))
    z = (sizes * rng.choice([-1, 1], sizes.shape)).T.ravel().view(C128).astype(dtype)
    close(getattr(ndrs, name)(put(z, device)), getattr(np, name)(z.astype(np.clongdouble)), dtype)


def test_complex_branch_cuts_and_extremes(device):
    parts = [0.0, -0.0, 0.5, 1, -1, 2, -2, 1e-200, 1e200, -1e308]
    z = np.array([complex(x, y) for x in parts for y in parts])
    for name in ["sqrt", "log", "asin", "acos", "atan", "asinh", "acosh", "atanh"]:
        want = getattr(np, name)(z)
        got = get(getattr(ndrs, name)(put(z, device)))
        np.testing.assert_allclose(
            got.view(F64), want.view(F64), rtol=1e-14, atol=1e-300, err_msg=name
        )


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_arithmetic_and_casts(dtype, backend, rng):
    a, b = (scatter(rng, values(rng, (30, 70), dtype, special=False)) for _ in range(2))
    x = put(a, backend)
    y = put(b, backend)
    wide = a.astype(np.clongdouble)
    for got, want in [
        (x + y, a + b),
        (x - 2j, a - 2j),
        (-x, -a),
        (x.conj(), a.conj()),
        (x == y, a == b),
        (x.real, a.real),
    ]:
        same(got, want)
    for got, want in [
        (x * y, wide * b),
        (x / y, wide / b),
        (x**2, wide**2),
        (x**0.5, wide**0.5),
        (x.mean(0) + 9, wide.mean(0) + 9),
    ]:
        close(got, want, dtype)
    assert ulps(abs(x), np.abs(wide)).max() <= 2
    for source in REALS:
        real = values(rng, (600,), source)
        same(put(real, backend).astype(dtype).real, oracle.cast(real, a.real.dtype))
    same(put(np.array([0, 1j, 1], dtype), backend).astype(bool), [False, True, True])
    for lossy in [
        lambda: x.astype(F64),
        lambda: x.real.fill(1j),
        lambda: x.real.fill(x),
        lambda: x < y,
        x.max,
    ]:
        with pytest.raises(TypeError):
            lossy()
