"""`load`, `save` and `inspect` on GGUF files, against the gguf package."""

import json
import os
import pickle
import struct

import gguf
import ml_dtypes
import ndrs
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as ValueType

DECODED = [
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q8_0",
    "q2_k",
    "q3_k",
    "q4_k",
    "q5_k",
    "q6_k",
    "iq4_nl",
    "mxfp4",
]
PLAIN = ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
NUMBERS = [*(f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]), "float32"]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(rng, stored_as, rows=3):
    values, nbytes = gguf.GGML_QUANT_SIZES[stored_as]
    return rng.integers(0, 256, (rows, 512 // values * nbytes), np.uint8)


def fields_of(path):
    fields = gguf.GGUFReader(path).fields.items()
    return {key: (field.types, [part.tobytes() for part in field.parts]) for key, field in fields}


def tensors_of(path):
    tensors = gguf.GGUFReader(path).tensors
    return [(t.name, t.tensor_type, t.shape.tolist(), t.data.tobytes()) for t in tensors]


@pytest.fixture(params=[8, 32, 256])
def every_type(request, rng, tmp_path):
    """A file with a tensor of each type and a value of each type, at several alignments."""
    path = tmp_path / "every.gguf"
    writer = gguf.GGUFWriter(path, "test")
    writer.add_custom_alignment(request.param)
    for dtype in [*NUMBERS, "float64"]:
        value_type = ValueType[dtype.upper()]
        extreme = np.finfo(dtype).max if "float" in dtype else np.iinfo(dtype).max
        writer.add_key_value(f"one.{dtype}", np.array(extreme, dtype).item(), value_type)
        writer.add_key_value(f"many.{dtype}", [1, 2, 100], ValueType.ARRAY, value_type)
    writer.add_bool("flag", True)
    writer.add_array("flags", [True, False])
    writer.add_array("words", ["é\n", "", b"\xff\xfe".decode("latin1")])
    writer.add_array("raw", [b"ok", b"\xff"])
    writer.add_array("nested", [[1, 2], [3]])
    for dtype in PLAIN:
        writer.add_tensor(dtype, rng.normal(0, 40, (2, 1, 3)).astype(dtype))
    # The package has q8_1's size wrong, and no file stores that type.
    for stored_as in sorted(set(Type) - {Type.Q8_1}):
        if stored_as == Type.BF16 or gguf.GGML_QUANT_SIZES[stored_as][0] > 1:
            blocks = random_blocks(rng, stored_as)
            writer.add_tensor(stored_as.name.lower(), blocks, raw_dtype=stored_as)
    finish(writer)
    return path


@pytest.mark.parametrize("mmap", [False, True])
def test_tensors_are_those_of_the_gguf_package(every_type, mmap):
    archive = ndrs.load(every_type, mmap=mmap)
    tensors = gguf.GGUFReader(every_type).tensors
    assert list(archive) == [tensor.name for tensor in tensors]
    for tensor in tensors:
        if tensor.name in PLAIN:
            np.testing.assert_array_equal(archive[tensor.name].numpy(), tensor.data, strict=True)
        elif tensor.name == "bf16":
            assert archive["bf16"].dtype == ndrs.bfloat16
            assert archive["bf16"].tobytes() == tensor.data.tobytes()
        elif tensor.name in DECODED:
            assert archive[tensor.name].format == tensor.name
            want = gguf.dequantize(tensor.data, tensor.tensor_type)
            np.testing.assert_array_equal(archive[tensor.name].dequantize().numpy(), want)
        else:
            with pytest.raises(ValueError, match=f"does not decode {tensor.name}"):
                archive[tensor.name]


def test_metadata_has_its_types(every_type):
    metadata = ndrs.load(every_type).metadata
    for dtype in NUMBERS:
        limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
        assert metadata[f"one.{dtype}"] == limits.max and metadata[f"one.{dtype}"].dtype == dtype
        want = np.array([1, 2, 100], dtype)
        np.testing.assert_array_equal(metadata[f"many.{dtype}"], want, strict=True)
    assert metadata["flag"] is True and metadata["flags"].tolist() == [True, False]
    assert metadata["words"] == ["é\n", "", "ÿþ"] and metadata["raw"] == ["ok", b"\xff"]
    assert [inner.tolist() for inner in metadata["nested"]] == [[1, 2], [3]]


def test_load_and_save_lose_nothing(every_type, tmp_path):
    copy = tmp_path / "copy.GGUF"
    ndrs.save(copy, pickle.loads(pickle.dumps(ndrs.load(every_type, mmap=True))))
    assert fields_of(copy) == fields_of(every_type)
    assert tensors_of(copy) == tensors_of(every_type)
    assert copy.stat().st_size == every_type.stat().st_size


def test_mapped_blocks_are_the_files_own(tmp_path):
    path = tmp_path / "a.gguf"
    ndrs.save(path, {"w": ndrs.quantize(ndrs.ones((1, 32)), "q8_0")})
    weight = ndrs.load(path, mmap=True)["w"]
    with open(path, "r+b") as file:
        file.seek(gguf.GGUFReader(path).tensors[0].data_offset + 2)
        file.write(bytes(32))
    assert not weight.dequantize().any()


def test_inspect(every_type, command):
    listing = json.loads(command("inspect", every_type, "--json", "--stats"))
    for got, want in zip(listing["tensors"], gguf.GGUFReader(every_type).tensors, strict=True):
        assert (got["shape"][::-1], got["bytes"]) == (want.shape.tolist(), want.n_bytes)
        assert got["dtype"] == want.name.replace("bf16", "bfloat16")
    assert listing["metadata"]["one.uint64"] == 2**64 - 1
    assert listing["metadata"]["nested"] == [[1, 2], [3]]
    text = command("inspect", every_type)
    assert "one.int16: 32767 (int16)" in text and "many.uint8: 3 uint8 [1, 2, 100]" in text


@pytest.mark.parametrize(
    ("value", "types"),
    [
        (7, "UINT32"),
        (-7, "INT32"),
        (2**40, "INT64"),
        (2**63, "UINT64"),
        (0.5, "FLOAT32"),
        (1e300, "FLOAT64"),
        (False, "BOOL"),
        (np.float64(0.1), "FLOAT64"),
        ([1, -2], "ARRAY INT32"),
        ([1, 2**40], "ARRAY INT64"),
        ([1, 0.5], "ARRAY FLOAT32"),
        (np.array([1, 2], ">u2"), "ARRAY UINT16"),
        (("a", "b"), "ARRAY STRING"),
    ],
)
def test_python_values_get_the_types_that_llama_cpp_reads(value, types, tmp_path):
    ndrs.save(tmp_path / "a.gguf", {}, {"key": value})
    field = gguf.GGUFReader(tmp_path / "a.gguf").fields["key"]
    assert [value_type.name for value_type in field.types] == types.split()
    assert np.array_equal(field.contents(), value)


def test_views_scalars_and_empty_tensors_are_saved(tmp_path):
    grid = ndrs.arange(12, dtype=ndrs.float32).reshape(3, 4)
    tensors = {"empty": grid[:0], "view": grid.T[::-1], "one": grid[1, 1], "none": grid[:, :0]}
    ndrs.save(tmp_path / "a.gguf", tensors)
    loaded = ndrs.load(tmp_path / "a.gguf")
    assert list(loaded) == list(tensors)
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(loaded[name].numpy(), tensor.numpy(), strict=True)


def loop():
    values = []
    values.append(values)
    return values


@pytest.mark.parametrize(
    ("name", "tensors", "metadata", "message"),
    [
        ("a.gguf", {"w": np.ones(2, np.uint8)}, {}, 'cannot hold "w", which is uint8'),
        ("a.gguf", {"w": np.ones(2, ml_dtypes.float8_e8m0fnu)}, {}, "use .safetensors"),
        ("a.gguf", {"w": ndrs.quantize(ndrs.ones((1, 32)), "int8")}, {}, "use .safetensors"),
        ("a.npz", {"w": ndrs.quantize(ndrs.ones((1, 32)), "q8_0")}, {}, "use .gguf"),
        ("a.safetensors", {"w": ndrs.quantize(ndrs.ones((1, 32)), "q8_0")}, {}, "use .gguf"),
        ("a.gguf", {}, {"key": None}, "'key' is None"),
        ("a.gguf", {}, {"key": 2**64}, "'key' is 1844"),
        ("a.gguf", {}, {"key": ["a", 1]}, "of one type"),
        ("a.gguf", {}, {"key": np.float16(1)}, "no float16 metadata"),
        ("a.gguf", {}, {"key": loop()}, "too deep"),
        ("a.gguf", {}, {"general.alignment": 24}, "power of two"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(name, tensors, metadata, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        ndrs.save(tmp_path / name, tensors, metadata)
    assert os.listdir(tmp_path) == []


def test_other_formats_get_typed_metadata_as_json(rng, tmp_path):
    weight = ndrs.quantize(rng.normal(size=(2, 3, 256)), "q4_k")
    metadata = {"name": "é", "count": 3, "words": ["a"], "scores": [0.5]}
    want = {"name": "é", "count": "3", "words": '["a"]', "scores": "[0.5]"}
    ndrs.save(tmp_path / "a.gguf", {"w": weight}, metadata)
    ndrs.convert(tmp_path / "a.gguf", tmp_path / "a.safetensors", dtype="float32")
    converted = ndrs.load(tmp_path / "a.safetensors")
    assert converted.metadata == want and (converted["w"] == weight.dequantize()).all()

    archive = ndrs.load(tmp_path / "a.gguf")
    archive["w"] = weight.dequantize()
    ndrs.save(tmp_path / "a.npz", archive)
    assert ndrs.load(tmp_path / "a.npz").metadata == want


def test_versions_and_byte_order(tmp_path):
    path = tmp_path / "a.gguf"
    ndrs.save(path, {"w": ndrs.ones(2, ndrs.float32)})
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + struct.pack("<I", 2) + whole[8:])
    assert ndrs.load(path)["w"].tolist() == [1, 1]
    for version in [1, 4]:
        path.write_bytes(whole[:4] + struct.pack("<I", version) + whole[8:])
        with pytest.raises(ValueError, match=f"version {version} of GGUF"):
            ndrs.load(path)
    finish(gguf.GGUFWriter(path, "test", endianess=gguf.GGUFEndian.BIG))
    with pytest.raises(ValueError, match="big-endian"):
        ndrs.load(path)


def test_a_count_of_tensors_that_looks_like_safetensors(tmp_path):
    ndrs.save(tmp_path / "a.gguf", {str(n): ndrs.ones(1) for n in range(ord("{"))})
    assert len(ndrs.load(tmp_path / "a.gguf")) == ord("{")


def test_a_header_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "a.gguf", "wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 10**8))
        file.truncate(2 * 10**8)
    with pytest.raises(ValueError, match="past the limit of 100000000"):
        ndrs.load(tmp_path / "a.gguf")


def test_a_split_model(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "test", split_max_tensors=2)
    for number in range(5):
        writer.add_tensor(f"t{number}", np.full(3, number, np.float32))
    finish(writer)
    first, second, third = sorted(tmp_path.iterdir())
    archive = ndrs.load(first, mmap=True)
    assert [tensor[0] for tensor in archive.values()] == [0, 1, 2, 3, 4]
    assert archive.metadata == {"general.architecture": "test"}

    with pytest.raises(ValueError, match=f"later part.*{first.name}"):
        ndrs.load(second)
    third.replace(second)
    with pytest.raises(ValueError, match="not part 2"):
        ndrs.load(first)
    second.unlink()
    with pytest.raises(FileNotFoundError, match=second.name):
        ndrs.load(first)
    with pytest.raises(ValueError, match="one of 3 parts"):
        ndrs.load(first.rename(tmp_path / "renamed.gguf"))
