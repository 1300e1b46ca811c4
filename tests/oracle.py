"""The documented rules for values, worked out with NumPy and exact arithmetic alone."""

import functools

import ml_dtypes
import numpy as np

from .support import BF16, BOOL, E4M3, F16, F32, F64, FLOATS, FP8, INTS, NARROW


@functools.cache
def ladder(dtype):
    """Each non-negative finite value of a narrow float, in order, and the one past the last."""
    every = np.arange(2 ** (8 * dtype.itemsize - 1)).astype(f"u{dtype.itemsize}").view(dtype)
    finite = every.astype(F64)[np.isfinite(every.astype(F64))]
    return np.append(finite, 2 * finite[-1] - finite[-2])


def to_odd_float64(integers):
    """Each integer, or if float64 lacks it, a neighbour that every narrower float rounds alike.

    The low 11 bits of a large one are replaced by a 1 above them if any of them was set.
    """
    size = np.abs(integers).astype(np.uint64)
    sticky = (size | np.where(size & 0x7FF, np.uint64(0x800), np.uint64(0))) & ~np.uint64(0x7FF)
    return np.copysign(np.where(size >> 53, sticky, size).astype(F64), integers)


def saturated(floats, dtype):
    info = np.iinfo(dtype)
    # Both limits are 0 or powers of two, so float64 holds them.
    is_high = floats >= float(info.max + 1)
    is_low = floats <= float(info.min)
    inside = np.where(is_high | is_low | np.isnan(floats), 0, floats).astype(dtype)
    return np.where(is_high, dtype.type(info.max), np.where(is_low, dtype.type(info.min), inside))


def cast(array, dtype, saturate=None):
    """Rounds once to nearest even, by searching the target's values. Integers saturate floats."""
    array = np.asarray(array)
    if dtype in INTS and array.dtype in FLOATS:
        return saturated(array.astype(F64), np.dtype(dtype))
    if dtype not in FLOATS:
        return array.astype(dtype)
    is_rounded_twice = array.dtype in INTS and array.itemsize == 8 and dtype != F64
    exact = to_odd_float64(array) if is_rounded_twice else array.astype(F64)
    if saturate or (saturate is None and dtype == E4M3):
        top = float(ml_dtypes.finfo(dtype).max)
        exact = np.clip(exact, -top, top)
    if dtype not in NARROW:
        return np.asarray(exact).astype(dtype)
    rungs = ladder(dtype)
    above = np.clip(np.searchsorted(rungs, np.abs(exact)), 1, len(rungs) - 1)
    middle = (rungs[above - 1] + rungs[above]) / 2
    up = (np.abs(exact) > middle) | (np.abs(exact) == middle) & (above % 2 == 0)
    rung = above - 1 + up
    size = np.where(rung == len(rungs) - 1, np.inf, rungs[rung])
    rounded = np.where(np.isnan(exact), np.nan, np.copysign(size, exact))
    return np.asarray(rounded).astype(F32).astype(dtype)


def promote(*operands):
    """NumPy's promotion, with bfloat16 as float16, and fp8 as float32 beside another dtype."""
    dtypes = {
        x.dtype if hasattr(x, "shape") and not isinstance(x, np.dtype) else x
        for x in operands
        if not is_weak(x)
    }
    weak = [x for x in operands if is_weak(x)]
    if len(dtypes) == 1 and dtypes <= set(FP8) and not any(isinstance(x, complex) for x in weak):
        return dtypes.pop()
    if dtypes & set(FP8) or dtypes >= {F16, BF16}:
        dtypes = dtypes - set(NARROW) | {F32}
    result = np.result_type(*(F16 if dtype == BF16 else dtype for dtype in dtypes), *weak)
    return BF16 if result == F16 and BF16 in dtypes else result


def is_weak(x):
    return type(x) in (bool, int, float, complex)


KEEP_FP8 = {"abs", "maximum", "minimum", "where", "positive", "real", "imag", "conj"}
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}


def floor_divide(a, b):
    # The Array API standard differs from NumPy where an operand is infinite.
    result = np.floor_divide(a, b)
    return np.where(np.isinf(a) | np.isinf(b), a / b, result) if result.dtype in FLOATS else result


def extreme(better):
    # On a tie, such as 0 with -0, the first operand wins.
    return lambda a, b: np.where(better(b, a) | (b != b), b, a)


SPECIAL = {
    "floor_divide": floor_divide,
    "maximum": extreme(np.greater),
    "minimum": extreme(np.less),
    "round": lambda x: x if x.dtype == BOOL else np.round(x),
    "positive": lambda x: x,
    "conj": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: np.sign(x) + x.dtype.type(0),
}


def elementwise(name, *operands):
    """What an op must give. It raises as NumPy does for dtypes that the op does not take."""
    if name == "where":
        dtype = promote(*operands[1:])
        return np.where(cast(operands[0], BOOL), *(operand(x, dtype) for x in operands[1:]))
    if name.startswith("logical"):
        return getattr(np, name)(*(cast(x, BOOL) for x in operands))
    if name in COMPARISONS and all(not is_weak(x) and x.dtype in INTS for x in operands):
        # They are exact, though int64 and uint64 promote to float64.
        return np.asarray(getattr(np, name)(*operands))
    dtype = promote(*operands)
    if name == "complex":
        part = promote(dtype, F32)
        parts = np.stack(np.broadcast_arrays(*(cast(x, part) for x in operands)), -1)
        return np.ascontiguousarray(parts).view(np.result_type(part, 1j))[..., 0]
    if name in ("copysign", "nextafter") and dtype not in FLOATS:
        dtype = np.result_type(dtype, F16)
    if name == "nextafter" and dtype in (F16, BF16):
        start = cast(operands[0], dtype)
        toward = cast(operands[1], F32)
        tied = start.astype(F32) == toward
        end = np.where(toward > start.astype(F32), np.inf, -np.inf)
        stepped = np.nextafter(start, end.astype(dtype))
        return np.where(tied | np.isnan(toward), cast(toward, dtype), stepped)
    if dtype in FP8 and name not in KEEP_FP8:
        dtype = F32
    function = SPECIAL.get(name) or getattr(np, name)
    if dtype in NARROW:
        if name in COMPARISONS:
            operands = [
                cast(x, dtype) if is_weak(x) and np.isfinite(cast(x, dtype)) else x
                for x in operands
            ]
        result = np.asarray(function(*(cast(x, F32) for x in operands)))
        return result if result.dtype == BOOL else cast(result, dtype)
    if dtype in FLOATS or name in SPECIAL:
        operands = [operand(x, dtype) for x in operands]
    return np.asarray(function(*operands))


def operand(x, dtype):
    return np.array(x, dtype) if is_weak(x) and dtype in INTS else cast(x, dtype)
