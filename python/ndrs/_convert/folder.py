"""Sorts the files of a model folder into those that its conversion keeps and those it does not."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import ConvertError
from .._native import _MAX_JSON_BYTES
from . import names

# These belong to the tools that fetched the folder, and are not counted as part of it.
_BOOKKEEPING = {".git", ".cache"}
# Folders of exports and of training state, none of whose files is of use without its weights.
_EXPORT = re.compile(r"onnx|openvino|coreml|original|checkpoint-\d+|global_step\d+")
# Weights that a model loads besides its main ones, although no config names them.
_PART = re.compile(
    r"(sparse_linear|colbert_linear|spk_dict)\.pt|(mm_projector|non_lora_trainables)\.bin"
    r"|\w*(tokenizer|codec|vocoder)|voices"
)


@dataclass
class Contents:
    """A model folder's files besides the converted weights, by their paths from that folder."""

    copied: list[Path] = field(default_factory=list)
    # Files, and folders with a final slash.
    left_out: list[str] = field(default_factory=list)
    # Broken links, pipes and the like.
    unreadable: list[str] = field(default_factory=list)
    # The size of the whole folder, weights included.
    nbytes: int = 0

    def notes(self) -> list[str]:
        notes = []
        if self.left_out:
            notes.append(f"Left out, since they were not converted: {', '.join(self.left_out)}.")
        if parts := [file.as_posix() for file in self.copied if names.is_weights(file)]:
            notes.append(f"Copied unconverted, since the model needs them: {', '.join(parts)}.")
        if self.unreadable:
            notes.append(f"Left out, since they lead to no file: {', '.join(self.unreadable)}.")
        return notes


def read_json(path: Path) -> Any:
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise ConvertError(f"{path} is past the limit of {_MAX_JSON_BYTES} bytes")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ConvertError(f"{path} is not valid JSON: {error}") from None


def read_json_object(path: Path) -> dict[str, Any]:
    value = read_json(path)
    if not isinstance(value, dict):
        raise ConvertError(f"{path} does not hold a JSON object")
    return value


def list_contents(folder: Path, converted: Collection[Path]) -> Contents:
    """Decides what becomes of each file but `converted`. Links are followed."""
    parts = find_parts(folder)
    contents = Contents()
    for file in walk(folder):
        if not (folder / file).is_file():
            contents.unreadable.append(file.as_posix())
            continue
        contents.nbytes += (folder / file).stat().st_size
        if file in converted:
            continue
        if is_inside(file, parts):
            contents.copied.append(file)
        elif export := _export_that_holds(folder, file):
            if export not in contents.left_out:
                contents.left_out.append(export)
        elif names.is_weights(file) or names.is_quantizer_settings(file):
            contents.left_out.append(file.as_posix())
        else:
            contents.copied.append(file)
    return contents


def walk(folder: Path, inner: Path = Path()) -> Iterator[Path]:
    """The relative path of everything under a folder but folders, and of each link that loops."""
    above = {(folder / path).resolve() for path in [inner, *inner.parents]}
    for path in sorted((folder / inner).iterdir()):
        if path.name in _BOOKKEEPING or path.name.startswith(names.TEMPORARY_PREFIX):
            continue
        if path.is_dir() and not any(seen.is_relative_to(path.resolve()) for seen in above):
            yield from walk(folder, inner / path.name)
        else:
            yield inner / path.name


def size_of(folder: Path) -> int:
    """The bytes of a folder that holds only files and folders."""
    return sum((folder / file).stat().st_size for file in walk(folder))


def is_inside(file: Path, parts: Collection[Path]) -> bool:
    return any(file.is_relative_to(part) for part in parts)


def find_parts(folder: Path) -> set[Path]:
    """The files and subfolders that a model loads besides its main weights."""
    parts = set(module_folders(folder))
    if (folder / names.ADAPTER_CONFIG).exists():
        # PEFT reads the pickle only if there is no .safetensors.
        extension = "safetensors" if (folder / "adapter_model.safetensors").exists() else "bin"
        parts |= {names.ADAPTER_CONFIG, Path(f"adapter_model.{extension}")}
    code = b""
    for path in folder.iterdir():
        if names.is_code(Path(path.name)) and path.is_file():
            code += path.read_bytes()
    quoted = set(re.findall(rb"[\"'/]([\w.-]+\.\w+)[\"']", code))
    for path in folder.iterdir():
        # Code that is derived from transformers mentions the usual names of the main weights.
        is_main = path.name.startswith(("model.", "pytorch_model."))
        is_named_in_code = bytes(Path(path.name)) in quoted and not is_main
        if is_named_in_code or _PART.fullmatch(path.name):
            parts.add(Path(path.name))
    return parts


def module_folders(folder: Path) -> list[Path]:
    """The subfolders that the modules.json of sentence-transformers names, such as 2_Dense."""
    path = folder / "modules.json"
    modules = read_json(path) if path.is_file() else []
    folders = []
    for module in modules if isinstance(modules, list) else []:
        name = module.get("path") if isinstance(module, dict) else None
        if isinstance(name, str) and Path(name).parts:
            folders.append(Path(name))
    return folders


def _export_that_holds(folder: Path, file: Path) -> str | None:
    """The outermost subfolder above a file that is another model, or another form of this one."""
    for inner in reversed(file.parents[:-1]):
        path = folder / inner
        is_model = (path / names.CONFIG).exists() and any(map(names.is_weights, path.iterdir()))
        if is_model or _EXPORT.fullmatch(inner.name):
            return f"{inner.as_posix()}/"
    return None
