"""`einsum`, `dot`, `inner`, `outer` and `vdot` against NumPy."""

import ndrs
import numpy as np
import pytest

from . import oracle
from .support import BOOL, COMPLEX, DTYPES, F32, F64, FLOATS, FP8, get, pick, put, same, scatter


def whole_numbers(rng, shape, dtype):
    """Numbers so small that their sums of products are exact in float32, in any order."""
    array = rng.integers(0 if dtype.kind == "u" else -2, 3, shape)
    if dtype in COMPLEX:
        array = array + 1j * rng.integers(-2, 3, shape)
    return np.asarray(array > 1 if dtype == BOOL else array).astype(dtype)


def in_any_layout(rng, array):
    """The values as a tensor, and as an array. Sometimes one slice is broadcast to replace them."""
    if array.size and array.ndim and rng.random() < 0.15:
        first = array.take([0], rng.integers(array.ndim))
        return ndrs.broadcast_to(put(first), array.shape), np.broadcast_to(first, array.shape)
    return put(scatter(rng, array)), array


def exactly(function, arrays):
    """NumPy's result in the promoted dtype, with floats summed in float64 and rounded once."""
    dtype = oracle.promote(*arrays)
    dtype = F32 if dtype in FP8 else dtype
    if dtype not in FLOATS:
        return function(*(a.astype(dtype) for a in arrays))
    return oracle.cast(function(*(a.astype(np.float64) for a in arrays)), dtype)


def random_problem(rng):
    """Subscripts and shapes, with diagonals, ellipses, axes that broadcast, and empty ones."""
    while True:
        letters = list("aZbcY"[: rng.integers(1, 6)])
        extents = {
            letter: pick(rng, [0, *[1, 2, 2, 3, 3, 4, 5, 8, 33, 40] * 4]) for letter in letters
        }
        batch = [pick(rng, [1, 2, 3]) for _ in range(rng.integers(3))]
        if np.prod([max(extent, 1) for extent in [*extents.values(), *batch]]) < 40_000:
            break
    has_ellipsis = rng.random() < 0.3
    terms = []
    shapes = []
    for _ in range(pick(rng, [1, 2, 2, 2, 3, 4])):
        term = list(rng.permutation(letters)[: rng.integers(len(letters) + 1)])
        if term and extents[term[0]] < 9 and rng.random() < 0.2:
            term.insert(rng.integers(len(term) + 1), term[0])
        own = {letter: 1 if rng.random() < 0.08 else extents[letter] for letter in letters}
        shape = [own[letter] for letter in term]
        if has_ellipsis and rng.random() < 0.8:
            at = rng.integers(len(term) + 1)
            term.insert(at, "...")
            shape[at:at] = [pick(rng, [1, n, n]) for n in batch[rng.integers(len(batch) + 1) :]]
        terms.append("".join(term))
        shapes.append(shape)
    subscripts = ",".join(terms)
    if rng.random() < 0.8:
        output = [letter for letter in rng.permutation(letters) if letter in subscripts]
        output = output[: rng.integers(len(output) + 1)]
        output.insert(rng.integers(len(output) + 1), "..." if has_ellipsis else " ")
        subscripts += "->" + "".join(output)
    return subscripts, shapes


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("repeat", range(4))
def test_random_contractions(repeat, fused, rng):
    for _ in range(250):
        subscripts, shapes = random_problem(rng)
        usual = pick(rng, [*DTYPES, F32, F32, F32])
        dtypes = [usual if rng.random() < 0.85 else pick(rng, DTYPES) for _ in shapes]
        tensors = []
        arrays = []
        for shape, dtype in zip(shapes, dtypes, strict=True):
            array = whole_numbers(rng, shape, dtype)
            tensor, array = in_any_layout(rng, array)
            tensors.append(tensor)
            arrays.append(array)

        def contract(*tensors, subscripts=subscripts):
            return ndrs.einsum(subscripts, *tensors)

        if fused:
            got = ndrs.fuse(lambda xs, f=contract: f(*(x.copy() for x in xs)))(tensors)
        else:
            got = contract(*tensors)
        want = exactly(lambda *arrays, text=subscripts: np.einsum(text, *arrays), arrays)
        if len(arrays) == 1 and dtypes[0] in FP8:
            got = got.astype(F32)
        same(got, want, f"{subscripts} {shapes} {dtypes}", zeros=False)
        assert got.is_contiguous() or len(arrays) == 1


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 40, 3, 16), (2, 50, 3, 16)]),
        ("bhqk,bkhd->bqhd", [(2, 3, 40, 50), (2, 50, 3, 16)]),
        ("oc,bchw->bohw", [(5, 7), (3, 7, 9, 8)]),
        ("bij,jk->ibk", [(40, 35, 6), (6, 9)]),
        ("ijb,jb->ib", [(30, 20, 50), (20, 50)]),
        ("abc,b->ca", [(30, 20, 50), (20,)]),
        ("ij,ij->i", [(300, 500), (300, 500)]),
        ("ij,ji", [(300, 500), (500, 300)]),
        ("ij,ij", [(700, 500), (700, 500)]),
        ("bi,ij,bj->b", [(200, 30), (30, 40), (200, 40)]),
    ],
)
def test_common_contractions(subscripts, shapes, device, rng):
    arrays = [whole_numbers(rng, shape, F32) for shape in shapes]
    got = ndrs.einsum(subscripts, *(put(a, device) for a in arrays))
    same(got, np.einsum(subscripts, *arrays), zeros=False)


