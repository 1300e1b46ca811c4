"""Decides which file of a converted model holds each tensor."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _shard_names, _split_by_size
from . import names
from .shard import Step, stored_name

_EXTENSION = re.compile(r"\.[^.]+(\.index\.json)?$")


@dataclass(frozen=True)
class Sharding:
    """The files of a model's weights, by their paths from its folder."""

    shards: dict[Path, list[Step]]
    # The file that a loader opens first: the index, or else the only shard.
    entry: Path

    @property
    def has_index(self) -> bool:
        return self.entry not in self.shards


def source_files(folder: Path, reader: _Reader) -> list[Path]:
    """The files that hold a source's weights, with the one that a loader opens first."""
    files = [info.file for info in reader.list()]
    if reader.index:
        files.insert(0, reader.index)
    return [Path(file).relative_to(folder) for file in dict.fromkeys(files)]


def plan_sharding(
    folder: Path, reader: _Reader, steps: Mapping[str, Step], shard_bytes: int | None
) -> Sharding:
    """The source's own shards, or with `shard_bytes` new ones of up to that size."""
    entry = source_files(folder, reader)[0]
    if shard_bytes is not None:
        return _named(_stem(entry), _split(list(steps.values()), shard_bytes))

    shards: dict[Path, list[Step]] = {}
    for info in reader.list():
        shard = shards.setdefault(Path(info.file).relative_to(folder), [])
        if step := steps.get(stored_name(info)):
            shard.append(step)
    if all(file.suffix == ".safetensors" for file in shards):
        return Sharding(shards, entry)
    return _named(_stem(entry), [shard for shard in shards.values() if shard])


def renamed(sharding: Sharding, stem: str) -> Sharding:
    """The same shards, with the usual names that start with `stem`."""
    return _named(stem, list(sharding.shards.values()))


def _stem(entry: Path) -> str:
    """The name of a file or an index, without its extension."""
    return _EXTENSION.sub("", entry.name)


def _split(steps: list[Step], shard_bytes: int) -> list[list[Step]]:
    shards = []
    start = 0
    for count in _split_by_size(steps, shard_bytes):
        shards.append(steps[start : start + count])
        start += count
    return shards


def _named(stem: str, shards: list[list[Step]]) -> Sharding:
    """Shards with the names that loaders look for among .safetensors files."""
    if stem == "pytorch_model":
        stem = "model"
    if len(shards) == 1:
        file = Path(f"{stem}.safetensors")
        return Sharding({file: shards[0]}, entry=file)
    if stem == "adapter_model":
        raise ConvertError("PEFT cannot load an adapter in shards; leave out `shard_bytes`")
    files = map(Path, _shard_names(stem, len(shards)))
    return Sharding(dict(zip(files, shards, strict=True)), Path(stem + names.INDEX_EXTENSION))
