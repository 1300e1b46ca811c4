"""The names that a row's work may use, for each library. Each is made when it is first needed."""

from __future__ import annotations

import functools
import io
import itertools
import math
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import ndrs
import numpy as np
import safetensors.numpy
import safetensors.torch
import scipy.fft
import scipy.linalg
import scipy.special
import torch
from PIL import Image

# Rows and columns. Nothing is tuned on the second set.
SHAPES = {
    "first": {"small": (31, 33), "large": (1409, 1423)},
    "second": {"small": (45, 24), "large": (2560, 768)},
}
PIPELINE = """
nodes:
  - {name: scale, kernel: AffineKernel, input_ports: [in], output_ports: [out],
     options: {scale: 0.5, shift: -1, dtype: f32}}
input_ports: [in]
output_ports: [out]
"""


@dataclass(frozen=True)
class Data:
    """Seeded NumPy arrays of one dtype, most of which have `rows * columns` elements."""

    rows: int
    columns: int
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def values(self, name: str, *shape: int, low: float = -3, high: float = 3) -> Any:
        rng = _generator(name)
        shape = shape or (self.rows, self.columns)
        if self.dtype.kind in "iu":
            return rng.integers(1, 100, shape).astype(self.dtype)
        if self.dtype.kind == "b":
            return rng.random(shape) < 0.5
        values = rng.uniform(low, high, shape)
        if self.dtype.kind == "c":
            values = values + 1j * rng.uniform(low, high, shape)
        return values.astype(self.dtype)

    def image(self, name: str, channels: int) -> Any:
        """An even number of rows and columns."""
        height = self.rows // 4 * 2
        width = self.size // channels // height // 2 * 2
        return self.values(name, height, width, channels, low=0, high=255)

    def heads(self, name: str, width: int | None = None) -> Any:
        """Attention heads, whose tokens have a vector of `width`, or a score for each token."""
        tokens = min(self.rows // 2, 250)
        return self.values(name, 2, max(2, self.columns // 200), tokens, width or tokens)

    def side(self, rank: int) -> int:
        """The side, a power of two, of a cube of this rank that has about `size` elements."""
        return 1 << round(math.log2(self.size) / rank - 0.1)

    def general(self, *shape: int) -> Any:
        """Square matrices whose singular values are near 1, so that libraries agree on a result."""
        side = shape[-1]
        orthogonal = np.linalg.qr(self.values("orthogonal", *shape)).Q
        return (orthogonal + self.values("noise", *shape) * (0.1 / side**0.5)).astype(self.dtype)

    def definite(self, *shape: int) -> Any:
        """Positive-definite matrices."""
        general = self.general(*shape)
        return general @ general.mT.conj()

    def weight(self) -> Any:
        """A Linear layer's, whose rows are whole blocks of any format."""
        inputs = (
            -(-self.columns // 32) * 32 if self.columns < 256 else -(-self.columns // 256) * 256
        )
        return self.values("weight", self.rows, inputs, low=-0.1, high=0.1)


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(list(name.encode()))


def _with_nans(array: Any) -> Any:
    """A twentieth of the elements are missing."""
    return np.where(_generator("gaps").random(array.shape) < 0.05, np.nan, array)


def _indices(name: str, stop: int, *shape: int) -> Any:
    return _generator(name).integers(0, stop, shape)


def _next_prime(start: int) -> int:
    return next(
        n for n in itertools.count(start) if all(n % d for d in range(2, math.isqrt(n) + 1))
    )


ARRAYS: dict[str, Callable[[Data], Any]] = {
    "x": lambda data: data.values("x"),
    "y": lambda data: data.values("y"),
    "target": lambda data: data.values("target"),
    "positive": lambda data: data.values("positive", low=1.01, high=20),
    "unit": lambda data: data.values("unit", low=-0.99, high=0.99),
    "near_one": lambda data: data.values("near_one", low=0.999, high=1.001),
    "chances": lambda data: scipy.special.softmax(data.values("chances", data.size)),
    "gappy": lambda data: _with_nans(data.values("gappy")),
    "gappy_near_one": lambda data: _with_nans(data.values("near_one", low=0.999, high=1.001)),
    "shifts": lambda data: _indices("shifts", 7, data.rows, data.columns).astype(data.dtype),
    "mask": lambda data: _generator("mask").random((data.rows, data.columns)) < 0.5,
    "none": lambda data: np.zeros((data.rows, data.columns), bool),
    "row": lambda data: data.values("row", data.columns),
    "column": lambda data: data.values("column", data.rows, 1),
    "one": lambda data: data.values("one", 1).reshape(()),
    "v": lambda data: data.values("v", data.size),
    "w": lambda data: data.values("w", data.size),
    "ordered": lambda data: np.sort(data.values("ordered", data.size)),
    "edges": lambda data: np.sort(data.values("edges", 100)),
    "labels": lambda data: _indices("labels", data.size // 4, data.size).astype(data.dtype),
    "counts": lambda data: _indices("counts", 3, data.size),
    "pairs": lambda data: _indices("pairs", data.rows // 4, data.size // 16, 2),
    "some_rows": lambda data: _indices("some_rows", data.rows, data.rows),
    "some_columns": lambda data: _indices("some_columns", data.columns, data.columns),
    "places": lambda data: _indices("places", data.size, data.size),
    "shuffled": lambda data: _generator("shuffled").permutation(data.size),
    "in_rows": lambda data: _indices("in_rows", data.columns, data.rows, data.columns),
    "rgb": lambda data: data.image("rgb", 3),
    "rgba": lambda data: data.image("rgba", 4),
    "backdrop": lambda data: data.image("backdrop", 4)[..., :3].copy(),
    "points": lambda data: data.values("points", data.size // 3, 3),
    "cube": lambda data: data.values("cube", data.rows, 8, data.columns // 8),
    "threes": lambda data: data.values("threes", data.size // 9, 3, 3),
    "fours": lambda data: data.values("fours", data.size // 16, 4, 4),
    "sixteens": lambda data: data.values("sixteens", data.size // 256, 16, 16),
    "square": lambda data: data.values("square", data.rows, data.rows),
    "frames": lambda data: data.values("frames", data.size // 668, 400),
    "power_of_two": lambda data: data.values("power_of_two", data.side(1)),
    "composite": lambda data: data.values("composite", scipy.fft.next_fast_len(data.size * 3 // 5)),
    "prime": lambda data: data.values("prime", _next_prime(data.size // 8)),
    "plane": lambda data: data.values("plane", *[data.side(2)] * 2),
    "volume": lambda data: data.values("volume", *[data.side(3) * 3 // 4] * 3),
    **{
        f"{make.__name__}_{name}": lambda data, make=make, shape=shape: make(data, *shape(data))
        for make in (Data.general, Data.definite)
        for name, shape in {
            "threes": lambda data: (data.size // 200, 3, 3),
            "sixteens": lambda data: (data.size // 4000, 16, 16),
            "square": lambda data: (min(data.rows * 4 // 11 + 4, data.columns) // 8 * 8,) * 2,
        }.items()
    },
    "tall": lambda data: data.values("tall", data.rows * 8, data.columns // 32 + 3),
    "left": lambda data: data.values("left", min(data.rows, 509), min(data.columns, 515)),
    "right": lambda data: data.values("right", min(data.columns, 515), min(data.rows, 521)),
    "queries": lambda data: data.heads("queries", min(data.columns // 2, 64)),
    "keys": lambda data: data.heads("keys", min(data.columns // 2, 64)),
    "scores": lambda data: data.heads("scores"),
    "weight": Data.weight,
    **{
        f"tokens{count}": lambda data, count=count: data.values(
            "tokens", count, data.weight().shape[1]
        )
        for count in (1, 8, 64, 512)
    },
}


@functools.lru_cache(64)
def _array(name: str, data: Data) -> Any:
    return ARRAYS[name](data)


def _to_torch(array: Any) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def _saved(folder: Path, name: str, data: Data) -> str:
    """A file that a peer has written."""
    path = folder / name
    tensor = _to_torch(_array("x", data))
    if path.suffix == ".npy":
        np.save(path, tensor.numpy())
    elif path.suffix == ".pt":
        torch.save({"x": tensor}, path)
    else:
        safetensors.torch.save_file({"x": tensor}, path)
    return str(path)


def _quantized(library: str, format: str, data: Data) -> Any:
    """A quantised weight. PyTorch is given its values, since it has none of these formats."""
    weight = ndrs.quantize(_array("weight", data), format)
    return weight if library == "ndrs" else _to_torch(weight.dequantize().numpy())


def _others(library: str, data: Data, folder: Path) -> dict[str, Callable[[], Any]]:
    """The names that are not arrays of the library."""
    xp = {"ndrs": ndrs, "torch": torch}.get(library, np)
    return {
        "xp": lambda: xp,
        "nn": lambda: ndrs.nn if library == "ndrs" else torch.nn.functional,
        "np": lambda: np,
        "torch": lambda: torch,
        "scipy": lambda: scipy,
        "special": lambda: scipy.special,
        "io": lambda: io,
        "pickle": lambda: pickle,
        "safetensors": lambda: safetensors,
        "threads": ndrs.get_num_threads,
        "rows": lambda: data.rows,
        "columns": lambda: data.columns,
        "size": lambda: data.size,
        "dtype": lambda: getattr(xp, data.dtype.name, data.dtype),
        "bfloat16": lambda: getattr(xp, "bfloat16", ml_dtypes.bfloat16),
        "float8": lambda: getattr(xp, "float8_e4m3fn", ml_dtypes.float8_e4m3fn),
        "rng": lambda: (ndrs if library == "ndrs" else np).random.default_rng(0),
        "ndarray": lambda: _array("x", data),
        "torch_tensor": lambda: _to_torch(_array("x", data)),
        "content": lambda: _array("x", data).tobytes(),
        "nested": lambda: _array("x", data).tolist(),
        "picture": lambda: Image.fromarray(_array("rgb", data)),
        "pipeline": lambda: ndrs.Pipeline.from_yaml(PIPELINE),
        "folder": lambda: str(folder),
        "npy_file": lambda: _saved(folder, "x.npy", data),
        "pt_file": lambda: _saved(folder, "x.pt", data),
        "safetensors_file": lambda: _saved(folder, "x.safetensors", data),
        "npy_bytes": lambda: Path(_saved(folder, "x.npy", data)).read_bytes(),
        "pt_bytes": lambda: Path(_saved(folder, "x.pt", data)).read_bytes(),
        "safetensors_bytes": lambda: Path(_saved(folder, "x.safetensors", data)).read_bytes(),
        **{
            f"weight_{format}": functools.partial(_quantized, library, format, data)
            for format in ("int8", "int4", "fp8", "q8_0", "q4_0", "q4_k")
        },
    }


def arrays_in(work: str) -> list[str]:
    return [name for name in _names_in(work) if name in ARRAYS]


def _names_in(work: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<![.\w'])[a-z]\w*", work)))


def namespace(library: str, work: str, data: Data, folder: Path) -> dict[str, Any]:
    """The values of the names in some work. Each library has its own copy of the arrays."""
    converters: dict[str, Callable[[Any], Any]] = {
        "ndrs": functools.partial(ndrs.asarray, copy=True),
        "torch": _to_torch,
    }
    convert = converters.get(library, np.copy)
    others = _others(library, data, folder)
    space = {}
    for name in _names_in(work):
        if name in ARRAYS:
            space[name] = convert(_array(name, data))
        elif name in others:
            space[name] = others[name]()
    return space


def to_numpy(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        value = ndrs.from_dlpack(value.resolve_conj())
    return np.asarray(value)


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))
