"""Fetches `hf://ORG/NAME` into huggingface_hub's own cache."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._errors import ConvertError

_SCHEME = "hf://"
_ADDRESS = re.compile(
    r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[^/]+))?(?P<inner>(/[\w-][\w.-]*)*)/?"
)
# Other forms of a model's weights, which a conversion would leave out.
_EXPORTS = [
    *(f"*.{extension}" for extension in ["h5", "msgpack", "ot", "tflite", "onnx*", "gguf"]),
    *(f"{folder}/*" for folder in ["onnx", "openvino", "coreml", "original"]),
]


def local_path(given: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """A path as it is, or where the files at an hf:// address have been put."""
    if not (isinstance(given, str) and given.startswith(_SCHEME)):
        return given
    address = _ADDRESS.fullmatch(given)
    if not address:
        raise ConvertError(f"{given} is not of the form hf://ORG/NAME[@REVISION][/PATH]")
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise ConvertError(
            f"{given} needs huggingface_hub; install ndrs with its `hub` extra"
        ) from None

    inner = address["inner"].lstrip("/")
    prefix = f"{inner}/" if inner else ""

    def fetch(skipped: list[str]) -> Path:
        snapshot = snapshot_download(
            address["repository"],
            revision=address["revision"],
            allow_patterns=[inner, f"{prefix}*"],
            ignore_patterns=[prefix + pattern for pattern in skipped],
        )
        return Path(snapshot, inner)

    # A repository often has its weights twice, and the pickles are needed only if it does not.
    path = fetch([*_EXPORTS, "pytorch_model*.bin*"])
    if path.is_dir() and not any(path.glob("*.safetensors")):
        path = fetch(_EXPORTS)
    if not path.exists():
        raise ConvertError(f"{address['repository']} has no {inner}")
    return path
