"""Run one process tree: its output is cut, and it ends when this process does."""

import os
import re
import selectors
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from typing import Any

from pytest_armeval.workspace.failures import NOT_STARTED

OUTPUT_LIMIT = 1 << 20
_POLL_SECONDS = 0.25
# Enough for a container engine's warnings, and the marker that follows them.
_LEAST_STDERR = 20_000
_ERROR_LINE = re.compile(r"\s*(\w*error|fatal):", re.IGNORECASE)
# Its stdin closes however this process ends, by SIGKILL too. A line says that the command ended.
_REAPER = 'read -r ended; kill -s KILL -- "-$0"; [ "$ended" ] || exec "$@"'


@dataclass(frozen=True)
class Result:
    """What `workspace.run` gives."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    @property
    def started(self) -> bool:
        """False if there is no such program, module, script or target."""
        return self.ok or not (self.exit_code in (126, 127) or NOT_STARTED.search(self.stderr))

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def gist(self) -> str:
        """The end of the output on one line, after its last error if advice has buried that."""
        lines = (self.stderr.strip() or self.stdout.strip() or "no output").splitlines()
        errors = [line for line in lines if _ERROR_LINE.match(line)]
        buried = [f"{line[:200]} ..." for line in errors[-1:] if line not in lines[-3:]]
        return " ".join(" ".join([*buried, " ".join(lines[-3:])[-400:]]).split())


@dataclass(frozen=True)
class Launch:
    """A process to start on the host. `abort` ends what killing its process group does not."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | None = None
    abort: Sequence[str] = ()


class TruncatedOutput:
    """The head and tail of a stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._head_size, self._tail_size = limit - limit // 2, limit // 2
        self._head, self._tail = bytearray(), bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(len(self._tail) - self._tail_size, 0)
        del self._tail[:excess]
        self._dropped += excess

    def text(self) -> str:
        gap = f"\n[... {self._dropped} bytes cut ...]\n" if self._dropped else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


def run_process(
    launch: Launch, remaining: Callable[[], float], stdin: bytes = b"", limit: int = OUTPUT_LIMIT
) -> Result:
    stdout, stderr = TruncatedOutput(limit), TruncatedOutput(max(limit, _LEAST_STDERR))
    with _started(launch, stdin) as process, selectors.DefaultSelector() as pipes:
        assert process.stdout
        assert process.stderr
        pipes.register(process.stdout, selectors.EVENT_READ, stdout.add)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr.add)
        ended = _follow(process, pipes, remaining)
    code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Result(code, stdout.text(), stderr.text(), timed_out=not ended)


@contextmanager
def _started(launch: Launch, stdin: bytes) -> Iterator[Popen[bytes]]:
    with tempfile.TemporaryFile() as source:
        source.write(stdin)
        source.seek(0)
        pipes: dict[str, Any] = {"stdin": source, "stdout": PIPE, "stderr": PIPE}
        process = Popen(
            launch.argv, env=launch.env, cwd=launch.cwd, start_new_session=True, **pipes
        )
    with process:
        try:
            argv = ["/bin/sh", "-c", _REAPER, str(process.pid), *launch.abort]
            reaper = Popen(argv, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        try:
            yield process
        finally:
            reaper.communicate(b"" if process.poll() is None else b"ended\n")


def _follow(
    process: Popen[bytes], pipes: selectors.BaseSelector, remaining: Callable[[], float]
) -> bool:
    """Read its output until it ends. False if the time ran out first."""
    left = polled = 0.0
    while process.poll() is None:
        # `remaining` may be a call to another process, so a flood of output must not multiply it.
        waited = time.monotonic() - polled
        if waited >= min(left, _POLL_SECONDS):
            left, polled, waited = remaining(), time.monotonic(), 0.0
            if left <= 0:
                return False
        pause = min(left, _POLL_SECONDS) - waited
        if pipes.get_map():
            _read(pipes, pause)
        else:
            with suppress(TimeoutExpired):
                process.wait(pause)
    # A child that is still alive may write forever; a pipe holds no more than this.
    for _ in range(16):
        _read(pipes, 0)
    return True


def _read(pipes: selectors.BaseSelector, timeout: float) -> None:
    for key, _ in pipes.select(timeout):
        if chunk := os.read(key.fd, 1 << 16):
            key.data(chunk)
        else:
            pipes.unregister(key.fileobj)
