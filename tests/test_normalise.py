"""The normalising kernel gives NumPy's bits, for each way that images are laid out and scaled."""

import ndrs
import numpy as np
import pytest

from .support import BF16, F16, F32, F64, put, same

MEAN = np.array([0.485, 0.456, 0.406, 0.5], F32)
STD = np.array([0.229, 0.224, 0.225, 0.25], F32)
TARGETS = [F16, BF16, F32]

# Ways to scale and shift in float32. The kernel has a formula for each, whatever the input's dtype.
FLOAT32_MATH = {
    "times": lambda x, mean, std: (x.astype(F32) * (1 / 255) - mean) / std,
    "over": lambda x, mean, std: (x.astype(F32) / 255 - mean) / std,
    "unscaled": lambda x, mean, std: (x.astype(F32) - mean) / std,
    "multiplied": lambda x, mean, std: std * (x.astype(F32) / 255 - mean),
    "signed": lambda x, mean, std: x.astype(F32) / 127.5 - 1,
    "added": lambda x, mean, std: mean + std * x.astype(F32),
    "negated": lambda x, mean, std: x.astype(F32) * -0.25,
}

# Views of NHWC images, each with at least 16 pixels in a row.
VIEWS = {
    "whole": lambda x: x,
    "one image": lambda x: x[:1],
    "cropped": lambda x: x[:, 1:-2, 3:-1],
    "mirrored": lambda x: x[:, :, ::-1],
    "upside down": lambda x: x[:, ::-1],
    "bgr": lambda x: x[..., ::-1],
    "all three": lambda x: x[:, 2:, -2:1:-1, ::-1],
}


@pytest.fixture(params=[isa for isa in ndrs.available_isas() if isa != "baseline"])
def vector_isa(request):
    before = ndrs.get_isa()
    ndrs.set_isa(request.param)
    yield
    ndrs.set_isa(before)


