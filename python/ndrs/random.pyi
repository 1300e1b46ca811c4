from typing import Self, final

from ._native import Tensor, _Array, _Axes, _DType

@final
class Generator:
    def __new__(cls, seed: int, position: int = 0) -> Self: ...
    def integers(
        self,
        low: int,
        high: int | None = None,
        size: _Axes = None,
        dtype: _DType | None = None,
        endpoint: bool = False,
        *,
        device: str | None = None,
    ) -> Tensor: ...
    def normal(
        self,
        loc: _Array = 0.0,
        scale: _Array = 1.0,
        size: _Axes = None,
        *,
        dtype: _DType | None = None,
        device: str | None = None,
    ) -> Tensor: ...
    def permutation(self, x: _Array, /) -> Tensor: ...
    def random(
        self, size: _Axes = None, dtype: _DType | None = None, *, device: str | None = None
    ) -> Tensor: ...
    def standard_normal(
        self, size: _Axes = None, dtype: _DType | None = None, *, device: str | None = None
    ) -> Tensor: ...
    def uniform(
        self,
        low: _Array = 0.0,
        high: _Array = 1.0,
        size: _Axes = None,
        *,
        dtype: _DType | None = None,
        device: str | None = None,
    ) -> Tensor: ...

def default_rng(seed: Generator | int | None = None) -> Generator: ...
