"""A task's `setup`: run once with network, then copied to each trial that starts the same way."""

import mmap
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_armeval.errors import TrialError
from pytest_armeval.workspace.disk import REGULAR, delete, put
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
        put(folders.home, name, REGULAR, content)
    left = countdown(SETUP_SECONDS)
    job = Job(
        command=command, folders=folders, env=settings.env, network=True, readable=settings.readable
    )
    try:
        result = sandbox.execute(job, lambda: (poll(), left())[1])
    finally:
        copies = [folders.home / name for name in settings.files]
        delete(*(copy for copy in copies if _is_plain(copy.parent)))
        empty(folders.tmp)
    if not result.ok:
        output = result.output
        for secret in settings.secrets:
            output = output.replace(secret, "***")
        how = f"took over {SETUP_SECONDS} s" if result.timed_out else f"exited {result.exit_code}"
        raise TrialError(f"setup `{command}` {how}: {replace(result, stderr=output).gist}")
    for folder in (folders.workspace, folders.home):
        if leak := _holder(folder, settings.secrets):
            raise TrialError(
                f"setup `{command}` left a password or token of your package settings in "
                f"{leak.relative_to(folder.parent)}, where the agent could read it; have it "
                "delete that file"
            )


class Snapshot:
    """A copy of a workspace and its home as setup left them. No sandbox can reach it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def exists(self) -> bool:
        return self._folder.exists()

    def save(self, folders: Folders) -> None:
        draft = self._folder.with_suffix(".draft")
        delete(draft)
        draft.mkdir(parents=True)
        _copy(folders.workspace, draft / "workspace")
        _copy(folders.home, draft / "home")
        draft.rename(self._folder)

    def load_workspace(self, workspace: Path) -> None:
        empty(workspace)
        _copy(self._folder / "workspace", workspace)

    def load_home(self, home: Path) -> None:
        _copy(self._folder / "home", home)

    def load_environments(self, workspace: Path) -> None:
        """Put back each virtual environment and node_modules that setup made."""
        saved = self._folder / "workspace"
        for parent, children, _ in os.walk(saved):
            for name in list(children):
                source = Path(parent, name)
                if source.is_symlink() or not is_environment(source):
                    continue
                children.remove(name)
                target = workspace / source.relative_to(saved)
                if _is_plain(target.parent):
                    delete(target)
                    _copy(source, target)


def claim_room(cache: Path, folders: Folders) -> bool:
    """Count these folders against the cache's size, unless that would make it too large."""
    size = sum(info.st_size for top in (folders.workspace, folders.home) for _, info in _files(top))
    with open(cache / "sizes", "a+") as sizes:
        sizes.seek(0)
        if size + sum(map(int, sizes)) > min(CACHE_BYTES, shutil.disk_usage(cache).free):
            return False
        sizes.write(f"{size}\n")
    return True


def empty(*folders: Path) -> None:
    delete(*folders)
    for folder in folders:
        folder.mkdir()


def _is_plain(folder: Path) -> bool:
    """Whether it is a folder, reached through no link."""
    return os.path.realpath(folder) == str(folder) and folder.is_dir()


def _copy(source: Path, target: Path) -> None:
    # cp keeps times, which build tools go by, and shares blocks where the file system can.
    done = subprocess.run(["cp", "-a", f"{source}/.", target], capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").partition("\n")[0]
        raise TrialError(f"could not copy what setup left: {cause}")


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for parent, _, names in os.walk(folder):
        for name in names:
            info = os.lstat(path := Path(parent, name))
            if stat.S_ISREG(info.st_mode) and info.st_size:
                yield path, info


def _holder(folder: Path, secrets: Sequence[str]) -> Path | None:
    for path, _ in _files(folder) if secrets else ():
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            if any(content.find(secret.encode()) >= 0 for secret in secrets):
                return path
    return None
