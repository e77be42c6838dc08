"""Which column of a question file holds which field."""

import difflib
import re
from collections.abc import Iterable, Mapping

from pytest_armeval.errors import UsageError, suggest

# Where a row has several names of one field, the first here is used.
FIELDS = {
    "id": (),
    "question": ("input", "prompt"),
    "reference": ("answer", "target", "ground_truth_chunk"),
    "expected_topics": (),
    "category": (),
    "difficulty": (),
    "follow_ups": (),
    "expected_skill": (),
    "contains": (),
    "not_contains": (),
    "regex": (),
}
# Misspelt, these would be kept as metadata, and answers would pass unchecked.
_CHECKS = ("contains", "not_contains", "regex", "follow_ups")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


_OWN_NAMES = {_plain(field): field for field in FIELDS}
_USUAL_NAMES = {_plain(name): field for field in FIELDS for name in (field, *FIELDS[field])}


class Columns:
    """Names match whatever their case, spaces, hyphens and underscores."""

    def __init__(self, table: Mapping[str, str]) -> None:
        mapped = dict(_mapped(left, right) for left, right in table.items())
        self._fields = mapped | {
            name: field for name, field in _USUAL_NAMES.items() if name not in mapped
        }

    def field(self, column: str) -> str | None:
        return self._fields.get(_plain(column))

    def assign(self, columns: Iterable[str]) -> dict[str, str]:
        """The column for each field that has one."""
        present: dict[str, str] = {}
        for column in columns:
            name = _plain(column)
            if name in present and name in self._fields:
                raise UsageError(f"{present[name]!r} and {column!r} are one name; keep one")
            present[name] = column
        assigned: dict[str, str] = {}
        for name, field in self._fields.items():
            if name in present:
                assigned.setdefault(field, present[name])
        for field in _CHECKS:
            if field not in assigned:
                unknown = [name for name in present if name not in self._fields]
                for name in difflib.get_close_matches(_plain(field), unknown, 1, 0.85):
                    raise UsageError(f"{present[name]!r} is not a field; did you mean {field!r}?")
        return assigned


def _mapped(left: str, right: str) -> tuple[str, str]:
    """An entry of `[columns]`, written either way round, as a column and its field."""
    for names in (_OWN_NAMES, _USUAL_NAMES):
        for field, column in ((left, right), (right, left)):
            if _plain(field) in names:
                return _plain(column), names[_plain(field)]
    raise UsageError(f"[columns] in the config: {left!r} is not a field; {suggest(left, FIELDS)}")
