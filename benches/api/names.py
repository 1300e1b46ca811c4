"""NumPy's everyday names, arguments and attributes. Those that forward to NumPy have no row."""

from __future__ import annotations

from .row import FLOATS, SAME, SMALL_ONLY, Row


def constant(work: str, torch: str | None = None, numpy: str | None = SAME) -> Row:
    """Work that takes as long at any size."""
    return Row(work, torch=torch, numpy=numpy, sizes=SMALL_ONLY)


EVERYDAY_NAMES = [
    Row("xp.array(x)", torch="x.clone()"),
    constant("xp.array([1.5, 2.5, 3.5])", torch="xp.tensor([1.5, 2.5, 3.5])"),
    Row("xp.copy(x)", torch="x.clone()"),
    Row("xp.ascontiguousarray(x.T)", torch="x.T.contiguous()"),
    constant("xp.ascontiguousarray(x)", torch="x.contiguous()"),
    constant("xp.frombuffer(content, dtype)"),
    constant("xp.float32(1.5)"),
    *map(constant, ["xp.shape(x)", "xp.ndim(x)", "xp.size(x)", "xp.ravel(x)", "xp.transpose(x)"]),
    *map(constant, ["xp.swapaxes(x, 0, 1)", "xp.flipud(x)", "xp.fliplr(x)"]),
    *(constant(f"xp.atleast_{rank}d(row)", torch=SAME) for rank in (1, 2, 3)),
    *(Row(f"xp.{name}([x, y])") for name in ("hstack", "vstack", "dstack")),
    Row("xp.column_stack([v, w])"),
    Row("xp.append(v, w)", torch="xp.cat([v, w])"),
    Row("xp.identity(rows, dtype)", torch="xp.eye(rows, dtype=dtype)"),
    Row("xp.tri(rows, dtype=dtype)", FLOATS, torch="xp.ones(rows, rows, dtype=dtype).tril()"),
    Row("xp.diag(row)", FLOATS),
    constant("xp.diag(x)", torch=SAME),
    constant("x.diagonal()", torch=SAME),
    Row("xp.trace(x)", FLOATS),
    Row("xp.isclose(x, y)", FLOATS),
    Row("xp.allclose(x, x)", FLOATS),
    Row("xp.array_equal(x, x)", FLOATS, torch=None),
    Row("xp.flatnonzero(mask)", ("bool",), torch="mask.ravel().nonzero()[:, 0]"),
    Row("xp.argwhere(mask)", ("bool",)),
    Row("xp.where(mask)", ("bool",)),
    Row("xp.round(x, decimals=2)", FLOATS),
    Row("xp.add(x, y, dtype=xp.float32)", ("uint8",), torch="x.float() + y"),
    Row("xp.divide(x, y, out=target, where=mask)", FLOATS, torch=None),
    Row("x.conjugate()", ("complex64",), torch="x.conj_physical()"),
    Row("x.copy().sort()", torch=None, is_checked=False),
    constant("x.flat[7]"),
    constant("target.flat[7] = 1"),
    Row("target.flat[:: columns + 1] = 1", torch=None),
    Row("x.flat[places]", torch="x.take(places)"),
    constant("list(row.flat)"),
    Row("target.put(shuffled, v)", torch=None),
    constant("x.flags.writeable"),
    constant("xp.issubdtype(x.dtype, xp.floating)"),
    constant("x.to_numpy()", torch="x.numpy()", numpy=None),
]
