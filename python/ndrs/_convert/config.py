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
