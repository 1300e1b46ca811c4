"""Reading and resizing images, with Pillow's pixels."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, BinaryIO

from .._native import Tensor, _decode_image, _read_image, _resize_image

if TYPE_CHECKING:
    from .._native import _Array


def read(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO, mode: str = "RGB"
) -> Tensor:
    """A JPEG, PNG, WebP, BMP or GIF image, as uint8 of shape (height, width, channels).

    `source` is a path, a file's bytes, or a binary file. `mode` is "RGB", "RGBA" or "L". The EXIF
    orientation is applied. A file that is empty, cut off or damaged raises ValueError.
    """
    if isinstance(source, str | os.PathLike):
        return _read_image(source, mode)
    if isinstance(source, bytes | bytearray | memoryview):
        return _decode_image("the bytes", bytes(source), mode)
    data = source.read() if hasattr(source, "read") else None
    if not isinstance(data, bytes):
        kind = type(source).__name__
        raise TypeError(f"read: expected a path, bytes or a file opened with 'rb', not {kind}")
    return _decode_image(str(getattr(source, "name", "the file")), data, mode)


def resize(
    x: _Array, size: tuple[int, int], filter: str = "bilinear", *, antialias: bool = True
) -> Tensor:
    """Resizes uint8 or float images of shape (..., height, width, channels) to (height, width).

    `filter` is "nearest", "box", "bilinear", "hamming", "bicubic" or "lanczos". uint8 and float32
    give Pillow's values. Without `antialias` a filter does not widen as the image shrinks.
    """
    return _resize_image(x, size, filter, antialias)
