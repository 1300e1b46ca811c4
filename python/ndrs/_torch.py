"""Keeps the memory of a PyTorch tensor in place while ndrs refers to it.

PyTorch's DLPack export holds the tensor, but not its memory. `half()`, `set_` and `.data =` give
the tensor another storage, and `resize_` and `share_memory_` give the storage other memory.
"""

from __future__ import annotations

import sys
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def anchor(tensor: Any) -> tuple[Any, bool]:
    """A storage that keeps the tensor's memory valid, and whether PyTorch is known to own that."""
    storage = tensor.untyped_storage()
    is_own = storage.resizable()
    earlier = getattr(storage, "_ndrs_keeper", None)
    keeper = earlier() if earlier is not None else None
    if keeper is not None and keeper.data_ptr() == storage.data_ptr():
        return keeper, is_own

    # Shared memory cannot be moved. On a GPU, the allocator must go on knowing the tensor's storage
    # as its own, or `record_stream` would do nothing.
    if not tensor.is_cpu or storage.is_shared() or storage.nbytes() == 0:
        return storage, is_own

    if getattr(storage, "_swap_data_ptr_", None) is None:
        # In older PyTorch all that can be done is what `numpy()` does: it forbids resizing.
        tensor.new_empty(0, dtype=sys.modules["torch"].uint8).set_(storage).numpy()
        return storage, is_own
    keeper = _move_to_keeper(storage)
    storage._ndrs_keeper = weakref.ref(keeper)
    return keeper, is_own


def _move_to_keeper(storage: Any) -> Any:
    """Returns a new storage that takes over the memory of `storage`, which becomes its slice.

    A slice refers to its parent, and cannot be resized. The storage has the same address at every
    step, so other threads may be using it.
    """
    keeper = storage[:]
    spare = keeper[:]
    storage._swap_data_ptr_(spare)
    # `spare` now owns the memory. It takes the keeper's reference to `storage` in exchange.
    keeper._swap_data_ptr_(spare)
    return keeper