def test_nan_and_infinity_propagate():
    a = np.array([[np.inf, 1], [np.nan, 2], [3, 4]])
    b = np.array([[0.0, 1], [1, -np.inf]])
    for subscripts in ["ij,jk", "ij,kj->ijk", "ij,jj->i"]:
        same(ndrs.einsum(subscripts, a, b), np.einsum(subscripts, a, b))
    same(ndrs.einsum("i,j->i", [np.inf], np.zeros(0)), [0.0])


def test_the_order_avoids_large_partial_results():
    # From left to right, either would need a matrix of 10¹² elements.
    tall = ndrs.ones((1_000_000, 2), "float32")
    assert ndrs.einsum("ia,ja,j->i", tall, tall, tall[:, 0])[0] == 2_000_000
    column = tall[:, 0]
    assert ndrs.einsum("i,j,i,j", column, column, column, column) == np.float32(1e12)


def test_hundreds_of_operands():
    assert ndrs.einsum(",".join("i" * 301), *[ndrs.asarray([1, -1, 1])] * 301) == 1


def test_a_diagonal_is_a_view():
    x = ndrs.zeros((2, 2))
    ndrs.einsum("ii->i", x)[...] = 1
    assert x.tolist() == [[1, 0], [0, 1]]
    assert not ndrs.einsum("ij->ji", ndrs.broadcast_to(x, (2, 2))).writable


def test_sublists_and_options(rng):
    a = whole_numbers(rng, (2, 3, 4), np.dtype("int8")) * 50
    b = whole_numbers(rng, (4, 3), np.dtype("int8"))
    for arguments in [(a, [..., 30, 1], b, [1, 2]), (a, [0, 1, 51], b, (51, 1), [1, 0])]:
        same(ndrs.einsum(*arguments), np.einsum(*arguments))
    want = np.einsum("aij,jk", a, b, dtype="float32")
    same(ndrs.einsum("aij,jk", a, b, dtype="float32", optimize="greedy"), want, zeros=False)
    out = ndrs.zeros((2, 3, 3), "int8")
    assert ndrs.einsum("aij,jk", a, b, out=out) is out
    same(out, np.einsum("aij,jk", a, b))


