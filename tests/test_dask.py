"""Dask, on threads and on a real cluster of worker processes."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import ndrs
import ndrs.dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, default_client

from .support import BF16, F32, same
from .test_pipeline import chain

CALLS = [
    "x * 2 + x[::-1]",
    "xp.sqrt(x * x)",
    "xp.where(x > 0, x, 0)",
    "x.astype('float16')",
    "x.sum()",
    "x.sum(axis=0)",
    "x.mean(axis=1)",
    "x.std()",
    "x.var(axis=0)",
    "x.max(axis=0)",
    "x.min()",
    "x.argmax(axis=1)",
    "x.argmin()",
    "(x > 0).any(axis=1)",
    "x.cumsum(axis=0)",
    "x[3:17:2, None, 5]",
    "x[[7, 1, 19]]",
    "x[5:5]",
    "x.T",
    "x.reshape(4, 5, 12)",
    "x @ x.T",
    "xp.tensordot(x, x, axes=(0, 0))",
    "xp.concatenate([x, x], 1)",
    "xp.stack([x, x])",
    "t + x",
    "x - t[0]",
]


@pytest.mark.parametrize("call", CALLS)
def test_chunks_stay_tensors(call, rng):
    a = rng.integers(-9, 9, (20, 12)).astype(F32)
    t = ndrs.asarray(a)
    lazy = eval(call, {"xp": da, "x": ndrs.dask.from_tensor(t, (7, 5)).rechunk((6, 4)), "t": t})
    got = lazy.compute()
    want = eval(call, {"xp": np, "x": a, "t": a})
    assert isinstance(got, ndrs.Tensor) and got.dtype == lazy.dtype == want.dtype
    np.testing.assert_allclose(got.numpy(), want, rtol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        "np.max(z)",
        "np.argmin(z, 1)",
        "np.std(z)",
        "np.nanvar(z, 0)",
        "np.tril(z)",
        "np.round(z, -1)",
        "np.maximum(z, 3)",
        "np.round(n, -2)",
        "np.reciprocal(n)",
        "np.sum(n, dtype=complex)",
    ],
)
def test_numpy_functions_work_as_on_chunks_of_arrays(call, rng):
    n = rng.integers(1, 999, (5, 4))
    arrays = {"n": n, "z": n + 1j * n[::-1]}
    lazy = {name: ndrs.dask.from_tensor(ndrs.asarray(a), 2) for name, a in arrays.items()}
    got = eval(call, {"np": np}, lazy).compute()
    np.testing.assert_allclose(np.asarray(got), eval(call, {"np": np}, arrays), strict=True)


def test_from_file(tmp_path):
    a = np.arange(35).reshape(5, 7)
    ndrs.save(
        tmp_path / "w.safetensors", {"a": a, "b": a.astype(BF16), "q": ndrs.quantize(a, "int8")}
    )
    np.save(tmp_path / "a.npy", np.asfortranarray(a))
    same(ndrs.dask.from_file(tmp_path / "a.npy", chunks=(2, 3)).compute(), a)
    lazy = ndrs.dask.from_file(tmp_path / "w.safetensors", "b", 3)
    same(lazy.max(axis=0).compute(), a[-1].astype(BF16))
    for name, words in [(None, "name one"), ("c", "no tensor named"), ("q", "quantised")]:
        with pytest.raises(ValueError, match=words):
            ndrs.dask.from_file(tmp_path / "w.safetensors", name)
    ndrs.save(tmp_path / "w.safetensors", {"b": a})
    with pytest.raises(ValueError, match="has changed"):
        lazy.compute()


LIMIT = 400_000_000


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=LIMIT, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def kill_a_worker_when(client, condition):
    """Returns a list that gets the victim's process number."""
    client.wait_for_workers(2)
    victim = next(iter(client.run(os.getpid).values()))
    killed = []

    def watch():
        deadline = time.monotonic() + 60
        while not condition(victim) and time.monotonic() < deadline:
            time.sleep(0.002)
        os.kill(victim, signal.SIGKILL)
        killed.append(victim)

    threading.Thread(target=watch, daemon=True).start()
    return killed


def test_data_larger_than_the_workers_survives_a_death(client, tmp_path, rng):
    row = rng.integers(0, 256, 50_000, np.uint8)
    ndrs.save(tmp_path / "a.npy", ndrs.broadcast_to(row, (20_000, 50_000)))
    x = ndrs.dask.from_file(tmp_path / "a.npy", chunks=(200, -1))
    assert x.nbytes > 2 * LIMIT

    @ndrs.fuse
    def double(x):
        if x.size > 1:
            (tmp_path / str(os.getpid())).touch()
        return x.astype(ndrs.uint16) * 2

    killed = kill_a_worker_when(client, lambda victim: (tmp_path / str(victim)).exists())
    total = x.map_blocks(chain(("Invert", {}))).map_blocks(double).sum(axis=0).compute()
    assert killed
    same(total, (255 - row).astype(np.uint64) * 40_000)


def test_convert_on_a_cluster_survives_a_death(client, command, tmp_path, rng):
    weight = ndrs.broadcast_to(rng.standard_normal(8192, F32), (4096, 8192))
    ndrs.save(
        tmp_path / "in", {f"layers.{n}.mlp.up_proj.weight": weight for n in range(7)}, shard_bytes=1
    )
    (tmp_path / "in/config.json").write_text('{"model_type": "llama"}')
    killed = kill_a_worker_when(
        client, lambda _: len(list(tmp_path.glob(".ndrs-*/new/.ndrs-*.tmp"))) == 2
    )
    command(
        "convert",
        tmp_path / "in",
        tmp_path / "spread",
        "--quantize",
        "int8",
        "--scheduler",
        client.scheduler.address,
    )
    assert killed
    command("convert", tmp_path / "in", tmp_path / "local", "--quantize", "int8")
    assert sorted(os.listdir(tmp_path / "spread")) == sorted(os.listdir(tmp_path / "local"))
    for file in (tmp_path / "local").iterdir():
        assert file.read_bytes() == (tmp_path / "spread" / file.name).read_bytes()


def test_convert_on_a_cluster_from_a_thread(client, tmp_path):
    weights = {f"layers.{n}.mlp.up_proj.weight": np.ones((2, 32), F32) for n in range(3)}
    ndrs.save(tmp_path / "in", weights, shard_bytes=1)
    (tmp_path / "in/config.json").write_text('{"model_type": "llama"}')
    calls = []

    def convert():
        return ndrs.convert(
            tmp_path / "in",
            tmp_path / "out",
            quantize="int4",
            scheduler=client.scheduler.address,
            progress=lambda done, _: calls.append((done, default_client())),
        )

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(convert).result().quantized == list(weights)
    assert calls == [(done, client) for done in (0, 256, 512, 768)]
    assert ndrs.load(tmp_path / "out").keys() == weights.keys()
