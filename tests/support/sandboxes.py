"""Each back end, for real."""

import functools
import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_armeval.config.options import GUIDANCE_GLOBS
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Start
from pytest_armeval.workspace.factory import open_sandbox, open_workspace
from pytest_armeval.workspace.sandbox import choose_sandbox
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees
from tests.support.needs import need
from tests.support.repos import commit

_PROGRAMS = """sh cat cp env grep head ln ls mkdir mkfifo rm setsid sleep touch true false git perl
python3"""
# Podman inside a container of its own has no systemd, and cannot raise its limits.
_CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""


@pytest.fixture
def podman_image(request):
    """The id of an image with sh, git, perl and python3, made from this machine's own files."""
    return sandbox_settings(request, "container").image


@functools.cache
def _make_image(config):
    """Once a session, however many modules import the fixtures."""
    need(shutil.which("podman") and shutil.which("runc"), "podman and runc are not installed")
    need(shutil.which("python3", path="/usr/bin"), "/usr/bin/python3 is not installed")
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    (folder / "containers.conf").write_text(_CONTAINERS_CONF)
    patch = cleanup.enter_context(pytest.MonkeyPatch.context())
    patch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
    _pack(folder / "image.tar")
    name = f"localhost/armeval-test:{os.getpid()}"
    made = _podman("import", "--quiet", "--change=ENV PATH=/usr/bin", folder / "image.tar", name)
    need(made.returncode == 0, f"podman does not work: {made.stderr}")
    cleanup.callback(_podman, "rmi", "--force", name)
    return made.stdout.strip()


@functools.cache
def _container(image, network):
    return choose_sandbox(Settings(sandbox="container", image=image, network=network), [], None)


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
        return Settings(sandbox=name, image=_make_image(request.config))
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


class Yard:
    """A repository in `folder` with these files committed, and workspaces made from it."""

    def __init__(self, folder, settings, files=None):
        self.repo, self.scratch = folder / "repo", folder / "scratch"
        self.scratch.mkdir()
        self.base = commit(self.repo, files or {"note.txt": "note\n"})
        source = Source.open(None, self.repo, self.scratch)
        self.trees = Trees(source, self.scratch)
        if settings.image:
            self.sandbox = _container(settings.image, settings.network)
        else:
            self.sandbox = open_sandbox(
                replace(settings, eval_dir=str(self.repo / "evals")),
                source,
                self.repo,
                self.scratch,
            )

    def workspace(self, setup=None, *, edits=(), varied=(), remaining=lambda: 60):
        recipe = Recipe(Start(self.base, setup=setup), edits, ("evals",), GUIDANCE_GLOBS, varied)
        return open_workspace(self.trees, recipe, self.sandbox, remaining)

    @contextmanager
    def opened(self, setup=None):
        workspace = self.workspace(setup)
        yield workspace
        workspace.close(keep=False)


@pytest.fixture
def yard(request, tmp_path):
    """Makes a Yard, under bubblewrap unless another back end is named."""

    def make(files=None, backend="bubblewrap", **settings):
        return Yard(tmp_path, replace(sandbox_settings(request, backend), **settings), files)

    return make
