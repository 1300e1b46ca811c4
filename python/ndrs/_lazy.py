"""Puts off the import of a submodule.

A `__getattr__` in the package would do that too, but Python then stops caching the look-up of every
`ndrs.name`, which adds a tenth to a small op.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def module_on_first_use(name: str) -> "ModuleType":
    """A stand-in that forwards to the module, and that its import replaces in the package."""

    def load() -> "ModuleType":
        __import__(name)
        return sys.modules[name]

    stand_in = type(sys)(name, f"Stands in for {name}, and imports it when first used.")
    vars(stand_in).update(
        __getattr__=lambda attribute: getattr(load(), attribute),
        __dir__=lambda: dir(load()),
    )
    return stand_in
