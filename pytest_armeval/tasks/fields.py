"""The values of one row of a question file, each as the type that its field wants."""

import json
import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from pytest_armeval.errors import UsageError
from pytest_armeval.records import Message
from pytest_armeval.tasks.replies import folded

_ROLES = ("system", "user", "assistant")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
LETTERS = tuple(ascii_uppercase)


class Fields:
    """`layout` gives the column of each field that the row has."""

    def __init__(self, row: Mapping[str, Any], layout: Mapping[str, str]) -> None:
        self.values = {field: row[column] for field, column in layout.items()}
        self.metadata = {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in row.items()
            if key not in layout.values() and value not in (None, "")
        }

    def label(self, field: str) -> str | None:
        return " ".join(_text(self.values.get(field), field).split()) or None

    def truth(self, field: str) -> bool | None:
        if field not in self.values:
            return None
        if (word := (self.label(field) or "").lower()) not in _TRUTH:
            raise UsageError(f"{field} must be true or false, not {word[:60]!r}")
        return _TRUTH[word]

    def items(self, field: str) -> tuple[str, ...]:
        """Spaces at an item's ends may matter to a check; the newline of a YAML block does not."""
        if (value := self.values.get(field)) is None:
            return ()
        texts = [_text(item, field) for item in (value if isinstance(value, list) else [value])]
        return tuple([text.rstrip("\n") for text in texts if text.strip()])

    def texts(self, field: str) -> tuple[str, ...]:
        return tuple(map(str.strip, self.items(field)))

    def topics(self) -> tuple[str, ...]:
        if isinstance(text := self.values.get("expected_topics"), str):
            return tuple(filter(None, map(str.strip, re.split("[,;\n]", text))))
        return self.texts("expected_topics")

    def choices(self) -> tuple[str, ...]:
        """A list, or a mapping from A, B and so on."""
        given = self.values.get("choices") or []
        if isinstance(given, dict):
            if tuple(map(str.upper, given)) != LETTERS[: len(given)]:
                raise UsageError("choices must be a list, or a mapping from A, B, C and so on")
            given = list(given.values())
        listed = given if isinstance(given, list) else [given]
        choices = tuple([_text(item, "choices").strip() for item in listed])
        # Passed over, it would move the letters of those after it.
        if not all(choices):
            raise UsageError("one of the choices is empty; fill it in, or remove it")
        return choices

    def conversation(self) -> tuple[tuple[Message, ...], str]:
        """The earlier messages, and the prompt."""
        value = self.values["question"]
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


def with_choices(prompt: str, choices: tuple[str, ...]) -> str:
    if not 2 <= len(choices) <= len(LETTERS):
        raise UsageError(
            f"choices must be a list of 2 to {len(LETTERS)} texts; in CSV, put each on a line"
        )
    listed = "\n".join(map("{}. {}".format, LETTERS, choices))
    return f"{prompt}\n\n{listed}\n\nStart your reply with the letter of the right choice."


def letter_of(reference: str, choices: tuple[str, ...]) -> str:
    """A reference is a choice's letter, or else its text."""
    letters = LETTERS[: len(choices)]
    if (letter := re.sub(r"^\(|[.)]$", "", reference).upper()) in letters:
        return letter
    for letter, choice in zip(letters, choices, strict=True):
        if folded(choice) == folded(reference):
            return letter
    doubt = ", and a position could count from 0 or from 1" if reference.isdigit() else ""
    raise UsageError(
        f"the reference {reference[:60]!r} is none of the choices{doubt}; "
        f"give its letter, A to {letters[-1]}, or its text"
    )
