"""Einstein summation, NumPy's other products, and the functions that count and interpolate."""

from __future__ import annotations

from .row import FLOATS, ONE_DTYPE, SMALL_ONLY, Row


def einsum(subscripts: str, operands: str, dtypes: tuple[str, ...] = ONE_DTYPE) -> Row:
    return Row(f"xp.einsum({subscripts!r}, {operands})", dtypes)


EINSUM = [
    einsum("ij,jk->ik", "left, right", FLOATS),
    einsum("bhqd,bhkd->bhqk", "queries, keys"),
    einsum("bhqd,bgkd->bhgqk", "queries, keys[:, :2]"),
    einsum("bhqk,bhkd->bqhd", "scores, keys"),
    einsum("bij,bjk->bik", "sixteens, sixteens", FLOATS),
    einsum("bij,bkj->bik", "threes, threes"),
    einsum("...ij,...j->...i", "fours, fours[:, 0]"),
    einsum("ij,ij->i", "x, y", FLOATS),
    einsum("ij,ij->j", "x, y"),
    einsum("ni,ni->n", "points, points"),
    einsum("ij,ij", "x, y"),
    einsum("ij,j->i", "x, row"),
    einsum("i,j->ij", "column[:, 0], row", FLOATS),
    einsum("ij->j", "x"),
    einsum("ii", "square"),
    einsum("bii->b", "sixteens"),
    Row(
        "xp.einsum('ij,jk,kl->il', left, right, right.T)",
        numpy="xp.einsum('ij,jk,kl->il', left, right, right.T, optimize=True)",
    ),
    einsum("i,ij,j", "column[:, 0], x, row"),
]

DOTS = [
    Row("xp.dot(left, right)", FLOATS, torch="left @ right"),
    Row("v.dot(w)", FLOATS),
    Row("xp.inner(left, left)"),
    Row("xp.outer(column[:, 0], row)", FLOATS),
    Row("xp.vdot(v, w)", ("float32", "complex128")),
]

HISTOGRAMS = [
    Row("xp.bincount(v)", ("int64", "uint8")),
    Row("xp.bincount(labels)", ("int64",)),
    Row("xp.bincount(counts, v)", FLOATS),
    Row("xp.histogram(v, 100)", FLOATS),
    Row("xp.histogram(v, 64, (-2, 2))[0]", FLOATS, torch="xp.histc(v, 64, -2, 2)"),
    Row("xp.histogram(v, 256, (0, 256))", ("uint8",), torch=None),
    Row("xp.histogram(v, edges)", FLOATS),
    Row("xp.histogram(v, 10, weights=w)", FLOATS, torch="xp.histogram(v, 10, weight=w)"),
    Row("xp.interp(v, edges, w[:100])", FLOATS, torch=None),
    Row("xp.interp(ordered, edges, w[:100])", ("float64",), torch=None),
    Row("xp.interp(v, ordered, w)", ("float64",), torch=None),
    Row("xp.interp(one, ordered, w)", ("float64",), torch=None, sizes=SMALL_ONLY),
]

UNIQUE = [
    Row("xp.unique(labels)", ("float32", "int64")),
    Row("xp.unique(v, return_counts=True)", ("float64", "uint8")),
    Row("xp.unique(labels, return_inverse=True)", ("float32", "int64")),
    Row("xp.unique(pairs, axis=0)", ("int64",), torch="xp.unique(pairs, dim=0)"),
]

WINDOWS = [
    Row(
        "xp.sliding_window_view(v, 5)",
        torch="v.unfold(0, 5, 1)",
        numpy="xp.lib.stride_tricks.sliding_window_view(v, 5)",
        sizes=SMALL_ONLY,
    ),
    Row(
        "xp.sliding_window_view(v, 16).mean(axis=1)",
        torch="v.unfold(0, 16, 1).mean(1)",
        numpy="xp.lib.stride_tricks.sliding_window_view(v, 16).mean(axis=1)",
    ),
]