def pixels(rng, shape, dtype):
    """Random images. Floats take every bit pattern, so NaN and subnormals are among them."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return rng.integers(0, 256, size, dtype=np.uint8).view(dtype).reshape(shape)


def channels_first(x):
    moved = x.transpose(0, 3, 1, 2)
    return moved.contiguous() if isinstance(x, ndrs.Tensor) else np.ascontiguousarray(moved)


def channels_last(x):
    return x


def method_of(function, *arrays):
    """How the function's one pass runs, once its result is seen to have NumPy's bits."""
    tensors = [put(array, "cpu") for array in arrays]
    same(ndrs.fuse(function)(*tensors), function(*arrays))
    [only] = ndrs.explain(function, *tensors)
    return only.method


def random_job(rng, dtype):
    """A function, its arguments, and a description of it."""
    channels = int(rng.integers(1, 5))
    shape = (
        int(rng.integers(1, 4)),
        int(rng.integers(40, 90)),
        int(rng.integers(40, 150)),
        channels,
    )
    math, view = (str(rng.choice(list(names))) for names in (FLOAT32_MATH, VIEWS))
    layout = [channels_first, channels_last][rng.integers(2)]
    target = TARGETS[rng.integers(3)]
    mean = rng.uniform(0.2, 0.8, channels).astype(F32)
    std = rng.uniform(0.1, 0.6, channels).astype(F32)

    def job(images, mean, std):
        return layout(FLOAT32_MATH[math](VIEWS[view](images), mean, std).astype(target))

    return job, (pixels(rng, shape, dtype), mean, std), (shape, math, view, layout, target)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", F16, BF16, F32], ids=str)
def test_random_jobs_give_numpys_bits(dtype, vector_isa, rng):
    for _ in range(60):
        job, arguments, description = random_job(rng, dtype)
        method = method_of(job, *arguments)
        shape, _, _, layout, _ = description
        if shape[3] > 1 and layout is channels_first:
            assert method == "normalise", description


@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize("layout", [channels_first, channels_last])
@pytest.mark.parametrize("view", VIEWS)
def test_each_view_of_photos_takes_the_kernel(view, layout, target, vector_isa, rng):
    def prepare(images, mean, std):
        return layout(FLOAT32_MATH["over"](VIEWS[view](images), mean, std).astype(target))

    for channels in range(1, 5):
        images = pixels(rng, (2, 71, 83, channels), "uint8")
        assert method_of(prepare, images, MEAN[:channels], STD[:channels]) == "normalise"


@pytest.mark.parametrize("target", [F16, F32], ids=str)
def test_float64_math_on_bytes_takes_the_kernel(target, vector_isa, rng):
    def numpy_style(images, mean, std):
        return channels_first(((images / 255 - mean) / std).astype(target))

    def transformers_style(images, mean, std):
        scaled = (images.astype(F64) * (1 / 255)).astype(F32)
        return channels_first(((scaled - mean) / std).astype(target))

    images = pixels(rng, (2, 64, 64, 3), "uint8")
    mean = np.array([0.485, 0.456, 0.406])
    std = np.array([0.229, 0.224, 0.225])
    assert method_of(numpy_style, images, mean, std) == "normalise"
    assert method_of(transformers_style, images, MEAN[:3], STD[:3]) == "normalise"


def test_other_layouts(vector_isa, rng):
    def without_alpha(images, mean, std):
        return channels_first(FLOAT32_MATH["times"](images[..., :3], mean, std))

    def every_other_pixel(images, mean, std):
        return channels_first(FLOAT32_MATH["times"](images[:, ::2, ::2, :3], mean, std))

    def grey_to_colour(images, mean, std):
        return channels_first(FLOAT32_MATH["times"](images[..., :1], mean, std))

    def planes_to_pixels(images, mean, std):
        planes = images.reshape(2, 4, 90, 90)[:, :3]
        return FLOAT32_MATH["times"](planes.transpose(0, 2, 3, 1), mean, std).copy()

    images = pixels(rng, (2, 90, 90, 4), "uint8")
    for job in [without_alpha, every_other_pixel, planes_to_pixels]:
        assert method_of(job, images, MEAN[:3], STD[:3]) == "normalise", job
    tensors = [put(array, "cpu") for array in (images, MEAN[:3], STD[:3])]
    same(ndrs.fuse(grey_to_colour)(*tensors), grey_to_colour(images, MEAN[:3], STD[:3]))


def test_a_clamp_takes_the_kernel_only_if_it_changes_nothing(vector_isa, rng):
    images = pixels(rng, (2, 64, 64, 3), "uint8")

    def clamped(limit):
        return lambda x: channels_first((x.astype(F32) * (1 / 255)).clip(0, limit).astype(F16))

    assert method_of(clamped(1), images) == "normalise"
    assert method_of(clamped(0.999), images) != "normalise"


@pytest.mark.parametrize("dtype", ["uint8", F32], ids=str)
@pytest.mark.parametrize("constant", [0.0, -0.0, 1e-42, 3e38, -1.0, np.inf, np.nan])
def test_extreme_constants(constant, dtype, vector_isa, rng):
    images = pixels(rng, (2, 64, 64, 3), dtype)
    odd = np.array([0.5, constant, 0.25], F32)
    for target in TARGETS:
        for math in FLOAT32_MATH.values():

            def job(images, mean, std, math=math, target=target):
                return channels_first(math(images, mean, std).astype(target))

            method_of(job, images, odd, STD[:3])
            method_of(job, images, MEAN[:3], odd)


def test_constants_that_change_between_calls_are_not_stale(vector_isa, rng):
    def prepare(images, mean, std):
        return channels_first(FLOAT32_MATH["times"](images, mean, std).astype(F16))

    images = pixels(rng, (1, 80, 80, 3), "uint8")
    tensors = [put(array, "cpu") for array in (images, MEAN[:3].copy(), STD[:3])]
    for step in [*range(12), *range(12)]:
        mean = np.array([0.5, 0.5, step / 16], F32)
        tensors[1][...] = put(mean, "cpu")
        same(ndrs.fuse(prepare)(*tensors), prepare(images, mean, STD[:3]))


def test_in_place_ops_are_applied_once(vector_isa, rng):
    images = rng.standard_normal((37, 41, 3), dtype=F32)
    tensor = put(images.copy(), "cpu")
    tensor -= put(MEAN[:3], "cpu")
    same(tensor, images - MEAN[:3])


@pytest.mark.parametrize("layout", [channels_first, channels_last])
@pytest.mark.parametrize("view", ["whole", "cropped"])
@pytest.mark.heavy
def test_a_batch_larger_than_the_cache(view, layout, vector_isa, rng):
    def prepare(images, mean, std):
        return layout(FLOAT32_MATH["over"](VIEWS[view](images), mean, std))

    images = pixels(rng, (33, 299, 301, 3), "uint8")
    assert method_of(prepare, images, MEAN[:3], STD[:3]) == "normalise"
