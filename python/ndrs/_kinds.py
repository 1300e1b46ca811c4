"""NumPy's abstract kinds of dtype, such as `floating`, and `issubdtype`."""

from __future__ import annotations

import sys

from . import _native as nd

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._native import _DType

__all__ = [
    "complexfloating",
    "floating",
    "generic",
    "inexact",
    "integer",
    "issubdtype",
    "number",
    "signedinteger",
    "unsignedinteger",
]


class _Kind(type):
    """The class of the kinds. A kind's instances are ndrs's and NumPy's scalars of that kind."""

    def __instancecheck__(cls, value: object) -> bool:
        if isinstance(value, nd.Tensor):
            return value.dtype.__instancecheck__(value) and issubdtype(value.dtype, cls)
        numpy = sys.modules.get("numpy")
        return numpy is not None and isinstance(value, getattr(numpy, cls.__name__))


class generic(metaclass=_Kind):
    """The kind of every dtype, for `issubdtype` and `isinstance`."""


class number(generic):
    """The kind of the integer, floating-point and complex dtypes. It leaves out bool."""


class integer(number):
    """The kind of the signed and the unsigned integer dtypes."""


class signedinteger(integer):
    """The kind of int8, int16, int32 and int64."""


class unsignedinteger(integer):
    """The kind of uint8, uint16, uint32 and uint64."""


class inexact(number):
    """The kind of the floating-point and the complex dtypes."""


class floating(inexact):
    """The kind of the real floating-point dtypes, which include bfloat16 and fp8."""


class complexfloating(inexact):
    """The kind of complex64 and complex128."""


_KIND_OF_LETTER = {"i": signedinteger, "u": unsignedinteger, "f": floating, "c": complexfloating}


def _to_kind_or_dtype(value: Any) -> _Kind | nd.dtype:
    if isinstance(value, (nd.dtype, _Kind)):
        return value
    if isinstance(value, type) and value.__module__ == "numpy":
        same_name = globals().get(value.__name__)
        if isinstance(same_name, _Kind):
            return same_name
    return nd.dtype(value)


def issubdtype(arg1: _DType | _Kind, arg2: _DType | _Kind) -> bool:
    """Whether the dtype `arg1` is of the kind `arg2`, or equals it if that is a dtype too.

    A kind is one such as `ndrs.floating`, or NumPy's of the same name.

    ```pycon
    >>> ndrs.issubdtype(ndrs.bfloat16, ndrs.floating), ndrs.issubdtype(ndrs.bool, ndrs.number)
    (True, False)
    ```
    """
    inner = _to_kind_or_dtype(arg1)
    outer = _to_kind_or_dtype(arg2)
    if isinstance(outer, nd.dtype):
        return isinstance(inner, nd.dtype) and inner == outer
    if isinstance(inner, nd.dtype):
        inner = _KIND_OF_LETTER.get(inner.kind, generic)
    return outer in inner.__mro__
