"""The ops that only move or generate elements, against NumPy, small and on several threads."""

import ndrs
import numpy as np
import pytest

from .support import BF16, BOOL, C128, F16, F32, F64, get, pick, put, same, scatter, values

U8, I16, I32, I64 = map(np.dtype, ["uint8", "int16", "int32", "int64"])
EACH_WIDTH = [U8, I16, F32, F64, C128]
SHAPES = [(1,), (300,), (1, 70), (70, 1), (9, 130), (130, 3), (2, 5, 67), (3, 1, 4, 5), (601, 503)]


def arrays(rng, shapes=SHAPES):
    for shape in shapes:
        for dtype in EACH_WIDTH:
            yield values(rng, shape, dtype)


def random_mask(rng, shape):
    """Any byte but 0 is true."""
    is_set = rng.random(shape) < pick(rng, [0, 0.002, 0.5, 1])
    return (is_set * rng.integers(1, 256, shape)).astype(U8).view(BOOL)


def test_masks(rng):
    for a in arrays(rng):
        mask = random_mask(rng, a.shape)
        x = put(a)
        same(x[put(mask)], a[mask])
        for got, want in zip(ndrs.nonzero(put(mask)), np.nonzero(mask), strict=True):
            same(got, want)
        new = values(rng, np.count_nonzero(mask), a.dtype)
        x[put(mask)] = put(scatter(rng, new))
        a[mask] = new
        same(x, a)


def test_the_wrong_number_of_masked_values_touches_nothing():
    x = ndrs.arange(6)
    with pytest.raises(ValueError, match="broadcast"):
        x[x > 2] = ndrs.arange(4)
    same(x, np.arange(6))


