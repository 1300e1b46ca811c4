"""From image files to a model's input, with Pillow's pixels."""

from ._compose import Compose
from ._loader import Loader
from ._pixels import read, resize
from ._processor import Processor
from ._steps import (
    CenterCrop,
    Letterbox,
    Normalize,
    Pad,
    Placement,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
)

__all__ = [
    "CenterCrop",
    "Compose",
    "Letterbox",
    "Loader",
    "Normalize",
    "Pad",
    "Placement",
    "Processor",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "read",
    "resize",
]
