"""An adapter_config.json. Each option in it is applied, known to change nothing, or refused."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from ..._errors import ConvertError
from .. import names
from ..folder import read_json_object

_APPLIED = {
    "peft_type",
    "r",
    "lora_alpha",
    "rank_pattern",
    "alpha_pattern",
    "use_rslora",
    "use_dora",
    "fan_in_fan_out",
    "init_lora_weights",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
}
# These decide which tensors the adapter's file holds, and each of those is applied.
_SHOWN_BY_TENSORS = {
    "bias",
    "lora_bias",
    "modules_to_save",
    "layers_pattern",
    "ensure_weight_tying",
}
# These matter only in training, or only beside an option that is refused.
_HARMLESS = {
    "auto_mapping",
    "base_model_name_or_path",
    "eva_config",
    "inference_mode",
    "lora_dropout",
    "megatron_core",
    "merge_weights",
    "peft_version",
    "qalora_group_size",
    "revision",
    "runtime_config",
    "task_type",
}
# Every other way to start an adapter, such as PiSSA, also changes the base model.
_PLAIN_INITIALISATIONS = [True, False, "gaussian", "eva", "orthogonal"]
_PEFT_DEFAULT_RANK_AND_ALPHA = 8


class Settings:
    def __init__(self, folder: Path) -> None:
        self.path = folder / names.ADAPTER_CONFIG
        if not self.path.is_file():
            raise ConvertError(
                f"`lora` must be a PEFT adapter's folder, and there is no {self.path}"
            )
        self._values = read_json_object(self.path)

        if self._values.get("peft_type") != "LORA":
            raise self._unsupported("peft_type")
        if self._values.get("init_lora_weights", True) not in _PLAIN_INITIALISATIONS:
            raise self._unsupported("init_lora_weights")
        for key in sorted(self._values.keys() - _APPLIED - _SHOWN_BY_TENSORS - _HARMLESS):
            if self._values[key]:
                raise self._unsupported(key)
        self.uses_dora = self._flag("use_dora")
        self.says_transposed = self._flag("fan_in_fan_out")

    def rank(self, module: str) -> float:
        return self._number_for(module, "r", overrides="rank_pattern")

    def scale(self, module: str) -> float:
        """The factor of a module's update."""
        alpha = self._number_for(module, "lora_alpha", overrides="alpha_pattern")
        rank = self.rank(module)
        return alpha / (math.sqrt(rank) if self._flag("use_rslora") else rank)

    def check_targeted(self, module: str) -> None:
        """Refuses a module that has tensors in the adapter, but that PEFT would pass over."""
        targets = self._values.get("target_modules")
        layers = self._values.get("layers_to_transform")
        layer = re.search(r"\.(\d+)\.", module)
        if targets and targets != "all-linear" and not self._names("target_modules", module):
            key = "target_modules"
        elif self._values.get("exclude_modules") and self._names("exclude_modules", module):
            key = "exclude_modules"
        elif layer and layers not in (None, []) and int(layer[1]) not in _as_list(layers):
            key = "layers_to_transform"
        else:
            return
        raise ConvertError(f"{self.path}: {key} leaves out {module}, which the adapter changes")

    def _names(self, key: str, module: str) -> bool:
        """Whether an option that is a regular expression or a list of names matches a module."""
        value = self._values[key]
        if isinstance(value, str):
            return self._matches(key, value, module)
        return any(f".{module}".endswith(f".{name}") for name in _as_list(value))

    def _number_for(self, module: str, key: str, *, overrides: str) -> float:
        number = self._values.get(key, _PEFT_DEFAULT_RANK_AND_ALPHA)
        patterns = self._values.get(overrides) or {}
        if not isinstance(patterns, dict):
            raise self._unsupported(overrides)
        for pattern in patterns:
            if self._matches(overrides, rf"(.*\.)?({pattern})", module):
                key = overrides
                number = patterns[pattern]
                break
        if not isinstance(number, int | float) or not math.isfinite(number):
            raise self._unsupported(key)
        return number

    def _matches(self, key: str, pattern: str, module: str) -> bool:
        try:
            return re.fullmatch(pattern, module) is not None
        except re.error:
            raise self._unsupported(key) from None

    def _flag(self, key: str) -> bool:
        if self._values.get(key) not in (None, True, False):
            raise self._unsupported(key)
        return bool(self._values.get(key))

    def _unsupported(self, key: str) -> ConvertError:
        value = self._values.get(key)
        return ConvertError(f"{self.path}: ndrs cannot merge an adapter whose {key} is {value!r}")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
