"""`load` from bytes and file objects, and `save` to file objects."""

import gzip
import io
import mmap
import os
import struct
import tempfile
import threading
import zipfile

import ndrs
import numpy as np
import pytest
import safetensors.numpy

from .support import (
    F16,
    F32,
    F64,
    NUMPY_DTYPES,
    pick,
    put,
    random_shape,
    same,
    scatter,
    values,
)


class Trickle(io.RawIOBase):
    """A raw stream that cannot seek, and moves a few bytes at a time."""

    def __init__(self, contents=b""):
        self.inner = io.BytesIO(contents)

    def readinto(self, buffer):
        return self.inner.readinto(memoryview(buffer)[:101])

    def write(self, data):
        return self.inner.write(data[:101])


class OnlyRead:
    def __init__(self, contents):
        self.read = io.BytesIO(contents).read


def zip_member(contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", contents)
    return zipfile.ZipFile(file).open("member")


def strided_view(contents):
    return memoryview(np.repeat(np.frombuffer(contents, np.uint8), 2))[::2]


def misaligned_view(contents):
    return memoryview(b" " + contents)[1:]


STREAMS = [io.BytesIO, Trickle, OnlyRead, zip_member]
SOURCES = [bytes, bytearray, misaligned_view, strided_view, *STREAMS]


def written(save, *args, **options):
    file = io.BytesIO()
    save(file, *args, **options)
    return file.getvalue()


def some_arrays(rng):
    dtypes = [np.int8, F64, F16, np.int32, F32]
    return {f"a{n}": values(rng, random_shape(rng), np.dtype(t)) for n, t in enumerate(dtypes)}


def same_arrays(got, want):
    assert sorted(got) == sorted(want)
    for name, array in want.items():
        same(ndrs.asarray(got[name]), array, name)


@pytest.mark.parametrize("source", SOURCES)
def test_loads_what_numpy_and_safetensors_write(source, rng):
    for dtype in NUMPY_DTYPES:
        array = values(rng, random_shape(rng), dtype)
        stored = np.asarray(array, dtype.newbyteorder(pick(rng, "<>")), order=pick(rng, "CF"))
        same(ndrs.load(source(written(np.save, stored))), array)

    arrays = some_arrays(rng)
    for save in (np.savez, np.savez_compressed):
        same_arrays(ndrs.load(source(written(save, **arrays))), arrays)
    loaded = ndrs.load(source(safetensors.numpy.save(arrays, {"key": "value"})))
    same_arrays(loaded, arrays)
    assert loaded.metadata == {"key": "value"}


@pytest.mark.parametrize("source", [bytes, io.BytesIO, OnlyRead])
def test_a_large_file_is_read_in_pieces(source, rng):
    array = rng.integers(0, 256, 5_000_001, np.uint8)
    same(ndrs.load(source(written(np.save, array))), array)
    same(ndrs.load(source(safetensors.numpy.save({"x": array})))["x"], array)


@pytest.mark.heavy
@pytest.mark.parametrize("is_zipped", [True, False])
def test_loads_what_pytorch_writes(is_zipped):
    import torch

    weight = torch.arange(12.0).reshape(3, 4)
    file = io.BytesIO()
    state = {"layer": {"weight": weight, "tied": weight.T}}
    torch.save(state, file, _use_new_zipfile_serialization=is_zipped)
    for source in SOURCES:
        loaded = ndrs.load(source(file.getvalue()))
        same_arrays(loaded, {"layer.weight": weight.numpy(), "layer.tied": weight.T.numpy()})
        assert np.shares_memory(loaded["layer.weight"].numpy(), loaded["layer.tied"].numpy())


@pytest.mark.heavy
def test_loads_an_image(rng):
    from PIL import Image

    pixels = rng.integers(0, 256, (5, 7, 3), np.uint8)
    contents = written(Image.fromarray(pixels).save, "PNG")
    for source in SOURCES:
        same(ndrs.load(source(contents)), pixels)


def test_a_tensor_owns_its_memory():
    contents = bytearray(written(np.save, np.arange(4)))
    before = bytes(contents)
    tensor = ndrs.load(contents)
    tensor[0] = 7
    assert contents == before
    # This would raise if the buffer were still exported.
    contents.clear()
    assert tensor.tolist() == [7, 1, 2, 3]


def outcome(source, name):
    """What `load` gives or raises, in a form that can be compared."""
    try:
        loaded = ndrs.load(source)
    except (ValueError, TypeError) as error:
        return type(error), str(error).replace(name, "NAME")
    if isinstance(loaded, ndrs.Tensor):
        loaded = {"": loaded}
    return [
        (key, value.dtype, value.shape, value.tobytes()) if hasattr(value, "dtype") else repr(value)
        for key, value in loaded.items()
    ]


def check_damage_is_reported_as_for_a_file(contents, path, rng):
    cuts = {*range(1, 12), *rng.integers(1, len(contents), 40)}
    variants = [contents[:cut] for cut in cuts]
    for position in rng.integers(0, len(contents), 80):
        changed = bytearray(contents)
        changed[position] ^= 1 << int(rng.integers(8))
        variants.append(bytes(changed))
    failures = 0
    for variant in variants:
        path.write_bytes(variant)
        want = outcome(path, str(path))
        failures += isinstance(want, tuple)
        assert outcome(variant, "<bytes>") == want
        assert outcome(io.BytesIO(variant), "<stream>") == want
        assert outcome(Trickle(variant), "<stream>") == want
    assert failures > len(cuts)


@pytest.mark.parametrize("format", ["npy", "npz", "deflated", "safetensors", "gguf"])
def test_damage_is_reported_as_for_a_file(format, tmp_path, rng):
    array = np.arange(24, dtype=np.float32).reshape(4, 6)
    contents = {
        "npy": written(np.save, array),
        "npz": written(np.savez, x=array),
        "deflated": written(np.savez_compressed, x=array),
        "safetensors": safetensors.numpy.save({"x": array}),
        "gguf": written(ndrs.save, array, format="gguf"),
    }
    check_damage_is_reported_as_for_a_file(contents[format], tmp_path / "file", rng)


@pytest.mark.heavy
def test_damage_to_pytorch_files_and_images_is_reported_as_for_a_file(tmp_path, rng):
    import torch
    from PIL import Image

    for is_zipped in (True, False):
        file = io.BytesIO()
        torch.save({"x": torch.arange(6.0)}, file, _use_new_zipfile_serialization=is_zipped)
        check_damage_is_reported_as_for_a_file(file.getvalue(), tmp_path / "file", rng)
    image = written(Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8)).save, "PNG")
    check_damage_is_reported_as_for_a_file(image, tmp_path / "file", rng)


