"""Scalars are values: they share no memory, cannot be changed, and act as Python's numbers."""

import array
import copy
import itertools
import math
import operator
import pickle
import random
import re

import ndrs
import numpy as np
import pytest

from .support import DTYPES, F32, F64, put, same, scatter, values

POINT = np.dtype([("x", "f4"), ("tags", "i2", (2,))])
IN_PLACE = [
    "iadd",
    "isub",
    "imul",
    "itruediv",
    "ifloordiv",
    "imod",
    "ipow",
    "iand",
    "ior",
    "ixor",
    "ilshift",
    "irshift",
]


def is_scalar(x):
    return x.ndim == 0 and not x.writable


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_swapping_and_shuffling_keep_every_element(dtype, device, rng):
    want = values(rng, (9,), dtype)
    x = put(want, device)
    for vector in (x, want):
        vector[0], vector[2] = vector[2], vector[0]
        random.Random(0).shuffle(vector)
    same(x, want)


@pytest.mark.parametrize("name", IN_PLACE)
def test_an_in_place_operator_rebinds_a_scalar(name, device):
    update = getattr(operator, name)
    want = np.array([7, 2])
    x = put(want, device)
    first = x[0]
    same(update(first, x[1]), update(want[0], want[1]))
    assert first == 7 and x.tolist() == [7, 2]


def test_elements_are_still_written_by_index_and_through_an_ellipsis(device):
    x = ndrs.zeros((2, 2), device=device)
    x[0, 0] += 1
    x[0][1] += 2
    cell = x[1, 0, ...]
    cell += 3
    ndrs.add(x[0, 0], 3, out=x[..., 1, 1])
    assert x.tolist() == [[1, 2], [3, 4]]


EXPRESSIONS = """
v[1]; v[-1]; m[1, 0]; m[1][0]; v[np.int8(1)]; v[v.argmax()]; m[v.argmin(), 1]; z[()]; s[()]
next(iter(v)); next(reversed(v)); xp.unstack(v)[1]; xp.take(v, 1); xp.searchsorted(v, 2)
v.sum(); v.mean(); v.max(); v.std(); v.any(); v.argmax(); v.prod(0); xp.count_nonzero(v)
v @ v; xp.matmul(v, v); xp.vecdot(v, v); np.dot(v, v); np.median(v); np.trace(m)
s + 1; 2 * s; s * s; -s; +s; abs(z); z + z; s < 2; divmod(s, 2)[1]; xp.sqrt(s); np.cbrt(s)
s.clip(0, 1); s.round(1); s.conj(); s.real; s.imag; s.T; s.copy(); s.astype("int8")
s.reshape(()); s.squeeze(); s.view("int64"); copy.copy(s); copy.deepcopy(s)
pickle.loads(pickle.dumps(s)); pickle.loads(pickle.dumps(s, 5)); pickle.loads(pickle.dumps(z))
v[1, ...]; m[..., 1, 0]; v[:1].reshape(()); v[:1].squeeze(); z[...]; z.T; z.copy()
z.astype("int8"); copy.copy(z); xp.asarray(5); xp.zeros(()); xp.asarray(np.float32(1))
xp.asarray(s); xp.asarray(s, "int8"); xp.zeros_like(s); s[...]; s[None]; s.reshape(1, 1)
s.ravel(); xp.expand_dims(s, 0); xp.stack([s, s]); v.sum(keepdims=True); v.sum(out=z)
xp.where(s > 0, s, z); xp.tensordot(v, v, 1)
"""


@pytest.mark.parametrize("expression", re.split("; |\n", EXPRESSIONS.strip()))
def test_a_result_is_a_scalar_or_a_view_where_numpy_gives_one(expression):
    def evaluate(xp):
        m = xp.asarray([[1.0, 4.0], [9.0, 16.0]])
        names = {"xp": xp, "m": m, "v": m[0], "s": m[1, 1], "z": m[1, 0, ...]}
        modules = {"np": np, "copy": copy, "pickle": pickle}
        result = eval(expression, modules | names)
        m[...] = 0
        return result

    got = evaluate(ndrs)
    want = evaluate(np)
    np.testing.assert_allclose(got.numpy(), want, strict=True)
    assert is_scalar(got) == isinstance(want, np.generic)
    assert got.writable == isinstance(want, np.ndarray)


@pytest.mark.parametrize(
    "write",
    [
        "s[()] = 5",
        "s[...] = 5",
        "s[None] = 5",
        "s[True] = 5",
        "s.fill(5)",
        "s.real[...] = 5",
        "ndrs.add(s, 1, out=s)",
        "x.sum(out=s)",
        "ndrs.matmul(x, x, out=s)",
    ],
)
def test_a_write_to_a_scalar_is_refused(write, device):
    x = ndrs.ones(2, device=device)
    s = x[0]
    with pytest.raises(TypeError, match=r"scalar cannot be changed; x\[i, \.\.\.\]"):
        exec(write, globals(), {"x": x, "s": s})
    assert s == 1


