"""Checks and times one row, in one dtype and at one size."""

from __future__ import annotations

import ast
import contextlib
import functools
import statistics
import time
import timeit
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ndrs
import numpy as np

from . import operands
from .operands import Data
from .row import Row

TURN_SECONDS = {"small": 0.0005, "large": 0.004}
# Long enough for the last contender's spinning threads to go to sleep.
PAUSE_SECONDS = 0.012
# A peer that takes this many times as long as another in its first turn gets no more.
OUTRUN = 2.5
# The error allowed, as a share of the result's largest value, by the bytes in a real number.
TOLERANCE = {2: 4e-2, 4: 1e-3}
TIGHT_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Point:
    family: str
    row: Row
    dtype: str
    size: str

    @property
    def name(self) -> str:
        return f"{self.family}: {self.row.name} [{self.dtype}, {self.size}]"


@dataclass(frozen=True)
class Contender:
    work: str
    names: dict[str, Any]

    def result(self) -> Any:
        """The value of the work, or if it is an assignment, the operands after it."""
        if isinstance(ast.parse(self.work).body[-1], ast.Expr):
            value = eval(self.work, self.names)
            if value is not None:
                return value
        else:
            exec(self.work, self.names)
        return [self.names[name] for name in operands.arrays_in(self.work)]

    def timer(self) -> timeit.Timer:
        # As local variables, the names cost least to look up, and can be assigned to.
        setup = "; ".join(f"{name} = names[{name!r}]" for name in self.names if name[0] != "_")
        return timeit.Timer(self.work, setup or "pass", globals={"names": self.names})


def _as_function(row: Row, xp: Any) -> Callable[..., Any]:
    *steps, result = row.work.split("; ")
    body = "; ".join([*steps, f"return {result}"])
    names = {"xp": xp}
    exec(f"def function({', '.join(operands.arrays_in(row.work))}): {body}", names)
    function: Callable[..., Any] = names["function"]
    return function


def _fused_contender(library: str, point: Point, data: Data, folder: Path) -> Contender | None:
    row = point.row
    space = operands.namespace(library, row.work, data, folder)
    arrays = {name: space[name] for name in operands.arrays_in(row.work)}
    call = f"function({', '.join(arrays)})"
    if library == "ndrs":
        return Contender(call, arrays | {"function": ndrs.fuse(_as_function(row, ndrs))})
    if library == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        function = jax.jit(_as_function(row, jax.numpy))
        return Contender(
            f"{call}.block_until_ready()", jax.device_put(arrays) | {"function": function}
        )

    import numba

    # Numba lacks much of NumPy, such as `keepdims`, and its parallel loops cannot broadcast.
    for parallel in [True, False] if point.size == "large" else [False]:
        compiled = numba.njit(_as_function(row, np), parallel=parallel)
        with contextlib.suppress(numba.NumbaError, AssertionError):
            compiled(*arrays.values())
            return Contender(call, arrays | {"function": compiled})
    return None


def contenders_for(
    point: Point, shapes: str, folder: Path, without: Collection[str]
) -> dict[str, Contender]:
    """ndrs, and then each peer that can do the work."""
    data = Data(*operands.SHAPES[shapes][point.size], operands.dtype_named(point.dtype))
    peers = ["jax.jit", "Numba"] if point.row.fused_name else ["NumPy", "torch", "SciPy"]
    contenders = {}
    for library in ["ndrs", *peers]:
        work = point.row.spelling(library)
        if work is None or library in without:
            continue
        if not point.row.fused_name:
            contenders[library] = Contender(work, operands.namespace(library, work, data, folder))
        elif contender := _fused_contender(library, point, data, folder):
            contenders[library] = contender
    return contenders


def check(point: Point, contenders: dict[str, Contender]) -> None:
    """Compares ndrs's result with the first peer's."""
    own, peer, *_ = contenders.values()
    dtype = operands.dtype_named(point.dtype)
    real_bytes = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    tolerance = TOLERANCE.get(real_bytes, TIGHT_TOLERANCE)
    _assert_close(own.result(), peer.result(), tolerance, point.name)


def _assert_close(got: Any, want: Any, tolerance: float, name: str) -> None:
    if isinstance(want, list | tuple) and not all(
        isinstance(part, list | int) for part in want[:1]
    ):
        for got_part, wanted_part in zip(got, want, strict=True):
            _assert_close(got_part, wanted_part, tolerance, name)
        return
    got = operands.to_numpy(got)
    want = operands.to_numpy(want)
    assert got.shape == want.shape, name
    if want.dtype.kind in "biu":
        # A compiler may contract a product and a sum, and so round to the next pixel value.
        slack = int(name.startswith("fused") and want.dtype == np.uint8)
        assert (abs(got.astype(np.int64) - want.astype(np.int64)) <= slack).all(), name
        return
    widen = functools.partial(np.asarray, dtype=complex if want.dtype.kind == "c" else float)
    bound = tolerance * abs(widen(want)).max()
    assert (abs(widen(got) - widen(want)) <= bound).all(), name


def race(point: Point, contenders: dict[str, Contender], rounds: int) -> dict[str, float]:
    """The median seconds a call of each contender, who take turns."""
    timers = {library: contender.timer() for library, contender in contenders.items()}
    repeats = dict.fromkeys(timers, 0)
    turns: dict[str, list[float]] = {library: [] for library in timers}
    for _ in range(rounds):
        for library, timer in timers.items():
            if point.size == "large":
                time.sleep(PAUSE_SECONDS)
            # The first call wakes the library's threads, and brings its data into the cache.
            timer.timeit(1)
            if not repeats[library]:
                repeats[library] = max(1, int(TURN_SECONDS[point.size] / timer.timeit(1)))
            turns[library].append(timer.timeit(repeats[library]) / repeats[library])
        best_peer = min(min(times) for library, times in turns.items() if library != "ndrs")
        for library in list(timers):
            if library != "ndrs" and min(turns[library]) > OUTRUN * best_peer:
                del timers[library]
    return {library: statistics.median(times) for library, times in turns.items()}