@pytest.mark.parametrize("source", SOURCES)
def test_a_vast_shape_in_a_short_stream_is_a_cut_off_file(source):
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({1 << 60},)}}".encode()
    with pytest.raises(ValueError, match="cut off"):
        ndrs.load(source(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + b"123"))


@pytest.mark.parametrize("stream", STREAMS)
def test_each_load_takes_one_npy_file(stream, rng):
    arrays = [values(rng, shape, F32) for shape in [(3, 5), (), (0, 2), (300,)]]
    file = stream(b"prefix" + b"".join(written(np.save, array) for array in arrays))
    assert file.read(6) == b"prefix"
    for array in arrays:
        same(ndrs.load(file), array)
    with pytest.raises(EOFError):
        ndrs.load(file)


def test_ndrs_and_numpy_take_turns_with_an_open_file(tmp_path):
    with open(tmp_path / "arrays", "w+b") as file:
        for number, save in enumerate([ndrs.save, np.save, ndrs.save]):
            save(file, np.arange(number + 2))
        ndrs.save(file, {"last": np.arange(9)}, format="npz")
        file.seek(0)
        for number, load in enumerate([np.load, ndrs.load, ndrs.load]):
            assert load(file).tolist() == list(range(number + 2))
        assert ndrs.load(file)["last"].tolist() == list(range(9))
        assert file.read() == b""
        file.seek(0)
        with mmap.mmap(file.fileno(), 0) as mapped:
            assert [ndrs.load(mapped).size for _ in range(3)] == [2, 3, 4]


def test_a_pipe_is_read_while_another_thread_saves_to_it(rng):
    arrays = [rng.random(100_000), rng.random(3)]
    read_end, write_end = os.pipe()

    def send():
        with open(write_end, "wb", buffering=0) as file:
            for array in arrays:
                ndrs.save(file, array)

    sender = threading.Thread(target=send)
    sender.start()
    with open(read_end, "rb") as file:
        for array in arrays:
            same(ndrs.load(file), array)
    sender.join()


def test_numpy_and_safetensors_load_what_is_saved(rng):
    for dtype in NUMPY_DTYPES:
        array = values(rng, random_shape(rng), dtype)
        contents = written(ndrs.save, put(scatter(rng, array)))
        same(ndrs.asarray(np.load(io.BytesIO(contents))), array)

    arrays = some_arrays(rng)
    same_arrays(safetensors.numpy.load(written(ndrs.save, arrays)), arrays)
    for options in ({"format": "npz"}, {"compress": True}):
        same_arrays(np.load(io.BytesIO(written(ndrs.save, arrays, **options))), arrays)


@pytest.mark.parametrize(
    ("format", "compress"), [("npz", False), ("npz", True), ("safetensors", False), ("gguf", False)]
)
def test_a_stream_gets_the_bytes_of_the_file(format, compress, tmp_path, rng):
    tensors = some_arrays(rng)
    if format != "npz":
        weight = ndrs.asarray(rng.random((2, 64), np.float32))
        tensors["packed"] = ndrs.quantize(weight, "q8_0" if format == "gguf" else "int4")
    path = tmp_path / f"file.{format}"
    for contents in (tensors, tensors["a1"], [*tensors.values()][-1]):
        ndrs.save(path, contents, {"key": "value"}, format=format, compress=compress)
        stream = Trickle()
        ndrs.save(stream, contents, {"key": "value"}, format=format, compress=compress)
        assert stream.inner.getvalue() == path.read_bytes()
    loaded = ndrs.load(written(ndrs.save, tensors, {"key": "value"}, format=format))
    assert written(ndrs.save, loaded, format=format) == written(
        ndrs.save, tensors, {"key": "value"}, format=format
    )