def test_the_last_value_for_a_position_stays(rng):
    for a in arrays(rng, [*SHAPES, (200_003,)]):
        positions = rng.integers(-len(a), len(a), (2, len(a) // 2 + 1))
        for shape in [(), a.shape[1:], a.shape[1:][-1:], positions.shape + a.shape[1:]]:
            new = values(rng, shape, a.dtype)
            x = put(a)
            x[put(positions)] = put(new)
            a[positions] = new
            same(x, a)


@pytest.mark.parametrize("bad", [5, -6, 2**63 - 1, -(2**63)])
def test_a_bad_position_is_named_and_touches_nothing(bad):
    x = ndrs.zeros((5, 5))
    positions = ndrs.asarray([0, 1, 2, 3, bad])
    for axis in (0, 1):
        with pytest.raises(IndexError, match=f"{bad} is out of bounds for axis {axis}"):
            ndrs.take_along_axis(x, ndrs.tile(positions, (5, 1)), axis)
    with pytest.raises(IndexError, match=f"{bad} is out of bounds for axis 0"):
        x[positions] = 1
    with pytest.raises(IndexError, match=f"{bad} is out of bounds for axis 1"):
        x[positions % 5, positions] = 1
    assert not x.any()


def test_take_along_axis(rng):
    for a in arrays(rng):
        for axis, extent in enumerate(a.shape):
            shape = (*a.shape[:axis], pick(rng, [0, 1, 7, extent]), *a.shape[axis + 1 :])
            positions = rng.integers(-extent, extent, shape).astype(pick(rng, [I32, I64]))
            got = ndrs.take_along_axis(put(scatter(rng, a)), put(positions), axis)
            same(got, np.take_along_axis(a, positions, axis))


def test_repeat(backend, rng):
    for a in arrays(rng, [*SHAPES[:-1], (100_003,)]):
        for axis, extent in enumerate(a.shape):
            counts = rng.integers(0, pick(rng, [1, 3, 7]), extent)
            x = put(scatter(rng, a), backend)
            same(ndrs.repeat(x, put(counts, backend), axis), np.repeat(a, counts, axis))
            count = int(rng.integers(5))
            same(ndrs.repeat(x, count, axis), np.repeat(a, count, axis))


def test_counts_that_wrap_around_are_refused():
    with pytest.raises((ValueError, MemoryError)):
        ndrs.repeat(ndrs.arange(4), ndrs.asarray([2**62] * 4))
    with pytest.raises(ValueError, match="none negative"):
        ndrs.repeat(ndrs.arange(2), ndrs.asarray([3, -1]))


def test_diagonals(rng):
    for a in arrays(rng, SHAPES[2:]):
        rows, cols = a.shape[-2:]
        for k in [0, int(rng.integers(-rows - 1, cols + 2))]:
            same(ndrs.tril(put(scatter(rng, a)), k), np.tril(a, k))
            same(ndrs.triu(put(scatter(rng, a)), k), np.triu(a, k))
            same(ndrs.eye(rows, cols, k=k, dtype=a.dtype), np.eye(rows, cols, k, a.dtype))
    ones = np.ones((3, 4))
    for k, lower in [(2**70, ones), (-(2**70), 0 * ones)]:
        same(ndrs.tril(put(ones), k), lower)
        same(ndrs.triu(put(ones), k), 1 - lower)
        same(ndrs.eye(3, 4, k=k), 0 * ones)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad(mode, rng):
    options = {"constant_values": 7} if mode == "constant" else {}
    for a in arrays(rng):
        widths = rng.choice([0, 0, 1, 6], (a.ndim, 2)).tolist()
        same(ndrs.pad(put(a), widths, mode, **options), np.pad(a, widths, mode, **options))


def test_stacks_along_the_last_axis(backend, rng):
    for count in [2, 3, 4, 5, 17, 64, 65]:
        for dtype in EACH_WIDTH:
            shape = pick(rng, [(64,), (9, 130), (150_000 // count,)])
            parts = [values(rng, shape, dtype) for _ in range(count)]
            same(ndrs.stack([put(part, backend) for part in parts], -1), np.stack(parts, -1))


def test_mirrored_pixels_and_reversed_channels(backend, rng):
    for channels in [1, 2, 3, 4, 5, 16]:
        for a in arrays(rng, [(3, width, channels) for width in (5, 33, 700)]):
            for axes in [1, 2, (1, 2), (0, 1, 2)]:
                same(ndrs.flip(put(a, backend), axes).copy(), np.flip(a, axes))


@pytest.mark.parametrize("count", [0, 1, 2, 100, 4096, 300_001])
def test_ranges_round_once_from_float64(count, backend, rng):
    start = rng.uniform(-9, 9)
    step = rng.uniform(-0.1, 0.1)
    stop = start + step * (count - 0.5)
    first = int(pick(rng, [-7, 2**24, 2**52 - 9, 2**60]))
    positions = np.arange(count)
    spaced = positions * ((stop - start) / max(count - 1, 1)) + start
    spaced[1:][-1:] = stop
    for dtype in [F16, F32, F64, I32]:
        got = ndrs.arange(start, stop, step, dtype=dtype, device=backend)
        same(got, (positions * step + start).astype(dtype))
        got = ndrs.linspace(start, stop, count, dtype=dtype, device=backend)
        same(got, (np.floor(spaced) if dtype == I32 else spaced).astype(dtype))
    for dtype in [F32, F64, I64]:
        got = ndrs.arange(first, first + 3 * count, 3, dtype=dtype, device=backend)
        same(got, (first + 3 * positions).astype(dtype))


@pytest.mark.parametrize("dtype", [BOOL, BF16, F32, F64, I64, C128])
@pytest.mark.parametrize("count", [50, 5000])
def test_kernels_give_the_bits_of_fused_ops(dtype, count, rng):
    x = put(values(rng, (7, 9), dtype, special=False))

    def results():
        return [
            ndrs.arange(-0.0, count * 0.3, 0.3, dtype=dtype),
            ndrs.arange(count, -3, -1, dtype=dtype),
            ndrs.linspace(-1e308, 1.7e308, count, dtype=dtype),
            ndrs.linspace(-0.0, np.inf, count, dtype=dtype, endpoint=False),
            ndrs.eye(4, 6, k=1, dtype=dtype),
            ndrs.full(count, 2.5, dtype),
            ndrs.tril(x, 1),
            ndrs.pad(x, 2, constant_values=1.5),
        ]

    for fused, eager in zip(ndrs.fuse(results)(), results(), strict=True):
        same(fused, get(eager))


def test_one_value_under_a_mask_or_everywhere(backend, rng):
    for a in arrays(rng):
        mask = random_mask(rng, a.shape)
        x = put(a, backend)
        x[put(mask, backend)] = 7
        same(x, np.where(mask, 7, a))
        x.fill(3)
        same(x, np.full_like(a, 3))


def test_joins_and_rolls(backend, rng):
    for a in arrays(rng):
        for axis, extent in enumerate(a.shape):
            parts = [a, np.take(a, [], axis), np.take(a, rng.integers(extent, size=3), axis), a]
            tensors = [put(np.ascontiguousarray(part), backend) for part in parts]
            same(ndrs.concat(tensors, axis), np.concatenate(parts, axis))
            same(ndrs.stack([tensors[0]] * 3, axis), np.stack([a] * 3, axis))
            shift = int(rng.integers(-extent, extent))
            same(ndrs.roll(tensors[0], shift, axis), np.roll(a, shift, axis))
