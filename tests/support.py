"""Random arrays, moving them into ndrs, and comparing what comes back."""

import contextlib
import subprocess
import sys
import textwrap

import ml_dtypes
import ndrs
import numpy as np
import pytest

INTS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
BOOL, F16, F32, F64 = map(np.dtype, ["bool", "float16", "float32", "float64"])
BF16, E4M3, E5M2 = (
    np.dtype(getattr(ml_dtypes, name)) for name in ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
)
FP8 = [E4M3, E5M2]
NARROW = [*FP8, F16, BF16]
FLOATS = [*NARROW, F32, F64]
REALS = [BOOL, *INTS, *FLOATS]
COMPLEX = [np.dtype("complex64"), np.dtype("complex128")]
C64, C128 = COMPLEX
DTYPES = [*REALS, *COMPLEX]
# Those that NumPy has without ml_dtypes.
NUMPY_DTYPES = [BOOL, *INTS, F16, F32, F64, *COMPLEX]
# It is only float64 on Windows and on Apple silicon.
HAS_WIDE_LONGDOUBLE = np.finfo(np.longdouble).nmant > np.finfo(F64).nmant


def pick(rng, options):
    return options[rng.integers(len(options))]


def values(rng, shape, dtype, special=True):
    """Ordinary values, mixed with the extremes and special values of the dtype."""
    size = int(np.prod(shape))
    if dtype == BOOL:
        return rng.integers(0, 2, shape).astype(bool)
    if dtype in COMPLEX:
        return values(rng, (size, 2), np.finfo(dtype).dtype, special).view(dtype).reshape(shape)
    if dtype in INTS:
        info = np.iinfo(dtype)
        plain = rng.integers(max(info.min, -9), 10, size, dtype=dtype)
        edges = np.array([info.min, info.max, info.max - 1, 0], dtype)
        odd = np.concatenate([edges, rng.integers(info.min, info.max, 8, dtype=dtype)])
    else:
        info = ml_dtypes.finfo(dtype)
        plain = (rng.standard_normal(size) * 4).astype(dtype)
        edges = [0, np.inf, np.nan, float(info.max), float(info.smallest_subnormal), 0.5, 1, 2.5]
        odd = np.array(edges + [-edge for edge in edges]).astype(dtype)
    if special:
        where = rng.random(size) < 0.2
        plain[where] = odd[rng.integers(len(odd), size=where.sum())]
    return plain.reshape(shape)


def random_shape(rng, most=6000):
    """Shapes around the vector widths, the run length and the tile sizes."""
    while True:
        extents = [0, *[1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 33, 64, 65, 127, 130, 257, 2049] * 3]
        shape = tuple(pick(rng, extents) for _ in range(rng.integers(0, 5)))
        if np.prod([max(extent, 1) for extent in shape]) <= most:
            return shape


def scatter(rng, array):
    """The same values in a random layout: permuted, stepped, reversed, offset or misaligned."""
    if rng.random() < 0.3:
        return array
    order = rng.permutation(array.ndim) if rng.random() < 0.6 else np.arange(array.ndim)
    steps = [pick(rng, [1, 1, 1, 1, -1, 2, -2, 3]) for _ in order]
    room = [
        array.shape[axis] * abs(step) + rng.integers(2)
        for axis, step in zip(order, steps, strict=False)
    ]
    raw = np.zeros(int(np.prod(room)) * array.itemsize + 8, np.uint8)
    offset = pick(rng, [0, 0, 1, 8])
    base = raw[offset : offset + len(raw) - 8].view(array.dtype).reshape(room)
    view = base[(*(slice(None, None, step) for step in steps), ...)]
    view = view[(*(slice(array.shape[axis]) for axis in order), ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def shrink(rng, shape):
    """A shape that broadcasts to `shape`."""
    if rng.random() < 0.5:
        return shape
    kept = shape[rng.integers(len(shape) + 1) :]
    return tuple(1 if rng.random() < 0.3 else extent for extent in kept)


def put(array, device="cpu"):
    """A tensor on `device` with the array's values and strides, in memory of its own."""
    array = np.asarray(array)
    if array.size == 0:
        return ndrs.asarray(array, device=device, copy=True)
    low, high = np.lib.array_utils.byte_bounds(array)
    before = array.ctypes.data - low
    skew = low % 16
    raw = np.zeros(-(-(skew + high - low) // 16) * 16 + 16, np.uint8)
    np.ndarray(array.shape, array.dtype, raw, skew + before, array.strides)[...] = array
    whole = ndrs.asarray(raw, device=device, copy=True).view(array.dtype)
    return ndrs.as_strided(whole, array.shape, array.strides, offset=skew + before)


def get(tensor):
    assert isinstance(tensor, ndrs.Tensor)
    return tensor.to("cpu").numpy()


def same(got, want, note="", zeros=True):
    """Equal dtype, shape and bits. Any NaN equals any other, and so do 0 and -0 unless `zeros`."""
    got = get(got)
    want = np.asarray(get(want) if isinstance(want, ndrs.Tensor) else want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), note
    if got.dtype in COMPLEX:
        got = np.stack([got.real, got.imag])
        want = np.stack([want.real, want.imag])
    if got.dtype in FLOATS:
        got = got.astype(F64)
        want = want.astype(F64)
        signs = (np.signbit(got) == np.signbit(want)) | (not zeros)
        right = (got == want) & signs | np.isnan(got) & np.isnan(want)
    else:
        right = got == want
    assert right.all(), (
        f"{note}: {got[~right][:5]} != {want[~right][:5]} at {np.argwhere(~right)[:5]}"
    )


def needs_wider_than(dtype):
    """Skips a test whose reference is in `longdouble`, where that is no wider than `dtype`."""
    if dtype in (F64, C128) and not HAS_WIDE_LONGDOUBLE:
        pytest.skip("needs a longdouble that is wider than float64")


def ulps(got, exact):
    """The error of `got` in units of its last place, against values of a higher precision."""
    got = get(got)
    needs_wider_than(got.dtype)
    info = ml_dtypes.finfo(got.dtype)
    exact = np.asarray(exact, np.longdouble)
    wide = got.astype(F64).astype(np.longdouble)
    exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
    error = np.abs(wide - exact) / np.ldexp(np.longdouble(1), exponent - info.nmant)
    agree = (wide == exact.astype(F64).astype(got.dtype).astype(F64)) & ~np.isfinite(wide)
    error = np.where(agree | np.isnan(wide) & np.isnan(exact), 0, error)
    return np.where(np.isnan(error), np.inf, error)


@contextlib.contextmanager
def no_forced_switches():
    """Inside this, a thread keeps the GIL until it blocks or an op releases it."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def run_python(code, env=None, timeout=120):
    """Runs code in a fresh interpreter, and returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


# An expression for a process's peak resident memory. `ru_maxrss` would include its parent's.
PEAK_MEGABYTES = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1000"
