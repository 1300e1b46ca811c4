"""Decides what becomes of each tensor and of config.json, before anything is written."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from .._errors import ConvertError
from .._native import _Reader, _TensorInfo, float32
from .._native import dtype as DType
from . import lora, models, precision, pytorch
from .config import Config, is_of_diffusers, remove_quantization, set_dtype
from .options import Cast, Options, Quantize
from .rescale import RESCALED_FORMATS, plan_rescaling
from .shard import Step, stored_name

_NAMES_SHOWN = 3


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
    # In a pipeline a pattern need only match in some other part.
    if not options.prefix:
        options.check_patterns(tensors)
    notes = pytorch.leave_out(tensors, reader, config, options)
    _check_source(source, reader, tensors)
    plan = Plan({name: _unchanged(name, info) for name, info in tensors.items()}, config, notes)
    if options.lora is not None:
        _plan_lora(plan, options.lora, source, tensors)
    if isinstance(options.goal, Cast):
        _plan_cast(plan, reader, tensors, options, options.goal.dtype)
    elif isinstance(options.goal, Quantize):
        _plan_quantization(plan, source, reader, tensors, options, options.goal.format)
    elif any(info.format for info in tensors.values()):
        raise ConvertError(f"{source} is quantised; give the `dtype` to decode it to")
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
    if codes := reader.find_bare_codes():
        raise ConvertError(
            f"{codes} holds quantised codes, which mean nothing without their scales; convert its "
            "model folder, whose config.json says how to decode them"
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


def _plan_lora(plan: Plan, adapter: Path, source: Path, tensors: dict[str, _TensorInfo]) -> None:
    merge = lora.plan_merge(adapter, source, tensors, plan.config)
    plan.notes += merge.notes
    for name, edits in merge.edits.items():
        plan.steps[name] = replace(plan.steps[name], edits=tuple(edits))


def _plan_cast(
    plan: Plan, reader: _Reader, tensors: dict[str, _TensorInfo], options: Options, dtype: DType
) -> None:
    if plan.config is not None and remove_quantization(plan.config):
        for name, info in tensors.items():
            if info.is_activation_scale:
                del plan.steps[name]
    floats = {name: tensors[name] for name, step in plan.steps.items() if step.dtype.kind == "f"}

    wide = set(precision.wide_tensors(floats, plan.config, dtype))
    wide -= options.singled_out(wide, among=floats)
    kept = []
    for name in filter(options.selects, floats):
        if name in wide:
            kept.append(name)
        else:
            plan.steps[name] = replace(plan.steps[name], dtype=dtype)
    if kept:
        plan.notes.append(
            f"Kept wider than {dtype.name}, as the checkpoint or its model keeps them: "
            f"{_some_of(kept)}."
        )
    if plan.config is not None and not is_of_diffusers(plan.config):
        _plan_loaded_dtype(plan, plan.config, reader, floats, dtype)


def _plan_loaded_dtype(
    plan: Plan, config: Config, reader: _Reader, floats: dict[str, _TensorInfo], dtype: DType
) -> None:
    """Sets the config's dtype, to which transformers also casts the tensors that ndrs did not."""
    exempt = precision.float32_modules(config, dtype) if dtype.itemsize == 2 else []
    too_large = []
    for name, info in floats.items():
        stored = plan.steps[name].dtype
        if stored == dtype or precision.is_among(name, exempt):
            continue
        if precision.overflows(reader, info, dtype):
            too_large.append(name)
    loaded = dtype
    if too_large:
        dtypes = [plan.steps[name].dtype for name in too_large]
        loaded = max(dtypes, key=lambda stored: stored.itemsize)
        plan.notes.append(
            f"config.json says {loaded.name}, since loading in {dtype.name} would make these "
            f"infinite: {_some_of(too_large)}."
        )
    set_dtype(config, loaded.name)


def _some_of(names: list[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    rest = len(names) - _NAMES_SHOWN
    return f"{shown} and {rest} more" if rest > 0 else shown


def _plan_quantization(
    plan: Plan,
    source: Path,
    reader: _Reader,
    tensors: dict[str, _TensorInfo],
    options: Options,
    format: str,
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
    if format in RESCALED_FORMATS:
        rescaling = plan_rescaling(
            source,
            reader,
            plan.config,
            plan.steps,
            quantized=set(choice.weights),
            selected=set(filter(options.selects, tensors)),
        )
        plan.steps |= rescaling.steps
        plan.notes += rescaling.notes
    for name in choice.weights:
        scale_dtype = choice.scheme.scale_dtype(name, tensors[name].dtype)
        plan.steps[name] = replace(plan.steps[name], dtype=scale_dtype, scheme=choice.scheme)
