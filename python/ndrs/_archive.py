"""What `load` returns for a file of named tensors."""

from __future__ import annotations

from ._native import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping


class Archive(dict[str, Tensor]):
    """A dict of tensors by name, with the file's own notes in `metadata`."""

    def __init__(
        self,
        tensors: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] = (),
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(tensors)
        self.metadata = dict(metadata or {})
