"""Question files as tasks."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_armeval.config.files import Table
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Message, Task
from pytest_armeval.records.codec import digest
from pytest_armeval.tasks.columns import FIELDS, Columns
from pytest_armeval.tasks.rows import NO_QUESTION, SUFFIXES, WORKBOOKS, read_rows

MAX_QUESTIONS = 100_000
MAX_ID_LENGTH = 200
_ROLES = ("system", "user", "assistant")
_WORD = re.compile(r"[a-z0-9]+")


@dataclass(frozen=True, kw_only=True)
class Question:
    """`history` comes before `prompt`. `follow_ups` are those that `session_turns` leaves.

    Any one of `references` is a right answer.
    """

    task: Task
    prompt: str
    history: tuple[Message, ...] = ()
    follow_ups: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    expected_topics: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()

    @property
    def reference(self) -> str | None:
        """The references as one text, for the judge."""
        if len(self.references) > 1:
            return "\n- ".join(("Any one of these is right:", *self.references))
        return next(iter(self.references), None)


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
    name = os.path.relpath(path, root)
    columns = Columns(settings.columns)
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    questions: dict[str, Question] = {}
    spellings: dict[str, str] = {}
    for row in read_rows(path, columns):
        if not any(value not in (None, "") for value in row.values()):
            continue
        try:
            if (keys := tuple(row)) not in layouts:
                layouts[keys] = columns.assign(keys)
            question = _question(row, layouts[keys], name, settings, spellings)
            _check_new(question.task, questions)
        except UsageError as error:
            raise UsageError(f"{name}:{row.line}: {error}") from None
        questions[question.task.id] = question
    if not questions:
        raise UsageError(f"{name}: holds no question; add one, or remove the file")
    return QuestionFile(tuple(questions.values()), f"{name}: {_columns_used(layouts)}")


def _check_new(task: Task, earlier: dict[str, Question]) -> None:
    if task.id in earlier:
        raise UsageError(
            f"has the same id as {earlier[task.id].task.origin}, {task.id.partition('::')[2]!r}; "
            "give each row an id of its own, or remove one"
        )
    if len(earlier) == MAX_QUESTIONS:
        raise UsageError(f"past the limit of {MAX_QUESTIONS:,} questions a file; split it")


def _columns_used(layouts: dict[tuple[str, ...], dict[str, str]]) -> str:
    used = {column: field for layout in layouts.values() for field, column in layout.items()}
    rest = {key: None for keys, each in layouts.items() for key in keys if key not in each.values()}
    names = (
        field if column == field else f"{column} as {field}"
        for field in FIELDS
        for column in used
        if used[column] == field
    )
    return f"columns {', '.join(names)}" + (f"; metadata {', '.join(rest)}" if rest else "")


def _question(
    row: Table, layout: dict[str, str], file: str, settings: Settings, spellings: dict[str, str]
) -> Question:
    if "question" not in layout:
        raise UsageError(f"among {', '.join(map(repr, row))}, {NO_QUESTION}")
    values = {field: row[column] for field, column in layout.items()}
    history, prompt = _conversation(values["question"])
    follow_ups = _stripped(values, "follow_ups")
    content: dict[str, Any] = {
        "prompt": prompt,
        "history": history,
        "follow_ups": follow_ups[: settings.session_turns and settings.session_turns - 1],
        "references": _stripped(values, "reference"),
        "expected_topics": _topics(values),
        "contains": _items(values, "contains"),
        "not_contains": _items(values, "not_contains"),
        "regex": tuple(map(_pattern, _items(values, "regex"))),
    }
    match = settings.match if content["references"] else None
    checked = match or content["contains"] or content["not_contains"] or content["regex"]
    if not (checked or settings.judge or settings.check):
        raise UsageError(
            "nothing would score this question; pass --judge, or --armeval-match=contains "
            "with a reference, or give it contains, not_contains or regex"
        )
    skill = _label(values, "expected_skill")
    used = layout.values()
    task = Task(
        id=f"{file}::{_id(values) or _made_id(history, prompt, follow_ups)}",
        kind="question",
        digest=digest(*content.values(), match, skill),
        origin=f"{file}:{row.line}",
        uses_judge=settings.judge,
        category=_group(values, "category", spellings),
        difficulty=_group(values, "difficulty", spellings),
        expected_skill=skill,
        metadata={
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in row.items()
            if key not in used and value not in (None, "")
        },
    )
    return Question(task=task, **content)


def _id(values: dict[str, Any]) -> str | None:
    given = _label(values, "id")
    if given and (len(given) > MAX_ID_LENGTH or not given.isprintable()):
        raise UsageError(f"an id must be printable and at most {MAX_ID_LENGTH} characters long")
    return given


def _made_id(history: tuple[Message, ...], prompt: str, follow_ups: tuple[str, ...]) -> str:
    """From what is asked, so that it survives a new row above it or a corrected reference."""
    words = _WORD.findall(prompt[:40].lower())[:4]
    return "-".join((*words, digest(history, prompt, follow_ups)[:10]))


def _conversation(value: object) -> tuple[tuple[Message, ...], str]:
    history: list[Message] = []
    if isinstance(value, list) and value:
        *history, last = map(_message, value)
        if last["role"] != "user":
            raise UsageError("the last message must be the user's; put the answer in reference")
        value = last["content"]
    if not (prompt := _text(value, "question").strip()):
        raise UsageError("the question is empty; fill it in, or remove the row")
    return tuple(history), prompt


def _message(item: object) -> Message:
    message = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {}
    role, content = str(message.get("role")).lower(), message.get("content")
    parts = content if isinstance(content, list) else [content]
    texts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if role not in _ROLES or not all(isinstance(text, str) for text in texts):
        raise UsageError(f"a chat message needs a role ({', '.join(_ROLES)}) and text as content")
    return {"role": role, "content": "\n".join(texts).strip()}


def _text(value: object, field: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        raise UsageError(f"{field} must be text; put quotes around it")
    return "" if value is None else json.dumps(value)


def _label(values: dict[str, Any], field: str) -> str | None:
    if field not in values:
        return None
    return " ".join(_text(values[field], field).split()) or None


def _group(values: dict[str, Any], field: str, spellings: dict[str, str]) -> str | None:
    """Easy and easy are one group, spelt as where the file first has it."""
    label = _label(values, field)
    return label and spellings.setdefault(label.casefold(), label)


def _items(values: dict[str, Any], field: str) -> tuple[str, ...]:
    """Spaces at an item's ends may matter to a check; the newline that ends a YAML block not."""
    if (value := values.get(field)) is None:
        return ()
    texts = [_text(item, field) for item in (value if isinstance(value, list) else [value])]
    return tuple([text.rstrip("\n") for text in texts if text.strip()])


def _stripped(values: dict[str, Any], field: str) -> tuple[str, ...]:
    return tuple(map(str.strip, _items(values, field))) if field in values else ()


def _topics(values: dict[str, Any]) -> tuple[str, ...]:
    if isinstance(text := values.get("expected_topics"), str):
        return tuple(filter(None, map(str.strip, re.split("[,;\n]", text))))
    return _stripped(values, "expected_topics")


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise UsageError(f"the regex {text[:60]!r} is not valid: {error}") from None
    return text
