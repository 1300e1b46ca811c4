"""Photos in a .npy file become a normalised float16 batch, in one pass over memory.

    python examples/normalise.py [PHOTO ...]

With no arguments it uses the sample photos that come with scikit-image.
"""

from __future__ import annotations

import importlib.util
import sys
import tempfile
import timeit
from importlib.resources import files
from pathlib import Path
from typing import Any

import ndrs
import numpy as np
from PIL import Image, ImageOps

SAMPLES = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"]
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


@ndrs.fuse
def prepare(images: ndrs.Tensor, mean: ndrs.Tensor, std: ndrs.Tensor) -> ndrs.Tensor:
    x = (images.astype(ndrs.float32) * (1 / 255) - mean) / std
    return ndrs.permute_dims(x.astype(ndrs.float16), (0, 3, 1, 2)).contiguous()


def prepare_in_numpy(images: Any) -> Any:
    x = (images.astype(np.float32) * (1 / 255) - MEAN) / STD
    return np.ascontiguousarray(x.astype(np.float16).transpose(0, 3, 1, 2))


def read_photos(paths: list[str]) -> Any:
    """A batch of 32 crops of 224 by 224 pixels, as uint8 NHWC."""
    crops = [ImageOps.fit(Image.open(path).convert("RGB"), (224, 224)) for path in paths]
    return np.stack([crops[n % len(crops)] for n in range(32)])


def main() -> None:
    photos = read_photos(sys.argv[1:] or [str(files("skimage") / "data" / n) for n in SAMPLES])
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "photos.npy", photos)
        images = ndrs.load(Path(folder) / "photos.npy")
    mean = ndrs.asarray(MEAN)
    std = ndrs.asarray(STD)

    batch = prepare(images, mean, std)
    print(f"{images.dtype} {images.shape} -> {batch.dtype} {batch.shape}\n")
    print(ndrs.explain(prepare, images, mean, std), end="\n\n")
    assert batch.tobytes() == prepare_in_numpy(photos).tobytes()

    mine = min(timeit.repeat(lambda: prepare(images, mean, std), number=1, repeat=30))
    theirs = min(timeit.repeat(lambda: prepare_in_numpy(photos), number=1, repeat=5))
    print(f"ndrs  {mine * 1e3:6.2f} ms")
    print(f"NumPy {theirs * 1e3:6.2f} ms, {theirs / mine:.0f} times as long, for the same bits")

    if importlib.util.find_spec("torch"):
        import torch

        shared = torch.from_dlpack(batch)
        assert shared.data_ptr() == batch.numpy().ctypes.data
        features = torch.nn.Conv2d(3, 8, 16, stride=16)(shared.float())
        print(
            f"PyTorch took the batch with no copy, and a convolution gave {tuple(features.shape)}"
        )


if __name__ == "__main__":
    main()
