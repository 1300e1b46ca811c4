import operator

import ndrs
import numpy as np
import pytest
from ndrs._native import _OPS

from . import oracle
from .support import (
    BF16,
    F16,
    F32,
    F64,
    INTS,
    NARROW,
    REALS,
    get,
    pick,
    put,
    random_shape,
    same,
    scatter,
    shrink,
    values,
)
from .test_math import ACTIVATIONS, FUNCTIONS

# Their accuracy is tested in test_math.py.
INEXACT = {*FUNCTIONS, *ACTIVATIONS}
SCALARS = [True, 0, 1, 2, -3, 100, 0.0, -0.0, 0.1, -2.5, 1e5, np.inf, np.nan]


def draw(rng, arity, shape, dtype):
    """Operands that broadcast to `shape`: mostly of `dtype`, with some others and numbers."""
    operands = []
    for _ in range(arity):
        own = dtype if rng.random() < 0.7 else pick(rng, REALS)
        operands.append(scatter(rng, values(rng, shrink(rng, shape) if operands else shape, own)))
    if arity > 1 and rng.random() < 0.3:
        operands[rng.integers(arity - 2, arity)] = pick(rng, SCALARS)
    return operands


@pytest.mark.parametrize(("name", "arity"), [op for op in _OPS if op[0] not in INEXACT])
def test_every_op_matches_numpy(name, arity, backend, rng):
    compared = 0
    for dtype in REALS * 4:
        operands = draw(rng, arity, random_shape(rng, 3000), dtype)
        tensors = [x if oracle.is_weak(x) else put(x, backend) for x in operands]
        note = (
            f"{name}{[x if oracle.is_weak(x) else (x.dtype, x.shape, x.strides) for x in operands]}"
        )
        try:
            want = oracle.elementwise(name, *operands)
        except (TypeError, OverflowError) as error:
            with pytest.raises(
                TypeError if isinstance(error, TypeError) else OverflowError, match=name
            ):
                getattr(ndrs, name)(*tensors)
            continue
        got = getattr(ndrs, name)(*tensors)
        same(got, want, note)
        is_view = name == "real"
        assert got.is_contiguous() or is_view
        compared += 1
    assert compared > 8


def test_integer_powers(backend, rng):
    for dtype in INTS:
        a = values(rng, (300,), dtype)
        b = rng.integers(0, 70, 300).astype(dtype)
        same(put(a, backend) ** put(b, backend), a**b)
        same(put(a, backend) ** 2, a**2)
    with pytest.raises(ValueError, match="negative power"):
        ndrs.arange(3) ** -1


@pytest.mark.parametrize(
    "symbol",
    [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "and",
        "xor",
        "or",
        "lshift",
        "rshift",
        "lt",
        "le",
        "eq",
        "ne",
        "gt",
        "ge",
    ],
)
def test_operators(symbol, device):
    apply = getattr(operator, f"__{symbol}__")
    a = np.arange(1, 7).reshape(2, 3)
    b = np.array([3, 1, 2])
    x = put(a, device)
    y = put(b, device)
    same(apply(x, y), apply(a, b))
    same(apply(x, 2), apply(a, 2))
    same(apply(2, x), apply(2, a))
    if update := getattr(operator, f"__i{symbol}__", None):
        a = a.astype(apply(a, b).dtype)
        x = put(a, device)
        assert update(x, y) is x
        same(x, apply(a, b))


def test_operators_take_arrays_and_leave_other_objects_alone():
    x = ndrs.arange(3, dtype="float32")
    a = np.arange(3, dtype=F32)
    for result in [x + a, a + x, x + a.tolist(), np.float32(2) * x]:
        assert isinstance(result, ndrs.Tensor) and result.tolist() == [0, 2, 4]
    assert (x * np.float64(2)).dtype == ndrs.float64
    before = a
    a += x
    assert a is before and a.tolist() == [0, 2, 4]
    assert (x == None) is False  # noqa: E711
    with pytest.raises(TypeError):
        x + "text"
    with pytest.raises(ValueError, match="differ in length"):
        x + [[1], [2, 3]]  # noqa: RUF005


def test_python_scalars_are_weak(device):
    bytes_ = put(np.array([1, 200], np.uint8), device)
    assert (bytes_ + 100).tolist() == [101, 44]
    assert (bytes_ / 400).tolist() == [0.0025, 0.5]
    assert (
        (bytes_ < 300).tolist()
        == (bytes_ > -1).tolist()
        == (bytes_ != 10**50).tolist()
        == [True] * 2
    )
    for number in [256, -1, 10**50]:
        with pytest.raises(OverflowError, match="uint8"):
            bytes_ + number
    half = put(np.array([30000, 0.1], F16), device)
    same(half / 65535, (get(half).astype(F32) / F32.type(65535)).astype(F16))
    assert (half == 0.1).tolist() == [False, True]
    assert (half.astype(F64) * 10**50).tolist()[0] == 30000.0 * 10**50


def test_signed_and_unsigned_compare_exactly(device):
    signed = [-1, 2**63 - 1, 2**53 + 1]
    unsigned = [2**64 - 1, 2**63, 2**53]
    a = put(np.array(signed), device)
    b = put(np.array(unsigned, np.uint64), device)
    for test in [operator.lt, operator.eq, operator.ne, operator.ge]:
        assert test(a, b).tolist() == list(map(test, signed, unsigned))
        assert test(b, a).tolist() == list(map(test, unsigned, signed))


def test_round_to_decimals(device, rng):
    for dtype in [F32, F64]:
        a = (rng.standard_normal(500) * 1000).astype(dtype)
        for decimals in [-2, 1, 3]:
            same(put(a, device).round(decimals), a.round(decimals))
        ends = np.array([0, -0.0, 1.5, np.finfo(dtype).max, -np.inf, np.nan], dtype)
        same(put(ends, device).round(400), ends)
        same(put(ends[:4], device).round(-400), ends[:4] * 0)
    same(put(np.array([2**62 + 1]), device).round(2), [2**62 + 1])


