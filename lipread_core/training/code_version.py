"""A hash of the source code that training depends on, for the keys of cached runs."""

import ast
import hashlib
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import psutil

from lipread_core.utils.storage import PACKAGE_DIRECTORY

ENTRY_MODULE = "lipread_core.training.runner"
DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef)


class _ParsedModule(NamedTuple):
    digest: str
    imported_names: list[str]


def compute_code_version() -> str:
    """Hash the training code as it is on disk, without comments, docstrings and formatting."""
    digests = sorted(_parse_module(path).digest for path in find_training_sources())
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


def is_loaded_code_current() -> bool:
    """Return whether the training code on disk is certainly the code that this process runs."""
    start_time = psutil.Process().create_time()
    # psutil rounds the boot time down, so a process can seem up to a second older than it is.
    return all(path.stat().st_mtime < start_time + 1 for path in find_training_sources())


def find_training_sources() -> set[Path]:
    """Return the files of `ENTRY_MODULE` and of every module that it imports, at any depth."""
    paths: set[Path] = set()
    # Tasks are imported by name, so no import statement leads to them.
    task_paths = (PACKAGE_DIRECTORY / "tasks").glob("*.py")
    pending_names = [ENTRY_MODULE, *(f"lipread_core.tasks.{path.stem}" for path in task_paths)]
    while pending_names:
        name = pending_names.pop()
        path = _locate_module(name)
        if path is not None and path not in paths:
            paths.add(path)
            pending_names += _parse_module(path).imported_names
            # Importing a module also executes the `__init__.py` of its package.
            pending_names.append(name.rpartition(".")[0])
    return paths


def _locate_module(name: str) -> Path | None:
    """Return the file of a module of this package, except the top level, which imports the API."""
    package, *parts = name.split(".")
    if package != PACKAGE_DIRECTORY.name or not parts:
        return None
    base_path = PACKAGE_DIRECTORY.joinpath(*parts)
    for path in base_path.with_suffix(".py"), base_path / "__init__.py":
        if path.is_file():
            return path
    return None


def _parse_module(path: Path) -> _ParsedModule:
    """Return the hash of a file's code, and the names that it imports."""
    return _parse_module_cached(path, path.stat().st_mtime_ns)


@cache
def _parse_module_cached(path: Path, modification_time: int) -> _ParsedModule:
    """Implement `_parse_module`. `modification_time` serves only as part of the cache key."""
    tree = ast.parse(path.read_bytes())
    package = ".".join(path.parent.relative_to(PACKAGE_DIRECTORY.parent).parts)
    imported_names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            relative_name = "." * node.level + (node.module or "")
            module = resolve_name(relative_name, package)
            # The name after `import` can be a submodule.
            imported_names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, DOCUMENTED_NODES) and ast.get_docstring(node) is not None:
            del node.body[0]
    digest = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()
    return _ParsedModule(digest, imported_names)
