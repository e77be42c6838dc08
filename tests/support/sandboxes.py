"""Each back end, for real. Import the fixtures that a test needs, with those that they use."""

import functools
import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
from pathlib import Path

import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.workspace.sandbox import choose_sandbox
from tests.support.needs import need

_PROGRAMS = "sh cat cp env grep head ln ls mkdir rm setsid sleep touch true false git perl python3"
# Podman inside a container of its own has no systemd, and cannot raise its limits.
_CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""


@pytest.fixture(scope="session")
def podman_image(tmp_path_factory):
    """The id of an image with sh, git, perl and python3, made from this machine's own files."""
    need(shutil.which("podman") and shutil.which("runc"), "podman and runc are not installed")
    need(shutil.which("python3", path="/usr/bin"), "/usr/bin/python3 is not installed")
    folder = tmp_path_factory.mktemp("podman")
    (folder / "containers.conf").write_text(_CONTAINERS_CONF)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
        _pack(folder / "image.tar")
        made = _podman("import", "--quiet", "--change=ENV PATH=/usr/bin", folder / "image.tar")
        need(made.returncode == 0, f"podman does not work: {made.stderr}")
        (folder / "image.tar").unlink()
        image = made.stdout.strip()
        yield image
        _podman("rmi", "--force", image)


def _podman(*args):
    return subprocess.run(["podman", *args], capture_output=True, text=True, check=False)


def _pack(archive):
    programs = [Path(shutil.which(name, path="/usr/bin:/bin")) for name in _PROGRAMS.split()]
    stdlib = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
    perl = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "perl-base")
    binaries = [*programs, *stdlib.glob("lib-dynload/*.so")]
    linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    unused = {"test", "__pycache__", "pydoc_data", "lib2to3", "idlelib", "tkinter", "unicore"}

    def wanted(entry):
        name = os.path.basename(entry.name)
        return None if name in unused or name.startswith("config-") else entry

    with tarfile.open(archive, "w", dereference=True) as tar:
        libraries = map(Path, sorted(set(re.findall(r"(/\S+) \(0x", linked))))
        for path in [*programs, *libraries, stdlib, *filter(Path.exists, [perl])]:
            tar.add(path, filter=wanted)
        tar.add("/bin/sh")


def sandbox_settings(request, name):
    """The settings for this back end. Skips the test if it does not work here."""
    if name == "container":
        return Settings(sandbox=name, image=request.getfixturevalue("podman_image"))
    if name == "bubblewrap":
        need_bubblewrap()
    return Settings(sandbox=name)


@functools.cache
def _bubblewrap_problem():
    try:
        choose_sandbox(Settings(sandbox="bubblewrap"), [], Path(os.devnull))
    except UsageError as error:
        return str(error)
    return None


def need_bubblewrap():
    need(not _bubblewrap_problem(), _bubblewrap_problem())
