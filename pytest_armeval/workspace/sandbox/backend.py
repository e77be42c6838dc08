"""What the back ends share: a job, and how it becomes a result."""

import errno
import os
import re
import shlex
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.workspace.sandbox import forwarder
from pytest_armeval.workspace.sandbox.process import OUTPUT_LIMIT, Launch, Result, run_process

GATEWAY_PORT = 47613
GATEWAY_SOCKET = "/sandbox/gateway"
_UNPASSABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
_STARTED = "armeval-started"
# The marker tells a sandbox that broke from a command that failed. The shell stays as process 1,
# which would otherwise be the command, deaf to signals and leaving its orphans unreaped.
_ENTRY = f'printf {_STARTED} >&2; exec 9>&2 2>/dev/null; (exec "$@" 2>&9 9>&-); exit $?'


@dataclass(frozen=True)
class Folders:
    """The three places that a command can write to."""

    workspace: Path
    home: Path
    tmp: Path


@dataclass(frozen=True, kw_only=True)
class Job:
    """One command. `folders` are on the host; `gateway` is a unix socket there.

    The folders of `path` go before the sandbox's own on PATH. `wrapper` is a program that is given
    the command to run.
    """

    command: str | Sequence[str]
    folders: Folders
    stdin: bytes = b""
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    gateway: str | None = None
    readable: Sequence[Path] = ()
    path: Sequence[str] = ()
    limit: int = OUTPUT_LIMIT
    wrapper: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Sandbox(ABC):
    """The chosen back end. `problem` is why `auto` found none that works, and the fix.

    Every command gets the `variables`. `python_path` are the workspace's folders that Python
    would otherwise import from an installed copy of the project.
    """

    name: ClassVar[str]
    confines: ClassVar[bool] = True
    network: bool = False
    problem: str | None = None
    shell: str = shutil.which("bash", path=os.defpath) or "sh"
    variables: Mapping[str, str] = field(default_factory=dict)
    python_path: tuple[str, ...] = ()

    @abstractmethod
    def launch(self, job: Job, argv: list[str], env: dict[str, str]) -> Launch:
        """How to start `argv` with `env` for this job."""

    def forwarder(self) -> list[str]:
        """What to put before a command to bring the gateway to its loopback. UsageError."""
        return []

    def check_gateway(self) -> None:
        """Raises UsageError if a command could not reach the gateway."""
        return

    def require(self, what: str) -> None:
        if self.problem:
            raise UsageError(f"{what} needs a sandbox, but {self.problem}")

    def inside(self, folders: Folders) -> Folders:
        """These folders as commands see them: the same in every trial, so a setup can be copied."""
        return Folders(Path("/sandbox/workspace"), Path("/sandbox/home"), Path("/tmp"))

    def execute(self, job: Job, remaining: Callable[[], float]) -> Result:
        """Raises TrialError if the sandbox itself fails."""
        inside = self.inside(job.folders)
        python_path = os.pathsep.join(str(inside.workspace / each) for each in self.python_path)
        env = {
            **self.variables,
            **({"PYTHONPATH": python_path} if python_path else {}),
            "HOME": str(inside.home),
            "TMPDIR": str(inside.tmp),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "PYTHONDONTWRITEBYTECODE": "1",
            **job.env,
        }
        command = [self.shell, "-c", job.command] if isinstance(job.command, str) else job.command
        path = shlex.quote("".join(f"{folder}:" for folder in job.path))
        argv = ["/bin/sh", "-c", f'export PATH={path}"$PATH"; {_ENTRY}', "sh", *job.wrapper]
        argv += map(str, command)
        if any(map(_UNPASSABLE.search, argv)):
            return Result(126, "", "the command holds a NUL or half a surrogate pair")
        if job.gateway:
            argv = [*self.forwarder(), GATEWAY_SOCKET, str(GATEWAY_PORT), *argv]
        try:
            result = run_process(self.launch(job, argv, env), remaining, job.stdin, job.limit)
        except OSError as error:
            if error.errno == errno.E2BIG:
                return Result(126, "", "the command is too long")
            raise TrialError(f"the sandbox ({self.name}) did not start: {error}") from error
        _, started, stderr = result.stderr.partition(_STARTED)
        if not started and not result.timed_out:
            raise TrialError(f"the sandbox ({self.name}) did not start: {result.gist}")
        return replace(result, stderr=stderr) if started else result

    def run(self, command: str | Sequence[str], **options: Any) -> Result:
        """Run a short command, such as `--version`, in an empty workspace. Options are a job's."""
        with tempfile.TemporaryDirectory() as own:
            folders = Folders(Path(own, "workspace"), Path(own, "home"), Path(own, "tmp"))
            for folder in vars(folders).values():
                folder.mkdir()
            job = Job(command=command, folders=folders, **options)
            return self.execute(job, countdown(120))

    def which(self, program: str) -> str | None:
        """Where commands find this program."""
        found = self.run(["sh", "-c", 'command -v -- "$0"', program])
        return found.stdout.strip() if found.ok else None


def python_forwarder(python: str) -> list[str]:
    return [python, "-I", "-S", "-c", Path(forwarder.__file__).read_text()]


def countdown(seconds: float) -> Callable[[], float]:
    deadline = time.monotonic() + seconds
    return lambda: deadline - time.monotonic()


def claim_tmp(tmp: Path, mount_points: Sequence[Path]) -> list[Path]:
    """The entries of /tmp above these mount points, which each need a file system of their own.

    /tmp lasts for the trial, so an earlier command may have left a link where a mount is to go.
    """
    names = {point.parts[2] for point in mount_points if point.parts[1:-1][:1] == ("tmp",)}
    for entry in (tmp / name for name in names):
        if entry.is_symlink() or not entry.is_dir():
            entry.unlink(missing_ok=True)
    return sorted({Path("/tmp", name) for name in names}.difference(mount_points))
