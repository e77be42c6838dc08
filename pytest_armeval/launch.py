"""`armeval run`: the pytest command line for a run, in a project that may know nothing of us."""

import argparse
import glob
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

from pytest_armeval.config.files import head_of
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.errors import UsageError
from pytest_armeval.text import one_line
from pytest_armeval.workspace.sandbox.variables import runs_as_tool

# A new process, as pytest warns about a plugin that was imported before it started.
PYTEST = (sys.executable, "-P", "-m", "pytest")
MOST_WORKERS = 8
_TAKE_A_PATH = ("--deselect", "--ignore", "--ignore-glob", "--rootdir", "--confcutdir", "-c", "-k")
_TASK_SUFFIXES = (".py", ".yaml", ".yml", ".json", ".jsonl", ".csv")
_NO_TASKS_IN = ("hidden", "node_modules", "__pycache__")
# A task with one step, one with several, and the format that Terminal-Bench began with.
_HARBOR = (
    ("task.toml", "instruction.md"),
    ("task.toml", "steps"),
    ("task.yaml", "run-tests.sh", "docker-compose.yaml"),
)
_ASKS_FOR_AN_AGENT = re.compile(r"def test\w*\([^)]*\b(workspace|agent)\b")
# Options that choose the workers, or that need the tests to run in this terminal.
_SETS_WORKERS = re.compile(
    r"(-n(\d+|auto|logical)?|--numprocesses|--dist|--tx|--pdb|--trace|-s|--capture=no)(=.*)?"
    r"|(-p)?no:xdist"
)
_CONFIGS = "pytest.toml .pytest.toml pytest.ini .pytest.ini pyproject.toml tox.ini setup.cfg"
_ADDOPTS = re.compile(r"^[\w.]*addopts\s*=.*(?:\n[ \t].*)*", re.M)
# These are what a config can say that needs a plugin, a package or a version that is not here.
_WITHOUT_CONFIG = (
    *(f"-o{key}=" for key in ("addopts", "required_plugins", "filterwarnings")),
    *(f"-o{key}=0" for key in ("minversion", "strict", "strict_config")),
    "-Wignore::pytest.PytestConfigWarning",
)


def named_tasks(evals: Path, args: Sequence[str]) -> list[Path]:
    """Whoever names some tasks by path does not mean to pay for the whole folder as well."""
    named = (arg for before, arg in pairwise(["", *args]) if before not in _TAKE_A_PATH)
    paths = (Path(os.path.abspath(arg.partition("::")[0])) for arg in named)
    return [path for path in paths if os.path.exists(path) and _has_tasks(path, evals)]


def refuse_harbor(paths: Sequence[Path]) -> None:
    above = (up for path in paths for up in path.absolute().parents)
    for folder in dict.fromkeys([*above, *(file.parent for file in _files(paths))]):
        if any(all(os.path.exists(folder / name) for name in signs) for signs in _HARBOR):
            raise UsageError(
                f"{os.path.relpath(folder)} is a Harbor task, whose verifier would run as an "
                "ordinary test, outside the sandbox; run it with Harbor, or move it away and "
                "write a task.yaml with its prompt and grader"
            )


def added_options(
    evals: Path, paths: Sequence[Path], args: Sequence[str], concurrency: int | None
) -> list[str]:
    """What goes before the user's `args`. `paths` are the tasks; with none, pytest finds them."""
    files = list(_files(paths or [evals]))
    above = dict.fromkeys(up for path in (evals, *paths) for up in path.parents)
    conftests = "".join(head_of(up / "conftest.py") for up in above if not up.is_relative_to(evals))
    places = (up / name for up in (evals, *above) for name in _CONFIGS.split())
    configs = "\n".join(filter(None, map(head_of, places)))
    addopts = re.findall(r"[^\s\"',\[\]]+", " ".join(_ADDOPTS.findall(configs)))
    # What is there for this plugin's sake is never left out.
    steps: dict[str, Sequence[str]] = {}
    if configs and not any(word.startswith("--armeval-") for word in addopts):
        steps["pytest options"] = _WITHOUT_CONFIG
    if (configs or conftests) and "pytest_armeval_" not in conftests:
        testpaths = shlex.quote(glob.escape(str(evals)))
        steps["conftest.py"] = (f"--confcutdir={evals}", f"-otestpaths={testpaths}")
    has_python = any(file.suffix == ".py" for file in files)
    options = _isolate(steps, paths, args, has_python)
    given = [*args, *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    given += [] if "-oaddopts=" in options else addopts
    if any(map(_SETS_WORKERS.fullmatch, given)) or not any(map(_takes_long, files)):
        return options
    # A trial mostly waits for its model, but its tools and its grader need a share of a CPU.
    workers = min(2 * (os.cpu_count() or 1), concurrency or MOST_WORKERS, MOST_WORKERS)
    return [*options, f"-n{workers}"] if workers > 1 else options


def _isolate(
    steps: dict[str, Sequence[str]], paths: Sequence[Path], args: Sequence[str], has_python: bool
) -> list[str]:
    """Leave out as little of the project's pytest setup as lets pytest start.

    Installed apart, we have none of the project's plugins, so its options are never meant for
    us. Nor is its code, unless some tasks are Python: it might hide one of our libraries.
    """
    options: list[str] = []
    if runs_as_tool():
        if not has_python:
            unused = ["-opythonpath="] if "conftest.py" in steps else []
            return [*chain.from_iterable(steps.values()), *unused]
        options += steps.pop("pytest options", ())
    for what, more in steps.items():
        if not (error := _failure_to_start(paths, [*options, *_loading_options(args)])):
            break
        print(f"armeval: leaving out the project's {what}, after: {error}", file=sys.stderr)
        options += more
    return options


def _failure_to_start(paths: Sequence[Path], options: Sequence[str]) -> str | None:
    folders = [str(path if path.is_dir() else path.parent) for path in paths]
    nothing = ("--collect-only", "--ignore-glob=*", "--color=no", "-q")
    done = subprocess.run(
        [*PYTEST, *folders, *nothing, *options],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode in (0, 5):
        return None
    said = (done.stderr or done.stdout).splitlines()
    errors = [line for line in said if "error" in line.lower()] or [f"exit {done.returncode}"]
    return one_line(errors[-1].rpartition("error: ")[2].removeprefix("E "), 120)


def _loading_options(args: Sequence[str]) -> list[str]:
    """Those of the user's arguments that decide what pytest loads."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    flags = ("-c", "-p", "-o", "--config-file", "--override-ini", "--rootdir", "--confcutdir")
    for flag in flags:
        parser.add_argument(flag, dest=flag, action="append", nargs="?", const="", default=[])
    given = vars(parser.parse_known_args(args)[0])
    return [word for flag in flags for value in given[flag] for word in (flag, value)]


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    """Through links too, as pytest collects."""
    seen = set()
    for path in paths:
        if path.is_file():
            yield path
        for folder, folders, names in os.walk(path, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = [f for f in folders if f not in _NO_TASKS_IN and not f.startswith(".")]
            yield from (Path(folder, name) for name in names)


def _has_tasks(path: Path, evals: Path) -> bool:
    if path.is_relative_to(evals) or path.suffix.lower() in _TASK_SUFFIXES:
        return True
    names = (*TASK_FILES, "task.toml")
    return any(any(path.glob(f"{'*/' * depth}{name}")) for depth in range(3) for name in names)


def _takes_long(file: Path) -> bool:
    text = head_of(file) if file.suffix == ".py" else ""
    return file.name in TASK_FILES or bool(_ASKS_FOR_AN_AGENT.search(text))
