"""Races the main job in its many forms, where it is hardest to win.

Every library is capped at AVX2, and the peers have an allocator that keeps its pages.
"""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import ndrs
import numpy as np
import torch

from . import contenders, report
from .cases import Case, dense
from .environment import AVX2_CAP, WARM_ALLOCATOR, restart_with

MEAN = np.array([0.485, 0.456, 0.406, 0.5], np.float32)
STD = np.array([0.229, 0.224, 0.225, 0.25], np.float32)


@dataclass(frozen=True)
class Job:
    """NHWC images, and what is wanted of them."""

    name: str
    shape: tuple[int, int, int, int]
    source: str = "uint8"
    target: str = "float16"
    # Pixels cut from each side.
    margin: int = 0
    # The axes to reverse: 2 mirrors, and 3 turns BGR into RGB.
    flips: tuple[int, ...] = ()
    channels_first: bool = True
    # Whether it scales by `/ 255`, as torchvision does, or by `* (1 / 255)`.
    divides: bool = False

    def data(self) -> tuple[Any, ...]:
        images = np.random.default_rng(0).integers(0, 256, self.shape).astype(self.source)
        return images, MEAN[: self.shape[3]], STD[: self.shape[3]]

    def crop(self, images: Any) -> Any:
        if not self.margin:
            return images
        return images[:, self.margin : -self.margin, self.margin : -self.margin]

    def scale(self, x: Any) -> Any:
        return x / 255 if self.divides else x * (1 / 255)

    def in_arrays(self) -> Callable[..., Any]:
        numpy_target = getattr(ml_dtypes, self.target, None) or np.dtype(self.target)

        def prepare(xp: Any, images: Any, mean: Any, std: Any) -> Any:
            images = self.crop(images)
            if self.flips:
                images = xp.flip(images, axis=self.flips)
            x = (self.scale(images.astype(xp.float32)) - mean) / std
            x = x.astype(getattr(xp, self.target, numpy_target))
            return dense(xp, x.transpose(0, 3, 1, 2) if self.channels_first else x)

        return prepare

    def in_torch(self, images: Any, mean: Any, std: Any) -> Any:
        images = self.crop(images)
        if self.flips:
            images = images.flip(self.flips)
        x = ((self.scale(images.float()) - mean) / std).to(getattr(torch, self.target))
        return (x.permute(0, 3, 1, 2) if self.channels_first else x).contiguous()

    def case(self) -> Case:
        return Case(
            self.name, 2, lambda _: self.data(), self.in_arrays(), torch=self.in_torch, fused=True
        )


JOBS = [
    Job("image", (32, 224, 224, 3)),
    Job("to float32", (32, 224, 224, 3), target="float32"),
    Job("to float32, by / 255", (32, 224, 224, 3), target="float32", divides=True),
    Job("to bfloat16", (32, 224, 224, 3), target="bfloat16"),
    Job("11 × 299 × 301", (11, 299, 301, 3)),
    Job("256 images", (256, 224, 224, 3)),
    Job("one 224 × 224", (1, 224, 224, 3)),
    Job("one 1080p", (1, 1080, 1920, 3)),
    Job("one 1080p, to float32", (1, 1080, 1920, 3), target="float32"),
    Job("BGR", (32, 224, 224, 3), flips=(3,)),
    Job("cropped, mirrored", (32, 256, 256, 3), margin=16, flips=(2,)),
    Job("grey", (32, 384, 384, 1)),
    Job("RGBA", (24, 224, 224, 4)),
    Job("staying NHWC", (32, 224, 224, 3), channels_first=False),
    Job("from uint16", (32, 224, 224, 3), source="uint16"),
    Job("from float32", (16, 224, 224, 3), source="float32"),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.normalise", description=__doc__)
    parser.add_argument("jobs", nargs="*", help="the jobs to run; by default, all")
    parser.add_argument("--uncapped", action="store_true", help="let everyone use AVX-512")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    if unknown := set(options.jobs) - {job.name for job in JOBS}:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    is_capped = platform.machine() == "x86_64" and not options.uncapped
    restart_with(WARM_ALLOCATOR | (AVX2_CAP if is_capped else {}))

    torch.set_num_threads(ndrs.get_num_threads())
    results = []
    for job in JOBS:
        if not options.jobs or job.name in options.jobs:
            result = contenders.run(job.case())
            print(f"{job.name}: {result.ratio:.2f}× {result.best_peer}", file=sys.stderr)
            results.append(result)
    text = report.table(results, "cpu", summarise=True)
    print(text)
    if options.write:
        report.publish("normalise", text)


if __name__ == "__main__":
    main()
