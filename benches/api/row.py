"""One line of the table: a piece of work, and how each library spells it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

FLOATS = ("float32", "float64")
ALL_FLOATS = (*FLOATS, "float16", "bfloat16")
INTEGERS = ("int64", "int32", "uint8")
COMMON = (*FLOATS, "int64", "uint8")
COMPLEX = ("complex64", "complex128")
ONE_DTYPE = ("float32",)

BOTH_SIZES = ("small", "large")
# For work whose cost does not depend on the size.
SMALL_ONLY = ("small",)
LARGE_ONLY = ("large",)

# A peer that spells the work as ndrs does.
SAME = "same"


@dataclass(frozen=True)
class Row:
    """`work` is Python over the names in operands.py, in which `xp` is the library."""

    work: str
    dtypes: Sequence[str] = ONE_DTYPE
    # A peer's spelling, or None if it has none.
    torch: str | None = SAME
    numpy: str | None = SAME
    sizes: Sequence[str] = BOTH_SIZES
    # Whether ndrs's result must be close to a peer's. Random numbers, for one, cannot be.
    is_checked: bool = True
    # For a function that is fused, and raced against compilers: its name. `work` is its body.
    fused_name: str | None = None
    # Why a peer does less than ndrs, if one does. Such a row is listed, but not in the means.
    unequal: str | None = None
    # SciPy's spelling, where it is a third peer.
    scipy: str | None = None

    @property
    def name(self) -> str:
        return self.fused_name or self.work

    def spelling(self, library: str) -> str | None:
        spelling = {"NumPy": self.numpy, "torch": self.torch, "SciPy": self.scipy}.get(
            library, SAME
        )
        return self.work if spelling == SAME else spelling

    def public_names(self) -> set[str]:
        """The functions, methods and attributes that it uses."""
        names = set(re.findall(r"\.(\w+)", self.work))
        return names | {"fuse"} if self.fused_name else names
