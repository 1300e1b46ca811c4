"""NumPy's dispatch protocols.

A call runs as an ndrs op where there is one with the same meaning. Otherwise NumPy runs it on the
same memory, and its arrays come back as tensors.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _native as nd
from ._native import Tensor

# ndrs's names for the ufuncs that NumPy calls something else.
_RENAMED = {
    "absolute": "abs",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "arctan2": "atan2",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
}
_UFUNCS = {name for name, _ in nd._OPS if hasattr(nd, name)} | {"matmul"}


def _like_adapter(create: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(
        a: Tensor, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Tensor:
        if shape is None:
            shape = a.shape
        if dtype is None:
            dtype = a.dtype
        return create(shape, dtype, device=a.device, order="F" if order == "F" else "C")

    return adapter


def _sum_adapter(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
        return reduce(a, axis, dtype=dtype, keepdims=keepdims)

    return adapter


def _reduction_adapter(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        return reduce(a, axis, keepdims=keepdims)

    return adapter


def _variance_adapter(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        return reduce(a, axis, ddof=ddof, keepdims=keepdims)

    return adapter


def _sort_adapter(sort: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(a: Tensor, axis: int | None = -1) -> Tensor:
        return sort(a.ravel()) if axis is None else sort(a, axis)

    return adapter


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    if axis is None:
        return nd.take_along_axis(arr.ravel(), indices, 0)
    return nd.take_along_axis(arr, indices, axis)


# The NumPy functions that ndrs runs itself. Each adapter has only those of NumPy's parameters that
# ndrs supports, under NumPy's names, so a call that does not fit its signature is left to NumPy.
_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: _sum_adapter(nd.sum),
    np.prod: _sum_adapter(nd.prod),
    np.mean: _sum_adapter(nd.mean),
    np.min: _reduction_adapter(nd.min),
    np.max: _reduction_adapter(nd.max),
    np.all: _reduction_adapter(nd.all),
    np.any: _reduction_adapter(nd.any),
    np.argmin: _reduction_adapter(nd.argmin),
    np.argmax: _reduction_adapter(nd.argmax),
    np.count_nonzero: _reduction_adapter(nd.count_nonzero),
    np.amin: _reduction_adapter(nd.min),
    np.amax: _reduction_adapter(nd.max),
    np.var: _variance_adapter(nd.var),
    np.std: _variance_adapter(nd.std),
    np.sort: _sort_adapter(nd.sort),
    np.argsort: _sort_adapter(nd.argsort),
    np.empty_like: _like_adapter(nd.empty),
    np.zeros_like: _like_adapter(nd.zeros),
    np.ones_like: _like_adapter(nd.ones),
    np.cumsum: lambda a, axis=None, dtype=None: nd.cumsum(a, axis, dtype=dtype),
    np.cumprod: lambda a, axis=None, dtype=None: nd.cumprod(a, axis, dtype=dtype),
    np.concatenate: lambda arrays, axis=0: nd.concat(arrays, axis),
    np.stack: lambda arrays, axis=0: nd.stack(arrays, axis),
    np.where: lambda condition, x, y: nd.where(condition, x, y),
    np.clip: lambda a, a_min, a_max: nd.clip(a, a_min, a_max),
    np.round: lambda a: nd.round(a),
    np.take: lambda a, indices, axis=None: nd.take(a, indices, axis),
    np.take_along_axis: _take_along_axis,
    np.nonzero: lambda a: a.nonzero(),
    np.reshape: lambda a, shape: a.reshape(shape),
    np.ravel: lambda a: a.ravel(),
    np.copy: lambda a: a.copy(),
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.swapaxes: lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
    np.moveaxis: lambda a, source, destination: nd.moveaxis(a, source, destination),
    np.squeeze: lambda a, axis=None: a.squeeze(axis),
    np.expand_dims: lambda a, axis: nd.expand_dims(a, axis),
    np.broadcast_to: lambda array, shape: nd.broadcast_to(array, shape),
    np.flip: lambda m, axis=None: nd.flip(m, axis),
    np.repeat: lambda a, repeats, axis=None: nd.repeat(a, repeats, axis),
    np.tile: lambda A, reps: nd.tile(A, reps),
    np.tensordot: lambda a, b, axes=2: nd.tensordot(a, b, axes),
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
}
_SIGNATURES = {function: inspect.signature(adapter) for function, adapter in _FUNCTIONS.items()}


def _map_nested(convert: Callable[[Any], Any], value: Any) -> Any:
    """Converts a value, or what nested tuples and lists hold."""
    if not isinstance(value, tuple | list):
        return convert(value)
    items = [_map_nested(convert, item) for item in value]
    if hasattr(value, "_make"):  # A named tuple, such as `numpy.linalg.svd` returns.
        return value._make(items)
    return tuple(items) if isinstance(value, tuple) else items


def _to_numpy(value: Any) -> Any:
    if isinstance(value, nd.dtype):
        return value.dtype
    return value.numpy() if isinstance(value, Tensor) else value


def _from_numpy(value: Any) -> Any:
    # Strings, dates and subclasses such as masked arrays stay as they are.
    if type(value) is np.ndarray or isinstance(value, np.generic):
        with contextlib.suppress(TypeError):
            tensor = nd.asarray(value)
            return tensor[()] if isinstance(value, np.generic) else tensor
    return value


def _run_in_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    args = _map_nested(_to_numpy, args)
    kwargs = {key: _map_nested(_to_numpy, value) for key, value in kwargs.items()}
    return _map_nested(_from_numpy, function(*args, **kwargs))


def _has_foreign_dispatch(types: Iterable[type]) -> bool:
    """Whether one of the types handles NumPy's calls itself, as a Dask array does."""
    known = (Tensor, np.ndarray, np.generic)
    return any(not issubclass(kind, known) and hasattr(kind, "__array_ufunc__") for kind in types)


def _has_ndarray_subclass(types: Iterable[type]) -> bool:
    """Whether one of the types, such as a masked array, means more than its elements."""
    return any(issubclass(kind, np.ndarray) and kind is not np.ndarray for kind in types)


def _has_adapter(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether ndrs has this function, with every argument of this call."""
    if function not in _SIGNATURES:
        return False
    try:
        _SIGNATURES[function].bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> Any:
    kwargs = kwargs or {}
    outs = kwargs.get("out", ())
    types = [type(value) for value in (*inputs, *outs)]
    if _has_foreign_dispatch(types):
        return NotImplemented
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    # Another library's ufunc may share a name, and not a meaning.
    is_ours = name in _UFUNCS and getattr(np, ufunc.__name__, None) is ufunc
    is_plain_call = method == "__call__" and kwargs.keys() <= {"out"}
    if is_ours and is_plain_call and not _has_ndarray_subclass(types):
        out = nd.asarray(outs[0], copy=False) if outs else None
        result = getattr(nd, name)(*inputs, out=out)
    else:
        result = _run_in_numpy(getattr(ufunc, method), inputs, kwargs)
    return outs[0] if len(outs) == 1 else result


def array_function(
    function: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if _has_foreign_dispatch(types):
        return NotImplemented
    if not _has_ndarray_subclass(types) and _has_adapter(function, args, kwargs):
        return _FUNCTIONS[function](*args, **kwargs)
    result = _run_in_numpy(function, args, kwargs)
    return result if kwargs.get("out") is None else kwargs["out"]
