"""`Loader`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from .._native import Tensor, _Epoch, _Loader, empty
from ._compose import Compose, new_seed
from ._sources import to_source


class Loader:
    """Yields `(images, labels)`, made ahead on ndrs's own threads. Each pass is a new epoch.

    `sources` is a folder with a subfolder for each class, or a list of what `Compose` takes. A
    list's labels are its positions, unless you give `labels`. `seed` decides the order and the
    random steps. With `on_error="skip"`, a bad file goes in `skipped` and a good one takes its
    place. `cache_bytes` keeps decoded pixels for later epochs. Process `rank` of `world_size` gets
    its own share of each epoch.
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
        """Makes the next pass this epoch, as when training is resumed."""
        self._epoch = epoch

    @property
    def skipped(self) -> dict[str | int, str]:
        """The cause for each sample that was skipped, by its path, or else by its position."""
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
