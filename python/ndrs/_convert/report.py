"""What `convert` returns."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path


# This is not a dataclass, since importing that module would slow `import ndrs`.
class ConvertReport:
    """What `convert` wrote, and what that cost in accuracy. It has these attributes:

    - `target`: the absolute path of the file or the folder.
    - `tensors`: the names of the tensors that it holds.
    - `quantized`: the names of those that were quantised.
    - `source_bytes`: the size of the source, which is the file or the whole folder.
    - `target_bytes`: the size of the result, measured likewise.
    - `errors`: the relative RMS error of each tensor whose values changed, the worst first.
    - `notes`: sentences on what was left out, or left unchanged.
    """

    def __init__(
        self,
        *,
        target: Path,
        tensors: list[str],
        quantized: list[str],
        source_bytes: int,
        target_bytes: int,
        errors: dict[str, float],
        notes: list[str],
    ) -> None:
        self.target = target
        self.tensors = tensors
        self.quantized = quantized
        self.source_bytes = source_bytes
        self.target_bytes = target_bytes
        self.errors = dict(sorted(errors.items(), key=lambda item: -item[1]))
        self.notes = notes

    def __repr__(self) -> str:
        return (
            f"<ConvertReport {str(self.target)!r}: {len(self.tensors)} tensors, "
            f"{len(self.quantized)} quantised, {self.source_bytes:,} -> {self.target_bytes:,} "
            f"bytes, worst error {max(self.errors.values(), default=0):.2%}>"
        )
