"""Matrices for the tests of `ndrs.linalg`, and checks of a decomposition against its definition."""

import ndrs
import numpy as np

from .support import get

DTYPES = [np.dtype(name) for name in ["float32", "float64", "complex64", "complex128"]]
linalg = ndrs.linalg


def wide(x):
    """A tensor's or an array's values in double precision."""
    array = get(x) if isinstance(x, ndrs.Tensor) else np.asarray(x)
    return array.astype(np.result_type(array, np.float64))


def adjoint(a):
    return a.mT.conj()


def gaussian(rng, shape, dtype):
    a = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        a = a + 1j * rng.standard_normal(shape)
    return a.astype(dtype)


def definite(rng, shape, dtype):
    a = wide(gaussian(rng, shape, dtype))
    return (a @ adjoint(a) + shape[-1] * np.eye(shape[-1])).astype(dtype)


def awkward(rng, side, dtype):
    """Named matrices with repeated, zero or widely spread singular values and eigenvalues."""
    index = np.arange(side)
    random = wide(gaussian(rng, (side, side), dtype))
    eye = np.eye(side)
    matrices = {
        "zeros": 0 * eye,
        "identity": eye,
        "ones": np.ones((side, side)) * random[0, 0],
        "counting": np.arange(side * side).reshape(side, side),
        "rank two": random[:, :2] @ random[:2],
        "zero rows": random * (index % 2)[:, None],
        "zero columns": random * (index % 3 == 0),
        "one element": np.outer(eye[-1], eye[0]),
        "Hilbert": 1 / (index + index[:, None] + 1),
        "graded": random * np.logspace(0, -30, side),
        "graded diagonal": np.diag(np.logspace(-30, 0, side)),
        "cycle": np.roll(eye, 1, 0),
        "reversal": eye[::-1],
        "shift": np.eye(side, k=1),
        "lower Jordan": 2 * eye + np.eye(side, k=-1),
        "upper ones": np.triu(np.ones((side, side))),
        "Wilkinson": np.diag(abs(index - side // 2)) + np.eye(side, k=1) + np.eye(side, k=-1),
        "checkerboard": (index + index[:, None]) % 2,
        "blocks": index // 3 == index[:, None] // 3,
        "orthogonal": np.linalg.qr(random).Q,
        "sparse": random * (rng.random((side, side)) < 2 / side),
    }
    return {name: np.asarray(matrix).astype(dtype) for name, matrix in matrices.items()}


def assert_near(got, want, a, size=None):
    """Equal but for what rounding explains in a decomposition of `a`, relative to `size`."""
    got = wide(got)
    assert got.shape == np.shape(want)
    if size is None:
        size = abs(wide(want)).max(initial=0)
    allowed = 10 * (min(a.shape[-2:]) + 4) * float(np.finfo(a.dtype).eps) * size
    assert abs(got - want).max(initial=0) <= allowed


def spectral_norm(a):
    return np.linalg.svdvals(wide(a)).max(initial=0)


def assert_orthonormal(columns, a):
    gram = adjoint(wide(columns)) @ wide(columns)
    assert_near(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), a, 1)


def check_qr(x, a, mode="reduced"):
    q, r = linalg.qr(x, mode=mode)
    for got, want in zip((q, r), np.linalg.qr(a, mode=mode), strict=True):
        assert (got.shape, get(got).dtype) == (want.shape, want.dtype)
    assert_orthonormal(q, a)
    assert (np.tril(get(r), -1) == 0).all()
    assert (np.linalg.diagonal(get(r)).imag == 0).all()
    assert_near(wide(q) @ wide(r), wide(a), a, spectral_norm(a))


def check_svd(x, a, full_matrices=False):
    u, s, vh = linalg.svd(x, full_matrices=full_matrices)
    *batch, rows, cols = a.shape
    short = min(rows, cols)
    assert u.shape == (*batch, rows, rows if full_matrices else short)
    assert vh.shape == (*batch, cols if full_matrices else short, cols)
    assert [get(part).dtype for part in (u, s, vh)] == [a.dtype, a.real.dtype, a.dtype]
    exact = np.linalg.svdvals(wide(a))
    for values in [s, linalg.svdvals(x)]:
        assert_near(values, exact, a)
        assert (np.diff(get(values)) <= 0).all() and (get(values) >= 0).all()
    assert_orthonormal(u, a)
    assert_orthonormal(adjoint(wide(vh)), a)
    rebuilt = (wide(u)[..., :short] * wide(s)[..., None, :]) @ wide(vh)[..., :short, :]
    assert_near(rebuilt, wide(a), a, exact.max(initial=0))


def check_eigh(x, a, triangle="L"):
    """`a` is the Hermitian matrix that the triangle of `x` stands for."""
    values, vectors = linalg.eigh(x, UPLO=triangle)
    assert (get(values).dtype, get(vectors).dtype) == (a.real.dtype, a.dtype)
    exact = np.linalg.eigvalsh(wide(a))
    for found in [values, linalg.eigvalsh(x, UPLO=triangle)]:
        assert_near(found, exact, a)
        assert (get(found)[..., 1:] >= get(found)[..., :-1]).all()
    assert_orthonormal(vectors, a)
    stretched = wide(vectors) * wide(values)[..., None, :]
    assert_near(wide(a) @ wide(vectors), stretched, a, abs(exact).max(initial=0))


def check_eig(x, a):
    values, vectors = linalg.eig(x)
    assert get(values).dtype == get(vectors).dtype == np.result_type(a, np.complex64)
    size = spectral_norm(a)
    stretched = wide(vectors) * wide(values)[..., None, :]
    assert_near(wide(a) @ wide(vectors), stretched, a, size)
    assert_near(np.linalg.norm(wide(vectors), axis=-2), np.ones(a.shape[:-1]), a)
    for found in [values, linalg.eigvals(x)]:
        assert_near(wide(found).sum(-1), np.linalg.trace(wide(a)), a, size * a.shape[-1] ** 0.5)
