"""Hashes of code. Comments, docstrings and layout are not code."""

import ast
import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib.util import resolve_name
from pathlib import Path, PurePath

PACKAGE = Path(__file__).parents[1]
BOOKKEEPING = (
    "errors.py",
    "messages.py",
    "methods/registry.py",
    "results/environment.py",
    "results/store.py",
)
"""A trial imports these to find its classes and to file its result. No number depends on them."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def content_hash(name: str, content: bytes) -> str:
    tree = _code(content) if name.endswith(".py") else None
    return hashlib.sha256(content if tree is None else _canonical(tree).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str | None:
    """None for a file that cannot be read."""
    try:
        if path.suffix == ".py":
            return content_hash(path.name, path.read_bytes())
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None


def imported_modules(file: str, content: bytes) -> set[str]:
    """Every name that may be a module which this file imports, at its top or inside a function."""
    names: set[str] = set()
    package = ".".join(PurePath(file).parent.parts)
    for node in _executed(_code(content) or ast.Pass()):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level <= len(PurePath(file).parent.parts):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return names


def strings_in(content: bytes) -> set[str]:
    constants = (
        node.value for node in ast.walk(_code(content) or ast.Pass()) if isinstance(node, ast.Constant)
    )
    return {value for value in constants if isinstance(value, str)}


@cache
def harness_files(modules: frozenset[str], leave_out: tuple[str, ...] = ()) -> list[str]:
    """The files of these harness modules and of all that they import, relative to the package."""
    found: set[str] = set()
    pending = set(modules)
    while pending:
        package, _, module = pending.pop().partition(".")
        file = module.replace(".", "/") + ".py"
        is_new = package == "harness" and file not in found
        if is_new and not file.startswith((*BOOKKEEPING, *leave_out)) and (PACKAGE / file).is_file():
            found.add(file)
            pending |= _harness_imports(file)
    return sorted(found)


def harness_hash(files: Iterable[str]) -> str:
    return digest([_harness_file_hash(file) for file in files])


@cache
def _harness_file_hash(file: str) -> str | None:
    return file_hash(PACKAGE / file)


@cache
def _harness_imports(file: str) -> set[str]:
    return imported_modules(f"harness/{file}", (PACKAGE / file).read_bytes())


@lru_cache(maxsize=256)
def _code(content: bytes) -> ast.AST | None:
    try:
        return _WithoutDocstrings().visit(ast.parse(content))
    except (SyntaxError, ValueError):
        return None


def _canonical(node: object) -> str:
    """The same in every Python. `ast.unparse` and `ast.dump` are not: quotes and new fields differ."""
    if isinstance(node, ast.JoinedStr):
        return f"JoinedStr({_canonical(_joined_parts(node))})"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        filled = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
        fields = (f"{name}={_canonical(value)}" for name, value in filled)
        return f"{type(node).__name__}({','.join(fields)})"
    if isinstance(node, list):
        return f"[{','.join(map(_canonical, node))}]"
    return ascii(node)


def _joined_parts(string: ast.JoinedStr) -> list[object]:
    """Parsers cut an f-string's plain text into different pieces."""
    parts: list[object] = [""]
    for part in string.values:
        if isinstance(part, ast.Constant):
            parts[-1] = f"{parts[-1]}{part.value!s}"
        else:
            parts += [part, ""]
    return parts


def _executed(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    only_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in getattr(node, "orelse", []) if only_for_types else ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _executed(child)


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
