"""A model's rotary position embedding, as GGUF's keys and its tensor of frequency divisors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ..._errors import ConvertError
from ..config import Config
from .model import Model
from .settings import count, number

_ORIGINAL_LENGTH = "original_max_position_embeddings"
# The parameters of each kind of scaling that GGUF can express.
_PARAMETERS = {
    "default": set(),
    "linear": {"factor"},
    "yarn": {"factor", _ORIGINAL_LENGTH},
    "llama3": {"factor", "low_freq_factor", "high_freq_factor", _ORIGINAL_LENGTH},
}
_PARAMETERS_OF_ALL = {"rope_type", "type", "rope_theta"}
# llama.cpp has no way to set these for the architectures here, and computes with these values.
_FIXED = {"partial_rotary_factor": 1, "beta_fast": 32, "beta_slow": 1, "truncate": True}


@dataclass(frozen=True)
class Rope:
    # The keys that go under the architecture's name.
    metadata: dict[str, Any]
    # What each frequency is divided by, if the scaling is not one that keys describe.
    divisors: list[float] | None = None


def read_rope(config: Config, model: Model) -> Rope:
    parameters = _parameters(config)
    kind = str(parameters.get("rope_type", parameters.get("type", "default")))
    _check(kind, parameters, model)
    base = number(parameters, "rope_theta", 10000.0)
    metadata: dict[str, Any] = {"rope.freq_base": base}
    if kind == "default":
        return Rope(metadata)

    # transformers prefers the value at the top of config.json.
    holder = config if _ORIGINAL_LENGTH in config else parameters
    original_length = count(holder, _ORIGINAL_LENGTH, model.context_length)
    if kind == "llama3":
        return Rope(metadata, _llama3_divisors(parameters, base, model.head_dim, original_length))

    metadata["rope.scaling.type"] = kind
    if kind == "yarn":
        factor = number(parameters, "factor", model.context_length / original_length)
        metadata["rope.scaling.original_context_length"] = original_length
    else:
        factor = number(parameters, "factor")
    if factor < 1:
        raise ConvertError(f"the factor of {kind} RoPE scaling must be at least 1, not {factor}")
    metadata["rope.scaling.factor"] = factor
    return Rope(metadata)


def _parameters(config: Config) -> Config:
    """RoPE's parameters from wherever config.json has them, without those that are null."""
    inner = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(inner, dict):
        raise ConvertError(f"the RoPE parameters of config.json must be an object, not {inner!r}")
    parameters = {key: config.get(key) for key in ["rope_theta", "partial_rotary_factor"]} | inner
    return {key: value for key, value in parameters.items() if value is not None}


def _check(kind: str, parameters: Config, model: Model) -> None:
    if kind not in _PARAMETERS:
        raise ConvertError(
            f"ndrs cannot write the RoPE scaling {kind!r} to GGUF; it knows linear, yarn and llama3"
        )
    if kind == "llama3" and model.architecture != "llama":
        raise ConvertError(f"llama.cpp has no llama3 RoPE scaling for {model.architecture}")
    for key, value in parameters.items():
        is_expressed = key in _PARAMETERS_OF_ALL or key in _PARAMETERS[kind]
        if not is_expressed and value != _FIXED.get(key):
            raise ConvertError(f"llama.cpp cannot run {kind} RoPE whose {key} is {value!r}")


def _llama3_divisors(
    parameters: Config, base: float, head_dim: int, original_length: int
) -> list[float]:
    """Slow frequencies are divided by the factor, fast ones are kept, and the rest are blended."""
    factor = number(parameters, "factor")
    few_turns = number(parameters, "low_freq_factor")
    many_turns = number(parameters, "high_freq_factor")
    divisors = []
    for position in range(0, head_dim, 2):
        turns = original_length * base ** (-position / head_dim) / math.tau
        if turns <= few_turns:
            divisors.append(factor)
        elif turns >= many_turns:
            divisors.append(1.0)
        else:
            kept = (turns - few_turns) / (many_turns - few_turns)
            divisors.append(1 / (kept + (1 - kept) / factor))
    return divisors
