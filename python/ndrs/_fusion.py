"""`fuse` and `explain`."""

from __future__ import annotations

from ._native import Pass, _call_explained, _call_fused

# Importing `typing` would take longer than the rest of `import ndrs`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    _P = ParamSpec("_P")
    _R = TypeVar("_R")


def fuse(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes a function run its tensor ops in as few passes over memory as it can.

    The function's Python code runs on every call and nothing is compiled, so any code works, and a
    changed shape or global needs no retracing. The results are those of the plain function, apart
    from the order in which floats are summed. Another library must not write to an argument of over
    64 KiB during the call.

    ```pycon
    >>> scale = ndrs.fuse(lambda x: (x - x.mean()) * 2)
    >>> scale(ndrs.asarray([1.0, 2.0, 3.0]))
    Tensor([-2.0,  0.0,  2.0], dtype=float64)
    ```
    """
    from functools import wraps

    @wraps(function)
    def fused(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return _call_fused(function, args, kwargs)

    return fused


class Plan(list[Pass]):
    """A list of the `Pass`es over memory that a function made, as `explain` returns it."""

    def __repr__(self) -> str:
        return "\n".join(f"pass {n}: {step}" for n, step in enumerate(self, 1)) or "no passes"


def explain(function: Callable[_P, object], /, *args: _P.args, **kwargs: _P.kwargs) -> Plan:
    """Calls a function as `fuse` would, and returns a printable list of its passes over memory.

    ```pycon
    >>> plan = ndrs.explain(lambda x: ndrs.exp(x * 2), ndrs.ones(1000))
    >>> len(plan), plan[0].ops
    (1, ['multiply', 'exp'])
    ```
    """
    return Plan(_call_explained(function, args, kwargs))
