"""The solvers, norms and products of `ndrs.linalg`, against NumPy's."""

import ml_dtypes
import ndrs
import numpy as np
import pytest

from .matrices import DTYPES, assert_near, definite, gaussian, linalg, wide
from .support import get, put, run_python, same, scatter, values

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
MATRIX_ORDERS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]
VECTOR_ORDERS = [0, 1, 2, 3, -1, 0.5, np.inf, -np.inf]


def assert_numpys(got, want):
    """NumPy's shapes and dtypes, and its values to most of their digits."""
    if isinstance(want, tuple):
        for got_part, wanted_part in zip(got, want, strict=True):
            assert_numpys(got_part, wanted_part)
        return
    want = np.asarray(want)
    assert (got.shape, get(got).dtype) == (want.shape, want.dtype)
    tolerance = 3e-4 if want.dtype in [np.float32, np.complex64] else 1e-11
    size = abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(get(got), want, rtol=tolerance, atol=tolerance * size)


def invertible(rng, shape, dtype):
    """Well-conditioned matrices that need pivoting."""
    orthogonal = np.linalg.qr(gaussian(rng, shape, dtype)).Q
    return orthogonal * rng.uniform(0.7, 1.4, shape[-1]).astype(dtype)


@each_dtype
def test_determinants_and_inverses(dtype, device, rng):
    batches = [(0, 3, 3), (2, 0, 0), (9, 1, 1), (3, 7, 3, 3), (9, 16, 16), (5, 32, 32), (2, 40, 40)]
    for shape in batches + [(side, side) for side in [0, 1, 2, 3, 17, 64, 65, 200]]:
        a = invertible(rng, shape, dtype)
        x = put(scatter(rng, a), device)
        assert_numpys(linalg.det(x), np.linalg.det(a))
        assert_numpys(linalg.inv(x), np.linalg.inv(a))
        assert_numpys(linalg.slogdet(x * 2), np.linalg.slogdet(a * 2))


@each_dtype
@pytest.mark.parametrize("side", [0, 1, 3, 20, 70])
def test_solve_broadcasts(side, dtype, device, rng):
    for a_batch, b_batch in [((), ()), ((5,), (5,)), ((), (2, 3)), ((1, 1), (4,)), ((2, 1), (3,))]:
        a = invertible(rng, (*a_batch, side, side), dtype)
        for shape in [(side,), *[(*b_batch, side, cols) for cols in [0, 1, 4, 130]]]:
            b = gaussian(rng, shape, dtype)
            got = linalg.solve(put(scatter(rng, a), device), put(scatter(rng, b), device))
            assert_numpys(got, np.linalg.solve(a, b))
            assert got.is_contiguous()


@each_dtype
@pytest.mark.parametrize("shape", [(3, 3), (9, 4, 4), (100, 100)], ids=str)
def test_singular_matrices(shape, dtype, rng):
    a = invertible(rng, shape, dtype)
    last = a.reshape(-1, *shape[-2:])[-1]
    if shape[-1] > 16:
        last[:, 70] = 0
    else:
        last[2] = last[0]
    assert get(linalg.det(a)).ravel()[-1] == 0
    assert [get(part).ravel()[-1] for part in linalg.slogdet(a)] == [0, -np.inf]
    assert get(linalg.cond(a, 1)).ravel()[-1] == np.inf
    for call in [linalg.inv, lambda a: linalg.solve(a, a), lambda a: linalg.matrix_power(a, -1)]:
        with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
            call(a)


