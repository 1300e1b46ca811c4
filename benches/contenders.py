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

from .cases import CPU, Case
from .race import Call, once, race

Data = tuple[Any, ...]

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


def own_call(case: Case, data: Data, device: str) -> Call:
    own = case.ndrs or partial(case.array, ndrs)
    inputs = [ndrs.asarray(x, device=device) for x in data]
    if case.prepare:
        inputs = case.prepare(*inputs)
    return partial(ndrs.fuse(own) if case.fused else own, *inputs)


def check(case: Case, data: Data, result: ndrs.Tensor) -> None:
    got = result.to("cpu").numpy()
    want = np.asarray(case.array(np, *data))
    assert (got.shape, got.dtype) == (want.shape, want.dtype), case.name
    if case.is_random:
        got, want = (np.array([x.mean(), x.std()]) for x in (got, want))
    if case.tolerance:
        bound = case.tolerance * float(np.abs(want).max())
        np.testing.assert_allclose(got, want, rtol=0, atol=bound, err_msg=case.name)
    else:
        assert got.tobytes() == want.tobytes(), f"{case.name}: the values differ from NumPy's"


def peer_calls(case: Case, data: Data, device: str, result: ndrs.Tensor) -> dict[str, Call]:
    """The calls of the peers and of the extras, given what ndrs makes of the data."""
    tensors = [torch.from_numpy(x).to(device, copy=True) for x in data]
    eager = case.torch or partial(case.array, torch)
    calls: dict[str, Call] = {"torch": partial(eager, *tensors)}
    if device == "cpu":
        calls["NumPy"] = partial(case.array, np, *data)
    elif np.dtype(result.dtype).isbuiltin == 1:
        cupy = importlib.import_module("cupy")
        calls["CuPy"] = partial(case.array, cupy, *map(cupy.asarray, data))
    if case.compiled:
        torch.compiler.reset()
        calls["torch.compile"] = partial(torch.compile(lambda *args: eager(*args)), *tensors)
        jitted = jax.jit(case.jax or partial(case.array, jax.numpy))
        arrays = jax.device_put(data, jax.devices(device)[0])
        # On the CPU the others return when they are done. On a GPU nobody does.
        if device == "cpu":
            calls["jax.jit"] = lambda: jitted(*arrays).block_until_ready()
        else:
            calls["jax.jit"] = partial(jitted, *arrays)
        if case.torch_out:
            calls["torch out="] = partial(case.torch_out, *tensors, eager(*tensors))
        half = (sum(x.nbytes for x in data) + result.nbytes) // 8
        source = torch.ones(half, device=device)
        calls["floor"] = partial(torch.zeros_like(source).copy_, source)
    return {name: call for name, call in calls.items() if name not in case.without}


def run(case: Case) -> Result:
    """Races a case on the CPU."""
    data = case.data(CPU)
    mine = own_call(case, data, "cpu")
    ndrs.empty_cache()
    first_call = once(mine)
    check(case, data, mine())
    contenders = {"ndrs": mine, **peer_calls(case, data, "cpu", mine())}
    return Result(case.name, case.target, race(contenders), first_call)
