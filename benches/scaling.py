"""ndrs against itself: by instruction set, by threads, by size, and by the length of a function.

python -m benches.scaling [--write]
"""

from __future__ import annotations

import math
import statistics
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import ndrs

from . import report
from .cases import CASES, CPU, Case, Sizes
from .race import Call, race

# A case that moves this many bytes is taken to exceed the cache.
PAST_CACHE = 120_000_000


def call(case: Case, sizes: Sizes) -> tuple[Call, int]:
    """The case, and the bytes that it reads and writes."""
    own = case.ndrs or partial(case.array, ndrs)
    inputs = [ndrs.asarray(x) for x in case.data(sizes)]
    run = partial(ndrs.fuse(own) if case.fused else own, *inputs)
    return run, sum(x.nbytes for x in [*inputs, run()])


def times(factor: int) -> Sizes:
    return replace(
        CPU,
        matrix=(factor * CPU.matrix[0], CPU.matrix[1]),
        rows=(factor * CPU.rows[0], CPU.rows[1]),
        images=factor * CPU.images,
        frames=(factor,),
    )


def peak_bytes(run: Call) -> int:
    """How far resident memory rises during a call. It needs Linux."""

    def status(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) * 1024

    ndrs.empty_cache()
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS:")
    run()
    return status("VmHWM:") - before


def under(isa: str, threads: int, run: Call) -> object:
    ndrs.set_isa(isa)
    ndrs.set_num_threads(threads)
    return run()


def by_size(case: Case, moved: int) -> list[str]:
    """Time and peak memory per element at ten times the size, over those just past the cache."""
    factors = [min(math.ceil(PAST_CACHE / moved), 9), 10]
    runs = [call(case, times(factor)) for factor in factors]
    if runs[1][1] == moved:
        return ["", ""]
    seconds = race(
        {str(factor): run for factor, (run, _) in zip(factors, runs, strict=True)}
    ).values()
    # With the inputs counted, since a reduction allocates next to nothing.
    peaks = [peak_bytes(run) + size - run().nbytes for run, size in runs]
    return [f"{large / small * factors[0] / 10:.2f}" for small, large in (seconds, peaks)]


def chain(count: int, x: ndrs.Tensor) -> ndrs.Tensor:
    for _ in range(count // 2):
        x = x * 0.5 + 1
    return x


def main() -> None:
    best = ndrs.get_isa()
    cores = ndrs.get_num_threads()
    rows = []
    shares = []
    other = "avx2" if best == "avx512" else "baseline"
    counts = sorted({cores, *(2**n for n in range(cores.bit_length()))} - {1})
    for case in CASES:
        run, moved = call(case, CPU)
        settings = [(other, cores), (best, 1), *((best, count) for count in counts)]
        slower, alone, *shared = race(
            {str(one): partial(under, *one, run) for one in settings}
        ).values()
        shares.append(shared[-1] / slower)
        rows.append(
            [
                case.name,
                f"{shares[-1]:.2f}",
                *(f"{alone / one:.2f}" for one in shared),
                *by_size(case, moved),
            ]
        )
    short, long = race(
        {str(n): partial(ndrs.fuse(chain), n, ndrs.ones(1000)) for n in (1000, 10_000)}
    ).values()
    head = [
        "Case",
        f"{other} speed",
        *(f"{count} threads over 1" for count in counts),
        "Time at 10×",
        "Memory at 10×",
    ]
    text = "\n\n".join(
        [
            f"{report.machine()}.",
            report.markdown(head, rows),
            f"Geometric mean with {other}: {statistics.geometric_mean(shares):.2f} of the speed "
            f"with {best}. A fused function takes {report.milliseconds(short)} ms for 1,000 ops "
            f"and {report.milliseconds(long)} ms for 10,000.",
        ]
    )
    print(text)
    if "--write" in sys.argv:
        report.publish("scaling", text)


if __name__ == "__main__":
    main()
