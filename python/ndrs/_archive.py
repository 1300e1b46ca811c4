"""What `load` returns for a file of named tensors."""

from __future__ import annotations

# Importing `typing` would slow `import ndrs`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any


class Archive(dict[str, "Any"]):
    """A dict of each Tensor or QuantizedTensor by name, with the file's text in `metadata`."""

    def __init__(
        self,
        tensors: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(tensors)
        self.metadata = dict(metadata or {})
