"""The results of a run, by family."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .. import report

FAMILY_TARGET = 1.1
OVERALL_TARGET = 1.5
# The least ratio that any one point should have.
FLOOR = {"small": 0.5, "large": 0.8}


@dataclass(frozen=True)
class Result:
    name: str
    family: str
    size: str
    seconds: dict[str, float]
    # Why the peer does less, if it does.
    unequal: str | None

    @property
    def best_peer(self) -> str:
        return min(self.seconds.keys() - {"ndrs"}, key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.best_peer] / self.seconds["ndrs"]

    @property
    def is_missed(self) -> bool:
        return self.ratio < FLOOR[self.size] and not self.unequal

    def line(self) -> str:
        own = self.seconds["ndrs"] * 1e6
        peer = self.seconds[self.best_peer] * 1e6
        mark = "!" if self.is_missed else " "
        return f"{self.ratio:6.2f}×{mark}{own:10.2f} µs {peer:10.2f} {self.best_peer:7} {self.name}"


def by_family(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The results that count, with all of them last."""
    families = defaultdict(list)
    counted = [result for result in results if not result.unequal]
    for result in counted:
        families[result.family].append(result)
    return {**families, "all": counted}


def mean_ratio(results: Iterable[Result]) -> float:
    return statistics.geometric_mean(result.ratio for result in results)


def table(runs: dict[str, list[Result]]) -> str:
    """A column for each run, of each family's geometric mean and its points under the floor."""
    columns = [by_family(results) for results in runs.values()]
    rows = []
    for family, results in columns[0].items():
        cells = []
        for column in columns:
            missed = sum(result.is_missed for result in column[family])
            cells.append(f"{mean_ratio(column[family]):.2f}×" + f" ({missed})" * bool(missed))
        rows.append([family, str(len(results)), *cells])
    return report.markdown(["Family", "Points", *runs], rows)


def missed_points(results: list[Result]) -> str:
    lines = []
    for result in sorted(results, key=lambda result: result.ratio):
        if result.is_missed or result.unequal:
            reason = f", left out of the means: {result.unequal}" if result.unequal else ""
            lines.append(f"- `{result.name}`: {result.ratio:.2f}× {result.best_peer}{reason}")
    return "\n".join(lines)


def chart(runs: dict[str, list[Result]]) -> None:
    """Draws each family's geometric mean in each run."""
    from matplotlib.figure import Figure

    columns = {title: by_family(results) for title, results in runs.items()}
    first = next(iter(columns.values()))
    families = sorted(first, key=lambda family: (family == "all", mean_ratio(first[family])))
    axes = Figure(figsize=(7.5, 5.5), layout="constrained").subplots()
    for marker, (title, column) in zip("osD^v", columns.items(), strict=False):
        means = [mean_ratio(column[family]) for family in families]
        axes.plot(means, families, marker, label=title, alpha=0.8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="Speed of ndrs over that of the fastest peer: geometric mean", xlim=0)
    axes.grid(axis="y", linewidth=0.3)
    axes.legend(fontsize=8, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    report.save_figure(axes.figure, "api")
