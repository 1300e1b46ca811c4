"""Decides what becomes of each tensor and of config.json, before anything is written."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _TensorInfo, float32
from .._native import dtype as DType
from . import models
from .config import Config
from .options import Cast, Options
from .shard import Step, stored_name


@dataclass
class Plan:
    # The step of each tensor that is written, by name, in the order of the source.
    steps: dict[str, Step]
    # The target's config.json, if the source has one.
    config: Config | None
    notes: list[str] = field(default_factory=list)


def make_plan(source: Path, reader: _Reader, config: Config | None, options: Options) -> Plan:
    """The plan takes `config` over, and changes it."""
    tensors = {stored_name(info): info for info in reader.list()}
    options.check_patterns(tensors)
    _check_source(source, reader, tensors)
    plan = Plan({name: _unchanged(name, info) for name, info in tensors.items()}, config)
    if isinstance(options.goal, Cast):
        _plan_cast(plan, tensors, options, options.goal.dtype)
    else:
        _plan_quantization(plan, source, tensors, options, options.goal.format)
    return plan


def _check_source(source: Path, reader: _Reader, tensors: dict[str, _TensorInfo]) -> None:
    if not tensors:
        raise ConvertError(f"{source} has no tensors")
    if reader.undecoded:
        raise ConvertError(
            f"{source} is quantised in a way that ndrs cannot decode: {reader.undecoded}"
        )
    for name, info in tensors.items():
        if info.opaque:
            raise ConvertError(f"{name} is of type {info.opaque}, which ndrs cannot convert")
        if info.is_weight_part:
            raise ConvertError(
                f"{name} is part of a quantised weight; convert its model folder, whose "
                "config.json says how to decode it"
            )


def _unchanged(name: str, info: _TensorInfo) -> Step:
    """The step that keeps a tensor's values. A quantised tensor's are float32."""
    return Step(
        position=info.position,
        name=name,
        shape=tuple(info.shape),
        source_bytes=info.nbytes,
        dtype=float32 if info.format else info.dtype,
    )


def _plan_cast(plan: Plan, tensors: dict[str, _TensorInfo], options: Options, dtype: DType) -> None:
    for name, info in tensors.items():
        has_float_values = info.format is not None or info.dtype.kind == "f"
        if has_float_values and options.selects(name):
            plan.steps[name] = replace(plan.steps[name], dtype=dtype)
    if plan.config is None:
        return
    was_quantized = plan.config.pop("quantization_config", None)
    if was_quantized:
        for name, info in tensors.items():
            if info.is_activation_scale:
                del plan.steps[name]
    # Older versions of transformers call the key torch_dtype.
    if "torch_dtype" not in plan.config:
        plan.config["dtype"] = dtype.name
    _replace_dtypes(plan.config, dtype.name)


def _replace_dtypes(config: Config, dtype: str) -> None:
    """Replaces the dtype of a config, and those of its parts, such as `text_config`."""
    for key, value in config.items():
        if key in ("dtype", "torch_dtype"):
            config[key] = dtype
        elif key.endswith("_config") and isinstance(value, dict):
            _replace_dtypes(value, dtype)


def _plan_quantization(
    plan: Plan, source: Path, tensors: dict[str, _TensorInfo], options: Options, format: str
) -> None:
    if plan.config is None:
        raise ConvertError(
            "`quantize` needs a model folder with a config.json, to know the Linear layers and to "
            "record the format"
        )
    if any(info.format for info in tensors.values()):
        raise ConvertError(f"{source} is already quantised; decode it with `dtype` first")
    choice = models.choose(format, tensors, plan.config, options)
    plan.config["quantization_config"] = choice.config
    plan.notes += choice.notes
    for name in choice.weights:
        scale_dtype = choice.scheme.scale_dtype(tensors[name].dtype)
        plan.steps[name] = replace(plan.steps[name], dtype=scale_dtype, scheme=choice.scheme)