@each_dtype
@pytest.mark.parametrize("side", [4, 40])
def test_solvers_take_huge_and_tiny_entries(side, dtype, rng):
    info = np.finfo(dtype)
    a = invertible(rng, (side, side), dtype)
    for scale in [2.0 ** (info.maxexp - 4), 2.0 ** (info.minexp + 6)]:
        scaled = a * dtype.type(scale)
        assert_near(wide(linalg.inv(scaled)) * scale, np.linalg.inv(wide(a)), a)
        assert_near(linalg.solve(scaled, scaled), np.eye(side), a)
        logarithm = np.linalg.slogdet(wide(a)).logabsdet + side * np.log(scale)
        assert_near(linalg.slogdet(scaled).logabsdet, logarithm, a)
    extremes = np.repeat([2.0 ** (info.maxexp // 2), 2.0 ** -(info.maxexp // 2)], side // 2)
    assert linalg.det(np.diag(extremes).astype(dtype)).item() == 1


@each_dtype
def test_rank_and_pseudo_inverse(dtype, device, rng):
    for *batch, rows, rank, cols in [
        (3, 2, 4),
        (6, 5, 5, 5),
        (2, 3, 7, 3, 4),
        (60, 9, 45),
        (4, 0, 3),
    ]:
        left = np.linalg.qr(gaussian(rng, (*batch, rows, rank), dtype)).Q
        a = left @ invertible(rng, (*batch, cols, cols), dtype)[..., :rank, :]
        x = put(scatter(rng, a), device)
        same(linalg.matrix_rank(x), np.full(batch, rank))
        assert_numpys(linalg.pinv(x), np.linalg.pinv(a, rtol=None))
        cutoffs = rng.uniform(0.5, 1.2, batch)
        for cutoff in [0.9, cutoffs]:
            given = cutoff if cutoff is not cutoffs else put(cutoffs, device)
            same(linalg.matrix_rank(x, given), np.linalg.matrix_rank(a, cutoff))
            same(linalg.matrix_rank(x, rtol=given), np.linalg.matrix_rank(a, rtol=cutoff))
            assert_numpys(linalg.pinv(x, rcond=given), np.linalg.pinv(a, rcond=cutoff))
    assert linalg.pinv(ndrs.ones((2, 0, 3), dtype)).shape == (2, 3, 0)
    assert linalg.matrix_rank(ndrs.ones((2, 0, 3), dtype)).tolist() == [0, 0]
    assert [int(linalg.matrix_rank(vector)) for vector in ([0, 0], [0, 2])] == [0, 1]


@each_dtype
def test_lstsq(dtype, device, rng):
    for rows, cols in [(5, 3), (3, 5), (4, 4), (90, 4), (200, 40), (0, 2), (3, 0)]:
        a = gaussian(rng, (rows, cols), dtype)
        deficient = np.concatenate([a, 0 * a[:, :1]], axis=1)
        for matrix, rcond in [(a, None), (a, 0.7), (a, -1), (deficient, None)]:
            for shape in [(rows,), (rows, 3)]:
                b = gaussian(rng, shape, dtype)
                got = linalg.lstsq(put(scatter(rng, matrix), device), put(b, device), rcond)
                want = np.linalg.lstsq(matrix, b, rcond)
                assert_numpys(got, want)


def test_lstsq_takes_batches(rng):
    a = gaussian(rng, (4, 30, 3), np.float64)
    for b in [gaussian(rng, (4, 30, 2), np.float64), gaussian(rng, (1, 30, 2), np.float64)]:
        fits = [np.linalg.lstsq(a[index], b[index % len(b)]) for index in range(4)]
        assert_numpys(linalg.lstsq(a, b), tuple(map(np.stack, zip(*fits, strict=True))))


@pytest.mark.parametrize("dtype", ["int64", "uint8", "bool", "float32", "complex128"])
def test_matrix_power(dtype, device, rng):
    a = invertible(rng, (5, 3, 3), dtype) if dtype[0] in "fc" else values(rng, (5, 3, 3), dtype)
    x = put(a, device)
    for exponent in [0, 1, 2, 3, 6, 13, *([-1, -6] if dtype[0] in "fc" else [])]:
        got = linalg.matrix_power(x, exponent)
        want = np.linalg.matrix_power(a, exponent)
        (assert_numpys if dtype[0] in "fc" else same)(got, want)
        assert got.writable and not ndrs.may_share_memory(got, x)
    same(linalg.matrix_power(ndrs.eye(2), -(2**63)), np.eye(2))


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype("int16")], ids=str)
def test_norms(dtype, device, rng):
    a = (gaussian(rng, (3, 4, 5), np.result_type(dtype, np.float32)) * 9).astype(dtype)
    x = put(scatter(rng, a), device)
    for keepdims in [False, True]:
        assert_numpys(linalg.norm(x, keepdims=keepdims), np.linalg.norm(a, keepdims=keepdims))
        for order in VECTOR_ORDERS:
            for axis in [None, 0, -1, (0, 2), ()]:
                options = {"ord": order, "axis": axis, "keepdims": keepdims}
                assert_numpys(linalg.vector_norm(x, **options), np.linalg.vector_norm(a, **options))
            assert_numpys(linalg.norm(x, order, 1, keepdims), np.linalg.norm(a, order, 1, keepdims))
            assert_numpys(linalg.norm(x[0, 0], order), np.linalg.norm(a[0, 0], order))
        for order in MATRIX_ORDERS:
            options = {"ord": order, "keepdims": keepdims}
            assert_numpys(linalg.matrix_norm(x, **options), np.linalg.matrix_norm(a, **options))
            assert_numpys(linalg.norm(x[0], **options), np.linalg.norm(a[0], **options))
            for axes in [(0, 1), (-1, 0)]:
                got = linalg.norm(x, order, axes, keepdims)
                assert_numpys(got, np.linalg.norm(a, order, axes, keepdims))


def test_norms_of_nothing_and_of_special_values(device):
    for order in [0, 1, 2, 3, np.inf]:
        same(linalg.vector_norm(ndrs.ones((2, 0), device=device), axis=1, ord=order), np.zeros(2))
    for order in ["fro", "nuc", 1, 2, np.inf]:
        same(linalg.matrix_norm(ndrs.ones((2, 0, 3), device=device), ord=order), np.zeros(2))
    rows = [[3e300, 4e300], [3e-300, 4e-300], [0, 0], [np.inf, 1], [np.nan, 1], [3, 4]]
    got = get(linalg.norm(put(np.array(rows), device), axis=1))
    np.testing.assert_allclose(got, [5e300, 5e-300, 0, np.inf, np.nan, 5], rtol=1e-15)
    np.testing.assert_allclose(linalg.norm(np.float32([3e30, 4e30])).item(), 5e30, rtol=1e-6)
    np.testing.assert_allclose(linalg.norm(np.float32([3e-30, 4e-30])).item(), 5e-30, rtol=1e-6)
    assert linalg.norm(-3).item() == 3


@each_dtype
def test_cond(dtype, device, rng):
    a = invertible(rng, (6, 4, 4), dtype)
    for order in [None, *MATRIX_ORDERS]:
        assert_numpys(linalg.cond(put(a, device), order), np.linalg.cond(a, order))
        beside_zeros = linalg.cond(put(np.stack([0 * a[0], a[0]]), device), order)
        assert_numpys(beside_zeros, np.array([np.inf, np.linalg.cond(a[0], order)], a.real.dtype))


@pytest.mark.parametrize("dtype", ["int32", "float32", "complex128"])
def test_products_and_diagonals(dtype, device, rng):
    a = values(rng, (3, 4, 3), np.dtype(dtype), special=False)
    x = put(scatter(rng, a), device)
    assert_numpys(linalg.cross(x, x[0]), np.linalg.cross(a, a[0]))
    assert_numpys(linalg.cross(x, x[::-1, :1], axis=-3), np.linalg.cross(a, a[::-1, :1], axis=-3))
    assert_numpys(linalg.cross(x[0, 0], x[0, 1]), np.linalg.cross(a[0, 0], a[0, 1]))
    assert_numpys(linalg.outer(x[0, 0], x[0, :, 1]), np.linalg.outer(a[0, 0], a[0, :, 1]))
    for offset in [-5, -1, 0, 2]:
        same(linalg.diagonal(x, offset=offset), np.linalg.diagonal(a, offset=offset))
        assert_numpys(linalg.trace(x, offset=offset), np.linalg.trace(a, offset=offset))


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("bool", "float64"),
        ("uint8", "float64"),
        ("int64", "float64"),
        ("float16", "float16"),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        (ml_dtypes.float8_e4m3fn, "float32"),
    ],
)
def test_other_dtypes(dtype, result):
    a = np.array([[4, 0, 0], [1, 3, 0], [0, 1, 2]]).astype(dtype)
    for name in ["det", "inv", "pinv", "svdvals", "eigvalsh", "norm", "cond"]:
        got = get(getattr(linalg, name)(a))
        assert got.dtype == result, name
        want = getattr(np.linalg, name)(a.astype(float))
        np.testing.assert_allclose(got.astype(float), want, rtol=0.01, atol=1e-3)
    assert get(linalg.solve(a, a)).dtype == get(linalg.lstsq(a, a).solution).dtype == result
    assert get(linalg.eigvals(a)).dtype == ("complex128" if result == "float64" else "complex64")


