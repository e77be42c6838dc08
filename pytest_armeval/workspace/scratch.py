"""Temporary folders for workspaces, which do not outlast even a killed process for long."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest_armeval.workspace.disk import delete

# Its run holds a lock on this file, which the system lifts when the process dies.
_OWNER = "owner.lock"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A new one. Those that killed runs have left are removed."""
    folder = Path(tempfile.mkdtemp(prefix="armeval-", dir=parent)).resolve()
    try:
        for owner in folder.parent.glob(f"armeval-*/{_OWNER}"):
            _remove_if_dead(owner)
        with (folder / "starting").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (folder / "starting").rename(folder / _OWNER)
            yield folder
    finally:
        delete(folder)


def _remove_if_dead(owner: Path) -> None:
    with suppress(OSError):
        if owner.parent.lstat().st_uid == os.getuid():
            with owner.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                delete(owner.parent)
