import builtins
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import (
    Any,
    ClassVar,
    Final,
    Literal,
    Self,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

import numpy as np
import numpy.typing as npt
from _typeshed import ReadableBuffer, SupportsRead, SupportsWrite

from . import cuda as cuda
from . import fft as fft
from . import linalg as linalg
from . import nn as nn
from . import random as random
from ._results import TopK, UniqueAll, UniqueCounts, UniqueInverse

_R = TypeVar("_R")
_Bool: TypeAlias = builtins.bool
_Number: TypeAlias = builtins.complex
_Array: TypeAlias = Tensor | npt.ArrayLike
_DType: TypeAlias = dtype | npt.DTypeLike
_Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Axes: TypeAlias = _Ints | None
_Out: TypeAlias = Tensor | None
_Order: TypeAlias = Literal["C", "F"]
_SortKind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"] | None
_Path: TypeAlias = str | os.PathLike[str]
_dtype: TypeAlias = dtype

__version__: str
_MAX_JSON_BYTES: int
_OPS: list[tuple[str, int]]

@final
class Tensor:
    shape: Final[tuple[int, ...]]
    strides: Final[tuple[int, ...]]
    dtype: Final[_dtype]
    device: Final[str]
    ndim: Final[int]
    size: Final[int]
    itemsize: Final[int]
    nbytes: Final[int]
    writable: Final[_Bool]
    T: Final[Tensor]
    mT: Final[Tensor]
    flags: Final[_Flags]
    data: Final[memoryview]
    __cuda_array_interface__: Final[dict[str, Any]]
    @property
    def __array_interface__(self) -> dict[str, Any]: ...
    __array_priority__: ClassVar[float]
    def argpartition(self, kth: _Ints, axis: int | None = -1) -> Tensor: ...
    @property
    def flat(self) -> _Flat: ...
    @flat.setter
    def flat(self, value: _Array) -> None: ...
    @property
    def imag(self) -> Tensor: ...
    @imag.setter
    def imag(self, value: _Array) -> None: ...
    def nanmean(
        self, axis: _Axes = None, *, dtype: _DType | None = None, keepdims: _Bool = False
    ) -> Tensor: ...
    def nanquantile(
        self, q: _Array, axis: _Axes = None, *, method: str = "linear", keepdims: _Bool = False
    ) -> Tensor: ...
    def nansum(
        self, axis: _Axes = None, *, dtype: _DType | None = None, keepdims: _Bool = False
    ) -> Tensor: ...
    def partition(self, kth: _Ints, axis: int = -1) -> None: ...
    def quantile(
        self, q: _Array, axis: _Axes = None, *, method: str = "linear", keepdims: _Bool = False
    ) -> Tensor: ...
    @property
    def real(self) -> Tensor: ...
    @real.setter
    def real(self, value: _Array) -> None: ...
    def all(self, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None) -> Tensor: ...
    def any(self, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None) -> Tensor: ...
    def argmax(
        self, axis: int | None = None, *, keepdims: _Bool = False, out: _Out = None
    ) -> Tensor: ...
    def argmin(
        self, axis: int | None = None, *, keepdims: _Bool = False, out: _Out = None
    ) -> Tensor: ...
    def argsort(
        self,
        axis: int | None = -1,
        kind: _SortKind = None,
        *,
        descending: _Bool = False,
        stable: _Bool = True,
    ) -> Tensor: ...
    def astype(
        self, dtype: _DType, *, copy: _Bool = True, saturate: _Bool | None = None
    ) -> Tensor: ...
    def clip(
        self, min: _Array | None = None, max: _Array | None = None, *, out: _Out = None
    ) -> Tensor: ...
    def conj(self) -> Tensor: ...
    def conjugate(self) -> Tensor: ...
    def contiguous(self) -> Tensor: ...
    def copy(self, order: _Order = "C") -> Tensor: ...
    def cumprod(
        self, axis: int | None = None, *, dtype: _DType | None = None, out: _Out = None
    ) -> Tensor: ...
    def cumsum(
        self, axis: int | None = None, *, dtype: _DType | None = None, out: _Out = None
    ) -> Tensor: ...
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor: ...
    def dot(self, other: _Array, /, out: _Out = None) -> Tensor: ...
    def fill(self, value: _Array, /) -> None: ...
    def flatten(self, order: _Order = "C") -> Tensor: ...
    def is_contiguous(self, order: _Order = "C") -> _Bool: ...
    def item(self) -> Any: ...
    def max(self, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None) -> Tensor: ...
    def mean(
        self,
        axis: _Axes = None,
        *,
        dtype: _DType | None = None,
        keepdims: _Bool = False,
        out: _Out = None,
    ) -> Tensor: ...
    def min(self, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None) -> Tensor: ...
    def nonzero(self) -> tuple[Tensor, ...]: ...
    def numpy(self) -> npt.NDArray[Any]: ...
    def prod(
        self,
        axis: _Axes = None,
        *,
        dtype: _DType | None = None,
        keepdims: _Bool = False,
        out: _Out = None,
    ) -> Tensor: ...
    def put(self, indices: _Array, values: _Array) -> None: ...
    def ravel(self, order: _Order = "C") -> Tensor: ...
    def repeat(self, repeats: _Array, axis: int | None = None) -> Tensor: ...
    def reshape(self, *shape: _Ints, order: _Order = "C", copy: _Bool | None = None) -> Tensor: ...
    def round(self, decimals: int = 0, *, out: _Out = None) -> Tensor: ...
    def searchsorted(
        self, v: _Array, side: str = "left", sorter: _Array | None = None
    ) -> Tensor: ...
    def sort(
        self,
        axis: int = -1,
        kind: _SortKind = None,
        *,
        descending: _Bool = False,
        stable: _Bool = True,
    ) -> None: ...
    def squeeze(self, axis: _Axes = None) -> Tensor: ...
    def std(
        self,
        axis: _Axes = None,
        *,
        correction: float | None = None,
        ddof: float = 0.0,
        keepdims: _Bool = False,
        out: _Out = None,
    ) -> Tensor: ...
    def sum(
        self,
        axis: _Axes = None,
        *,
        dtype: _DType | None = None,
        keepdims: _Bool = False,
        out: _Out = None,
    ) -> Tensor: ...
    def swapaxes(self, axis1: int, axis2: int, /) -> Tensor: ...
    def take(self, indices: _Array, axis: int | None = None) -> Tensor: ...
    def to(self, device: str) -> Tensor: ...
    def to_device(self, device: str, /, *, stream: int | None = None) -> Tensor: ...
    def to_numpy(self) -> npt.NDArray[Any]: ...
    def tobytes(self) -> bytes: ...
    def tolist(self) -> Any: ...
    def topk(self, k: int, axis: int = -1, largest: _Bool = True, sorted: _Bool = True) -> TopK: ...
    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: _DType | None = None,
        out: _Out = None,
    ) -> Tensor: ...
    def transpose(self, *axes: _Ints | None) -> Tensor: ...
    def var(
        self,
        axis: _Axes = None,
        *,
        correction: float | None = None,
        ddof: float = 0.0,
        keepdims: _Bool = False,
        out: _Out = None,
    ) -> Tensor: ...
    def view(self, dtype: _DType | None = None) -> Tensor: ...
    def __abs__(self, /) -> Tensor: ...
    def __add__(self, value: _Array, /) -> Tensor: ...
    def __and__(self, value: _Array, /) -> Tensor: ...
    def __array__(
        self, /, dtype: _DType | None = None, copy: _Bool | None = None
    ) -> npt.NDArray[Any]: ...
    def __array_function__(
        self, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> Any: ...
    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any: ...
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any
    ) -> Any: ...
    def __bool__(self, /) -> _Bool: ...
    def __bytes__(self, /) -> bytes: ...
    def __ceil__(self, /) -> int: ...
    def __complex__(self, /) -> builtins.complex: ...
    def __contains__(self, key: Any, /) -> _Bool: ...
    def __copy__(self, /) -> Tensor: ...
    def __deepcopy__(self, _memo: Any, /) -> Tensor: ...
    def __rdivmod__(self, value: _Array, /) -> tuple[Tensor, Tensor]: ...
    def __divmod__(self, value: _Array, /) -> tuple[Tensor, Tensor]: ...
    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: _Bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self, /) -> tuple[int, int]: ...
    def __eq__(self, value: _Array, /) -> Tensor: ...  # type: ignore[override]
    def __float__(self, /) -> float: ...
    def __floor__(self, /) -> int: ...
    def __floordiv__(self, value: _Array, /) -> Tensor: ...
    def __ge__(self, value: _Array, /) -> Tensor: ...
    def __getitem__(self, key: Any, /) -> Tensor: ...
    def __gt__(self, value: _Array, /) -> Tensor: ...
    def __hash__(self, /) -> int: ...
    def __iadd__(self, value: _Array, /) -> Self: ...
    def __iand__(self, value: _Array, /) -> Self: ...
    def __ifloordiv__(self, value: _Array, /) -> Self: ...
    def __ilshift__(self, value: _Array, /) -> Self: ...
    def __imatmul__(self, value: _Array, /) -> Self: ...
    def __imod__(self, value: _Array, /) -> Self: ...
    def __imul__(self, value: _Array, /) -> Self: ...
    def __index__(self, /) -> int: ...
    def __int__(self, /) -> int: ...
    def __invert__(self, /) -> Tensor: ...
    def __ior__(self, value: _Array, /) -> Self: ...
    def __ipow__(self, value: _Array, /) -> Self: ...  # type: ignore[misc]
    def __irshift__(self, value: _Array, /) -> Self: ...
    def __isub__(self, value: _Array, /) -> Self: ...
    def __iter__(self, /) -> Iterator[Tensor]: ...
    def __itruediv__(self, value: _Array, /) -> Self: ...
    def __ixor__(self, value: _Array, /) -> Self: ...
    def __le__(self, value: _Array, /) -> Tensor: ...
    def __len__(self, /) -> int: ...
    def __lshift__(self, value: _Array, /) -> Tensor: ...
    def __lt__(self, value: _Array, /) -> Tensor: ...
    def __matmul__(self, value: _Array, /) -> Tensor: ...
    def __mod__(self, value: _Array, /) -> Tensor: ...
    def __mul__(self, value: _Array, /) -> Tensor: ...
    def __ne__(self, value: _Array, /) -> Tensor: ...  # type: ignore[override]
    def __neg__(self, /) -> Tensor: ...
    def __or__(self, value: _Array, /) -> Tensor: ...
    def __pos__(self, /) -> Tensor: ...
    def __pow__(self, value: _Array, mod: None = None, /) -> Tensor: ...
    def __radd__(self, value: _Array, /) -> Tensor: ...
    def __rand__(self, value: _Array, /) -> Tensor: ...
    def __reversed__(self, /) -> Iterator[Tensor]: ...
    def __rfloordiv__(self, value: _Array, /) -> Tensor: ...
    def __rlshift__(self, value: _Array, /) -> Tensor: ...
    def __rmatmul__(self, value: _Array, /) -> Tensor: ...
    def __rmod__(self, value: _Array, /) -> Tensor: ...
    def __rmul__(self, value: _Array, /) -> Tensor: ...
    def __ror__(self, value: _Array, /) -> Tensor: ...
    def __round__(self, ndigits: SupportsIndex | None = None, /) -> Any: ...
    def __rpow__(self, value: _Array, mod: None = None, /) -> Tensor: ...
    def __rrshift__(self, value: _Array, /) -> Tensor: ...
    def __rshift__(self, value: _Array, /) -> Tensor: ...
    def __rsub__(self, value: _Array, /) -> Tensor: ...
    def __rtruediv__(self, value: _Array, /) -> Tensor: ...
    def __rxor__(self, value: _Array, /) -> Tensor: ...
    def __setitem__(self, key: Any, value: _Array, /) -> None: ...
    def __sub__(self, value: _Array, /) -> Tensor: ...
    def __truediv__(self, value: _Array, /) -> Tensor: ...
    def __trunc__(self, /) -> int: ...
    def __xor__(self, value: _Array, /) -> Tensor: ...

