"""Files with entries that no tensor can hold."""

import copy
import json
import pickle
import zipfile

import ml_dtypes
import ndrs
import numpy as np
import pytest
import safetensors

from .support import HAS_WIDE_LONGDOUBLE, same
from .test_load import both_ways, entry, safetensors_bytes

ARRAYS = {
    "text": np.array([["a", "bé"], ["", "d"]]).T,
    "format": np.array(b"csr"),
    "none": np.array([], "U1"),
    "dates": np.array(["2020-02-29", "NaT"], "datetime64[D]"),
    "spans": np.array([3], "m8[s]"),
    "raw": np.array([b"ab"], "V2"),
    "table": np.array([(1, "x")], [("id", "i4"), ("name", "U3")]),
}
if HAS_WIDE_LONGDOUBLE:
    ARRAYS["long"] = np.array([1], np.longdouble) / 3
    ARRAYS["long complex"] = np.array([1j], np.clongdouble)
# The bytes of each entry, and the values that the formats' definitions give them.
ELEMENTS = {
    "F8_E8M0": (bytes([127, 128, 126, 130]), [1, 2, 0.5, 8]),
    "F8_E4M3FNUZ": (bytes([0x40, 0xC0, 0x7F, 0]), [1, -1, 240, 0]),
    "F8_E5M2FNUZ": (bytes([0x40, 0xC0, 0x7F, 0]), [1, -1, 57344, 0]),
    "F4": (bytes([0x21, 0xF7]), [0.5, 1, 6, -6]),
    "F6_E2M3": (b"abc", None),
}


def write_npz(path, write=np.savez):
    objects = {"objects": np.array([{}]), "mixed": np.zeros(1, [("a", "U1"), ("b", "O")])}
    write(path, plain=np.arange(3), **ARRAYS, **objects)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.json", "{}")
        archive.writestr("empty", "")


def write_safetensors(path, dtypes=ELEMENTS):
    header = {"plain": entry("F32", [1], 0, 4)}
    data = np.float32(3).tobytes()
    for dtype in dtypes:
        elements, _ = ELEMENTS[dtype]
        header[dtype] = entry(dtype, [2, 2], len(data), len(data) + len(elements))
        data += elements
    path.write_bytes(safetensors_bytes(header, data))


def check_arrays(loaded):
    for name, array in ARRAYS.items():
        assert type(loaded[name]) is np.ndarray
        np.testing.assert_array_equal(loaded[name], array, strict=True)


@both_ways
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_the_rest_of_a_npz_loads(write, mmap, tmp_path):
    write_npz(tmp_path / "a.npz", write)
    archive = ndrs.load(tmp_path / "a.npz", mmap=mmap)
    for loaded in [archive, copy.deepcopy(archive), pickle.loads(pickle.dumps(archive))]:
        assert list(loaded) == list(np.load(tmp_path / "a.npz"))
        same(loaded["plain"], np.arange(3))
        check_arrays(loaded)
        for name, reason in [
            ("objects", "pickle"),
            ("mixed", "pickle"),
            ("notes.json", "not an array"),
            ("empty", "not an array"),
        ]:
            for read in [loaded.__getitem__, loaded.get]:
                with pytest.raises(ValueError, match=f"{name}.*{reason}"):
                    read(name)
            for use in [np.asarray, ndrs.asarray]:
                with pytest.raises(ValueError, match=reason):
                    use(dict(loaded)[name])


@pytest.mark.parametrize("compress", [False, True])
def test_a_npz_is_saved_with_every_member(compress, tmp_path):
    write_npz(tmp_path / "a.npz")
    loaded = ndrs.load(tmp_path / "a.npz")
    for tensors in [loaded, dict(loaded.items()), loaded | {}]:
        ndrs.save(tmp_path / "b.npz", tensors, compress=compress)
        saved = np.load(tmp_path / "b.npz", allow_pickle=True)
        assert list(saved) == list(loaded)
        check_arrays(saved)
        assert saved["objects"].tolist() == [{}] and saved["notes.json"] == b"{}"


