"""The main job: a folder of JPEGs becomes batches for PyTorch, with Pillow's exact pixels.

    python examples/photos.py [FOLDER]

FOLDER has a subfolder of photos for each class. Without it, scikit-image's sample photos are used.
"""

from __future__ import annotations

import importlib.util
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path
from typing import Any

import ndrs
import numpy as np
from ndrs import image
from PIL import Image, ImageOps

SAMPLES = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"]
COPIES = 64
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
PREPARE = image.Compose([image.Resize(256), image.CenterCrop(224), image.Normalize(MEAN, STD)])


def write_samples(folder: Path) -> None:
    for name in SAMPLES:
        photo = Image.open(str(files("skimage") / "data" / name)).convert("RGB")
        (folder / Path(name).stem).mkdir()
        for copy in range(COPIES):
            photo.save(folder / Path(name).stem / f"{copy}.jpg", quality=90)


def prepare_in_pillow(path: Path) -> Any:
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    width, height = (int(256 * side / min(photo.size)) for side in photo.size)
    left, top = (round((side - 224) / 2) for side in (width, height))
    photo = photo.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(photo.crop((left, top, left + 224, top + 224)), np.float32)
    return ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)


def race_pillow(paths: list[Path]) -> ndrs.Tensor:
    """Prints the speed of each, and returns the batch."""
    PREPARE(paths)
    start = time.perf_counter()
    batch = PREPARE(paths)
    middle = time.perf_counter()
    in_pillow = np.stack([prepare_in_pillow(path) for path in paths])
    end = time.perf_counter()
    assert batch.tobytes() == in_pillow.tobytes()

    print(ndrs.explain(PREPARE, paths), end="\n\n")
    print(f"ndrs   {len(paths) / (middle - start):6.0f} images a second")
    print(f"Pillow {len(paths) / (end - middle):6.0f} on one thread, for the same bits")
    return batch


def save_contact_sheet(folder: Path) -> None:
    """Saves one augmented batch, eight images to a row."""
    steps = [image.RandomResizedCrop(128), image.RandomHorizontalFlip()]
    loader = image.Loader(folder, image.Compose(steps, layout="NHWC"), 32, shuffle=True, seed=0)
    images, _ = next(iter(loader))
    sheet = Image.new("RGB", (8 * 128, -(-len(images) // 8) * 128))
    for place, pixels in enumerate(images.numpy()):
        sheet.paste(Image.fromarray(pixels), (place % 8 * 128, place // 8 * 128))
    sheet.save("contact-sheet.png")
    print("\ncontact-sheet.png shows an augmented batch")


def show(folder: Path) -> None:
    paths = [path for path in folder.glob("*/[!.]*") if path.suffix.lower() in (".jpg", ".jpeg")]
    batch = race_pillow(sorted(paths)[:256])
    save_contact_sheet(folder)
    if importlib.util.find_spec("torch"):
        import torch

        shared = torch.from_dlpack(batch)
        assert shared.data_ptr() == batch.numpy().ctypes.data
        features = torch.nn.Conv2d(3, 8, 16, stride=16)(shared)
        print(f"PyTorch took the batch with no copy; a convolution gave {tuple(features.shape)}")


def main() -> None:
    if len(sys.argv) > 1:
        show(Path(sys.argv[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_samples(Path(folder))
        show(Path(folder))


if __name__ == "__main__":
    main()