@final
class _Flags:
    c_contiguous: Final[_Bool]
    contiguous: Final[_Bool]
    f_contiguous: Final[_Bool]
    writeable: _Bool
    def __getitem__(self, key: str, /) -> _Bool: ...

@final
class _Flat:
    def copy(self) -> Tensor: ...
    def __array__(
        self, /, dtype: _DType | None = None, copy: _Bool | None = None
    ) -> npt.NDArray[Any]: ...
    def __getitem__(self, key: Any, /) -> Tensor: ...
    def __iter__(self, /) -> Self: ...
    def __len__(self, /) -> int: ...
    def __next__(self, /) -> Tensor: ...
    def __setitem__(self, key: Any, value: _Array, /) -> None: ...

@final
class dtype:
    name: Final[str]
    itemsize: Final[int]
    kind: Final[str]
    dtype: Final[np.dtype[Any]]
    type: Final[builtins.type[np.generic]]
    names: Final[tuple[str, ...] | None]
    fields: Final[dict[str, tuple[_dtype, int]] | None]
    def __new__(cls, dtype: _DType, /, align: _Bool = False) -> Self: ...
    def __call__(self, value: Any = None, /) -> Tensor: ...
    def __eq__(self, value: object, /) -> _Bool: ...
    def __hash__(self, /) -> int: ...
    def __instancecheck__(self, instance: object, /) -> _Bool: ...

