"""A task's `setup`: run once with network, then copied to each trial that starts the same way."""

import functools
import mmap
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_armeval.errors import TrialError
from pytest_armeval.records import File, digest
from pytest_armeval.text import redact
from pytest_armeval.workspace import disk
from pytest_armeval.workspace.network import setup_settings
from pytest_armeval.workspace.sandbox import Folders, Job, Sandbox
from pytest_armeval.workspace.sandbox.backend import countdown
from pytest_armeval.workspace.sandbox.toolchain import is_environment

SETUP_SECONDS = 1800
CACHE_BYTES = 10 << 30


def run_setup(command: str, folders: Folders, sandbox: Sandbox, poll: Callable[[], object]) -> None:
    """Raises TrialError if it fails, or leaves a secret where the agent could read it."""
    settings = setup_settings()
    for name, content in settings.files.items():
        disk.put(folders.home, name, disk.REGULAR, content)
    left = countdown(SETUP_SECONDS)
    job = Job(
        command=command, folders=folders, env=settings.env, network=True, readable=settings.readable
    )
    try:
        result = sandbox.execute(job, lambda: (poll(), left())[1])
    finally:
        copies = [folders.home / name for name in settings.files]
        disk.delete(folders.tmp, *(copy for copy in copies if _is_plain(copy.parent)))
        folders.tmp.mkdir()
    if not result.ok:
        output = re.sub(r"(?<=://)[^/\s]+@", "***@", result.output)
        output = redact(output, dict.fromkeys(settings.secrets, "***"))
        how = f"took over {SETUP_SECONDS} s" if result.timed_out else f"exited {result.exit_code}"
        raise TrialError(f"setup `{command}` {how}: {replace(result, stderr=output).gist}")
    for folder in (folders.workspace, folders.home):
        if leak := _holder(folder, settings.secrets):
            raise TrialError(
                f"setup `{command}` left a password or token of your package settings in "
                f"{leak.relative_to(folder.parent)}, where the agent could read it; have it "
                "delete that file"
            )


@dataclass
class Snapshot:
    """A copy of a workspace and its home as setup left them. No sandbox can reach it."""

    folder: Path

    @classmethod
    def cached(cls, scratch: Path, *key: str) -> "Snapshot":
        """The one that all processes share under this key. It may not exist yet."""
        return cls(scratch / "setups" / digest(*key))

    def lock(self, poll: Callable[[], object]) -> AbstractContextManager[object]:
        """`poll` may raise to end the wait."""
        lock = FileLock(self.folder.with_suffix(".lock"))
        while True:
            poll()
            with suppress(Timeout):
                return lock.acquire(timeout=0.25)

    def has_room(self, folders: Folders) -> bool:
        return disk.claim_room(self.folder, CACHE_BYTES, folders.workspace, folders.home)

    def save(self, folders: Folders) -> None:
        draft = self.folder.with_suffix(".draft")
        disk.delete(draft)
        draft.mkdir(parents=True)
        disk.copy(folders.workspace, draft / "workspace")
        disk.copy(folders.home, draft / "home")
        draft.rename(self.folder)

    def load(self, name: str | Path, target: Path) -> None:
        """Replace `target` with a folder of the copy: "home", "workspace", or one within."""
        disk.delete(target)
        disk.copy(self.folder / name, target)

    @functools.cached_property
    def listing(self) -> tuple[list[str], list[str]]:
        """The workspace's virtual environments and node_modules, and its other files."""
        top = self.folder / "workspace"
        environments, files = [], []
        for parent, children, names in os.walk(top):
            here = Path(parent).relative_to(top)
            if here.name == ".git":
                children.clear()
            elif here.name and is_environment(top / here):
                children.clear()
                environments.append(here.as_posix())
            else:
                files += [(here / name).as_posix() for name in names]
        return environments, files

    def files(self, matches: Callable[[str], bool]) -> Iterator[File]:
        for name in filter(matches, self.listing[1]):
            path = self.folder / "workspace" / name
            if (mode := disk.mode_of(path)) in (disk.REGULAR, disk.EXECUTABLE):
                yield File(name, path.read_bytes(), mode == disk.EXECUTABLE)


def swap(place: Path, spare: Path) -> None:
    """Exchange what is at two paths, if anything, but never through a link."""
    if not _is_plain(place.parent):
        return
    held = spare.with_suffix(".held")
    for source, target in ((place, held), (spare, place), (held, spare)):
        if _is_plain(source):
            source.chmod(0o755)
        if os.path.lexists(source):
            source.rename(target)


def _is_plain(folder: Path) -> bool:
    """Whether it is a folder, reached through no link."""
    return os.path.realpath(folder) == str(folder) and folder.is_dir()


def _holder(folder: Path, secrets: Sequence[str]) -> Path | None:
    for path in filter(os.path.getsize, disk.regular_files(folder) if secrets else ()):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            if any(content.find(secret.encode()) >= 0 for secret in secrets):
                return path
    return None
