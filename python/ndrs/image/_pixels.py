"""Reading and resizing images, with Pillow's pixels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._native import Tensor, _read_image, _resize_image
from ._sources import to_source

if TYPE_CHECKING:
    from .._native import _Array


def read(source: Any, mode: str = "RGB") -> Tensor:
    """A JPEG, PNG, WebP, BMP or GIF image, as uint8 of shape (height, width, channels).

    `source` is a path, a file's bytes, a binary file, a Pillow image, or uint8 pixels with their
    channels last. `mode` is "RGB", "RGBA" or "L". A file's EXIF orientation is applied. One that is
    empty, cut off or damaged raises ValueError.
    """
    name = getattr(source, "name", "the bytes")
    return _read_image(to_source(source, mode), str(name), mode)


def resize(
    x: _Array, size: tuple[int, int], filter: str = "bilinear", *, antialias: bool = True
) -> Tensor:
    """Resizes uint8 or float images of shape (..., height, width, channels).

    `size` is the new (height, width). `filter` is "nearest", "box", "bilinear", "hamming",
    "bicubic" or "lanczos". uint8 and float32 give Pillow's values. With `antialias=False`, the
    filter does not widen when the image shrinks, as in OpenCV.

    ```pycon
    >>> ndrs.image.resize(ndrs.zeros((48, 64, 3), ndrs.uint8), (24, 32), "bicubic").shape
    (24, 32, 3)
    ```
    """
    return _resize_image(x, size, filter, antialias)
