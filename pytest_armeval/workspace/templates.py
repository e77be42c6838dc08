"""Fresh repositories. Copying one is about three times as fast as unpacking it again."""

import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from pytest_armeval.workspace import disk
from pytest_armeval.workspace.git import create, git
from pytest_armeval.workspace.objects import Objects

# Nothing is evicted: trials go round all the tasks in turn, so the oldest is always needed next.
CACHE_BYTES = 1 << 30
_BLOCK = 4096


def fill(workspace: Path, twin: Path, commit: str, objects: Objects) -> None:
    """Make a repository of just what the commit reaches, and a git folder with the same."""
    template = objects.git_dir.with_name("templates") / commit
    cached = template.exists()
    if cached:
        _copy(template, workspace)
    else:
        _unpack(workspace, commit, objects)
        _offer(workspace, template)
    create(twin, objects.algorithm)
    shutil.copy(workspace / ".git/index", twin)
    # No agent sees the twin or a template, so those two may share files.
    share = os.link if cached else shutil.copy
    for file in ((template if cached else workspace) / ".git/objects/pack").iterdir():
        share(file, twin / "objects/pack" / file.name)


def _unpack(workspace: Path, commit: str, objects: Objects) -> None:
    git_dir = workspace / ".git"
    create(git_dir, objects.algorithm)
    options = ("-q", "--revs", "--window=0", "--compression=1", "--delta-base-offset")
    objects.query("pack-objects", *options, git_dir / "objects/pack/pack", stdin=commit.encode())
    (git_dir / "refs/heads/main").write_text(f"{commit}\n")
    in_parallel = ["checkout.workers=0"]
    git(git_dir, "read-tree", "--reset", "-u", commit, work_tree=workspace, config=in_parallel)


def _offer(workspace: Path, template: Path) -> None:
    """Keep a copy, if there is room and no other process is making one."""
    size = sum(
        entry.stat(follow_symlinks=False).st_size + _BLOCK for _, entry in disk.walk(workspace)
    )
    size += sum(map(os.path.getsize, (workspace / ".git/objects/pack").iterdir()))
    cache, claim = template.parent, template.with_suffix(".size")
    cache.mkdir(exist_ok=True)
    with FileLock(cache / "lock"):
        used = sum(int(other.read_text()) for other in cache.glob("*.size"))
        if claim.exists() or used + size > min(CACHE_BYTES, shutil.disk_usage(cache).free // 2):
            return
        claim.write_text(str(size))
    _copy(workspace, template.with_suffix(".draft"))
    template.with_suffix(".draft").rename(template)


def _copy(source: Path, target: Path) -> None:
    done = subprocess.run(["cp", "-a", source, target], capture_output=True)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").partition("\n")[0])