@pytest.mark.heavy
def test_sparse_matrices(tmp_path):
    import scipy.sparse

    dense = np.array([[0, 1.5], [2, 0]])
    for format in ["csr", "csc", "coo", "bsr", "dia"]:
        scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(dense).asformat(format))
        loaded = ndrs.load(tmp_path / "a.npz")
        loaded["data"] *= 2
        ndrs.save(tmp_path / "a.npz", loaded)
        assert (scipy.sparse.load_npz(tmp_path / "a.npz").toarray() == dense * 2).all()


@both_ways
def test_the_rest_of_a_safetensors_file_loads_and_is_saved(mmap, tmp_path):
    write_safetensors(tmp_path / "a.safetensors")
    loaded = ndrs.load(tmp_path / "a.safetensors", mmap=mmap)
    same(loaded["plain"], np.float32([3]))
    for dtype, (_, values) in ELEMENTS.items():
        if values:
            assert loaded[dtype].astype(float).tolist() == [values[:2], values[2:]]
    with pytest.raises(ValueError, match="F6_E2M3"):
        loaded["F6_E2M3"]

    def entries(name):
        return dict(safetensors.deserialize((tmp_path / name).read_bytes()))

    ndrs.save(tmp_path / "sharded", loaded, shard_bytes=1)
    ndrs.save(tmp_path / "b.safetensors", ndrs.load(tmp_path / "sharded"))
    assert entries("b.safetensors") == entries("a.safetensors")


def test_what_a_format_cannot_keep_is_refused(tmp_path):
    write_npz(tmp_path / "a.npz")
    write_safetensors(tmp_path / "a.safetensors")
    for source, target in [("a.npz", "b.safetensors"), ("a.safetensors", "b.npz")]:
        for name, value in ndrs.load(tmp_path / source).items():
            if name != "plain":
                with pytest.raises(TypeError, match=f"cannot hold .{name}"):
                    ndrs.save(tmp_path / target, {name: value})
    for array in [np.array([{}]), np.zeros(2, ml_dtypes.int4), np.array(["a"], "T")]:
        with pytest.raises(TypeError):
            ndrs.save(tmp_path / "b.npz", {"a": array})
    with pytest.raises(ValueError, match="whole bytes"):
        ndrs.save(tmp_path / "b.safetensors", {"a": np.zeros(3, ml_dtypes.float4_e2m1fn)})
    assert not list(tmp_path.glob("b.*"))


def test_inspect_lists_them(command, tmp_path):
    write_npz(tmp_path / "a.npz")
    write_safetensors(tmp_path / "a.safetensors")
    rows = {}
    for name in ["a.npz", "a.safetensors"]:
        assert "plain" in command("inspect", tmp_path / name, "--stats")
        for row in json.loads(command("inspect", tmp_path / name, "--stats", "--json"))["tensors"]:
            rows[row["name"]] = (row["dtype"], row["shape"], row["max"])
    assert rows["plain"] == ("float32", [1], 3)
    assert rows["text"] == ("<U2", [2, 2], None)
    assert rows["notes.json"] == ("file", [], None)
    assert rows["F4"] == ("F4", [2, 2], None)


@pytest.mark.parametrize("name", [*ELEMENTS, "text"])
def test_convert_refuses_them(name, tmp_path):
    source = tmp_path / "source"
    if name in ELEMENTS:
        write_safetensors(source, [name])
    else:
        with source.open("wb") as file:
            np.savez(file, plain=np.ones(2), text=ARRAYS["text"])
    for exclude in [[], [name]]:
        with pytest.raises(ndrs.ConvertError, match=name):
            ndrs.convert(source, tmp_path / "b.safetensors", dtype="float16", exclude=exclude)
    assert list(tmp_path.iterdir()) == [source]
