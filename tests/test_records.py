import contextlib
import inspect
import itertools
import pickle

import ndrs
import numpy as np
import pytest
from ndrs._forwarded import FORWARDED

from .support import BF16, BOOL, C64, F32, F64, get, put, same, values

POINT = np.dtype([("re", F32), ("im", F32)])
FIELDS = [("flag", BOOL), ("at", POINT), ("é'\\", F64), ("grid", np.int16, (2, 3)), ("z", C64)]
GAPPED = np.dtype({"names": ["a", "b"], "formats": ["u1", "f2"], "offsets": [1, 5], "itemsize": 11})
each_record = pytest.mark.parametrize(
    "dtype",
    [POINT, np.dtype(FIELDS), np.dtype(FIELDS, align=True), GAPPED],
    ids=["point", "packed", "aligned", "gapped"],
)


def records(rng, shape, dtype):
    a = np.zeros(shape, dtype)
    for name in dtype.names:
        base = dtype[name].base
        a[name] = (
            records(rng, a[name].shape, base)
            if base.names
            else values(rng, a[name].shape, base, special=False)
        )
    return a


def equal(tensor, a):
    got = get(tensor)
    assert (got.dtype, got.shape) == (a.dtype, a.shape) and (got == a).all()


def test_the_layout_is_numpys():
    for align in (False, True):
        dtype = ndrs.dtype(
            [
                ("a", ndrs.uint8),
                ("b", ndrs.dtype([("c", ndrs.bfloat16), ("d", "int64")], align)),
            ],
            align,
        )
        want = np.dtype([("a", "u1"), ("b", [("c", BF16), ("d", "i8")])], align)
        assert (
            dtype == want
            and hash(dtype.dtype) == hash(dtype)
            and pickle.loads(pickle.dumps(dtype)) == dtype
        )
        assert (dtype.itemsize, dtype.names, dtype.fields["b"][1]) == (
            want.itemsize,
            ("a", "b"),
            want.fields["b"][1],
        )
    assert repr(ndrs.dtype(POINT)) == 'ndrs.dtype([("re", float32), ("im", float32)])'
    for bad in [[("a", object)], [("a", "U3")], []]:
        with pytest.raises((TypeError, ValueError)):
            ndrs.dtype(bad)


@each_record
def test_moving_records(dtype, device, rng):
    a = records(rng, (6, 5), dtype)
    x = ndrs.asarray(a, device=device, copy=True)
    mask = rng.random((6, 5)) < 0.5
    for key in [(slice(None, None, -2), 1), (2, 3), ([4, 0],), (mask,)]:
        own = tuple(put(part, device) if isinstance(part, np.ndarray) else part for part in key)
        equal(x[own].copy(), np.asarray(a[key]))
    equal(x.T.reshape(-1), a.T.reshape(-1))
    equal(ndrs.concat([x, x[::-1]], 1), np.concatenate([a, a[::-1]], 1, dtype=dtype))
    equal(ndrs.where(put(mask, device), x, x[0]), np.where(mask, a, a[0]).astype(dtype))
    equal(pickle.loads(pickle.dumps(x.T)), a.T)
    same(x == x[1], a == a[1])
    equal(ndrs.ones((2, 1), dtype, device=device), np.ones((2, 1), dtype))
    equal(ndrs.zeros(0, dtype, device=device), np.zeros(0, dtype))
    x[1:] = x[:-1]
    a[1:] = a[:-1].copy()
    x[[0, 5]] = x[3]
    a[[0, 5]] = a[3]
    equal(x, a)


@each_record
def test_fields_are_views_on_which_ops_work(dtype, backend, rng):
    a = records(rng, (300,), dtype)
    x = ndrs.asarray(a, device=backend, copy=True)
    name = dtype.names[2 if len(dtype) > 2 else 1]
    same(ndrs.fuse(lambda x: x[name] * 2 - x[name][::-1])(x), a[name] * 2 - a[name][::-1])
    same(ndrs.sort(x[name]), np.sort(a[name]))
    same(x[name].max(), a[name].max())
    x[name] += 1
    x[::2][name] = 7
    a[name] += 1
    a[::2][name] = 7
    equal(x, a)
    with pytest.raises(ValueError, match='no field "typo"'):
        x["typo"]


@each_record
def test_numpy_and_its_files(dtype, tmp_path, rng):
    a = records(rng, (4, 3), dtype)
    assert np.shares_memory(ndrs.asarray(a[::2]).numpy(), a)
    equal(ndrs.asarray(a.astype(dtype.newbyteorder(">"))), a)
    for stored in [a, np.asfortranarray(a), a.astype(dtype.newbyteorder(">"))]:
        np.save(tmp_path / "a.npy", stored)
        equal(ndrs.load(tmp_path / "a.npy", mmap=True), a)
    ndrs.save(tmp_path / "b.npy", ndrs.asarray(a).T)
    equal(ndrs.asarray(np.load(tmp_path / "b.npy")), a.T)


def test_python_values_and_printing(device):
    x = ndrs.asarray([(1, 2.5), (3, -4)], POINT, device=device)
    x[0] = (0, 0.1)
    assert (x[1].item(), x.tolist()[1]) == ((3, -4), (3, -4))
    assert repr(x).startswith(
        'Tensor([ (0.0, 0.1), (3.0, -4.0)], dtype=[("re", float32), ("im", float32)]'
    )
    assert (
        ndrs.format_values(ndrs.zeros(1, [("a", BOOL), ("b", "u1", (9,))], device=device))
        == "[(false,[0,0,0,...,0,0,0])]"
    )


def test_registered_ops(device):
    pair = ndrs.dtype([("low", F32), ("high", F32)])

    def add(a, b):
        out = ndrs.empty(ndrs.broadcast_shapes(a.shape, b.shape), pair, device=a.device)
        for name in pair.names:
            out[name] = a[name] + b[name]
        return out

    x = ndrs.asarray([(1, 2)], pair, device=device)
    with pytest.raises(TypeError, match="register_op"):
        x - x
    ndrs.register_op(pair, "add", add)
    ndrs.register_op(pair, "multiply", lambda a, b: b["high"] * a)
    x += ndrs.fuse(lambda x: x + x)(x)
    assert (x.tolist(), (2 * x).tolist()) == ([(3, 6)], [12])
    with pytest.raises(TypeError, match="not a record"):
        ndrs.register_op(F32, "add", add)


def test_no_function_panics_on_a_record():
    x = ndrs.zeros((2, 2), POINT)
    plain = ndrs.ones((2, 2))
    rng = ndrs.random.default_rng(0)
    weight = ndrs.quantize(plain, "int8")
    skipped = {"save", "load", "set_num_threads", "register_op", "register_kernel"}
    functions = [
        one
        for home in (ndrs, ndrs.nn, x, plain, rng, weight)
        for name, one in inspect.getmembers(home, callable)
        if name not in skipped and name not in FORWARDED and name not in dir(object)
    ]
    pool = [x, x[0], plain, ndrs.dtype(POINT), 1, [0, 1], "int8", weight]
    calls = [
        args
        for count in range(4)
        for args in itertools.product(pool[: 5 if count == 3 else None], repeat=count)
    ]
    refused = 0
    for function, args in itertools.product(functions, calls):
        for options in [{}, {"dtype": POINT}, {"out": x}] if len(args) < 3 else [{}]:
            refused += 1
            # A panic is not an Exception.
            with contextlib.suppress(Exception):
                repr(function(*args, **options))
                refused -= 1
    assert 0 < refused < 3 * len(functions) * len(calls)
