"""NumPy's everyday names, arguments and attributes give its results with `import ndrs as np`."""

import array
import mmap
import re

import ndrs
import numpy as np
import pytest
from ndrs import _aliases
from ndrs._native import _OPS

from .support import (
    BF16,
    BOOL,
    C128,
    DTYPES,
    F32,
    F64,
    INTS,
    NUMPY_DTYPES,
    pick,
    put,
    random_shape,
    same,
    scatter,
    values,
)

ERRORS = (ValueError, TypeError, IndexError)


def assert_alike(got, want, note):
    if isinstance(want, tuple):
        assert isinstance(got, tuple) and len(got) == len(want), note
        for got_part, wanted_part in zip(got, want, strict=True):
            assert_alike(got_part, wanted_part, note)
    elif isinstance(want, np.ndarray | np.generic):
        same(got, want, note)
    else:
        assert (type(got), got) == (type(want), want), note


def check(source, device="cpu", run=lambda function: function, **arrays):
    """Runs an expression or a statement in both libraries, and says whether NumPy accepted it.

    The results must be alike, and the operands too afterwards. If NumPy raises, ndrs must.
    """
    note = f"{source} of {[(a.shape, a.dtype.name) for a in arrays.values()]}"
    tensors = {name: put(a, device) for name, a in arrays.items()}
    copies = {name: a.copy() for name, a in arrays.items()}
    try:
        code = compile(source, "<source>", "eval")
    except SyntaxError:
        code = compile(source, "<source>", "exec")
    in_ndrs = run(lambda: eval(code, {"np": ndrs, **tensors}))
    try:
        want = eval(code, {"np": np, **copies})
    except ERRORS:
        with pytest.raises(ERRORS):
            in_ndrs()
        return False
    assert_alike(in_ndrs(), want, note)
    for name in arrays:
        same(tensors[name], copies[name], note)
    return True


def small_array(rng, dtype, special=True):
    shape = tuple(
        pick(rng, [0, *[1, 2, 3, 4, 5] * 3]) for _ in range(pick(rng, [0, 1, 1, 2, 2, 3, 4]))
    )
    return scatter(rng, values(rng, shape, dtype, special))


# `x` and `y` have one shape and dtype, and `k` is a small integer.
MOVES = """
np.array(x); np.array(x, ndmin=3); np.array(x, order='F'); np.array([x, y]); np.ascontiguousarray(x)
np.shape(x); np.ndim(x); np.size(x); np.size(x, k); np.copy(x); np.ravel(x); np.ravel(x, 'F')
x.flatten('F'); x.reshape(-1, 2, order='F'); np.reshape(x, (2, -1), order='F')
np.transpose(x); np.transpose(x, (1, -1, 0)); np.swapaxes(x, k, -1); np.flipud(x); np.fliplr(x)
np.atleast_1d(x); np.atleast_2d(x); np.atleast_3d(x); np.atleast_2d(x, y); np.atleast_3d(x, y)
np.hstack([x, y]); np.vstack((x, y)); np.dstack([x, y, x]); np.column_stack([x, y])
np.append(x, y); np.append(x, y, k); np.concatenate([x, y], k)
np.diag(x); np.diag(x, k); np.diagonal(x, k); x.diagonal(k, -1, 0); x.diagonal(axis1=k, axis2=1)
np.flatnonzero(x); np.argwhere(x); np.where(x); np.array_equal(x, y); np.array_equal(x, x)
np.array_equal(x, x, equal_nan=True); np.array_equal(x, x[None]); x.conjugate().shape
np.tile(x, reps=2); np.repeat(x, repeats=2); np.moveaxis(x, source=k, destination=0)
x.flat[k]; x.flat[1::2]; x.flat[::-1]; x.flat[[k, 0]]; x.flat[y.ravel() != 0]; x.flat.copy()
len(x.flat); tuple(x.flat); np.asarray(x.flat)
x.flat[k] = 1; x.flat[::2] = 1; x.flat[::-1] = y; x.flat[[k, 0, 1]] = y.flat[:2]
x.flat = y.flat[:3]
x.flat[y.ravel() != 0] = [1, 0]; x.flat[1:] = y.ravel(); x.put([0, k], 1); x.real = y.real
"""


