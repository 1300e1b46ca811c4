"""A model's config.json, in which each part of the model may have a config of its own."""

from __future__ import annotations

from typing import Any

Config = dict[str, Any]


def parts_of(config: Config) -> list[Config]:
    """A config, and those of its parts at any depth, such as `text_config`."""
    parts = [config]
    for key, value in config.items():
        is_part = key.endswith("_config") and key != "quantization_config"
        if is_part and isinstance(value, dict):
            parts += parts_of(value)
    return parts


def is_of_diffusers(config: Config) -> bool:
    """Whether a config is that of a model of diffusers, which records no dtype."""
    return "_class_name" in config and "model_type" not in config


def remove_quantization(config: Config) -> bool:
    """Removes what says that a model or a part of it is quantised. Returns whether anything did."""
    was_quantized = False
    for part in parts_of(config):
        if part.pop("quantization_config", None):
            was_quantized = True
        # Early versions of compressed-tensors wrote this key, which other models also use.
        old = part.get("compression_config")
        if isinstance(old, dict) and "quant_method" in old:
            del part["compression_config"]
            was_quantized = True
    return was_quantized


def set_dtype(config: Config, dtype: str) -> None:
    """Sets the dtype in which transformers loads a model and each of its parts."""
    # Older versions of transformers call the key torch_dtype.
    if "torch_dtype" not in config:
        config["dtype"] = dtype
    for part in parts_of(config):
        for key in part.keys() & {"dtype", "torch_dtype"}:
            part[key] = dtype
