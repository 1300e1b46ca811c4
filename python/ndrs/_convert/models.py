"""Which weights of a model are quantised, and how a loader is told of the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import ConvertError
from .._native import _Scheme, _TensorInfo
from .architectures import CONV1D, EMBEDDING, LINEAR, RENAMED
from .options import Options


@dataclass(frozen=True)
class Choice:
    """The weights to quantise, their scheme, the `quantization_config`, and notes for the user."""

    weights: list[str]
    scheme: _Scheme
    config: dict[str, Any]
    notes: list[str]


def choose(
    format: str, tensors: Mapping[str, _TensorInfo], config: Mapping[str, Any], options: Options
) -> Choice:
    """Decides what to quantise."""
    shapes = {
        name.removesuffix(".weight"): info.shape
        for name, info in tensors.items()
        if name.endswith(".weight") and _is_float_matrix(info)
    }
    selected = [module for module in shapes if options.selects(f"{module}.weight")]
    linear = _linear_modules(selected, tensors, config, options)
    if not linear:
        raise ConvertError("no weight of a Linear layer is left to quantise")

    finest = _Scheme.finest(format)
    chosen = [module for module in linear if finest.fits(shapes[module])]
    if not chosen:
        raise ConvertError(
            f"{format} needs whole blocks of {finest.block}, which no layer has ({linear[0]} is "
            f"{tuple(shapes[linear[0]])}); try int8"
        )
    notes = []
    if len(chosen) < len(linear):
        notes.append(
            f"Left {len(linear) - len(chosen)} layers as they were: they are not whole blocks of "
            f"{finest.block}."
        )

    scheme = _Scheme.coarsest(format, [shapes[module] for module in chosen])
    others = shapes.keys() - set(chosen)
    settings = scheme.config(
        # A head that is tied to the embedding is not in the checkpoint.
        names=sorted(others | {"lm_head"}),
        patterns=_skipped_patterns(chosen, others, str(config.get("model_type"))),
    )
    return Choice([f"{module}.weight" for module in chosen], scheme, json.loads(settings), notes)


def _is_float_matrix(info: _TensorInfo) -> bool:
    return len(info.shape) == 2 and info.dtype.kind == "f" and info.nbytes > 0


def _linear_modules(
    modules: list[str],
    tensors: Mapping[str, _TensorInfo],
    config: Mapping[str, Any],
    options: Options,
) -> list[str]:
    """Those of `modules` that are Linear layers: by the table, or else on the user's word."""
    model_type = str(config.get("model_type"))
    if model_type in LINEAR:
        pattern = re.compile(rf"(.*\.)?({LINEAR[model_type]})")
        return [module for module in modules if pattern.fullmatch(module)]
    if model_type in CONV1D:
        raise ConvertError(
            f"{model_type} keeps its matrices in Conv1D layers, which transformers cannot load "
            "quantised; `dtype` works"
        )
    if not options.include:
        raise ConvertError(
            f"the Linear layers of model_type {model_type!r} are not known; name them with "
            f"`include` (known: {', '.join(LINEAR)})"
        )
    for module in modules:
        _check_linear(module, tensors, config)
    return modules


def _check_linear(
    module: str, tensors: Mapping[str, _TensorInfo], config: Mapping[str, Any]
) -> None:
    """Refuses a module that the user named, if anything shows that it is not a Linear layer."""
    rows = tensors[f"{module}.weight"].shape[0]
    if EMBEDDING.search(module) or rows == config.get("vocab_size"):
        raise ConvertError(
            f"{module} is an embedding or a head that may be tied to one; `exclude` it"
        )
    bias = tensors.get(f"{module}.bias")
    if bias and bias.shape != [rows]:
        raise ConvertError(
            f"{module} is stored transposed, so it is not a Linear layer; `exclude` it"
        )


def _skipped_patterns(
    chosen: Collection[str], others: Collection[str], model_type: str
) -> list[str]:
    """Regular expressions for every module that is not quantised.

    Names would not do. A tied or new head is not in the checkpoint, and a module gains or loses a
    first part, such as `bert.`, with the class that loads it. So the first pattern matches whatever
    does not look like a chosen module of any layer, and the rest name the modules that do look like
    one but were left as they were.
    """
    chosen_names = _loaded_names(chosen, model_type)
    other_names = _loaded_names(others, model_type)
    chosen_tails = {_tail(name) for name in chosen_names}
    other_tails = {_tail(name) for name in other_names}

    endings = {_in_any_layer(_ending_pattern(name, other_tails)) for name in chosen_names}
    looks_chosen = rf"(.*\.)?({'|'.join(sorted(endings))})$"
    exceptions = {
        rf"(.*\.)?{_ending_pattern(name, chosen_tails)}$"
        for name in other_names
        if re.match(looks_chosen, name)
    }
    if any(re.match(exception, name) for exception in exceptions for name in chosen_names):
        raise ConvertError(
            "the chosen layers cannot be told from the others by name; change `include` or "
            "`exclude`"
        )
    return [f"(?!{looks_chosen}).*", *sorted(exceptions)]


def _loaded_names(modules: Collection[str], model_type: str) -> set[str]:
    """The names of some modules, both as stored and as transformers renames them."""
    names = set(modules)
    for name in modules:
        for old, new in RENAMED.get(model_type, []):
            name = re.sub(old, new, name)
        names.add(name)
    return names


def _tail(name: str) -> str:
    """A module's name without its first part."""
    return name.partition(".")[2]


def _ending_pattern(name: str, rival_tails: set[str]) -> str:
    """A pattern for the end of a module's name.

    The first part is left out if the rest still names a list of layers and a number in it, as in
    `layers.3.mlp`, and is not also the tail of a module that must not match.
    """
    tail = _tail(name)
    names_a_layer = re.match(r"\D.*\.\d+\.", tail)
    return re.escape(tail if names_a_layer and tail not in rival_tails else name)


def _in_any_layer(pattern: str) -> str:
    """An escaped name, with each number between two dots replaced by a pattern for any number."""
    return re.sub(r"(?<=\.)\d+(?=\\\.)", r"\\d+", pattern)
