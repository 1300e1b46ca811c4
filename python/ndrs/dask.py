"""Dask arrays whose chunks are ndrs tensors. It needs the `dask` extra."""

from __future__ import annotations

import itertools
import os
from typing import Any

import dask.array
from dask.array.core import normalize_chunks, slices_from_chunks
from dask.base import tokenize

from . import _native
from ._native import Tensor, _Reader, _TensorInfo

__all__ = ["from_file", "from_tensor"]


def _find(reader: _Reader, path: str, name: str | None) -> _TensorInfo:
    listed = [one for one in reader.list() if name is None or one.name == name]
    if len(listed) != 1:
        wanted = "several tensors; name one" if name is None else f"no tensor named {name!r}"
        raise ValueError(f"from_file: {path} has {wanted}")
    if listed[0].format:
        raise ValueError(
            f"from_file: {listed[0].name!r} is quantised; `ndrs convert --dtype` decodes it"
        )
    return listed[0]


def _version(file: str) -> tuple[int, int]:
    about = os.stat(file)
    return about.st_size, about.st_mtime_ns


class _Chunk:
    """A task that maps a file, copies one part of a tensor, and lets the mapping go."""

    def __init__(
        self, file: str, name: str, version: tuple[int, int], part: tuple[slice, ...]
    ) -> None:
        self.file, self.name, self.version, self.part = file, name, version, part

    def __call__(self) -> Tensor:
        reader = _Reader(self.file, mmap=True)
        if _version(self.file) != self.version:
            raise ValueError(f"from_file: {self.file} has changed since it was opened")
        whole: Tensor = reader.read(_find(reader, self.file, self.name).position)
        return whole[self.part].copy()


def from_file(path: str | os.PathLike[str], name: str | None = None, chunks: Any = "auto") -> Any:
    """Opens a tensor in a .npy file, a .safetensors file or a model folder as a Dask array.

    `name` chooses the tensor if there are several, and `chunks` is as in `dask.array.from_array`.
    Only the header is read here. Each worker maps the file and reads its own chunks, so every
    worker must see the file at the same path.
    """
    path = os.path.abspath(path)
    listed = _find(_Reader(path), path, name)
    chunks = normalize_chunks(chunks, tuple(listed.shape), dtype=listed.dtype.dtype)
    version = _version(listed.file)
    key = f"ndrs-{tokenize(listed.file, listed.name, version, chunks)}"
    positions = itertools.product(*(range(len(sizes)) for sizes in chunks))
    graph = {
        (key, *position): (_Chunk(listed.file, listed.name, version, part),)
        for position, part in zip(positions, slices_from_chunks(chunks), strict=True)
    }
    meta = _native.empty((0,) * len(listed.shape), listed.dtype)
    return dask.array.Array(graph, key, chunks, meta=meta)


def from_tensor(x: Tensor, chunks: Any = "auto") -> Any:
    """A Dask array whose chunks are copied from a tensor. `chunks` is as in `from_file`."""
    chunks = normalize_chunks(chunks, x.shape, dtype=x.dtype.dtype)
    return dask.array.from_array(x, chunks, asarray=False)
