"""The many forms in which users give images, as the three that the native module takes."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from .._native import Tensor, asarray


def to_source(source: Any, mode: str = "RGB") -> Tensor | bytes | str:
    """Any source of one image, as pixels, a file's bytes or a path.

    A Pillow image is converted to `mode` by Pillow, which knows its palette or its inks.
    """
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    is_pillow_image = hasattr(source, "getbands")
    if is_pillow_image:
        return asarray(source if source.mode == mode else source.convert(mode))
    if hasattr(source, "read"):
        data = source.read()
        if not isinstance(data, bytes):
            raise TypeError("an image file must be opened with 'rb'")
        return data
    return asarray(source)


class Batch(NamedTuple):
    sources: list[Tensor | bytes | str]
    is_lone_image: bool


def to_batch(given: Any) -> Batch:
    """The sources in a list, in an array of images, or of one image."""
    if isinstance(given, list | tuple):
        return Batch([to_source(source) for source in given], is_lone_image=False)
    source = to_source(given)
    if isinstance(source, Tensor) and source.ndim == 4:
        return Batch(list(source), is_lone_image=False)
    return Batch([source], is_lone_image=True)
