"""The arguments of `convert` that say what becomes of each tensor."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import Any

from .._errors import ConvertError
from .._native import dtype as DType

DTYPES = ["float16", "bfloat16", "float32", "float64"]
FOLDER_FORMATS = ["int8", "int4", "fp8"]
GGUF_FORMATS = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
FORMATS = [*FOLDER_FORMATS, *GGUF_FORMATS]


@dataclass(frozen=True)
class Keep:
    """The goal of changing only the container, or of merging an adapter."""


@dataclass(frozen=True)
class Cast:
    """The goal of giving floating-point and quantised tensors one dtype."""

    dtype: DType


@dataclass(frozen=True)
class Quantize:
    """The goal of quantising the weights of Linear layers."""

    format: str


@dataclass(frozen=True)
class Options:
    goal: Keep | Cast | Quantize
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    # The folder of a PEFT adapter.
    lora: Path | None
    shard_bytes: int | None
    # What patterns take to come before each name, such as "unet/" in a part of a pipeline.
    prefix: str = ""

    @staticmethod
    def checked(
        *,
        dtype: Any,
        quantize: str | None,
        include: str | Iterable[str],
        exclude: str | Iterable[str],
        lora: str | PathLike[str] | None,
        shard_bytes: int | None,
    ) -> Options:
        if shard_bytes is not None and not (
            isinstance(shard_bytes, int) and 0 < shard_bytes < 2**63
        ):
            raise ConvertError(f"`shard_bytes` must be a positive integer, not {shard_bytes!r}")
        return Options(
            goal=_goal(dtype, quantize),
            include=_patterns(include),
            exclude=_patterns(exclude),
            lora=None if lora is None else Path(lora).resolve(),
            shard_bytes=shard_bytes,
        )

    def selects(self, name: str) -> bool:
        """Whether `include` and `exclude` let a tensor be converted."""
        name = self.prefix + name
        if self.include and not any(_matches(name, pattern) for pattern in self.include):
            return False
        return not any(_matches(name, pattern) for pattern in self.exclude)

    def singled_out(self, names: set[str], among: Collection[str]) -> set[str]:
        """Those of `names` that are matched by an `include` pattern which matches nothing else."""
        found = set()
        for pattern in self.include:
            matched = {name for name in among if _matches(self.prefix + name, pattern)}
            if matched <= names:
                found |= matched
        return found

    def exclusions_among(self, names: Collection[str]) -> tuple[str, ...]:
        """The patterns of `exclude` that match any of `names`."""
        return tuple(
            pattern for pattern in self.exclude if any(_matches(name, pattern) for name in names)
        )

    def check_patterns(self, names: Collection[str]) -> None:
        """Refuses a pattern that matches nothing, which is most likely a typing mistake."""
        for pattern in self.include + self.exclude:
            if not any(_matches(name, pattern) for name in names):
                raise ConvertError(
                    f"the pattern {pattern!r} matches no tensor; `ndrs inspect` lists them"
                )


def _goal(dtype: Any, quantize: str | None) -> Keep | Cast | Quantize:
    if dtype is None and quantize is None:
        return Keep()
    if dtype is not None and quantize is not None:
        raise ConvertError("give either `dtype` or `quantize`, not both")
    if quantize is not None:
        if quantize not in FORMATS:
            raise ConvertError(f"`quantize` must be one of {', '.join(FORMATS)}, not {quantize!r}")
        return Quantize(quantize)
    wrong_dtype = ConvertError(f"`dtype` must be one of {', '.join(DTYPES)}, not {dtype!r}")
    try:
        goal = Cast(DType(dtype))
    except TypeError:
        raise wrong_dtype from None
    if goal.dtype.name not in DTYPES:
        raise wrong_dtype
    return goal


def _patterns(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, f"*{pattern}*")
