import io
import json
import os
import signal
import struct
import subprocess
import sys
import threading
import time
import types
import weakref
import zipfile

import ndrs
import numpy as np
import pytest
import safetensors

from .support import (
    BOOL,
    C64,
    COMPLEX,
    F16,
    F32,
    F64,
    INTS,
    PEAK_MEGABYTES,
    REALS,
    pick,
    put,
    random_shape,
    run_python,
    same,
    scatter,
    values,
)

NUMPY_DTYPES = [BOOL, *INTS, F16, F32, F64, *COMPLEX]


def test_numpy_reads_what_is_saved_from_any_view(device, tmp_path, rng):
    arrays = {f"é/{dtype}": values(rng, random_shape(rng), dtype) for dtype in NUMPY_DTYPES}
    tensors = {name: put(scatter(rng, a), device) for name, a in arrays.items()}
    for name, a in arrays.items():
        ndrs.save(tmp_path / "a.NPY", tensors[name])
        same(ndrs.asarray(np.load(tmp_path / "a.NPY")), a)
    for compress in (False, True):
        ndrs.save(tmp_path / "a.Npz", tensors, {"k": "v"}, compress=compress)
        for loaded in [
            np.load(tmp_path / "a.Npz"),
            ndrs.load(tmp_path / "a.Npz"),
            ndrs.load(tmp_path / "a.Npz", mmap=True),
        ]:
            assert list(loaded) == list(arrays)
            for name, a in arrays.items():
                same(ndrs.asarray(loaded[name]), a)
        assert loaded.metadata == {"k": "v"}


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("mmap", [False, True])
def test_npz_from_numpy(write, mmap, tmp_path, rng):
    arrays = [values(rng, random_shape(rng), dtype) for dtype in NUMPY_DTYPES]
    write(
        tmp_path / "a.npz",
        *(
            np.asarray(a, a.dtype.newbyteorder(pick(rng, "<>")), order=pick(rng, "CF"))
            for a in arrays
        ),
    )
    loaded = ndrs.load(tmp_path / "a.npz", mmap=mmap)
    for n, a in enumerate(arrays):
        same(loaded[f"arr_{n}"], a)


@pytest.mark.heavy
def test_safetensors_reads_what_is_saved_from_any_view(device, tmp_path, rng):
    arrays = {f'"\n{dtype}': values(rng, random_shape(rng), dtype) for dtype in [*REALS, C64]}
    path = tmp_path / "w.SafeTensors"
    ndrs.save(
        path, {name: put(scatter(rng, a), device) for name, a in arrays.items()}, {"format": "pt"}
    )
    ndrs.save(path, ndrs.load(path))
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == {"format": "pt"}
        for name, a in arrays.items():
            same(ndrs.asarray(file.get_tensor(name)), a)


def test_a_view_that_is_written_in_pieces(tmp_path):
    a = np.arange(3 * 9_000_000, dtype=np.int32).reshape(1, -1, 3).transpose(0, 2, 1)
    ndrs.save(tmp_path / "a.npy", a)
    assert (np.load(tmp_path / "a.npy") == a).all()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors"])
def test_saving_over_a_mapped_file(name, tmp_path):
    def only(loaded):
        return next(iter(loaded.values())) if isinstance(loaded, dict) else loaded

    ndrs.save(tmp_path / name, ndrs.arange(6).reshape(2, 3).T)
    mapped = ndrs.load(tmp_path / name, mmap=True)
    ndrs.save(tmp_path / name, mapped)
    assert (
        only(mapped).tolist()
        == only(ndrs.load(tmp_path / name)).tolist()
        == [[0, 3], [1, 4], [2, 5]]
    )


