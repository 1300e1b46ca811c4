import json
import os
import shutil
import struct

import ndrs
import numpy as np
import pytest

from .support import (
    BOOL,
    C64,
    COMPLEX,
    F16,
    F32,
    F64,
    INTS,
    REALS,
    pick,
    random_shape,
    run_python,
    same,
    values,
)

both_ways = pytest.mark.parametrize("mmap", [False, True])


@both_ways
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
def test_npy(version, mmap, tmp_path, rng):
    for n, dtype in enumerate([BOOL, *INTS, F16, F32, F64, *COMPLEX] * 3):
        a = values(rng, random_shape(rng), dtype)
        stored = np.asarray(a, dtype.newbyteorder(pick(rng, "<>")), order=pick(rng, "CF"))
        with open(tmp_path / f"{n}.npy", "wb") as file:
            np.lib.format.write_array(file, stored, version)
        same(ndrs.load(tmp_path / f"{n}.npy", mmap=mmap), a)


def test_a_large_file_is_read_by_several_threads(tmp_path):
    a = np.arange(3_000_001, dtype=">i4")
    np.save(tmp_path / "a.npy", a)
    same(ndrs.load(str(tmp_path / "a.npy")), a.astype("=i4"))


@pytest.mark.heavy
@both_ways
def test_safetensors(mmap, device, tmp_path, rng):
    import safetensors.torch
    import torch

    arrays = {f"é/{d}": values(rng, random_shape(rng), d) for d in [*REALS, C64]}
    tensors = {name: torch.from_dlpack(ndrs.asarray(a)) for name, a in arrays.items()}
    safetensors.torch.save_file(tensors, tmp_path / "w.safetensors", {"format": "pt"})
    loaded = ndrs.load(tmp_path / "w.safetensors", mmap=mmap, device=device)
    assert loaded.keys() == arrays.keys() and loaded.metadata == {"format": "pt"}
    for name, a in arrays.items():
        same(loaded[name], a)


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def npy_bytes(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


@both_ways
def test_unusual_but_valid_files(mmap, tmp_path):
    def load(content):
        path = tmp_path / f"{len(content)}.DAT"
        path.write_bytes(content)
        return ndrs.load(path, mmap=mmap)

    header = {
        "b": entry("F32", [2], 1, 9),
        "a": entry("U8", [], 0, 1) | {"note": 1},
        "__metadata__": None,
    }
    loaded = load(
        safetensors_bytes(b" \n" + json.dumps(header).encode(), b"\x07" + struct.pack("<2f", 1, 2))
    )
    assert {name: (x + 0).tolist() for name, x in loaded.items()} == {"a": 7, "b": [1, 2]}
    assert load(safetensors_bytes({})) == {}
    assert load(
        npy_bytes('{"shape": (2L, ), u\'descr\': "|u1", "fortran_order": False}', b"ab")
    ).tolist() == [97, 98]


@pytest.mark.linux
@pytest.mark.heavy
def test_writes_to_a_mapping_never_reach_the_file(tmp_path):
    import torch

    np.save(tmp_path / "a.npy", np.zeros(3))
    x = ndrs.load(tmp_path / "a.npy", mmap=True)
    torch.from_dlpack(x)[0] = 1
    x[1] = 2
    assert x.tolist() == [1, 2, 0] and not np.load(tmp_path / "a.npy").any()
    assert str(tmp_path / "a.npy") in open("/proc/self/maps").read()  # noqa: SIM115


def npy_with(descr="'<f4'", shape="(2,)"):
    return npy_bytes(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}", bytes(8))


BROKEN = {
    "empty": (b"", "is empty"),
    "text": (b"<html>404 Not Found</html>", "not a"),
    "lfs": (
        b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
        "Git LFS pointer",
    ),
    "short data": (npy_with(shape="(3,)"), "cut off"),
    "vast data": (npy_with(shape=f"({2**50},)"), "cut off"),
    "overflowing shape": (npy_with(shape=f"({2**40}, {2**40})"), "too big"),
    "negative shape": (npy_with(shape="(-2,)"), "damaged"),
    "deep header": (npy_with(shape="(" * 20_000), "damaged"),
    "vast header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "limit"),
    "version": (b"\x93NUMPY\x09\x00" + bytes(9), "version 9"),
    "pickle": (npy_with("'|O'"), "pickled"),
    "strings": (npy_with("'<U1'"), "<U1"),
    "long double": (npy_with("'<f16'"), "<f16"),
    "lost dtype": (npy_with("'<V2'"), "safetensors"),
    "json": (safetensors_bytes(b"{oops"), "damaged"),
    "vast json": (struct.pack("<Q", 2**40) + b"{}", "limit"),
    "gap": (safetensors_bytes({"a": entry("U8", [1], 1, 2)}, b"ab"), "damaged"),
    "wrong size": (safetensors_bytes({"a": entry("F32", [2], 0, 4)}, b"abcd"), "damaged"),
    "trailing": (safetensors_bytes({"a": entry("U8", [1], 0, 1)}, b"ab"), "after the last"),
    "unknown dtype": (safetensors_bytes({"a": entry("F3", [1], 0, 1)}, b"a"), "F3"),
}


@both_ways
@pytest.mark.parametrize("name", BROKEN)
def test_broken_files_name_the_cause(name, mmap, tmp_path):
    content, cause = BROKEN[name]
    (tmp_path / "broken").write_bytes(content)
    with pytest.raises(ValueError, match=f"broken: .*{cause}"):
        ndrs.load(tmp_path / "broken", mmap=mmap)


def test_every_truncation_is_refused(tmp_path):
    for whole in [npy_with(), safetensors_bytes({"a": entry("U8", [4], 0, 4)}, b"abcd")]:
        for length in range(len(whole)):
            (tmp_path / "cut").write_bytes(whole[:length])
            with pytest.raises(ValueError, match="cut off" if length >= 8 else "cut"):
                ndrs.load(tmp_path / "cut")


@pytest.mark.posix
def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        ndrs.load(tmp_path / "missing.npy")
    assert caught.value.filename == str(tmp_path / "missing.npy")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="regular file"):
        ndrs.load(tmp_path / "pipe")


