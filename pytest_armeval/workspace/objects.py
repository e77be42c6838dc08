"""The run's own git objects. Every tree is built here, and only then checked out."""

import contextlib
import hashlib
import io
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, SetGuidance
from pytest_armeval.workspace.disk import EXECUTABLE, LINK, REGULAR
from pytest_armeval.workspace.git import create, git, join, line, split


class Entry(NamedTuple):
    mode: str
    blob: str


Tree = Mapping[str, Entry]


def changed_paths(old: Tree, new: Tree) -> set[str]:
    return set() if old is new else {path for path, _ in old.items() ^ new.items()}


class Objects:
    """Reads see the `borrowed` git folders too. Writes do not: git would touch their files."""

    def __init__(self, scratch: Path, borrowed: Sequence[Path], algorithm: str) -> None:
        self.git_dir = scratch / "objects.git"
        self.algorithm = algorithm
        self.borrowed = list(borrowed)
        scratch.mkdir(parents=True, exist_ok=True)
        with FileLock(scratch / "objects.lock"):
            if not self.git_dir.exists():
                create(self.git_dir, algorithm)

    def query(self, *args: str | Path, **options: Any) -> bytes:
        """Run a git command that adds no object."""
        quoted = (
            str(folder / "objects").replace("\\", "\\\\").replace('"', '\\"')
            for folder in self.borrowed
        )
        env = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(f'"{path}"' for path in quoted)}
        return git(self.git_dir, *args, env=env, **options)

    def read(self, blobs: Iterable[str]) -> dict[str, bytes]:
        wanted = dict.fromkeys(blobs)
        if not wanted:
            return {}
        output = io.BytesIO(self.query("cat-file", "--batch", stdin="\n".join(wanted).encode()))
        found = {}
        for blob in wanted:
            size = output.readline().split()[-1]
            if not size.isdigit():
                raise UsageError(f"the repository has lost the object {blob}: run `git fsck`")
            found[blob] = output.read(int(size))
            output.read(1)
        return found

    def name(self, content: bytes) -> str:
        """The id of a blob with this content."""
        return hashlib.new(self.algorithm, _blob(content)).hexdigest()

    def write(self, content: bytes) -> str:
        # Not through git, as a process for each of a skill folder's files would take seconds.
        blob = self.name(content)
        path = self.git_dir / "objects" / blob[:2] / blob[2:]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self.git_dir, delete=False) as draft:
                draft.write(zlib.compress(_blob(content), 1))
            os.replace(draft.name, path)
        return blob

    def entry(self, file: File) -> Entry:
        return Entry(EXECUTABLE if file.executable else REGULAR, self.write(file.content))

    def link(self, target: str) -> Entry:
        return Entry(LINK, self.write(os.fsencode(target)))

    def apply(self, tree: Tree, command: Sequence[str], patch: bytes) -> dict[str, Entry]:
        """The tree after this `git apply`."""
        for content in self.read(entry.blob for entry in tree.values()).values():
            self.write(content)
        with self._index(tree) as env:
            git(self.git_dir, *command, "--cached", stdin=patch, env=env)
            listing = split(git(self.git_dir, "ls-files", "-sz", env=env))
        rows = (row.split("\t", 1) for row in listing)
        return {path: Entry(*facts.split()[:2]) for facts, path in rows}

    @contextlib.contextmanager
    def _index(self, tree: Tree) -> Iterator[dict[str, str]]:
        """The environment in which git finds an index of this tree."""
        with tempfile.TemporaryDirectory(dir=self.git_dir) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            rows = join(f"{mode} {blob}\t{path}" for path, (mode, blob) in sorted(tree.items()))
            git(self.git_dir, "update-index", "-z", "--index-info", stdin=rows, env=env)
            yield env

    def commit(self, tree: Tree, message: str, parent: str | None = None) -> tuple[str, str]:
        """The ids of the commit and of its tree."""
        with self._index(tree) as env:
            root = line(git(self.git_dir, "write-tree", "--missing-ok", env=env))
        parents = ("-p", parent) if parent else ()
        text = os.fsencode(f"{message}\n")
        return line(git(self.git_dir, "commit-tree", root, *parents, stdin=text)), root


def _blob(content: bytes) -> bytes:
    return b"blob %d\0%b" % (len(content), content)


def guidance_diff(before: SetGuidance, after: SetGuidance) -> bytes:
    """A patch from one to the other, exact to the byte."""
    with tempfile.TemporaryDirectory(prefix="armeval-diff-") as scratch:
        objects, commits = Objects(Path(scratch), (), "sha1"), []
        for guidance in (before, after):
            files = {file.path: objects.entry(file) for file in guidance.files}
            links = {path: objects.link(target) for path, target in guidance.links}
            commits.append(objects.commit(files | links, "Guidance")[0])
        return objects.query("diff", "--binary", "--no-renames", *commits)