@final
class finfo:
    bits: Final[int]
    eps: Final[float]
    max: Final[float]
    min: Final[float]
    smallest_normal: Final[float]
    tiny: Final[float]
    dtype: Final[_dtype]
    def __new__(cls, type: _DType | Tensor, /) -> Self: ...

@final
class iinfo:
    bits: Final[int]
    max: Final[int]
    min: Final[int]
    dtype: Final[_dtype]
    def __new__(cls, type: _DType | Tensor, /) -> Self: ...

@final
class Pass:
    shape: Final[tuple[int, ...]]
    ops: Final[list[str]]
    inputs: Final[list[str]]
    outputs: Final[list[str]]
    method: Final[str]
    isa: Final[str]
    threads: Final[int]
    bytes_read: Final[int]
    bytes_written: Final[int]

@final
class _TensorInfo:
    position: Final[int]
    name: Final[str]
    shape: Final[list[int]]
    dtype: Final[_dtype]
    format: Final[str | None]
    opaque: Final[str | None]
    nbytes: Final[int]
    file: Final[str]
    seekable: Final[_Bool]
    is_pickled: Final[_Bool]
    is_weight_part: Final[_Bool]
    is_activation_scale: Final[_Bool]

@final
class _Reader:
    metadata: Final[dict[str, Any]]
    index: Final[str | None]
    undecoded: Final[str | None]
    def __new__(cls, path: _Path, mmap: _Bool = False) -> Self: ...
    def list(self) -> builtins.list[_TensorInfo]: ...
    def find_bare_codes(self) -> str | None: ...
    def find_ties(self) -> builtins.list[builtins.list[int]]: ...
    def read(self, position: int, elements: tuple[int, int] | None = None) -> Any: ...

