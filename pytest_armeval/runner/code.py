"""What a test function's result depends on, so that a stored trial never outlives its grader."""

import ast
import copy
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_armeval.records.codec import digest

DEEPEST_PARAMETER = 12


def module_code(
    module: ModuleType, plugins: list[ModuleType], top: Path
) -> tuple[str, dict[str, list[str]]]:
    """A digest of what a module's tests share, and each test's code less its name.

    Editing, adding or renaming one test then leaves the others' stored trials valid.
    """
    path = Path(module.__file__ or "")
    tree = ast.parse(path.read_bytes())
    called = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    tests: dict[str, list[str]] = {}
    for body in [tree.body, *(node.body for node in classes)]:
        functions = [n for n in body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
        for node in functions:
            if node.name.startswith("test") and node.name not in called:
                nameless = copy.copy(node)
                nameless.name = ""
                tests.setdefault(node.name, []).append(ast.unparse(nameless))
                body.remove(node)
    files = _own_files([module, *plugins], top) - {path}
    return digest(ast.unparse(tree), sorted(file.read_bytes() for file in files)), tests


def content_of(value: Any, depth: int = DEEPEST_PARAMETER) -> object:
    """A parameter as plain data that is equal from run to run. A file stands for its bytes."""
    if not depth or isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if isinstance(value, Path):
        return value.read_bytes() if value.is_file() else value.name
    if isinstance(value, dict | set | frozenset | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        parts = [digest(content_of(item, depth - 1)) for item in items]
        return sorted(parts) if isinstance(value, set | frozenset) else parts
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "__dict__"):
        fields = {name: field for name, field in vars(value).items() if "__" not in name}
        return type(value).__qualname__, content_of(fields, depth - 1)
    # If this holds an address, it differs in the next run, which then reuses nothing.
    return repr(value)


def _own_files(modules: list[ModuleType], top: Path) -> set[Path]:
    """These modules' files, and those of the project that they import, directly or not."""
    queue = [(Path(module.__file__ or ""), module.__package__) for module in modules]
    files: set[Path] = set()
    for path, package in queue:
        ours = path.is_relative_to(top) or path.parent == queue[0][0].parent
        if path in files or not ours or "site-packages" in path.parts or not path.is_file():
            continue
        files.add(path)
        for name in _imported(path, package) if path.suffix == ".py" else ():
            queue += _candidates(name, path.parent)
    return files


def _candidates(name: str, beside: Path) -> Iterator[tuple[Path, str | None]]:
    """Where a module and the packages above it are, or may be, each with its package."""
    while name:
        parent = name.rpartition(".")[0]
        loaded = vars(sys.modules[name]) if sys.modules.get(name) else {}
        if file := loaded.get("__file__"):
            yield Path(file), loaded.get("__package__")
        else:
            # An import inside a function has not happened yet.
            for folder in (str(beside), *sys.path):
                stem = Path(folder, *name.split(".")).absolute()
                yield stem.with_name(f"{stem.name}.py"), parent
                yield stem / "__init__.py", name
        name = parent


def _imported(path: Path, package: str | None) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names
