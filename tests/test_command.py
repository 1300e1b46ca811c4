import json
import os
import signal
import subprocess
import sys
import time

import ndrs
import numpy as np
import pytest

from .support import BF16, C64, F16, F32, F64, PEAK_MEGABYTES, run_python, same


@pytest.fixture
def model(tmp_path, rng):
    folder = tmp_path / "model"
    tensors = {
        f"layers.{n}.mlp.up_proj.weight": rng.standard_normal((128, 256), F32) for n in range(3)
    }
    ndrs.save(
        folder,
        tensors | {"position_ids": np.arange(5), "odd": np.float32([np.nan, -np.inf, 1e-3, 5])},
        {"format": "pt"},
        shard_bytes=200_000,
    )
    (folder / "config.json").write_text(
        '\ufeff{"model_type": "llama", "torch_dtype": "float32", "é": 1}'
    )
    (folder / "extra").mkdir()
    (tmp_path / "blob").write_text("words")
    (folder / "extra/vocab.txt").symlink_to(tmp_path / "blob")
    (folder / "pytorch_model.bin").write_text("stale")
    return folder


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_inspect(command, model):
    assert "layers.0.mlp.up_proj.weight  float32  (128, 256)  131 kB" in command("inspect", model)
    report = json.loads(command("inspect", model, "--stats", "--json"))
    rows = {row["name"]: row for row in report["tensors"]}
    assert (report["bytes"], report["metadata"]) == (3 * 131072 + 56, {"format": "pt"})
    assert [rows["odd"][key] for key in ("min", "max", "mean", "nan", "inf")] == pytest.approx(
        [1e-3, 5, 2.5005, 1, 1]
    )
    assert [rows["position_ids"][key] for key in ("shape", "min", "max", "mean")] == [[5], 0, 4, 2]


def test_stats_of_every_kind_of_tensor(command, tmp_path, rng):
    long = rng.standard_normal((1500, 1500))
    tensors = {
        "long": long,
        "huge": np.full(3, 1.7e308),
        "empty": np.ones(0),
        "complex": np.ones(1, C64),
        "flags": np.array([True, False]),
        "nan": np.array(np.nan),
    }
    np.savez_compressed(tmp_path / "a.npz", **tensors | {"long": np.asfortranarray(long.round(1))})
    rows = json.loads(command("inspect", tmp_path / "a.npz", "--stats", "--json"))["tensors"]
    assert [row["mean"] for row in rows] == [
        pytest.approx(long.round(1).mean()),
        1.7e308,
        None,
        None,
        0.5,
        None,
    ]
    assert "nan  inf" in command("inspect", tmp_path / "a.npz", "--stats")


def test_names_cannot_reach_the_terminal_or_become_paths(command, tmp_path):
    name = "../\x1b[2J\x9b\u202e\n"
    ndrs.save(tmp_path / "a.safetensors", {name: [1e10, 0.1]}, {name: name})
    printed = command("inspect", tmp_path / "a.safetensors") + command(
        "convert", tmp_path / "a.safetensors", tmp_path / "b.safetensors", "--dtype", "bfloat16"
    )
    assert printed.replace("\n", "").isprintable() and printed.count(r"\x1b[2J") == 4
    assert list(ndrs.load(tmp_path / "b.safetensors")) == [name]
    command(
        "convert",
        tmp_path / "a.safetensors",
        tmp_path / "c.safetensors",
        "--dtype",
        "float16",
        fails=r"\n holds 1e+10, which would become infinite",
    )


def test_a_config_with_pythons_words_for_floats(command, model, tmp_path):
    limits = {"time_step_limit": [-np.inf, np.inf], "unset": np.nan, "name": "NaN Infinity"}
    (model / "config.json").write_text(json.dumps(limits))
    assert "position_ids" in ndrs.load(model)
    command("convert", model, tmp_path / "out", "--dtype", "float16")
    written = json.loads((tmp_path / "out/config.json").read_text())
    assert repr(written) == repr(limits | {"dtype": "float16"})


@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_convert_a_folder(dtype, command, model, tmp_path):
    out = tmp_path / "new/out"
    printed = command("convert", model, out, "--dtype", dtype, "--exclude", "layers.1.")
    assert ("Worst relative RMS errors" in printed) == (dtype.itemsize == 2)
    assert "pytorch_model.bin" in printed
    before = ndrs.load(model)
    after = ndrs.load(out)
    for name, x in before.items():
        same(
            after[name],
            x.numpy() if name == "position_ids" or ".1." in name else x.numpy().astype(dtype),
        )
    assert contents(out).keys() == contents(model).keys() - {"pytorch_model.bin"}
    assert after.metadata == before.metadata
    assert not (out / "extra/vocab.txt").is_symlink()
    assert (out / "extra/vocab.txt").read_text() == "words"
    assert json.loads((out / "config.json").read_text()) == {
        "model_type": "llama",
        "torch_dtype": str(dtype),
        "é": 1,
    }
    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == sum(x.nbytes for x in after.values())