def test_clip(backend, rng):
    for dtype in REALS * 3:
        x, low, high = draw(rng, 3, random_shape(rng), dtype)
        if any(type(bound) is int and bound < 0 for bound in (low, high)):
            continue
        result = oracle.promote(x, low, high)
        wide = [oracle.operand(v, F32 if result in NARROW else result) for v in (x, low, high)]
        want = oracle.cast(np.minimum(np.maximum(*wide[:2]), wide[2]), result)
        got = ndrs.clip(*(v if oracle.is_weak(v) else put(v, backend) for v in (x, low, high)))
        same(got, want, zeros=False)
    bytes_ = put(np.array([0, 128, 255], np.uint8), backend)
    assert bytes_.clip(-5, 300).tolist() == bytes_.clip().tolist() == [0, 128, 255]
    assert bytes_.clip(max=100).tolist() == [0, 100, 100]


def test_nan_propagates_at_every_length_and_position(backend):
    for dtype in [F16, F32, F64]:
        for length in [*range(1, 35), 63, 64, 65, 255, 257, 600]:
            x = np.where(np.eye(length), np.nan, 0.5).astype(dtype)
            t = put(x, backend)
            half = put(np.full_like(x, 0.5), backend)
            for got in [
                t.clip(0, 1),
                ndrs.maximum(half, t),
                ndrs.minimum(t, half),
                ndrs.minimum(0.5, t),
            ]:
                same(got, x)
            for got in [t.min(0), t.max(0), t.min(1), t.max(1), half[0].clip(np.nan, 1)]:
                assert np.isnan(get(got)).all()
    same(ndrs.clip(put([np.nan, -1, 2], backend), 0, 1), [np.nan, 0, 1])


def test_out_in_any_layout(backend, rng):
    for _ in range(150):
        shape = random_shape(rng)
        dtype = pick(rng, [np.dtype("int16"), F16, F32, F64])
        a, b = (scatter(rng, values(rng, shrink(rng, shape), dtype)) for _ in range(2))
        out = put(scatter(rng, np.zeros(shape, pick(rng, [dtype, F32, BF16]))), backend)
        assert ndrs.multiply(put(a, backend), put(b, backend), out=out) is out
        same(out, np.broadcast_to(oracle.cast(a * b, out.dtype.dtype), shape))


@pytest.mark.parametrize("dtype", ["int32", "float32", "float16"])
def test_overlap_reads_the_input_first(dtype, backend, rng):
    views = [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:, :-1], np.s_[:, 1:]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:], np.s_[0]),
        (np.s_[:], np.s_[:, :1]),
        (np.s_[::2], np.s_[::2]),
        (np.s_[:], np.s_[:]),
    ]
    for target, source in views:
        a = values(rng, (150, 150), np.dtype(dtype), special=False)
        x = put(a, backend)
        x[target] += x[source]
        a[target] += a[source].copy()
        x[target] = x[source]
        a[target] = a[source].copy()
        x -= x.T
        same(x, a - a.T)


def test_overlap_is_judged_by_address():
    a = np.arange(10_000, dtype=F32)
    want = a[1:] + a[:-1]
    later = ndrs.asarray(a[1:])
    later += ndrs.from_dlpack(a[:-1])
    np.testing.assert_array_equal(a[1:], want)
    narrow = ndrs.asarray(a).view("int16")[:10_000]
    before = narrow.tolist()
    ndrs.asarray(a)[:] = narrow
    assert a.tolist() == before


def test_bad_destinations_are_refused(device):
    ints = put(np.arange(3), device)
    floats = put(np.zeros(3), device)
    with pytest.raises(TypeError, match=r"float64.*int64"):
        ints += 0.5
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(3,\)"):
        floats += ndrs.zeros((2, 3), device=device)
    for overlapping in [ndrs.broadcast_to(floats, (2, 3)), ndrs.as_strided(floats, (2, 2), (8, 8))]:
        assert not overlapping.writable
        with pytest.raises(ValueError, match="overlaps itself"):
            overlapping += 1
    with pytest.raises(ValueError, match="read-only"):
        ndrs.asarray(b"abc")[0] = 1
    with pytest.raises(ValueError, match=r"add: shapes \(3,\) and \(2,\)"):
        ints + ints[:2]
    interleaved = ndrs.as_strided(ndrs.zeros(8, "uint8", device=device), (2, 3), (3, 2))
    interleaved += 1
    assert interleaved.sum().item() == 6


@pytest.mark.parametrize("shape", [(3000, 3001), (1500, 2000, 3)], ids=str)
@pytest.mark.heavy
def test_outputs_larger_than_the_cache(shape, backend, rng):
    a = rng.standard_normal(shape, dtype=F32)
    x = put(a, backend)
    same(x[1:] * x[:-1], a[1:] * a[:-1])
    same(x.T.copy(), a.T)
    same(x.astype(F64), a.astype(F64))
    assert get((x + x).astype(BF16)).tobytes() == (a + a).astype(BF16).tobytes()


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("rows", [1024, 1031])
def test_transposes_larger_than_a_cores_cache(dtype, rows, rng):
    a = rng.standard_normal((rows, 1201), dtype=dtype)
    x = ndrs.asarray(a)
    same(x.T.copy(), a.T)
    same(x[::-1, 1:].T.copy(), a[::-1, 1:].T)
    inside_border = ndrs.zeros((1203, rows + 2), x.dtype)
    inside_border[1:-1, 1:-1] = x.T
    same(inside_border, np.pad(a.T, 1))
