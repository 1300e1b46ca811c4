"""Medians, quantiles, partial sorts, and the reductions that skip NaN."""

from __future__ import annotations

from .row import COMMON, FLOATS, Row

AXES = (0, 1)

# PyTorch's median is the lower of the middle two, which is no more work to find.
QUANTILES = [
    Row("xp.median(v)", COMMON),
    *(Row(f"xp.median(x, {axis})", COMMON) for axis in AXES),
    Row("xp.median(points, 1)"),
    Row("xp.quantile(v, 0.9)", FLOATS),
    *(Row(f"xp.quantile(x, 0.9, {axis})", FLOATS) for axis in AXES),
    Row("xp.percentile(v, [1, 25, 50, 75, 99])", COMMON, torch=None),
    Row("xp.percentile(x, [25, 75], 1, method='nearest')", COMMON, torch=None),
]

# Each library leaves a partition in its own order, so a row reads the one position that is defined.
# Each also breaks ties in its own way, so positions are not compared.
PARTIAL_SORTS = [
    Row("xp.partition(v, size // 2)[size // 2]", COMMON, "v.kthvalue(size // 2 + 1).values"),
    Row("xp.partition(x, 9, 1)[:, 9]", COMMON, "x.kthvalue(10, 1).values"),
    Row("xp.partition(x, rows // 2, 0)[rows // 2]", COMMON, "x.kthvalue(rows // 2 + 1, 0).values"),
    Row("xp.partition(v, [9, size // 2, -9])[9]", torch=None),
    Row("xp.argpartition(v, size // 2)", COMMON, "v.kthvalue(size // 2 + 1)", is_checked=False),
    Row("xp.argpartition(x, 9, 1)", COMMON, "x.kthvalue(10, 1)", is_checked=False),
    Row(
        "xp.argpartition(x, rows // 2, 0)", COMMON, "x.kthvalue(rows // 2 + 1, 0)", is_checked=False
    ),
    Row("xp.topk(v, 10).values", COMMON, numpy="xp.sort(xp.partition(v, -10)[-10:])[::-1]"),
    *(Row(f"xp.topk(x, 5, {axis}).values", COMMON, numpy=None) for axis in AXES),
    Row("xp.topk(v, size // 4).values", numpy=None),
]

WITHOUT_NANS = [
    *(
        Row(f"xp.{name}(gappy{axis})", FLOATS)
        for name in ["nansum", "nanmean", "nanmedian"]
        for axis in ["", ", 0", ", 1"]
    ),
    *(
        Row(f"xp.{name}(gappy{axis})", FLOATS, torch=None)
        for name in ["nanmax", "nanstd", "nanargmax"]
        for axis in ["", ", 0", ", 1"]
    ),
    *(
        Row(f"xp.{name}(gappy, 1)", torch=None)
        for name in ["nanmin", "nanvar", "nanargmin", "nancumsum"]
    ),
    *(Row(f"xp.{name}(gappy_near_one, 1)", torch=None) for name in ["nanprod", "nancumprod"]),
    Row("xp.nansum(x)", ("int64", "uint8")),
    Row("xp.nanquantile(gappy, 0.9, 1)"),
    Row("xp.nanpercentile(gappy, [25, 75])", torch=None),
]

ORDER_STATISTICS = [*QUANTILES, *PARTIAL_SORTS, *WITHOUT_NANS]
