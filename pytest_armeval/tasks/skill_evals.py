"""An Agent Skills suite, `evals/evals.json`, as questions that are worked on in a workspace."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from pytest_armeval.config.data import FileMapping
from pytest_armeval.config.files import read_json
from pytest_armeval.config.options import SKILL_EVALS
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, digest
from pytest_armeval.tasks.questions import Question, QuestionFile, RowReader
from pytest_armeval.tasks.rows import listed_rows
from pytest_armeval.text import some

MAX_INPUT_BYTES = 64 << 20
MAX_EXPECTATIONS = 100
_OWN_KEYS = ("files", "expectations", "assertions")
# Some suites list these among an eval's files. The baseline would then have the skill too.
_SKILL_ITSELF = ("skill.md", "references", "scripts")


def is_suite(path: Path) -> bool:
    """One that cannot be read counts, so that reading it says why."""
    try:
        return path.name == SKILL_EVALS and _suite(path) is not None
    except UsageError:
        return True


def skill_of(suite: Path) -> Path:
    return suite.parents[1] if suite.parent.name == "evals" else suite.parent


def find_suites(skill_paths: Iterable[Path]) -> list[Path]:
    """The suites of these skills, each a folder or its SKILL.md. Of two versions, the later."""
    suites: dict[str, Path] = {}
    skills = dict.fromkeys(p.parent if p.name.lower() == "skill.md" else p for p in skill_paths)
    # A skill inside another is only one of its files.
    for skill in (skill for skill in skills if skills.keys().isdisjoint(skill.parents)):
        for file in (skill / SKILL_EVALS, skill / "evals" / SKILL_EVALS):
            if suite := _suite(file):
                suites[json.dumps(suite.get("skill_name") or suite["evals"])] = file
    return list(suites.values())


def read_suite(path: Path, settings: Settings, root: Path) -> QuestionFile:
    # `expected_output` describes a good result, and no answer would match it word for word.
    plain = replace(settings, judge=False, match=None, columns={})
    reader = RowReader(os.path.relpath(path, root), plain)
    inputs = _Inputs(path)
    questions = []
    for row, question in reader.read(listed_rows((_suite(path) or {}).get("evals"), path)):
        try:
            questions.append(_as_eval(question, row, inputs, settings))
        except UsageError as error:
            raise UsageError(f"{question.task.origin}: {error}") from None
    note = f"{reader.file}: an Agent Skills suite"
    if inputs.left_out:
        note += f"; not given as input, since the skill itself holds them: {some(inputs.left_out)}"
    return QuestionFile(tuple(questions), note)


def _suite(path: Path) -> dict[str, Any] | None:
    data = read_json(path) if os.path.isfile(path) else None
    return data if isinstance(data, dict) and isinstance(data.get("evals"), list) else None


def _as_eval(
    question: Question, row: FileMapping, inputs: "_Inputs", settings: Settings
) -> Question:
    files = tuple(
        {file.path: file for name in _list(row, "files") for file in inputs.read(name)}.values()
    )
    written = map(_statement, [*_list(row, "expectations"), *_list(row, "assertions")])
    expectations = tuple(dict.fromkeys(filter(None, written)))
    if len(expectations) > MAX_EXPECTATIONS:
        raise UsageError(f"past the limit of {MAX_EXPECTATIONS} expectations; split this eval")
    if not expectations and question.reference:
        expectations = (f"The result is as this describes: {question.reference}",)
    listing = "".join(f"\n- {file.path}" for file in files)
    task = replace(
        question.task,
        digest=digest(question.task.digest, files, expectations, settings.setup),
        uses_workspace=True,
        uses_judge=bool(expectations),
        scored=question.task.scored or bool(expectations),
        metadata={k: v for k, v in question.task.metadata.items() if k not in _OWN_KEYS},
    )
    prompt = question.prompt + (listing and f"\n\nInput files, in the working folder:{listing}")
    return replace(question, task=task, prompt=prompt, files=files, expectations=expectations)


def _list(row: FileMapping, key: str) -> list[Any]:
    value = row.get(key) or []
    return value if isinstance(value, list) else [value]


def _statement(item: object) -> str:
    """Some suites have objects, such as {"name": ..., "text": ...}. A judge can read those too."""
    if isinstance(item, dict):
        item = item.get("text") or item
    return item.strip() if isinstance(item, str) else json.dumps(item, ensure_ascii=False)


class _Inputs:
    """The input files of one suite, each read once. They keep the paths that the suite gives."""

    def __init__(self, suite: Path) -> None:
        self._suite = suite.resolve()
        self._skill = skill_of(self._suite)
        self._contents: dict[Path, bytes] = {}
        self._size = 0
        self.left_out: set[str] = set()

    def read(self, name: object) -> Iterator[File]:
        """A file, or the files of a folder."""
        if not isinstance(name, str) or not name.strip() or "\0" in name:
            raise UsageError(f"files must list paths, not {name!r:.60}")
        given = PurePosixPath(name.replace("\\", "/"))
        if given.is_absolute() or {"..", ".git"} & set(given.parts) or not given.parts:
            raise UsageError(f"files: {name!r} must be a path within the skill's folder")
        tops = [top for top in (self._skill, self._suite.parent) if os.path.exists(top / given)]
        if not tops:
            raise UsageError(f"files: {self._skill / given} does not exist; add it, or drop it")
        found = tops[0] / given
        for path in sorted(found.rglob("*")) if found.is_dir() else [found]:
            shown, real = path.relative_to(tops[0]).as_posix(), Path(os.path.realpath(path))
            if not real.is_relative_to(self._skill):
                raise UsageError(f"files: {shown} is a link out of the skill; put a copy there")
            if real == self._suite:
                raise UsageError(f"files: {name!r} would show the agent {SKILL_EVALS}; drop it")
            if real.is_file() and self._is_the_skill(real.relative_to(self._skill)):
                self.left_out.add(shown)
            elif real.is_file():
                yield File(shown, self._content(real), os.access(real, os.X_OK))

    def _is_the_skill(self, file: Path) -> bool:
        first, manifest = file.parts[0], self._skill / "SKILL.md"
        is_page = first.lower().endswith(".md") and manifest.is_file()
        return first.lower() in _SKILL_ITSELF or (
            is_page and os.fsencode(first) in self._content(manifest)
        )

    def _content(self, path: Path) -> bytes:
        if path not in self._contents:
            self._size += path.stat().st_size
            if self._size > MAX_INPUT_BYTES:
                raise UsageError(f"files: past the limit of {MAX_INPUT_BYTES >> 20} MB for a suite")
            try:
                self._contents[path] = path.read_bytes()
            except OSError as error:
                raise UsageError(f"files: cannot read {path}: {error.strerror}") from None
        return self._contents[path]
