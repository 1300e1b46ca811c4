"""Registers Tensor with libraries that keep a registry of array types.

Importing them here would be slow, so each is handled once the program itself has imported it.
"""

from __future__ import annotations

import sys

from . import _native
from ._native import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _register_with_einops(abstract_backend: Any) -> None:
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
    backend = type("NdrsBackend", (abstract_backend,), {"framework_name": "ndrs", **methods})
    abstract_backend.ndrs = backend


def _register_with_dask(register_chunk_type: Any) -> None:
    register_chunk_type(Tensor)


def _register_with_torch(collators: Any) -> None:
    def collate(batch: list[Tensor], **_: Any) -> Any:
        return sys.modules["torch"].from_dlpack(_native.stack(batch))

    collators[Tensor] = collate


# For each module that is still awaited: the name of its registry, and what to call with that.
_PENDING: dict[str, tuple[str, Callable[[Any], None]]] = {
    "einops._backends": ("AbstractBackend", _register_with_einops),
    "dask.array.chunk_types": ("register_chunk_type", _register_with_dask),
    "torch.utils.data._utils.collate": ("default_collate_fn_map", _register_with_torch),
}


def _register_with_imported() -> None:
    for module, (name, register) in list(_PENDING.items()):
        registry = getattr(sys.modules.get(module), name, None)
        # Of several threads that get here at once, only one pops the entry.
        if registry is not None and _PENDING.pop(module, None) is not None:
            register(registry)


class _ImportHook:
    """An import finder that finds nothing, and serves only to run at the start of every import.

    That is soon enough, because each library imports more modules after it defines its registry.
    """

    def find_spec(self, *_: object, **__: object) -> None:
        _register_with_imported()


def watch() -> None:
    """Registers Tensor with the libraries that are imported, and with the others when they are."""
    sys.meta_path.insert(0, _ImportHook())
    _register_with_imported()
