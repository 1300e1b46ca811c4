"""Reductions at the extents where their kernels change, and the stream of each random method."""

import ndrs
import numpy as np
import pytest

from .support import BF16, C64, F32, F64, get, put, same

# Lanes that are short, narrow, many, long enough to be read as streams, and in small matrices.
SHAPES = [
    ((31, 33), 1),
    ((31, 33), 0),
    ((700, 3), 1),
    ((700, 3), 0),
    ((2000, 2, 3), 1),
    ((300, 5, 7), 1),
    ((90, 9, 131), 1),
    ((20, 70, 3), 1),
    ((40, 2, 150, 2, 3), (1, 3)),
    ((3, 70_001), 1),
    ((300, 301), 0),
]


def eager_and_fused(function, x):
    """The second goes through the executor, with a pending operand."""
    return [function(x), ndrs.fuse(lambda x: function(ndrs.where(True, x, x)))(x)]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint32", "int64", F32, F64, C64], ids=str
)
def test_every_kind_of_lane(dtype, isa, rng):
    for shape, axis in SHAPES:
        # Small whole numbers add up exactly in any order.
        a = rng.integers(-100, 100, shape).astype(dtype)
        if a.dtype == C64:
            a += 1j * rng.integers(-100, 100, shape)
        for view in [a, a[::-1]]:
            x = ndrs.asarray(view)
            for name in ["sum"] if a.dtype == C64 else ["sum", "min", "max", "any", "all"]:
                want = getattr(view, name)(axis)
                for got in eager_and_fused(
                    lambda x, name=name, axis=axis: getattr(x, name)(axis), x
                ):
                    same(got, want, f"{name} of {shape}")


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_sums_that_take_their_last_step_themselves(dtype, isa, rng):
    for shape, axis in SHAPES:
        a = rng.integers(-9, 9, shape).astype(dtype)
        x = ndrs.asarray(a, copy=True)
        same(ndrs.fuse(lambda x, axis=axis: (x * x).sum(axis))(x), (a * a).sum(axis))
        same(ndrs.fuse(lambda x, axis=axis: abs(x).sum(axis))(x), abs(a).sum(axis))
        same(ndrs.fuse(lambda x, axis=axis: (x > 0).sum(axis))(x), (a > 0).sum(axis))
        same(x.astype(BF16).sum(axis), a.sum(axis).astype(BF16))
        same(x.mean(axis), (a.astype(F64).sum(axis) / (a.size // a.sum(axis).size)).astype(dtype))


def test_narrow_integers_do_not_wrap_on_the_way(isa):
    for value, dtype in [(255, "uint8"), (-128, "int8"), (127, "int8"), (2**32 - 1, "uint32")]:
        assert ndrs.full(100_003, value, dtype).sum().item() == 100_003 * value
    flags = ndrs.full(100_003, 200, "uint8").view(ndrs.bool)
    assert flags.sum().item() == ndrs.count_nonzero(flags).item() == 100_003


def test_one_element_decides_any_and_all(isa):
    size = 3_000_001
    for position in [0, 4095, 4096, 300_000, size // 2, size - 1]:
        flags = ndrs.zeros(size, ndrs.bool)
        assert not flags.any() and (~flags).all()
        flags[position] = True
        assert flags.any() and not (~flags).all()
        both = ndrs.fuse(lambda x: (lambda y: (y, y.all()))(~x))(flags)
        assert both[0].sum().item() == size - 1 and not both[1]


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.filterwarnings("ignore:.*encountered")
def test_a_product_overflows_where_one_in_order_does(dtype, isa, rng):
    big = dtype.type(2) ** (np.finfo(dtype).maxexp * 2 // 3)
    rows = [
        np.resize([big, 1 / big], 640),
        np.resize([big, big, 1 / big, 1 / big], 640),
        np.resize([1 / big, 1 / big, big, big], 640),
        np.concatenate([[big, big], np.zeros(638)]),
        rng.choice([-2, -1, 0.5, 1], 640),
    ]
    a = np.array(rows, dtype)
    want = np.cumprod(a, axis=1)[:, -1]
    for x, axis in [(a, 1), (np.ascontiguousarray(a.T), 0)]:
        same(ndrs.asarray(x).prod(axis), want)
    near_one = rng.uniform(0.999, 1.001, 300_000).astype(dtype)
    got = ndrs.asarray(near_one).prod().item()
    error = abs(got / near_one.astype(np.longdouble).prod() - 1)
    assert error < (1e-6 if dtype == F32 else 1e-12)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_a_product_takes_each_factor_once(dtype, isa, rng):
    for length in [*range(1, 100), 2047, 2049, 2100]:
        # Powers of two multiply exactly, and leaving out or repeating any of these shows.
        factors = np.resize([2, 0.5], length) * rng.choice([-1, 1], (3, length))
        a = factors.astype(dtype)
        same(ndrs.asarray(a).prod(1), a.prod(1), f"length {length}")


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_extremes_that_skip_nan_order_the_zeros(dtype, isa, rng):
    a = rng.choice([-0.0, np.nan, -1], (40, 2000)).astype(dtype)
    has_zero = np.arange(40) % 2 == 0
    a[has_zero, rng.integers(0, 2000, 20)] = 0
    want = np.where(has_zero, 0.0, -0.0).astype(dtype)
    assert ndrs.nanmax(ndrs.asarray(a), 1).tobytes() == want.tobytes()
    assert ndrs.nanmin(ndrs.asarray(-a), 1).tobytes() == (-want).tobytes()


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_variances_of_lanes_whose_mean_dwarfs_their_spread(dtype, isa, rng):
    eps = np.finfo(dtype).eps
    for shape in [(5, 7), (300, 200), (2, 9000), (1, 300_001)]:
        steps = rng.integers(0, 9, shape) + np.arange(shape[1]) // 5000
        for centre, step in [(0, 1), (1.7, eps), (1e6, 0.25)]:
            a = (dtype.type(centre) + step * steps).astype(dtype)
            want = (steps.astype(np.longdouble) * step).var(axis=1)
            results = set()
            for threads in [1, 3]:
                ndrs.set_num_threads(threads)
                got = get(ndrs.asarray(a).var(axis=1))
                np.testing.assert_allclose(got, want, rtol=6 * eps)
                results.add(got.tobytes())
            assert len(results) == 1


def philox(seed, count):
    """The first blocks of a stream, as 128-bit integers."""
    blocks = []
    for counter in range(count):
        words = [counter, 0, 0, 0]
        key = [seed % 2**32, seed >> 32]
        for _ in range(10):
            first = divmod(words[0] * 0xD2511F53, 2**32)
            second = divmod(words[2] * 0xCD9E8D57, 2**32)
            words = [
                second[0] ^ words[1] ^ key[0],
                second[1],
                first[0] ^ words[3] ^ key[1],
                first[1],
            ]
            key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
        blocks.append(sum(word << 32 * place for place, word in enumerate(words)))
    return blocks


def test_each_draw_is_made_of_the_next_blocks(backend):
    seed = 2**63 + 12345
    count = 601
    blocks = philox(seed, 2 * count)
    stream = b"".join(block.to_bytes(16, "little") for block in blocks)
    for low, high, dtype in [(-5, 94, "int8"), (0, 2**32 - 1, "int64"), (-(2**62), 2**62, "int64")]:
        got = ndrs.random.default_rng(seed).integers(low, high, count, dtype, device=backend)
        assert got.tolist() == [low + (block * (high - low) >> 128) for block in blocks[:count]]
    for dtype, word, dropped in [(F32, "u4", 8), (F64, "u8", 11)]:
        fractions = (np.frombuffer(stream, word) >> dropped) * (float(np.finfo(dtype).eps) / 2)
        # A draw takes whole blocks.
        second = -(-count * dtype.itemsize // 16) * 16 // dtype.itemsize
        rng = ndrs.random.default_rng(seed)
        same(rng.random(count, dtype, device=backend), fractions[:count].astype(dtype))
        same(rng.random(count, dtype, device=backend), fractions[second:][:count].astype(dtype))
        radii = np.sqrt(-2 * np.log(1 - fractions[:count]))
        want = 2 + 3 * radii * np.cos(2 * np.pi * fractions[second:][:count])
        for scale in [3, put(np.full(count, 3, dtype), backend)]:
            got = ndrs.random.default_rng(seed).normal(2, scale, count, dtype=dtype, device=backend)
            np.testing.assert_allclose(get(got), want, atol=100 * np.finfo(dtype).eps, rtol=0)


def test_threads_never_change_normal_numbers():
    for dtype in [F32, F64]:
        draws = set()
        for threads in [1, 2, 7]:
            ndrs.set_num_threads(threads)
            draws.add(ndrs.random.default_rng(3).standard_normal(200_003, dtype).tobytes())
        assert len(draws) == 1
