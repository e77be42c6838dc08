"""The bubblewrap back end: this machine's own tools, in fresh namespaces."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from pytest_armeval.errors import TrialError
from pytest_armeval.workspace.sandbox import forwarder
from pytest_armeval.workspace.sandbox.backend import GATEWAY_SOCKET, Job, Sandbox, claim_tmp
from pytest_armeval.workspace.sandbox.process import Launch
from pytest_armeval.workspace.sandbox.toolchain import Toolchain, find_toolchain, tool_variables

_OTHERWISE = "or name a container image with --armeval-image"


@dataclass(frozen=True, kw_only=True)
class Bubblewrap(Sandbox):
    """`top` is the user's own copy of the workspace, at which editable installs point."""

    name = "bubblewrap"
    program: str
    toolchain: Toolchain
    variables: dict[str, str]
    top: Path | None

    def forwarder(self) -> list[str]:
        return [sys.executable, "-I", "-S", forwarder.__file__]

    def launch(self, job: Job, argv: list[str], env: dict[str, str]) -> Launch:
        host, inside = job.folders, self.inside(job.folders)
        shown = [*self.toolchain.shown, *filterfalse(self.toolchain.shows, job.readable)]
        # Each step is an option whose last word is the place that it fills.
        steps: list[tuple[str | Path, ...]] = [
            ("--proc", "/proc"),
            ("--dev", "/dev"),
            ("--bind", host.tmp, inside.tmp),
            ("--bind", host.home, inside.home),
            ("--bind", host.workspace, inside.workspace),
            ("--bind", host.workspace, host.workspace),
            *(("--ro-bind-try", path, path) for path in shown),
            *(
                ("--tmpfs", path) if path.is_dir() else ("--ro-bind", os.devnull, path)
                for path in self.toolchain.masked
            ),
        ]
        if job.gateway:
            steps.append(("--ro-bind", job.gateway, GATEWAY_SOCKET))
        if self.top and not any(self.top.is_relative_to(path) for path in job.readable):
            for name in _stand_ins(self.top, Path(), host.workspace, [*shown, host.workspace]):
                steps.append(("--symlink", inside.workspace / name, self.top / name))
        steps += [("--tmpfs", path) for path in claim_tmp(host.tmp, [Path(s[-1]) for s in steps])]
        steps.sort(key=lambda step: len(Path(step[-1]).parts))
        # As process 1 the command is waited for, so nothing is left running when bwrap returns.
        options = ["--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL"]
        options += ["--share-net"] if job.network else []
        options += [str(word) for step in steps for word in step]
        # Root needs no capability to change the kernel's settings, only a writable /proc/sys.
        options += ["--ro-bind", "/proc/sys", "/proc/sys", "--remount-ro", "/"]
        options += ["--chdir", str(inside.workspace)]
        return Launch([self.program, *options, "--", *argv], {**self.variables, **env})


def _stand_ins(top: Path, folder: Path, workspace: Path, taken: Sequence[Path]) -> Iterator[Path]:
    """The paths that both the user's checkout and the workspace have, clear of those taken."""
    for name in sorted(os.listdir(top / folder)):
        path = top / folder / name
        if path in taken or not os.path.lexists(workspace / folder / name):
            continue
        if any(other.is_relative_to(path) for other in taken):
            yield from _stand_ins(top, folder / name, workspace, taken)
        else:
            yield folder / name


def open_bubblewrap(private: Sequence[Path], top: Path | None, network: bool) -> Bubblewrap:
    """Raises TrialError with the cause and the fix if it does not work here."""
    if sys.platform != "linux":
        raise TrialError(
            "bubblewrap needs Linux; install Docker or Podman and name an image with "
            "--armeval-image"
        )
    program = shutil.which("bwrap")
    if not program:
        raise TrialError(
            f"bubblewrap is not installed; install it (apt install bubblewrap), {_OTHERWISE}"
        )
    variables, top = tool_variables(), top and top.resolve()
    sandbox = Bubblewrap(
        program=program,
        toolchain=find_toolchain(variables, private, top),
        variables=variables,
        top=top,
        network=network,
        shell=shutil.which("bash", path=os.defpath) or "sh",
    )
    try:
        sandbox.run(["true"])
    except TrialError as error:
        raise TrialError(f"{error}; {_fix()}, {_OTHERWISE}") from error
    return sandbox


def _fix() -> str:
    switch = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    if switch.exists() and switch.read_text().strip() == "1":
        return f"AppArmor blocks it: run `sudo sysctl kernel.{switch.name}=0`"
    return "allow unprivileged user namespaces on this machine"
