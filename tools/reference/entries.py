"""Finds the public names of ndrs, with their signatures and docstrings.

Nothing here may depend on the version of Python or on the machine, since a test compares the
pages with those that are committed.
"""

import importlib
import inspect
import math
import pkgutil
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import ndrs
from ndrs._forwarded import FORWARDED


@dataclass
class Entry:
    """A function, a class, a member of a class, or a constant."""

    # The module or the class that it belongs to, such as "ndrs.nn" or "Tensor".
    owner: str
    name: str
    # The parameters in parentheses, or nothing if it is not called.
    signature: str
    doc: str
    # The owner's other names for the same object.
    aliases: list[str] = field(default_factory=list)
    members: list["Entry"] = field(default_factory=list)


def public_modules(package: ModuleType = ndrs) -> list[ModuleType]:
    """A module and all its public submodules, whether they are native, lazy or not yet imported."""
    names = {info.name for info in pkgutil.iter_modules(getattr(package, "__path__", []))}
    for name in _public_names(package):
        if inspect.ismodule(getattr(package, name)):
            names.add(name)
    modules = [package]
    for name in sorted(names):
        if not name.startswith("_"):
            modules += public_modules(importlib.import_module(f"{package.__name__}.{name}"))
    return modules


def entries_of(module: ModuleType) -> list[Entry]:
    """An entry for each public object of a module, in alphabetical order."""
    entries = []
    names_by_object: dict[int, list[str]] = {}
    for name in _public_names(module):
        value = getattr(module, name)
        if callable(value) or isinstance(value, ndrs.dtype):
            names_by_object.setdefault(id(value), []).append(name)
        elif not inspect.ismodule(value):
            entries.append(_describe(module.__name__, name, value))

    for names in names_by_object.values():
        value = getattr(module, names[0])
        own_name = value.name if isinstance(value, ndrs.dtype) else value.__name__
        name = own_name if own_name in names else names[0]
        entry = _describe(module.__name__, name, value)
        entry.aliases = [alias for alias in names if alias != name]
        entries.append(entry)
    return sorted(entries, key=_alphabetical)


def _alphabetical(entry: Entry) -> tuple[str, str]:
    return entry.name.lower(), entry.name


def _public_names(module: ModuleType) -> list[str]:
    """Those that forward to NumPy are left out, since NumPy documents them."""
    names = set(getattr(module, "__all__", dir(module)))
    if module is ndrs:
        names -= set(FORWARDED)
    return sorted(name for name in names if not name.startswith("_"))


def _describe(owner: str, name: str, value: Any) -> Entry:
    if isinstance(value, ndrs.dtype):
        return Entry(owner, name, "", _dtype_doc(value))
    if inspect.isclass(value):
        signature = _signature(value) if _has_constructor(value) else ""
        return Entry(owner, name, signature, _doc(value), members=_members(name, value))
    if callable(value):
        return Entry(owner, name, _signature(value), _doc(value))
    return Entry(owner, name, "", f"The constant `{value!r}`.")


def _dtype_doc(dtype: ndrs.dtype) -> str:
    """Each dtype is an instance, and so has no docstring of its own."""
    bits = 8 * dtype.itemsize
    if dtype.kind == "b":
        return "The dtype of True and False, with one byte for each."
    if dtype.kind == "c":
        return f"The dtype of complex numbers whose two parts are {ndrs.finfo(dtype).dtype}."
    if dtype.kind == "f":
        floats = ndrs.finfo(dtype)
        precision = 1 - round(math.log2(floats.eps))
        return (
            f"The dtype of {bits}-bit floats with {precision} bits of precision. "
            f"The largest finite value is {floats.max:g}."
        )
    integers = ndrs.iinfo(dtype)
    return f"The dtype of {bits}-bit integers from {integers.min:,} to {integers.max:,}."


def _members(class_name: str, cls: type) -> list[Entry]:
    """The methods and properties that ndrs defines for a class."""
    # A named tuple's docstring describes its fields.
    fields = getattr(cls, "_fields", ())
    members = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("ndrs"):
            continue
        for name, member in vars(base).items():
            # A native `__call__` has only Python's generic docstring, so its class explains it.
            is_documented_call = name == "__call__" and inspect.isfunction(member) and _doc(member)
            if (name.startswith("_") and not is_documented_call) or name in fields:
                continue
            if inspect.isdatadescriptor(member):
                members[name] = Entry(class_name, name, "", _doc(member))
            elif inspect.isroutine(member):
                method = getattr(cls, name)
                members[name] = Entry(class_name, name, _signature(method), _doc(method))
    return sorted(members.values(), key=_alphabetical)


def _has_constructor(cls: type) -> bool:
    has_native_constructor = cls.__text_signature__ is not None
    constructors = [inspect.getattr_static(cls, "__init__"), cls.__new__]
    return has_native_constructor or any(map(inspect.isfunction, constructors))


def _doc(value: Any) -> str:
    # `inspect.getdoc` would give a class with no docstring that of its base.
    return inspect.cleandoc(value.__doc__ or "")


def _signature(function: Any) -> str:
    """The parameters and their defaults, without `self`. The stubs have their types."""
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")
