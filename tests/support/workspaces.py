"""Workspaces of real repositories, and exact readings of folders."""

import os
import tempfile
from pathlib import Path

from pytest_armeval.arms import guidance, patch
from pytest_armeval.arms.kind import Context
from pytest_armeval.config.options import GUIDANCE_GLOBS
from pytest_armeval.config.settings import Settings
from pytest_armeval.records import Patch, Start
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees
from tests.support.repos import git

_KINDS = {kind.name: kind for kind in (*guidance.KINDS, *patch.KINDS)}


class Bench:
    """One run on a source. An arm is its name, or the bytes of a patch."""

    def __init__(self, repo, tmp_path, hidden=("evals",), root=None):
        self.scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        self.source = Source.open(repo and str(repo), root or tmp_path, self.scratch)
        self.trees = Trees(self.source, self.scratch)
        self.hidden = hidden
        self._context = Context(Settings(), tmp_path, lambda: self.source, lambda: hidden)

    def pin(self, arm):
        kind, _, text = arm.partition(":")
        return _KINDS[kind].pin(text, self._context).part

    def recipe(self, *arms, base="HEAD", **start):
        edits = (Patch("p.diff", a) if isinstance(a, bytes) else self.pin(a).edit for a in arms)
        start = Start(self.source.resolve(base), **start)
        return Recipe(start, tuple(filter(None, edits)), self.hidden, GUIDANCE_GLOBS)

    def layout(self, *arms, **start):
        return self.trees.layout(self.recipe(*arms, **start))

    def checkout(self, *arms, **start):
        return self.trees.checkout(self.recipe(*arms, **start))

    def files(self, *arms, **start):
        return read(self.checkout(*arms, **start).path)


def read(folder):
    """By path: a file's bytes, ("x", bytes) if it is executable, or ("->", target) for a link."""
    found = {}
    for path in folder.iterdir():
        if path.is_symlink():
            found[path.name] = ("->", os.readlink(path))
        elif path.is_file():
            mode = path.stat().st_mode & 0o111
            found[path.name] = ("x", path.read_bytes()) if mode else path.read_bytes()
        elif path.is_dir() and path.name != ".git":
            found |= {f"{path.name}/{name}": value for name, value in read(path).items()}
    return found


def lay(folder, files):
    """The reverse of `read`."""
    for name, value in files.items():
        kind, content = value if isinstance(value, tuple) else ("", value)
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if kind == "->":
            path.symlink_to(content)
        else:
            path.write_bytes(content)
            path.chmod(0o755 if kind else 0o644)
    return folder


def objects(workspace):
    """The ids that a repository holds, and those that its HEAD reaches."""
    held = git(workspace, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    reached = git(workspace, "rev-list", "--objects", "--no-object-names", "HEAD")
    return set(held.split()), set(reached.split())


def diff(repo, *options):
    """The uncommitted changes as a patch. They are then undone."""
    git(repo, "add", "-Af")
    text = git(repo, "diff", "--cached", "--binary", *options)
    git(repo, "reset", "-q", "--hard")
    return os.fsencode(text)
