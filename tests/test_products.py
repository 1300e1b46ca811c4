"""Each kernel and blocking of `matmul` and `linear`, on each instruction set.

The operands are small integers, so every sum is exact and one wrong or missing term shows.
"""

import ndrs
import numpy as np
import pytest
from ndrs import nn

from .support import BF16, C64, C128, F16, F32, F64, get, pick, put

SHAPES = [
    # A tiny right operand.
    (500, 3, 3),
    (7, 4, 1),
    # Few rows or columns, with a depth of one chunk and of several.
    (1, 300, 203),
    (7, 1100, 37),
    (31, 2300, 10),
    (203, 1100, 1),
    (70, 130, 6),
    # A right operand that is swept.
    (1, 70, 403),
    (11, 53, 1030),
    # Panels, in one block and in several.
    (16, 16, 16),
    (40, 1, 33),
    (59, 801, 277),
    (331, 65, 47),
    # A depth that threads share.
    (1, 140_001, 1),
    (3, 50_003, 3),
    (19, 9001, 21),
]


def integers(rng, shape, dtype):
    values = rng.integers(-2, 3, shape).astype(F64)
    return values + 1j * rng.integers(-2, 3, shape) if dtype.kind == "c" else values


def stored(values, dtype, order):
    """The values in rows or in columns that have spare elements between them."""
    if order == "F":
        return stored(values.swapaxes(-1, -2), dtype, "C").mT
    padding = [(0, 0)] * (values.ndim - 1) + [(1, 2)]
    return put(np.pad(values, padding, constant_values=77).astype(dtype), "cpu")[..., 1:-2]


@pytest.mark.parametrize(
    "dtype", [F16, BF16, F32, F64, C64, C128, *map(np.dtype, ["int8", "int32", "int64"])], ids=str
)
def test_every_kernel_in_every_order(dtype, isa, rng):
    for rows, depth, cols in SHAPES:
        a = integers(rng, (rows, depth), dtype)
        b = integers(rng, (depth, cols), dtype)
        want = a @ b
        want = (want.astype(np.int64) if dtype.kind == "i" else want).astype(dtype)
        for orders in ["CC", "CF", "FC", "FF"]:
            ndrs.set_num_threads(pick(rng, [1, 2, 3]))
            got = stored(a, dtype, orders[0]) @ stored(b, dtype, orders[1])
            assert np.array_equal(get(got), want), (rows, depth, cols, orders)


@pytest.mark.parametrize("dtype", [F32, F64, BF16, C64, np.dtype("int64")], ids=str)
def test_batches_broadcast(dtype, rng):
    ndrs.set_num_threads(3)
    for rows, depth, cols in [(3, 3, 3), (4, 4, 1), (1, 2, 4), (16, 16, 16), (2, 40, 1)]:
        for left, right in [((9, 500), (9, 500)), ((9, 1), (500,)), ((9, 50), ()), ((), (1, 7))]:
            a = integers(rng, (*left, rows, depth), dtype)
            b = integers(rng, (*right, depth, cols), dtype)
            got = stored(a, dtype, pick(rng, "CF")) @ stored(b, dtype, pick(rng, "CF"))
            assert np.array_equal(get(got), (a @ b).astype(dtype)), (a.shape, b.shape)


def test_wide_integers_wrap(isa, rng):
    a, b = (rng.integers(-(2**63), 2**63, (37, 37)) for _ in range(2))
    for left in [a, a[:2]]:
        assert np.array_equal(get(put(left, "cpu") @ put(b, "cpu").T), left @ b.T)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_narrow_weights_are_not_copied(dtype, rng):
    weight = integers(rng, (70, 96), dtype)
    for count in [1, 50]:
        x = integers(rng, (count, 96), F32)
        operands = [put(x.astype(F32), "cpu"), put(weight.astype(dtype), "cpu")]
        assert np.array_equal(get(nn.linear(*operands)), x @ weight.T)
        passes = ndrs.explain(lambda operands=operands: nn.linear(*operands))
        assert [step.ops for step in passes] == [["matmul"]]


@pytest.mark.parametrize("powers", [(-130, 100), (100, -130), (-65, -65), (-56, -56)], ids=str)
@pytest.mark.parametrize("rows", [5, 40])
def test_bfloat16_keeps_subnormal_values_and_sums(powers, rows, rng):
    a = integers(rng, (rows, 70), BF16) * 2.0 ** powers[0]
    b = integers(rng, (70, 50), BF16) * 2.0 ** powers[1]
    for order in "CF":
        got = stored(a, BF16, order) @ stored(b, BF16, order)
        assert np.array_equal(get(got), (a @ b).astype(BF16))


@pytest.mark.parametrize("dtype", [BF16, F32, F64], ids=str)
@pytest.mark.parametrize("rows", [2, 40])
def test_infinity_and_nan_reach_only_their_own_results(dtype, rows, isa):
    a = np.ones((rows, 35))
    b = np.ones((35, 21))
    a[1, -1] = np.inf
    b[-1, -1] = np.nan
    want = np.full((rows, 21), 35.0)
    want[1] = np.inf
    want[:, -1] = np.nan
    for order in "CF":
        got = stored(a, dtype, "C") @ stored(b, dtype, order)
        assert np.array_equal(get(got).astype(F64), want, equal_nan=True)


@pytest.mark.parametrize("format", ["int8", "int4", "fp8", "fp8_e5m2", "q8_0", "q4_0", "q4_k"])
def test_quantised_weights_at_any_number_of_rows(format, isa, rng):
    ndrs.set_num_threads(3)
    depth = 2304 if format.startswith("q") else 2301
    for outputs in [3, 150]:
        weight = ndrs.quantize(rng.normal(size=(outputs, depth)).astype(F32), format)
        values = get(weight.dequantize()).astype(F64)
        for count in [1, 7, 16, 61]:
            x = rng.normal(size=(count, depth)).astype(F32)
            error = abs(get(nn.linear(put(x, "cpu"), weight)) - x @ values.T)
            assert (error <= 1e-6 * (abs(x) @ abs(values.T))).all(), (outputs, count)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_vecdot_of_dense_rows(dtype, isa, rng):
    ndrs.set_num_threads(3)
    for shape in [(5,), (0, 4), (3, 1), (2, 9, 77), (301, 1003), (2, 5000)]:
        a, b = (integers(rng, shape, dtype).astype(dtype) for _ in range(2))
        assert np.array_equal(get(ndrs.vecdot(put(a), put(b))), (a * b).sum(-1)), shape

    # Both partial sums overflow in any lanes, and the total does not.
    huge = 2.0 ** (np.finfo(dtype).maxexp - 1)
    terms = np.tile(np.array([huge, -huge], dtype), 128)
    assert ndrs.vecdot(put(terms), ndrs.ones(256, dtype)).item() == 0
