"""The steps of a `Compose`. They take torchvision's arguments, and only describe the work."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._native import _Step

Ints = int | Sequence[int]

_FILTERS = _Step.filters()


def _numbers(value: Any) -> list[Any]:
    """A number, or a sequence or an array of them, as a list."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) else [value]


def _repeated(name: str, value: Any, count: int) -> list[Any]:
    """`count` numbers, from that many or from one."""
    numbers = _numbers(value)
    if len(numbers) not in (1, count):
        raise ValueError(f"{name} must be one number or {count}, not {value!r}")
    return numbers * (count // len(numbers))


def _counts(name: str, value: Ints, count: int) -> list[int]:
    counts = [operator.index(number) for number in _repeated(name, value, count)]
    if min(counts) < 0:
        raise ValueError(f"{name} cannot be negative, as {value!r} is")
    return counts


def _colour(fill: Ints) -> list[int]:
    colour = _counts("fill", fill, 3)
    if max(colour) > 255:
        raise ValueError(f"fill must be from 0 to 255, not {fill!r}")
    return colour


def _filter(interpolation: Any) -> str:
    """The name of a filter that is given by name, by Pillow's code, or as torchvision's enum."""
    value = getattr(interpolation, "value", interpolation)
    return _FILTERS[value] if isinstance(value, int) and 0 <= value < len(_FILTERS) else str(value)


class Step(ABC):
    """A step that changes an image's geometry."""

    @abstractmethod
    def _native(self) -> list[_Step]: ...


@dataclass(frozen=True)
class Resize(Step):
    """Resizes an image to `size`, which is (height, width) or the length of the short side.

    With one length the aspect ratio is kept, and `max_size` limits the long side. `interpolation`
    is the name of one of `resize`'s filters, or Pillow's or torchvision's constant for it.
    """

    size: Ints
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def _native(self) -> list[_Step]:
        size = _counts("size", self.size, 2)
        filter = _filter(self.interpolation)
        if len(_numbers(self.size)) == 1:
            return [_Step.resize_short_side(size[0], self.max_size, filter, self.antialias)]
        if self.max_size is not None:
            raise ValueError("max_size goes with the size of the short side, not with two sizes")
        return [_Step.resize(size, filter, self.antialias)]


@dataclass(frozen=True)
class CenterCrop(Step):
    """Crops the middle of an image to `size`, which is one length or (height, width).

    A smaller image is first padded with black.
    """

    size: Ints

    def _native(self) -> list[_Step]:
        return [_Step.center_crop(_counts("size", self.size, 2))]


@dataclass(frozen=True)
class Pad(Step):
    """Adds a border around an image.

    `padding` is one width, (left and right, top and bottom), or (left, top, right, bottom).
    `padding_mode` is "constant", "edge", "reflect" or "symmetric". `fill` is the constant: a grey
    level or an RGB triple.
    """

    padding: Ints
    fill: Ints = 0
    padding_mode: str = "constant"

    def _native(self) -> list[_Step]:
        widths = _numbers(self.padding)
        left, top, right, bottom = _counts("padding", widths * 2 if len(widths) == 2 else widths, 4)
        return [_Step.pad([[top, bottom], [left, right]], self.padding_mode, _colour(self.fill))]


@dataclass(frozen=True)
class RandomCrop(Step):
    """Crops an image to `size` at a random position.

    `padding` first pads the image as `Pad` does. An image that is still too small is an error,
    unless `pad_if_needed` is set.
    """

    size: Ints
    padding: Ints | None = None
    pad_if_needed: bool = False
    fill: Ints = 0
    padding_mode: str = "constant"

    def _native(self) -> list[_Step]:
        size = _counts("size", self.size, 2)
        crop = _Step.random_crop(size, self.pad_if_needed, self.padding_mode, _colour(self.fill))
        if self.padding is None:
            return [crop]
        return [*Pad(self.padding, self.fill, self.padding_mode)._native(), crop]


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Crops a random part of an image, and resizes it to `size`.

    `scale` is the range of the part's area as a fraction of the image's, and `ratio` is the range
    of its width divided by its height.
    """

    size: Ints
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool = True

    def _native(self) -> list[_Step]:
        size = _counts("size", self.size, 2)
        scale = _repeated("scale", self.scale, 2)
        ratio = _repeated("ratio", self.ratio, 2)
        filter = _filter(self.interpolation)
        return [_Step.random_resized_crop(size, scale, ratio, filter, self.antialias)]


@dataclass(frozen=True)
class RandomHorizontalFlip(Step):
    """Mirrors an image with probability `p`."""

    p: float = 0.5

    def _native(self) -> list[_Step]:
        return [_Step.random_horizontal_flip(self.p)]


class Placement(NamedTuple):
    """Where `Letterbox` puts an image: its offset in the result, and its scale on each axis.

    The point (x, y) of the result came from `((x - left) / scale_x, (y - top) / scale_y)`.
    """

    left: int
    top: int
    scale_x: float
    scale_y: float


@dataclass(frozen=True)
class Letterbox(Step):
    """Resizes a whole image to fit inside `size`, and centres it, as object detectors expect.

    The aspect ratio is kept, and the border has the colour `fill`.
    """

    size: Ints
    fill: Ints = 114
    interpolation: Any = "bilinear"
    antialias: bool = True

    def placement(self, height: int, width: int) -> Placement:
        """Where an image of this size is put, which is needed to map boxes back to it."""
        (top, left), fitted = _Step.placement([height, width], _counts("size", self.size, 2))
        return Placement(left, top, fitted[1] / width, fitted[0] / height)

    def _native(self) -> list[_Step]:
        size = _counts("size", self.size, 2)
        filter = _filter(self.interpolation)
        return [_Step.letterbox(size, _colour(self.fill), filter, self.antialias)]


@dataclass(frozen=True)
class Normalize:
    """Computes `(x / 255 - mean) / std` in float32. It must be the last step.

    It stands for both `ToTensor` and `Normalize` of torchvision. `mean` and `std` are each one
    number, or one for each of the three channels.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]

    def _constants(self) -> list[list[float]]:
        return [_repeated("mean", self.mean, 3), _repeated("std", self.std, 3)]
