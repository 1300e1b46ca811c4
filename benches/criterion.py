"""Summarises the last run of the Rust benchmarks. `make bench-rust` runs both."""

from __future__ import annotations

import json
import statistics
import sys
import tomllib

from . import report

ROOT = report.DOCS.parent
LIBRARIES = ["ndrs", "ndarray", "candle"]


def main() -> None:
    rows = []
    ratios = []
    for case in sorted((ROOT / "benches/rust/target/criterion").glob("*/ndrs")):
        files = [case.parent / name / "new/estimates.json" for name in LIBRARIES]
        seconds = [
            json.loads(file.read_text())["median"]["point_estimate"] / 1e9
            if file.exists()
            else None
            for file in files
        ]
        ratios.append(min(filter(None, seconds[1:])) / seconds[0])
        rows.append([case.parent.name, *map(report.milliseconds, seconds), f"{ratios[-1]:.2f}×"])
    locked = {
        one["name"]: one["version"]
        for one in tomllib.loads((ROOT / "benches/rust/Cargo.lock").read_text())["package"]
    }
    text = "\n\n".join(
        [
            f"{report.machine()}; ndarray {locked['ndarray']}, candle-core "
            f"{locked['candle-core']}.",
            report.markdown(["Case", *LIBRARIES, "Ratio"], rows),
            f"Geometric mean: {statistics.geometric_mean(ratios):.2f}× the better peer.",
        ]
    )
    print(text)
    if "--write" in sys.argv:
        report.publish("rust", text)


if __name__ == "__main__":
    main()