@pytest.mark.parametrize(
    ("name", "value", "options", "error", "words"),
    [
        ("a.npy", ndrs.ones(2, ndrs.bfloat16), {}, TypeError, "bfloat16; use .safetensors"),
        ("a.npz", {"a": ndrs.ones(2, ndrs.float8_e5m2)}, {}, TypeError, "use .safetensors"),
        ("a.npz", {"a": ndrs.quantize([1.0], "int8")}, {}, TypeError, "quantised"),
        ("a.npz", {"../a": [1]}, {}, ValueError, "cannot be a name"),
        ("a.npy", {"a": [1]}, {}, ValueError, "one plain tensor"),
        ("a.npy", [1], {"metadata": {"a": "b"}}, ValueError, "metadata"),
        ("a.pt", [1], {}, ValueError, "must end in"),
        ("a.safetensors", [1j], {}, TypeError, "complex128"),
        ("a.safetensors", {1: [1]}, {}, TypeError, "must be text"),
        ("a.safetensors", {"__metadata__": [1]}, {}, ValueError, "taken"),
        (
            "a.safetensors",
            {"a": ndrs.quantize([1.0], "int8"), "a.codes": [1]},
            {},
            ValueError,
            "taken",
        ),
        ("a.safetensors", {}, {"metadata": {"a": 1}}, TypeError, "text to text"),
        ("a.safetensors", {}, {"metadata": {"ndrs.quantized": ""}}, ValueError, "reserved"),
        ("a.safetensors", {}, {"compress": True}, ValueError, "only .npz"),
        ("a.safetensors", {}, {"shard_bytes": 1}, ValueError, "need a folder"),
        ("missing/a.npy", [1], {}, FileNotFoundError, "a.npy"),
    ],
)
def test_a_refused_save_leaves_nothing(name, value, options, error, words, tmp_path):
    with pytest.raises(error, match=words):
        ndrs.save(tmp_path / name, value, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.posix
def test_modes_and_symlinks(tmp_path):
    path = tmp_path / "a.npy"
    link = tmp_path / "link.npy"
    before = os.umask(0o027)
    try:
        ndrs.save(path, [1])
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o640
    path.chmod(0o604)
    ndrs.save(path, [2])
    link.symlink_to(path)
    ndrs.save(link, [3])
    assert (path.stat().st_mode & 0o777, link.is_symlink(), np.load(path).tolist()) == (
        0o604,
        False,
        [2],
    )


@pytest.mark.posix
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "a.safetensors.index.json"])
def test_a_write_that_fails_leaves_the_old_file(name, tmp_path):
    wrap = "{}" if name == "a.npy" else "dict(a=[1], b={})"
    ndrs.save(tmp_path / name, eval(wrap.format("[7]")))
    options = {"shard_bytes": 100} if "json" in name else {}
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = run_python(f"""
        import ndrs, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            ndrs.save({str(tmp_path / name)!r}, {wrap.format("ndrs.ones(100_000)")}, **{options})
        except OSError as error:
            print(error.strerror)
    """)
    assert printed == "File too large"
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.posix
def test_a_kill_leaves_the_old_file(tmp_path):
    ndrs.save(tmp_path / "a.npy", [7])
    code = (
        "import ndrs, sys; ndrs.save(sys.argv[1], ndrs.broadcast_to(ndrs.asarray(1), (1 << 29,)))"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.npy"]) as child:
        while child.poll() is None and not any(
            path.stat().st_size for path in tmp_path.glob(".ndrs-*")
        ):
            time.sleep(0.001)
        child.kill()
    assert child.returncode == -signal.SIGKILL and np.load(tmp_path / "a.npy").tolist() == [7]


@pytest.mark.heavy
def test_shards_replace_each_other_and_a_single_file(tmp_path):
    import safetensors.torch
    import torch

    folder = tmp_path / "model"
    for n, (shard_bytes, files) in enumerate([(170, 4), (170, 4), (10**6, 1), (1, 7)]):
        tensors = {f"t{i}": np.full(10, i + n) for i in range(6)}
        ndrs.save(folder, tensors, {"format": "pt"}, shard_bytes=shard_bytes)
        loaded = ndrs.load(folder, mmap=True)
        assert {name: one.tolist() for name, one in loaded.items()} == {
            name: one.tolist() for name, one in tensors.items()
        }
        assert (len(list(folder.iterdir())), loaded.metadata) == (files, {"format": "pt"})
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": 480}
    assert torch.equal(
        safetensors.torch.load_file(folder / index["weight_map"]["t2"])["t2"], torch.full((10,), 5)
    )


def test_an_index_stays_in_its_folder_but_its_links_may_leave(tmp_path):
    folder = tmp_path / "snapshot"
    folder.mkdir()
    ndrs.save(tmp_path / "blob.safetensors", {"a": [1]})
    (folder / "shard.safetensors").symlink_to("../blob.safetensors")

    def load(weight_map, prefix=""):
        (folder / "model.safetensors.index.json").write_text(
            prefix + json.dumps({"weight_map": weight_map})
        )
        return ndrs.load(folder)

    assert load({"a": "shard.safetensors"}, "\ufeff")["a"].tolist() == [1]
    for outside in [
        "../blob.safetensors",
        str(tmp_path / "blob.safetensors"),
        "x/../../blob.safetensors",
        "\x1b[2J",
        5,
    ]:
        with pytest.raises(ValueError, match="not a file in the index's folder"):
            load({"a": outside})
    with pytest.raises(ValueError, match='"b" is not in its shard'):
        load({"b": "shard.safetensors"})
    with pytest.raises(FileNotFoundError, match="gone"):
        load({"a": "gone.safetensors"})


def test_folders_that_cannot_be_loaded(tmp_path):
    with pytest.raises(ValueError, match="no .safetensors file"):
        ndrs.load(tmp_path)
    ndrs.save(tmp_path / "model-00001-of-00002.safetensors", {"a": [1]})
    with pytest.raises(ValueError, match="shards"):
        ndrs.load(tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text(
        "version https://git-lfs.github.com/spec/v1\n"
    )
    with pytest.raises(ValueError, match="Git LFS"):
        ndrs.load(tmp_path)


def test_bad_archives(tmp_path):
    path = tmp_path / "a.npz"

    def refused(words):
        with pytest.raises(ValueError, match=words):
            ndrs.load(path)

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", "a,b")
    refused("no .npy file")
    np.savez(path, a=np.arange(1000))
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    refused("cut off")
    path.write_bytes(whole[:4000] + b"\xff" + whole[4001:])
    refused("damaged")
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (2**31,)}
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", header.getvalue())
        archive.filelist[0].file_size += 2**31
    refused("more than the archive can hold")


@pytest.mark.linux
def test_a_mapped_file_larger_than_memory_opens_at_once(tmp_path):
    size = 4 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with open(tmp_path / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + size)
    printed = run_python(f"""
        import ndrs
        print(ndrs.load({str(tmp_path)!r}, mmap=True)["w"][-1].item(), {PEAK_MEGABYTES} < 60)
    """)
    assert printed == "0 True"


@pytest.mark.heavy
def test_the_first_version_of_the_quantised_layout_loads(tmp_path):
    import safetensors.torch
    import torch

    def load(version):
        about = {
            "version": version,
            "tensors": {"w": {"format": "int4", "shape": [1, 3], "block": [1, -1]}},
        }
        parts = {
            "w.codes": torch.tensor([[0xF0, 0x89]], dtype=torch.uint8),
            "w.scales": torch.tensor([[0.5]]),
        }
        safetensors.torch.save_file(
            parts, tmp_path / "q.safetensors", {"ndrs.quantized": json.dumps(about)}
        )
        return ndrs.load(tmp_path / "q.safetensors")

    assert load(1)["w"].dequantize().tolist() == [[-4, 3.5, 0.5]]
    with pytest.raises(ValueError, match="newer ndrs"):
        load(2)


def test_the_writers_thread_frees_no_memory_that_python_owns(tmp_path):
    step = types.SimpleNamespace(name="a", shape=(3, 4), dtype=ndrs.float64, scheme=None)
    freed_on = []
    with ndrs._native._ShardWriter(tmp_path / "a.safetensors", [step], {}) as writer:
        for number in range(3):
            piece = np.full(4, float(number))
            weakref.finalize(piece, lambda: freed_on.append(threading.get_ident()))
            writer.append("a", piece)
            del piece
        assert freed_on
        writer.finish()
    assert freed_on == [threading.get_ident()] * 3
    assert ndrs.load(tmp_path / "a.safetensors")["a"][:, 0].tolist() == [0, 1, 2]


@pytest.mark.posix
@pytest.mark.parametrize("compress", [False, True])
def test_a_full_disk_only_raises_wherever_the_npz_is_cut(compress, tmp_path):
    printed = run_python(f"""
        import ndrs, os, resource
        os.dup2(1, 2)
        path = {str(tmp_path / "a.npz")!r}
        tensors = dict(a=[1], b=ndrs.random.default_rng(0).random(3000), c=[2])
        ndrs.save(path, tensors, compress={compress})
        size = os.path.getsize(path)
        reasons = []
        for limit in [0, 20, 200, size // 2, size - 300, size - 100, size - 1]:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
            try:
                ndrs.save(path, tensors, compress={compress})
            except OSError as error:
                reasons.append(error.strerror)
        print(reasons)
    """)
    assert printed == str(["File too large"] * 7)
    assert os.listdir(tmp_path) == ["a.npz"] and np.load(tmp_path / "a.npz")["c"] == 2