def test_the_name_of_a_file_object_chooses_its_format(tmp_path):
    for name, options, start in [
        ("x.NPZ", {}, b"PK"),
        ("x.gguf", {}, b"GGUF"),
        ("x.gguf", {"format": ".npy"}, b"\x93NUMPY"),
        ("x.data", {}, b"\x93NUMPY"),
    ]:
        with open(tmp_path / name, "wb") as file:
            ndrs.save(file, ndrs.ones(2), **options)
            # The file has been flushed, and is still open.
            assert (tmp_path / name).read_bytes().startswith(start) and not file.closed
    with gzip.open(tmp_path / "x.npy.gz", "wb") as file:
        ndrs.save(file, ndrs.ones(2))
    with gzip.open(tmp_path / "x.npy.gz") as file:
        assert np.load(file).tolist() == [1, 1]


def test_a_file_object_may_use_the_tensor_that_is_being_saved():
    tensor = ndrs.ones(1 << 18)
    parts = []

    class Meddler:
        def write(self, data):
            tensor[...] = 0
            parts.append(data)

    ndrs.save(Meddler(), {"whole": tensor, "half": tensor[::2]})
    loaded = ndrs.load(b"".join(parts))
    assert loaded["whole"].all() and loaded["half"].all() and not tensor.any()


@pytest.mark.parametrize("exception", [KeyboardInterrupt, InterruptedError, EOFError])
@pytest.mark.parametrize("limit", [0, 20, 200])
def test_a_file_objects_exception_passes_through(exception, limit):
    class Failing(io.BytesIO):
        def read(self, count):
            if self.tell() + count > limit:
                raise exception("its own")
            return super().read(count)

        def write(self, data):
            raise exception("its own")

    for contents in (written(np.save, np.arange(99)), written(np.savez, np.arange(99))):
        with pytest.raises(exception, match="its own"):
            ndrs.load(Failing(contents))
    with pytest.raises(exception, match="its own"):
        ndrs.save(Failing(), np.arange(99))


def test_text_files_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    with open(tmp_path / "x.npy", "r+") as file:
        with pytest.raises(TypeError, match="text mode; open it with 'rb'"):
            ndrs.load(file)
        with pytest.raises(TypeError, match="text mode; open it with 'wb'"):
            ndrs.save(file, ndrs.ones(2))
    with tempfile.NamedTemporaryFile("w+") as file, pytest.raises(TypeError, match="text mode"):
        ndrs.load(file)


def test_a_stream_that_would_block_is_an_error():
    read_end, write_end = os.pipe()
    os.set_blocking(read_end, False)
    os.set_blocking(write_end, False)
    with open(read_end, "rb", 0) as reader, open(write_end, "wb", 0) as writer:
        with pytest.raises(BlockingIOError):
            ndrs.load(reader)
        with pytest.raises(BlockingIOError, match="took only"):
            ndrs.save(writer, ndrs.ones(1 << 20))


def test_bad_arguments_to_load(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    contents = (tmp_path / "x.npy").read_bytes()
    for source, options, error, message in [
        (contents, {"mmap": True}, ValueError, "mmap=True needs a path"),
        (io.BytesIO(contents), {"mmap": True}, ValueError, "mmap=True needs a path"),
        (bytes(tmp_path / "x.npy"), {}, ValueError, "<bytes>: this is not a .npy"),
        (b"", {}, ValueError, "the file is empty"),
        (3, {}, TypeError, "expected a path, bytes or a binary file, not int"),
        (type("Greedy", (), {"read": lambda *_: contents})(), {}, ValueError, "gave 152 bytes"),
    ]:
        with pytest.raises(error, match=message):
            ndrs.load(source, **options)


def test_a_refused_save_writes_nothing(tmp_path):
    x = ndrs.ones(2)
    for tensors, options, error, message in [
        (x, {"format": "pt"}, ValueError, "the format must be"),
        ({"x": x}, {"format": "npy"}, ValueError, "holds one plain tensor"),
        ({"x": x, "y": x.astype(ndrs.bfloat16)}, {"format": "npz"}, TypeError, "bfloat16"),
        (x, {"format": "gguf", "compress": True}, ValueError, "only .npz can be compressed"),
        ({"x": x}, {"shard_bytes": 9}, ValueError, "shard_bytes needs a path"),
        (x, {"metadata": {"count": 1}}, TypeError, "text to text"),
        (ndrs.broadcast_to(x, (1 << 57, 2)), {}, MemoryError, "cannot allocate"),
    ]:
        file = io.BytesIO()
        with pytest.raises(error, match=message):
            ndrs.save(file, tensors, **options)
        assert file.getvalue() == b""
    with pytest.raises(ValueError, match="must end in its format's extension"):
        ndrs.save(tmp_path / "x.npz", x, format="npy")
    with pytest.raises(TypeError, match="expected a path or a binary file, not bytes"):
        ndrs.save(b"x.npy", x)
