"""Digests of the project's own code and data. They are coarse: when in doubt, they differ."""

import hashlib
import os
import site
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_armeval.errors import ArmevalError
from pytest_armeval.records import digest
from pytest_armeval.workspace.git import git, split

DEEPEST_PARAMETER = 12
# A larger file is known by its size and time.
MOST_BYTES_READ = 16 << 20
_LINK_MODE = "120000"
_CACHES = {".armeval", "__pycache__", ".pytest_cache", ".venv", "node_modules"}


def modules_digest(modules: Iterable[object], left_out: Collection[str]) -> str:
    """Of those that are neither installed nor ours."""
    installed = (sys.base_prefix + "/lib", *site.getsitepackages(), str(Path(__file__).parents[1]))
    names = {vars(each).get("__file__") for each in modules if isinstance(each, ModuleType)}
    own = (name for name in names if name and name not in left_out and "site-packages" not in name)
    return digest(sorted(file_digest(Path(n)) for n in own if not n.startswith(installed)))


def evals_digest(evals: Path, left_out: Collection[str]) -> str:
    """Of the eval folder, with what git ignores. `left_out` are the run's inputs and reports."""
    found = _folder_digests(evals)
    return digest({name: each for name, each in found.items() if str(evals / name) not in left_out})


def project_digest(root: Path, left_out: Collection[str]) -> str | None:
    """Of all files of the checkout that git does not ignore; None if they cannot be listed."""
    top = next((up for up in (root, *root.parents) if (up / ".git").exists()), None)
    if not top:
        return None
    try:
        listing = ("ls-files", "-z", "--exclude-standard")
        committed = split(git(top / ".git", *listing, "--stage", work_tree=top))
        changed = split(git(top / ".git", *listing, "--modified", "--others", work_tree=top))
        blobs = {row.partition("\t")[2]: row for row in committed}
        # Git knows a link by where it points, and not by what is there.
        links = (name for name, row in blobs.items() if row.startswith(_LINK_MODE))
        changed += [name for name in links if (top / name).is_file()]
        blobs |= {
            name: file_digest(top / name) for name in changed if _CACHES.isdisjoint(name.split("/"))
        }
    except (ArmevalError, OSError):
        return None
    return digest({name: blob for name, blob in blobs.items() if str(top / name) not in left_out})


def file_digest(path: Path) -> str:
    """A folder's is that of its files."""
    if path.is_dir():
        return digest(_folder_digests(path))
    if not path.is_file():
        return ""
    if (stat := path.stat()).st_size > MOST_BYTES_READ:
        return f"{stat.st_size} {stat.st_mtime_ns}"
    return hashlib.sha256(path.read_bytes()).hexdigest()


def content_of(value: Any, depth: int = DEEPEST_PARAMETER) -> object:
    """A parameter as plain data that is equal from run to run. A path stands for its content."""
    if not depth or isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if isinstance(value, Path):
        return file_digest(value) or value.name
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


def _folder_digests(top: Path) -> dict[str, str]:
    """Links are followed, each folder once. A file that cannot be read is no test's input."""
    found, seen = {}, set(top.resolve().parents)
    for folder, folders, files in os.walk(top, followlinks=True):
        real = Path(folder).resolve()
        folders[:] = () if real in seen else sorted(set(folders) - _CACHES - {".git"})
        for path in () if real in seen else (Path(folder, name) for name in files):
            with suppress(OSError):
                found[str(path.relative_to(top))] = file_digest(path)
        seen.add(real)
    return found
