"""What `load` returns for a file of named tensors."""

from __future__ import annotations

from ._native import QuantizedTensor

# Importing `typing` would slow `import ndrs`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, NoReturn

# The repr of a longer archive shows this many entries at each end.
_EDGE_ROWS = 6
_MAX_CELL_WIDTH = 80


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
    """A dict from names to the tensors of a file, as `load` returns it.

    `metadata` is a dict of the file's metadata. Its values are strings, except that GGUF also has
    lists and NumPy's scalars and arrays.

    An entry is a Tensor or a QuantizedTensor, or a NumPy array if ndrs lacks its dtype. Looking up
    an entry that NumPy cannot hold either raises ValueError. For such an entry, `items` and
    `values` give a placeholder that `save` writes back unchanged.
    """

    def __init__(
        self,
        tensors: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(tensors)
        self.metadata = dict(metadata or {})

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        if isinstance(value, UnreadableEntry):
            value.refuse()
        return value

    def get(self, name: str, default: Any = None, /) -> Any:
        """The entry called `name`, or `default` if there is none. An unreadable entry raises."""
        return self[name] if name in self else default  # noqa: SIM401

    def __repr__(self) -> str:
        entries = list(self.items())
        hidden = len(entries) - 2 * _EDGE_ROWS
        if hidden > 1:
            del entries[_EDGE_ROWS:-_EDGE_ROWS]
        rows = [(_shorten(repr(name)), *_describe(value)) for name, value in entries]
        name_width = max((len(name) for name, _, _ in rows), default=0)
        dtype_width = max((len(dtype) for _, dtype, _ in rows), default=0)
        lines = [
            f"  {name:{name_width}}  {dtype:{dtype_width}}  {shape}".rstrip()
            for name, dtype, shape in rows
        ]
        if hidden > 1:
            lines.insert(_EDGE_ROWS, f"  ... {hidden:,} more")
        if self.metadata:
            lines.append(f"  metadata: {_shorten(repr(self.metadata))}")
        noun = "entry" if len(self) == 1 else "entries"
        return "\n".join([f"Archive of {len(self):,} {noun}", *lines])


def _describe(value: Any) -> tuple[str, str]:
    """The dtype and the shape of a value, without reading its elements."""
    if isinstance(value, UnreadableEntry):
        return "unreadable", ""
    if isinstance(value, QuantizedTensor):
        return f"{value.format} quantised", str(value.shape)
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return _shorten(str(value.dtype)), str(tuple(value.shape))
    return type(value).__name__, ""


def _shorten(text: str) -> str:
    return text if len(text) <= _MAX_CELL_WIDTH else text[: _MAX_CELL_WIDTH - 3] + "..."