@pytest.mark.parametrize("source", MOVES.strip().replace("\n", "; ").split("; "))
def test_what_only_moves_elements(source, device, rng):
    accepted = 0
    for _ in range(40):
        dtype = pick(rng, NUMPY_DTYPES)
        x = small_array(rng, dtype)
        y = scatter(rng, values(rng, x.shape, dtype))
        # Lists of arrays, and `__array__`, go through NumPy, which cannot read a GPU's memory.
        is_for_numpy = "array([" in source or "asarray" in source
        with_k = re.sub(r"\bk\b", str(rng.integers(-3, 4)), source)
        run = pick(rng, [ndrs.fuse, lambda function: function])
        accepted += check(with_k, "cpu" if is_for_numpy else device, run, x=x, y=y)
    assert accepted > 0


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_matrices_of_every_dtype(dtype, rng):
    for rows, columns, k in rng.integers([0, 0, -7], 7, (10, 3)).tolist():
        same(ndrs.tri(rows, columns, k, dtype), np.tri(rows, columns, k, dtype))
        same(ndrs.eye(rows, columns, k, dtype), np.eye(rows, columns, k, dtype))
        same(ndrs.identity(rows, dtype), np.identity(rows, dtype))
        vector = values(rng, (rows,), dtype)
        same(ndrs.diag(put(vector), k), np.diag(vector, k))
    same(ndrs.tri(3), np.tri(3))


def test_a_diagonal_is_a_read_only_view_at_any_offset():
    x = ndrs.zeros((2, 3))
    diagonal = x.diagonal()
    x += 1
    assert diagonal.tolist() == [1, 1] and not diagonal.writable
    assert x.diagonal(2**70).shape == x.diagonal(-(2**70)).shape == (0,)
    assert ndrs.broadcast_to(ndrs.arange(3), (3, 3)).diagonal().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda: ndrs.diag([1], 2**31),
        lambda: ndrs.diag([1], 2**70),
        lambda: ndrs.tri(2**31),
        lambda: ndrs.identity(2**40),
        lambda: ndrs.array(1, ndmin=2**40),
    ],
)
def test_huge_sizes_are_refused(call):
    with pytest.raises((MemoryError, ValueError)):
        call()


@pytest.mark.parametrize(
    "source",
    [
        "np.trace(x)",
        "x.trace(-1, -1, 0)",
        "np.trace(x, 1, dtype='float32')",
        "np.sort(x, axis=None)",
        "np.argsort(x, None, kind='stable')",
        "x.sort()",
        "x.sort(0, kind='mergesort')",
        "x.sort(kind='bogosort') if x.ndim else 0",
        "np.sort(x, None).searchsorted(3, side='right')",
        "np.clip(x, a_min=1, a_max=3)",
        "np.clip(x, a_min=None, a_max=3)",
        "np.round(x / 7, 2)",
        "np.around(x * 7.0, decimals=-1)",
    ],
)
def test_sums_sorts_and_rounding(source, device, rng):
    accepted = 0
    for _ in range(40):
        dtype = pick(rng, [np.dtype("uint8"), np.dtype("int32"), F32, F64])
        # Whole numbers add up exactly in any order.
        x = small_array(rng, np.dtype("uint8"), special=False).astype(dtype)
        # NumPy sorts an array with no axes as a vector.
        if x.ndim > 0:
            accepted += check(source, device, x=scatter(rng, x))
    assert accepted > 0 or "bogosort" in source


def test_sorting_in_place_refuses_a_read_only_tensor():
    with pytest.raises(ValueError, match="sort: the destination is read-only"):
        ndrs.broadcast_to(ndrs.arange(3), (3,)).sort()


def test_the_builtin_round_takes_an_array():
    x = ndrs.asarray([0.5, 1.26, -2.5])
    assert (round(x).tolist(), round(x, 1).tolist()) == ([0, 1, -2], [0.5, 1.3, -2.5])


def test_half_given_arguments_are_refused():
    x = ndrs.arange(3)
    with pytest.raises(ValueError, match="both x1 and x2"):
        ndrs.where(x > 0, x)
    with pytest.raises(ValueError, match="both of its names"):
        ndrs.clip(x, 0, a_min=1)


def test_parts_of_complex_numbers_can_be_set(rng):
    x = values(rng, (3, 4), C128)
    assert check("x.imag = 2; x.real *= 3", x=x)
    assert not check("x.imag = 2", x=x.real)


@pytest.mark.parametrize("dtype", [BOOL, *INTS, F32, F64, C128], ids=str)
def test_closeness(dtype, device, rng):
    for _ in range(15):
        x = values(rng, random_shape(rng, 600), dtype)
        # Errors on both sides of the tolerances, with some elements unrelated.
        nearby = x * (1 + pick(rng, [0, 1e-7, 1e-3]) * rng.standard_normal(x.shape))
        y = np.where(rng.random(x.shape) < 0.1, values(rng, x.shape, dtype), nearby.astype(dtype))
        options = pick(rng, ["", ", 1e-3", ", rtol=0, atol=1", ", equal_nan=True"])
        run = pick(rng, [ndrs.fuse, lambda function: function])
        for operands in [
            "x, y",
            "x, x",
            "x, 1",
            "2.5, y",
            "x[None], y[..., None, None][..., 0, 0]",
        ]:
            source = f"np.isclose({operands}{options}), np.allclose({operands}{options})"
            assert check(source, device, run, x=scatter(rng, x), y=scatter(rng, y))