@final
class _Scheme:
    format: Final[str]
    block: Final[tuple[int, int]]
    def __new__(cls, format: str) -> Self: ...
    def __getnewargs__(self) -> tuple[str]: ...
    def quantize(self, rows: Tensor, scale_dtype: _DType) -> QuantizedTensor: ...
    def fits(self, shape: Sequence[int]) -> _Bool: ...
    def scale_dtype(self, name: str, dtype: _DType) -> _dtype: ...
    def config(self, quantized: Sequence[str], plain: Sequence[str]) -> str: ...

@final
class _ShardWriter:
    def __new__(cls, path: _Path, steps: Sequence[object], metadata: dict[str, Any]) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    def append(self, name: str, piece: Tensor | QuantizedTensor) -> None: ...
    def finish(self) -> None: ...

@final
class _GgufWriter:
    def __new__(cls, path: _Path, tensors: Sequence[object], metadata: dict[str, Any]) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    def append(self, name: str, piece: Tensor | QuantizedTensor) -> None: ...
    def finish(self) -> None: ...

@final
class _SentencePieceModel:
    pieces: Final[list[str]]
    scores: Final[list[float]]
    types: Final[list[int]]
    bos_id: Final[int]
    eos_id: Final[int]
    add_dummy_prefix: Final[_Bool]
    unsupported: Final[str | None]
    def __new__(cls, path: _Path) -> Self: ...

@final
class _StagedPath:
    path: Final[pathlib.Path]
    def __new__(cls, target: _Path) -> Self: ...
    @staticmethod
    def inside(folder: _Path) -> _StagedPath: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    def remove_unfinished_files(self) -> None: ...
    def commit(self) -> None: ...
    def merge(self, removed: Sequence[_Path], added: Sequence[_Path]) -> None: ...

def _gguf_block_values(type_name: str) -> int | None: ...
def _is_in_vision_tower(name: str) -> _Bool: ...
def _is_router(name: str) -> _Bool: ...
def _split_by_size(steps: Sequence[object], shard_bytes: int) -> list[int]: ...
def _shard_names(stem: str, count: int) -> list[str]: ...
def _write_index(
    path: _Path, shards: Sequence[tuple[str, Sequence[object]]], template: _Path | None
) -> None: ...

@final
class _Graph:
    inputs: Final[list[str]]
    outputs: Final[list[str]]
    kernels: Final[set[str]]
    def __new__(cls, yaml: bytes, functions: dict[str, Any]) -> Self: ...
    def map(self, frames: Iterable[Any], ahead: int) -> Iterator[list[Tensor]]: ...
    def run(self, inputs: Any) -> list[Tensor]: ...
    def stream(self, capacity: int | None) -> PipelineStream: ...

@final
class PipelineStream:
    def close(self, port: str | None = None) -> None: ...
    def poll(self, port: str, *, timeout: float | None = None) -> tuple[int, Tensor] | None: ...
    def send(
        self,
        port: str,
        tensor: _Array,
        timestamp: int | None = None,
        *,
        timeout: float | None = None,
    ) -> None: ...
    def wait(self, *, timeout: float | None = None) -> None: ...
    def __enter__(self, /) -> Self: ...
    def __exit__(self, kind: object, _error: object, _traceback: object, /) -> None: ...

@final
class QuantizedTensor:
    format: Final[str]
    codes: Final[Tensor]
    scales: Final[Tensor]
    blocks: Final[Tensor | None]
    block: Final[tuple[int, int]]
    shape: Final[tuple[int, ...]]
    nbytes: Final[int]
    device: Final[str]
    def __new__(
        cls, format: str, codes: _Array, scales: _Array, shape: _Ints, block: tuple[int, int]
    ) -> Self: ...
    @staticmethod
    def from_blocks(format: str, blocks: _Array, shape: _Ints) -> QuantizedTensor: ...
    def dequantize(self, dtype: _DType | None = None) -> Tensor: ...
    def to(self, device: str) -> QuantizedTensor: ...

