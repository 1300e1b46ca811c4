"""Finds a model's chat templates."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ...._errors import ConvertError
from ...folder import read_json

_KEY = "tokenizer.chat_template"
_DEFAULT = "default"


def chat_metadata(folder: Path, tokenizer_config: dict[str, Any]) -> dict[str, Any]:
    templates = _templates(folder, tokenizer_config)
    if not all(isinstance(template, str) for template in templates.values()):
        raise ConvertError(f"a chat template of {folder} is not text")
    metadata: dict[str, Any] = {}
    if _DEFAULT in templates:
        metadata[_KEY] = templates.pop(_DEFAULT)
    for name, template in templates.items():
        key = re.sub(r"\W", "_", name, flags=re.ASCII)
        metadata[f"{_KEY}.{key}"] = template
        metadata.setdefault(f"{_KEY}s", []).append(key)
    return metadata


def _templates(folder: Path, tokenizer_config: dict[str, Any]) -> dict[str, Any]:
    """Each template by name. As in transformers, files of their own come before the config."""
    files = {path.stem: path for path in sorted(folder.glob("additional_chat_templates/*.jinja"))}
    if (folder / "chat_template.jinja").exists():
        files[_DEFAULT] = folder / "chat_template.jinja"
    if files:
        return {name: _read_text(path) for name, path in files.items()}

    given = tokenizer_config.get("chat_template")
    if given is None and (folder / "chat_template.json").exists():
        given = read_json(folder / "chat_template.json")["chat_template"]
    if isinstance(given, list):
        return {entry["name"]: entry["template"] for entry in given}
    if isinstance(given, dict):
        return dict(given)
    return {_DEFAULT: given} if given else {}


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ConvertError(f"{path} is not UTF-8: {error}") from None
