"""Decides which files of an existing folder make way for a converted model.

Only a model's own files do: its weights, and what a loader reads with them.
"""

from __future__ import annotations

import filecmp
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .._errors import ConvertError
from .._native import _StagedPath
from . import names
from .folder import find_parts, is_inside, module_folders, read_json, walk


@dataclass(frozen=True)
class NewModel:
    """The files of a converted model, by their paths from its folder."""

    source: Path
    # The file that a loader opens first: the index, or else the only shard.
    entry: Path
    # The shards, the index and config.json.
    written: Collection[Path]
    # The files that are the same as in `source`.
    copied: Collection[Path]


@dataclass(frozen=True)
class NewPipeline:
    """The files of a converted diffusers pipeline."""

    source: Path
    # The names of its subfolders, and the models in those that have weights.
    parts: Collection[str]
    models: Mapping[str, NewModel]
    # The files outside those models, which are the same as in `source`.
    copied: Collection[Path]


@dataclass
class Merge:
    """The files to take out of the target, and then those to put in, each in order.

    The old entry goes first and the new one comes last, so no loader finds a mixture.
    """

    removed: list[Path] = field(default_factory=list)
    added: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@contextmanager
def staged_folder(target: Path, merge: Merge | None) -> Iterator[_StagedPath]:
    """A hidden folder to fill, which then becomes the target or is merged into it."""
    with _StagedPath.inside(target) if merge else _StagedPath(target) as staged:
        yield staged
        if merge:
            staged.merge(merge.removed, merge.added)
        else:
            staged.commit()


def plan_merge(model: NewModel, target: Path) -> Merge:
    old_files = _old_model_files(model, target)
    parts = find_parts(model.source)
    merge = Merge()
    conflicts = []
    kept = []
    unchanged = []
    for file in [*model.copied, *model.written]:
        is_copy = file in model.copied
        if is_copy and _is_same_file(model.source / file, target / file):
            unchanged.append(file)
        elif file in old_files or _is_free(target, file):
            merge.added.append(file)
        elif is_copy and not _is_needed(file, parts):
            kept.append(file)
        else:
            conflicts.append(file)
    merge.removed = [file for file in old_files if file not in unchanged]
    merge.added.sort(key=lambda file: file == model.entry)

    new_files = {*model.copied, *model.written}
    others = sorted({Path(path.name) for path in target.iterdir()} - new_files - set(old_files))
    conflicts += [file for file in others if _would_be_loaded(file, model)]
    _refuse(conflicts, target)
    merge.notes += _notes_on(merge, kept)
    if weights := [file for file in others if names.is_weights(file)]:
        merge.notes.append(f"The target still holds other weights: {_listed(weights)}.")
    return merge


def plan_pipeline_merge(pipeline: NewPipeline, target: Path) -> Merge:
    """Each model takes the place of the one in its subfolder. The entry is model_index.json."""
    old_files = _old_pipeline_files(pipeline, target)
    merge = Merge()
    conflicts = []
    kept = []
    unchanged = []
    for file in pipeline.copied:
        is_entry = file == names.MODEL_INDEX
        if not is_entry and _is_same_file(pipeline.source / file, target / file):
            unchanged.append(file)
        elif file in old_files or _is_free(target, file):
            merge.added.append(file)
        elif _is_loaded_by_pipeline(file, pipeline):
            conflicts.append(file)
        else:
            kept.append(file)
    merge.removed = [file for file in old_files if file not in unchanged]
    accounted_for = {*old_files, *pipeline.copied}
    conflicts += [file for file in _part_settings(pipeline, target) if file not in accounted_for]
    conflicts += [Path(part) for part in pipeline.models if not _is_own_folder(target / part)]
    _refuse(conflicts, target)
    merge.notes += _notes_on(merge, kept)

    for part, model in pipeline.models.items():
        inner = Merge(added=[*model.copied, *model.written])
        if (target / part).exists():
            inner = plan_merge(model, target / part)
        merge.removed += [part / file for file in inner.removed]
        merge.added += [part / file for file in inner.added]
        merge.notes += [f"{part}: {note}" for note in inner.notes]
    merge.added.sort(key=lambda file: file == names.MODEL_INDEX)
    return merge


def _old_pipeline_files(pipeline: NewPipeline, target: Path) -> list[Path]:
    """The files of the target's pipeline, if it has one, outside its models. Its entry is first."""
    if not os.path.lexists(target / names.MODEL_INDEX):
        return []
    files = [names.MODEL_INDEX, *_part_settings(pipeline, target)]
    files += [file for file in pipeline.copied if _is_loaded_by_pipeline(file, pipeline)]
    return [file for file in dict.fromkeys(files) if _is_removable(target, file)]


def _part_settings(pipeline: NewPipeline, target: Path) -> list[Path]:
    """The files that loaders would read in the target's folders for the parts with no weights."""
    files = []
    for part in pipeline.parts:
        if part not in pipeline.models and (target / part).is_dir():
            for file in walk(target / part):
                if names.is_settings(file) or names.is_tokenizer(file):
                    files.append(part / file)
    return files


