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
from pytest_armeval.workspace.globs import escape, folders_above, matcher
from pytest_armeval.workspace.source import Source, hiding

_HAS_PROMPT = re.compile(r'^prompt\s*:|(^[{\s]{0,5}|, ?)"prompt"\s*:', re.MULTILINE | re.IGNORECASE)
_PATCH_NAME = re.compile(r"""(?<![^\s"',\[])[^\s"',\[]+\.(?:diff|patch)\b""")
_COLUMN_NAME = re.compile(r"\w[\w -]{0,80}")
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
    source: Source, bases: Iterable[str], hidden: Sequence[str], settings: Settings
) -> Iterator[str]:
    """The paths under which these commits kept tasks. None is a file of today's, or `hidden`."""
    today = {*(source.on_disk(()).modes if source.top else source.paths())}
    today |= {folder for path in today for folder in folders_above(path)}
    is_known = hiding((*hidden, *settings.guidance_globs))
    names = {*TASK_FILES, *(Path(glob).name for glob in hidden)}

    for base in bases:
        gone = {path for path in source.paths(base) - today if not is_known(path)}
        suspects = {
            p for p in gone if Path(p).name in names or is_question_file(Path(p), named=False)
        }
        found: set[Path] = set()
        for file in source.at(base, hidden).files(suspects.__contains__) if suspects else ():
            path, text = Path(file.path), file.content[: 2**20].decode("utf-8-sig", "replace")
            found |= {*_task_files(path, {path: text}.__getitem__, {Path()}, settings)}
            found |= {path} if path.suffix == ".py" and _ASKS_FOR_A_FIXTURE.search(text) else set()
        yield from filter(matcher(escape(os.path.normpath(path)) for path in found), gone)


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
