"""Install the sandbox and the coding agents that the config asks for. Runs in the tool's Python."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from github import set_output

from pytest_armeval.agents.programs import PROGRAMS
from pytest_armeval.cli import find_project, split_flags
from pytest_armeval.config.load import Loaded
from pytest_armeval.errors import UsageError
from pytest_armeval.store import FOLDER
from pytest_armeval.text import one_line

# Ubuntu 24.04 lets no unprivileged program make a user namespace, which bubblewrap needs.
_NAMESPACES = "kernel.apparmor_restrict_unprivileged_userns"


def commands(project: Loaded) -> Iterator[list[str]]:
    """What is already on PATH stays, so that a step before this one can pin a version."""
    if project.settings.image:
        return
    sudo = ["sudo"] if os.geteuid() else []
    if project.settings.sandbox != "none" and shutil.which("apt-get"):
        if not shutil.which("bwrap"):
            yield [*sudo, "apt-get", "update", "-qq"]
            yield [*sudo, "apt-get", "install", "-qq", "-y", "bubblewrap"]
        # GitHub discards its own runners after the job. Another's settings are its owner's.
        hosted = os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
        if hosted and Path("/proc/sys", *_NAMESPACES.split(".")).exists():
            yield [*sudo, "sysctl", "-qw", f"{_NAMESPACES}=0"]
    harnesses = {cell.harness for cell in project.cells}
    for agent in PROGRAMS:
        if agent.name in harnesses and not shutil.which(agent.executable):
            yield agent.install.split()


def main() -> None:
    try:
        project = find_project(split_flags(shlex.split(os.environ["ARMEVAL_ARGS"]))[0])
    except (UsageError, ValueError) as error:
        raise SystemExit(f"armeval: {one_line(str(error))}") from None
    for command in commands(project):
        if subprocess.run(command).returncode:
            raise SystemExit(f"armeval: `{shlex.join(command)}` failed")
    set_output("store", project.root / FOLDER)


if __name__ == "__main__":
    main()
