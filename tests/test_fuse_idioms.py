"""Functions as people write them, fused, against NumPy."""

import ndrs
import numpy as np
import pytest

from .support import F32, F64, get, put, same, values


def check(function, *arrays, device="cpu"):
    """Compares the fused function with the same code in NumPy, and returns its passes."""
    tensors = [put(array, device) for array in arrays]
    same(ndrs.fuse(function)(ndrs, *tensors), function(np, *arrays))
    return ndrs.explain(function, ndrs, *tensors)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint32", "uint64"])
def test_chains_stay_in_registers(dtype, backend, rng):
    def chain(xp, x, y):
        return (x * 31 + y) * x - y * y

    def bits(xp, x, y):
        return ((x * 31 + y) ^ (x >> 3)) & (y << 5) | 1

    x, y = (values(rng, (7, 1001), np.dtype(dtype), special=False) for _ in range(2))
    for function in [chain] if "float" in dtype else [chain, bits]:
        [only] = check(function, x, y, device=backend)
        assert only.method == "registers" or backend != "cpu"


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64"])
@pytest.mark.parametrize(
    "comparison", ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
)
def test_where_of_a_comparison(comparison, dtype, backend, rng):
    def choose(xp, x, y):
        compare = getattr(xp, comparison)
        return xp.where(compare(x, y), x * 3, y) + xp.where(compare(y + y, 2), 1, x)

    x, y = (values(rng, (5001,), np.dtype(dtype)) for _ in range(2))
    y[::3] = x[::3]
    y[::7] = 1
    check(choose, x, y, device=backend)


def weigh_channels(xp, image):
    return sum(image[..., channel] * (channel + 2) for channel in range(image.shape[2]))


PIXEL_FUNCTIONS = {
    "every channel": weigh_channels,
    "cropped": lambda xp, image: weigh_channels(xp, image[1:, 3:-2]),
    "last channel": lambda xp, image: image[..., -1] + 1,
    "a channel twice": lambda xp, image: (
        weigh_channels(xp, image) * image[..., 1] + image[::-1, :, 0]
    ),
    "alpha": lambda xp, image: image[..., :-1] * image[..., -1:],
    "reversed": lambda xp, image: image[..., ::-1] - image,
    "pooled": lambda xp, image: image[::2, ::2] + image[1::2, ::2] + image[1::2, 1::2],
}


@pytest.mark.parametrize("name", PIXEL_FUNCTIONS)
def test_channels_of_pixels(name, backend, rng):
    for dtype in ["uint8", "int16", "float32", "float64"]:
        for shape in [(6, 300, 2), (4, 1502, 3), (10, 700, 4), (2, 140, 5)]:
            image = rng.integers(0, 100, shape).astype(dtype)
            check(PIXEL_FUNCTIONS[name], image, device=backend)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("shape", [(3, 5), (300, 40), (90, 3001)])
def test_a_softmax_takes_its_exponentials_once(shape, dtype, rng):
    def softmax(xp, x):
        powers = xp.exp(x - x.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    array = rng.normal(size=shape).astype(dtype)
    x = put(array, "cpu")
    want = softmax(np, array.astype(np.longdouble))
    np.testing.assert_allclose(get(ndrs.fuse(softmax)(ndrs, x)), want, 32 * np.finfo(dtype).eps)
    [only] = ndrs.explain(softmax, ndrs, x)
    assert only.ops.count("exp") == 1
    assert only.bytes_written == x.nbytes + 2 * x[:, 0].nbytes


def test_a_value_that_is_still_needed_is_not_overwritten(rng):
    def three_readers(x):
        powers = ndrs.exp(x)
        shares = powers / powers.max(axis=1, keepdims=True)
        return shares, (powers * shares).max(axis=0), powers[:, ::-1] - shares

    def returned(x):
        powers = ndrs.exp(x)
        return powers / powers.max(axis=1, keepdims=True), powers

    def mirrored(x):
        powers = ndrs.exp(x)
        return (powers[:, ::-1] / powers.max(axis=1, keepdims=True),)

    x = put(rng.normal(size=(40, 3000)), "cpu")
    for function in [three_readers, returned, mirrored]:
        for got, want in zip(ndrs.fuse(function)(x), function(x), strict=True):
            same(got, get(want))


def test_a_repeated_reduction_is_taken_once(rng):
    def twice(xp, x):
        return (x - x.max(axis=0)) * x.max(axis=0)

    def different(xp, x):
        return (x - x.max(axis=0)) * x[::-1].min(axis=0) + x[1:].max(axis=0)

    x = rng.normal(size=(70, 90))
    assert len(check(twice, x)) == 2
    assert len(check(different, x)) == 4

    tensor = put(x, "cpu")
    first, second = ndrs.fuse(lambda: (tensor.max(axis=0), tensor.max(axis=0)))()
    first[...] = 0
    same(second, x.max(axis=0))


def test_small_ops_run_at_once_unless_an_operand_is_pending():
    ndrs._native._set_records_small_ops(False)
    large = ndrs.ones((2000, 2000))
    small = ndrs.ones(2000)
    too_large = ndrs.broadcast_to(small, (2**40, 2000))

    @ndrs.fuse
    def function():
        # Computing what is pending now would fail, for lack of memory.
        never_computed = too_large + 1
        assert (small * 2 + 1).sum().item() == 6000
        corner = never_computed[0, :3] * 2
        return corner + (large * 3).sum(axis=0)[:3]

    assert function().tolist() == [6004] * 3
    [only] = ndrs.explain(lambda: small * 2 + 1)
    assert only.ops == ["multiply", "add"]
