"""Linear algebra: on batches of 3 × 3 and of 16 × 16 matrices, and on one large matrix."""

from __future__ import annotations

from .row import BOTH_SIZES, FLOATS, LARGE_ONLY, ONE_DTYPE, SAME, Row

DOUBLE = ("float64",)


def linalg(
    call: str,
    dtypes: tuple[str, ...] = FLOATS,
    sizes: tuple[str, ...] = LARGE_ONLY,
    torch: str | None = SAME,
    scipy: str | None = None,
) -> Row:
    return Row(
        f"xp.linalg.{call}",
        dtypes,
        torch=torch if torch in (SAME, None) else f"xp.linalg.{torch}",
        sizes=sizes,
        scipy=scipy and f"scipy.linalg.{scipy}",
    )


def decompositions(shape: str) -> list[Row]:
    """Singular vectors and eigenvectors have arbitrary signs, so only the values are compared."""
    general = f"general_{shape}"
    definite = f"definite_{shape}"
    is_one_matrix = shape == "square"
    sizes = BOTH_SIZES if is_one_matrix else LARGE_ONLY

    def row(call: str, scipy: str | None = None, dtypes: tuple[str, ...] = FLOATS) -> Row:
        # SciPy takes a batch in a Python loop.
        return linalg(call, dtypes, sizes, scipy=scipy if is_one_matrix else None)

    return [
        row(f"cholesky({definite})", f"cholesky({definite}, lower=True)"),
        row(f"det({general})", f"det({general})"),
        row(f"inv({general})", f"inv({general})"),
        row(f"solve({general}, {definite})", f"solve({general}, {definite})"),
        row(f"qr({general})", f"qr({general})"),
        row(f"eigh({definite})[0]", f"eigh({definite}, driver='evd')[0]"),
        row(f"eigvalsh({definite})", f"eigvalsh({definite})"),
        row(f"svd({general})[1]", f"svd({general})[1]"),
        row(f"svdvals({general})", f"svdvals({general})"),
        row(f"eig({general})[0].sum(-1)", dtypes=DOUBLE if is_one_matrix else FLOATS),
    ]


LINALG = [
    *decompositions("threes"),
    *decompositions("sixteens"),
    *decompositions("square"),
    linalg("eigvals(general_sixteens).sum(-1)", DOUBLE),
    linalg("slogdet(general_square)", DOUBLE, BOTH_SIZES),
    linalg("inv(general_sixteens)", ("complex64",)),
    linalg("inv(general_square)", ("complex64", "complex128")),
    linalg("eigh(definite_threes)[0]", ("complex128",)),
    linalg("pinv(general_threes)", ONE_DTYPE),
    linalg("matrix_rank(general_threes)", ONE_DTYPE),
    linalg("cond(general_threes)", ONE_DTYPE),
    linalg("matrix_power(general_sixteens, 5)", ONE_DTYPE),
    linalg(
        "lstsq(tall, tall[:, 0])[0]",
        DOUBLE,
        BOTH_SIZES,
        torch="lstsq(tall, tall[:, 0], driver='gelsd')[0]",
        scipy="lstsq(tall, tall[:, 0])[0]",
    ),
    linalg("norm(x)", FLOATS, BOTH_SIZES),
    linalg("vector_norm(points, axis=1)", FLOATS, BOTH_SIZES),
    linalg("matrix_norm(x, ord=1)", ONE_DTYPE, BOTH_SIZES),
    linalg("cross(points, points[0])", ONE_DTYPE, BOTH_SIZES, "cross(points, points[:1])"),
    linalg("outer(row, row)", ONE_DTYPE, BOTH_SIZES, None),
    linalg("diagonal(threes)", ONE_DTYPE, ("small",)),
    linalg("trace(threes)", ONE_DTYPE, BOTH_SIZES, "diagonal(threes).sum(-1)"),
]
