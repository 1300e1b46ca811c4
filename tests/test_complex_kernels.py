"""The complex ops that the CPU has kernels for, at special values and at the ends of the range."""

import ndrs
import numpy as np
import pytest

from .support import COMPLEX, get, put, same


def grid(dtype):
    """Every pair of some parts, among which are each kind of special value."""
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-20, 0.6, 0.8, 1, 3, 88.9, 709.9, 1e10]
    sizes += [info.max / 4, info.max, np.inf]
    parts = np.array([*sizes, *(-float(size) for size in sizes), np.nan], info.dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
@pytest.mark.parametrize("name", ["abs", "exp", "log", "sqrt"])
def test_special_values(name, dtype, backend):
    z = grid(dtype)
    x = put(z, backend)
    got = get(getattr(ndrs, name)(x))
    want = getattr(np, name)(z.astype(np.clongdouble)).astype(got.dtype)
    info = np.finfo(dtype)
    # Near the unit circle, a logarithm's real part is accurate only beside its imaginary one.
    floor = 2 * (info.eps if name == "log" else info.smallest_subnormal)
    for part in [np.real, np.imag]:
        np.testing.assert_allclose(part(got), part(want), rtol=4 * info.eps, atol=floor)
    if name != "abs":
        is_number = ~np.isnan(z) & np.isfinite(z.imag)
        assert (np.signbit(got.imag) == np.signbit(want.imag))[is_number].all()
    fused = ndrs.fuse(lambda x: getattr(ndrs, name)(ndrs.where(True, x, x)))
    same(fused(put(np.tile(z, 50), backend))[: z.size], got)
    same(getattr(ndrs, name)(x[::-1])[::-1], got)


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_arithmetic_has_the_bits_of_its_formulas(dtype, backend, rng):
    a = np.concatenate([grid(dtype), rng.standard_normal(2000).view(complex).astype(dtype)])
    b = rng.permutation(a)
    x = put(a, backend)
    y = put(b, backend)
    same((x * y).real, a.real * b.real - a.imag * b.imag)
    same((x * y).imag, a.real * b.imag + a.imag * b.real)
    for got, want in [(x + y, a + b), (x - y, a - b), (-x, -a), (x.conj(), a.conj())]:
        same(got, want)
    # A reciprocal is a program of real ops on every device.
    same(1 / x, get(ndrs.reciprocal(x)))
    same(x / y, get(put(a, "cpu") / put(b, "cpu")))


def test_the_parts_are_views(device):
    z = put(np.array([1 + 2j, 3 + 4j]), device)
    ndrs.real(z)[0] = 5
    ndrs.imag(z)[1] = 6
    assert z.tolist() == [5 + 2j, 3 + 6j]
    x = ndrs.zeros(2, device=device)
    assert ndrs.may_share_memory(ndrs.real(x), x)
    assert ndrs.imag(z, out=x) is x and x.tolist() == [2, 6]
    assert ndrs.imag(z[0]).item() == ndrs.imag(2j).item() == 2
