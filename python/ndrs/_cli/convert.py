"""`ndrs convert`: plans a conversion, and puts its result in place whole or not at all."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tqdm import tqdm

import ndrs

from .._native import _Reader, _TensorInfo
from .._convert import models
from . import signals
from .._convert.shard import Step, convert_shard
from .text import Refusal, printable, size

# Copies of the weights in other formats would contradict the new config, and fill the disk.
_NOT_COPIED = re.compile(
    r"\.git|\.cache|(pytorch|tf|flax|rust)_model(-\d+-of-\d+)?\.(bin|h5|msgpack|ot)(\.index\.json)?"
)
_CODED_PART = re.compile(r".*(weight_scale(_inv)?|weight_packed|qweight|weight\.absmax)")
_ACTIVATION_SCALE = re.compile(r".*\.(activation_scale|(input|output|k|v)_(scale|zero_point))")

Shards = dict[str, list[Step]]


def _read_json(path: Path) -> dict[str, Any]:
    value = json.loads(path.read_bytes())
    if not isinstance(value, dict):
        raise Refusal(f"{path} does not hold a JSON object")
    return value


def _write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _selector(given: argparse.Namespace, names: list[str]) -> Callable[[str], bool]:
    def holds(name: str, patterns: list[str]) -> bool:
        return any(fnmatchcase(name, f"*{pattern}*") for pattern in patterns)

    for pattern in given.include + given.exclude:
        if not any(holds(name, [pattern]) for name in names):
            raise Refusal(f"the pattern {pattern!r} matches no tensor; `ndrs inspect` lists them")
    return lambda name: holds(name, given.include or [""]) and not holds(name, given.exclude)


def _set_dtype(config: dict[str, Any], dtype: str) -> None:
    for key, value in config.items():
        if key in ("dtype", "torch_dtype"):
            config[key] = dtype
        elif key.endswith("_config") and isinstance(value, dict):
            _set_dtype(value, dtype)


def _plan(
    given: argparse.Namespace, reader: _Reader, config: dict[str, Any] | None
) -> tuple[Shards, list[str]]:
    """The steps for each of the source's files, and notes for the user. It updates `config`."""
    tensors = {one.name or "tensor": one for one in reader.list()}
    wanted, is_coded = _selector(given, list(tensors)), any(one.format for one in tensors.values())
    if not tensors:
        raise Refusal(f"{given.source} has no tensors")
    if reader.undecoded:
        raise Refusal(
            f"{given.source} is quantised in a way that ndrs cannot decode: {reader.undecoded}"
        )
    if part := next(filter(_CODED_PART.fullmatch, tensors), None):
        raise Refusal(
            f"{part} is part of a quantised weight; convert its model folder, whose config.json "
            "says how to decode it"
        )

    def step(name: str, one: _TensorInfo, dtype: Any, *coding: Any) -> Step:
        return Step(one.position, name, tuple(one.shape), one.nbytes, ndrs.dtype(dtype), *coding)

    steps, notes = (
        {
            name: step(name, one, ndrs.float32 if one.format else one.dtype)
            for name, one in tensors.items()
        },
        [],
    )
    if given.quantize:
        if config is None:
            raise Refusal(
                "--quantize needs a model folder with a config.json, to know the Linear layers "
                "and to record the format"
            )
        if is_coded:
            raise Refusal(f"{given.source} is already quantised; decode it with --dtype first")
        choice = models.choose(given.quantize, tensors, config, wanted, bool(given.include))
        config["quantization_config"], notes = choice.config, choice.notes
        for name in choice.weights:
            # compressed-tensors loads scales in the model's dtype, so they must lose nothing in it.
            narrow = tensors[name].dtype.itemsize == 2 and given.quantize != "fp8"
            steps[name] = step(
                name,
                tensors[name],
                tensors[name].dtype if narrow else ndrs.float32,
                given.quantize,
                choice.block,
            )
    else:
        steps |= {
            name: step(name, one, given.dtype)
            for name, one in tensors.items()
            if (one.format or one.dtype.kind == "f") and wanted(name)
        }
        if config is not None:
            if config.pop("quantization_config", None):
                steps = {
                    name: one
                    for name, one in steps.items()
                    if not _ACTIVATION_SCALE.fullmatch(name)
                }
            config.setdefault("torch_dtype" if "torch_dtype" in config else "dtype")
            _set_dtype(config, given.dtype)
    shards: Shards = {one.file: [] for one in tensors.values()}
    for name, one in steps.items():
        shards[tensors[name].file].append(one)
    return shards, notes


def _check_target(source: Path, target: Path, is_folder: bool, force: bool) -> None:
    if is_folder == (target.suffix.lower() == ".safetensors"):
        raise Refusal(
            f"the target for {source} must be a "
            f"{'folder' if is_folder else '.safetensors file'}, not {target}"
        )
    real, new = source.resolve(), target.parent.resolve() / target.name
    if real.is_relative_to(new) or new.is_relative_to(real):
        raise Refusal(
            "the target must be apart from the source: neither the same, nor one inside the other"
        )
    if not os.path.lexists(target) or (is_folder and target.is_dir() and not any(target.iterdir())):
        return
    if not force:
        raise Refusal(f"{target} exists; pass --force to replace it")
    if not (any(target.glob("*.safetensors")) and is_folder if target.is_dir() else not is_folder):
        raise Refusal(
            f"{target} is not a {'model folder' if is_folder else 'file'}, so --force will not "
            "replace it"
        )


