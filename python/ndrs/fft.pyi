from typing import Literal, SupportsFloat, SupportsIndex, TypeAlias

from ._native import Tensor, _Array, _Axes, _DType

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None

def fft(
    x: _Array, /, n: SupportsIndex | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor: ...
def ifft(
    x: _Array, /, n: SupportsIndex | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor: ...
def rfft(
    x: _Array, /, n: SupportsIndex | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor: ...
def irfft(
    x: _Array, /, n: SupportsIndex | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor: ...
def hfft(
    x: _Array, /, n: SupportsIndex | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor: ...
def ihfft(
    x: _Array, /, n: SupportsIndex | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor: ...
def fftn(x: _Array, /, s: _Axes = None, axes: _Axes = None, norm: _Norm = "backward") -> Tensor: ...
def ifftn(
    x: _Array, /, s: _Axes = None, axes: _Axes = None, norm: _Norm = "backward"
) -> Tensor: ...
def rfftn(
    x: _Array, /, s: _Axes = None, axes: _Axes = None, norm: _Norm = "backward"
) -> Tensor: ...
def irfftn(
    x: _Array, /, s: _Axes = None, axes: _Axes = None, norm: _Norm = "backward"
) -> Tensor: ...
def fft2(
    x: _Array, /, s: _Axes = None, axes: _Axes = (-2, -1), norm: _Norm = "backward"
) -> Tensor: ...
def ifft2(
    x: _Array, /, s: _Axes = None, axes: _Axes = (-2, -1), norm: _Norm = "backward"
) -> Tensor: ...
def rfft2(
    x: _Array, /, s: _Axes = None, axes: _Axes = (-2, -1), norm: _Norm = "backward"
) -> Tensor: ...
def irfft2(
    x: _Array, /, s: _Axes = None, axes: _Axes = (-2, -1), norm: _Norm = "backward"
) -> Tensor: ...
def fftfreq(
    n: SupportsIndex,
    d: SupportsFloat = 1.0,
    *,
    dtype: _DType | None = None,
    device: str | None = None,
) -> Tensor: ...
def rfftfreq(
    n: SupportsIndex,
    d: SupportsFloat = 1.0,
    *,
    dtype: _DType | None = None,
    device: str | None = None,
) -> Tensor: ...
def fftshift(x: _Array, /, axes: _Axes = None) -> Tensor: ...
def ifftshift(x: _Array, /, axes: _Axes = None) -> Tensor: ...