def write_shards(folder, count):
    """Shard n holds the tensor "n", which is [n]."""
    weight_map = {str(n): f"{n:04}.safetensors" for n in range(count)}
    for name, file in weight_map.items():
        data = struct.pack("<f", int(name))
        (folder / file).write_bytes(safetensors_bytes({name: entry("F32", [1], 0, 4)}, data))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


@pytest.mark.posix
@pytest.mark.heavy
def test_more_shards_than_open_files(tmp_path):
    (tmp_path / "a").mkdir()
    write_shards(tmp_path / "a", 1100)
    printed = run_python(f"""
        import ndrs, os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        os.chdir({str(tmp_path)!r})
        ndrs.convert("a", "b", dtype="float16")
        ndrs.save("c", ndrs.load("a", mmap=True), shard_bytes=1)
        for folder in "abc":
            loaded = ndrs.load(folder)
            print(len(loaded), all(x.item() == int(name) for name, x in loaded.items()))
    """)
    assert printed.split() == ["1100", "True"] * 3


def test_a_shard_that_is_opened_again_must_be_the_same_file(tmp_path, monkeypatch):
    write_shards(tmp_path, 100)
    monkeypatch.chdir(tmp_path)
    reader = ndrs._native._Reader(".")
    monkeypatch.chdir(tmp_path.parent)
    assert reader.read(99).tolist() == [99]
    shutil.copy2(tmp_path / "0099.safetensors", tmp_path / "copy")
    os.replace(tmp_path / "copy", tmp_path / "0099.safetensors")
    with pytest.raises(ValueError, match="changed while it was being read"):
        reader.read(99)


@pytest.mark.parametrize("config", [{}, {"quantization_config": {"quant_method": "fp8"}}])
def test_a_name_in_two_shards_is_refused(config, tmp_path):
    write_shards(tmp_path, 2)
    ndrs.save(tmp_path / "0001.safetensors", {"0": [5.0], "1": [1.0]})
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match='two tensors named "0"'):
        ndrs.load(tmp_path)


def test_an_archive_prints_as_a_short_table():
    archive = ndrs.Archive({"w": ndrs.ones((2, 3), ndrs.bfloat16)}, {"format": "pt"})
    archive["packed\n"] = ndrs.quantize([1.0], "int4")
    archive["list"] = [1]
    assert repr(archive).splitlines() == [
        "Archive of 3 entries",
        "  'w'         bfloat16        (2, 3)",
        "  'packed\\n'  int4 quantised  (1,)",
        "  'list'      list",
        "  metadata: {'format': 'pt'}",
    ]
    assert repr(ndrs.Archive()) == "Archive of 0 entries"
    large = ndrs.Archive({f"{n}" * 100: ndrs.ones(500) for n in range(1000)}, {"a": "b" * 9999})
    assert len(str(large)) < 1500 and "... 988 more" in str(large)


@pytest.mark.parametrize(
    ("key", "value"),
    [("symmetric", "false"), ("symmetric", 0), ("num_bits", "4"), ("group_size", 128.0)],
)
def test_a_setting_of_the_wrong_type_is_quoted_and_not_guessed_at(key, value, tmp_path):
    model = os.path.join(os.path.dirname(__file__), "fixtures", "0.1.0", "model-int4")
    folder = shutil.copytree(model, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"]["config_groups"]["group_0"]["weights"][key] = value
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=f"{key} is {json.dumps(value)}"):
        ndrs.convert(folder, tmp_path / "decoded", dtype="float32")
