"""`ndrs.convert` as a function. test_command.py checks what it writes, through the command."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ndrs
import numpy as np
import pytest

from .support import F16, F32, F64, run_python

LAYERS = [f"layers.{n}.mlp.up_proj.weight" for n in range(3)]


@pytest.fixture
def model(tmp_path, rng):
    folder = tmp_path / "model"
    tensors = {name: rng.standard_normal((128, 256), F32) for name in LAYERS}
    ndrs.save(folder, tensors | {"position_ids": np.arange(5)}, shard_bytes=200_000)
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "pytorch_model.bin").write_text("stale")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_report(model, tmp_path, capfd):
    report = ndrs.convert(str(model), tmp_path / "out", quantize="int8", exclude="layers.1.")
    assert capfd.readouterr() == ("", "")
    assert isinstance(report, ndrs.ConvertReport)
    assert report.target == tmp_path / "out"
    assert sorted(report.tensors) == [*LAYERS, "position_ids"]
    assert report.quantized == [LAYERS[0], LAYERS[2]]
    assert report.source_bytes == sum(map(len, contents(model).values()))
    assert report.target_bytes == sum(map(len, contents(report.target).values()))
    assert report.notes == ["Left out, since they were not converted: pytorch_model.bin."]
    assert "4 tensors, 2 quantised" in repr(report)

    errors = {}
    for name in report.quantized:
        exact = ndrs.load(model)[name].numpy().astype(F64)
        near = ndrs.load(report.target)[name].dequantize().numpy()
        errors[name] = np.linalg.norm(near - exact) / np.linalg.norm(exact)
    assert report.errors == pytest.approx(errors, rel=1e-4)
    assert list(report.errors) == sorted(errors, key=errors.get, reverse=True)


@pytest.mark.parametrize("dtype", ["float16", ndrs.float16, np.float16, F16], ids=repr)
def test_a_dtype_in_any_spelling(dtype, model, tmp_path):
    ndrs.convert(model, tmp_path / "out", dtype=dtype, include=iter(["layers.0", "layers.2"]))
    loaded = ndrs.load(tmp_path / "out")
    assert [loaded[name].dtype.name for name in LAYERS] == ["float16", "float32", "float16"]
    assert '"dtype": "float16"' in (tmp_path / "out/config.json").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dtype": "float16", "quantize": "int8"}, "either `dtype` or `quantize`"),
        ({"dtype": "int8"}, "must be one of float16"),
        ({"dtype": "no such dtype"}, "must be one of float16"),
        ({"quantize": "fp8_e5m2"}, "must be one of int8"),
        ({"quantize": "int8", "include": ["typo"]}, "matches no tensor"),
        ({"dtype": "float16", "lora": "adapter"}, "PEFT adapter's folder"),
        ({"dtype": "float16", "shard_bytes": 0}, "positive integer"),
    ],
)
def test_refusals(options, words, model, tmp_path):
    with pytest.raises(ndrs.ConvertError, match=words):
        ndrs.convert(model, tmp_path / "new/out", **options)
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.posix
def test_force_replaces_a_target_and_keeps_its_mode(model, tmp_path):
    out = tmp_path / "out"
    ndrs.convert(model, out, quantize="int4")
    out.chmod(0o710)
    with pytest.raises(ndrs.ConvertError, match="pass `force`"):
        ndrs.convert(model, out, dtype="float16")
    ndrs.convert(model, out, dtype="float16", force=True)
    assert ndrs.load(out)[LAYERS[0]].dtype == ndrs.float16
    assert out.stat().st_mode & 0o777 == 0o710
    assert sorted(os.listdir(tmp_path)) == ["model", "out"]


def test_threads_convert_at_once(model, tmp_path):
    formats = ["int8", "int4", "fp8"]
    all_started = threading.Barrier(len(formats))

    def convert(format):
        threads = set()

        def progress(done, _):
            threads.add(threading.current_thread())
            if done == 0:
                all_started.wait(60)

        ndrs.convert(model, tmp_path / format, quantize=format, progress=progress)
        assert threads == {threading.current_thread()}

    with ThreadPoolExecutor(len(formats)) as pool:
        list(pool.map(convert, formats))
    for format in formats:
        ndrs.convert(model, tmp_path / "alone", quantize=format, force=True)
        assert contents(tmp_path / format) == contents(tmp_path / "alone")


def test_progress_counts_up_under_the_callers_signal_handlers(tmp_path):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    # A quantised tensor of several pieces, whose bytes do not divide evenly among them.
    weight = ndrs.quantize(ndrs.ones((1001, 4999), F32), "int4", (3, 100))
    ndrs.save(tmp_path / "a.safetensors", {"w": weight})
    before = handlers()
    counts = []

    def progress(done, total):
        assert total == weight.nbytes and handlers() == before
        counts.append(done)

    ndrs.convert(
        tmp_path / "a.safetensors", tmp_path / "b.safetensors", dtype=F16, progress=progress
    )
    assert len(counts) > 2 and counts == sorted(set(counts))
    assert counts[0] == 0 and counts[-1] == weight.nbytes


@pytest.mark.parametrize("stop", [KeyboardInterrupt, LookupError])
def test_progress_can_cancel(stop, model, tmp_path):
    ndrs.convert(model, tmp_path / "out", quantize="int8")
    before = contents(tmp_path / "out")

    def progress(done, total):
        if done > total / 2:
            raise stop

    with pytest.raises(stop):
        ndrs.convert(model, tmp_path / "out", dtype="float16", force=True, progress=progress)
    assert contents(tmp_path / "out") == before
    assert sorted(os.listdir(tmp_path)) == ["model", "out"]


@pytest.mark.posix
def test_a_write_that_fails_leaves_nothing(model, tmp_path):
    printed = run_python(f"""
        import ndrs, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            ndrs.convert({str(model)!r}, {str(tmp_path / "new/out")!r}, dtype="float16")
        except OSError as error:
            print(error.strerror)
    """)
    assert printed == "File too large"
    assert os.listdir(tmp_path) == ["model"]
