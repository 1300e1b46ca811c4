"""Counts the bytes of the source that a conversion has done."""

from __future__ import annotations

import math
from collections.abc import Callable


class Progress:
    """Counts for a whole conversion, and tells the caller's function."""

    def __init__(self, total: int, report: Callable[[int, int], object] | None) -> None:
        self._done = 0
        self._total = total
        self._report = report

    def advance(self, count: int) -> None:
        self._done += count
        if self._report is not None:
            self._report(self._done, self._total)


class TensorProgress:
    """Turns the elements of one tensor that are done into bytes, and passes those to `advance`."""

    def __init__(
        self, shape: tuple[int, ...], source_bytes: int, advance: Callable[[int], object]
    ) -> None:
        self._elements = math.prod(shape)
        self._source_bytes = source_bytes
        self._advance = advance
        self._elements_done = 0
        self._bytes_done = 0

    def add(self, elements: int) -> None:
        self._elements_done += elements
        bytes_before = self._bytes_done
        self._bytes_done = self._source_bytes * self._elements_done // self._elements
        self._advance(self._bytes_done - bytes_before)
