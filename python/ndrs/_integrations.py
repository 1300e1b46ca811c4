"""Introduces Tensor to libraries that keep a registry of array types.

Importing them here would be slow, so each is told once the program itself has imported it.
"""

from __future__ import annotations

import sys

from . import _native
from ._native import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _einops(abstract: Any) -> None:
    functions: dict[str, Callable[..., Any]] = {
        "is_appropriate_type": lambda x: isinstance(x, Tensor),
        "is_float_type": lambda x: x.dtype.kind == "f",
        "from_numpy": _native.asarray,
        "to_numpy": lambda x: x.to("cpu").numpy(),
        "arange": _native.arange,
        "stack_on_zeroth_dimension": _native.stack,
        "add_axis": _native.expand_dims,
        "tile": _native.tile,
        "concat": _native.concat,
    }
    methods = {name: staticmethod(function) for name, function in functions.items()}
    # einops looks among the subclasses, which last only while something refers to them.
    abstract.ndrs = type("NdrsBackend", (abstract,), {"framework_name": "ndrs", **methods})


def _dask(register_chunk_type: Any) -> None:
    register_chunk_type(Tensor)


def _torch(collators: Any) -> None:
    def collate(batch: list[Tensor], **_: Any) -> Any:
        return sys.modules["torch"].from_dlpack(_native.stack(batch))

    collators[Tensor] = collate


# Each module, the name in it to wait for, and what to call with that.
_WAITING: dict[str, tuple[str, Callable[[Any], None]]] = {
    "einops._backends": ("AbstractBackend", _einops),
    "dask.array.chunk_types": ("register_chunk_type", _dask),
    "torch.utils.data._utils.collate": ("default_collate_fn_map", _torch),
}


class _Watcher:
    """An import finder that finds nothing. Each library imports more after its registry."""

    def find_spec(self, *_: object, **__: object) -> None:
        for module, (name, introduce) in list(_WAITING.items()):
            registry = getattr(sys.modules.get(module), name, None)
            if registry is not None and _WAITING.pop(module, None) is not None:
                introduce(registry)


def watch() -> None:
    sys.meta_path.insert(0, _Watcher())
    _Watcher().find_spec()
