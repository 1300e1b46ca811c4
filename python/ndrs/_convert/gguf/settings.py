"""Reads numbers from config.json, and refuses those that GGUF cannot store."""

from __future__ import annotations

from ..._errors import ConvertError
from ..config import Config

_MAX_COUNT = 2**31 - 1
_MAX_FLOAT32 = 3.4e38


def count(settings: Config, key: str, default: int | None = None) -> int:
    """A positive integer. `default` stands for one that is absent or null."""
    value = default if settings.get(key) is None else settings[key]
    if not isinstance(value, int | float) or not 0 < value <= _MAX_COUNT or value % 1:
        raise ConvertError(f"{key} in config.json must be a positive integer, not {value!r}")
    return int(value)


def number(settings: Config, key: str, default: float | None = None) -> float:
    """A positive number. `default` stands for one that is absent or null."""
    value = default if settings.get(key) is None else settings[key]
    if not isinstance(value, int | float) or not 0 < value <= _MAX_FLOAT32:
        raise ConvertError(f"{key} in config.json must be a positive number, not {value!r}")
    return float(value)
