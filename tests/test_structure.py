"""A module imports only from its own layer and those before it, and never in a circle."""

from collections import defaultdict
from pathlib import Path

import pytest

from .imports import python_imports, rust_imports

ROOT = Path(__file__).parent.parent
CORE_LAYERS = [
    "error layout device",
    "dtype",
    "runtime storage",
    "program plan explain",
    "backend",
    "graph tensor",
    "ops",
    "nn random quant linalg fft",
    "cuda",
    "io",
    "image",
    "checkpoint",
    "pipeline dlpack format formula macros ndarray",
    "lib",
]


def top_module(file):
    return Path(file.parts[0]).stem


def upward_imports(imports, layers):
    layer_of = {name: layer for layer, names in enumerate(layers) for name in names.split()}
    found = []
    for user, used in sorted(imports):
        for file in (user, used):
            assert top_module(file) in layer_of, f"{file} is in no layer"
        if layer_of[top_module(used)] > layer_of[top_module(user)]:
            found.append(f"{user.as_posix()} uses {used.as_posix()}")
    return found


def circles(imports):
    """Each group of files or folders that share a parent, and that all depend on each other."""
    uses = defaultdict(set)
    for user, used in imports:
        # An import counts between the two entries of the innermost folder that holds both files.
        depth = 1
        while user.parts[:depth] == used.parts[:depth]:
            depth += 1
        uses["/".join(user.parts[:depth])].add("/".join(used.parts[:depth]))

    reachable = defaultdict(set)
    for start in list(uses):
        pending = [start]
        while pending:
            new = uses[pending.pop()] - reachable[start]
            reachable[start] |= new
            pending += new

    groups = set()
    for start in uses:
        groups.add(tuple(sorted(other for other in reachable[start] if start in reachable[other])))
    return sorted(list(group) for group in groups if group)


def test_the_core_imports_only_from_earlier_layers():
    assert upward_imports(rust_imports(ROOT / "rust/core/src"), CORE_LAYERS) == []


def test_the_core_has_one_circle():
    # A record is a dtype, and its fields have dtypes.
    [circle] = circles(rust_imports(ROOT / "rust/core/src"))
    assert all(name.startswith("dtype/") for name in circle), circle


def test_the_kernels_have_no_circle():
    assert circles(rust_imports(ROOT / "rust/kernels/src")) == []


def test_only_classes_form_circles_in_the_bindings():
    # The methods of one Python class take and return the others.
    folder = ROOT / "rust/python/src"
    for circle in circles(rust_imports(folder)):
        for name in circle:
            assert (folder / name).is_file(), f"the folder {name} is in {circle}"
            text = (folder / name).read_text(encoding="utf-8")
            assert "#[pyclass" in text or "#[pymethods" in text, f"{name} is in {circle}"


def test_the_package_has_no_circle():
    assert circles(python_imports(ROOT / "python/ndrs")) == []


def test_the_library_does_not_import_the_command():
    imports = python_imports(ROOT / "python/ndrs")
    users = {top_module(user) for user, used in imports if top_module(used) == "_cli"}
    assert users == {"__main__", "_cli"}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def crate_with(folder, low):
    """The imports of a crate in which `high` uses `low`, whose source ends with the given text."""
    files = {
        "lib.rs": "mod high; mod low; pub use high::Thing; pub use high::*;",
        "low.rs": f"pub struct Base; {low}",
        "high/mod.rs": "mod thing; pub use thing::Thing; pub fn make() {}",
        "high/thing.rs": "use crate::low::Base; pub struct Thing(Base);",
    }
    write_files(folder, files)
    return rust_imports(folder)


@pytest.mark.parametrize(
    "source",
    [
        "use crate::high::thing::Thing;",
        "use crate::{high::{Thing as Other}};",
        "use crate::Thing;",
        "use crate::make;",
        "use super::high::*;",
        "pub use crate::high::Thing;",
        "use crate::high::{self}; fn f() { high::make() }",
        "fn f() { let quote = '\"'; crate::high::make() }",
        "macro_rules! m { () => { $crate::Thing } }",
        "mod inner { use super::super::Thing; }",
        "#[cfg(test)] mod tests { } use crate::Thing;",
    ],
)
def test_every_way_to_import_in_rust_is_seen(source, tmp_path):
    imports = crate_with(tmp_path, source)
    assert len(upward_imports(imports, ["low", "high", "lib"])) == 1
    assert circles(imports) == [["high", "low.rs"]]


@pytest.mark.parametrize(
    "source",
    [
        "/// See [`crate::Thing`].",
        'const TEXT: &str = "use crate::Thing;";',
        "#[cfg(test)] mod tests { use crate::Thing; }",
    ],
)
def test_comments_strings_and_tests_import_nothing(source, tmp_path):
    assert crate_with(tmp_path, source) == {(Path("high/thing.rs"), Path("low.rs"))}


def test_a_parent_that_uses_its_child_can_be_in_a_circle(tmp_path):
    files = {
        "lib.rs": "mod a; mod b; pub use a::A; struct Root(A);",
        "a.rs": "pub struct A(super::b::B);",
        "b.rs": "pub struct B(Box<super::Root>);",
    }
    write_files(tmp_path, files)
    assert circles(rust_imports(tmp_path)) == [["a.rs", "b.rs", "lib.rs"]]


@pytest.mark.parametrize(
    "source", ["import pack.sub.b", "from . import sub", "def f():\n    from .sub.b import g"]
)
def test_every_way_to_import_in_python_is_seen(source, tmp_path):
    files = {
        "__init__.py": "",
        "a.py": source,
        "sub/__init__.py": "",
        "sub/b.py": "from .. import a",
    }
    write_files(tmp_path / "pack", files)
    assert circles(python_imports(tmp_path / "pack")) == [["a.py", "sub"]]