def test_closeness_of_numbers_lists_and_narrow_floats():
    assert check("np.isclose(0.1 + 0.2, 0.3), np.allclose([1, 2], (1, 2.1)), np.isclose(1, [1, 2])")
    assert ndrs.allclose(ndrs.full(3, 0.1, BF16), 0.1)
    with pytest.raises(ValueError, match="broadcast"):
        ndrs.allclose(ndrs.ones(2), ndrs.ones(3))


@pytest.mark.parametrize("name", ["add", "multiply", "divide", "sqrt", "less", "abs", "negative"])
def test_the_dtype_of_an_elementwise_op(name, device, rng):
    operands = ["x"] if dict(_OPS)[name] == 1 else ["x, y", "x, 2", "1.5, y", "3, 2"]
    accepted = 0
    for given in ["uint8", "int16", "float32", "float64"]:
        x = rng.integers(1, 200, (5, 3)).astype(given)
        y = rng.integers(1, 200, 3).astype(given)
        for wanted in ["bool", "int8", "uint16", "int64", "float32", "float64"]:
            for arguments in operands:
                source = f"np.{name}({arguments}, dtype={wanted!r})"
                accepted += check(source, device, pick(rng, [ndrs.fuse, lambda f: f]), x=x, y=y)
    assert accepted > 0


def test_a_dtype_and_an_out_together():
    x = np.array([200, 100], np.uint8)
    assert check("np.add(x, x, out=total, dtype='uint16')", x=x, total=np.zeros(2))


@pytest.mark.parametrize(
    "source",
    [
        "np.divide(x, y, out=total, where=y != 0)",
        "np.add(x, 1, out=x, where=[True, False, True])",
        "np.multiply(x[0], y[0], out=total, where=x > 0, dtype='float32')",
        "np.less(x, y, out=total, where=False)",
    ],
)
def test_a_mask_chooses_what_an_op_writes(source, device, rng):
    for run in [ndrs.fuse, lambda function: function]:
        x, y = rng.integers(-2, 3, (2, 4, 3))
        assert check(source, device, run, x=scatter(rng, x), y=y, total=np.full((4, 3), 9.0))


def test_a_mask_with_no_out_or_a_wrong_one():
    x = np.arange(3)
    assert ndrs.add(x, 1, where=x > 0).tolist() == [0, 2, 3]
    assert not check("np.add(x, 1, out=x, where=x)", x=x)
    assert not check("np.add(x, 0.5, out=x, where=x > 0)", x=x)
    assert not check("np.add(x, 1, out=x, where=[[True], [False]])", x=x)


@pytest.mark.parametrize(
    "source",
    [
        "np.linspace(start=0, stop=1, num=3), np.linspace(0, 1, 4, False)",
        "np.arange(start=1, stop=4), np.arange(0, 4, 2, 'int8')",
        "np.eye(N=2, M=3)",
        "tuple(np.meshgrid([1, 2, 3], [4.0, 5.0], sparse=True))",
        "np.array([['1.5', '2'], ['-1e3', 'nan']], dtype=float), np.asarray(['7'], 'int8')",
        "np.array([None, 1], dtype=np.float32)",
    ],
)
def test_numpys_ways_to_make_an_array(source):
    assert check(source)


def test_text_that_is_no_number_is_refused():
    assert not check("np.array(['one'], dtype=float)")


def test_an_alias_is_the_function_or_dtype_that_numpy_means():
    for name, alias in vars(_aliases).items():
        if isinstance(alias, ndrs.dtype):
            assert alias == np.dtype(getattr(np, name)), name
        elif not name.startswith("_") and name not in ("ndarray", "around", "asanyarray"):
            assert getattr(ndrs, name) is getattr(ndrs, alias.__name__)
            standard = getattr(np, alias.__name__)
            assert getattr(np, name) is standard or name in ("amax", "amin"), name
    assert isinstance(ndrs.zeros(1), ndrs.ndarray)