def test_a_mask_patches_a_scalar_and_nothing_else(device):
    def patch(x):
        s = x[0]
        derived = [s.real, s.T, s.reshape(()), s[()], s[None], s + 0]
        s[s > 0] = 5
        s[s < 0] = 6
        return s, derived

    for function in (patch, ndrs.fuse(patch)):
        x = ndrs.ones(2, device=device)
        s, derived = function(x)
        assert s == 5 and is_scalar(s) and x.tolist() == [1, 1] and derived == [1] * 6


def test_an_export_cannot_change_a_scalar():
    s = ndrs.ones(2).sum()
    np.asarray(s)[...] = 5
    assert not s.numpy().flags.writeable and s.data.readonly
    assert not ndrs.from_dlpack(s.numpy()).writable
    assert not np.shares_memory(np.from_dlpack(s), s.numpy())
    assert not np.from_dlpack(s, copy=False).flags.writeable
    assert s == 2


def test_every_position_of_any_layout(device, rng):
    for dtype in DTYPES:
        a = scatter(rng, values(rng, (2, 3), dtype))
        x = put(a, device)
        for row, column in itertools.product(range(-2, 2), range(-3, 3)):
            same(x[row, column], a[row, column])
            same(x[row][column], a[row, column])
        for outside in [(2, 0), (0, -4), (0, 2**63), (0, 0, 0)]:
            with pytest.raises(IndexError):
                x[outside]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_lists_of_scalars_make_a_tensor_again(dtype, rng):
    a = values(rng, (2, 5), dtype)
    same(ndrs.asarray([tuple(row) for row in put(a)]), a)


def test_an_element_of_foreign_memory_keeps_its_value():
    source = np.arange(3)
    elements = list(ndrs.asarray(source))
    source[:] = 9
    assert elements == [0, 1, 2]


def test_a_record_is_a_scalar(device):
    points = put(np.array([(1, (2, 3)), (4, (5, 6))], POINT), device)
    points[0], points[1] = points[1], points[0]
    first = points[0]
    points["x"][0] = 7
    points[1, ...]["x"] = 8
    assert points["x"].tolist() == [7, 8] and points["tags"].tolist() == [[5, 6], [2, 3]]
    assert first["x"] == 4 and is_scalar(first["x"])
    with pytest.raises(TypeError, match="scalar cannot be changed"):
        points[0]["x"] = 0
    with pytest.raises(ValueError, match="read-only"):
        points[0]["tags"][0] = 0


def test_a_registered_op_that_returns_a_view_gives_a_value():
    pair = ndrs.dtype([("kept", "f8"), ("other", "f8")])
    ndrs.register_op(pair, "abs", lambda record: record["kept"])
    record = ndrs.ones((), pair)
    result = abs(record)
    record["kept"] = 5
    assert result == 1


def test_scalars_are_values_inside_fuse(device):
    def program(x):
        doubled = x * 2
        kept = [x[0], doubled[1], doubled.sum()]
        x[0], x[2] = x[2], x[0]
        doubled[1], doubled[2] = doubled[2], doubled[1]
        total = kept[2]
        total += doubled[1]
        doubled[...] = 0
        return [*kept, total, *x]

    got = ndrs.fuse(program)(ndrs.arange(1, 4, device=device))
    assert got == program(np.arange(1, 4)) and all(map(is_scalar, got))


@pytest.mark.parametrize("number", [True, 3, -(2**62) - 1, 2.5, -2.675, 1e300, 1e-7, 1.5 - 2j])
def test_a_scalar_acts_as_its_python_number(number, device):
    s = ndrs.asarray([number], device=device)[0]
    functions = [hash, str, "{}".format, "{:.1f}".format]
    if not isinstance(number, complex):
        functions += [round, lambda x: round(x, 2), math.trunc, math.floor, math.ceil]
    for function in functions:
        assert repr(function(s)) == repr(function(number))
    assert {number: "found"}[s] == "found"


def test_only_a_scalar_is_hashable():
    x = ndrs.asarray([1.0, 2.0, 1.0, math.nan])
    assert set(x[:3]) == {1, 2}
    nan = x[3]
    found = {nan}
    floats_that_take_freed_addresses = [float(n) for n in range(100)]
    assert nan in found and nan not in floats_that_take_freed_addresses
    for unhashable in (x, x[:1], x[0, ...]):
        with pytest.raises(TypeError, match="unhashable"):
            hash(unhashable)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_str_has_the_fewest_digits_that_identify_the_value(dtype, rng):
    numbers = (rng.standard_normal(200) * 10.0 ** rng.integers(-30, 7, 200)).astype(dtype)
    assert [str(s) for s in put(numbers)] == [str(float(str(number))) for number in numbers]


def test_an_integer_scalar_repeats_a_sequence():
    n = ndrs.asarray([1, 1]).sum()
    for sequence in ([0], (1, 2), "ab", b"ab", bytearray(b"ab"), array.array("i", [1])):
        assert repr(sequence * n) == repr(n * sequence) == repr(sequence * 2)
    with pytest.raises(TypeError):
        [0] * (n / 2)
    same(n * np.arange(2), [0, 2])
    same([3] * ndrs.asarray(2), [6])
