"""`image.resize` against Pillow and PyTorch."""

import ndrs
import numpy as np
import pytest
from ndrs import image
from PIL import Image

from .support import BF16, F16, F32, F64, pick, put, same

FILTERS = ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
on_each_isa = pytest.mark.parametrize("backend", ndrs.available_isas(), indirect=True)


def in_pillow(pixels, size, filter):
    """Each channel resized by itself."""
    resample = Image.Resampling[filter.upper()]
    planes = [Image.fromarray(plane.copy()) for plane in pixels.transpose(2, 0, 1)]
    return np.stack([plane.resize(size[::-1], resample) for plane in planes], axis=-1)


def random_side(rng):
    return int(rng.integers(1, pick(rng, [4, 40, 40, 150, 400])))


def random_sizes(rng):
    """Two sizes, which sometimes have a side in common or in a whole ratio."""
    source = (random_side(rng), random_side(rng))
    choices = [[random_side(rng)] * 4 + [side, 2 * side, -(-side // 2)] for side in source]
    return source, tuple(pick(rng, sides) for sides in choices)


@on_each_isa
@pytest.mark.parametrize("filter", FILTERS)
def test_bytes_are_pillows(filter, backend, rng):
    for _ in range(100):
        source, size = random_sizes(rng)
        pixels = rng.integers(0, 256, (*source, rng.integers(1, 6)), dtype=np.uint8)
        if rng.random() < 0.3:
            # Black and white overshoot the most.
            pixels = np.where(pixels < 128, 0, 255).astype(np.uint8)
        same(image.resize(pixels, size, filter), in_pillow(pixels, size, filter), (source, size))


@on_each_isa
@pytest.mark.parametrize("filter", FILTERS)
def test_floats_are_pillows(filter, backend, rng):
    for _ in range(25):
        source, size = random_sizes(rng)
        pixels = rng.standard_normal((*source, 2), dtype=F32)
        same(image.resize(pixels, size, filter), in_pillow(pixels, size, filter), (source, size))


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("size", [(224, 224), (97, 900), (1000, 333)])
def test_a_photo_on_any_number_of_threads(size, threads, rng):
    ndrs.set_num_threads(threads)
    pixels = rng.integers(0, 256, (751, 1003, 3), dtype=np.uint8)
    want = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BICUBIC)
    same(image.resize(pixels, size, "bicubic"), np.asarray(want))


def test_batches_and_views(rng):
    pixels = rng.integers(0, 256, (2, 3, 3, 50, 60), dtype=np.uint8)
    view = pixels.transpose(0, 1, 3, 4, 2)[:, :, 5:, ::-1]
    want = [[in_pillow(one, (20, 70), "bilinear") for one in row] for row in view]
    same(image.resize(put(view), (20, 70)), np.array(want))
    same(ndrs.fuse(lambda x: image.resize(x + 0, (20, 70)) + 0)(put(view)), np.array(want))
    crop = np.ascontiguousarray(view[0, 0])[3:, 7:-2]
    same(image.resize(put(crop), (20, 70)), in_pillow(crop, (20, 70), "bilinear"))
    assert image.resize(put(view[:0]), (20, 70)).shape == (0, 3, 20, 70, 3)


def test_other_floats(rng):
    pixels = rng.standard_normal((30, 40, 3))
    for dtype in [F16, BF16]:
        narrow = pixels.astype(dtype)
        want = in_pillow(narrow.astype(F32), (11, 50), "bicubic").astype(dtype)
        same(image.resize(narrow, (11, 50), "bicubic"), want)
    halved = image.resize(pixels, (15, 20), "box")
    assert halved.dtype == F64
    np.testing.assert_allclose(halved, pixels.reshape(15, 2, 20, 2, 3).mean((1, 3)), atol=1e-15)


@pytest.mark.heavy
def test_without_antialiasing_it_is_pytorchs_bilinear(rng):
    import torch

    for _ in range(30):
        source, size = random_sizes(rng)
        pixels = rng.integers(0, 256, (*source, 3), dtype=np.uint8)
        planes = torch.from_numpy(pixels).permute(2, 0, 1)[None].double()
        want = torch.nn.functional.interpolate(planes, size, mode="bilinear")[0].permute(1, 2, 0)
        floats = image.resize(pixels.astype(F64), size, antialias=False)
        np.testing.assert_allclose(floats, want, atol=1e-9)
        # Each of the two passes rounds to a byte.
        np.testing.assert_allclose(image.resize(pixels, size, antialias=False), want, atol=1.001)


@pytest.mark.parametrize(
    ("shape", "dtype", "arguments", "error", "message"),
    [
        ((4, 4), "uint8", [(2, 2)], ValueError, "height, width, channels"),
        ((0, 4, 3), "uint8", [(2, 2)], ValueError, "each side must be from 1"),
        ((4, 4, 3), "uint8", [(0, 2)], ValueError, "each side must be from 1"),
        ((4, 4, 3), "uint8", [(2**25, 2)], ValueError, "each side must be from 1"),
        ((4, 4, 3), "uint8", [(2**24, 2**24)], ValueError, "past the limit"),
        ((4, 4, 3), "uint8", [224], ValueError, r"\(height, width\)"),
        ((4, 4, 3), "uint8", [(2, 2), "cubic"], ValueError, "bilinear, bicubic"),
        ((4, 4, 3), "int32", [(2, 2)], TypeError, "uint8 or a float"),
    ],
)
def test_bad_arguments(shape, dtype, arguments, error, message):
    with pytest.raises(error, match=message):
        image.resize(ndrs.zeros(shape, dtype), *arguments)


def test_a_cuda_tensor_is_refused(gpu):
    with pytest.raises(RuntimeError, match="resize: not supported on cuda"):
        image.resize(ndrs.zeros((4, 4, 3), "uint8", device="cuda"), (2, 2))
