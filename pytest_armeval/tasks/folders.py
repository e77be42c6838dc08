"""Task folders: a task.yaml or task.json, with its patches and hidden files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_armeval.config.files import read_json, read_yaml
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.config.settings import Settings
from pytest_armeval.config.validate import validate
from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, Patch, Start, Task, digest, from_fields
from pytest_armeval.rules.reading import read_rules
from pytest_armeval.rules.skills import skill_rules
from pytest_armeval.workspace import disk
from pytest_armeval.workspace.globs import matcher
from pytest_armeval.workspace.patches import read_patch, touched

HIDDEN = "hidden"
MAX_HIDDEN_BYTES = 64 << 20
_is_litter = matcher(["**/__pycache__", "**/.pytest_cache", "**/.DS_Store"])
_NEVER_BLANK = {
    "prompt": "say what the agent is to do",
    "grader": "give a command that exits 0 on success",
    "expected_skill": "name a skill, or write none",
}


@dataclass(frozen=True, kw_only=True)
class TaskKeys:
    """Those that a task file and `@pytest.mark.armeval` share."""

    id: str | None = None
    base: str = "HEAD"
    setup: str | None = None
    setup_patches: tuple[str, ...] = ()
    review_patch: str | None = None
    protect: tuple[str, ...] | None = None
    repeats: int | None = field(default=None, metadata={"ge": 1, "le": 1000})
    timeout: float | None = field(default=None, metadata={"gt": 0})
    category: str | None = None
    expected_skill: str | None = None
    rules: Any = None

    def start(self, folder: Path, settings: Settings, where: str) -> Start:
        patches = tuple(_patch(name, "setup_patches", folder, where) for name in self.setup_patches)
        review = (
            _patch(self.review_patch, "review_patch", folder, where) if self.review_patch else None
        )
        setup = settings.setup if self.setup is None else self.setup
        return Start(self.base, patches, review, setup or None)


@dataclass(frozen=True, kw_only=True)
class _FolderKeys(TaskKeys):
    prompt: str
    grader: str | None = None
    must_pass: tuple[str, ...] = ()
    test_patch: str | None = None
    solution: str | None = None
    rubric: str | None = None
    reference: str | None = None
    spoilers: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TaskFolder:
    """`protect` is None for the default set. `paths` are the folder and its patches, to hide.

    The tests that the agent never sees are `test_patch`, which fits the workspace as it starts
    without an arm, and then the `hidden` files.
    """

    task: Task
    folder: Path
    prompt: str
    paths: tuple[Path, ...] = ()
    grader: str | None = None
    must_pass: tuple[str, ...] = ()
    protect: tuple[str, ...] | None = None
    solution: Patch | None = None
    test_patch: Patch | None = None
    hidden: tuple[File, ...] = ()
    rubric: str | None = None
    reference: str | None = None


def read_folder(task_file: Path, settings: Settings, root: Path) -> TaskFolder:
    folder, where = task_file.parent, os.path.relpath(task_file, root)
    if len(twins := [name for name in TASK_FILES if (folder / name).exists()]) > 1:
        raise UsageError(f"{where}: this folder has both {' and '.join(twins)}; keep one")
    parse = read_json if task_file.suffix == ".json" else read_yaml
    keys = validate(_FolderKeys, parse(task_file), where)
    hidden = _read_hidden(folder / HIDDEN, where)
    _check(keys, bool(hidden), where)
    start = keys.start(folder, settings, where)
    solution = _patch(keys.solution, "solution", folder, where) if keys.solution else None
    tests = _patch(keys.test_patch, "test_patch", folder, where) if keys.test_patch else None
    protect = settings.protect if keys.protect is None else keys.protect
    grading = (keys.grader, keys.must_pass, protect, solution, tests, hidden)
    judged = bool(f"{keys.rubric or ''}{keys.reference or ''}".strip())
    patches = filter(None, [*keys.setup_patches, keys.review_patch, keys.solution, keys.test_patch])
    task = from_fields(
        Task,
        keys,
        id=keys.id or os.path.relpath(folder, root),
        kind="folder",
        digest=digest(keys.prompt, start, keys.timeout, *grading, keys.rubric, keys.reference),
        origin=where,
        start=start,
        uses_workspace=True,
        uses_judge=judged,
        rules=(*read_rules(keys.rules, where), *skill_rules(keys.expected_skill)),
        solution_files=touched(solution) if solution else (),
        scored=bool(keys.grader) or judged,
    )
    paths = (folder, *(folder / name for name in patches))
    read = {"protect": protect, "solution": solution, "test_patch": tests, "hidden": hidden}
    return from_fields(TaskFolder, keys, task=task, folder=folder, paths=paths, **read)


def _patch(name: str, key: str, folder: Path, where: str) -> Patch:
    try:
        return read_patch(folder / name, name)
    except UsageError as error:
        raise UsageError(f"{where}: {key}: {error}") from None


def _check(keys: _FolderKeys, has_hidden: bool, where: str) -> None:
    for key, advice in _NEVER_BLANK.items():
        if (text := vars(keys)[key]) is not None and not text.strip():
            raise UsageError(f"{where}: {key} is empty; {advice}")
    graded = {"must_pass": keys.must_pass, "test_patch": keys.test_patch, f"{HIDDEN}/": has_hidden}
    if not keys.grader and (unused := next(filter(graded.get, graded), None)):
        raise UsageError(f"{where}: {unused} needs a grader; give the command that runs the tests")
    if keys.id and not keys.id.isprintable():
        raise UsageError(f"{where}: id must be printable text on one line")
    try:
        matcher(keys.protect or ())
    except UsageError as error:
        raise UsageError(f"{where}: protect: {error}") from None


def _read_hidden(top: Path, where: str) -> tuple[File, ...]:
    files, size = [], 0
    try:
        for name, entry in disk.walk(top) if os.path.lexists(top) else ():
            if entry.is_dir(follow_symlinks=False) or _is_litter(name):
                continue
            if not entry.is_file():
                raise UsageError(f"{where}: {HIDDEN}/{name} is not a file; put a copy there")
            if (size := size + entry.stat().st_size) > MAX_HIDDEN_BYTES:
                raise UsageError(
                    f"{where}: {HIDDEN}/ is over the limit of {MAX_HIDDEN_BYTES >> 20} MB; "
                    "keep only the tests there"
                )
            files.append(File(name, (top / name).read_bytes(), bool(entry.stat().st_mode & 0o100)))
    except OSError as error:
        raise UsageError(f"{where}: cannot read {error.filename}: {error.strerror}") from None
    return tuple(sorted(files, key=lambda file: file.path))
