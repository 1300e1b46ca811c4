"""Converts a diffusers pipeline: a folder whose model_index.json names its parts' subfolders."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader
from . import names
from .folder import list_contents, read_json_object, size_of, walk
from .job import FolderJob, Job, copy_files, read_config
from .merge import NewPipeline, plan_pipeline_merge, staged_folder
from .options import Options, Quantize
from .plan import make_plan
from .progress import Progress
from .report import ConvertReport
from .shard import stored_name
from .sharding import plan_sharding, renamed
from .target import check_links, check_target, is_gguf

# A file that diffusers or transformers opens first. In an index, old versions of diffusers put the
# variant before the word `index`.
_ENTRY = re.compile(
    r"(?P<stem>diffusion_pytorch_model|pytorch_model|model)"
    r"(\.(?P<variant>\w+))?\.(?P<container>safetensors|bin)"
    r"((\.(?P<old_variant>\w+))?\.index(\.(?P<index_variant>\w+))?\.json)?"
)


@dataclass(frozen=True)
class _Weights:
    """One of the forms in which a part's folder holds its weights."""

    entry: Path
    stem: str
    # Such as fp16 or non_ema. Loaders read a variant only if they are asked to.
    variant: str | None
    is_pickle: bool


def is_pipeline(source: Path) -> bool:
    return (source / names.MODEL_INDEX).is_file()


def convert_pipeline(
    source: Path,
    target: Path,
    options: Options,
    *,
    force: bool,
    scheduler: str | None,
    progress: Callable[[int, int], object] | None,
) -> ConvertReport:
    _check_goal(source, target, options)
    check_target(source, target, force=force)
    parts = _find_parts(source)
    notes: list[str] = []
    jobs = _plan_parts(source, parts, options, scheduler, notes)
    in_jobs = {file for part in jobs for file in walk(source, Path(part))}
    contents = list_contents(source, converted=in_jobs)
    notes += contents.notes()

    merge = None
    if target.is_dir():
        files_read = [file for job in jobs.values() for file in job.files_read]
        check_links([*files_read, *(source / file for file in contents.copied)], target)
        models = {part: job.model for part, job in jobs.items()}
        merge = plan_pipeline_merge(NewPipeline(source, parts, models, contents.copied), target)
        notes += merge.notes

    counter = Progress(sum(job.job.tensor_bytes for job in jobs.values()), progress)
    errors = {}
    with staged_folder(target, merge) as staged:
        copy_files(contents.copied, source, staged.path)
        for part, job in jobs.items():
            with _naming(part):
                for name, error in job.write(staged, staged.path / part, counter).items():
                    errors[f"{part}/{name}"] = error
        target_bytes = size_of(staged.path)
    return ConvertReport(
        target=target,
        tensors=[f"{part}/{name}" for part, job in jobs.items() for name in job.job.plan.steps],
        quantized=[],
        source_bytes=contents.nbytes,
        target_bytes=target_bytes,
        errors=errors,
        notes=notes,
    )


def _check_goal(source: Path, target: Path, options: Options) -> None:
    if is_gguf(target):
        raise ConvertError(f"{source} is a diffusers pipeline, which ndrs cannot write as GGUF")
    if isinstance(options.goal, Quantize):
        raise ConvertError(
            f"{source} is a diffusers pipeline, which `quantize` does not support; `dtype` works"
        )
    if options.lora is not None:
        raise ConvertError(
            f"{source} is a diffusers pipeline, which `lora` does not support; merge the adapter "
            "with diffusers' fuse_lora"
        )


def _find_parts(source: Path) -> list[str]:
    """The subfolders that model_index.json names."""
    index = read_json_object(source / names.MODEL_INDEX)
    # A part is a list of its library and its class, and other values are settings.
    named = {key for key, value in index.items() if isinstance(value, list)}
    parts = []
    for path in sorted(source.iterdir()):
        # Several ControlNets are one part, in the folders controlnet, controlnet_1 and so on.
        if path.is_dir() and named & {path.name, re.sub(r"_\d+$", "", path.name)}:
            parts.append(path.name)
    return parts


def _plan_parts(
    source: Path, parts: list[str], options: Options, scheduler: str | None, notes: list[str]
) -> dict[str, FolderJob]:
    """The job of each part that has weights. Adds to `notes`."""
    jobs = {}
    tensor_names = []
    for part in parts:
        with _naming(part):
            weights = _choose_weights(source / part)
            if weights is None:
                continue
            job = _plan_part(weights, replace(options, prefix=f"{part}/"), scheduler)
        jobs[part] = job
        tensor_names += [f"{part}/{stored_name(info)}" for info in job.job.reader.list()]
        notes += [f"{part}: {note}" for note in job.job.plan.notes + job.contents.notes()]
    if not jobs:
        raise ConvertError(f"{source} is a diffusers pipeline, but none of its parts has weights")
    options.check_patterns(tensor_names)
    return jobs


def _plan_part(weights: _Weights, options: Options, scheduler: str | None) -> FolderJob:
    folder = weights.entry.parent
    # Only a folder is decoded by its config.json, and it stands for its usual .safetensors files.
    source = weights.entry if weights.variant or weights.is_pickle else folder
    reader = _Reader(source)
    plan = make_plan(source, reader, read_config(folder, reader), options)
    sharding = plan_sharding(folder, reader, plan.steps, options.shard_bytes)
    if weights.variant:
        # A name such as fp16 may no longer be true, and all the parts must load in one call.
        sharding = renamed(sharding, weights.stem)
        plan.notes.append(f"Converted {weights.entry.name}, and the result loads with no variant.")
    return FolderJob(Job(source, reader, plan, scheduler), folder, sharding)


def _choose_weights(folder: Path) -> _Weights | None:
    """The weights that a loader reads by default, or else the only variant."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    forms = []
    for file in files:
        if entry := _ENTRY.fullmatch(file.name):
            variant = entry["variant"] or entry["old_variant"] or entry["index_variant"]
            forms.append(_Weights(file, entry["stem"], variant, entry["container"] == "bin"))
    if not forms:
        others = [file.name for file in files if names.is_weights(file)]
        if others and (folder / names.CONFIG).exists():
            raise ConvertError(f"{others[0]} is not a file that diffusers would load as weights")
        return None

    if len({form.stem.startswith("diffusion") for form in forms}) > 1:
        raise ConvertError(
            "there are weights both for diffusers and for transformers; move one kind away"
        )
    usual = [form for form in forms if form.variant is None]
    variants = sorted({form.variant for form in forms if form.variant})
    if not usual and len(variants) > 1:
        raise ConvertError(
            f"the weights are only in the variants {', '.join(variants)}; move all but one away"
        )
    return min(usual or forms, key=lambda form: form.is_pickle)


@contextmanager
def _naming(part: str) -> Iterator[None]:
    """Adds the name of a part to a refusal."""
    try:
        yield
    except ConvertError as error:
        raise ConvertError(f"{part}: {error}") from None