def _is_loaded_by_pipeline(file: Path, pipeline: NewPipeline) -> bool:
    return file == names.MODEL_INDEX or file.suffix == ".py" or file.parts[0] in pipeline.parts


def _refuse(conflicts: Collection[Path], target: Path) -> None:
    if conflicts:
        raise ConvertError(
            f"{target} holds files that are in the model's way, and that are not those of an older "
            f"one: {_listed(conflicts)}; move them, or choose another folder"
        )


def _notes_on(merge: Merge, kept: Collection[Path]) -> list[str]:
    notes = []
    if gone := [file for file in merge.removed if file not in merge.added]:
        notes.append(f"Removed with the old model: {_listed(gone)}.")
    if kept:
        notes.append(f"Kept the target's own, and not the source's: {_listed(kept)}.")
    return notes


def _old_model_files(model: NewModel, target: Path) -> list[Path]:
    """The files of the model that the target holds now, if any, with its entries first."""
    stem = model.entry.name.removesuffix(".index.json").removesuffix(".safetensors")
    index = Path(stem + names.INDEX_EXTENSION)
    entries = [Path(f"{stem}.safetensors"), index]
    if not any(os.path.lexists(target / name) for name in entries):
        return []
    files = [*entries, *sorted(_shards(target / index))]

    # A tokenizer's files only make sense as a set, but a model may come without one.
    brings_tokenizer = any(map(names.is_tokenizer, model.copied))
    old_modules = module_folders(target)
    new_parts = find_parts(model.source)
    for file in _shallow_files(target, [*old_modules, Path("additional_chat_templates")]):
        is_old_tokenizer = names.is_tokenizer(file) and brings_tokenizer
        is_old_module = is_inside(file, old_modules) and _is_module_file(file)
        if names.is_settings(file) or is_old_tokenizer or is_old_module:
            files.append(file)
    files += [file for file in model.copied if _is_needed(file, new_parts)]

    shared = set()
    for other_index in target.glob(f"*{names.INDEX_EXTENSION}"):
        if other_index.name != index.name:
            shared |= _shards(other_index)
    return [
        file for file in dict.fromkeys(files) if file not in shared and _is_removable(target, file)
    ]


def _shards(index: Path) -> set[Path]:
    """The shards that an index names. One that is missing or damaged names none."""
    try:
        files = {Path(name) for name in read_json(index)["weight_map"].values()}
    except (FileNotFoundError, ConvertError, LookupError, TypeError, AttributeError):
        return set()
    # An index could name any file, and only shards may be deleted.
    return {file for file in files if file.suffix == ".safetensors"}


def _shallow_files(target: Path, subfolders: Collection[Path]) -> list[Path]:
    """What is directly in a folder, and all that is under some of its subfolders."""
    files = sorted(Path(path.name) for path in target.iterdir())
    for subfolder in subfolders:
        if _stays_inside(target, subfolder) and (target / subfolder).is_dir():
            files += walk(target, subfolder)
    return files


def _is_module_file(file: Path) -> bool:
    return file.name in ("config.json", "model.safetensors", "pytorch_model.bin")


def _is_needed(file: Path, parts: Collection[Path]) -> bool:
    """Whether a loader reads a file, as it does not a README or a licence."""
    is_known = names.is_settings(file) or names.is_tokenizer(file) or names.is_code(file)
    return is_known or is_inside(file, parts)


def _would_be_loaded(file: Path, model: NewModel) -> bool:
    """Whether a loader would take another model's file in the target for part of the new one."""
    if names.is_settings(file):
        return True
    if names.is_tokenizer(file):
        return any(map(names.is_tokenizer, model.copied))
    # Only the usual name comes before every other.
    has_usual_name = model.entry.name.startswith("model.safetensors")
    return not has_usual_name and file.name.endswith((".safetensors", names.INDEX_EXTENSION))


def _stays_inside(target: Path, file: Path) -> bool:
    """Whether only real subfolders, or missing ones, lie between the target and a file."""
    if file.is_absolute() or ".." in file.parts:
        return False
    return all(_is_own_folder(target / inner) for inner in file.parents[:-1])


def _is_own_folder(path: Path) -> bool:
    """Whether a path is a real folder, or is free to become one."""
    return not path.is_symlink() and path.exists() == path.is_dir()


def _is_free(target: Path, file: Path) -> bool:
    return _stays_inside(target, file) and not os.path.lexists(target / file)


def _is_removable(target: Path, file: Path) -> bool:
    path = target / file
    return _stays_inside(target, file) and (path.is_file() or path.is_symlink())


def _is_same_file(original: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(original, other, shallow=False)


def _listed(files: Collection[Path]) -> str:
    return ", ".join(file.as_posix() for file in files)
