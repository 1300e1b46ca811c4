"""The entries of a file that no tensor can hold: as NumPy arrays, and as the bytes to save."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import ml_dtypes
import numpy as np
from numpy.lib import format as npy

from ._archive import UnreadableEntry
from ._native import Tensor, asarray

# stubtest misreads an alias of a Literal that exists at run time.
if TYPE_CHECKING:
    _Container = Literal["safetensors", "gguf", "npy", "file", "pickle"]

# F6_E2M3 and F6_E3M2 are missing, since the format does not say how their bits are packed.
_SAFETENSORS_DTYPES: dict[str, np.dtype[Any]] = {
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F4": np.dtype(ml_dtypes.float4_e2m1fn),
}


@dataclass(frozen=True)
class Stored:
    """An entry as its file has it. This mirrors the crate's `io::Opaque`."""

    container: _Container
    # The file's name for the dtype.
    dtype: str
    shape: tuple[int, ...]
    data: Tensor


def decode(name: str, container: _Container, dtype: str, shape: list[int], data: Tensor) -> Any:
    """A NumPy array, or an `UnreadableEntry` if NumPy cannot hold the entry without pickle."""
    stored = Stored(container, dtype, tuple(shape), data)
    try:
        if container == "safetensors":
            return _decode_elements(stored)
        if container == "npy":
            return _decode_npy(stored)
        if container == "pickle":
            reason = f"it is a {dtype}, and ndrs reads only dense tensors in plain containers"
        elif container == "gguf":
            reason = f"ndrs does not decode {dtype}"
        else:
            reason = "it is not an array"
    # NumPy raises the others for a header that it cannot parse, or whose shape is vast.
    except (ValueError, TypeError, SyntaxError, OverflowError, MemoryError) as error:
        reason = str(error)
    return UnreadableEntry(name, reason, stored)


def undecoded(name: str, dtype: str, shape: list[int], data: Tensor, why: str) -> UnreadableEntry:
    """What stands for the codes of a weight in a quantised model that ndrs cannot decode."""
    reason = f"its model is quantised in a way that ndrs cannot decode: {why}"
    return UnreadableEntry(name, reason, Stored("safetensors", dtype, tuple(shape), data))


def _decode_elements(stored: Stored) -> Any:
    if stored.dtype not in _SAFETENSORS_DTYPES:
        raise ValueError(f"neither ndrs nor NumPy reads {stored.dtype}")
    codes = stored.data.numpy()
    if stored.dtype == "F4":
        # The file has two to a byte, the first in the low half. NumPy has one.
        codes = np.stack([codes & 0x0F, codes >> 4], axis=-1)
    return codes.view(_SAFETENSORS_DTYPES[stored.dtype]).reshape(stored.shape)


def _decode_npy(stored: Stored) -> Any:
    if stored.dtype.lstrip("<>|=").startswith("O"):
        raise ValueError("it holds pickled Python objects, which ndrs never loads")
    return npy.read_array(io.BytesIO(stored.data.tobytes()), allow_pickle=False)


def encode(value: object) -> Stored | None:
    """How to store a value that no tensor can hold, or None if that would take pickle."""
    if isinstance(value, UnreadableEntry):
        stored: Stored = value.stored
        return stored
    if not isinstance(value, np.ndarray | np.generic):
        return None
    array = np.asarray(value)
    for name, dtype in _SAFETENSORS_DTYPES.items():
        if array.dtype == dtype:
            return _encode_elements(array, name)
    if not _npy_keeps(array.dtype):
        return None
    file = io.BytesIO()
    npy.write_array(file, array, allow_pickle=False)
    data = asarray(np.frombuffer(file.getbuffer(), np.uint8))
    return Stored("npy", array.dtype.str, array.shape, data)


def _encode_elements(array: Any, dtype: str) -> Stored:
    codes = array.ravel().view(np.uint8)
    if dtype == "F4":
        if array.size % 2:
            raise ValueError(f"save: float4 of shape {array.shape} does not fill whole bytes")
        codes = codes[0::2] & 0x0F | codes[1::2] << 4
    return Stored("safetensors", dtype, array.shape, asarray(codes))


def _npy_keeps(dtype: np.dtype[Any]) -> bool:
    """Whether .npy gives a dtype back. It turns those of ml_dtypes into raw bytes."""
    if dtype.hasobject:
        return False
    try:
        return bool(npy.descr_to_dtype(npy.dtype_to_descr(dtype)) == dtype)
    except TypeError:
        return False
