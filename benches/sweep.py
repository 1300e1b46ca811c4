"""Looks for cliffs: ndrs against NumPy, away from the shapes and dtypes of the main cases.

python -m benches.sweep [PATTERN] [--write]
"""

from __future__ import annotations

import argparse
import re
import statistics
import sys
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import ndrs
import numpy as np

from . import report

# NumPy's time over ndrs's, below which a point is a cliff.
CLIFF = 1 / 1.25
MAPS = ["x + y", "x * 3", "x.copy()", "x.astype(other)", "x > y", "xp.where(mask, x, y)"]
FOLDS = ["x.sum()", "x.max()", "x.argmax()", "xp.cumsum(x, axis=-1)", "xp.concat([x, y], axis=-1)"]
BY_AXIS = [f"x.{op}(axis={axis})" for op in ("sum", "max", "argmax") for axis in (0, -1)]
PICKS = ["x[rows]", "x[mask]", "xp.sort(x)"]
ALL = [*MAPS, *FOLDS, *PICKS]
DTYPES = ["float64", "float16", "bfloat16", "int64", "int32", "int16", "uint8"]


@dataclass(frozen=True)
class Group:
    """Some work on two arrays of a shape, seen through a view."""

    family: str
    shape: tuple[int, ...]
    work: list[str]
    dtype: str = "float32"
    view: str = ""


def groups() -> Iterator[Group]:
    for size in [16, 251, 4099, 65537, 1_000_003, 16_777_259]:
        yield Group("sizes", (size,), ALL)
    yield Group("sizes", (250_000_013,), [*MAPS[:4], *FOLDS[:3]])
    for shape in [(7, 13), (127, 131), (1009, 1013), (100_003, 17), (17, 100_003)]:
        yield Group("prime extents", shape, [*ALL, *BY_AXIS, "x - y[0]", "x - y[:, :1]"])
    for channels in (1, 2, 3, 4):
        for dtype in ("uint8", "float32"):
            work = [
                "x * y[0, 0]",
                "x.sum(axis=(0, 1))",
                "x.transpose(2, 0, 1).copy()",
                "x[..., 0].copy()",
                "x[:, ::-1].copy()",
            ]
            yield Group("channels", (479, 641, channels), [*work, *BY_AXIS, *FOLDS[3:]], dtype)
    for shape in [
        (31, 29, 37, 23),
        (11, 13, 17, 19, 23),
        (7, 11, 5, 13, 17, 9),
        (3, 2, 5, 2, 3, 2),
    ]:
        yield Group(
            "ranks", shape, [*ALL, *BY_AXIS, "x.sum(axis=(0, 2))", "x + y[:, :1]", "x.T.copy()"]
        )
    for view in ["[::2, ::3]", "[:, ::-1]", "[::-1]", "[5:-5, 7:-7]", ".T"]:
        for shape in [(61, 67), (1009, 1013)]:
            yield Group("views", shape, [*ALL, *BY_AXIS], view=view)
    yield Group("views", (31, 29, 37, 23), [*ALL, *BY_AXIS], view=".transpose(2, 0, 3, 1)")
    for dtype in DTYPES:
        for shape in [(61, 67), (1009, 1013)]:
            yield Group("dtypes", shape, [*ALL, *BY_AXIS], dtype)


def namespaces(group: Group) -> list[dict[str, Any]]:
    """The names that the work uses, for ndrs and for NumPy."""
    rng, dtype = np.random.default_rng(0), getattr(ml_dtypes, group.dtype, group.dtype)
    scale = 100 if "int" in group.dtype else 1
    arrays = {
        name: (rng.random(group.shape, np.float32) * scale).astype(dtype, copy=False)
        for name in "xy"
    }
    arrays["mask"] = arrays["x"] > arrays["y"]
    spaces = []
    for xp in (ndrs, np):
        space = {name: eval(f"a{group.view}", {"a": xp.asarray(a)}) for name, a in arrays.items()}
        rows = np.random.default_rng(0).integers(0, len(space["x"]), min(len(space["x"]), 1 << 22))
        other = xp.float64 if group.dtype == "float32" else xp.float32
        spaces.append(space | {"xp": xp, "rows": xp.asarray(rows), "other": other})
    return spaces


def check(work: str, spaces: list[dict[str, Any]]) -> None:
    got, names = eval(work, spaces[0]).numpy(), spaces[1]
    if "sum" in work and got.dtype.kind not in "iu":
        # NumPy's own sums of narrow floats are too far off to compare with.
        want = eval(
            work.replace("sum(x", "sum(x.astype(float)").replace(".sum(", ".astype(float).sum("),
            names,
        )
        assert np.allclose(
            got.astype(float),
            want.astype(got.dtype).astype(float),
            rtol=2 * float(ml_dtypes.finfo(got.dtype).eps) + 1e-6,
        ), work
    else:
        assert np.array_equal(got, eval(work, names)), work


def ratio(work: str, spaces: list[dict[str, Any]], rounds: int) -> float:
    """NumPy's median time over ndrs's, taking turns."""
    timers = [timeit.Timer(work, globals=space) for space in spaces]
    repeats = [max(1, int(0.003 / min(timer.repeat(2, 1)))) for timer in timers]
    turns = [
        [timer.timeit(n) / n for timer, n in zip(timers, repeats, strict=True)]
        for _ in range(rounds)
    ]
    mine, theirs = (statistics.median(times) for times in zip(*turns, strict=True))
    return theirs / mine


def summary(points: list[tuple[str, str, float]]) -> str:
    rows = []
    for family in dict.fromkeys(point[0] for point in points):
        own = [point[2] for point in points if point[0] == family]
        rows.append(
            [
                family,
                str(len(own)),
                f"{statistics.geometric_mean(own):.2f}×",
                f"{min(own):.2f}×",
                str(sum(one < CLIFF for one in own)),
            ]
        )
    cliffs = [
        f"- `{name}`: {one:.2f}×"
        for _, name, one in sorted(points, key=lambda point: point[2])
        if one < CLIFF
    ]
    return "\n\n".join(
        [
            f"{report.machine()}; NumPy {np.__version__}.",
            report.markdown(["Family", "Points", "Geometric mean", "Worst", "Cliffs"], rows),
            "\n".join(["The cliffs:\n", *cliffs]) if cliffs else "There are no cliffs.",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.sweep", description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression for the points to run"
    )
    parser.add_argument("--write", action="store_true", help="put the summary in the docs")
    options, points = parser.parse_args(), []
    for group in groups():
        names = {work: f"{work} on {group.dtype} {group.shape}{group.view}" for work in group.work}
        names = {work: name for work, name in names.items() if re.search(options.pattern, name)}
        spaces = namespaces(group) if names else []
        for work, name in names.items():
            check(work, spaces)
            # A point that looks slow is measured again at length, and that figure stands.
            measured = ratio(work, spaces, 3)
            points.append(
                (group.family, name, measured if measured > 1 else ratio(work, spaces, 11))
            )
            print(f"{points[-1][2]:6.2f}× {name}", file=sys.stderr)
    print(summary(points))
    if options.write:
        report.publish("sweep", summary(points))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