def test_array_copies_by_default():
    source = np.zeros(2)
    ndrs.array(source)[0] = 1
    ndrs.array(source, copy=None)[1] = 1
    assert source.tolist() == [0, 1]
    x = ndrs.zeros((2, 2))
    assert ndrs.ascontiguousarray(x) is x and ndrs.ascontiguousarray(x.T).is_contiguous()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_calling_a_dtype(dtype):
    for argument in ["", "3", "2.75", "True", "[1, 2]", "x", "x[1]"]:
        assert check(f"np.{dtype.name}({argument})", x=np.array([1.5, 7.0]))
    own = ndrs.dtype(dtype)
    assert {own(1): "found"}[1] == "found"
    assert isinstance(own(1), own) and isinstance(dtype.type(1), own)
    assert not any(isinstance(other, own) for other in [own([1]), 1, ndrs.bfloat16(1)])


def test_kinds_of_dtype():
    kinds = "generic number integer signedinteger unsignedinteger inexact floating complexfloating"
    names = kinds.split() + [dtype.name for dtype in NUMPY_DTYPES]
    for outer in names:
        for inner in names:
            want = np.issubdtype(getattr(np, inner), getattr(np, outer))
            for first, second in [(ndrs, ndrs), (np, ndrs), (ndrs, np)]:
                assert ndrs.issubdtype(getattr(first, inner), getattr(second, outer)) is want
        for dtype in NUMPY_DTYPES:
            want = isinstance(dtype.type(1), getattr(np, outer))
            for scalar in [dtype.type(1), ndrs.ones(1, dtype)[0]]:
                assert isinstance(scalar, getattr(ndrs, outer)) is want
    assert ndrs.issubdtype(BF16, ndrs.floating) and ndrs.issubdtype("int8", ndrs.integer)
    assert not isinstance(ndrs.ones(1), ndrs.floating) and not isinstance(1, ndrs.integer)


def test_flags(rng):
    for _ in range(100):
        a = small_array(rng, F32).view()
        a.flags.writeable = bool(rng.integers(2))
        flags = ndrs.asarray(a).flags
        for name in ["c_contiguous", "f_contiguous", "contiguous", "writeable"]:
            assert getattr(flags, name) is flags[name.upper()] is getattr(a.flags, name)
        flags.writeable = a.flags.writeable
        with pytest.raises(ValueError, match="stays so"):
            flags.writeable = not a.flags.writeable


def test_flat_gives_copies_and_respects_read_only_memory():
    x = ndrs.zeros((2, 3))
    x.flat[1:][...] = 1
    assert not x.any()
    for view in [x, x.T]:
        read_only = ndrs.broadcast_to(view, view.shape)
        for key in [0, slice(2), [1]]:
            with pytest.raises(ValueError, match="read-only"):
                read_only.flat[key] = 1


def test_frombuffer(rng):
    content = rng.bytes(24)
    for dtype in ["uint8", "int16", "int64", "u1,i2"]:
        for count in [-1, 0, 2, 5]:
            for offset in [0, 1, 8, 24, 25, -1]:
                check(f"np.frombuffer({content!r}, {dtype!r}, {count}, {offset})")
    assert check(f"np.frombuffer({np.arange(3.0).tobytes()!r})")
    with pytest.raises(ValueError, match="do not hold"):
        ndrs.frombuffer(content, count=2**62)
    with pytest.raises(ValueError, match="not contiguous"):
        ndrs.frombuffer(memoryview(content)[::2], ndrs.uint8)
    assert not ndrs.frombuffer(content).writable and ndrs.frombuffer(b"").shape == (0,)


def test_frombuffer_shares_memory_and_holds_it_in_place():
    for owner in [bytearray(8), array.array("B", bytes(8)), mmap.mmap(-1, 8), np.zeros(8, "u1")]:
        x = ndrs.frombuffer(owner, ndrs.uint8, offset=2)
        x[0] = 7
        assert owner[2] == 7
        with pytest.raises((BufferError, ValueError)):
            if isinstance(owner, np.ndarray):
                owner.resize(1 << 20, refcheck=False)
            else:
                owner.close() if isinstance(owner, mmap.mmap) else owner.extend(bytes(99))
    assert ndrs.frombuffer(ndrs.ones(2, ndrs.uint8), ndrs.uint16).tolist() == [257]


def test_stride_tricks():
    x = np.arange(6)
    assert check("np.lib.stride_tricks.as_strided(x, shape=(4, 3), strides=x.strides * 2)", x=x)
    assert check("np.lib.stride_tricks.as_strided(x, (2,))", x=x)
    assert ndrs.lib.stride_tricks.sliding_window_view is ndrs.sliding_window_view
    assert not ndrs.lib.stride_tricks.as_strided(put(x), writeable=False).writable
