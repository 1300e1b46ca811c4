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

_RENAMED = {
    "absolute": "abs",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "arctan2": "atan2",
} | {f"arc{name}{h}": f"a{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")}
_UFUNCS = {name for name, _ in nd._OPS if hasattr(nd, name)} | {"matmul"}


def _like(make: Callable[..., Tensor]) -> Callable[..., Any]:
    def like(
        a: Tensor, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Tensor:
        shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
        return make(shape, dtype, device=a.device, order="F" if order == "F" else "C")

    return like


def _typed(reduce: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: reduce(
        a, axis, dtype=dtype, keepdims=keepdims
    )


def _untyped(reduce: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: reduce(a, axis, keepdims=keepdims)


def _spread(reduce: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda a, axis=None, *, ddof=0, keepdims=False: reduce(
        a, axis, ddof=ddof, keepdims=keepdims
    )


def _flat(sort: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda a, axis=-1: sort(a.ravel()) if axis is None else sort(a, axis)


# Each takes those of NumPy's parameters that ndrs has, under NumPy's names.
_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np, name): _typed(getattr(nd, name)) for name in ("sum", "prod", "mean")},
    **{
        getattr(np, name): _untyped(getattr(nd, name))
        for name in ("min", "max", "all", "any", "argmin", "argmax", "count_nonzero")
    },
    **{
        getattr(np, f"{name}_like"): _like(getattr(nd, name)) for name in ("empty", "zeros", "ones")
    },
    np.amin: _untyped(nd.min),
    np.amax: _untyped(nd.max),
    np.var: _spread(nd.var),
    np.std: _spread(nd.std),
    np.sort: _flat(nd.sort),
    np.argsort: _flat(nd.argsort),
    np.cumsum: lambda a, axis=None, dtype=None: nd.cumsum(a, axis, dtype=dtype),
    np.cumprod: lambda a, axis=None, dtype=None: nd.cumprod(a, axis, dtype=dtype),
    np.concatenate: lambda arrays, axis=0: nd.concat(arrays, axis),
    np.stack: lambda arrays, axis=0: nd.stack(arrays, axis),
    np.where: lambda condition, x, y: nd.where(condition, x, y),
    np.clip: lambda a, a_min, a_max: nd.clip(a, a_min, a_max),
    np.round: lambda a: nd.round(a),
    np.take: lambda a, indices, axis=None: nd.take(a, indices, axis),
    np.take_along_axis: lambda arr, indices, axis=-1: nd.take_along_axis(
        arr.ravel() if axis is None else arr, indices, axis or 0
    ),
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
_SIGNATURES = {function: inspect.signature(own) for function, own in _FUNCTIONS.items()}


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    """Converts a value, or what nested tuples and lists hold."""
    if not isinstance(value, tuple | list):
        return convert(value)
    items = (_each(convert, item) for item in value)
    return getattr(type(value), "_make", tuple if isinstance(value, tuple) else list)(items)


def _to_numpy(value: Any) -> Any:
    if isinstance(value, nd.dtype):
        return value.dtype
    return value.numpy() if isinstance(value, Tensor) else value


def _from_numpy(value: Any) -> Any:
    # Strings, dates and subclasses such as masked arrays stay as they are.
    if type(value) is np.ndarray or isinstance(value, np.generic):
        with contextlib.suppress(TypeError):
            return nd.asarray(value if value.ndim else np.asarray(value))
    return value


def _in_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    options = {key: _each(_to_numpy, value) for key, value in kwargs.items()}
    return _each(_from_numpy, function(*_each(_to_numpy, args), **options))


def _knows(types: Iterable[type]) -> bool:
    """Whether none of the types has a dispatch of its own, as a Dask array does."""
    known = (Tensor, np.ndarray, np.generic)
    return all(issubclass(kind, known) or not hasattr(kind, "__array_ufunc__") for kind in types)


def _are_plain(types: Iterable[type]) -> bool:
    return not any(issubclass(kind, np.ndarray) and kind is not np.ndarray for kind in types)


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> Any:
    kwargs = kwargs or {}
    outs = kwargs.get("out", ())
    types = [type(value) for value in (*inputs, *outs)]
    if not _knows(types):
        return NotImplemented
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    # Another library's ufunc may share a name, and not a meaning.
    is_ours = name in _UFUNCS and getattr(np, ufunc.__name__, None) is ufunc
    if is_ours and method == "__call__" and kwargs.keys() <= {"out"} and _are_plain(types):
        result = getattr(nd, name)(*inputs, out=nd.asarray(outs[0], copy=False) if outs else None)
    else:
        result = _in_numpy(getattr(ufunc, method), inputs, kwargs)
    return outs[0] if len(outs) == 1 else result


def array_function(
    function: Callable[..., Any],
    types: Iterable[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if not _knows(types):
        return NotImplemented
    if function in _FUNCTIONS and _are_plain(types):
        try:
            _SIGNATURES[function].bind(*args, **kwargs)
        except TypeError:
            pass
        else:
            return _FUNCTIONS[function](*args, **kwargs)
    result = _in_numpy(function, args, kwargs)
    return result if kwargs.get("out") is None else kwargs["out"]
