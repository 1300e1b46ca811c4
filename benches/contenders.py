"""Sets up each library for a case, and checks ndrs's values before anything is timed."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import ndrs
import numpy as np
import torch

from .cases import Case, Sizes
from .race import Call, once, race

# On a GPU, JAX would otherwise multiply float32 as TF32.
jax.config.update("jax_default_matmul_precision", "highest")

# Shown for context. They are not what a user would ordinarily write, so they are not peers.
EXTRAS = ("torch out=", "floor", "torch packed", "ndrs fuse")


@dataclass(frozen=True)
class Result:
    name: str
    target: float
    seconds: dict[str, float]
    first_call: float

    @property
    def best_peer(self) -> str:
        peers = [name for name in self.seconds if name != "ndrs" and name not in EXTRAS]
        return min(peers, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.best_peer] / self.seconds["ndrs"]


def check(case: Case, got: Any, want: Any) -> None:
    assert (got.shape, got.dtype) == (want.shape, want.dtype), case.name
    if case.tolerance:
        bound = case.tolerance * float(np.abs(want).max())
        np.testing.assert_allclose(got, want, rtol=0, atol=bound, err_msg=case.name)
    else:
        assert got.tobytes() == want.tobytes(), f"{case.name}: the values differ from NumPy's"


def run(case: Case, sizes: Sizes, device: str) -> Result:
    data = case.data(sizes)
    on_gpu = device == "cuda"
    own = case.ndrs or partial(case.array, ndrs)
    inputs = [ndrs.asarray(x, device=device) for x in data]
    mine = partial(ndrs.fuse(own) if case.fused else own, *inputs)
    # Every library shares the device's primary context, so this waits for all of them.
    wait = ndrs.cuda.synchronize if on_gpu else None
    ndrs.empty_cache()
    first_call = once(mine, 1, wait)
    got = mine().to("cpu").numpy()
    check(case, got, np.asarray(case.array(np, *data)))

    tensors = [torch.from_numpy(x).to(device, copy=True) for x in data]
    eager = case.torch or partial(case.array, torch)
    contenders: dict[str, Call] = {"ndrs": mine, "torch": partial(eager, *tensors)}
    if not on_gpu:
        contenders["NumPy"] = partial(case.array, np, *data)
    elif got.dtype.isbuiltin == 1:
        cupy = importlib.import_module("cupy")
        contenders["CuPy"] = partial(case.array, cupy, *map(cupy.asarray, data))
    if case.compiled:
        torch.compiler.reset()
        contenders["torch.compile"] = partial(torch.compile(lambda *args: eager(*args)), *tensors)
        jitted = jax.jit(partial(case.array, jax.numpy))
        arrays = jax.device_put(data, jax.devices(device)[0])
        contenders["jax.jit"] = lambda: jitted(*arrays).block_until_ready()
        if case.torch_out:
            contenders["torch out="] = partial(case.torch_out, *tensors, eager(*tensors))
        half = (sum(x.nbytes for x in data) + got.nbytes) // 8
        source = torch.ones(half, device=device)
        contenders["floor"] = partial(torch.zeros_like(source).copy_, source)
    del got
    target = case.gpu_target if on_gpu else case.target
    return Result(case.name, target, race(contenders, wait), first_call)