@pytest.mark.parametrize(
    ("subscripts", "shapes", "message"),
    [
        ("ij,jk", [(2, 3)], "for 2 operands, not 1"),
        ("i", [], "for 1 operands, not 0"),
        ("ijk", [(2, 3)], r"does not match shape \(2, 3\) of operand 0"),
        ("i", [(2, 3)], "does not match shape"),
        ("i1", [(2, 3)], "'1' .* is not a letter"),
        ("ié", [(2, 3)], "'é' .* is not a letter"),
        ("i-j", [(2, 3)], "'-' .* is not a letter"),
        ("ij->i->j", [(2, 3)], "'-' .* is not a letter"),
        ("i..", [(2, 3)], "not part of its one"),
        ("...i...", [(2, 3)], "not part of its one"),
        ("ij->k", [(2, 3)], "'k', which no operand has"),
        ("ij->ii", [(2, 3)], "'i' more than once"),
        ("...j->j", [(2, 3)], "needs a '...'"),
        ("ii", [(1, 3)], "'i' has length 1, but 3 on axis 1 of operand 0"),
        ("ij,jk", [(2, 3), (4, 5)], "'j' has length 3, but 4 on axis 0 of operand 1"),
        ("...,...", [(2,), (0,)], "an axis of '...' has length 2, but 0"),
    ],
)
def test_bad_subscripts(subscripts, shapes, message):
    arrays = [np.ones(shape) for shape in shapes]
    with pytest.raises(ValueError):
        np.einsum(subscripts, *arrays)
    with pytest.raises(ValueError, match=f"einsum: .*{message}"):
        ndrs.einsum(subscripts, *arrays)


def test_other_bad_arguments():
    x = ndrs.ones(2)
    with pytest.raises(ValueError, match="from 0 to 51"):
        ndrs.einsum(x, [52])
    with pytest.raises(TypeError, match="list of labels"):
        ndrs.einsum(x, "i")
    with pytest.raises(TypeError, match="cannot cast float64 to int32"):
        ndrs.einsum("i", x, dtype="int32")
    huge = ndrs.broadcast_to(x[0], (2**30,))
    with pytest.raises(ValueError, match="too big"):
        ndrs.einsum("i,j,k", huge, huge, huge)
    with pytest.raises(MemoryError):
        ndrs.einsum("i,j", huge, huge[: 2**28])


@pytest.mark.parametrize("name", ["dot", "inner", "outer", "vdot"])
def test_numpys_products(name, rng):
    function = getattr(np, name)
    refused = 0
    for _ in range(300):
        shapes = [[pick(rng, [0, 1, 3, 3, 3, 3, 4]) for _ in range(rng.integers(4))] for _ in "ab"]
        dtype = pick(rng, DTYPES)
        dtypes = [dtype, pick(rng, [dtype, dtype, BOOL, F32])]
        x, a = in_any_layout(rng, whole_numbers(rng, shapes[0], dtypes[0]))
        y, b = in_any_layout(rng, whole_numbers(rng, shapes[1], dtypes[1]))
        try:
            want = exactly(function, [a, b])
        except ValueError:
            refused += 1
            with pytest.raises(ValueError, match=f"^{name}: "):
                getattr(ndrs, name)(x, y)
            continue
        same(getattr(ndrs, name)(x, y), want, f"{shapes} {dtypes}", zeros=False)
        same(ndrs.fuse(getattr(ndrs, name))(x, y), want, zeros=False)
    assert refused < 270


@pytest.mark.parametrize("dtype", [F32, F64, *COMPLEX], ids=str)
def test_long_vectors(dtype, backend, rng):
    for length in [15, 16, 17, 100, 4097, 8192, 8193, 150_000]:
        a = whole_numbers(rng, length, dtype)
        b = whole_numbers(rng, length, dtype)
        x = put(a, backend)
        y = put(b, backend)
        same(ndrs.dot(x, y), np.dot(a, b), zeros=False)
        same(ndrs.vdot(x, y), np.vdot(a, b), zeros=False)
        same(ndrs.outer(x[:7], y), np.outer(a[:7], b), zeros=False)


def test_dot_as_a_method_and_with_out():
    x = ndrs.arange(4).reshape(2, 2)
    out = ndrs.zeros((2, 2), "int64")
    assert x.dot(x, out=out) is out
    assert out.tolist() == [[2, 3], [6, 11]]
    assert not x[0].dot([5, 7]).writable


@pytest.mark.parametrize(
    "call", ["einsum('ij,jk', x, x)", "dot(x, x)", "inner(x, x)", "outer(x, x)", "vdot(x, x)"]
)
def test_numpys_functions_run_natively(call, monkeypatch):
    monkeypatch.delattr("ndrs._numpy._run_in_numpy")
    x = ndrs.arange(4.0).reshape(2, 2)
    same(eval(f"np.{call}", {"np": np, "x": x}), eval(f"np.{call}", {"np": np, "x": get(x)}))
