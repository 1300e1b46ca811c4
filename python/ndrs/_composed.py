"""NumPy's everyday functions that are a few calls of ndrs's own, and so fuse and run on a GPU."""

from __future__ import annotations

from . import _native as nd
from ._native import Tensor, asarray

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from ._native import _Array, _Axes, _DType, _Order

__all__ = [
    "append",
    "argwhere",
    "array_equal",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "column_stack",
    "copy",
    "diag",
    "dstack",
    "flatnonzero",
    "fliplr",
    "flipud",
    "hstack",
    "identity",
    "ndim",
    "ravel",
    "shape",
    "size",
    "swapaxes",
    "transpose",
    "tri",
    "vstack",
]


def shape(a: _Array) -> tuple[int, ...]:
    """The length of each axis of `a`, which may also be a number or nested lists."""
    return asarray(a).shape


def ndim(a: _Array) -> int:
    """The number of axes of `a`, which may also be a number or nested lists."""
    return asarray(a).ndim


def size(a: _Array, axis: int | None = None) -> int:
    """The number of elements of `a`, or its length along `axis`."""
    x = asarray(a)
    return x.size if axis is None else x.shape[axis]


def copy(a: _Array, order: _Order = "C") -> Tensor:
    """A new tensor with the values of `a`, in row-major ("C") or column-major ("F") order."""
    return asarray(a).copy(order)


def ravel(a: _Array, order: _Order = "C") -> Tensor:
    """The elements of `a` as a vector. It is a view where the strides allow."""
    return asarray(a).ravel(order)


def transpose(a: _Array, axes: _Axes = None) -> Tensor:
    """A view with the axes in the order `axes`, or by default in reverse order."""
    return asarray(a).T if axes is None else nd.permute_dims(a, axes)


def swapaxes(a: _Array, axis1: int, axis2: int) -> Tensor:
    """A view with two axes exchanged."""
    return asarray(a).swapaxes(axis1, axis2)


def flipud(m: _Array) -> Tensor:
    """A view with the rows, which are axis 0, in reverse order."""
    return nd.flip(m, 0)


def fliplr(m: _Array) -> Tensor:
    """A view with the columns, which are axis 1, in reverse order."""
    return nd.flip(m, 1)


def _at_least_1d(a: _Array) -> Tensor:
    x = asarray(a)
    return x if x.ndim >= 1 else x[None]


def _at_least_2d(a: _Array) -> Tensor:
    x = asarray(a)
    return x if x.ndim >= 2 else x.reshape(1, x.size)


def _at_least_3d(a: _Array) -> Tensor:
    x = asarray(a)
    return x if x.ndim >= 3 else _at_least_2d(x)[..., None]


def atleast_1d(*arrays: _Array) -> Any:
    """A view of each array with at least one axis. Several arrays give a tuple."""
    return _at_least_1d(arrays[0]) if len(arrays) == 1 else tuple(map(_at_least_1d, arrays))


def atleast_2d(*arrays: _Array) -> Any:
    """A view of each array with at least two axes. A vector becomes a row.

    Several arrays give a tuple.
    """
    return _at_least_2d(arrays[0]) if len(arrays) == 1 else tuple(map(_at_least_2d, arrays))


def atleast_3d(*arrays: _Array) -> Any:
    """A view of each array with at least three axes.

    Shape (n,) becomes (1, n, 1), and (m, n) becomes (m, n, 1). Several arrays give a tuple.
    """
    return _at_least_3d(arrays[0]) if len(arrays) == 1 else tuple(map(_at_least_3d, arrays))


def hstack(tup: Iterable[_Array]) -> Tensor:
    """Joins arrays side by side: along axis 1, or end to end if they are vectors."""
    parts = [_at_least_1d(part) for part in tup]
    return nd.concat(parts, 0 if parts and parts[0].ndim == 1 else 1)


def vstack(tup: Iterable[_Array]) -> Tensor:
    """Joins arrays one below another, along axis 0. A vector counts as a row."""
    return nd.concat([_at_least_2d(part) for part in tup])


def dstack(tup: Iterable[_Array]) -> Tensor:
    """Joins arrays along axis 2, as the planes of an image are joined into its channels."""
    return nd.concat([_at_least_3d(part) for part in tup], 2)


def column_stack(tup: Iterable[_Array]) -> Tensor:
    """Joins arrays side by side, along axis 1. A vector counts as a column."""
    parts = map(asarray, tup)
    return nd.concat([part if part.ndim >= 2 else part.reshape(-1, 1) for part in parts], 1)


def append(arr: _Array, values: _Array, axis: int | None = None) -> Tensor:
    """A copy of `arr` with `values` after it along `axis`. By default both are flattened first."""
    return nd.concat((arr, values), axis)


def identity(n: int, dtype: _DType | None = None) -> Tensor:
    """The n × n identity matrix. The default dtype is float64."""
    return nd.eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: _DType | None = None) -> Tensor:
    """An N × M matrix with ones on and below diagonal `k`, and zeros above it.

    It is square unless `M` is given. The default dtype is float64.
    """
    return nd.tril(nd.ones((N, N if M is None else M), dtype), k)


def diag(v: _Array, k: int = 0) -> Tensor:
    """A matrix with the vector `v` on diagonal `k`; or if `v` is a matrix, a view of that diagonal.

    A positive `k` is above the main diagonal. The view is read-only.

    ```pycon
    >>> ndrs.diag([7, 8], 1).tolist()
    [[0, 7, 0], [0, 0, 8], [0, 0, 0]]
    ```
    """
    x = asarray(v)
    if x.ndim == 2:
        return x.diagonal(k)
    if x.ndim != 1:
        raise ValueError(f"diag: shape {x.shape} is neither a vector's nor a matrix's")
    side = x.size + abs(k)
    elements = nd.zeros(side * side, x.dtype, device=x.device)
    start = k if k >= 0 else -k * side
    elements[start : start + x.size * (side + 1) : side + 1] = x
    return elements.reshape(side, side)


def flatnonzero(a: _Array) -> Tensor:
    """The indices, in the flattened tensor, of the elements that are not zero."""
    return asarray(a).ravel().nonzero()[0]


def argwhere(a: _Array) -> Tensor:
    """The indices of the elements that are not zero, with a row for each such element."""
    x = asarray(a)
    if x.ndim == 0:
        return argwhere(x[None])[:, :0]
    return nd.stack(x.nonzero(), 1)


def array_equal(a1: _Array, a2: _Array, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and equal elements. The dtypes may differ.

    A NaN equals nothing, unless `equal_nan=True`.
    """
    x = asarray(a1)
    y = asarray(a2)
    if x.shape != y.shape:
        return False
    is_equal = x == y
    if equal_nan:
        is_equal = is_equal | (nd.isnan(x) & nd.isnan(y))
    return bool(is_equal.all())
