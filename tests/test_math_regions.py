"""The regions where vector math is hardest, powers by constants, and division through floats."""

import math

import mpmath
import ndrs
import numpy as np
import pytest
from ndrs import nn

from . import oracle
from .support import BF16, F16, F32, F64, INTS, get, put, same, ulps, values
from .test_math import ACTIVATIONS, ANALYTIC, ARITY_2, precisely

COUNT = 1500
both_widths = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


def signed(rng, magnitudes):
    return magnitudes * rng.choice([-1, 1], len(magnitudes))


def special_values(dtype):
    info = np.finfo(dtype)
    ends = [0, np.inf, np.nan, info.max, info.smallest_normal, info.smallest_subnormal]
    plain = [0.5, 1, 2, 2.5, 3, 1 - info.epsneg, 1 + info.eps, 2.0**info.nmant + 1]
    magnitudes = np.array(ends + plain, dtype)
    return np.concatenate([magnitudes, -magnitudes])


def hard_arguments(rng, dtype):
    info = np.finfo(dtype)
    near_zero = 2 ** rng.uniform(-60, 0, COUNT)
    near_one = 1 + signed(rng, 2 ** rng.uniform(-info.nmant, 0, COUNT))
    near_right_angles = np.round(2 ** rng.uniform(0, 30, COUNT)) * (np.pi / 2)
    # Where a function changes its formula, overflows or underflows.
    edges = [
        math.log(2) / 2,
        0.5**0.5,
        2**0.5,
        2**0.5 - 1,
        0.5,
        0.8,
        np.pi / 4,
        2**20,
        2**26,
        2**30,
    ]
    edges += [math.log(info.max), math.log(info.max) + math.log(2)]
    edges += [-math.log(info.smallest_normal), -math.log(info.smallest_subnormal)]
    near_edges = rng.choice(edges, COUNT) * (1 + signed(rng, 2 ** rng.uniform(-25, -4, COUNT)))
    magnitudes = np.concatenate([near_zero, near_one, near_right_angles, near_edges])
    return np.concatenate([signed(rng, magnitudes).astype(dtype), special_values(dtype)])


def assert_within(bound, got, exact):
    assert ulps(got, exact).max() <= bound
    assert (np.signbit(get(got)) == np.signbit(exact))[~np.isnan(exact)].all()


@both_widths
@pytest.mark.parametrize("name", ANALYTIC)
def test_hard_arguments(name, dtype, backend, rng):
    x = hard_arguments(rng, dtype)
    exact = getattr(np, name)(x.astype(np.longdouble))
    assert_within(2 if dtype == F32 else 3, getattr(ndrs, name)(put(x, backend)), exact)


@both_widths
@pytest.mark.parametrize("name", ["silu", "gelu", "gelu_tanh"])
def test_activations_down_to_underflow(name, dtype, backend, rng):
    single, double = {"silu": (110, 755), "gelu": (15, 39), "gelu_tanh": (11, 22)}[name]
    x = (rng.uniform(-1.02, -0.85, 60) * (single if dtype == F32 else double)).astype(dtype)
    mine, formula = ACTIVATIONS[name]
    assert ulps(mine(put(x, backend)), precisely(formula, x)).max() <= 4


@both_widths
def test_erf_where_its_formula_changes(dtype, backend, rng):
    x = np.concatenate([rng.uniform(0.9, 1.1, 100), rng.uniform(3.5, 6.2, 100)]).astype(dtype)
    assert ulps(ndrs.erf(put(x, backend)), precisely(mpmath.erf, x)).max() <= 2
    same(
        ndrs.erf(put(np.array([-0.0, -np.inf, np.nan], dtype), backend)),
        np.array([-0.0, -1, np.nan], dtype),
    )


@both_widths
@pytest.mark.parametrize("name", ARITY_2)
def test_every_pair_of_special_values(name, dtype, backend):
    a, b = np.meshgrid(special_values(dtype), special_values(dtype))
    exact = getattr(np, name)(a.astype(np.longdouble), b)
    if name == "logaddexp" and dtype == F64:
        # Near 0 it cancels, and only its absolute error is small.
        a, b, exact = (x[~(np.abs(exact) < 1)] for x in (a, b, exact))
    assert_within(2, getattr(ndrs, name)(put(a, backend), put(b, backend)), exact)


@both_widths
def test_powers_over_the_whole_range(dtype, backend, rng):
    # A base near 1 with a huge exponent magnifies the logarithm's error most.
    base = np.concatenate([rng.uniform(0.7, 1.42, COUNT), 2 ** rng.uniform(-140, 120, COUNT)])
    base = base.astype(dtype)
    logs = rng.uniform(-1.2, 1.01, base.size) * math.log(np.finfo(dtype).max)
    exponent = (logs / np.log(base)).astype(dtype)
    exact = base.astype(np.longdouble) ** exponent
    assert_within(2, put(base, backend) ** put(exponent, backend), exact)


