"""What `load` returns for a file of named tensors."""

from __future__ import annotations

# Importing `typing` would slow `import ndrs`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, NoReturn


class UnreadableEntry:
    """Stands for an entry that neither ndrs nor NumPy can read. `save` writes it back as it was."""

    def __init__(self, name: str, reason: str, stored: Any) -> None:
        self.name = name
        self.reason = reason
        # An `_opaque.Stored`.
        self.stored = stored

    def refuse(self) -> NoReturn:
        raise ValueError(f"load: {self.name!r} cannot be read: {self.reason}")

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        self.refuse()

    def __getattr__(self, attribute: str) -> NoReturn:
        raise AttributeError(f"{self!r} has no {attribute}")

    def __repr__(self) -> str:
        # While it is being unpickled, it has no attributes yet.
        fields = vars(self)
        return f"<unreadable entry {fields.get('name')!r}: {fields.get('reason')}>"


class Archive(dict[str, "Any"]):
    """A dict of each Tensor or QuantizedTensor by name, with the file's text in `metadata`.

    An entry of a dtype that ndrs lacks is a NumPy array. Looking up one that NumPy cannot hold
    either raises ValueError, and `items` and `values` give a placeholder that `save` writes back.
    """

    def __init__(
        self,
        tensors: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(tensors)
        self.metadata = dict(metadata or {})

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if isinstance(value, UnreadableEntry):
            value.refuse()
        return value

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self else default  # noqa: SIM401