def test_refusals_write_nothing(command, model, tmp_path):
    out = tmp_path / "new/out"
    before = contents(tmp_path)
    for arguments, words in [
        ([model, out, "--shard-size", "5 bytes"], "a size such as"),
        ([model, out, "--lora", model], "--lora must be a PEFT adapter"),
        ([model, out, "--dtype", "int8"], "invalid choice"),
        ([tmp_path / "missing", out, "--dtype", "float16"], "No such file"),
        ([model, model, "--dtype", "float16", "--force"], "apart"),
        ([model, model / "in", "--dtype", "float16"], "apart"),
        ([model, tmp_path, "--dtype", "float16", "--force"], "apart"),
        ([model, tmp_path / "blob", "--dtype", "float16", "--force"], "not a model folder"),
        ([model, tmp_path / "x.safetensors", "--dtype", "float16"], "must be a folder"),
        ([model, out, "--dtype", "float16", "--exclude", "typo"], "matches no tensor"),
        ([model, out, "--quantize", "int8", "--exclude", "mlp"], "no weight"),
        (
            [next(model.glob("*1-of*")), tmp_path / "x.safetensors", "--quantize", "int8"],
            "config.json",
        ),
    ]:
        command("convert", *arguments, fails=words)
    assert contents(tmp_path) == before
    tensors = ndrs.load(model)
    tensors["layers.2.mlp.up_proj.weight"][5, 5] = ndrs.inf
    ndrs.save(model, tensors)
    command(
        "convert",
        model,
        out,
        "--quantize",
        "int4",
        fails="layers.2.mlp.up_proj.weight has NaN, infinity",
    )
    assert sorted(os.listdir(tmp_path)) == ["blob", "model"]


def test_overwriting_is_asked_for(command, model, tmp_path):
    command("convert", model, tmp_path / "out", "--quantize", "int8")
    before = contents(tmp_path / "out")
    command("convert", model, tmp_path / "out", "--dtype", "float16", fails="--force")
    command(
        "convert",
        tmp_path / "out",
        tmp_path / "again",
        "--quantize",
        "int4",
        fails="already quantised",
    )
    assert contents(tmp_path / "out") == before
    assert "int8 quantised" in command("inspect", tmp_path / "out", "--stats")
    command("convert", model, tmp_path / "out", "--dtype", "float16", "--force")
    assert ndrs.load(tmp_path / "out")["odd"].dtype == ndrs.float16


def sparse_checkpoint(path, size):
    header = json.dumps(
        {"w": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}}
    ).encode()
    with open(path, "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + size)


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "truncate"])
def test_a_conversion_that_is_cut_short_leaves_nothing(how, tmp_path):
    source = tmp_path / "a.safetensors"
    sparse_checkpoint(source, 1 << 36)
    arguments = [
        sys.executable,
        "-m",
        "ndrs",
        "convert",
        source,
        tmp_path / "b.safetensors",
        "--dtype",
        "float16",
    ]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not any(
            path.stat().st_size > 1000 for path in tmp_path.glob(".ndrs-*/*.tmp")
        ):
            time.sleep(0.001)
        if how == "truncate":
            os.truncate(source, 1000)
        else:
            child.send_signal(getattr(signal, how))
        try:
            error = child.communicate(timeout=20)[1]
        finally:
            child.kill()
    assert child.returncode > 0
    assert error.count("\n") == 1
    assert "stopped" in error or "being read" in error
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.linux
@pytest.mark.parametrize("gigabytes", [0.7, pytest.param(4, marks=pytest.mark.large)])
@pytest.mark.parametrize("goal", ["--dtype=bfloat16", "--quantize=int4"])
@pytest.mark.heavy
def test_memory_stays_small_and_pytorch_is_not_imported(gigabytes, goal, tmp_path, rng):
    weight = ndrs.broadcast_to(rng.standard_normal(8192, F32), (int(gigabytes * 1e9 / 32768), 8192))
    ndrs.save(f"{tmp_path}/in/", {"layers.0.mlp.up_proj.weight": weight})
    (tmp_path / "in/config.json").write_text('{"model_type": "llama"}')
    printed = run_python(f"""
        import sys, ndrs._cli
        assert ndrs._cli.main(["convert", "{tmp_path}/in", "{tmp_path}/out", "{goal}"]) == 0
        print("torch" in sys.modules, {PEAK_MEGABYTES})
    """).split()
    print(printed[-1], "MB")
    assert printed[-2] == "False" and float(printed[-1]) < 300


def test_info():
    done = subprocess.run(
        [sys.executable, "-m", "ndrs", "info"], capture_output=True, text=True, check=True
    )
    assert all(
        word in done.stdout for word in [ndrs.__version__, ndrs.get_isa(), "threads", "CUDA"]
    )


def test_run(command, tmp_path):
    graph = tmp_path / "graph.yaml"
    source = tmp_path / "in.npy"
    graph.write_text(
        "nodes: [{kernel: InvertKernel, input_ports: [a], output_ports: [b]}]\n"
        "input_ports: [a]\noutput_ports: [b]"
    )
    np.save(source, np.uint8([1, 2]))
    command("run", graph, source, tmp_path / "out.npz")
    command("run", graph, tmp_path / "out.npz", tmp_path / "back.npy")
    assert np.load(tmp_path / "out.npz")["b"].tolist() == [254, 253]
    assert np.load(tmp_path / "back.npy").tolist() == [1, 2]
    command("run", graph, source, source, fails="--force")
    np.save(source, [1.5])
    command(
        "run",
        graph,
        source,
        tmp_path / "other.npy",
        fails='node "#1" failed: InvertKernel takes uint8',
    )
