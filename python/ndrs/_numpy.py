"""NumPy's dispatch protocols."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _native
from ._native import Tensor

_RENAMED = {
    "absolute": "abs",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
}


def _to_numpy(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.numpy()
    return tuple(map(_to_numpy, value)) if isinstance(value, tuple) else value


def _from_numpy(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_from_numpy, value))
    return _native.asarray(value) if isinstance(value, np.ndarray | np.generic) else value


def array_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None
) -> Any:
    """Runs a ufunc as the ndrs op of its name, or else in NumPy on the same memory."""
    kwargs = kwargs or {}
    name = _RENAMED.get(ufunc.__name__, ufunc.__name__)
    out = kwargs.get("out", (None,))[0]
    if method == "__call__" and name in dict(_native._OPS) and kwargs.keys() <= {"out"}:
        result = getattr(_native, name)(*inputs, out=None if out is None else _native.asarray(out))
    else:
        options = {key: _to_numpy(value) for key, value in kwargs.items()}
        result = _from_numpy(getattr(ufunc, method)(*_to_numpy(inputs), **options))
    return result if out is None else out
