"""What released builds wrote still opens. See fixtures/README.md."""

import pickle
from pathlib import Path

import ndrs
import numpy as np
import pytest

from .fixtures import make
from .support import same

FOLDER = Path(__file__).parent / "fixtures" / "0.1.0"
# A little over half of each format's largest step between -1 and 1.
TOLERANCES = {"int8": 0.005, "int4": 0.13, "fp8": 0.04, "fp8_e5m2": 0.08}

both_ways = pytest.mark.parametrize("mmap", [False, True])


def expected(name):
    with np.load(FOLDER / "expected.npz") as file:
        return file[name]


def check_quantized(tensor, format, name):
    assert tensor.format == format
    same(tensor.dequantize(), expected(name))
    assert np.abs(expected(name) - make.wave(*tensor.shape)).max() < TOLERANCES[format]


def check_plain(tensors, arrays):
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        same(tensors[name], array, name)


def check_quantized_file(archive, format):
    assert type(archive) is ndrs.Archive and archive.metadata == make.METADATA
    assert archive.keys() == {"ragged", "default", "bias"}
    assert archive["ragged"].block == (2, 4)
    check_quantized(archive["ragged"], format, f"{format}/ragged")
    check_quantized(archive["default"], format, f"{format}/default")
    same(archive["bias"], make.wave(5))


def check_each_format(tensors):
    assert sorted(tensors) == sorted(make.FORMATS)
    for format, tensor in tensors.items():
        check_quantized(tensor, format, f"{format}/ragged")


@both_ways
@pytest.mark.parametrize("format", make.FORMATS)
def test_quantised_files(format, mmap):
    check_quantized_file(ndrs.load(FOLDER / f"{format}.safetensors", mmap=mmap), format)


@both_ways
def test_quantised_shards(mmap):
    check_each_format(ndrs.load(FOLDER / "shards", mmap=mmap))


@both_ways
@pytest.mark.parametrize("name", ["plain.safetensors", "stored.npz", "deflated.npz"])
def test_plain_archives(name, mmap):
    archive = ndrs.load(FOLDER / name, mmap=mmap)
    assert archive.metadata == make.METADATA
    check_plain(archive, make.arrays_for(Path(name).suffix))


@both_ways
def test_records(mmap):
    same(ndrs.load(FOLDER / "record.npy", mmap=mmap), make.plain_arrays()["record"])


@both_ways
@pytest.mark.parametrize("name", ["model-int8", "model-int4", "model-fp8", "model-int4-sharded"])
def test_converted_models(name, mmap):
    loaded = ndrs.load(FOLDER / name, mmap=mmap)
    weights = make.model_weights()
    linear = "model.layers.0.mlp.up_proj.weight"
    assert loaded[linear].shape == weights.pop(linear).shape
    check_quantized(loaded.pop(linear), name.split("-")[1], f"{name}/{linear}")
    check_plain(loaded, weights)


@pytest.mark.parametrize("name", [*(f"protocol-{n}" for n in make.PROTOCOLS), "out-of-band"])
def test_pickles(name):
    objects = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    if name == "out-of-band":
        stream, buffers = objects
        objects = pickle.loads(stream, buffers=buffers)

    arrays = make.plain_arrays()
    check_plain(objects["tensors"], arrays)
    for key, array in arrays.items():
        assert isinstance(objects["dtypes"][key], ndrs.dtype)
        assert np.dtype(objects["dtypes"][key]) == array.dtype
    objects["tensors"]["rank 0"][...] = 4
    assert objects["tensors"]["rank 0"].item() == 4
    same(objects["element"], np.int64(3))
    same(objects["sum"], np.int64(10))
    check_each_format(objects["quantized"])
    check_quantized_file(objects["archive"], "int4")
    same(objects["generator"].random(4), expected("next random numbers"))
    assert objects["unique"].values.tolist() == [2, 4]
    assert objects["unique"].counts.tolist() == [1, 2]
    assert objects["pipeline"](ndrs.asarray([1.5])).tolist() == [3]
    assert objects["function"](ndrs.asarray(1), 2).item() == 3
