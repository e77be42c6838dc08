"""One trial's files, and what became of them.

The agent owns the workspace's .git, so nothing here reads it. Changes are worked out in a second
git folder, which the agent never sees.
"""

import contextlib
import math
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_armeval.errors import TrialError
from pytest_armeval.records import File, Patch
from pytest_armeval.workspace import disk
from pytest_armeval.workspace.git import create, git, join, line, split
from pytest_armeval.workspace.globs import escape, folders_above, matcher
from pytest_armeval.workspace.objects import Entry, Objects, Tree, changed_paths
from pytest_armeval.workspace.patches import fit

MAX_CHANGED_BYTES = 256 << 20
# Nothing is evicted: trials go round all the tasks in turn, so the oldest is always needed next.
CACHE_BYTES = 1 << 30


class _Stamp(NamedTuple):
    """Unlike the time of modification, a program cannot set these back."""

    inode: int
    changed: int
    size: int


class Restoration(NamedTuple):
    """The paths that a restore has `written`, and the folder with the files that it moved away."""

    written: tuple[str, ...]
    aside: Path
    undo: Callable[[], None]


@dataclass(eq=False)
class Checkout:
    """`prefix` is the source's. `without_arm` gives the tree to restore from, with any patch."""

    _objects: Objects
    _commit: str
    _scratch: Path
    prefix: str
    _without_arm: Callable[[Patch | None], Tree]

    def __post_init__(self) -> None:
        self._marked = self._commit
        self._left_by_setup: dict[str, _Stamp] = {}
        with _on_disk("create"):
            self.path = Path(tempfile.mkdtemp(dir=self._scratch)) / "workspace"
            self._git_dir = Path(tempfile.mkdtemp(dir=self._objects.git_dir.parent))
            try:
                _fill(self.path, self._git_dir, self._commit, self._objects)
                self._indexed = self._stamps()[1]
            except BaseException:
                self.remove()
                raise

    def mark(self) -> None:
        """What is there now is not the agent's change."""
        self._marked = self._snapshot(math.inf)
        committed = set(split(self._git("ls-tree", "-rz", "--name-only", self._commit)))
        self._left_by_setup = {p: stamp for p, stamp in self.scan().items() if p not in committed}

    def diff(self, since: str | None = None) -> str:
        """The changes since the mark or a `state`, less new files that git ignores."""
        return self._compare(since, "-p", "-M").decode(errors="replace")

    def changed_files(self, since: str | None = None) -> list[str]:
        return split(self._compare(since, "--name-only", "-z"))

    def state(self) -> str:
        """A name for the files as they are now."""
        return self._snapshot(MAX_CHANGED_BYTES)

    def apply(self, patch: bytes, shown: str = "of the solution") -> None:
        """Misfit if it does not apply. Git writes neither outside nor through a link."""
        self.scan()
        prefixes = ("", self.prefix) if (self.path / self.prefix).is_dir() else (self.prefix, "")
        fit(Patch(shown, patch), prefixes, lambda way: self._git(*way.command, stdin=way.text))

    def restore(
        self, matches: Callable[[str], bool], files: Sequence[File] = (), patch: Patch | None = None
    ) -> Restoration:
        """Make matching paths as they are without the arm. What setup added there stays.

        Then lay these files and this patch over them, in place of whatever is there or in the way.
        """
        base = self._without_arm(None)
        tree = {**self._without_arm(patch), **{f.path: self._objects.entry(f) for f in files}}
        laid = changed_paths(base, tree) | {file.path for file in files}
        wanted = {path: entry for path, entry in tree.items() if path in laid or matches(path)}
        present = self.scan()
        with _on_disk("restore"):
            wrong = {p: e for p, e in wanted.items() if p not in present or self._entry(p) != e}
            above = {folder for path in wrong for folder in folders_above(path)}
            covered = matcher(map(escape, wrong))
            added = set(filter(matches, present)) - self._left_by_setup.keys()
            unwanted = ((added | laid) - wanted.keys()) | above
            moved = [path for path in present if path in unwanted or covered(path)]
            aside = Path(tempfile.mkdtemp(dir=self._git_dir))
            for path in moved:
                (self.path / path).rename(disk.make_way(aside, path))
            contents = self._objects.read(entry.blob for entry in wrong.values())
            for path, (mode, blob) in wrong.items():
                disk.put(self.path, path, mode, contents[blob])

        def undo() -> None:
            with _on_disk("restore"):
                for path in self.scan().keys() & wrong:
                    (self.path / path).unlink()
                for path in moved:
                    (aside / path).rename(disk.make_way(self.path, path))

        return Restoration(tuple(wrong), aside, undo)

    def remove(self) -> None:
        disk.delete(self.path.parent, self._git_dir)

    def keep(self) -> Path:
        """Move the files to a folder that outlasts the run, and remove the rest."""
        with _on_disk("keep"):
            kept = Path(shutil.move(self.path, tempfile.mkdtemp(prefix="armeval-kept-")))
        self.remove()
        return kept

    def _git(self, *args: str, stdin: bytes = b"", config: Iterable[str] = ()) -> bytes:
        return git(self._git_dir, *args, stdin=stdin, work_tree=self.path, config=config)

    def _entry(self, path: str) -> Entry | None:
        file = self.path / path
        if file.lstat().st_size > MAX_CHANGED_BYTES:
            return None
        return Entry(disk.mode_of(file) or "", self._objects.name(disk.content_of(file)))

    def scan(self) -> dict[str, _Stamp]:
        """Every file and link. On the way, undo what would lock us out or make git hang."""
        files = {}
        with _on_disk("read"):
            self.path.chmod(0o755)
            for path, entry in disk.walk(self.path):
                facts = entry.stat(follow_symlinks=False)
                needed = stat.S_IRWXU if stat.S_ISDIR(facts.st_mode) else stat.S_IRUSR
                if facts.st_mode & needed != needed and not entry.is_symlink():
                    os.chmod(entry, facts.st_mode | needed)
                if entry.is_symlink() or stat.S_ISREG(facts.st_mode):
                    files[path] = _Stamp(facts.st_ino, facts.st_ctime_ns, facts.st_size)
                elif entry.name.startswith(".git") and not stat.S_ISDIR(facts.st_mode):
                    os.unlink(entry)
        return files

    def _stamps(self) -> tuple[dict[str, _Stamp], dict[str, _Stamp]]:
        """The stamps of all files, and of those whose next change is sure to alter theirs."""
        clock = self._git_dir / "clock"
        with _on_disk("read"):
            clock.touch()
            now = clock.stat().st_ctime_ns
        stamps = self.scan()
        return stamps, {path: stamp for path, stamp in stamps.items() if stamp.changed < now}

    def _snapshot(self, limit: float) -> str:
        """Not `git add`: it enters a repository that the agent made, and obeys its config."""
        files, settled = self._stamps()
        known = set(split(self._git("ls-tree", "-rz", "--name-only", self._marked)))
        new = files.keys() - known - self._left_by_setup.keys()
        paths = {*(known & files.keys()), *disk.unignored(self._git_dir, self.path, new)}
        changed = {path for path in paths if files[path] != self._indexed.get(path)}
        if sum(files[path].size for path in changed) > limit:
            raise TrialError(
                f"over {MAX_CHANGED_BYTES >> 20} MB of files changed in the workspace: "
                "name build output in the repository's .gitignore"
            )
        stale = set(split(self._git("ls-files", "-z"))) - (paths - changed)
        for option, names in (("--force-remove", stale), ("--add", changed)):
            if names:
                self._git("update-index", option, "-z", "--stdin", stdin=join(sorted(names)))
        self._indexed = {path: settled[path] for path in paths & settled.keys()}
        return line(self._git("write-tree"))

    def _compare(self, since: str | None, *options: str) -> bytes:
        trees, readable = (since or self._marked, self.state()), ["core.quotePath=false"]
        return self._git("diff-tree", "-r", *options, *trees, config=readable)


