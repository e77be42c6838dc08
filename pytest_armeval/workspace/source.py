"""Where workspaces come from: a checkout, a subfolder of one, a plain folder or a URL."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pytest_armeval.errors import UsageError
from pytest_armeval.workspace import disk
from pytest_armeval.workspace.commits import Commits
from pytest_armeval.workspace.git import GitError, clean_environment, split
from pytest_armeval.workspace.globs import escape, matcher
from pytest_armeval.workspace.guidance import FileSet
from pytest_armeval.workspace.local_files import is_local
from pytest_armeval.workspace.objects import Entry, Objects
from pytest_armeval.workspace.remote import Remote

if TYPE_CHECKING:
    from pytest_armeval.workspace.repository import Repository

MAX_FOLDER_BYTES = 1 << 30
_URL = re.compile(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)+:")


def hiding(globs: Iterable[str]) -> Callable[[str], bool]:
    """Stored runs, and the suites that test skills, are hidden wherever they are."""
    return matcher((*globs, "**/.armeval", "**/skills/*/evals", "**/evals/evals.json"))


class Source:
    """It is only ever read.

    `top` is the folder that a workspace mirrors, `prefix` its path in the repository, and
    `private` all that a sandbox must hide. Only a checkout with commits has a `repository`.
    """

    repository: "Repository | None" = None

    def __init__(
        self, top: Path | None, root: Path, private: Iterable[Path], objects: Objects, prefix: str
    ) -> None:
        self.top, self.prefix, self.objects, self._root = top, prefix, objects, root
        self.private = tuple(dict.fromkeys([*private, *objects.borrowed]))
        self.commits = Commits(objects, prefix, top)

    @classmethod
    def open(cls, repo: str | None, root: Path, scratch: Path) -> "Source":
        root, scratch = root.resolve(), scratch.resolve() / "git"
        if repo and _URL.match(repo):
            return _Url(repo, root, scratch)
        folder = (root / (repo or "")).resolve()
        if not folder.is_dir():
            raise UsageError(f"the repository {repo} is no folder or URL: check --armeval-repo")
        try:
            found = _repository_around(folder)
            if not found:
                return _Folder(folder, root, scratch, ())
            if not found.top:
                return _Url(found.git_dir.as_uri(), root, scratch)
            top = folder if repo else found.top
            prefix = "".join(f"{part}/" for part in top.relative_to(found.top).parts)
            if found.find(f"HEAD:{prefix}"):
                return _Checkout(top, root, scratch, found, prefix)
            return _Folder(top, root, scratch, (found.git_dir,))
        except (GitError, OSError) as error:
            raise UsageError(f"cannot read {folder}: {error}; check --armeval-repo") from None

    def resolve(self, rev: str) -> str:
        """The full id of the commit."""
        raise NotImplementedError

    def merge_base(self, rev: str) -> str:
        if not self.repository:
            raise UsageError("--armeval-against needs a git checkout: give one as --armeval-repo")
        return self.repository.merge_base(rev)

    def at(self, commit: str, hidden: Iterable[str]) -> FileSet:
        hides = hiding(hidden)
        return self.commits.view(self.commits.tree(commit, hides), hides, f"commit {commit[:12]}")

    def on_disk(self, hidden: Iterable[str]) -> FileSet:
        """The files as they are now, committed or not, less those that git ignores."""
        return self.at(self.resolve("HEAD"), hidden)

    def dirty_guidance(self, globs: Sequence[str], hidden: Sequence[str] = ()) -> tuple[str, ...]:
        """The guidance files that differ on disk from HEAD."""
        try:
            views = self.on_disk(hidden), self.at(self.resolve("HEAD"), hidden)
        except UsageError:
            # What cannot be read is refused when a workspace needs it, and may yet be hidden.
            return ()
        after, before = (set(view.guidance(globs, lambda _: False)) for view in views)
        return tuple(sorted({file.path for file in before ^ after}))

    def paths(self, commit: str | None = None) -> set[str]:
        """Those of a commit or else of HEAD, hidden or not; none if it lacks the folder."""
        top = f"{commit or self.resolve('HEAD')}:{self.prefix}"
        return set(split(self.objects.query("ls-tree", "-rz", "--name-only", top, ok=(0, 128))))

    def local_files(self) -> dict[Path, list[str]]:
        """The files on disk that git does not ignore, here and in the root's own checkout."""
        found = {self.top: list(self.on_disk(()).modes)} if self.top else {}
        around = _repository_around(self._root)
        if around and around.top and not (self.top and self.top.is_relative_to(around.top)):
            found[around.top] = [path for _, path in around.files()]
        return found

    def hide(self, paths: Iterable[Path]) -> tuple[str, ...]:
        """Globs for these files and folders.

        The source may be another copy of this project, with the same tasks. So what is outside
        it is hidden too, by its path from the root and from the root's own checkout.
        """
        around = _repository_around(self._root)
        ours = (self._root, (around and around.top) or self._root)
        globs = set()
        for given in paths:
            for path in {given.parent.resolve() / given.name, given.resolve()}:
                tops = (self.top,) if self.top and path.is_relative_to(self.top) else ours
                globs |= {str(path.relative_to(top)) for top in tops if path.is_relative_to(top)}
        return tuple(sorted(escape(glob) for glob in globs - {"."}))


