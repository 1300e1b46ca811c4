"""A stand-in for one of NumPy's names, which imports NumPy only when it is used."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    from ._numpy import _run_in_numpy

    return _run_in_numpy(function, args, kwargs)


class Forwarder:
    """Calls or indexes an object of NumPy's on the memory of tensors, and gives tensors back.

    Its attributes forward too, as in `gcd.reduce` and `emath.sqrt`.
    """

    # Python would otherwise iterate by indexing, which never ends for `s_`.
    __iter__ = None

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.__doc__ = f"Forwards to `numpy.{name}`, which runs on the CPU. Arrays become tensors."

    def _target(self) -> Any:
        import numpy

        target: Any = numpy
        for part in self.__name__.split("."):
            target = getattr(target, part)
        return target

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _run(self._target(), args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return _run(self._target().__getitem__, (key,), {})

    def __getattr__(self, name: str) -> Any:
        # `inspect` and `pickle` probe for special names, which must not import NumPy.
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self._target(), name)
        return Forwarder(f"{self.__name__}.{name}") if callable(attribute) else attribute

    def __repr__(self) -> str:
        return f"<forwarder to numpy.{self.__name__}>"
