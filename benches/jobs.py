"""Whole jobs, each against the way that it is usually done."""

from __future__ import annotations

import copy
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lmflow
import ml_dtypes
import ndrs
import numpy as np
import torch
from transformers import AutoModel

from examples.encoder import MODEL, Encoder

from .cases import floats, pixels
from .contenders import Result
from .race import Call, once, race

ROTATED_BYTES = 700_000_000


def encoder() -> Result:
    """all-MiniLM-L6-v2 on 32 sentences of 64 tokens."""
    ids = np.random.default_rng(0).integers(1000, 20000, (32, 64))
    own = Encoder()
    theirs = AutoModel.from_pretrained(MODEL).eval()

    def mine() -> ndrs.Tensor:
        return own.embed(ndrs.asarray(ids), ndrs.ones(ids.shape, bool))

    @torch.inference_mode()
    def eager() -> torch.Tensor:
        states = theirs(torch.from_numpy(ids), torch.ones(ids.shape)).last_hidden_state
        return torch.nn.functional.normalize(states.mean(1))

    first_call = once(mine)
    np.testing.assert_allclose(mine().numpy(), eager().numpy(), atol=1e-4)
    return Result("encoder", 1, race({"ndrs": mine, "torch": eager}), first_call)


def linear(format: str, target: float) -> Result:
    """One row by 11008×4096 weights, rotating through more copies than any cache holds."""
    own = ndrs.quantize(floats(11008, 4096), format)
    x = floats(1, 4096, seed=1)
    row = ndrs.asarray(x)
    theirs = torch.from_numpy(x)
    decoded = torch.from_dlpack(own.dequantize())

    def rotating(one: Any, nbytes: int, call: Callable[[Any], object]) -> Call:
        copies = itertools.cycle([copy.deepcopy(one) for _ in range(ROTATED_BYTES // nbytes + 1)])
        return lambda: call(next(copies))

    codes = torch.from_dlpack(own.codes)
    scales = torch.from_dlpack(own.scales).bfloat16()
    narrow = theirs.bfloat16()
    if format == "int8":
        packed = rotating(
            codes, own.nbytes, lambda w: torch._weight_int8pack_mm(narrow, w, scales[:, 0])
        )
    else:
        levels = torch.stack([codes & 15, codes >> 4], -1).flatten(1).int()
        pairs = torch.stack([scales.T, torch.zeros_like(scales.T)], -1)
        codes = torch._convert_weight_to_int4pack_for_cpu(levels, 1)
        packed = rotating(
            codes, own.nbytes, lambda w: torch._weight_int4pack_mm_for_cpu(narrow, w, 128, pairs)
        )
    contenders = {
        "ndrs": rotating(own, own.nbytes, lambda w: ndrs.nn.linear(row, w)),
        "torch": rotating(decoded, decoded.nbytes, lambda w: torch.nn.functional.linear(theirs, w)),
        "torch packed": packed,
    }
    first_call = once(contenders["ndrs"])
    np.testing.assert_allclose(np.asarray(contenders["ndrs"]()), contenders["torch"](), atol=1e-3)
    return Result(f"linear_{format}", target, race(contenders), first_call)


CONVERT_SCRIPT = """
import sys, torch, safetensors.torch as files
tensors = files.load_file(sys.argv[1])
files.save_file({name: x.to(torch.bfloat16) for name, x in tensors.items()}, sys.argv[2])
"""


def convert() -> Result:
    """A 4 GB float32 checkpoint to bfloat16, as whole processes."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.safetensors")
        target = Path(folder, "out.safetensors")
        weight = floats(4096, 4096)
        ndrs.save(source, {f"layer.{n}": weight for n in range(60)})
        os.sync()

        def process(*arguments: str) -> None:
            subprocess.run(
                [sys.executable, *arguments, source, target], check=True, capture_output=True
            )
            assert (
                ndrs.load(target, mmap=True)["layer.59"][-1].tobytes()
                == weight[-1].astype(ml_dtypes.bfloat16).tobytes()
            )
            target.unlink()

        mine = partial(process, "-m", "ndrs", "convert", "--dtype", "bfloat16")
        first_call = once(mine)
        return Result(
            "convert",
            2,
            race({"ndrs": mine, "torch": partial(process, "-c", CONVERT_SCRIPT)}, rounds=3),
            first_call,
        )


def load_pt(name: str, count: int, shape: tuple[int, ...]) -> Result:
    """Reads a PyTorch file of `count` float32 tensors from the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.pt")
        weight = torch.from_numpy(floats(*shape))
        torch.save({f"layer.{n}.weight": weight + n for n in range(count)}, path)
        os.sync()
        mine = partial(ndrs.load, path)
        first_call = once(mine)
        last = count - 1
        assert mine()[f"layer.{last}.weight"].tobytes() == (weight + last).numpy().tobytes()
        return Result(name, 1, race({"ndrs": mine, "torch": partial(torch.load, path)}), first_call)


GRAPH = """
nodes:
  - { kernel: CastKernel, input_ports: [in], output_ports: [a], options: { dtype: f32 } }
  - { kernel: AffineKernel, input_ports: [a], output_ports: [b],
      options: { scale: 0.00392156862745098 } }
  - { kernel: ClampKernel, input_ports: [b], output_ports: [c], options: { min: 0, max: 1 } }
  - { kernel: CastKernel, input_ports: [c], output_ports: [out], options: { dtype: f16 } }
input_ports: [in]
output_ports: [out]
"""


def pipeline() -> Result:
    """The `frame` case as a YAML graph."""
    frame = pixels(1080, 1920, 3)
    own = ndrs.Pipeline.from_yaml(GRAPH)
    x = ndrs.asarray(frame)
    engine = lmflow.Graph.from_yaml(GRAPH)
    poller = engine.add_poller("out")
    stamps = itertools.count()
    engine.start()

    def theirs() -> Any:
        engine.send("in", frame, next(stamps))
        return poller.next(60)

    fused = ndrs.fuse(
        lambda x: (x.astype(ndrs.float32) * (1 / 255)).clip(0, 1).astype(ndrs.float16)
    )
    first_call = once(partial(own, x))
    assert own(x).tobytes() == theirs().as_numpy().tobytes() and len(ndrs.explain(own, x)) == 1
    seconds = race({"ndrs": partial(own, x), "lmflow": theirs, "ndrs fuse": partial(fused, x)})
    engine.close()
    return Result("pipeline", 50, seconds, first_call)


JOBS: dict[str, Callable[[], Result]] = {
    "encoder": encoder,
    "linear_int8": partial(linear, "int8", 3),
    "linear_int4": partial(linear, "int4", 4),
    "convert": convert,
    "load_pt": partial(load_pt, "load_pt", 64, (2048, 2048)),
    "load_pt_tiny": partial(load_pt, "load_pt_tiny", 5000, (16,)),
    "pipeline": pipeline,
}