class _Url(Source):
    def __init__(self, url: str, root: Path, scratch: Path) -> None:
        self._remote = Remote(url)
        objects = Objects(scratch, [self._remote.git_dir], "sha1")
        super().__init__(None, root, self._remote.private, objects, "")

    def resolve(self, rev: str) -> str:
        return self._remote.resolve(rev)

    def on_disk(self, hidden: Iterable[str]) -> FileSet:
        raise UsageError(
            f"guidance:worktree needs files on disk, and {self._remote.shown} is a URL: "
            "use guidance:rev:<rev>, or give a checkout as --armeval-repo"
        )


class _Folder(Source):
    """A folder with no commits, as it was when the run first looked."""

    def __init__(self, top: Path, root: Path, scratch: Path, private: Sequence[Path]) -> None:
        super().__init__(top, root, (top, *private), Objects(scratch, (), "sha1"), "")
        record = scratch / "snapshot"
        with FileLock(scratch / "snapshot.lock"):
            if not record.exists():
                record.write_text(self.objects.commit(self._read(top, scratch), "Snapshot")[0])
            self._snapshot = record.read_text()

    def _read(self, top: Path, scratch: Path) -> dict[str, Entry]:
        is_ours = matcher([escape(os.path.relpath(scratch, top))])
        modes = _files_in(top, self.objects)
        paths = [path for path in modes if not (is_local(path) or is_ours(path))]
        if sum((top / path).lstat().st_size for path in paths) > MAX_FOLDER_BYTES:
            raise UsageError(
                f"{top} has no commits and holds over {MAX_FOLDER_BYTES >> 30} GB: "
                "name what is large in a .gitignore, or give the project as --armeval-repo"
            )
        return {p: Entry(modes[p], self.objects.write(disk.content_of(top / p))) for p in paths}

    def resolve(self, rev: str) -> str:
        if rev in ("HEAD", self._snapshot):
            return self._snapshot
        raise UsageError(
            f"{self.top} has no commits, so its only revision is HEAD, not {rev!r}: "
            "commit its files to git, or start a new run if they have changed"
        )


class _Checkout(Source):
    top: Path
    repository: "Repository"

    def __init__(
        self, top: Path, root: Path, scratch: Path, repository: "Repository", prefix: str
    ) -> None:
        self.repository, common = repository, repository.common_dir
        algorithm = repository.git.rev_parse(show_object_format=True)
        objects = Objects(scratch, [common, *_submodule_dirs(common)], algorithm)
        private = (repository.top or top, *repository.relatives())
        super().__init__(top, root, private, objects, prefix)

    def resolve(self, rev: str) -> str:
        return self.repository.resolve(rev)

    def on_disk(self, hidden: Iterable[str]) -> FileSet:
        hides = hiding(hidden)
        modes, sparse = {}, set()
        for status, path in self.repository.files(self.prefix):
            if hides(path) or (status == "?" and is_local(path)):
                continue
            if mode := disk.mode_of(self.top / path):
                modes[path] = mode
            elif status == "S":
                # Left out of a sparse checkout, which is not the same as deleted.
                sparse.add(path)
            elif status != "?" and (self.top / path / ".git").exists():
                inner = _files_in(self.top / path, self.objects)
                modes |= {f"{path}/{name}": mode for name, mode in inner.items()}
        committed = self.commits.tree(self.resolve("HEAD"), hides) if sparse else {}
        modes |= {path: committed[path].mode for path in sparse}

        def read(paths: Sequence[str]) -> list[bytes]:
            blobs = self.objects.read(committed[path].blob for path in paths if path in sparse)
            try:
                return [
                    blobs[committed[p].blob] if p in sparse else self._as_committed(p)
                    for p in paths
                ]
            except OSError as error:
                raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None

        def size(path: str) -> int:
            return 0 if path in sparse else (self.top / path).lstat().st_size

        visible = {path: mode for path, mode in modes.items() if not hides(path)}
        return FileSet(visible, read, size, hides, str(self.top))

    def _as_committed(self, path: str) -> bytes:
        """The file on disk, without the CRLF that a checkout may give to what git stores as LF."""
        content = disk.content_of(self.top / path)
        if b"\r\n" in content:
            ends = self.repository.git.ls_files("--eol", "--", f":(literal){self.prefix}{path}")
            if ends.split()[:2] == ["i/lf", "w/crlf"]:
                return content.replace(b"\r\n", b"\n")
        return content


def _repository_around(folder: Path) -> "Repository | None":
    # GitPython runs git as it is imported, and has a page to say if there is none.
    clean_environment()
    from pytest_armeval.workspace.repository import Repository

    return Repository.around(folder)


def _files_in(top: Path, objects: Objects) -> dict[str, str]:
    """The mode of each file that git does not ignore."""
    modes = {path: mode for path, _ in disk.walk(top) if (mode := disk.mode_of(top / path))}
    return {path: modes[path] for path in disk.unignored(objects.git_dir, top, modes)}


def _submodule_dirs(git_dir: Path) -> list[Path]:
    """These outlast a submodule's removal, so old bases find theirs."""
    found = []
    for folder, folders, files in os.walk(git_dir / "modules"):
        if "HEAD" in files and "objects" in folders:
            found.append(Path(folder))
            folders[:] = {"modules"} & set(folders)
    return found
