"""Which targets may be written."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from .._errors import ConvertError
from . import names


def is_gguf(target: Path) -> bool:
    return target.suffix.lower() == ".gguf" and not target.is_dir()


def check_target(source: Path, target: Path, *, force: bool) -> None:
    """Refuses a target that is of the wrong kind, overlaps the source, or may not be replaced."""
    if is_gguf(target):
        _check_gguf(source, target, force=force)
    elif source.is_dir():
        _check_folder(source, target, force=force)
    else:
        _check_file(source, target, force=force)


def _check_gguf(source: Path, target: Path, *, force: bool) -> None:
    """The file may be written among those of the source, which it cannot be mistaken for."""
    if not source.is_dir():
        raise ConvertError(
            f"GGUF is written from a model folder, with its config and its tokenizer, and {source} "
            "is a file"
        )
    if os.path.lexists(target):
        _check_replaceable(target, force=force)


def _check_folder(source: Path, target: Path, *, force: bool) -> None:
    is_named_as_file = names.is_weights(target) or target.suffix.lower() in (".npy", ".npz")
    if is_named_as_file and not target.is_dir():
        raise ConvertError(
            f"the target for {source} must be a folder or a .gguf file, not {target}"
        )
    real_source = source.resolve()
    real_target = Path(os.path.realpath(target))
    if real_source.is_relative_to(real_target) or real_target.is_relative_to(real_source):
        raise ConvertError(
            "the target must be apart from the source: neither the same, nor one inside the other"
        )
    if not os.path.lexists(target):
        return
    if not target.is_dir():
        raise ConvertError(f"{target} is not a model folder, so even `force` will not replace it")
    is_empty = all(path.name.startswith(names.TEMPORARY_PREFIX) for path in target.iterdir())
    if not is_empty and not force:
        raise ConvertError(f"{target} exists; pass `force` to write the model among its files")


def _check_file(source: Path, target: Path, *, force: bool) -> None:
    if target.suffix.lower() != ".safetensors":
        raise ConvertError(f"the target for {source} must be a .safetensors file, not {target}")
    if not os.path.lexists(target):
        return
    # A symlink at the target is replaced, so where it leads does not matter.
    for step in _link_chain(source):
        if os.path.samestat(step.lstat(), target.lstat()) and step.parent.samefile(target.parent):
            raise ConvertError(f"the target must be apart from the source, but {source} is {step}")
    _check_replaceable(target, force=force)


def _check_replaceable(target: Path, *, force: bool) -> None:
    if not force:
        raise ConvertError(f"{target} exists; pass `force` to replace it")
    if target.is_dir() or not (target.is_file() or target.is_symlink()):
        raise ConvertError(f"{target} is not a file, so `force` will not replace it")


def check_adapter(adapter: Path, source_folder: Path | None, target: Path) -> None:
    """Refuses a merge whose result would lie beside an adapter, which loaders would then apply."""
    for folder in filter(None, [source_folder, target]):
        if (folder / names.ADAPTER_CONFIG).exists():
            raise ConvertError(
                f"{folder} holds an adapter, which transformers would apply on top of the merged "
                "model; keep adapters in folders of their own"
            )
    if target.parent.resolve() == adapter and target.name.startswith("adapter_model"):
        raise ConvertError(f"the target must be apart from the adapter, but is {target}")


def check_links(source_files: Iterable[Path], target: Path) -> None:
    """Refuses a target folder that a file of the source is in, or is a link into."""
    for file in source_files:
        for step in _link_chain(file):
            if any(folder.samefile(target) for folder in step.parents):
                raise ConvertError(
                    f"the target must be apart from the source, but {file} leads to {step}"
                )


def _link_chain(path: Path) -> Iterator[Path]:
    """Each link that is followed to reach an existing file, and then the file, in real folders."""
    while True:
        path = path.parent.resolve() / path.name
        yield path
        if not path.is_symlink():
            return
        path = path.parent / path.readlink()
