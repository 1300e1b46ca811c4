"""Chooses the dtypes in which a GGUF file stores the numbers of its metadata."""

from __future__ import annotations

from typing import Any

import numpy as np

# llama.cpp checks the type of each key that it reads. Its counts are uint32, its lists of integers
# int32, and its other numbers float32, so Python's numbers take those where they fit.
_FOR_AN_INTEGER = [np.uint32, np.int32, np.int64]
_FOR_A_LIST_OF_INTEGERS = [np.int32, np.int64]


def typed_numbers(key: str, value: Any) -> Any:
    """A number, or a vector of them, as a NumPy array. One that has a dtype keeps it."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise TypeError(
            f"save: metadata maps text to text, or in .gguf to numbers, vectors and lists too, "
            f"but {key!r} is {value!r:.60}"
        )
    first = value[0] if isinstance(value, list | tuple) else value
    if hasattr(first, "dtype"):
        return array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrow = array.astype(np.float32)
        return narrow if np.array_equal(np.isinf(narrow), np.isinf(array)) else array
    if array.dtype.kind == "i":
        for dtype in _FOR_A_LIST_OF_INTEGERS if array.ndim else _FOR_AN_INTEGER:
            if np.array_equal(array.astype(dtype), array):
                return array.astype(dtype)
    return array
