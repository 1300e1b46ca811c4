"""Results as Markdown."""

from __future__ import annotations

import platform
import re
import statistics
from pathlib import Path

import jax
import ndrs
import numpy as np
import torch

from .contenders import Result


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return np.format_float_positional(seconds * 1e3, 3, unique=False, fractional=False, trim="-")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.machine()


def setting(device: str) -> str:
    cpu = f"{processor()}, {ndrs.get_num_threads()} threads, {ndrs.get_isa()}"
    return (
        f"{cpu if device == 'cpu' else ndrs.cuda.device_name()}; NumPy "
        f"{np.__version__}, PyTorch {torch.__version__.split('+')[0]}, JAX {jax.__version__}."
    )


def table(results: list[Result], device: str, summarise: bool) -> str:
    names = list(dict.fromkeys(name for result in results for name in result.seconds))
    rows = [["Case", names[0], "first call", *names[1:], "Ratio", "Target"]]
    rows.append(["---", *["---:"] * (len(rows[0]) - 1)])
    for result in results:
        first, *rest = (milliseconds(result.seconds.get(name)) for name in names)
        target = f"{result.target:g}×" + " (missed)" * (result.ratio < result.target)
        ratio = f"{result.ratio:.2f}×"
        rows.append([result.name, first, milliseconds(result.first_call), *rest, ratio, target])
    mean = statistics.geometric_mean(result.ratio for result in results)
    lost = ", ".join(result.name for result in results if result.ratio < 1) or "none"
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    summary = f"Geometric mean: {mean:.2f}× the best peer. Cases lost: {lost}."
    return "\n\n".join([setting(device), lines, *[summary] * summarise])


def publish(page: Path, section: str, text: str) -> None:
    """Replaces what stands between a section's two markers."""
    start, end = f"<!-- {section} -->\n", f"\n<!-- /{section} -->"
    before, rest = page.read_text().split(start)
    page.write_text(before + start + text + end + rest.split(end)[1])
