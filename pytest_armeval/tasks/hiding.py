"""Every task file of a project, whether or not this run selected it. Each may hold answers."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from pytest_armeval.config.files import head_of
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.config.settings import Settings
from pytest_armeval.tasks.columns import Columns
from pytest_armeval.tasks.questions import is_question_file
from pytest_armeval.tasks.task_tests import FIXTURES, TaskTests
from pytest_armeval.workspace.globs import escape, matcher
from pytest_armeval.workspace.source import Source, hiding

_HAS_PROMPT = re.compile(r'^prompt\s*:|(^[{\s]{0,5}|, ?)"prompt"\s*:', re.MULTILINE | re.IGNORECASE)
_PATCH_NAME = re.compile(r"""(?<![^\s"',\[])[^\s"',\[]+\.(?:diff|patch)\b""")
_COLUMN_NAME = re.compile(r"\w[\w -]{0,80}")
_TASK_NAME = re.compile(r"(^|/)(task\.|eval_)[^/]*$", re.IGNORECASE)
_ASKS_FOR_A_FIXTURE = re.compile(rf"def test\w*\([^)]{{0,500}}\b({'|'.join(FIXTURES)})\b")


def find_task_files(
    source: Source, root: Path, settings: Settings, collected: Iterable[Path] = ()
) -> list[Path]:
    """Task folders, question files, and task tests with their data. Nothing is imported.

    `collected` are the files that this run knows to hold tasks.
    """
    found: set[Path] = set()
    known, is_guidance = {path.resolve() for path in collected}, matcher(settings.guidance_globs)
    for top, names in source.local_files().items():
        files = [top / name for name in names if not is_guidance(name)]
        for file in files:
            found.update(_task_files(file, head_of, {top, root}, settings))
        private = TaskTests(top, files).private_files(known)
        # Paths of the root's checkout are hidden in another source too, which has its own conftest.
        found.update(file for file in private if top == source.top or file.name != "conftest.py")
    return sorted(found)


def has_prompt(task_file: Path) -> bool:
    """Other tools have files called task.yaml too."""
    return bool(_HAS_PROMPT.search(head_of(task_file)))


def moved_task_files(
    source: Source, base: str, hidden: Sequence[str], settings: Settings
) -> Iterator[str]:
    """Globs for those that a commit has under other paths than today's, which are `hidden`."""
    is_known, tests = (
        hiding((*hidden, *settings.guidance_globs)),
        {Path(glob).name for glob in hidden},
    )
    paths = {p for p in source.paths(base) if _TASK_NAME.search(p) or Path(p).name in tests}
    paths = {path for path in paths if not is_known(path)}
    for file in source.at(base, hidden).files(paths.__contains__) if paths else ():
        text = file.content.decode("utf-8-sig", "replace")
        if file.path.endswith(".py") and _ASKS_FOR_A_FIXTURE.search(text):
            yield escape(file.path)
        for path in _task_files(
            Path(file.path), {Path(file.path): text}.__getitem__, {Path()}, settings
        ):
            yield escape(os.path.normpath(path))


def _task_files(
    file: Path, read: Callable[[Path], str], tops: set[Path], settings: Settings
) -> Iterator[Path]:
    """Other tools have files with such names too, so the content decides."""
    if file.name in TASK_FILES and _HAS_PROMPT.search(text := read(file)):
        yield file if file.parent in tops else file.parent
        yield from (file.parent / name for name in _PATCH_NAME.findall(text))
    elif file.name.lower().startswith("eval_") and is_question_file(file, named=True):
        text, columns = read(file), Columns(settings.columns)
        words = {*_COLUMN_NAME.findall(text)}
        # A workbook is not text, and so is taken on its name.
        if "\0" in text or any(columns.field(word) == "question" for word in words):
            yield file