@contextlib.contextmanager
def _on_disk(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TrialError(f"cannot {verb} the workspace: {error}") from None


def _fill(workspace: Path, private_git: Path, commit: str, objects: Objects) -> None:
    """Make a repository of just what the commit reaches, and a git folder with the same.

    Copying a template is about three times as fast as unpacking it again.
    """
    template = objects.git_dir.with_name("templates") / commit
    cached = template.exists()
    if cached:
        disk.copy(template, workspace)
    else:
        _unpack(workspace, commit, objects)
        if disk.claim_room(template, CACHE_BYTES, workspace):
            disk.copy(workspace, template.with_suffix(".draft"))
            template.with_suffix(".draft").rename(template)
    create(private_git, objects.algorithm)
    shutil.copy(workspace / ".git/index", private_git)
    # No agent sees that folder or a template, so those two may share files.
    share = os.link if cached else shutil.copy
    for file in ((template if cached else workspace) / ".git/objects/pack").iterdir():
        share(file, private_git / "objects/pack" / file.name)


def _unpack(workspace: Path, commit: str, objects: Objects) -> None:
    git_dir = workspace / ".git"
    create(git_dir, objects.algorithm)
    options = ("-q", "--revs", "--window=0", "--compression=1", "--delta-base-offset")
    objects.query("pack-objects", *options, git_dir / "objects/pack/pack", stdin=commit.encode())
    (git_dir / "refs/heads/main").write_text(f"{commit}\n")
    in_parallel = ["checkout.workers=0"]
    git(git_dir, "read-tree", "--reset", "-u", commit, work_tree=workspace, config=in_parallel)
