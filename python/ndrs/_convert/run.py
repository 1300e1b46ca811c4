"""Runs a conversion: checks and plans it, builds its result beside the target, and swaps it in."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _StagedPath, _stored_bytes, _write_index
from .cluster import convert_on_cluster
from .options import Options
from .plan import Config, Plan, make_plan
from .report import ConvertReport
from .shard import Shard, convert_shard, stored_name
from .target import check_target, copy_other_files


def run(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    options: Options,
    *,
    force: bool,
    scheduler: str | None,
    progress: Callable[[int, int], object] | None,
) -> ConvertReport:
    source = Path(os.path.abspath(source))
    target = Path(os.path.abspath(target))
    reader = _Reader(source)
    folder = _model_folder(source, reader)
    check_target(folder or source, target, force=force)
    plan = make_plan(source, reader, _read_config(folder) if folder else None, options)

    counter = _ByteCounter(sum(step.source_bytes for step in plan.steps.values()), progress)
    counter.advance(0)
    with _StagedPath(target) as staged:
        if folder:
            shards = _start_folder(folder, staged.path, reader, plan)
        else:
            shards = [Shard(staged.path, list(plan.steps.values()))]

        if scheduler:
            errors = convert_on_cluster(scheduler, source, shards, counter.advance)
            # A worker that died has left its unfinished file.
            staged.remove_unfinished_files()
        else:
            errors = {}
            for shard in shards:
                errors |= convert_shard(reader, shard, counter.advance)
        staged.commit()

    return ConvertReport(
        target=target,
        tensors=list(plan.steps),
        quantized=[name for name, step in plan.steps.items() if step.scheme],
        source_bytes=counter.total,
        target_bytes=sum(_stored_bytes(step) for step in plan.steps.values()),
        errors={name: errors[name] for name in sorted(errors, key=lambda name: -errors[name])},
        notes=plan.notes,
    )


class _ByteCounter:
    """Adds up the bytes of the source that are done, and tells the caller's `progress`."""

    def __init__(self, total: int, progress: Callable[[int, int], object] | None) -> None:
        self.total = total
        self._done = 0
        self._progress = progress

    def advance(self, count: int) -> None:
        self._done += count
        if self._progress is not None:
            self._progress(self._done, self.total)


def _model_folder(source: Path, reader: _Reader) -> Path | None:
    """The folder that is converted, unless the source is a single file."""
    if source.is_dir():
        return source
    return source.parent if reader.index else None


def _read_config(folder: Path) -> Config | None:
    path = folder / "config.json"
    if not path.exists():
        return None
    config = json.loads(path.read_bytes())
    if not isinstance(config, dict):
        raise ConvertError(f"{path} does not hold a JSON object")
    return config


def _start_folder(source: Path, target: Path, reader: _Reader, plan: Plan) -> list[Shard]:
    """Writes all of a model folder but its shards, and returns those, which keep their names."""
    shards: dict[str, Shard] = {}
    for info in reader.list():
        if info.file not in shards:
            shards[info.file] = Shard(target / Path(info.file).relative_to(source), steps=[])
        if step := plan.steps.get(stored_name(info)):
            shards[info.file].steps.append(step)

    weights = {Path(file) for file in shards}
    if reader.index:
        weights.add(Path(reader.index))
    if left_out := copy_other_files(source, target, weights):
        plan.notes.append(f"Left out the weights in other formats: {', '.join(left_out)}.")
    if plan.config is not None:
        text = json.dumps(plan.config, indent=2) + "\n"
        (target / "config.json").write_text(text, encoding="utf-8")
    if reader.index:
        files = [
            (shard.path.relative_to(target).as_posix(), shard.steps) for shard in shards.values()
        ]
        _write_index(target / Path(reader.index).name, files, template=reader.index)
    return list(shards.values())
