"""The GPU's kernels at the sizes where they cut their work, and what each asks of the driver."""

import ndrs
import numpy as np
import pytest
from ndrs import cuda, nn

from . import oracle
from .cuda_support import emulated_counts
from .support import (
    BF16,
    BOOL,
    C64,
    C128,
    E4M3,
    F16,
    F32,
    F64,
    get,
    put,
    same,
    scatter,
    values,
)

pytestmark = pytest.mark.usefixtures("gpu")

I8, U8, I32, I64 = map(np.dtype, ["int8", "uint8", "int32", "int64"])
# Lanes along the middle axis: of one part and of several, for a warp and for a thread.
LANES = [(3, 31, 1), (2, 33, 1), (1, 1025, 1), (2, 2100, 3), (1, 40_000, 1), (2, 1100, 9)]


def on_gpu(array):
    return ndrs.asarray(array, device="cuda")


@pytest.mark.parametrize("dtype", [BOOL, I8, I64, BF16, F32, F64, C64], ids=str)
def test_running_sums(dtype, rng):
    for shape in LANES:
        x = rng.integers(-9, 10, shape).astype(dtype)
        got = ndrs.cumulative_sum(on_gpu(x), axis=1)
        exact = x.astype(C128 if dtype == C64 else I64).cumsum(axis=1)
        same(got, exact.astype(C64) if dtype == C64 else oracle.cast(exact, get(got).dtype), shape)


def test_running_products_of_terms_that_alternate_in_size():
    for shape in LANES:
        x = np.ones(shape)
        x[:, ::2] = 2.0**200
        x[:, 1::2] = -(2.0**-200)
        same(ndrs.cumulative_prod(on_gpu(x), axis=1), x.cumprod(axis=1), shape)


def test_a_running_sum_keeps_negative_zero_and_spreads_no_nan_backwards():
    x = np.full(3000, -0.0, F32)
    x[2500] = np.nan
    same(ndrs.cumulative_sum(on_gpu(x)), x.cumsum())


