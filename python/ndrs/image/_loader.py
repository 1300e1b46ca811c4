"""`Loader`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from .._native import Tensor, _Epoch, _Loader, empty
from ._compose import Compose, new_seed
from ._sources import to_source


class Loader:
    """Yields `(images, labels)` batches, which ndrs's own threads prepare ahead.

    Each iteration over the loader is a new epoch, and `len` is its number of batches.

    `sources` is a folder with a subfolder for each class, whose names are then in `classes`, or a
    list of the sources that `Compose` takes. The labels of a list are its positions, unless you
    give `labels`. `seed` decides the shuffled order and the random steps. `drop_last` leaves out a
    last batch that is short.

    With `on_error="skip"`, a file that cannot be read is listed in `skipped`, and a good one takes
    its place. `cache_bytes` is how many bytes of decoded pixels to keep for later epochs. In
    distributed training, process `rank` of `world_size` gets its own share of each epoch. Each
    batch is moved to `device`.
    """

    def __init__(
        self,
        sources: str | os.PathLike[str] | Iterable[Any],
        transform: Compose,
        batch_size: int,
        labels: Iterable[int] | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        on_error: str = "raise",
        cache_bytes: int = 0,
        rank: int = 0,
        world_size: int = 1,
        device: str | None = None,
    ) -> None:
        if not isinstance(transform, Compose):
            raise TypeError(f"loader: transform must be an ndrs.image.Compose, not {transform!r}")
        self.classes: list[str] = []
        own_labels: list[int] = []
        if isinstance(sources, str | os.PathLike):
            self.classes, sources, own_labels = _Loader.list_folder(sources)
        self._sources = [to_source(source) for source in sources]
        if labels is None:
            labels = own_labels or range(len(self._sources))

        if seed is None:
            seed = transform._seed
        if seed is None:
            # Ranks that shuffled differently would repeat some samples and miss others.
            seed = 0 if world_size > 1 else new_seed()
        self._native = _Loader(
            self._sources,
            list(labels),
            transform._native,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed % 2**64,
            drop_last=drop_last,
            on_error=on_error,
            cache_bytes=int(cache_bytes),
            rank=rank,
            world_size=world_size,
        )
        # An absent device fails now, and not once the first batch is ready.
        self._device = empty(0, device=device).device
        self._epoch = 0

    def __len__(self) -> int:
        return self._native.batches()

    def set_epoch(self, epoch: int) -> None:
        """Sets the number of the next epoch, as when training is resumed."""
        self._epoch = epoch

    @property
    def skipped(self) -> dict[str | int, str]:
        """Why each skipped sample failed, by its path, or by its position if it has no path."""
        causes: dict[str | int, str] = {}
        for index, cause in self._native.skipped():
            source = self._sources[index]
            causes[source if isinstance(source, str) else index] = cause
        return causes

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        epoch = self._native.epoch(self._epoch)
        self._epoch += 1
        return self._batches(epoch)

    def _batches(self, epoch: _Epoch) -> Iterator[tuple[Tensor, Tensor]]:
        while batch := epoch.next():
            images, labels = batch
            yield images.to(self._device), labels.to(self._device)
