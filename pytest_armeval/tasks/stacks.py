"""Kinds of project, as data: how each installs its dependencies and runs its tests."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pytest_armeval.config.files import head_of

_OTHERWISE = r"\Z"
_NODE_BIN = "node_modules/.bin/"


@dataclass(frozen=True)
class Manager:
    """A package manager. `setups` are tried in order; `run` goes before a tool that they install.

    `sign` is a regex on the project's manifest and file names. `docker` is its Dockerfile line.
    """

    sign: str
    setups: tuple[str, ...]
    run: str = ""
    docker: str = ""


@dataclass(frozen=True)
class Runner:
    """A test command that writes a JUnit report if it can. `setup` installs what that takes."""

    sign: str
    command: str
    setup: str = ""


@dataclass(frozen=True)
class Stack:
    """`files` show it. `answer` is a regex for a command that runs its tests, `ran` the usual.

    `suffixes` end the test files that may stand for `{tests}`.
    """

    files: str
    answer: str
    ran: tuple[str, ...]
    runners: tuple[Runner, ...] = ()
    managers: tuple[Manager, ...] = ()
    image: str = "python:3"
    suffixes: tuple[str, ...] = (".py",)


@dataclass(frozen=True)
class Commands:
    """One way to prepare a workspace, and to run the test files at `{tests}` in it."""

    setup: str
    test: str
    docker: str
    suffixes: tuple[str, ...]

    @property
    def program(self) -> str:
        """The one that `setup` starts with."""
        return next((word for word in self.setup.split() if "=" not in word), "")


def _pip(*arguments: str) -> tuple[str, ...]:
    return tuple(f"python3 -m venv .venv && .venv/bin/pip install {each}" for each in arguments)


def _node(name: str, lock: str, install: str, run: str = _NODE_BIN) -> tuple[Manager, ...]:
    """As it is installed, then through corepack, which has all but Bun."""
    sign = rf'"packageManager":\s*"{name}@|^{lock}$'
    docker = f"RUN npm install --global --force --allow-scripts={name} {name}"
    programs = [name] if name == "bun" else [name, f"corepack {name}"]
    return tuple(Manager(sign, (f"{p} {install}",), run.format(p), docker) for p in programs)


def _package(name: str) -> str:
    return rf"(?<![\w/@-]){name}(?![\w-])"


def _one_report(command: str, print_reports: str) -> str:
    """For a runner that writes a report for each program or class, of which some may be empty."""
    joined = f"echo '<testsuites>'; {print_reports} | sed 's/<?xml[^>]*>//g'; echo '</testsuites>'"
    return f"{command}; code=$?; {{ {joined}; }} > {_JUNIT}; exit $code"


_JUNIT = '"$ARMEVAL_JUNIT"'
# Some images keep downloads elsewhere, where they would not outlast `setup`.
_HOME = "/sandbox/home"
# Java takes its home from the system, and not from HOME.
_MAVEN = 'MAVEN_OPTS="-Duser.home=$HOME" mvn --batch-mode --quiet'
# Offline, Maven refuses what came from a mirror, as only `setup` has the settings that name it.
_FORGET_SOURCES = 'find "$HOME/.m2" -name _remote.repositories -delete'
_SUREFIRE = "find . -path '*/surefire-reports/TEST-*.xml'"
_REQUIREMENTS = "pytest $(printf -- '-r %s ' requirements*.txt)"
_UV = ("uv sync", "uv sync --all-extras --all-groups", "uv sync && uv pip install pytest")
_MAVEN_TEST = f"{_SUREFIRE} -delete; {_MAVEN} --offline test"
# The variable lets a stable toolchain write JUnit.
_CARGO = "RUSTC_BOOTSTRAP=1 cargo test --offline --quiet --no-fail-fast -- "
_CARGO += '-Zunstable-options --format=junit > "$TMPDIR/reports"'
_GO = f"\"$HOME/go/bin/gotestsum\" --junitfile {_JUNIT} -- $(dirname {{tests}} | sed 's,^,./,')"
_VITEST = f"vitest run {{tests}} --reporter=default --reporter=junit --outputFile.junit={_JUNIT}"
_MOCHA = f"mocha {{tests}} --reporter xunit --reporter-option output={_JUNIT}"
_BUN = f"bun test {{tests}} --reporter=junit --reporter-outfile={_JUNIT}"
_NODE_RUNNERS = (
    Runner(_package("vitest"), "{run}" + _VITEST),
    Runner(
        _package("jest"),
        f"JEST_JUNIT_OUTPUT_FILE={_JUNIT} {{run}}jest {{tests}} --reporters=default "
        '--reporters="$HOME/junit/node_modules/jest-junit"',
        'npm install --prefix "$HOME/junit" jest-junit',
    ),
    Runner(_package("mocha"), "{run}" + _MOCHA),
    Runner(
        r"\bnode [^\n&|]*--test\b",
        "node --test --test-reporter=spec --test-reporter-destination=stdout "
        f"--test-reporter=junit --test-reporter-destination={_JUNIT} {{tests}}",
    ),
    Runner(r'"bun test\b|^bun\.lockb?$', _BUN),
    Runner(_OTHERWISE, "npm test -- {tests}"),
)

STACKS = (
    Stack(
        "pyproject.toml setup.py setup.cfg pytest.ini tox.ini requirements.txt",
        r"pytest|unittest|\b[tn]ox\b|(hatch|manage.py) test",
        ("pytest", "python* -m pytest", "* run * pytest", "tox"),
        (Runner(_OTHERWISE, "{run}python -m pytest {tests}"),),
        (
            Manager(r"^uv\.lock$|^\[tool\.uv\b", _UV, "uv run --no-sync ", "RUN pip install uv"),
            Manager(
                r"^poetry\.lock$",
                ("poetry install", "poetry install --all-extras --all-groups"),
                "poetry run ",
                "RUN pip install poetry",
            ),
            Manager(
                r"^pdm\.lock$", ("pdm sync", "pdm sync -G:all"), "pdm run ", "RUN pip install pdm"
            ),
            Manager(
                _OTHERWISE,
                # pip passes over an extra that the project lacks, as an old commit may.
                _pip("pytest -e '.[test,tests]'", "pytest -e '.[dev]'", _REQUIREMENTS, "pytest"),
                ".venv/bin/",
            ),
        ),
    ),
    Stack(
        "package.json",
        r"(npm|pnpm|yarn|bun) (run )?t|jest|vitest|mocha|node --test",
        ("*npm * test*", "yarn * test*", "bun * test*", "* vitest", "* jest", "* mocha"),
        _NODE_RUNNERS,
        (
            *_node("pnpm", r"pnpm-lock\.yaml", "install --frozen-lockfile"),
            *_node("yarn", r"yarn\.lock", "install", "{} run "),
            *_node("bun", r"bun\.lockb?", "install --frozen-lockfile"),
            Manager(r'"packageManager":\s*"npm@|^package-lock', ("npm ci",), _NODE_BIN),
            Manager(_OTHERWISE, ("npm install",), _NODE_BIN),
        ),
        "node:lts",
        ("js", "ts", "jsx", "tsx"),
    ),
    Stack(
        "Cargo.toml",
        "cargo (test|nextest)",
        ("cargo test", "cargo nextest"),
        (Runner(_OTHERWISE, _one_report(_CARGO, 'cat "$TMPDIR/reports"')),),
        (Manager(_OTHERWISE, ("cargo fetch",), docker=f"ENV CARGO_HOME={_HOME}/.cargo"),),
        "rust:1",
    ),
    Stack(
        "go.mod",
        "go test",
        ("go test", "gotestsum"),
        (Runner(_OTHERWISE, _GO, 'GOBIN="$HOME/go/bin" go install gotest.tools/gotestsum@latest'),),
        (Manager(_OTHERWISE, ("go mod download",), docker=f"ENV GOPATH={_HOME}/go"),),
        "golang:1",
        (".go",),
    ),
    Stack(
        "pom.xml",
        "mvn",
        ("mvn* * test", "mvn* * verify"),
        (Runner(_OTHERWISE, _one_report(_MAVEN_TEST, f"{_SUREFIRE} -exec cat {{}} +")),),
        # Maven fetches its test provider only when tests run.
        (
            Manager(
                _OTHERWISE, (f"{_MAVEN} test -Dmaven.test.failure.ignore && {_FORGET_SOURCES}",)
            ),
        ),
        "maven:3",
    ),
    Stack("build.gradle build.gradle.kts", "gradle", ("gradle* * test",), image="gradle:jdk"),
    Stack("Gemfile", "rspec|rake|rails test", ("* rspec", "* rake"), image="ruby:3"),
    Stack(
        "Makefile justfile CMakeLists.txt",
        "(make|just) .*(test|check)|ctest",
        ("make test", "make check", "just test", "just check", "ctest"),
    ),
)
Signed = TypeVar("Signed", Manager, Runner)


def stacks_in(root: Path) -> list[Stack]:
    return [s for s in STACKS if any((root / name).is_file() for name in s.files.split())]


def candidates(root: Path) -> list[Commands]:
    """The commands that may work in this project, the likeliest first."""
    found = []
    for stack in (stack for stack in stacks_in(root) if stack.runners):
        # What the manifest declares comes first, and so outranks a stray lock file.
        facts = "\n".join([head_of(root / stack.files.split()[0]), *sorted(os.listdir(root))])
        runner = _first_shown(stack.runners, facts)[0]
        for manager in _first_shown(stack.managers, facts):
            test = runner.command.replace("{run}", manager.run)
            for setup in manager.setups:
                whole = " && ".join(filter(None, [setup, runner.setup]))
                found.append(Commands(whole, test, manager.docker, stack.suffixes))
    return found


def _first_shown(choices: Sequence[Signed], facts: str) -> list[Signed]:
    at = {each: found.start() for each in choices if (found := re.search(each.sign, facts, re.M))}
    return [each for each in at if at[each] == min(at.values())]