@both_widths
def test_results_that_are_floats_are_exact(dtype, isa):
    limit = 2 ** np.finfo(dtype).nmant
    pairs = [(b, e) for b in range(-40, 300) for e in range(53) if abs(b) ** e <= limit]
    base, exponent = np.array(pairs, dtype).T
    same(ndrs.pow(put(base), put(exponent)), np.array([b**e for b, e in pairs], dtype))
    roots = np.arange(3000, dtype=dtype)
    same(put(roots * roots) ** put(np.full(3000, 0.5, dtype)), roots)
    decades = np.arange(11, dtype=dtype)
    same(ndrs.log10(put(np.array([10**e for e in range(11)], dtype))), decades)
    octaves = np.arange(-149, 128, dtype=dtype)
    same(ndrs.log2(2 ** put(octaves)), octaves)
    same(4 * ndrs.atan(put(np.ones(1, dtype))), np.array([np.pi], dtype))
    same(ndrs.hypot(put(3 * roots[:800]), put(4 * roots[:800])), 5 * roots[:800])


@both_widths
def test_a_constant_base_gives_the_bits_of_any_other(dtype, isa, rng):
    exponents = put(values(rng, (3000,), dtype))
    for base in [2, 0.3, -3, 0, 1, np.inf, np.nan]:
        alternating = put(np.tile(np.array([base, 7], dtype), (3000, 1)))
        same(base**exponents, (alternating ** exponents[:, None])[:, 0])


@both_widths
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, -1, -2, -3, 0.5, -0.5, 1.5])
def test_powers_by_constants(exponent, dtype, backend, rng):
    bits = rng.integers(0, 2 ** (8 * dtype.itemsize), 4 * COUNT, dtype=f"u{dtype.itemsize}")
    a = np.concatenate([bits.view(dtype)[~np.isnan(bits.view(dtype))], special_values(dtype)])
    # NumPy takes a single exponent of 0.5 for a square root, whose special values differ.
    exact = np.power(a.astype(np.longdouble), np.full(a.size, exponent, np.longdouble))
    x = put(a, backend)
    assert_within(2, x**exponent, exact)
    same(ndrs.fuse(lambda x: x**exponent * 1)(x), x**exponent)
    same(x[-50:] ** exponent, (x**exponent)[-50:])


def test_integer_powers_by_constants(device, rng):
    for dtype in INTS:
        a = values(rng, (300,), dtype)
        for exponent in [0, 1, 3, 6, 37, 64, 65]:
            same(put(a, device) ** exponent, a**exponent)


def check_division(a, b):
    for name in ["floor_divide", "remainder"]:
        same(getattr(ndrs, name)(put(a), put(b)), oracle.elementwise(name, a, b))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_division_of_bytes(dtype, isa):
    every = np.arange(256, dtype=np.uint8).view(dtype)
    check_division(np.tile(every, 256), np.repeat(every, 256))
    # A divisor that is constant over a long run has a loop of its own.
    check_division(np.tile(every, 8), every[:, None])


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_shift_of_bytes(dtype, isa):
    every = np.arange(256, dtype=np.uint8).view(dtype)
    varied = (np.tile(every, 9), np.resize(every[:9], 9 * 256))
    constant = (np.tile(every, 8), every[:, None])
    for a, b in [varied, constant]:
        same(put(a) << put(b), a << b)
        same(put(a) >> put(b), a >> b)


@pytest.mark.parametrize("dtype", INTS, ids=str)
def test_division_of_integers_of_every_size(dtype, isa, rng):
    info = np.iinfo(dtype)
    a, b = rng.integers(info.min, info.max, (2, 20_000), dtype, endpoint=True)
    a >>= rng.integers(0, info.bits, a.size, dtype)
    b >>= rng.integers(0, info.bits, b.size, dtype)
    check_division(a, b)
    # One less than a multiple has the quotient that is nearest to an integer.
    check_division(a // b * b - 1, b)


@both_widths
def test_division_of_floats_near_a_multiple(dtype, isa, rng):
    b = signed(rng, 2 ** rng.uniform(np.finfo(dtype).minexp - 20, 60, 5000)).astype(dtype)
    multiples = (signed(rng, np.round(2 ** rng.uniform(-2, 56, 5000))) * b).astype(dtype)
    for a in [multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf)]:
        check_division(a, b)
    check_division(*np.meshgrid(special_values(dtype), special_values(dtype)))


@both_widths
def test_nextafter_of_special_values(dtype, isa):
    a, b = np.meshgrid(special_values(dtype), special_values(dtype))
    same(ndrs.nextafter(put(a), put(b)), np.nextafter(a, b))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_narrow_rows_are_float32_rows_rounded(dtype, isa, rng):
    for shape in [(300, 17), (5, 2049), (700, 1000)]:
        x = put(rng.standard_normal(shape).astype(dtype))
        for function in [nn.softmax, nn.log_softmax, nn.layer_norm, nn.rms_norm]:
            same(function(x), function(x.astype(F32)).astype(dtype))