@pytest.mark.parametrize("dtype", [BOOL, I8, I64, E4M3, F16, F32], ids=str)
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_wins(name, dtype, rng):
    for shape in LANES:
        # Each value comes a few times in a lane, and a lane of floats may have a few NaNs.
        x = rng.integers(0, min(shape[1] // 3, 100), shape).astype(F64)
        if dtype in (E4M3, F16, F32):
            x[rng.random(shape) < 1 / shape[1]] = np.nan
        x = x.astype(dtype)
        same(getattr(on_gpu(x), name)(axis=1), getattr(x.astype(F64), name)(axis=1), shape)


def test_an_extreme_is_found_wherever_it_is():
    for position in [0, 31, 32, 1023, 1024, 39_999]:
        x = np.zeros(40_000, F32)
        x[position] = 1
        assert on_gpu(x).argmax().item() == position


@pytest.mark.parametrize("dtype", [U8, F16, F32, F64, C128], ids=str)
def test_masks(dtype, rng):
    for shape in [(), (0,), (1023,), (1024,), (25, 41), (3, 12_000)]:
        x = values(rng, shape, dtype)
        for share in [0, 0.01, 0.5, 1]:
            mask = np.asarray(rng.random(shape) < share)
            same(put(scatter(rng, x), "cuda")[put(scatter(rng, mask), "cuda")], x[mask], shape)
            same(ndrs.nonzero(on_gpu(mask.ravel()))[0], np.flatnonzero(mask), shape)


def test_any_byte_but_zero_is_true():
    flags = on_gpu(np.uint8([0, 2, 0, 255, 1])).view(BOOL)
    assert ndrs.nonzero(flags)[0].tolist() == [1, 3, 4]
    assert ndrs.cumulative_sum(flags).tolist() == [0, 1, 1, 2, 3]
    assert flags.argmax().item() == 1


@pytest.mark.parametrize("width", [1, 2, 3, 8, 12, 64, 66])
def test_rows_move_in_pieces_of_every_size(width, rng):
    table = values(rng, (2, 50, 72), F16)
    rows = rng.integers(-50, 50, 90)
    for start in [0, 1, 2, 4]:
        index = (slice(None), rows, slice(start, start + width))
        on_device = (slice(None), on_gpu(rows), index[2])
        same(on_gpu(table)[on_device], table[index])
        for new in [values(rng, (2, 90, width), F16), np.float16(7)]:
            want = table.copy()
            want[index] = new
            got = on_gpu(table)
            got[on_device] = on_gpu(new)
            same(got, want)


@pytest.mark.parametrize("dtype", [I8, np.dtype("uint16"), I32, I64], ids=str)
def test_integer_products_wrap(dtype, rng):
    for rows, depth, cols in [(8, 1, 8), (64, 16, 64), (65, 33, 130), (7, 40, 70)]:
        left = values(rng, (2, rows, depth), dtype)
        right = values(rng, (2, depth, cols), dtype)
        same(on_gpu(left) @ on_gpu(right), left @ right)
        same(on_gpu(right).mT @ on_gpu(left).mT, (left @ right).mT)


@pytest.mark.parametrize("format", ["int8", "int4", "fp8"])
@pytest.mark.parametrize("cols", [7, 528, 531])
def test_quantised_products_of_any_count_of_inputs(format, cols, rng):
    block = (2, 16) if cols == 528 else None
    weight = ndrs.quantize(on_gpu(rng.standard_normal((10, cols), F32)), format, block)
    decoded = get(weight.dequantize()).astype(F64)
    for count in [1, 3, 9, 32]:
        x = rng.standard_normal((count, cols), F32)
        error = np.abs(get(nn.linear(on_gpu(x), weight)) - x @ decoded.T)
        assert (error <= 1e-6 * np.abs(x) @ np.abs(decoded.T)).all()


@pytest.mark.parametrize("dtype", [E4M3, BF16, F32, F64], ids=str)
def test_random_numbers_are_the_cpus(dtype):
    def draw(device):
        generator = ndrs.random.default_rng(3)
        return [
            generator.random(1001, dtype=dtype, device=device),
            generator.normal(2, 3, 1003, dtype=dtype, device=device),
            generator.integers(-5, 100, 77, dtype="int8", device=device),
        ]

    fractions, normals, integers = draw("cuda")
    want_fractions, want_normals, want_integers = draw("cpu")
    same(fractions, want_fractions)
    same(integers, want_integers)
    error = np.abs(get(normals).astype(F64) - get(want_normals).astype(F64))
    assert error.max() <= 16 * ndrs.finfo(dtype).eps


def any_float32(rng, count):
    bits = rng.integers(0, 2**32, count, np.uint32).view(F32)
    ranges = [rng.uniform(-top, top, count) for top in (2, 16, 120)]
    return np.concatenate([bits, *ranges, values(rng, (count,), F32)]).astype(F32)


@pytest.mark.skipif(ndrs.get_isa() not in ("avx2", "avx512", "neon"), reason="the CPU has no FMA")
def test_float32_functions_have_the_cpus_bits(rng):
    x = any_float32(rng, 20_000)
    y = rng.permutation(x)
    for function in [nn.sigmoid, nn.silu, nn.gelu, lambda x: nn.gelu(x, approximate="tanh")]:
        same(function(on_gpu(x)), function(ndrs.asarray(x)))
    for function in [ndrs.pow, ndrs.hypot]:
        same(function(on_gpu(x), on_gpu(y)), function(ndrs.asarray(x), ndrs.asarray(y)))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_the_greatest_hypotenuse_is_finite(dtype):
    top = np.finfo(dtype).max
    got = ndrs.hypot(
        on_gpu(np.array([top, -1, top], dtype)), on_gpu(np.array([1, top, top], dtype))
    )
    assert got.tolist() == [top, top, np.inf]


def test_a_shared_divisor_gives_the_bits_of_a_division(rng):
    divisors = any_float32(rng, 200)[:, None]
    # A significand of all ones has the reciprocal that is hardest to round.
    divisors[::7] = np.nextafter(F32.type(2), F32.type(0))
    zeros = np.tile(F32.type([0, -0.0, 1, 3]), 8)
    extremes = F32.type(2.0) ** rng.integers(-149, 128, 96).repeat(4) * rng.uniform(1, 2, 384)
    x = np.concatenate([any_float32(rng, 64), zeros, extremes]).astype(F32)
    same(on_gpu(x) / on_gpu(divisors), x / divisors)


@pytest.mark.parametrize("dtype", [U8, F16, F32], ids=str)
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_interleaved_channels_are_split(channels, dtype, rng):
    @ndrs.fuse
    def prepare(x, scale):
        return (x.astype(F32) / scale).astype(F16).transpose(0, 3, 1, 2).contiguous()

    photos = rng.integers(0, 256, (3, 9, 40, channels)).astype(dtype)
    scale = rng.uniform(1, 9, channels).astype(F32)
    for crop in np.s_[:], np.s_[:, 1:, 8:], np.s_[:, :, 4:], np.s_[:, :, 1:-3], np.s_[:, :, :-1]:
        want = (photos[crop].astype(F32) / scale).astype(F16).transpose(0, 3, 1, 2)
        same(prepare(on_gpu(photos)[crop], on_gpu(scale)), want, crop)


def test_many_row_sums_fuse(rng):
    x = rng.integers(-9, 9, (5, 64)).astype(F64)
    sums = ndrs.fuse(lambda x: [(x + n).sum(axis=1) for n in range(30)])(on_gpu(x))
    for n, got in enumerate(sums):
        same(got, (x + n).sum(axis=1))


def test_a_few_long_rows_are_shared_among_blocks(rng):
    x = rng.standard_normal((2, 100_000), F32)
    want = np.exp(x.astype(F64))
    want /= want.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(get(nn.softmax(on_gpu(x))), want, rtol=2e-6)
    assert min(one.threads for one in ndrs.explain(nn.softmax, on_gpu(x))) >= 20 * 256


@pytest.mark.parametrize(
    ("call", "launches", "waits"),
    [
        ("x[mask]", 3, 1),
        ("ndrs.cumulative_sum(x.reshape(-1))", 3, 0),
        ("ndrs.cumulative_sum(x, axis=1)", 1, 0),
        ("x.argmax()", 2, 0),
        ("x.argmax(axis=1)", 1, 0),
        ("generator.normal(size=x.shape, dtype='bfloat16', device='cuda')", 1, 0),
        # The wait is for the check that the rows exist.
        ("x[rows]", 3, 1),
    ],
)
def test_an_op_takes_few_launches_and_little_scratch(call, launches, waits, rng):
    counts = emulated_counts()
    x = on_gpu(rng.standard_normal((300, 1000)).astype(BF16))
    names = {"ndrs": ndrs, "x": x, "mask": x > 0, "rows": on_gpu(rng.integers(0, 300, 500))}
    names["generator"] = ndrs.random.default_rng(0)
    cuda.synchronize()
    counts.launches = counts.waits = counts.peak_bytes = 0
    result = eval(call, names)
    assert (counts.launches, counts.waits) == (launches, waits)
    assert counts.peak_bytes - counts.live_bytes <= x.nbytes / 10
    del result
