"""The decompositions of `ndrs.linalg`, against their definitions and NumPy's values.

Small matrices in a batch or alone, and large ones of one or several panels, take different paths.
"""

import ndrs
import numpy as np
import pytest

from .matrices import (
    DTYPES,
    adjoint,
    assert_near,
    awkward,
    check_eig,
    check_eigh,
    check_qr,
    check_svd,
    definite,
    gaussian,
    linalg,
    wide,
)
from .support import get, put, same, scatter

SQUARES = [
    *[(side, side) for side in [0, 1, 2, 3, 7, 17, 33, 64, 65, 139]],
    *[(0, 3, 3), (2, 0, 0), (9, 1, 1), (11, 2, 2), (3, 7, 3, 3), (9, 16, 16), (5, 32, 32)],
    (2, 40, 40),
]
OBLONGS = [(3, 0), (1, 5), (9, 4, 2), (5, 30, 7), (40, 1), (50, 37), (150, 70), (2, 200, 9)]
ALL_SHAPES = SQUARES + OBLONGS + [(*shape[:-2], shape[-1], shape[-2]) for shape in OBLONGS]
SQUARE_ONLY = ["cholesky", "det", "slogdet", "inv", "eig", "eigvals", "eigh", "eigvalsh"]
ANY_MATRIX = ["qr", "svd", "svdvals", "pinv"]
BUILT_ON_ITERATION = [
    "eig",
    "eigvals",
    "eigh",
    "eigvalsh",
    "svd",
    "svdvals",
    "pinv",
    "matrix_rank",
    "cond",
]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def hermitian(a):
    return a / 2 + adjoint(a) / 2


@each_dtype
def test_qr(dtype, device, rng):
    for shape in ALL_SHAPES:
        a = gaussian(rng, shape, dtype)
        x = put(scatter(rng, a), device)
        check_qr(x, a)
        check_qr(x, a, "complete")
        same(linalg.qr(x, mode="r"), linalg.qr(x).R)
        if dtype == np.float64:
            np.testing.assert_allclose(get(linalg.qr(x).R), np.linalg.qr(a).R, atol=1e-10)


@each_dtype
def test_svd(dtype, device, rng):
    for shape in ALL_SHAPES:
        a = gaussian(rng, shape, dtype)
        x = put(scatter(rng, a), device)
        check_svd(x, a)
        check_svd(x, a, full_matrices=True)
    same(linalg.svd(x, compute_uv=False), linalg.svdvals(x))


@each_dtype
def test_eigh_reads_one_triangle(dtype, device, rng):
    for shape in SQUARES:
        a = hermitian(gaussian(rng, shape, dtype))
        below = np.tri(shape[-1], dtype=bool)
        check_eigh(put(scatter(rng, np.where(below, a, np.nan)), device), a)
        check_eigh(put(np.where(below.T, a, np.nan), device), a, "U")


@each_dtype
def test_cholesky_reads_one_triangle(dtype, device, rng):
    for shape in SQUARES:
        a = definite(rng, shape, dtype)
        below = np.tri(shape[-1], dtype=bool)
        want = np.linalg.cholesky(wide(a))
        lower = linalg.cholesky(put(scatter(rng, np.where(below, a, np.nan)), device))
        upper = linalg.cholesky(put(np.where(below.T, a, np.nan), device), upper=True)
        assert_near(lower, want, a)
        assert_near(upper, adjoint(want), a)
        assert get(lower).dtype == dtype and upper.is_contiguous()


@each_dtype
def test_eig(dtype, device, rng):
    for shape in SQUARES:
        a = gaussian(rng, shape, dtype)
        x = put(scatter(rng, a), device)
        check_eig(x, a)
        want = np.linalg.eigvals(wide(a))
        distances = abs(wide(linalg.eigvals(x))[..., None, :] - want[..., None])
        assert (distances.min(-1, initial=np.inf) < 1e-4).all()


