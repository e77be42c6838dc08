"""Which tests passed, from a JUnit report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree


@dataclass(frozen=True)
class Case:
    """`outcome` is "passed", or the report's word for what happened."""

    group: str
    name: str
    outcome: str

    @property
    def id(self) -> str:
        return f"{self.group}::{self.name}" if self.group else self.name


def read_cases(report: str) -> tuple[Case, ...]:
    """Raises ValueError if it is not XML."""
    try:
        top = ElementTree.fromstring(report.encode(errors="surrogateescape"))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(error) from None
    return tuple(
        Case(
            case.get("classname", ""),
            case.get("name", ""),
            next((e.tag for e in case if e.tag in ("failure", "error", "skipped")), "passed"),
        )
        for case in top.iter("testcase")
    )


def first_unmet(wanted: Sequence[str], cases: Sequence[Case]) -> str | None:
    """Why one of these tests does not count as passed. A bare name covers all its parameters."""
    outcomes: dict[str, set[str]] = {}
    for case in cases:
        for name in (case.name, case.name.partition("[")[0]):
            for key in (name, f"{case.group}::{name}", f"{case.group}.{name}"):
                outcomes.setdefault(key, set()).add(case.outcome)
    for test in wanted:
        found = outcomes.get(test) or outcomes.get(_as_pytest_reports(test))
        if not found:
            return f"{test} never ran"
        if found != {"passed"}:
            return f"{test} {'was skipped' if found <= {'passed', 'skipped'} else 'failed'}"
    return None


def _as_pytest_reports(node_id: str) -> str:
    path, bracket, parameters = node_id.partition("[")
    dotted = re.sub(r"\.py::|::|/", ".", path.removeprefix("./"))
    return dotted + bracket + parameters
