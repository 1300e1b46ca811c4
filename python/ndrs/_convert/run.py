"""Runs a conversion: checks and plans it, builds its result out of sight, and puts it in place."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _StagedPath
from .diffusers import convert_pipeline, is_pipeline
from .folder import size_of
from .gguf.run import convert_to_gguf
from .job import FolderJob, Job, read_config
from .merge import plan_merge, staged_folder
from .options import GGUF_FORMATS, Options, Quantize
from .plan import make_plan
from .progress import Progress
from .report import ConvertReport
from .shard import Shard
from .sharding import plan_sharding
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
    if is_pipeline(source):
        return convert_pipeline(
            source, target, options, force=force, scheduler=scheduler, progress=progress
        )
    reader = _Reader(source)
    folder = _model_folder(source, reader)
    check_target(folder or source, target, force=force)
    if options.lora:
        check_adapter(options.lora, folder, target)
    config = read_config(folder, reader) if folder else None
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
    job = Job(source, reader, make_plan(source, reader, config, options), scheduler)
    counter = Progress(job.tensor_bytes, progress)
    if folder:
        sharding = plan_sharding(folder, reader, job.plan.steps, options.shard_bytes)
        return _write_folder(FolderJob(job, folder, sharding), target, counter)
    if options.shard_bytes is not None:
        raise ConvertError(
            f"`shard_bytes` needs a model folder as the source, and {source} is a file"
        )
    return _write_file(job, target, counter, force=force)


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


def _write_file(job: Job, target: Path, progress: Progress, *, force: bool) -> ConvertReport:
    source_bytes = job.source.stat().st_size
    with _StagedPath(target) as staged:
        shard = Shard(staged.path, list(job.plan.steps.values()))
        errors = job.write_shards(staged, [shard], progress)
        target_bytes = staged.path.stat().st_size
        # A file may have appeared there meanwhile.
        check_target(job.source, target, force=force)
        staged.commit()
    return _report(job, target, errors, source_bytes=source_bytes, target_bytes=target_bytes)


def _write_folder(folder_job: FolderJob, target: Path, progress: Progress) -> ConvertReport:
    job = folder_job.job
    job.plan.notes += folder_job.contents.notes()
    merge = None
    if target.is_dir():
        check_links(folder_job.files_read, target)
        merge = plan_merge(folder_job.model, target)
        job.plan.notes += merge.notes

    with staged_folder(target, merge) as staged:
        errors = folder_job.write(staged, staged.path, progress)
        target_bytes = size_of(staged.path)
    source_bytes = folder_job.contents.nbytes
    return _report(job, target, errors, source_bytes=source_bytes, target_bytes=target_bytes)


def _report(
    job: Job, target: Path, errors: dict[str, float], *, source_bytes: int, target_bytes: int
) -> ConvertReport:
    return ConvertReport(
        target=target,
        tensors=list(job.plan.steps),
        quantized=[name for name, step in job.plan.steps.items() if step.scheme],
        source_bytes=source_bytes,
        target_bytes=target_bytes,
        errors=errors,
        notes=job.plan.notes,
    )