@contextmanager
def _staged(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the target's place if all goes well."""
    made = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".ndrs-", dir=target.parent))
    new, old = staging / "new", staging / "old"
    try:
        yield new
        if target.exists():
            for file in filter(Path.is_file, [new, *new.rglob("*")]):
                with open(file, "ab") as written:
                    os.fsync(written.fileno())
            if not target.is_symlink():
                shutil.copymode(target, new)
        with signals.deferred():
            if new.is_dir() and os.path.lexists(target):
                target.rename(old)
            new.replace(target)
            made = []
    finally:
        if os.path.lexists(old) and not os.path.lexists(target):
            old.rename(target)
        shutil.rmtree(staging, ignore_errors=True)
        for folder in made:
            folder.rmdir()


def _copy_others(source: Path, target: Path, handled: set[Path], top: bool = True) -> list[str]:
    """Copies a folder's files, following links, and names the weights that it left out."""
    target.mkdir()
    left_out = []
    for path in sorted(set(source.iterdir()) - handled):
        if top and _NOT_COPIED.fullmatch(path.name):
            left_out += [] if path.is_dir() else [path.name]
        elif path.is_dir():
            _copy_others(path, target / path.name, handled, top=False)
        else:
            shutil.copyfile(path, target / path.name)
    return left_out


def _here(
    reader: _Reader, jobs: dict[str, list[Step]], advance: Callable[[float], object]
) -> dict[str, float]:
    errors: dict[str, float] = {}
    with signals.deferred() as check:

        def progress(count: float) -> None:
            check()
            advance(count)

        for path, steps in jobs.items():
            errors |= convert_shard(reader, steps, path, progress)
    return errors


def _on_cluster(
    address: str, source: Path, jobs: dict[str, list[Step]], advance: Callable[[float], object]
) -> dict[str, float]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise Refusal("--scheduler needs Dask; install ndrs with its `dask` extra") from None
    errors: dict[str, float] = {}
    with Client(address) as client:
        futures = {
            client.submit(convert_shard, str(source), steps, path, pure=False): steps
            for path, steps in jobs.items()
        }
        for future in as_completed(futures):
            errors |= future.result()
            advance(sum(step.nbytes for step in futures[future]))
    return errors


def _report(shards: Shards, errors: dict[str, float], notes: list[str], target: Path) -> None:
    steps = [step for steps in shards.values() for step in steps]
    before, after = sum(step.nbytes for step in steps), sum(map(_bytes_written, steps))
    coded = sum(bool(step.format) for step in steps)
    what = f"{len(steps)} tensors" + (f", {coded} of them quantised" if coded else "")
    lines = [
        f"Wrote {target}: {what}, {size(before)} -> {size(after)} ({after / max(before, 1):.0%}).",
        *notes,
    ]
    lines += ["Worst relative RMS errors:" if errors else "No value changed."]
    lines += [
        f"  {errors[name]:7.2%}  {name}"
        for name in sorted(errors, key=errors.__getitem__, reverse=True)[:3]
    ]
    print(*map(printable, lines), sep="\n")


def _bytes_written(step: Step) -> int:
    return sum(dtype.itemsize * math.prod(shape) for _, dtype, shape in step.outputs())


def run(given: argparse.Namespace) -> None:
    source, target = Path(os.path.abspath(given.source)), Path(os.path.abspath(given.target))
    reader = _Reader(source)
    folder = source if source.is_dir() else source.parent if reader.index else None
    _check_target(folder or source, target, bool(folder), given.force)
    config = (
        _read_json(folder / "config.json") if folder and (folder / "config.json").exists() else None
    )
    shards, notes = _plan(given, reader, config)
    total = sum(step.nbytes for steps in shards.values() for step in steps)
    with (
        _staged(target) as new,
        tqdm(
            total=total, unit="B", unit_scale=True, leave=False, disable=not sys.stderr.isatty()
        ) as bar,
    ):
        paths = {file: new / Path(file).relative_to(folder) if folder else new for file in shards}
        if folder:
            handled = {Path(file) for file in [*shards, reader.index or folder]}
            if left_out := _copy_others(folder, new, handled):
                notes.append(f"Left out the weights in other formats: {', '.join(left_out)}.")
        if config is not None:
            _write_json(new / "config.json", config)
        if reader.index:
            index = _read_json(Path(reader.index))
            steps = [
                (step, paths[file].relative_to(new).as_posix())
                for file in shards
                for step in shards[file]
            ]
            index["weight_map"] = {
                output[0]: file for step, file in steps for output in step.outputs()
            }
            index["metadata"] = {
                **(index.get("metadata") or {}),
                "total_size": sum(_bytes_written(step) for step, _ in steps),
            }
            _write_json(new / Path(reader.index).name, index)
        jobs = {str(paths[file]): steps for file, steps in shards.items()}

        if given.scheduler:
            errors = _on_cluster(given.scheduler, source, jobs, bar.update)
            # A worker that died has left its unfinished file.
            for unfinished in new.rglob(".ndrs-*.tmp"):
                unfinished.unlink()
        else:
            errors = _here(reader, jobs, bar.update)
    _report(shards, errors, notes, given.target)
