"""A trial's workspace: a checkout, a scratch home, and the sandbox that its commands run in."""

import errno
import functools
import math
import os
import shlex
import shutil
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any

from pytest_armeval.errors import LimitReached, TrialError
from pytest_armeval.records import File, Patch
from pytest_armeval.workspace.checkout import Checkout
from pytest_armeval.workspace.disk import copy, delete, make_way, walk
from pytest_armeval.workspace.failures import NO_NETWORK
from pytest_armeval.workspace.git_shim import write_git_shim
from pytest_armeval.workspace.network import public_settings
from pytest_armeval.workspace.patches import touched
from pytest_armeval.workspace.sandbox import Folders, Job, Result, Sandbox, forwarder
from pytest_armeval.workspace.sandbox.backend import GATEWAY_PORT, countdown
from pytest_armeval.workspace.setups import Snapshot, run_setup, swap

LEAST_FREE_BYTES = 1 << 20
READ_LIMIT = 32 << 20


class Workspace:
    """`remaining` gives the trial's seconds left. What it raises ends a running command.

    `needed_network` lists the commands that failed for lack of one.
    """

    def __init__(
        self, checkout: Checkout, sandbox: Sandbox, remaining: Callable[[], float]
    ) -> None:
        self.checkout, self.sandbox, self._remaining = checkout, sandbox, remaining
        self.path = checkout.path.resolve()
        self._own = self.path.parent / "sandbox"
        self.home, self.tmp = self._own / "home", self._own / "tmp"
        self.home.mkdir(parents=True)
        self.tmp.mkdir()
        self.folders = Folders(self.path, self.home, self.tmp)
        seen = sandbox.inside(self.folders)
        self.inside, self.inside_home = str(seen.workspace), str(seen.home)
        self.needed_network: list[str] = []
        self._tools: list[str] = []
        self._git_shim: tuple[Path, ...] = ()
        self._snapshot: Snapshot | None = None
        self._committed: set[str] = set()
        self._clean_copies: dict[Path, Path] = {}
        self._listener: socket.socket | None = None
        self._gateway: str | None = None

    def set_up(self, command: str, key: str, scratch: Path) -> None:
        """Run `command` with network, or copy what it left in a workspace with the same key."""
        snapshot = Snapshot.cached(scratch, command, key)
        with snapshot.lock(self._remaining):
            if not snapshot.folder.exists():
                self._committed = {path for path, _ in walk(self.path)}
                run_setup(command, self.folders, self.sandbox, self._remaining)
                # Unconfined, each trial has another path, and environments hold theirs.
                if not (self.sandbox.confines and snapshot.has_room(self.folders)):
                    snapshot = Snapshot(self._own / "setup")
                snapshot.save(self.folders)
                self._after_setup(snapshot)
                return
        self.load_setup(snapshot)

    def load_setup(self, snapshot: Snapshot, keep: Sequence[str] = ()) -> None:
        """Take what setup left elsewhere. With paths to `keep`, the history stays too."""
        self._committed = {path for path, _ in walk(self.path)}
        own = self.path.rename(self._own / "checkout")
        snapshot.load("workspace", self.path)
        snapshot.load("home", self.home)
        for name in self._committed.intersection(keep):
            (own / name).rename(make_way(self.path, name))
        for name in ("objects", "refs", "index") if keep else ():
            (own / ".git" / name).rename(make_way(self.path / ".git", name))
        delete(own)
        self._after_setup(snapshot)

    def _after_setup(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._tools = [f for f in (".venv/bin", "node_modules/.bin") if (self.path / f).is_dir()]
        self.checkout.mark()

    def run(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes | str = b"",
        env: Mapping[str, str] = MappingProxyType({}),
        timeout: float | None = None,
        gateway: str | None = None,
        readable: Sequence[Path] = (),
        **options: Any,
    ) -> Result:
        """Run a line of shell, or a program with its arguments, in the sandbox.

        Past `timeout` the result is `timed_out`; past the trial's time, LimitReached is raised.
        `gateway` is a unix socket, which the command reaches at `gateway_url`.
        Other options are a job's.
        """
        own = countdown(math.inf if timeout is None else timeout)

        def remaining() -> float:
            if (left := self._remaining()) <= 0:
                raise LimitReached("the trial ran out of time")
            return min(left, own())

        remaining()
        if self.sandbox.network:
            settings = public_settings()
            env, readable = {**settings.env, **env}, [*settings.readable, *readable]
        else:
            # uv would check its lock against an index that is out of reach, and so fail.
            synced = {"UV_NO_SYNC": "1"} if ".venv/bin" in self._tools else {}
            env = {"UV_OFFLINE": "1", **synced, **env}
        # An agent that locks itself out has failed its task, not broken the sandbox.
        for folder in (self.path, self.home, self.tmp):
            folder.chmod(0o755)
        job = Job(
            command=command,
            folders=self.folders,
            stdin=stdin.encode(errors="replace") if isinstance(stdin, str) else stdin,
            env=env,
            network=self.sandbox.network,
            gateway=None if self.sandbox.network else gateway,
            readable=[Path(os.path.abspath(path)) for path in (*readable, *self._git_shim)],
            path=[*map(str, self._git_shim[:1]), *(f"{self.inside}/{f}" for f in self._tools)],
            **options,
        )
        self._gateway = gateway
        try:
            result = self.sandbox.execute(job, remaining)
        finally:
            self._gateway = None
        if not result.ok and shutil.disk_usage(self.path).free < LEAST_FREE_BYTES:
            raise TrialError("the workspace's disk is full: make room, or set TMPDIR to another")
        if not (result.ok or job.network or gateway) and NO_NETWORK.search(result.output):
            line = command if isinstance(command, str) else shlex.join(map(str, command))
            self.needed_network.append(line)
        return result

    @functools.cached_property
    def gateway_url(self) -> str:
        if not self.sandbox.network:
            return f"http://127.0.0.1:{GATEWAY_PORT}"
        # All trials share the host's loopback, so each takes a free port there.
        self._listener = socket.create_server(("127.0.0.1", 0))
        arguments = (self._listener, lambda: self._gateway or os.devnull)
        threading.Thread(target=forwarder.serve, args=arguments, daemon=True).start()
        return f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def read(self, path: str | Path, *, home: bool = False) -> str:
        """A file of the workspace, or of the scratch home. Raises OSError."""
        file = self._confine(path, home)
        if file.stat().st_size > READ_LIMIT:
            raise OSError(errno.EFBIG, f"larger than {READ_LIMIT >> 20} MB", str(path))
        return file.read_bytes().decode(errors="surrogateescape")

    def write(self, path: str | Path, content: str | bytes, *, home: bool = False) -> None:
        """Bytes that `read` could not decode are written back as they were. Raises OSError."""
        file = self._confine(path, home)
        try:
            data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        except UnicodeEncodeError:
            raise OSError(errno.EILSEQ, "the content is not valid text", str(path)) from None
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)

    def install(self, files: Iterable[File], *, home: bool = True) -> None:
        """In the scratch home, files are no part of the agent's diff."""
        for file in files:
            try:
                self.write(file.path, file.content, home=home)
                self._confine(file.path, home).chmod(0o755 if file.executable else 0o644)
            except OSError as error:
                raise TrialError(
                    f"cannot write {'~/' * home}{file.path} in the sandbox: {error}"
                ) from None

    def _confine(self, path: str | Path, home: bool) -> Path:
        top, inside = (self.home, self.inside_home) if home else (self.path, self.inside)
        if "\0" in str(path):
            raise OSError(errno.EINVAL, "not a valid path", str(path))
        given = Path(path).relative_to(inside) if Path(path).is_relative_to(inside) else path
        file = Path(os.path.realpath(top / given))
        # realpath gives up at a loop of links, and leaves the rest of the path unresolved.
        if not file.is_relative_to(top) or any(map(os.path.islink, [file, *file.parents])):
            raise PermissionError(errno.EACCES, "outside the workspace", str(path))
        if file.exists() and not file.is_file():
            raise OSError(errno.EINVAL, "not a regular file", str(path))
        return file

    def diff(self) -> str:
        """What has changed since setup, as a unified diff."""
        return self.checkout.diff()

    def changed_files(self) -> list[str]:
        return self.checkout.changed_files()

    def restore(
        self, matches: Callable[[str], bool], files: Sequence[File] = (), patch: Patch | None = None
    ) -> Callable[[], None]:
        """Put these paths back as they began, and lay files and a patch on top. Gives the undo.

        The home, /tmp and setup's environments change places with copies that the agent never had.
        Until the undo, `git status` and `git diff` still show the agent's work.
        """
        self._clean_copies = self._clean_copies or self._make_clean_copies()
        self.checkout.scan()
        self._swap()
        if self._snapshot:
            others = self._committed.union(touched(patch, self.checkout.prefix) if patch else ())
            files = [*self._snapshot.files(lambda p: matches(p) and p not in others), *files]
        restoration = self.checkout.restore(matches, files, patch)
        if restoration.written or any(restoration.aside.iterdir()):
            write_git_shim(self._own / "bin", restoration, self.inside)
            self._git_shim = (self._own / "bin", restoration.aside)

        def undo() -> None:
            self._git_shim = ()
            restoration.undo()
            self._swap()

        return undo

    @contextmanager
    def throwaway(self) -> Iterator[None]:
        """Within this, commands run on a copy of the workspace, the home and /tmp."""
        self.checkout.scan()
        places = {place: self._own / f"real-{place.name}" for place in vars(self.folders).values()}
        try:
            for place, real in places.items():
                place.chmod(0o755)
                copy(place.rename(real), place)
            yield
        finally:
            for place, real in places.items():
                if real.exists():
                    delete(place)
                    real.rename(place)

    def _make_clean_copies(self) -> dict[Path, Path]:
        environments = self._snapshot.listing[0] if self._snapshot else []
        made = [name for name in environments if name not in self._committed]
        saved = {self.home: "home", **{self.path / name: f"workspace/{name}" for name in made}}
        # uv makes a .venv where there is none, but refuses one whose files were removed.
        places = dict.fromkeys([self.tmp, *saved, self.path / ".venv"])
        copies = {place: self._own / f"clean{n}" for n, place in enumerate(places)}
        delete(*copies.values())
        for place, clean in copies.items():
            if self._snapshot and place in saved:
                self._snapshot.load(saved[place], clean)
            elif place in (self.tmp, self.home):
                clean.mkdir()
        return copies

    def _swap(self) -> None:
        for place, clean in self._clean_copies.items():
            swap(place, clean)

    def start_over(self) -> None:
        """Undo the agent's work, and the arm."""
        if self._snapshot:
            self._snapshot.load("workspace", self.path)
        self.checkout.restore(lambda _: True)
        self._clean_copies = {}

    def close(self, keep: bool) -> Path | None:
        """Delete it all, or give the place where the checkout is kept."""
        if self._listener:
            with self._listener, suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        if keep:
            return self.checkout.keep()
        self.checkout.remove()
        return None