bool: dtype
int8: dtype
int16: dtype
int32: dtype
int64: dtype
uint8: dtype
uint16: dtype
uint32: dtype
uint64: dtype
float8_e4m3fn: dtype
float8_e5m2: dtype
float16: dtype
bfloat16: dtype
float32: dtype
float64: dtype
complex64: dtype
complex128: dtype

def _call_explained(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Pass]: ...
def _call_fused(
    function: Callable[..., _R], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _R: ...
def _set_records_small_ops(records: _Bool) -> None: ...
def _unpickle(buffer: Any, dtype: _DType, shape: _Ints, device: str) -> Tensor: ...
def abs(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def acos(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def acosh(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def add(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def all(
    x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def allclose(
    a: _Array, b: _Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: _Bool = False
) -> _Bool: ...
def any(
    x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: _DType | None = None,
    *,
    device: str | None = None,
) -> Tensor: ...
def argmax(
    x: _Array, /, axis: int | None = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def argmin(
    x: _Array, /, axis: int | None = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def argpartition(x: _Array, /, kth: _Ints, axis: int | None = -1) -> Tensor: ...
def argsort(
    x: _Array,
    /,
    axis: int | None = -1,
    kind: _SortKind = None,
    *,
    descending: _Bool = False,
    stable: _Bool = True,
) -> Tensor: ...
def array(
    object: Any,
    dtype: _DType | None = None,
    *,
    device: str | None = None,
    copy: _Bool | None = True,
    order: _Order | None = None,
    ndmin: int = 0,
) -> Tensor: ...
def as_strided(x: _Array, /, shape: _Ints, strides: _Ints, *, offset: int = 0) -> Tensor: ...
def asarray(
    obj: Any,
    /,
    dtype: _DType | None = None,
    *,
    device: str | None = None,
    copy: _Bool | None = None,
    order: _Order | None = None,
) -> Tensor: ...
def ascontiguousarray(a: Any, dtype: _DType | None = None) -> Tensor: ...
def asin(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def asinh(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def astype(
    x: _Array,
    dtype: _DType,
    /,
    *,
    copy: _Bool = True,
    device: str | None = None,
    saturate: _Bool | None = None,
) -> Tensor: ...
def atan(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def atan2(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def atanh(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def available_isas() -> list[str]: ...
def bincount(x: _Array, /, weights: _Array | None = None, minlength: int = 0) -> Tensor: ...
def bitwise_and(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def bitwise_invert(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def bitwise_left_shift(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def bitwise_or(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def bitwise_right_shift(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def bitwise_xor(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def broadcast_arrays(*arrays: _Array) -> tuple[Tensor, ...]: ...
def broadcast_shapes(*shapes: _Ints) -> tuple[int, ...]: ...
def broadcast_to(x: _Array, /, shape: _Ints) -> Tensor: ...
def cached_bytes() -> int: ...
def can_cast(from_: _DType | Tensor, to: _DType, /) -> _Bool: ...
def ceil(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def clip(
    x: _Array,
    /,
    min: _Array | None = None,
    max: _Array | None = None,
    *,
    out: _Out = None,
    a_min: _Array | None = None,
    a_max: _Array | None = None,
) -> Tensor: ...
def complex(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def concat(arrays: Iterable[_Array], /, axis: int | None = 0) -> Tensor: ...
def conj(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def copysign(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def cos(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def cosh(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def count_nonzero(x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False) -> Tensor: ...
def cumprod(
    x: _Array, /, axis: int | None = None, *, dtype: _DType | None = None, out: _Out = None
) -> Tensor: ...
def cumsum(
    x: _Array, /, axis: int | None = None, *, dtype: _DType | None = None, out: _Out = None
) -> Tensor: ...
def cumulative_prod(
    x: _Array,
    /,
    *,
    axis: int | None = None,
    dtype: _DType | None = None,
    include_initial: _Bool = False,
) -> Tensor: ...
def cumulative_sum(
    x: _Array,
    /,
    *,
    axis: int | None = None,
    dtype: _DType | None = None,
    include_initial: _Bool = False,
) -> Tensor: ...
def diagonal(a: _Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor: ...
def diff(
    x: _Array,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: _Array | None = None,
    append: _Array | None = None,
) -> Tensor: ...
def divide(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def dot(a: _Array, b: _Array, out: _Out = None) -> Tensor: ...
def einsum(
    subscripts: str | _Array,
    /,
    *operands: Any,
    out: _Out = None,
    dtype: _DType | None = None,
    optimize: object = False,
) -> Tensor: ...
def empty(
    shape: _Ints, dtype: _DType | None = None, *, device: str | None = None, order: _Order = "C"
) -> Tensor: ...
def empty_cache() -> None: ...
def empty_like(
    x: _Array, /, dtype: _DType | None = None, *, device: str | None = None, order: _Order = "C"
) -> Tensor: ...
def equal(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def erf(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def exp(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def expand_dims(x: _Array, /, axis: _Ints = 0) -> Tensor: ...
def expm1(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: _DType | None = None,
    *,
    device: str | None = None,
) -> Tensor: ...
def flip(x: _Array, /, axis: _Axes = None) -> Tensor: ...
def floor(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def floor_divide(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def format_values(x: _Array, /, sep: str = ",", elide: _Bool = True) -> str: ...
def from_dlpack(x: Any, /, *, device: str | None = None, copy: _Bool | None = None) -> Tensor: ...
def frombuffer(
    buffer: Any, dtype: _DType | None = None, count: int = -1, offset: int = 0
) -> Tensor: ...
def full(
    shape: _Ints,
    fill_value: _Array,
    dtype: _DType | None = None,
    *,
    device: str | None = None,
    order: _Order = "C",
) -> Tensor: ...
def full_like(
    x: _Array,
    /,
    fill_value: _Array,
    dtype: _DType | None = None,
    *,
    device: str | None = None,
    order: _Order = "C",
) -> Tensor: ...
def get_isa() -> str: ...
def get_num_threads() -> int: ...
def greater(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def greater_equal(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def histogram(
    a: _Array,
    bins: int | str | _Array = 10,
    range: Iterable[_Array] | None = None,
    density: _Bool | None = None,
    weights: _Array | None = None,
) -> tuple[Tensor, Tensor]: ...
def hypot(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def imag(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def isclose(
    a: _Array, b: _Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: _Bool = False
) -> Tensor: ...
def inner(a: _Array, b: _Array, /) -> Tensor: ...
def interp(
    x: _Array,
    xp: _Array,
    fp: _Array,
    left: _Array | None = None,
    right: _Array | None = None,
    period: float | None = None,
) -> Tensor: ...
def isdtype(dtype: _DType, kind: str | _DType | tuple[str | _DType, ...]) -> _Bool: ...
def isfinite(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def isin(x1: _Array, x2: _Array, /, *, invert: _Bool = False) -> Tensor: ...
def isinf(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def isnan(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def less(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def less_equal(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def linspace(
    start: _Number,
    stop: _Number,
    num: int = 50,
    endpoint: _Bool = True,
    *,
    dtype: _DType | None = None,
    device: str | None = None,
) -> Tensor: ...
def load(
    path: _Path | ReadableBuffer | SupportsRead[bytes],
    mmap: _Bool = False,
    device: str | None = None,
) -> Any: ...
def log(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def log10(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def log1p(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def log2(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def logaddexp(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def logical_and(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def logical_not(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def logical_or(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def logical_xor(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def matmul(x1: _Array, x2: _Array, /, *, out: _Out = None) -> Tensor: ...
def matrix_transpose(x: _Array, /) -> Tensor: ...
def max(
    x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def maximum(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def may_share_memory(a: _Array, b: _Array, /) -> _Bool: ...
def mean(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    dtype: _DType | None = None,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def median(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    keepdims: _Bool = False,
    overwrite_input: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def meshgrid(
    *arrays: _Array, indexing: str = "xy", sparse: _Bool = False
) -> tuple[Tensor, ...]: ...
def min(
    x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def minimum(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def moveaxis(x: _Array, /, source: _Ints, destination: _Ints) -> Tensor: ...
def multiply(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def nanargmax(
    x: _Array, /, axis: int | None = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def nanargmin(
    x: _Array, /, axis: int | None = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def nancumprod(
    x: _Array, /, axis: int | None = None, *, dtype: _DType | None = None, out: _Out = None
) -> Tensor: ...
def nancumsum(
    x: _Array, /, axis: int | None = None, *, dtype: _DType | None = None, out: _Out = None
) -> Tensor: ...
def nanmax(
    x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def nanmean(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    dtype: _DType | None = None,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nanmedian(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    keepdims: _Bool = False,
    overwrite_input: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nanmin(
    x: _Array, /, axis: _Axes = None, *, keepdims: _Bool = False, out: _Out = None
) -> Tensor: ...
def nanpercentile(
    x: _Array,
    /,
    q: _Array,
    axis: _Axes = None,
    *,
    method: str = "linear",
    keepdims: _Bool = False,
    overwrite_input: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nanprod(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    dtype: _DType | None = None,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nanquantile(
    x: _Array,
    /,
    q: _Array,
    axis: _Axes = None,
    *,
    method: str = "linear",
    keepdims: _Bool = False,
    overwrite_input: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nanstd(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    correction: float | None = None,
    ddof: float = 0.0,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nansum(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    dtype: _DType | None = None,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def nanvar(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    correction: float | None = None,
    ddof: float = 0.0,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def negative(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def nextafter(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def nonzero(x: _Array, /) -> tuple[Tensor, ...]: ...
def not_equal(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def ones(
    shape: _Ints, dtype: _DType | None = None, *, device: str | None = None, order: _Order = "C"
) -> Tensor: ...
def ones_like(
    x: _Array, /, dtype: _DType | None = None, *, device: str | None = None, order: _Order = "C"
) -> Tensor: ...
def outer(a: _Array, b: _Array, out: _Out = None) -> Tensor: ...
def pad(
    x: _Array, /, pad_width: _Array, mode: str = "constant", *, constant_values: _Number = 0
) -> Tensor: ...
def partition(x: _Array, /, kth: _Ints, axis: int | None = -1) -> Tensor: ...
def percentile(
    x: _Array,
    /,
    q: _Array,
    axis: _Axes = None,
    *,
    method: str = "linear",
    keepdims: _Bool = False,
    overwrite_input: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def permute_dims(x: _Array, /, axes: _Ints) -> Tensor: ...
def positive(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def pow(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def prod(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    dtype: _DType | None = None,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def quantile(
    x: _Array,
    /,
    q: _Array,
    axis: _Axes = None,
    *,
    method: str = "linear",
    keepdims: _Bool = False,
    overwrite_input: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def quantize(
    x: _Array,
    /,
    format: str,
    block: tuple[int, int] | None = None,
    *,
    scale_dtype: _DType | None = None,
) -> QuantizedTensor: ...
def real(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def reciprocal(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def register_op(dtype: _DType, op: str, function: Callable[..., Any], /) -> None: ...
def remainder(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def repeat(x: _Array, /, repeats: _Array, axis: int | None = None) -> Tensor: ...
def reshape(
    x: _Array, /, shape: _Ints, order: _Order = "C", *, copy: _Bool | None = None
) -> Tensor: ...
def result_type(*arrays_and_dtypes: _Array | _DType) -> dtype: ...
def roll(x: _Array, /, shift: _Ints, axis: _Axes = None) -> Tensor: ...
def round(x: _Array, /, decimals: int = 0, *, out: _Out = None) -> Tensor: ...
def save(
    path: _Path | SupportsWrite[bytes],
    tensors: Any,
    /,
    metadata: dict[str, Any] | None = None,
    *,
    format: str | None = None,
    compress: _Bool = False,
    shard_bytes: int | None = None,
) -> None: ...
def searchsorted(
    x1: _Array, x2: _Array, /, side: str = "left", sorter: _Array | None = None
) -> Tensor: ...
def set_isa(name: str, /) -> None: ...
def set_num_threads(count: int, /) -> None: ...
def sign(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def signbit(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def sin(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def sinh(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def sliding_window_view(
    x: _Array,
    window_shape: _Ints,
    axis: _Axes = None,
    *,
    subok: _Bool = False,
    writeable: _Bool = False,
) -> Tensor: ...
def sort(
    x: _Array,
    /,
    axis: int | None = -1,
    kind: _SortKind = None,
    *,
    descending: _Bool = False,
    stable: _Bool = True,
) -> Tensor: ...
def split(
    x: _Array, /, indices_or_sections: int | Iterable[int], axis: int = 0
) -> list[Tensor]: ...
def sqrt(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def square(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def squeeze(x: _Array, /, axis: _Axes = None) -> Tensor: ...
def stack(arrays: Iterable[_Array], /, axis: int = 0) -> Tensor: ...
def std(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    correction: float | None = None,
    ddof: float = 0.0,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def subtract(
    x1: _Array,
    x2: _Array,
    /,
    *,
    out: _Out = None,
    dtype: _DType | None = None,
    where: _Array | None = None,
) -> Tensor: ...
def sum(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    dtype: _DType | None = None,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def take(x: _Array, /, indices: _Array, axis: int | None = None) -> Tensor: ...
def take_along_axis(x: _Array, indices: _Array, /, axis: int = -1) -> Tensor: ...
def tan(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def tanh(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def tensordot(x1: _Array, x2: _Array, /, axes: int | Sequence[_Ints] = 2) -> Tensor: ...
def tile(x: _Array, /, reps: _Ints) -> Tensor: ...
def topk(
    x: _Array, /, k: int, axis: int = -1, largest: _Bool = True, sorted: _Bool = True
) -> TopK: ...
def trace(
    a: _Array,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: _DType | None = None,
    out: _Out = None,
) -> Tensor: ...
def tril(x: _Array, /, k: int = 0) -> Tensor: ...
def triu(x: _Array, /, k: int = 0) -> Tensor: ...
def trunc(
    x: _Array, /, *, out: _Out = None, dtype: _DType | None = None, where: _Array | None = None
) -> Tensor: ...
def unique(
    ar: _Array,
    return_index: _Bool = False,
    return_inverse: _Bool = False,
    return_counts: _Bool = False,
    axis: int | None = None,
    *,
    equal_nan: _Bool = True,
    sorted: _Bool = True,
) -> Any: ...
def unique_all(x: _Array, /) -> UniqueAll: ...
def unique_counts(x: _Array, /) -> UniqueCounts: ...
def unique_inverse(x: _Array, /) -> UniqueInverse: ...
def unique_values(x: _Array, /) -> Tensor: ...
def unstack(x: _Array, /, *, axis: int = 0) -> tuple[Tensor, ...]: ...
def var(
    x: _Array,
    /,
    axis: _Axes = None,
    *,
    correction: float | None = None,
    ddof: float = 0.0,
    keepdims: _Bool = False,
    out: _Out = None,
) -> Tensor: ...
def vdot(a: _Array, b: _Array, /) -> Tensor: ...
def vecdot(x1: _Array, x2: _Array, /, *, axis: int = -1) -> Tensor: ...
@overload
def where(condition: _Array, x1: None = None, x2: None = None, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: _Array, x1: _Array, x2: _Array, /, *, out: _Out = None) -> Tensor: ...
def zeros(
    shape: _Ints, dtype: _DType | None = None, *, device: str | None = None, order: _Order = "C"
) -> Tensor: ...
def zeros_like(
    x: _Array, /, dtype: _DType | None = None, *, device: str | None = None, order: _Order = "C"
) -> Tensor: ...
def _read_image(source: Tensor | bytes | _Path, name: str, mode: str) -> Tensor: ...
def _resize_image(x: _Array, size: tuple[int, int], filter: str, antialias: _Bool) -> Tensor: ...

_Pair: TypeAlias = Sequence[int]
_Colour: TypeAlias = Sequence[int]

@final
class _Step:
    @staticmethod
    def filters() -> list[str]: ...
    @staticmethod
    def resize(size: _Pair, filter: str, antialias: _Bool) -> _Step: ...
    @staticmethod
    def resize_short_side(
        short: int, max_long: int | None, filter: str, antialias: _Bool
    ) -> _Step: ...
    @staticmethod
    def center_crop(size: _Pair) -> _Step: ...
    @staticmethod
    def random_crop(size: _Pair, pad_if_needed: _Bool, mode: str, fill: _Colour) -> _Step: ...
    @staticmethod
    def random_resized_crop(
        size: _Pair, scale: Sequence[float], ratio: Sequence[float], filter: str, antialias: _Bool
    ) -> _Step: ...
    @staticmethod
    def random_horizontal_flip(probability: float) -> _Step: ...
    @staticmethod
    def pad(margins: Sequence[_Pair], mode: str, fill: _Colour) -> _Step: ...
    @staticmethod
    def letterbox(size: _Pair, fill: _Colour, filter: str, antialias: _Bool) -> _Step: ...
    @staticmethod
    def placement(image: _Pair, letterbox: _Pair) -> tuple[list[int], list[int]]: ...

@final
class _Compose:
    def __new__(
        cls,
        steps: Sequence[_Step],
        mean_and_std: Sequence[Sequence[float]] | None,
        dtype: _DType,
        layout: str,
    ) -> _Compose: ...
    def batch(
        self, sources: Sequence[Tensor | bytes | _Path], seed: int, epoch: int, index: int
    ) -> Tensor: ...

@final
class _Epoch:
    def next(self) -> tuple[Tensor, Tensor] | None: ...

@final
class _Loader:
    def __new__(
        cls,
        sources: Sequence[Tensor | bytes | _Path],
        labels: Sequence[int],
        compose: _Compose,
        *,
        batch_size: int,
        shuffle: _Bool,
        seed: int,
        drop_last: _Bool,
        on_error: str,
        cache_bytes: int,
        rank: int,
        world_size: int,
    ) -> _Loader: ...
    @staticmethod
    def list_folder(root: _Path) -> tuple[list[str], list[str], list[int]]: ...
    def batches(self) -> int: ...
    def skipped(self) -> list[tuple[int, str]]: ...
    def epoch(self, number: int) -> _Epoch: ...

@final
class _Processor:
    def __new__(cls, folder: _Path) -> _Processor: ...
    def prepare(
        self, sources: Sequence[Tensor | bytes | _Path]
    ) -> tuple[Tensor, Tensor | None]: ...
