"""`Compose`."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .._native import Tensor, _Compose, float32
from ._sources import to_batch
from ._steps import Normalize, Step

if TYPE_CHECKING:
    from .._native import _DType


def new_seed() -> int:
    return int.from_bytes(os.urandom(8))


def _worker_seed() -> int:
    """A number that differs between PyTorch's DataLoader workers, and each time that they start."""
    data = sys.modules.get("torch.utils.data")
    worker = data.get_worker_info() if data else None
    return int(worker.seed) if worker else 0


class Compose:
    """A sequence of steps that turns images into a model's input.

    Call it with one source for one image, or with a list of sources for a batch, which is made on
    all threads. A source is a path, a file's bytes, a binary file, a Pillow image, or uint8 pixels
    with their channels last.

    The result has `dtype` if the last step is `Normalize`, and is otherwise uint8. `layout` is
    "NCHW" or "NHWC". With a `seed`, the same sequence of calls makes the same random choices.

    ```pycon
    >>> steps = [ndrs.image.Resize(32), ndrs.image.CenterCrop(24), ndrs.image.Normalize(0.5, 0.5)]
    >>> photo = ndrs.zeros((48, 64, 3), ndrs.uint8)
    >>> ndrs.image.Compose(steps)([photo, photo]).shape
    (2, 3, 24, 24)
    ```
    """

    def __init__(
        self,
        steps: Iterable[Step | Normalize],
        dtype: _DType = float32,
        layout: str = "NCHW",
        seed: int | None = None,
    ) -> None:
        self._steps = tuple(steps)
        self._dtype = dtype
        self._layout = layout
        self._seed = seed
        self._images_done = 0
        self._lock = threading.Lock()

        geometry = list(self._steps)
        last = geometry[-1] if geometry else None
        constants = None
        if isinstance(last, Normalize):
            constants = last._constants()
            geometry.pop()
        native_steps = []
        for step in geometry:
            if not isinstance(step, Step):
                raise TypeError(
                    f"compose: expected the steps of ndrs.image, with Normalize last, not {step!r}"
                )
            native_steps += step._native()
        self._native = _Compose(native_steps, constants, dtype, layout)

    def __call__(self, sources: Any) -> Tensor:
        batch = to_batch(sources)
        images = self._batch(batch.sources)
        return images[0] if batch.is_lone_image else images

    def _batch(self, sources: list[Tensor | bytes | str]) -> Tensor:
        if self._seed is None:
            return self._native.batch(sources, new_seed(), 0, 0)
        with self._lock:
            first = self._images_done
            self._images_done += len(sources)
        return self._native.batch(sources, self._seed % 2**64, _worker_seed() % 2**64, first)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self._steps, self._dtype, self._layout, self._seed)
        return Compose, arguments, {"_images_done": self._images_done}

    def __repr__(self) -> str:
        settings = f"dtype={self._dtype}, layout={self._layout!r}, seed={self._seed}"
        return f"Compose({list(self._steps)}, {settings})"
