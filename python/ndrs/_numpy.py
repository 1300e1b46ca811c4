"""NumPy's dispatch protocols.

A call runs as an ndrs op where there is one with the same meaning, which accepts the arguments.
Otherwise NumPy runs it on the same memory, and its arrays come back as tensors.
"""

from __future__ import annotations

import contextlib
import inspect
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _native as nd
from ._native import Tensor
from ._numpy_table import FUNCTIONS, UFUNCS

_SIGNATURES = {function: inspect.signature(adapter) for function, adapter in FUNCTIONS.items()}

# The kinds of dtype for which NumPy gives another dtype than ndrs's op of the same name does.
_KINDS_LEFT_TO_NUMPY: dict[Callable[..., Any], str] = {
    np.conjugate: "b",
    np.reciprocal: "biu",
    np.round: "b",
}

# What a tensor's own methods call if every array is a tensor or an ndarray. They come to
# `array_ufunc` and `array_function` for any other call, and for one that raises.
DIRECT = {
    function: native
    for function, native in (UFUNCS | FUNCTIONS).items()
    if function not in _KINDS_LEFT_TO_NUMPY
}


def _map_nested(convert: Callable[[Any], Any], value: Any) -> Any:
    """Converts a value, or what nested tuples, lists and deques hold."""
    if not isinstance(value, tuple | list | deque):
        return convert(value)
    items = [_map_nested(convert, item) for item in value]
    if hasattr(value, "_make"):  # A named tuple, such as `numpy.linalg.svd` returns.
        return value._make(items)
    return tuple(items) if isinstance(value, tuple) else items


def _to_numpy(value: Any) -> Any:
    if isinstance(value, nd.dtype):
        return value.dtype
    if not isinstance(value, Tensor):
        return value
    is_scalar = value.ndim == 0 and not value.writable
    return value.numpy()[()] if is_scalar else value.numpy()


def _from_numpy(value: Any) -> Any:
    # Strings, dates and subclasses such as masked arrays stay as they are.
    if type(value) is np.ndarray or isinstance(value, np.generic):
        with contextlib.suppress(TypeError):
            tensor = nd.asarray(value)
            return tensor[()] if isinstance(value, np.generic) else tensor
    return value


def _run_in_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    # An argument that comes back, as `out` does, comes back as the object that was given.
    given: dict[int, Any] = {}

    def convert_argument(value: Any) -> Any:
        converted = _to_numpy(value)
        if isinstance(converted, np.ndarray):
            given[id(converted)] = value
        return converted

    def convert_result(value: Any) -> Any:
        return given[id(value)] if id(value) in given else _from_numpy(value)

    args = _map_nested(convert_argument, args)
    kwargs = {key: _map_nested(convert_argument, value) for key, value in kwargs.items()}
    return _map_nested(convert_result, function(*args, **kwargs))


def _has_gpu_tensor(values: Iterable[Any]) -> bool:
    found: list[Any] = []
    _map_nested(found.append, list(values))
    return any(isinstance(value, Tensor) and value.device != "cpu" for value in found)


def _run_natively_or_in_numpy(
    native: Callable[..., Any], function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Runs `native`, or NumPy's `function` if that refuses, as it does a complex `max`."""
    try:
        return native(*args, **kwargs)
    except (TypeError, ValueError, IndexError, OverflowError):
        if _has_gpu_tensor([*args, *kwargs.values()]):
            raise
        # If NumPy refuses too, its error carries ndrs's as the context.
        return _run_in_numpy(function, args, kwargs)


def _is_foreign(kind: type) -> bool:
    """Whether a type handles NumPy's calls itself, as a Dask array or a pandas Series does."""
    is_known = issubclass(kind, (Tensor, np.ndarray, np.generic))
    return not is_known and hasattr(kind, "__array_ufunc__")


def _takes_tensors(kind: type) -> bool:
    """Whether a foreign type should be given tensors, and not NumPy's arrays in their place."""
    return hasattr(kind, "__dask_graph__") or hasattr(kind, "__dlpack__")


def _has_ndarray_subclass(types: Iterable[type]) -> bool:
    """Whether one of the types, such as a masked array, means more than its elements."""
    return any(issubclass(kind, np.ndarray) and kind is not np.ndarray for kind in types)


def _means_the_same(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """Whether ndrs's op of this name gives NumPy's result for the dtype of the first argument."""
    kinds = _KINDS_LEFT_TO_NUMPY.get(function)
    if kinds is None:
        return True
    return bool(args) and isinstance(args[0], Tensor) and args[0].dtype.kind not in kinds


def _has_adapter(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether ndrs has this function, with every argument of this call."""
    if function not in _SIGNATURES:
        return False
    try:
        _SIGNATURES[function].bind(*args, **kwargs)
    except TypeError:
        return False
    return _means_the_same(function, args)


def _native_ufunc(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """ndrs's op for a ufunc, as a function that takes `out` as a ufunc's override gets it."""
    op = UFUNCS.get(ufunc)
    if op is None:
        return None

    def native(*inputs: Any, out: tuple[Any, ...] = ()) -> Any:
        if not out:
            return op(*inputs)
        op(*inputs, out=nd.asarray(out[0], copy=False))
        return out[0]

    return native


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> Any:
    kwargs = kwargs or {}
    outs = kwargs.get("out", ())
    types = [type(value) for value in (*inputs, *outs)]
    foreign = [kind for kind in types if _is_foreign(kind)]
    if foreign and (any(map(_takes_tensors, foreign)) or _has_gpu_tensor(inputs)):
        return NotImplemented
    is_plain_call = method == "__call__" and kwargs.keys() <= {"out"}
    has_plain_operands = not foreign and not _has_ndarray_subclass(types)
    native = _native_ufunc(ufunc)
    if native and is_plain_call and has_plain_operands and _means_the_same(ufunc, inputs):
        return _run_natively_or_in_numpy(native, ufunc, inputs, kwargs)
    return _run_in_numpy(getattr(ufunc, method), inputs, kwargs)


def array_function(
    function: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if any(map(_is_foreign, types)):
        return NotImplemented
    if not _has_ndarray_subclass(types) and _has_adapter(function, args, kwargs):
        return _run_natively_or_in_numpy(FUNCTIONS[function], function, args, kwargs)
    return _run_in_numpy(function, args, kwargs)
