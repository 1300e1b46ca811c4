"""Sets up each library for a case, and checks ndrs's values before anything is timed."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import ndrs
import numpy as np
import torch

from .cases import Case, Sizes
from .race import Call, race

# Shown for context. They are not what a user would ordinarily write, so they are not peers.
EXTRAS = ("torch out=", "floor")


@dataclass(frozen=True)
class Result:
    case: Case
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


def run(case: Case, sizes: Sizes) -> Result:
    data = case.data(sizes)
    own = case.ndrs or partial(case.array, ndrs)
    mine = partial(ndrs.fuse(own) if case.fused else own, *(ndrs.asarray(x) for x in data))
    ndrs.empty_cache()
    start = time.perf_counter()
    got = mine()
    first_call = time.perf_counter() - start
    check(case, got.numpy(), np.asarray(case.array(np, *data)))

    tensors = [torch.from_numpy(x).clone() for x in data]
    eager = case.torch or partial(case.array, torch)
    contenders: dict[str, Call] = {
        "ndrs": mine,
        "NumPy": partial(case.array, np, *data),
        "torch": partial(eager, *tensors),
    }
    if case.compiled:
        torch.compiler.reset()
        jitted, arrays = jax.jit(partial(case.array, jax.numpy)), jax.device_put(data)
        contenders["torch.compile"] = partial(torch.compile(lambda *args: eager(*args)), *tensors)
        contenders["jax.jit"] = lambda: jitted(*arrays).block_until_ready()
        if case.torch_out:
            contenders["torch out="] = partial(case.torch_out, *tensors, eager(*tensors))
        half = (sum(x.nbytes for x in data) + got.nbytes) // 8
        contenders["floor"] = partial(torch.zeros(half).copy_, torch.ones(half))
    del got
    return Result(case, race(contenders), first_call)
