"""Libraries that take a tensor as it is, and the call that converts it for those that do not."""

import operator

import ndrs
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from PIL import Image

from .support import put, scatter, values


@pytest.mark.parametrize(
    ("dtype", "channels"),
    [
        ("uint8", ()),
        ("uint8", (3,)),
        ("uint8", (4,)),
        ("bool", ()),
        ("uint16", ()),
        ("float32", ()),
    ],
)
def test_pillow_makes_an_image_of_any_layout(dtype, channels, rng):
    for _ in range(10):
        pixels = scatter(rng, values(rng, (5, 7, *channels), np.dtype(dtype), special=False))
        got = Image.fromarray(put(pixels))
        want = Image.fromarray(pixels)
        assert (got.mode, got.size, got.tobytes()) == (want.mode, want.size, want.tobytes())


def test_pillow_is_told_of_a_dtype_that_it_lacks():
    with pytest.raises(TypeError, match="no images of bfloat16"):
        Image.fromarray(ndrs.zeros((2, 2), ndrs.bfloat16))


def test_numpy_does_not_convert_by_the_interface_that_pillow_reads():
    x = ndrs.asarray([[300.0, -5.0]])
    assert not hasattr(x, "__array_interface__")
    assert np.asarray(x, np.uint8).tolist() == [[255, 0]]


@pytest.mark.parametrize(
    "function", [operator.and_, operator.or_, operator.xor, operator.iand, operator.iadd]
)
def test_pandas_operates_with_a_tensor_as_with_an_array(function):
    for dtype in ["int64", "bool"]:
        other = np.array([3, 0, 1, 2]).astype(dtype)
        got = function(pd.Series([1, 2, 3, 6]).astype(dtype), ndrs.asarray(other))
        want = function(pd.Series([1, 2, 3, 6]).astype(dtype), other)
        pd.testing.assert_series_equal(got, want)


def test_pandas_takes_a_tensor_as_a_mask():
    frame = pd.DataFrame({"a": ndrs.arange(4)})
    assert frame[ndrs.arange(4) > 1]["a"].tolist() == [2, 3]


def test_xarrays_where():
    data = xr.DataArray(ndrs.arange(3.0))
    for masked in [data.where(data > 0, ndrs.nan), xr.where(data > 0, data, ndrs.nan)]:
        assert isinstance(masked.data, ndrs.Tensor)
        np.testing.assert_array_equal(masked.data, [np.nan, 1, 2])
    np.testing.assert_array_equal(data.as_numpy().where(data > 0), [np.nan, 1, 2])


def test_pytorch_is_indexed_by_a_converted_tensor():
    matrix = torch.arange(9).reshape(3, 3)
    index = ndrs.asarray([2, 0])
    assert matrix[torch.from_dlpack(index)].tolist() == [[6, 7, 8], [0, 1, 2]]
    # PyTorch would read a short sequence as an index for each axis, and give one element.
    with pytest.raises(TypeError):
        matrix[index]


def test_an_image_processor_of_transformers_takes_a_converted_tensor(rng):
    from transformers import ViTImageProcessor

    process = ViTImageProcessor(size={"height": 8, "width": 8})
    pixels = rng.integers(0, 256, (12, 10, 3), np.uint8)
    got = process(put(pixels).numpy(), return_tensors="pt").pixel_values
    assert torch.equal(got, process(Image.fromarray(pixels), return_tensors="pt").pixel_values)


def test_the_bytes_of_a_tensor():
    x = ndrs.asarray([1, 2], ndrs.int32)
    assert bytearray(x.data) == bytes(x) == bytearray(x.numpy())