@each_dtype
@pytest.mark.parametrize(
    "side", [3, 6, 12, 45, pytest.param(150, marks=pytest.mark.heavy)], ids=str
)
def test_awkward_matrices(side, dtype, rng):
    failures = []
    for name, a in awkward(rng, side, dtype).items():
        if side == 12:
            a = np.stack([a, a.T, -a, a[::-1]])
        cases = [(check_qr, a), (check_svd, a), (check_svd, a[..., : side // 2])]
        for check, matrix in [*cases, (check_eigh, hermitian(a)), (check_eig, a)]:
            try:
                check(ndrs.asarray(matrix), matrix)
            except (AssertionError, np.linalg.LinAlgError) as error:
                failures.append(f"{check.__name__} of {name}: {error}")
    assert failures == []


@each_dtype
@pytest.mark.parametrize("shape", [(5, 4, 4), (40, 40)], ids=str)
def test_huge_and_tiny_entries(shape, dtype, rng):
    info = np.finfo(dtype)
    for scale in [info.max / 2**7, np.sqrt(info.max), np.sqrt(info.tiny) / 99, info.tiny * 2**9]:
        a = gaussian(rng, shape, dtype) * scale
        x = ndrs.asarray(a)
        check_qr(x, a)
        check_svd(x, a)
        check_eig(x, a)
        check_eigh(ndrs.asarray(hermitian(a)), hermitian(a))


@pytest.mark.parametrize("shape", [(3, 3), (40, 40)], ids=str)
def test_subnormal_entries(shape, rng):
    integers = rng.integers(-99, 99, shape) * 2.0**20
    tiny = ndrs.asarray(np.ldexp(integers, -1074))
    for name in ["svdvals", "eigvalsh"]:
        got = np.ldexp(get(getattr(linalg, name)(tiny)), 1074)
        np.testing.assert_allclose(got, getattr(np.linalg, name)(integers), atol=1)


def test_a_tall_float32_matrix_keeps_its_small_columns(rng):
    a = gaussian(rng, (200_000, 3), np.float32) * np.float32(0.01) + np.float32(1)
    np.testing.assert_allclose(get(linalg.svdvals(a)), np.linalg.svdvals(wide(a)), rtol=1e-3)
    np.testing.assert_allclose(get(linalg.qr(a).R), np.linalg.qr(wide(a)).R, rtol=1e-2)


def test_eig_balances(rng):
    a = gaussian(rng, (8, 8), np.float64)
    scales = np.logspace(-40, 40, 8)
    got = get(linalg.eigvals(a * scales / scales[:, None]))
    np.testing.assert_allclose(np.sort(got), np.sort(np.linalg.eigvals(a)), atol=1e-12)
    triangular = np.tril(gaussian(rng, (30, 30), np.float64))
    assert sorted(get(linalg.eigvals(triangular)).real) == sorted(np.diag(triangular))


@pytest.mark.parametrize("shape", [(3, 3), (9, 5, 5), (70, 70)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_entries_that_are_not_finite(shape, dtype, rng):
    for value in [np.nan, np.inf, -np.inf]:
        a = definite(rng, shape, dtype)
        a.reshape(-1, *shape[-2:])[-1, 2, 1] = value
        for name in BUILT_ON_ITERATION:
            with pytest.raises(np.linalg.LinAlgError, match="NaN or infinity"):
                getattr(linalg, name)(a)
        assert not np.isfinite(get(linalg.qr(a).R)).all()
        if np.isnan(value):
            for name in ["cholesky", "det", "inv"]:
                assert np.isnan(get(getattr(linalg, name)(a))).any()
            assert np.isnan(get(linalg.solve(a, a))).any()


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (9, 5, 5), (70, 70)], ids=str)
def test_a_matrix_that_is_not_positive_definite(shape, rng):
    for value in [0, -1]:
        a = definite(rng, shape, np.float64)
        a.reshape(-1)[-1] = value
        with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
            linalg.cholesky(a)


def every_decomposition(x):
    parts = [linalg.cholesky(x), linalg.inv(x), *linalg.slogdet(x), *linalg.qr(x)]
    return [*parts, *linalg.eigh(x), *linalg.svd(x), linalg.svdvals(x), linalg.eigvalsh(x)]


@pytest.mark.parametrize("shape", [(3001, 3, 3), (203, 9, 9), (5, 50, 50), (200, 200)], ids=str)
def test_threads_do_not_change_a_result(shape, rng):
    x = ndrs.asarray(definite(rng, shape, np.float64))
    ndrs.set_num_threads(1)
    alone = every_decomposition(x)
    ndrs.set_num_threads(3)
    for got, want in zip(every_decomposition(x), alone, strict=True):
        same(got, want, zeros=False)


@each_dtype
def test_each_instruction_set_gives_the_same_bits(dtype, backend, rng):
    a = definite(rng, (13, 5, 5), dtype) * gaussian(rng, (13, 1, 1), np.float32) ** 2
    results = every_decomposition(put(a, backend))
    ndrs.set_isa("baseline")
    for got, want in zip(results, every_decomposition(put(a)), strict=True):
        same(got, want)


def test_bad_arguments():
    for name in SQUARE_ONLY + ANY_MATRIX:
        function = getattr(linalg, name)
        shapes = [(), (3,)] if name in ANY_MATRIX else [(), (3,), (2, 3)]
        for shape in shapes:
            with pytest.raises(linalg.LinAlgError, match=f"{name}: shape"):
                function(ndrs.ones(shape))
        with pytest.raises(TypeError):
            function(ndrs.zeros((2, 2), [("field", "float32")]))
    with pytest.raises(ValueError, match="mode"):
        linalg.qr(ndrs.eye(2), mode="raw")
    with pytest.raises(ValueError, match="UPLO"):
        linalg.eigh(ndrs.eye(2), UPLO="X")
    with pytest.raises((MemoryError, ValueError)):
        linalg.svd(ndrs.ones((2**30, 0)))
    with pytest.raises((MemoryError, ValueError)):
        linalg.inv(ndrs.broadcast_to(ndrs.eye(3), (2**50, 3, 3)))
