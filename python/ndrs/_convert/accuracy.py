"""Measures how far a conversion moves a tensor's values."""

from __future__ import annotations

import math

from .._errors import ConvertError
from .._fusion import fuse
from .._native import (
    QuantizedTensor,
    Tensor,
    can_cast,
    float32,
    float64,
    isfinite,
    result_type,
    square,
    where,
)
from .._native import dtype as DType

# Below this sum of squares, those of the errors may have underflowed in float32.
_LEAST_RELIABLE_SUM = 1e-12


@fuse
def _sums_of_squares(exact: Tensor, converted: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """Those of the errors and of the exact values, computed in `dtype`."""
    exact = exact.astype(dtype, copy=False)
    error = converted.astype(dtype, copy=False) - exact
    return square(error).sum(), square(exact).sum()


class ErrorMeter:
    """The relative RMS error of a tensor's finite values, gathered a piece at a time."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._error_norm = 0.0
        self._value_norm = 0.0

    def add(self, exact: Tensor, converted: Tensor | QuantizedTensor) -> None:
        """Counts a piece, and refuses it if a finite value has become infinite."""
        if isinstance(converted, QuantizedTensor):
            converted = converted.dequantize()
        elif can_cast(exact, converted.dtype):
            return
        errors, values = map(float, _sums_of_squares(exact, converted, result_type(exact, float32)))
        scale = 1.0
        if not math.isfinite(errors + values) or values < _LEAST_RELIABLE_SUM:
            # Either some value is not finite or a square has left the range. Leave out the first
            # kind, and scale the rest to at most 1.
            finite = isfinite(exact)
            exact = where(finite, exact, 0).astype(float64)
            converted = where(finite, converted, 0).astype(float64)
            scale = float(abs(exact).max()) or 1.0
            if not isfinite(converted).all():
                raise ConvertError(
                    f"{self._name} holds {scale:.4g}, which would become infinite; use a wider "
                    "dtype or `exclude` it"
                )
            errors, values = map(float, _sums_of_squares(exact / scale, converted / scale, float64))
        self._error_norm = math.hypot(self._error_norm, math.sqrt(errors) * scale)
        self._value_norm = math.hypot(self._value_norm, math.sqrt(values) * scale)

    def relative_error(self) -> float:
        return self._error_norm / self._value_norm if self._error_norm else 0.0
