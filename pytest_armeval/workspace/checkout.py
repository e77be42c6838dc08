"""One trial's files, and what became of them.

The agent owns the workspace's .git, so nothing here reads it. Changes are worked out in a second
git folder, which the agent never sees.
"""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pytest_armeval.errors import TrialError
from pytest_armeval.records import File, Patch
from pytest_armeval.workspace import disk
from pytest_armeval.workspace.git import create, git, join, line, split
from pytest_armeval.workspace.objects import Entry, Objects, Tree
from pytest_armeval.workspace.patches import fit

MAX_CHANGED_BYTES = 256 << 20


class Checkout:
    """`prefix` is the source's, for `touched`. `without_arm` gives the tree to restore from."""

    def __init__(
        self,
        objects: Objects,
        commit: str,
        scratch: Path,
        prefix: str,
        without_arm: Callable[[], Tree],
    ) -> None:
        self.prefix = prefix
        self._objects, self._without_arm = objects, without_arm
        self._commit = self._marked = commit
        self._left_by_setup: set[str] = set()
        with _on_disk("create"):
            self.path = Path(tempfile.mkdtemp(dir=scratch)) / "workspace"
            self._git_dir = Path(tempfile.mkdtemp(dir=objects.git_dir.parent))
            try:
                self._fill()
            except BaseException:
                self.remove()
                raise

    def _fill(self) -> None:
        theirs = self.path / ".git"
        for git_dir in (self._git_dir, theirs):
            create(git_dir, self._objects.algorithm)
        self._objects.pack(self._commit, self._git_dir / "objects/pack")
        self._git("read-tree", "--reset", "-u", self._commit, config=["checkout.workers=0"])
        for file in (self._git_dir / "index", *(self._git_dir / "objects/pack").iterdir()):
            shutil.copy2(file, theirs / file.relative_to(self._git_dir))
        (theirs / "refs/heads/main").write_text(f"{self._commit}\n")
        self._since = (theirs / "refs/heads/main").stat().st_ctime_ns

    def mark(self) -> None:
        """What is there now is not the agent's change."""
        files = self._scan()
        self._marked = self._snapshot(files)
        self._since = max((facts.st_ctime_ns for facts in files.values()), default=self._since)
        committed = split(self._git("ls-tree", "-rz", "--name-only", self._commit))
        self._left_by_setup = files.keys() - committed

    def diff(self) -> str:
        """The changes since the mark, less new files that git ignores."""
        return self._compare("-p", "-M").decode(errors="replace")

    def changed_files(self) -> list[str]:
        return split(self._compare("--name-only", "-z"))

    def changes(self) -> bytes:
        """A patch that `apply` turns into the same changes."""
        return self._compare("-p", "--binary")

    def apply(self, patch: bytes, shown: str = "of the solution") -> None:
        """Misfit if it does not apply. Git writes neither outside nor through a link."""
        if not patch:
            return
        self._scan()
        prefixes = ("", self.prefix) if (self.path / self.prefix).is_dir() else (self.prefix, "")
        fit(Patch(shown, patch), prefixes, lambda way: self._git(*way.command, stdin=way.text))

    def restore(self, matches: Callable[[str], bool]) -> None:
        """Make matching paths as they are without the arm. What setup added stays."""
        wanted = {path: entry for path, entry in self._without_arm().items() if matches(path)}
        with _on_disk("restore"):
            for path in filter(matches, self._scan()):
                if path not in wanted:
                    if path not in self._left_by_setup:
                        (self.path / path).unlink()
                elif self._entry(path) == wanted[path]:
                    del wanted[path]
            contents = self._objects.read(entry.blob for entry in wanted.values())
            for path, (mode, blob) in wanted.items():
                disk.put(self.path, path, mode, contents[blob])

    def overlay(self, files: Iterable[File]) -> None:
        """Write files in place of whatever is there or in the way, never through a link."""
        self._scan()
        with _on_disk("write to"):
            for file in files:
                mode = disk.EXECUTABLE if file.executable else disk.REGULAR
                disk.put(self.path, file.path, mode, file.content)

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

    def _scan(self) -> dict[str, os.stat_result]:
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
                    files[path] = facts
                elif entry.name.startswith(".git") and not stat.S_ISDIR(facts.st_mode):
                    os.unlink(entry)
        return files

    def _snapshot(self, files: dict[str, os.stat_result], limit: float = float("inf")) -> str:
        """Not `git add`: it enters a repository that the agent made, and obeys its config."""
        known = set(split(self._git("ls-tree", "-rz", "--name-only", self._marked)))
        new = files.keys() - known - self._left_by_setup
        paths = {*(known & files.keys()), *disk.unignored(self._git_dir, self.path, new)}
        if sum(files[p].st_size for p in paths if files[p].st_ctime_ns > self._since) > limit:
            raise TrialError(
                f"over {MAX_CHANGED_BYTES >> 20} MB of files changed in the workspace: "
                "name build output in the repository's .gitignore"
            )
        if gone := set(split(self._git("ls-files", "-z"))) - paths:
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=join(gone))
        self._git("update-index", "--add", "-z", "--stdin", stdin=join(sorted(paths)))
        return line(self._git("write-tree"))

    def _compare(self, *options: str) -> bytes:
        now = self._snapshot(self._scan(), MAX_CHANGED_BYTES)
        readable = ["core.quotePath=false"]
        return self._git("diff-tree", "-r", *options, self._marked, now, config=readable)


@contextlib.contextmanager
def _on_disk(verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TrialError(f"cannot {verb} the workspace: {error}") from None
