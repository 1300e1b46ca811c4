"""Which targets may be written, and what a target folder gets besides its weights."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from .._errors import ConvertError

# Copies of the weights in other formats would contradict the new config, and fill the disk.
_OTHER_WEIGHTS = r"(pytorch|tf|flax|rust)_model(-\d+-of-\d+)?\.(bin|h5|msgpack|ot)(\.index\.json)?"
_NOT_COPIED = re.compile(rf"\.git|\.cache|{_OTHER_WEIGHTS}")


def check_target(source: Path, target: Path, *, force: bool) -> None:
    """Refuses a target that is of the wrong kind, overlaps the source, or may not be replaced."""
    wants_folder = source.is_dir()
    is_named_as_file = target.suffix.lower() == ".safetensors"
    if wants_folder == is_named_as_file:
        kind = "folder" if wants_folder else ".safetensors file"
        raise ConvertError(f"the target for {source} must be a {kind}, not {target}")

    real_source = source.resolve()
    # A symlink at the target is replaced, so where it leads does not matter.
    real_target = target.parent.resolve() / target.name
    if real_source.is_relative_to(real_target) or real_target.is_relative_to(real_source):
        raise ConvertError(
            "the target must be apart from the source: neither the same, nor one inside the other"
        )

    if not os.path.lexists(target):
        return
    if wants_folder and target.is_dir() and not any(target.iterdir()):
        return
    if not force:
        raise ConvertError(f"{target} exists; pass `force` to replace it")
    if wants_folder:
        if not (target.is_dir() and any(target.glob("*.safetensors"))):
            raise ConvertError(f"{target} is not a model folder, so `force` will not replace it")
    elif target.is_dir():
        raise ConvertError(f"{target} is not a file, so `force` will not replace it")


def copy_other_files(source: Path, target: Path, weights: set[Path]) -> list[str]:
    """Makes `target` a copy of a model folder without `weights`, following links.

    Returns the names of the weights in other formats, which it leaves out too.
    """
    unwanted = {path for path in source.iterdir() if _NOT_COPIED.fullmatch(path.name)}
    _copy_folder(source, target, skipped=weights | unwanted)
    return sorted(path.name for path in unwanted - weights if not path.is_dir())


def _copy_folder(source: Path, target: Path, skipped: set[Path]) -> None:
    target.mkdir()
    for path in sorted(set(source.iterdir()) - skipped):
        if path.is_dir():
            _copy_folder(path, target / path.name, skipped)
        else:
            shutil.copyfile(path, target / path.name)
