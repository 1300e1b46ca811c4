"""Runs a conversion: checks and plans it, builds its result out of sight, and puts it in place."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _StagedPath, _write_index
from . import names
from .cluster import convert_on_cluster
from .config import Config
from .folder import Contents, list_contents, read_json, walk
from .gguf.run import convert_to_gguf
from .merge import NewModel, plan_merge
from .options import GGUF_FORMATS, Options, Quantize
from .plan import Plan, make_plan
from .progress import Progress
from .report import ConvertReport
from .shard import Shard, convert_shard
from .sharding import Sharding, plan_sharding, source_files
from .target import check_adapter, check_links, check_target, is_gguf


def run(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    options: Options,
    *,
    force: bool,
    scheduler: str | None,
    progress: Callable[[int, int], object] | None,
) -> ConvertReport:
    source = _absolute(source)
    target = _absolute(target)
    reader = _Reader(source)
    folder = _model_folder(source, reader)
    check_target(folder or source, target, force=force)
    if options.lora:
        check_adapter(options.lora, folder, target)
    config = _read_config(folder, reader) if folder else None
    if folder and is_gguf(target):
        if scheduler or options.shard_bytes:
            raise ConvertError(
                "GGUF is one file, so it takes neither `scheduler` nor `shard_bytes`"
            )
        return convert_to_gguf(
            folder, target, reader, config, options, force=force, progress=progress
        )
    if isinstance(options.goal, Quantize) and options.goal.format in GGUF_FORMATS:
        raise ConvertError(f"{options.goal.format} is a format of GGUF; name a .gguf target")
    plan = make_plan(source, reader, config, options)

    job = _Job(source, reader, plan, scheduler, progress)
    if folder:
        job.write_folder(folder, target, options.shard_bytes)
    elif options.shard_bytes is not None:
        raise ConvertError(
            f"`shard_bytes` needs a model folder as the source, and {source} is a file"
        )
    else:
        job.write_file(target, force=force)
    return ConvertReport(
        target=target,
        tensors=list(plan.steps),
        quantized=[name for name, step in plan.steps.items() if step.scheme],
        source_bytes=job.source_bytes,
        target_bytes=job.target_bytes,
        errors=dict(sorted(job.errors.items(), key=lambda item: -item[1])),
        notes=plan.notes,
    )


def _absolute(given: str | os.PathLike[str]) -> Path:
    """An absolute path with no `..`, which after a symlink is the parent of where that leads."""
    path = Path()
    for part in Path(given).absolute().parts:
        path = path.resolve().parent if part == ".." else path / part
    return path


def _model_folder(source: Path, reader: _Reader) -> Path | None:
    """The folder that is converted, unless the source is a single file."""
    if source.is_dir():
        return source
    return source.parent if reader.index else None


def _read_config(folder: Path, reader: _Reader) -> Config | None:
    if (folder / "model_index.json").exists():
        raise ConvertError(f"{folder} is a diffusers pipeline; convert each subfolder by itself")
    path = folder / names.CONFIG
    if not path.exists():
        return None
    config = read_json(path)
    if not isinstance(config, dict):
        raise ConvertError(f"{path} does not hold a JSON object")
    weights = config.get("transformers_weights")
    if weights and Path(str(weights)) not in source_files(folder, reader)[:1]:
        raise ConvertError(
            f"{path} says that the weights are {weights}; move the folder's other weights away"
        )
    return config


class _Job:
    """Carries out a plan, and gathers the numbers for its report."""

    def __init__(
        self,
        source: Path,
        reader: _Reader,
        plan: Plan,
        scheduler: str | None,
        progress: Callable[[int, int], object] | None,
    ) -> None:
        self.source_bytes = 0
        self.target_bytes = 0
        self.errors: dict[str, float] = {}
        self._source = source
        self._reader = reader
        self._plan = plan
        self._scheduler = scheduler
        self._progress = Progress(sum(step.source_bytes for step in plan.steps.values()), progress)

    def write_file(self, target: Path, *, force: bool) -> None:
        self.source_bytes = self._source.stat().st_size
        with _StagedPath(target) as staged:
            self._write_shards(staged, [Shard(staged.path, list(self._plan.steps.values()))])
            self.target_bytes = staged.path.stat().st_size
            # A file may have appeared there meanwhile.
            check_target(self._source, target, force=force)
            staged.commit()

    def write_folder(self, folder: Path, target: Path, shard_bytes: int | None) -> None:
        sharding = plan_sharding(folder, self._reader, self._plan.steps, shard_bytes)
        converted = source_files(folder, self._reader)
        written = list(dict.fromkeys([*sharding.shards, sharding.entry]))
        if self._plan.config is not None:
            converted.append(names.CONFIG)
            written.append(names.CONFIG)
            if self._plan.config.get("transformers_weights"):
                self._plan.config["transformers_weights"] = sharding.entry.as_posix()
        contents = list_contents(folder, converted)
        self._plan.notes += _notes_on(contents)
        self.source_bytes = contents.nbytes

        model = NewModel(folder, sharding.entry, written, contents.copied)
        merge = None
        if target.is_dir():
            check_links([folder / file for file in converted + contents.copied], target)
            merge = plan_merge(model, target)
            self._plan.notes += merge.notes

        with _StagedPath.inside(target) if merge else _StagedPath(target) as staged:
            self._write_other_files(model, sharding, staged.path)
            shards = [Shard(staged.path / file, steps) for file, steps in sharding.shards.items()]
            self._write_shards(staged, shards)
            sizes = [(staged.path / file).stat().st_size for file in walk(staged.path)]
            self.target_bytes = sum(sizes)
            if merge:
                staged.merge(merge.removed, merge.added)
            else:
                staged.commit()

    def _write_other_files(self, model: NewModel, sharding: Sharding, folder: Path) -> None:
        """Writes all of a model folder but its shards."""
        for file in [*model.written, *model.copied]:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
        for file in model.copied:
            shutil.copyfile(model.source / file, folder / file)
        if self._plan.config is not None:
            text = json.dumps(self._plan.config, indent=2) + "\n"
            (folder / names.CONFIG).write_text(text, encoding="utf-8")
        if sharding.has_index:
            files = [(file.as_posix(), steps) for file, steps in sharding.shards.items()]
            _write_index(folder / model.entry, files, template=self._reader.index)

    def _write_shards(self, staged: _StagedPath, shards: list[Shard]) -> None:
        advance = self._progress.advance
        advance(0)
        if self._scheduler:
            self.errors = convert_on_cluster(self._scheduler, self._source, shards, advance)
            # A worker that died has left its unfinished file.
            staged.remove_unfinished_files()
            return
        tensors = self._reader.list()
        for shard in shards:
            self.errors |= convert_shard(self._reader, tensors, shard, advance)


def _notes_on(contents: Contents) -> list[str]:
    notes = []
    if contents.left_out:
        notes.append(f"Left out, since they were not converted: {', '.join(contents.left_out)}.")
    if parts := [file.as_posix() for file in contents.copied if names.is_weights(file)]:
        notes.append(f"Copied unconverted, since the model needs them: {', '.join(parts)}.")
    if contents.unreadable:
        notes.append(f"Left out, since they lead to no file: {', '.join(contents.unreadable)}.")
    return notes