def test_operands_promote():
    a = np.eye(2, dtype=np.float32)
    for dtype in ["int8", "float64", "complex64"]:
        b = np.ones(2, dtype)
        assert_numpys(linalg.solve(a, b), np.linalg.solve(a, b))


@pytest.mark.parametrize(
    "call",
    [
        "solve(eye, ones(2))",
        "solve(eye, ones(()))",
        "solve(ones((2, 3, 3)), ones((4, 3, 1)))",
        "lstsq(eye, ones(2))",
        "matrix_power(ones((2, 3)), 2)",
        "matrix_rank(eye, 1, rtol=1)",
        "pinv(eye, 1, rtol=1)",
        "norm(ones((2, 2, 2)), 2)",
        "norm(ones((2, 2, 2)), axis=(0, 1, 2))",
        "norm(eye, 3)",
        "norm(eye, 'max')",
        "norm(eye, axis=(0, 0))",
        "norm(eye, 1, axis=(0, 2))",
        "norm(ones(3), 'fro')",
        "vector_norm(ones(0), ord=-inf)",
        "matrix_norm(ones(3))",
        "cond(ones((0, 0)))",
        "cond(ones((2, 3)), 1)",
        "cross(ones(2), ones(2))",
        "cross(eye, eye, axis=2)",
        "outer(eye, eye)",
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError):
        eval(call, vars(linalg) | {"eye": ndrs.eye(3), "ones": ndrs.ones, "inf": ndrs.inf})


def test_inside_fuse(rng):
    x = ndrs.asarray(definite(rng, (40, 3, 3), np.float64))

    def work(x):
        y = x * 2 + 1
        parts = [linalg.inv(y) + 1, linalg.pinv(y), linalg.cross(y, x), linalg.cholesky(y)]
        return [*parts, y / linalg.norm(y, axis=-1, keepdims=True), linalg.lstsq(y, x).solution]

    for got, want in zip(ndrs.fuse(work)(x), work(x), strict=True):
        assert_numpys(got, get(want))


def test_numpys_functions_run_in_ndrs(rng):
    a = definite(rng, (3, 3), np.float64)
    x = ndrs.asarray(a)
    for name in ["cholesky", "det", "eigvalsh", "inv", "slogdet", "svdvals"]:
        function = getattr(np.linalg, name)
        assert_numpys(function(x), function(a))
        assert name in str(ndrs.explain(function, x))
    same(np.linalg.svd(x).U, np.linalg.svd(a).U)
    assert np.linalg.norm(x * 1e300).item() < np.inf


def test_the_error_class_is_numpys_and_is_looked_up_late():
    printed = run_python("""
        import sys
        from ndrs import linalg
        linalg.inv([[2.0]])
        print("numpy" in sys.modules)
        from ndrs.linalg import LinAlgError
        print(LinAlgError is sys.modules["numpy"].linalg.LinAlgError, hasattr(linalg, "other"))
    """)
    assert printed.split() == ["False", "True", "False"]


@pytest.mark.posix
def test_a_forked_child_can_use_it():
    printed = run_python("""
        import os
        import ndrs
        ndrs.set_num_threads(2)
        rng = ndrs.random.default_rng(0)
        matrices = [rng.standard_normal((200, 200)), rng.standard_normal((5000, 3, 3))]

        def work():
            results = [[ndrs.linalg.inv(x), ndrs.linalg.svd(x).U] for x in matrices]
            return [part.tolist() for parts in results for part in parts]

        before = work()
        if os.fork() == 0:
            os._exit(7 if work() == before else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert printed == "7"
