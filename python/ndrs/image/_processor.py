"""`Processor`."""

from __future__ import annotations

import importlib
import os
from typing import Any

from .._native import _Processor
from ._sources import to_batch


class Processor:
    """A Hugging Face image processor, which needs neither transformers nor PyTorch.

    It gives the values of transformers' Pillow backend for ViT, ConvNeXt (and ResNet), BiT (and
    DINOv2), CLIP, SigLIP and DETR.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = os.path.abspath(folder)
        self._native = _Processor(folder)

    @classmethod
    def from_pretrained(cls, folder: str | os.PathLike[str]) -> Processor:
        """Reads the preprocessor_config.json of a local model folder.

        If it names a class or a setting that ndrs lacks, the error says which.
        """
        return cls(folder)

    def __call__(self, images: Any, return_tensors: str | None = None) -> dict[str, Any]:
        """Prepares one image or a list of them, and returns a dict of the model's inputs.

        The dict has `pixel_values`, and `pixel_mask` if the model takes one. They are ndrs's
        tensors, or PyTorch's with `return_tensors="pt"`, or NumPy arrays with "np".
        """
        libraries = {"pt": "torch", "np": "numpy"}
        if return_tensors is not None and return_tensors not in libraries:
            raise ValueError(f"return_tensors must be 'pt', 'np' or None, not {return_tensors!r}")
        values, mask = self._native.prepare(to_batch(images).sources)
        inputs = {"pixel_values": values}
        if mask is not None:
            inputs["pixel_mask"] = mask
        if return_tensors is None:
            return inputs
        library = importlib.import_module(libraries[return_tensors])
        return {name: library.from_dlpack(tensor) for name, tensor in inputs.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Processor, (self._folder,)
