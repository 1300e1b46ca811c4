"""The ufuncs and functions of NumPy that ndrs runs itself, and what runs each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _aliases, _composed
from . import _native as nd
from ._native import Tensor


def _find_ufuncs() -> dict[Callable[..., Any], Callable[..., Tensor]]:
    """ndrs's op for each of NumPy's own ufuncs. Another library's may share only the name."""
    natives = [getattr(nd, name) for name, _ in nd._OPS if hasattr(nd, name)] + [nd.matmul]
    ops: dict[Callable[..., Any], Callable[..., Tensor]] = {}
    for value in vars(np).values():
        if isinstance(value, np.ufunc):
            op = getattr(_aliases, value.__name__, None) or getattr(nd, value.__name__, None)
            if op is not None and op in natives:
                ops[value] = op
    return ops


UFUNCS = _find_ufuncs()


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


def _quantile_adapter(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(
        a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
    ) -> Tensor:
        if type(q) is not float and nd.asarray(q).dtype in (nd.float16, nd.float32):
            raise TypeError("NumPy rounds the position of a quantile to the dtype of q")
        return find(a, q, axis, method=method, keepdims=keepdims)

    return adapter


def _sort_adapter(sort: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def adapter(a: Tensor, axis: int | None = -1) -> Tensor:
        return sort(a.ravel()) if axis is None else sort(a, axis)

    return adapter


def _where(condition: Any, *choices: Any) -> Any:
    if any(choice is None for choice in choices):
        raise TypeError("where: None is not a number")
    return nd.where(condition, *choices)


def _fft_input(name: str, a: Any) -> Any:
    if name.startswith(("irfft", "hfft")) and a.dtype == nd.float16:
        raise TypeError(f"NumPy's {name} of float16 gives float16, and ndrs's gives float32")
    return a


def _fft_adapter(name: str) -> Callable[..., Tensor]:
    transform: Callable[..., Tensor] = getattr(nd.fft, name)

    def adapter(a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Tensor:
        return transform(_fft_input(name, a), n, axis, norm)

    return adapter


def _fftn_adapter(name: str, default_axes: tuple[int, ...] | None) -> Callable[..., Tensor]:
    transform: Callable[..., Tensor] = getattr(nd.fft, name)

    def adapter(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Tensor:
        return transform(_fft_input(name, a), s, axes, norm)

    return adapter


def _fft_adapters() -> dict[Callable[..., Any], Callable[..., Any]]:
    adapters = {name: _fft_adapter(name) for name in ["hfft", "ihfft"]}
    for name in ["fft", "ifft", "rfft", "irfft"]:
        adapters[name] = _fft_adapter(name)
        adapters[f"{name}2"] = _fftn_adapter(f"{name}2", (-2, -1))
        adapters[f"{name}n"] = _fftn_adapter(f"{name}n", None)
    return {getattr(np.fft, name): adapter for name, adapter in adapters.items()}


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    if axis is None:
        return nd.take_along_axis(arr.ravel(), indices, 0)
    return nd.take_along_axis(arr, indices, axis)


def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    a = nd.asarray(a)
    if a.dtype in (nd.bfloat16, nd.float8_e4m3fn, nd.float8_e5m2):
        raise TypeError(f"NumPy's histogram has edges of {a.dtype}, where ndrs's has float32")
    return nd.histogram(a, bins, range, density, weights)


# The NumPy functions that ndrs runs itself. Each adapter has only those of NumPy's parameters that
# ndrs supports, under NumPy's names, so a call that does not fit its signature is left to NumPy.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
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
    np.nansum: _sum_adapter(nd.nansum),
    np.nanprod: _sum_adapter(nd.nanprod),
    np.nanmean: _sum_adapter(nd.nanmean),
    np.nanmin: _reduction_adapter(nd.nanmin),
    np.nanmax: _reduction_adapter(nd.nanmax),
    np.nanargmin: _reduction_adapter(nd.nanargmin),
    np.nanargmax: _reduction_adapter(nd.nanargmax),
    np.median: _reduction_adapter(nd.median),
    np.nanmedian: _reduction_adapter(nd.nanmedian),
    np.nanvar: _variance_adapter(nd.nanvar),
    np.nanstd: _variance_adapter(nd.nanstd),
    np.quantile: _quantile_adapter(nd.quantile),
    np.percentile: _quantile_adapter(nd.percentile),
    np.nanquantile: _quantile_adapter(nd.nanquantile),
    np.nanpercentile: _quantile_adapter(nd.nanpercentile),
    np.nancumsum: lambda a, axis=None, dtype=None: nd.nancumsum(a, axis, dtype=dtype),
    np.nancumprod: lambda a, axis=None, dtype=None: nd.nancumprod(a, axis, dtype=dtype),
    np.sort: _sort_adapter(nd.sort),
    np.argsort: _sort_adapter(nd.argsort),
    np.empty_like: _like_adapter(nd.empty),
    np.zeros_like: _like_adapter(nd.zeros),
    np.ones_like: _like_adapter(nd.ones),
    np.cumsum: lambda a, axis=None, dtype=None: nd.cumsum(a, axis, dtype=dtype),
    np.cumprod: lambda a, axis=None, dtype=None: nd.cumprod(a, axis, dtype=dtype),
    np.concatenate: lambda arrays, axis=0: nd.concat(arrays, axis),
    np.stack: lambda arrays, axis=0: nd.stack(arrays, axis),
    np.hstack: _composed.hstack,
    np.vstack: _composed.vstack,
    np.dstack: _composed.dstack,
    np.column_stack: _composed.column_stack,
    np.append: _composed.append,
    np.where: _where,
    np.clip: lambda a, a_min, a_max: nd.clip(a, a_min, a_max),
    np.round: lambda a: nd.round(a),
    np.isclose: nd.isclose,
    np.allclose: nd.allclose,
    np.array_equal: _composed.array_equal,
    np.take: lambda a, indices, axis=None: nd.take(a, indices, axis),
    np.take_along_axis: _take_along_axis,
    np.nonzero: lambda a: a.nonzero(),
    np.flatnonzero: _composed.flatnonzero,
    np.argwhere: _composed.argwhere,
    np.diag: _composed.diag,
    np.diagonal: nd.diagonal,
    np.trace: lambda a, offset=0, axis1=0, axis2=1: nd.trace(a, offset, axis1, axis2),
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
    np.einsum: lambda *operands, optimize=False: nd.einsum(*operands),
    np.dot: lambda a, b: nd.dot(a, b),
    np.outer: lambda a, b: nd.outer(a, b),
    np.inner: nd.inner,
    np.vdot: nd.vdot,
    np.bincount: nd.bincount,
    np.histogram: _histogram,
    np.interp: nd.interp,
    np.unique: nd.unique,
    np.lib.stride_tricks.sliding_window_view: nd.sliding_window_view,
    **_fft_adapters(),
    np.fft.fftshift: lambda x, axes=None: nd.fft.fftshift(x, axes),
    np.fft.ifftshift: lambda x, axes=None: nd.fft.ifftshift(x, axes),
    # Singular vectors and eigenvectors are left to NumPy, since ndrs's may have other signs.
    np.linalg.cholesky: nd.linalg.cholesky,
    np.linalg.cross: nd.linalg.cross,
    np.linalg.det: nd.linalg.det,
    np.linalg.eigvalsh: nd.linalg.eigvalsh,
    np.linalg.inv: nd.linalg.inv,
    np.linalg.matrix_norm: nd.linalg.matrix_norm,
    np.linalg.matrix_power: nd.linalg.matrix_power,
    np.linalg.norm: nd.linalg.norm,
    np.linalg.outer: nd.linalg.outer,
    np.linalg.slogdet: nd.linalg.slogdet,
    np.linalg.solve: nd.linalg.solve,
    np.linalg.svdvals: nd.linalg.svdvals,
    np.linalg.vector_norm: nd.linalg.vector_norm,
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
}
