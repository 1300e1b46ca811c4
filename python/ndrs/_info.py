"""The Array API standard's inspection namespace."""

from __future__ import annotations

from . import _native
from ._native import dtype

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_STANDARD = ["bool", *_INTEGERS, "float32", "float64", "complex64", "complex128"]


class Info:
    """What this namespace can do, and its devices and dtypes."""

    def capabilities(self) -> dict[str, bool | int]:
        """Which of the standard's optional features ndrs has."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """Where a tensor is made unless a device is given."""
        return "cpu"

    def default_dtypes(self, *, device: str | None = None) -> dict[str, dtype]:
        """The dtypes that Python's numbers become. They are the same on every device."""
        return {
            "real floating": _native.float64,
            "complex floating": _native.complex128,
            "integral": _native.int64,
            "indexing": _native.int64,
        }

    def devices(self) -> tuple[str, ...]:
        """The CPU, and each GPU that can be used."""
        count = _native.cuda.device_count() if _native.cuda.is_available() else 0
        return ("cpu", *(f"cuda:{n}" for n in range(count)))

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, dtype]:
        """The standard's dtypes by name, or those of a kind."""
        return {
            name: dtype(name)
            for name in _STANDARD
            if kind is None or _native.isdtype(dtype(name), kind)
        }


def __array_namespace_info__() -> Info:
    """What this namespace can do, and its devices and dtypes."""
    return Info()
