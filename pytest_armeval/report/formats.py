"""The report's files: one of each format in the run's folder, and the copies asked for."""

import functools
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import zip_longest
from pathlib import Path

from pytest_armeval.config.options import FLAGS
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Details, TrialKey, dumps
from pytest_armeval.report.csv import render_csv
from pytest_armeval.report.html import render_html
from pytest_armeval.report.listing import LISTING, render_listing
from pytest_armeval.report.markdown import render_markdown
from pytest_armeval.report.model import Report, TrialRow

# A renderer that needs details yields its head, then one piece of text for each trial in turn.
Renderer = Callable[[Report, Callable[[TrialRow], Details]], Iterable[str]]

FORMATS: dict[str, tuple[str, Renderer]] = {
    "json": ("report.json", lambda report, _: [dumps(report), "\n"]),
    "markdown": ("report.md", lambda report, _: [render_markdown(report)]),
    "html": ("report.html", render_html),
    "csv": ("report.csv", render_csv),
    "listing": (LISTING, lambda report, _: [render_listing(report)]),
}
# The formats that a setting of the same name can ask a copy of.
COPIES = [key for key in FORMATS if key in FLAGS]


def wanted_copies(settings: Settings) -> dict[str, str]:
    return {key: path for key in COPIES if (path := vars(settings)[key])}


def check_writable(copies: Mapping[str, str]) -> None:
    """Refuse a path that a copy could not go to. Missing folders are fine, and nothing is left."""
    taken: dict[str, str] = {}
    for key, name in copies.items():
        other = taken.setdefault(os.path.realpath(name), key)
        if other != key:
            raise UsageError(f"the {other} and {key} reports would both go to {name}; rename one")
        try:
            _try_writing(Path(name))
        except OSError as error:
            raise UsageError(_unwritable(key, name, error)) from None


def write_reports(
    report: Report,
    folder: Path | None,
    details: Callable[[TrialKey], Details],
    copies: Mapping[str, str],
) -> None:
    """A copy that fails raises UsageError, once everything else has been written."""
    keys = list(FORMATS if folder else copies)
    problems = []
    # Drafts beside their final place, so that a crash or a full disk leaves the old files whole.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".drafts-") as scratch:
        drafts = {key: Path(scratch, FORMATS[key][0]) for key in keys}
        _render(report, details, drafts)
        for key, name in copies.items():
            try:
                _copy(drafts[key], Path(name))
            except OSError as error:
                problems.append(_unwritable(key, name, error))
        if folder:
            for draft in drafts.values():
                draft.replace(folder / draft.name)
    # A job in a container can inherit the variable without the file; that must not fail it.
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(summary, "a", encoding="utf-8") as file:
            file.write("\n" + render_markdown(report))
    if problems:
        raise UsageError(problems[0])


def _render(report: Report, read: Callable[[TrialKey], Details], paths: dict[str, Path]) -> None:
    """The formats advance in step, so each trial's details are read once and then dropped."""
    latest = functools.lru_cache(maxsize=1)(read)

    def details(trial: TrialRow) -> Details:
        return latest(TrialKey(trial.task, trial.arm, trial.cell, trial.repeat))

    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb", buffering=1 << 20)) for path in paths.values()]
        for pieces in zip_longest(*(FORMATS[key][1](report, details) for key in paths)):
            for file, piece in zip(files, pieces, strict=True):
                if piece:
                    file.write(piece.encode())


def _copy(draft: Path, target: Path) -> None:
    # Written in place, not renamed over: the target may be a link, a pipe or /dev/stdout.
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("rb") as source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _try_writing(path: Path) -> None:
    try:
        # Opening a pipe would end its reader's input.
        if not stat.S_ISFIFO(path.stat().st_mode):
            path.open("ab").close()
    except FileNotFoundError:
        nearest = next(folder for folder in path.resolve().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def _unwritable(key: str, name: str, error: OSError) -> str:
    return f"cannot write the {key} report to {name}: {error.strerror}; choose another path"
