"""Results as Markdown."""

from __future__ import annotations

import platform
import re
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ndrs
import numpy as np

if TYPE_CHECKING:
    from .contenders import Result

DOCS = Path(__file__).parent.parent / "docs"


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return np.format_float_positional(seconds * 1e3, 3, unique=False, fractional=False, trim="-")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def machine() -> str:
    return f"{processor()}, {ndrs.get_num_threads()} threads, {ndrs.get_isa()}"


def setting(device: str) -> str:
    peers = {"NumPy": "numpy", "PyTorch": "torch", "JAX": "jax"}
    versions = ", ".join(
        f"{name} {version(package).split('+')[0]}" for name, package in peers.items()
    )
    return f"{machine() if device == 'cpu' else ndrs.cuda.device_name()}; {versions}."


def markdown(head: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *rows])


def table(results: list[Result], device: str, summarise: bool) -> str:
    names = list(dict.fromkeys(name for result in results for name in result.seconds))
    rows = []
    for result in results:
        first, *rest = (milliseconds(result.seconds.get(name)) for name in names)
        target = f"{result.target:g}×" + " (missed)" * (result.ratio < result.target)
        ratio = f"{result.ratio:.2f}×"
        rows.append([result.name, first, milliseconds(result.first_call), *rest, ratio, target])
    mean = statistics.geometric_mean(result.ratio for result in results)
    lost = ", ".join(result.name for result in results if result.ratio < 1) or "none"
    lines = markdown(["Case", names[0], "first call", *names[1:], "Ratio", "Target"], rows)
    summary = f"Geometric mean: {mean:.2f}× the best peer. Cases lost: {lost}."
    return "\n\n".join([setting(device), lines, *[summary] * summarise])


def chart(results: list[Result], device: str) -> None:
    """Draws each case's ratio to the best peer."""
    from matplotlib.figure import Figure

    results = sorted(results, key=lambda result: result.ratio)
    axes = Figure(figsize=(7.5, 0.9 + 0.21 * len(results)), layout="constrained").subplots()
    ratios = [result.ratio for result in results]
    bars = axes.barh(
        [result.name for result in results],
        ratios,
        color=["#2a6fb0" if ratio >= 1 else "#c4622d" for ratio in ratios],
    )
    axes.bar_label(
        bars,
        [f"{result.ratio:.2f}× {result.best_peer}" for result in results],
        padding=3,
        fontsize=8,
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlabel="Speed of ndrs over that of the fastest peer, which is named",
        xlim=(0, 1.25 * max(ratios)),
    )
    axes.set_title(setting(device), fontsize=8)
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    save_figure(axes.figure, device)


def save_figure(figure: Any, name: str) -> None:
    """Writes a chart to the docs, with the same bytes for the same figures."""
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(DOCS / f"{name}.svg", metadata={"Date": None})


def publish(section: str, text: str, page: str = "benchmarks.md") -> None:
    """Replaces what stands between a section's two markers."""
    path = DOCS / page
    start = f"<!-- {section} -->\n"
    end = f"\n<!-- /{section} -->"
    before, rest = path.read_text().split(start)
    path.write_text(before + start + text + end + rest.split(end)[1])
