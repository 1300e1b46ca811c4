"""Which weights of a model are quantised, and how a loader is told of the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import ConvertError
from .._native import _is_in_vision_tower, _is_router, _Scheme, _TensorInfo, float16
from .architectures import (
    CONV1D,
    EMBEDDING,
    EXPERT,
    FUSED,
    LINEAR,
    RENAMED,
    SPLIT_ON_LOAD,
    STACKED_EXPERTS,
    VISION_LANGUAGE,
)
from .config import Config, parts_of
from .options import Options
from .precision import float32_modules, is_among


@dataclass(frozen=True)
class Choice:
    """The weights to quantise, their scheme, the `quantization_config`, and notes for the user."""

    weights: list[str]
    scheme: _Scheme
    config: dict[str, Any]
    notes: list[str]


def choose(
    format: str, tensors: Mapping[str, _TensorInfo], config: Config, options: Options
) -> Choice:
    """Decides what to quantise."""
    shapes = {
        name.removesuffix(".weight"): info.shape
        for name, info in tensors.items()
        if name.endswith(".weight") and _is_float_matrix(info)
    }
    selected = [module for module in shapes if options.selects(f"{module}.weight")]
    direct = [module for module in selected if _is_read_directly(module, tensors)]
    selected = [module for module in selected if module not in direct]
    linear = _linear_modules(selected, tensors, config, options)
    if format == "fp8":
        # transformers never gives these an fp8 layer, and so would not apply their scales.
        in_float32 = float32_modules(config, float16)
        linear = [module for module in linear if not is_among(f"{module}.weight", in_float32)]
    if not linear:
        raise ConvertError("no weight of a Linear layer is left to quantise")

    scheme = _Scheme(format)
    chosen = _in_whole_blocks(linear, shapes, scheme)
    notes = []
    if direct:
        notes.append(
            f"Left {len(direct)} layers such as {direct[0]} as they were: no loader decodes a "
            "router, or the weights of MultiheadAttention."
        )
    if len(chosen) < len(linear):
        notes.append(
            f"Left {len(linear) - len(chosen)} layers as they were: they are not whole blocks of "
            f"{scheme.block}, or vLLM joins them to one that is not."
        )
    notes += _notes_on_the_rest(chosen, tensors)

    weights = [f"{module}.weight" for module in chosen]
    others = {name for name, info in tensors.items() if len(info.shape) >= 2} - set(weights)
    if format != "fp8" and (experts := sorted(filter(EXPERT.search, others))):
        raise ConvertError(
            f"transformers loads {format} only if every expert is quantised, and {experts[0]} "
            "would not be; change `include` or `exclude`, or try fp8"
        )
    model_type = str(config.get("model_type"))
    try:
        settings = scheme.config(
            _loaded_names(weights, model_type), _loaded_names(others, model_type)
        )
    except ValueError as error:
        raise ConvertError(f"{error}; change `include` or `exclude`") from None
    return Choice(weights, scheme, json.loads(settings), notes)


def _in_whole_blocks(
    modules: list[str], shapes: Mapping[str, list[int]], scheme: _Scheme
) -> list[str]:
    """Those of `modules` that a format fits, as it does all that vLLM joins them to."""
    misfits = [module for module in modules if not scheme.fits(shapes[module])]
    left = {other for module in misfits for other in _fused_with(module)}
    fitting = [module for module in modules if module not in left]
    if not fitting:
        raise ConvertError(
            f"{scheme.format} needs whole blocks of {scheme.block}, which no layer has "
            f"({misfits[0]} is {tuple(shapes[misfits[0]])}); try int8"
        )
    return fitting


def _fused_with(module: str) -> list[str]:
    """The modules that vLLM makes one of, with `module` among them."""
    parent, _, last = module.rpartition(".")
    for names in FUSED:
        if last in names:
            return [module, *(f"{parent}.{name}" for name in names if name != last)]
    return [module]


def _notes_on_the_rest(chosen: list[str], tensors: Mapping[str, _TensorInfo]) -> list[str]:
    """What a user should know of the Linear layers that are not quantised."""
    notes = []
    if any(map(_is_in_vision_tower, tensors)) and not any(map(_is_in_vision_tower, chosen)):
        notes.append("Left the vision tower as it was; `include` can name its layers.")
    if stacked := sorted(filter(STACKED_EXPERTS.search, tensors)):
        notes.append(
            f"Left the experts as they were, since they are stacked, as in {stacked[0]}; "
            "`save_pretrained` stores them apart by default."
        )
    joined = {other for module in chosen for other in _fused_with(module)}
    if plain := sorted(module for module in joined - set(chosen) if f"{module}.weight" in tensors):
        notes.append(f"vLLM cannot load this, since it joins {plain[0]} to a quantised layer.")
    return notes


def _is_read_directly(module: str, tensors: Mapping[str, _TensorInfo]) -> bool:
    """Whether a module is a router or part of PyTorch's MultiheadAttention."""
    parent = module.rpartition(".")[0]
    return _is_router(f"{module}.weight") or f"{parent}.in_proj_weight" in tensors


