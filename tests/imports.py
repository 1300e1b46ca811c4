"""Reads which source file uses which, in a Rust crate or a Python package."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

RUST_TOKEN = re.compile(
    r"""
    (?P<ignored>
        //[^\n]* | /\*.*?\*/                            # comments
      | b?r(?P<hashes>\#*)".*?"(?P=hashes)              # raw strings
      | b?"(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'     # strings and characters
    )
    | \w+ | :: | \S
    """,
    re.VERBOSE | re.DOTALL,
)
DEFINING_WORDS = {"fn", "struct", "enum", "union", "type", "const", "static", "trait"}


@dataclass
class Use:
    """One leaf of a `use` declaration. The name of a glob is `*`."""

    name: str
    path: list[str]
    is_public: bool


@dataclass(eq=False)
class Module:
    file: Path
    parent: "Module | None"
    children: "dict[str, Module]" = field(default_factory=dict)
    uses: list[Use] = field(default_factory=list)
    definitions: set[str] = field(default_factory=set)
    # Every path outside the `use` declarations, including those of one segment.
    mentions: set[tuple[str, ...]] = field(default_factory=set)

    def ancestors(self):
        """This module, and each one up to the crate's root."""
        return [self, *self.parent.ancestors()] if self.parent else [self]

    def descendants(self):
        yield self
        for child in self.children.values():
            yield from child.descendants()


class Tokens:
    def __init__(self, file):
        matches = RUST_TOKEN.finditer(file.read_text(encoding="utf-8"))
        self.all = [match[0] for match in matches if not match["ignored"]]
        self.position = 0

    def peek(self, ahead=0):
        position = self.position + ahead
        return self.all[position] if position < len(self.all) else ""

    def next(self):
        self.position += 1
        return self.peek(-1)

    def accept(self, token):
        found = self.peek() == token
        self.position += found
        return found


def read_use_tree(tokens, prefix):
    """The name and the path of each leaf of a `use` tree."""
    path = list(prefix)
    while not tokens.accept("{"):
        tokens.accept("::")
        tokens.accept("$")
        segment = tokens.next()
        if segment == "*":
            return [("*", path)]
        if segment != "self" or not path:
            path.append(segment)
        if not tokens.accept("::"):
            return [(tokens.next() if tokens.accept("as") else path[-1], path)]
    leaves = []
    while not tokens.accept("}"):
        assert tokens.peek(), "a `use` declaration is not closed"
        leaves += read_use_tree(tokens, path)
        tokens.accept(",")
    return leaves


def read_child(parent, tokens, folder):
    """Reads the module whose `mod` keyword has just been passed."""
    name = tokens.next()
    if tokens.accept("{"):
        return name, read_module(Module(parent.file, parent), tokens, folder / name)
    file = folder / f"{name}.rs"
    if not file.exists():
        file = folder / name / "mod.rs"
    return name, read_module(Module(file, parent), Tokens(file), folder / name)


def read_module(module, tokens, folder):
    """Reads up to the end of a module, whose children's files are in `folder`."""
    depth = 0
    # The tokens of the current item so far, which hold its attributes and its visibility.
    item = []
    while token := tokens.next():
        if token == "mod":
            name, child = read_child(module, tokens, folder)
            if not re.search(r"cfg\((all\()?test\b", "".join(item)):
                module.children[name] = child
            item = []
        elif token == "use" and tokens.peek() != "<":
            leaves = read_use_tree(tokens, [])
            module.uses += [Use(name, path, "pub" in item) for name, path in leaves]
        elif token in ("{", "}", ";"):
            depth += (token == "{") - (token == "}")
            if depth < 0:
                break
            item = []
        else:
            item.append(token)
            if token in DEFINING_WORDS and depth == 0:
                module.definitions.add(tokens.peek())
            if token.isidentifier() and tokens.peek(-2) != ".":
                path = [token]
                while tokens.peek() == "::" and tokens.peek(1).isidentifier():
                    tokens.next()
                    path.append(tokens.next())
                module.mentions.add(tuple(path))
    return module


@dataclass
class Target:
    """What a path names: an item of `module`, or that module itself."""

    module: Module
    is_item: bool


def look_up(module, name, seen):
    """What `name` means inside `module`, through any re-exports. None if it is not the crate's."""
    if name in module.children:
        return Target(module.children[name], is_item=False)
    if name in module.definitions:
        return Target(module, is_item=True)
    if (module, name) in seen:
        return None
    seen = seen | {(module, name)}
    for use in module.uses:
        if use.name == name:
            return resolve(module, use.path, seen)
    for use in module.uses:
        source = resolve(module, use.path, seen) if use.name == "*" else None
        if source and not source.is_item and (found := look_up(source.module, name, seen)):
            return found
    return None


def resolve(module, path, seen=frozenset()):
    """What a path written in `module` names. None if it starts outside the crate."""
    for position, segment in enumerate(path):
        if segment == "crate":
            module = module.ancestors()[-1]
        elif segment == "super":
            module = module.parent
        elif segment != "self":
            found = look_up(module, segment, seen)
            is_imported = any(use.name == segment for use in module.uses)
            if found is None and position > 0 and not is_imported:
                # A macro defines it. At the root, it is itself a macro that some file exports.
                return Target(module, is_item=True) if module.parent else None
            if found is None or found.is_item:
                return found
            module = found.module
    return Target(module, is_item=False)


def rust_imports(folder):
    """Pairs of a crate's files, of which the first uses an item that the second defines.

    Modules that exist only in tests are left out. A module that only declares a child, or
    re-exports its items, does not use it.
    """
    root = folder / "lib.rs"
    pairs = set()
    for module in read_module(Module(root, None), Tokens(root), folder).descendants():
        targets = [resolve(module, path) for path in module.mentions]
        targets = [target for target in targets if target and target.is_item]
        for use in module.uses:
            target = resolve(module, use.path)
            if target is None or (use.is_public and module in target.module.ancestors()):
                continue
            if target.is_item or use.name == "*":
                targets.append(target)
        pairs |= {(module.file, target.module.file) for target in targets}
    return {(a.relative_to(folder), b.relative_to(folder)) for a, b in pairs if a != b}


def imported_names(node, package):
    """The dotted name of all that is imported under `node`, except only for type checking."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.name.split(".")
    elif isinstance(node, ast.ImportFrom):
        base = package[: len(package) + 1 - node.level] if node.level else []
        for alias in node.names:
            yield [*base, *(node.module.split(".") if node.module else []), alias.name]
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imported_names(child, package)


def python_file(folder, parts):
    """The file of the innermost module that a dotted name passes through, or its stub."""
    for length in range(len(parts), 0, -1):
        stem = folder.joinpath(*parts[:length])
        for file in [stem.with_suffix(".py"), stem.with_suffix(".pyi"), stem / "__init__.py"]:
            if file.exists():
                return file
    return folder / "__init__.py"


def python_imports(folder):
    """Pairs of a package's files, of which the first imports the second."""
    pairs = set()
    for file in folder.rglob("*.py"):
        package = list(file.relative_to(folder.parent).parent.parts)
        for top, *parts in imported_names(ast.parse(file.read_bytes()), package):
            if top == folder.name:
                pairs.add((file, python_file(folder, parts)))
    return {(a.relative_to(folder), b.relative_to(folder)) for a, b in pairs if a != b}
