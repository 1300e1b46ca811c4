"""Fetches `hf://ORG/NAME` into huggingface_hub's own cache."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._errors import ConvertError
from . import names

_SCHEME = "hf://"
_ADDRESS = re.compile(
    r"hf://(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[^/]+))?(?P<inner>(/[\w-][\w.-]*)*)/?"
)
# Other forms of a model's weights, which a conversion would leave out.
_EXPORTS = [
    *(f"*.{extension}" for extension in ["h5", "msgpack", "ot", "tflite", "onnx*", "gguf"]),
    *(f"{folder}/*" for folder in ["onnx", "openvino", "coreml", "original"]),
]
_PICKLES = "pytorch_model*.bin*"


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

    def fetch(wanted: list[str], skipped: list[str]) -> Path:
        snapshot = snapshot_download(
            address["repository"],
            revision=address["revision"],
            allow_patterns=wanted,
            ignore_patterns=[prefix + pattern for pattern in skipped],
        )
        return Path(snapshot)

    root = fetch([inner, f"{prefix}*"], skipped=[*_EXPORTS, f"*{_PICKLES}"])
    if not (root / inner).exists():
        raise ConvertError(f"{address['repository']} has no {inner}")

    # A model, or a part of one, often has its weights twice. The pickles are needed if it does not.
    pickles = []
    for config in (root / inner).glob(f"**/{names.CONFIG}"):
        if not any(config.parent.glob("*.safetensors")):
            folder = config.parent.relative_to(root)
            pickles += [(folder / f"{start}{_PICKLES}").as_posix() for start in ["", "diffusion_"]]
    if pickles:
        fetch(pickles, skipped=[])
    return root / inner
