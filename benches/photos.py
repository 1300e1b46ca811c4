"""Races `ndrs.image` against other loaders, from files to float32 batches."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import ndrs
import numpy as np
import simplejpeg
import torch
import torchvision
import transformers
from ndrs import image
from nvidia import dali
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2

from . import report
from .race import Call, race

PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png"]
MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]
BATCH = 64
THREADS = ndrs.get_num_threads()
ROUNDS = 5


@dataclass(frozen=True)
class Case:
    name: str
    # Width and height.
    size: tuple[int, int]
    count: int
    # The least ratio to the best peer that is aimed for.
    target: float
    is_random: bool = False
    suffix: str = "jpg"
    cache_bytes: int = 0


CASES = [
    Case("500 × 375, centre", (500, 375), 512, 1.7),
    Case("500 × 375, random", (500, 375), 512, 1.7, is_random=True),
    Case("500 × 375, random, cached", (500, 375), 512, 4, is_random=True, cache_bytes=2**30),
    Case("1080p, centre", (1920, 1080), 128, 1.35),
    Case("1080p, random", (1920, 1080), 128, 1.35, is_random=True),
    Case("12 MP, centre", (4000, 3000), 16, 1.35),
    Case("500 × 375 PNG, centre", (500, 375), 128, 2.5, suffix="png"),
]


def write_files(case: Case, folder: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    photos = [Image.open(str(files("skimage") / "data" / name)).convert("RGB") for name in PHOTOS]
    (folder / "class").mkdir()
    paths = [folder / "class" / f"{number:04}.{case.suffix}" for number in range(case.count)]
    for number, path in enumerate(paths):
        photo = photos[number % len(photos)]
        left, top = rng.integers(0, 40, 2).tolist()
        photo.resize(case.size, box=(left, top, *photo.size)).save(path, quality=90)
    return paths


def geometry(library: Any, case: Case) -> list[Any]:
    if case.is_random:
        return [library.RandomResizedCrop(224), library.RandomHorizontalFlip()]
    return [library.Resize(256), library.CenterCrop(224)]


def drain(loader: Any) -> Call:
    return lambda: sum(len(images) for images, _ in loader)


def tuned(case: Case, paths: list[Path], decode: Callable[[Path], torch.Tensor]) -> Call:
    """A thread for each core decodes, transforms as uint8, and normalises into the batch."""
    steps = v2.Compose(geometry(v2, case))
    mean = torch.tensor(MEAN).view(3, 1, 1) * 255
    scale = 1 / (torch.tensor(STD).view(3, 1, 1) * 255)
    pool = ThreadPoolExecutor(THREADS, initializer=torch.set_num_threads, initargs=(1,))

    def fill(path: Path, slot: torch.Tensor) -> None:
        slot.copy_(steps(decode(path))).sub_(mean).mul_(scale)

    def epoch() -> None:
        for first in range(0, len(paths), BATCH):
            part = paths[first : first + BATCH]
            list(pool.map(fill, part, torch.empty(len(part), 3, 224, 224)))

    return epoch


def by_simplejpeg(path: Path) -> torch.Tensor:
    return torch.from_numpy(simplejpeg.decode_jpeg(path.read_bytes())).permute(2, 0, 1)


def by_torchvision(path: Path) -> torch.Tensor:
    return torchvision.io.decode_image(str(path), mode="RGB")


def by_dali(case: Case, folder: Path) -> Call:
    """DALI's CPU operators. For a random crop it decodes only that part."""
    fn = dali.fn
    # A pipeline that works ahead would do so in the other contenders' turns.
    pipeline = dali.Pipeline(
        batch_size=min(BATCH, case.count),
        num_threads=THREADS,
        device_id=None,
        exec_async=False,
        exec_pipelined=False,
    )
    with pipeline:
        encoded, _ = fn.readers.file(file_root=str(folder))
        if case.is_random:
            pixels = fn.decoders.image_random_crop(encoded, random_area=[0.08, 1.0])
            pixels = fn.resize(pixels, size=[224, 224])
        else:
            pixels = fn.resize(fn.decoders.image(encoded), resize_shorter=256)
        batch = fn.crop_mirror_normalize(
            pixels,
            crop=[224, 224],
            mirror=fn.random.coin_flip() if case.is_random else 0,
            mean=[255 * mean for mean in MEAN],
            std=[255 * std for std in STD],
        )
        pipeline.set_outputs(batch)
    pipeline.build()
    batches = case.count // pipeline.max_batch_size
    return lambda: [len(pipeline.run()) for _ in range(batches)]


