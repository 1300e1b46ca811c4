"""Calls of NumPy's functions, ufuncs and ufunc methods, to make on arrays and on tensors."""

import inspect
import warnings

import ndrs
import numpy as np
from numpy.testing import overrides

MODULES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft, "np.emath": np.emath}
# These write files, give memory with any contents, or take dtypes or dates.
LEFT_OUT = {"save", "savez", "savez_compressed", "savetxt", "empty_like", "astype", "is_busday"}

# The names in these are those of `operands`.
ARGUMENTS = [
    *["m", "v", "s", "z", "e", "m, m", "v, v", "m, v", "s, s", "v, s", "m, 0", "m, 1", "m, -2"],
    *[
        "v, 2",
        "2, v",
        "v, 0.5",
        "z, 0",
        "e, 0",
        "m, i",
        "v, i",
        "m, None",
        "m, (1, 0)",
        "m, [1, 2]",
    ],
    *["[m, m]", "(v, a)", "[s, s]", "m, 0, 1", "m, 1, None", "m, m, m", "b, m, 1", "v, i, v"],
    *["v, -1, 300", "m, b", "m, []"],
]
KEYWORDS = {
    "axis": ["0", "None", "(0, -1)", "()"],
    "keepdims": ["True", "1"],
    "dtype": ["'float32'", "'int8'", "bool", "'complex64'", "np.longdouble", "object"],
    "out": ["None", "o", "v", "a"],
    "where": ["b"],
    "initial": ["1"],
    "ddof": ["1"],
    "correction": ["1"],
    "decimals": ["-1", "1"],
    "order": ["'F'", "'K'"],
    "casting": ["'unsafe'"],
    "kind": ["'stable'"],
    "shape": ["(2,)", "3"],
    "axes": ["1", "(1, 0)"],
}
UFUNC_KEYWORDS = {
    "__call__": ["out", "dtype", "casting"],
    "reduce": ["axis", "dtype", "keepdims", "initial", "where"],
    "accumulate": ["axis", "dtype"],
    "reduceat": ["axis"],
    "outer": ["dtype"],
    "at": [],
}


def operands(dtype):
    """Fresh arrays. Their elements differ, so that no result depends on how ties are broken."""
    numbers = np.array([[3, 1, 26], [4, 0, 9], [2, 7, 5]])
    if dtype.kind == "b":
        numbers = numbers % 2
    elif dtype.kind == "c":
        numbers = numbers - 0.5j * numbers.T
    elif dtype.kind != "u":
        numbers = numbers * [1, -1, 1]
    m = numbers.astype(dtype)
    return {
        "m": m,
        "v": m[0].copy(),
        "s": m[2, 0],
        "z": m[2, 2, ...].copy(),
        "e": m[:0],
        "o": np.zeros_like(m),
        "i": np.array([2, 0, 1]),
        "b": np.array([True, False, True]),
    }


def to_tensor(operand):
    tensor = ndrs.asarray(operand, copy=True)
    return tensor[()] if isinstance(operand, np.generic) else tensor


def functions():
    """The name of each function that tensors can override, with its keywords."""
    overridable = overrides.get_overridable_numpy_array_functions()
    for prefix, module in MODULES.items():
        for name in sorted(module.__all__):
            function = getattr(module, name)
            if isinstance(function, np.ufunc):
                for method, keywords in UFUNC_KEYWORDS.items():
                    yield f"{prefix}.{name}.{method}".removesuffix(".__call__"), keywords
            elif callable(function) and function in overridable and name not in LEFT_OUT:
                try:
                    parameters = inspect.signature(function).parameters
                except ValueError:  # Before NumPy 2.4, functions written in C have no signature.
                    continue
                # A function that takes `like` is overridden by that argument alone.
                if "like" not in parameters:
                    yield f"{prefix}.{name}", [name for name in parameters if name in KEYWORDS]


def calls(name, keywords, arguments):
    """The source of a plain call, and then of that call with each value of each keyword."""
    yield f"{name}({arguments})"
    for keyword in keywords:
        for value in KEYWORDS[keyword]:
            yield f"{name}({arguments}, {keyword}={value})"


def evaluate(call, dtype, convert):
    """A call's result and its operands afterwards. `a` is always one of NumPy's arrays."""
    arrays = operands(dtype)
    names = {name: convert(array) for name, array in arrays.items()}
    names["a"] = arrays["v"].copy()
    with warnings.catch_warnings(action="ignore"):
        return [eval(call, {"np": np}, names), list(names.values())]


def assert_matches(got, want):
    """Checks that structure, dtypes and shapes are equal, and values too but for rounding."""
    if isinstance(want, tuple | list):
        assert isinstance(got, tuple | list) and len(got) == len(want)
        for got_item, want_item in zip(got, want, strict=True):
            assert_matches(got_item, want_item)
    elif isinstance(want, np.ndarray | np.generic):
        got = np.asarray(got)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if got.tobytes() == want.tobytes():
            return
        if want.dtype.kind in "fc" or want.dtype.name == "bfloat16":
            tolerance = 0.02 if want.dtype.itemsize == 2 else 1e-5
            wide = got.astype(np.clongdouble if want.dtype.kind == "c" else np.float64)
            assert np.allclose(wide, want.astype(wide.dtype), tolerance, tolerance, equal_nan=True)
        else:
            assert repr(got.tolist()) == repr(want.tolist())
    else:
        assert got == want or repr(got) == repr(want)
