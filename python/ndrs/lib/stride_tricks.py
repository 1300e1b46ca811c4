"""Views with strides of your choice, under the names that NumPy has for them."""

from __future__ import annotations

from .. import _native as nd
from .._native import sliding_window_view

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._native import _Array, _Ints

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(
    x: _Array, shape: _Ints | None = None, strides: _Ints | None = None, *, writeable: bool = True
) -> nd.Tensor:
    """`ndrs.as_strided` with NumPy's parameters. By default the shape and strides are those of `x`.

    The view is read-only if it overlaps itself, or if `writeable=False`.
    """
    x = nd.asarray(x)
    if shape is None:
        shape = x.shape
    if strides is None:
        strides = x.strides
    view = nd.as_strided(x, shape, strides)
    return view if writeable else nd.broadcast_to(view, view.shape)