def race_loaders(case: Case, folder: Path) -> dict[str, float]:
    paths = write_files(case, folder)
    compose = image.Compose([*geometry(image, case), image.Normalize(MEAN, STD)])
    stock = [*geometry(transforms, case), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    dataset = torchvision.datasets.ImageFolder(folder, transforms.Compose(stock))
    if not case.is_random:
        assert compose(paths[0]).tobytes() == dataset[0][0].numpy().tobytes()

    # Each worker makes whole batches, so a small data set needs smaller ones to keep them all busy.
    stock_batch = min(BATCH, case.count // THREADS)
    data_loader = torch.utils.data.DataLoader(
        dataset, stock_batch, num_workers=THREADS, persistent_workers=True
    )
    contenders = {
        "ndrs": drain(image.Loader(folder, compose, BATCH, cache_bytes=case.cache_bytes)),
        "DataLoader": drain(data_loader),
        "torchvision.io": tuned(case, paths, by_torchvision),
        "DALI": by_dali(case, folder),
    }
    if case.suffix == "jpg":
        contenders["simplejpeg"] = tuned(case, paths, by_simplejpeg)
    return race(contenders, rounds=ROUNDS)


def race_processors(case: Case, folder: Path) -> dict[str, float]:
    paths = write_files(case, folder)
    config = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 256}}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    own = image.Processor.from_pretrained(folder)
    theirs = transformers.AutoImageProcessor.from_pretrained(folder)
    torch.set_num_threads(THREADS)
    contenders = {
        "ndrs": lambda: own(paths, return_tensors="pt"),
        "transformers": lambda: theirs([Image.open(path) for path in paths], return_tensors="pt"),
    }
    return race(contenders, rounds=ROUNDS)


def race_letterboxes(case: Case, folder: Path) -> dict[str, float]:
    frames = [np.asarray(Image.open(path)) for path in write_files(case, folder)]
    letterbox = image.Letterbox(640, antialias=False)
    compose = image.Compose([letterbox, image.Normalize(0, 1)], dtype="float16")
    top = letterbox.placement(*frames[0].shape[:2]).top
    torch.set_num_threads(THREADS)
    cv2.setNumThreads(THREADS)

    def by_opencv() -> torch.Tensor:
        boxes = np.full((len(frames), 640, 640, 3), 114, np.uint8)
        for frame, box in zip(frames, boxes, strict=True):
            cv2.resize(frame, (640, 640 - 2 * top), dst=box[top : 640 - top])
        planes = torch.from_numpy(boxes).permute(0, 3, 1, 2)
        return torch.empty(planes.shape, dtype=torch.float16).copy_(planes).div_(255)

    assert (torch.from_dlpack(compose(frames)) - by_opencv()).abs().max() < 2 / 255
    return race({"ndrs": lambda: compose(frames), "OpenCV": by_opencv}, rounds=ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.photos", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    races = [(case, race_loaders) for case in CASES]
    races.append((Case("500 × 375, Processor", (500, 375), BATCH, 4), race_processors))
    races.append((Case("1080p in memory, letterbox", (1920, 1080), 16, 1.5), race_letterboxes))

    names = ["ndrs", "DataLoader", "DALI", "torchvision.io", "simplejpeg", "transformers", "OpenCV"]
    rows = []
    for case, run in races:
        with tempfile.TemporaryDirectory() as folder:
            rates = {name: case.count / time for name, time in run(case, Path(folder)).items()}
        ratio = rates["ndrs"] / max(rate for name, rate in rates.items() if name != "ndrs")
        target = f"{case.target:g}×" + " (missed)" * (ratio < case.target)
        cells = [f"{rates[name]:.0f}" if name in rates else "" for name in names]
        rows.append([case.name, *cells, f"{ratio:.2f}×", target])
        print(*rows[-1], file=sys.stderr)
    setting = f"{report.machine()}; torchvision {torchvision.__version__.split('+')[0]}."
    text = f"{setting}\n\n{report.markdown(['Case', *names, 'Ratio', 'Target'], rows)}"
    print(text)
    if options.write:
        report.publish("photos", text)


if __name__ == "__main__":
    main()