def _is_float_matrix(info: _TensorInfo) -> bool:
    return len(info.shape) == 2 and info.dtype.kind == "f" and info.nbytes > 0


def _linear_modules(
    modules: list[str],
    tensors: Mapping[str, _TensorInfo],
    config: Config,
    options: Options,
) -> list[str]:
    """Those of `modules` that are Linear layers: by the table, or else on the user's word."""
    model_type = str(config.get("model_type"))
    if model_type in VISION_LANGUAGE and not options.include:
        model_type = text_model_type(config)
        modules = [module for module in modules if not _is_in_vision_tower(module)]
    if model_type in LINEAR:
        pattern = re.compile(rf"(.*\.)?({LINEAR[model_type]})")
        return [module for module in modules if pattern.fullmatch(module)]
    _check_model_types(config)
    if not options.include:
        raise ConvertError(
            f"the Linear layers of model_type {model_type!r} are not known; name them with "
            f"`include` (known: {', '.join([*LINEAR, *VISION_LANGUAGE])})"
        )
    for module in modules:
        _check_linear(module, tensors, config)
    return modules


def text_model_type(config: Config) -> str:
    """The model_type whose Linear layers are those of a vision-language model's text model."""
    model_type = config["model_type"]
    text_config = config.get("text_config")
    if model_type == "llava" and isinstance(text_config, dict) and "model_type" in text_config:
        return str(text_config["model_type"])
    return VISION_LANGUAGE[model_type]


def _check_model_types(config: Config) -> None:
    """Refuses a model that transformers cannot load quantised."""
    if (model_type := str(config.get("model_type"))) in CONV1D:
        raise ConvertError(
            f"{model_type} keeps its matrices in Conv1D layers, which transformers cannot load "
            "quantised; `dtype` works"
        )
    for part in parts_of(config):
        if (model_type := str(part.get("model_type"))) in SPLIT_ON_LOAD:
            raise ConvertError(
                f"transformers splits the weights of {model_type} as it loads them, which it "
                "cannot do if they are quantised; `dtype` works"
            )


def _check_linear(module: str, tensors: Mapping[str, _TensorInfo], config: Config) -> None:
    """Refuses a module that the user named, if anything shows that it is not a Linear layer."""
    rows = tensors[f"{module}.weight"].shape[0]
    if EMBEDDING.search(module) or rows in [part.get("vocab_size") for part in parts_of(config)]:
        raise ConvertError(
            f"{module} is an embedding or a head that may be tied to one; `exclude` it"
        )
    bias = tensors.get(f"{module}.bias")
    if bias and bias.shape != [rows]:
        raise ConvertError(
            f"{module} is stored transposed, so it is not a Linear layer; `exclude` it"
        )


def _loaded_names(names: Collection[str], model_type: str) -> list[str]:
    """The names of some tensors, both as stored and as transformers renames them in a layer."""
    loaded = set(names)
    for name in names:
        for old, new in RENAMED.get(model_type, []):
            name = re.sub(old, new, name)
        loaded.add(name)
    return sorted(loaded)
