"""Question files as tasks."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pytest_armeval import regexes
from pytest_armeval.config.data import FileMapping
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, Message, Start, Task, digest
from pytest_armeval.rules.reading import read_rules
from pytest_armeval.rules.skills import skill_rules, trigger_rules
from pytest_armeval.tasks.columns import FIELDS, Columns
from pytest_armeval.tasks.fields import LETTERS, Fields, letter_of, with_choices
from pytest_armeval.tasks.replies import folded
from pytest_armeval.tasks.rows import NO_QUESTION, SUFFIXES, WORKBOOKS, read_rows
from pytest_armeval.text import shorten

MAX_QUESTIONS = 100_000
MAX_ID_LENGTH = 200
# Of a prompt or a reference, in the record that the report shows.
MAX_SHOWN = 2000
_WORD = re.compile(r"[a-z0-9]+")


@dataclass(frozen=True, kw_only=True)
class Question:
    """`history` comes before `prompt`. `follow_ups` are those that `session_turns` leaves.

    Any one of `references` is a right answer; with `choices`, they are letters. `match` is how
    the answer is held against them. Only a skill's eval has `files` and `expectations`.
    """

    task: Task
    prompt: str
    history: tuple[Message, ...] = ()
    follow_ups: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    match: Literal["contains", "exact"] | None = None
    expected_topics: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    expectations: tuple[str, ...] = ()

    @property
    def reference(self) -> str | None:
        """The references as one text, for the judge."""
        return _one_text(self.references, self.choices)


@dataclass(frozen=True)
class QuestionFile:
    """`note` says which columns were used, for the header."""

    questions: tuple[Question, ...]
    note: str


def is_question_file(path: Path, *, named: bool) -> bool:
    """`named`: given on the command line. A workbook counts until it is saved as CSV."""
    suffix = path.suffix.lower()
    if not named and not path.name.lower().startswith("eval_"):
        return False
    if suffix in WORKBOOKS:
        return named or not path.with_suffix(".csv").exists()
    return suffix in SUFFIXES and path.name not in TASK_FILES


def read_questions(path: Path, settings: Settings, root: Path) -> QuestionFile:
    reader = RowReader(os.path.relpath(path, root), settings)
    questions = tuple(question for _, question in reader.read(read_rows(path, reader.columns)))
    return QuestionFile(questions, f"{reader.file}: {_columns_used(reader.layouts)}")


class RowReader:
    """Turns the rows of one file into questions. `layouts` has each set of columns that it met."""

    def __init__(self, file: str, settings: Settings) -> None:
        self.file, self.columns, self._settings = file, Columns(settings.columns), settings
        self.layouts: dict[tuple[str, ...], dict[str, str]] = {}
        self._spellings: dict[str, str] = {}

    def read(self, rows: Iterable[FileMapping]) -> Iterator[tuple[FileMapping, Question]]:
        origins: dict[str, str] = {}
        for row in rows:
            if not any(value not in (None, "") for value in row.values()):
                continue
            origin = f"{self.file}:{row.line}"
            try:
                fields = Fields(row, self._layout(tuple(row)))
                question = self._question(fields, origin)
                _check_new(question.task, origins)
            except UsageError as error:
                raise UsageError(f"{origin}: {error}") from None
            if own := fields.values.get("rules"):
                rules = (*read_rules(own, origin), *question.task.rules)
                question = replace(question, task=replace(question.task, rules=rules))
            origins[question.task.id] = origin
            yield row, question
        if not origins:
            raise UsageError(f"{self.file}: holds no question; add one, or remove the file")

    def _layout(self, keys: tuple[str, ...]) -> dict[str, str]:
        if keys not in self.layouts:
            needs_key = bool(self._settings.judge or self._settings.match)
            self.layouts[keys] = self.columns.assign(keys, needs_key=needs_key)
            if "question" not in self.layouts[keys]:
                raise UsageError(f"among {', '.join(map(repr, keys))}, {NO_QUESTION}")
        return self.layouts[keys]

    def _question(self, fields: Fields, origin: str) -> Question:
        settings = self._settings
        history, prompt = fields.conversation()
        follow_ups, references = fields.texts("follow_ups"), fields.texts("reference")
        match = settings.match
        if choices := fields.choices():
            prompt = with_choices(prompt, choices)
            references = tuple(letter_of(each, choices) for each in references)
            match = match or (None if settings.judge else "contains")
        content: dict[str, Any] = {
            "prompt": prompt,
            "history": history,
            "follow_ups": follow_ups[: settings.session_turns and settings.session_turns - 1],
            "references": references,
            "choices": choices,
            "match": match if references else None,
            "expected_topics": fields.topics(),
            "contains": fields.items("contains"),
            "not_contains": fields.items("not_contains"),
            "regex": tuple(map(regexes.checked, fields.items("regex"))),
        }
        skill, trigger = fields.label("expected_skill"), fields.truth("should_trigger")
        if skill and trigger is not None:
            raise UsageError("expected_skill and should_trigger say the same thing; keep one")
        # A row of a trigger set asks only whether the skill is opened.
        judged = settings.judge and (trigger is None or bool(references))
        checked = any(content[key] for key in ("match", "contains", "not_contains", "regex"))
        reference = _one_text(references, choices)
        task = Task(
            id=f"{self.file}::{_id(fields) or _made_id(history, prompt, follow_ups)}",
            kind="question",
            digest=digest(*content.values(), skill, trigger),
            origin=origin,
            start=Start(setup=settings.setup or None),
            uses_judge=judged,
            category=self._group(fields.label("category")),
            difficulty=self._group(fields.label("difficulty")),
            expected_skill=skill,
            rules=skill_rules(skill) if trigger is None else trigger_rules(trigger),
            scored=judged or checked,
            prompt=shorten("\n\n".join((prompt, *content["follow_ups"])), MAX_SHOWN),
            reference=reference and shorten(reference, MAX_SHOWN),
            metadata=fields.metadata,
        )
        return Question(task=task, **content)

    def _group(self, label: str | None) -> str | None:
        """Easy and easy are one group, spelt as where the file first has it."""
        return label and self._spellings.setdefault(folded(label), label)


def _one_text(references: tuple[str, ...], choices: tuple[str, ...]) -> str | None:
    if choices:
        references = tuple(f"{each}. {choices[LETTERS.index(each)]}" for each in references)
    if len(references) > 1:
        return "\n- ".join(("Any one of these is right:", *references))
    return next(iter(references), None)


def _check_new(task: Task, earlier: dict[str, str]) -> None:
    if task.id in earlier:
        raise UsageError(
            f"has the same id as {earlier[task.id]}, {task.id.partition('::')[2]!r}; "
            "give each row an id of its own, or remove one"
        )
    if len(earlier) == MAX_QUESTIONS:
        raise UsageError(f"past the limit of {MAX_QUESTIONS:,} questions a file; split it")


def _columns_used(layouts: dict[tuple[str, ...], dict[str, str]]) -> str:
    used = {column: field for layout in layouts.values() for field, column in layout.items()}
    rest = {key: None for keys, each in layouts.items() for key in keys if key not in each.values()}
    ordered = sorted(used.items(), key=lambda pair: [*FIELDS].index(pair[1]))
    names = (field if column == field else f"{column} as {field}" for column, field in ordered)
    return f"columns {', '.join(names)}" + (f"; metadata {', '.join(rest)}" if rest else "")


def _id(fields: Fields) -> str | None:
    given = fields.label("id")
    if given and (len(given) > MAX_ID_LENGTH or not given.isprintable()):
        raise UsageError(f"an id must be printable and at most {MAX_ID_LENGTH} characters long")
    return given


def _made_id(history: tuple[Message, ...], prompt: str, follow_ups: tuple[str, ...]) -> str:
    """From what is asked, so that it survives a new row above it or a corrected reference."""
    words = _WORD.findall(prompt[:40].lower())[:4]
    return "-".join((*words, digest(history, prompt, follow_ups)[:10]))
