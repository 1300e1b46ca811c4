"""Decides all that a GGUF file will hold, before anything is written."""

from __future__ import annotations

import math
import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..._errors import ConvertError
from ..._native import Tensor, _gguf_block_values, _Reader, asarray, float32
from ..config import Config
from ..options import GGUF_FORMATS, Cast, Keep, Options, Quantize
from ..plan import Plan, make_plan
from ..rescale import RESCALED_FORMATS, plan_rescaling
from ..shard import Step
from .mix import FILE_TYPES, matrix_type
from .model import Model, read_model
from .rope import read_rope
from .tokenizer.read import read_tokenizer
from .weights import OUTPUT, Weight, match_weights

_DTYPES = ["float16", "bfloat16", "float32"]
# The version of the block formats, which llama.cpp last changed in 2023.
_QUANTIZATION_VERSION = 2


@dataclass(frozen=True)
class GgufTensor:
    """One tensor of the file. The native writer reads `name`, `shape` and `type`."""

    name: str
    shape: tuple[int, ...]
    # The name of a dtype or of a block format.
    type: str
    # The step that reads it from the source, or else its values.
    source: Step | Tensor
    # See `Weight`.
    interleaved_head: int | None = None

    @property
    def is_quantized(self) -> bool:
        return _gguf_block_values(self.type) is not None


@dataclass(frozen=True)
class GgufPlan:
    tensors: list[GgufTensor]
    metadata: dict[str, Any]
    notes: list[str]


def make_gguf_plan(folder: Path, reader: _Reader, config: Config, options: Options) -> GgufPlan:
    _check_goal(options)
    model = read_model(config)
    source = _plan_source(folder, reader, config, options)
    weights = match_weights(model, source.steps, reader)
    rope = read_rope(config, model)
    tokenizer = read_tokenizer(folder, config, model.vocab_size)

    selected = _select(weights, reader, options)
    types = _choose_types(weights, selected, model, options)
    if isinstance(options.goal, Quantize) and options.goal.format in RESCALED_FORMATS:
        quantized = {weights[weight].name for weight in types if _gguf_block_values(types[weight])}
        rescaling = plan_rescaling(
            folder, reader, config, source.steps, quantized=quantized, selected=selected
        )
        weights = {weight: rescaling.steps.get(step.name, step) for weight, step in weights.items()}
        source.notes += rescaling.notes

    tensors = [
        GgufTensor(weight.name, weight.shape, types[weight], step, weight.interleaved_head)
        for weight, step in weights.items()
    ]
    if rope.divisors is not None:
        divisors = asarray(rope.divisors, dtype=float32)
        tensors.insert(0, GgufTensor("rope_freqs.weight", divisors.shape, "float32", divisors))

    metadata = {
        "general.architecture": model.architecture,
        "general.type": "model",
        "general.name": _model_name(folder),
        "general.file_type": FILE_TYPES[_file_type(tensors, options)],
        "general.quantization_version": _QUANTIZATION_VERSION,
        **tokenizer.metadata,
    }
    for key, value in (model.metadata() | rope.metadata).items():
        metadata[f"{model.architecture}.{key}"] = value
    notes = [*source.notes, *_notes(folder, model, tensors, options), *tokenizer.notes]
    return GgufPlan(tensors, metadata, notes)


def _check_goal(options: Options) -> None:
    goal = options.goal
    if isinstance(goal, Cast) and goal.dtype.name not in _DTYPES:
        raise ConvertError(f"`dtype` for GGUF must be one of {', '.join(_DTYPES)}")
    if isinstance(goal, Quantize) and goal.format not in GGUF_FORMATS:
        raise ConvertError(
            f"`quantize` for GGUF must be one of {', '.join(GGUF_FORMATS)}, not {goal.format!r}"
        )


def _plan_source(folder: Path, reader: _Reader, config: Config, options: Options) -> Plan:
    """A step for each tensor of the source, with the edits that merge an adapter."""
    goal: Keep | Cast = Keep()
    if any(info.format for info in reader.list()):
        if isinstance(options.goal, Quantize):
            raise ConvertError(f"{folder} is already quantised; decode it with `dtype` first")
        if isinstance(options.goal, Cast):
            goal = Cast(float32)
    # These can leave out a pickled object. The other patterns may be GGUF's names.
    exclude = options.exclusions_among([info.name for info in reader.list()])
    source_options = replace(options, goal=goal, include=(), exclude=exclude)
    return make_plan(folder, reader, config, source_options)


def _select(weights: dict[Weight, Step], reader: _Reader, options: Options) -> set[str]:
    """The source's names of the tensors that `include` and `exclude` let be converted."""
    # A pattern may match either name of a tensor.
    names = {weight: f"{step.name}\n{weight.name}" for weight, step in weights.items()}
    options.check_patterns([*names.values(), *(info.name for info in reader.list())])
    return {step.name for weight, step in weights.items() if options.selects(names[weight])}


def _choose_types(
    weights: dict[Weight, Step], selected: set[str], model: Model, options: Options
) -> dict[Weight, str]:
    has_head = any(weight.name == OUTPUT for weight in weights)
    types = {}
    for weight, step in weights.items():
        goal = options.goal if step.name in selected else Keep()
        if len(weight.shape) == 1:
            # llama.cpp multiplies and adds vectors only in float32.
            stored_as = "float32"
        elif isinstance(goal, Quantize):
            stored_as = matrix_type(goal.format, weight, model, has_head=has_head)
        elif isinstance(goal, Cast):
            stored_as = goal.dtype.name
        else:
            stored_as = step.dtype.name if step.dtype.name in _DTYPES else "float32"
        types[weight] = stored_as
    return types


def _file_type(tensors: list[GgufTensor], options: Options) -> str:
    """The name of the mix, or else the dtype of most values."""
    if isinstance(options.goal, Quantize):
        return options.goal.format
    values: Counter[str] = Counter()
    for tensor in tensors:
        values[tensor.type] += math.prod(tensor.shape)
    return max(values, key=values.__getitem__)


def _model_name(folder: Path) -> str:
    """The folder's name. In Hugging Face's cache that is a hash, below the model's name."""
    name = folder.name
    if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
        name = folder.parent.parent.name.rpartition("--")[2]
    return os.fsencode(name).decode(errors="replace")


def _notes(folder: Path, model: Model, tensors: list[GgufTensor], options: Options) -> list[str]:
    notes = []
    if model.exact_context_length < model.context_length:
        notes.append(
            f"The context length is {model.exact_context_length}, the model's sliding window, "
            "since llama.cpp attends to the whole context."
        )
    if isinstance(options.goal, Quantize):
        matrices = [tensor for tensor in tensors if len(tensor.shape) == 2]
        counts = Counter(tensor.type for tensor in matrices).most_common()
        listed = ", ".join(f"{count} {stored_as}" for stored_as, count in counts)
        notes.append(f"The matrices are {listed}.")
    if (folder / "modules.json").exists():
        notes.append("Left out the modules of sentence-transformers, such as its pooling.")
    return notes
