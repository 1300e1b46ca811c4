"""Writes what a plan says of one checkpoint, at a path that is out of sight."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _StagedPath, _write_index
from . import names
from .cluster import convert_on_cluster
from .config import Config
from .folder import list_contents, read_json_object
from .merge import NewModel
from .plan import Plan
from .progress import Progress
from .shard import Shard, convert_shard
from .sharding import Sharding, source_files


def read_config(folder: Path, reader: _Reader) -> Config | None:
    path = folder / names.CONFIG
    if not path.exists():
        return None
    config = read_json_object(path)
    weights = config.get("transformers_weights")
    if weights and Path(str(weights)) not in source_files(folder, reader)[:1]:
        raise ConvertError(
            f"{path} says that the weights are {weights}; move the folder's other weights away"
        )
    return config


@dataclass(frozen=True)
class Job:
    """A checkpoint and its plan."""

    # The path that `reader` opened.
    source: Path
    reader: _Reader
    plan: Plan
    scheduler: str | None

    @property
    def tensor_bytes(self) -> int:
        """The bytes of the source that progress is counted in."""
        return sum(step.source_bytes for step in self.plan.steps.values())

    def write_shards(
        self, staged: _StagedPath, shards: list[Shard], progress: Progress
    ) -> dict[str, float]:
        """Writes files under `staged`, and returns the error of each tensor that has one."""
        progress.advance(0)
        if self.scheduler:
            errors = convert_on_cluster(self.scheduler, self.source, shards, progress.advance)
            # A worker that died has left its unfinished file.
            staged.remove_unfinished_files()
            return errors
        errors = {}
        tensors = self.reader.list()
        for shard in shards:
            errors |= convert_shard(self.reader, tensors, shard, progress.advance)
        return errors


class FolderJob:
    """A job whose checkpoint is in a model folder, with what becomes of that folder's files."""

    def __init__(self, job: Job, folder: Path, sharding: Sharding) -> None:
        self.job = job
        self._sharding = sharding
        converted = source_files(folder, job.reader)
        written = list(dict.fromkeys([*sharding.shards, sharding.entry]))
        if (config := job.plan.config) is not None:
            converted.append(names.CONFIG)
            written.append(names.CONFIG)
            if config.get("transformers_weights"):
                config["transformers_weights"] = sharding.entry.as_posix()
        self.contents = list_contents(folder, converted)
        self.model = NewModel(folder, sharding.entry, written, self.contents.copied)
        self.files_read = [folder / file for file in converted + self.contents.copied]

    def write(self, staged: _StagedPath, folder: Path, progress: Progress) -> dict[str, float]:
        """Writes the model in `folder`, under `staged`. Returns the errors of its tensors."""
        for file in self.model.written:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
        copy_files(self.model.copied, self.model.source, folder)
        if self.job.plan.config is not None:
            text = json.dumps(self.job.plan.config, indent=2) + "\n"
            (folder / names.CONFIG).write_text(text, encoding="utf-8")
        if self._sharding.has_index:
            files = [(file.as_posix(), steps) for file, steps in self._sharding.shards.items()]
            _write_index(folder / self.model.entry, files, template=self.job.reader.index)
        shards = [Shard(folder / file, steps) for file, steps in self._sharding.shards.items()]
        return self.job.write_shards(staged, shards, progress)


def copy_files(files: Iterable[Path], source: Path, target: Path) -> None:
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / file, target / file)
