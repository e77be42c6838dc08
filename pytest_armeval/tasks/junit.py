"""Which tests passed, from the JUnit reports that a grader writes."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree import ElementTree

from pytest_armeval.workspace.workspace import Workspace

# With a dot, so that no glob of a grader's leads it to read the pipe.
_PREFIX = ".junit-"
# The pipe's reader is in the sandbox, as no pipe leads out of a virtual machine.
_KEEP_EACH = """mkfifo "$0" 2>/dev/null || exec "$@"
cat <"$0" >"$0.all" &
{ "$@" 8>&-; } 8>"$0"
code=$?; wait; exit $code"""
_MENTION = re.compile(r"\bARMEVAL_JUNIT\b")
_WRITTEN_TO = re.compile(r"""(=|> ?| (--\S+|-o) |\b(cp|mv|tee) (\S+ )?)["']?\$\{?ARMEVAL_JUNIT""")
_PROLOGUE = re.compile(r"\ufeff?<\?xml[^>]*>|<!DOCTYPE[^>[]*>")
_OUTCOMES = ("failure", "error", "skipped")


@dataclass(frozen=True)
class Case:
    """`outcome` is "passed", or the report's word for what happened, and `message` says why."""

    group: str
    name: str
    outcome: str
    message: str = field(default="", compare=False)
    file: str = ""

    @property
    def id(self) -> str:
        return f"{self.group}::{self.name}" if self.group else self.name


def reporting(grader: str, scripts: str, home: str) -> tuple[str, dict[str, str], tuple[str, ...]]:
    """A grader's command, its variables, and what to run it in, so that no report is overwritten.

    Each mention of the variable gets a file of its own. pytest may start from anywhere, and
    gets a pipe. Other runners cannot: Node's, for one, calls fsync.
    """
    first, pipe = f"{home}/{_PREFIX}0.xml", f"{home}/{_PREFIX}pytest.xml"
    env = {"ARMEVAL_JUNIT": first}
    # One that reads its report back must find it where it was written.
    if _MENTION.search(_WRITTEN_TO.sub("", f"{grader}\n{scripts}")):
        return grader, env | {"PYTEST_ADDOPTS": shlex.quote(f"--junitxml={first}")}, ()
    command, *rest = _MENTION.split(grader)
    for number, text in enumerate(rest):
        name = f"ARMEVAL_JUNIT_{number}" if number else "ARMEVAL_JUNIT"
        env[name] = f"{home}/{_PREFIX}{number}.xml"
        command += name + text
    env["PYTEST_ADDOPTS"] = shlex.quote(f"--junitxml={pipe}")
    return command, env, ("/bin/sh", "-c", _KEEP_EACH, pipe)


def collected(workspace: Workspace) -> list[tuple[Case, ...]]:
    """The cases of each report that the grader wrote, in order."""
    reports = []
    files = workspace.home.glob(f"{_PREFIX}*")
    for file in sorted(files, key=lambda f: (f.lstat().st_mtime_ns, len(f.name), f.name)):
        with suppress(OSError):
            reports += read_reports(workspace.read(file.name, home=True))
    return reports


def read_reports(text: str) -> list[tuple[Case, ...]]:
    """From one XML document, or several in a row. One that was cut short is passed over."""
    with suppress(ValueError):
        return [_cases(_parse(text))]
    with suppress(ValueError):
        return list(map(_cases, _parse(f"<all>{_PROLOGUE.sub('', text)}</all>")))
    documents = _PROLOGUE.split(text)
    return [report for each in documents if each != text for report in read_reports(each)]


def _cases(top: ElementTree.Element) -> tuple[Case, ...]:
    # pytest leaves the test in which it was stopped without a name.
    return tuple(_case(element) for element in top.iter("testcase") if element.get("name"))


def _parse(text: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text.encode(errors="surrogateescape"))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(error) from None


def _case(element: ElementTree.Element) -> Case:
    group, name, file = (element.get(key, "").strip() for key in ("classname", "name", "file"))
    for child in element:
        if child.tag in _OUTCOMES:
            message = (child.get("message") or child.text or "").strip()
            return Case(group, name, child.tag, message, file)
    return Case(group, name, "passed", file=file)


def merged(reports: Sequence[tuple[Case, ...]]) -> tuple[Case, ...]:
    """A test that ran again has its last result."""
    last = {case.id: number for number, report in enumerate(reports) for case in report}
    return tuple(case for n, report in enumerate(reports) for case in report if last[case.id] == n)


def first_unmet(wanted: Sequence[str], cases: Sequence[Case]) -> str | None:
    """Why one of these tests, classes, files or folders does not count as passed."""
    tests: dict[str, set[str]] = {}
    groups: dict[str, set[str]] = {}
    for case in cases:
        for name in (case.name, case.name.partition("[")[0]):
            for key in (name, f"{case.group}::{name}", f"{case.group}.{name}"):
                tests.setdefault(key, set()).add(case.outcome)
        for group in (case.group, case.file, *case.name.split(" > ")[:-1]):
            if group:
                groups.setdefault(_dotted(group), set()).add(case.outcome)
    for test in wanted:
        outcomes = _outcomes(test.strip(), tests, groups)
        if not outcomes:
            return f"{test} never ran"
        if outcomes != {"passed"}:
            return f"{test} {'was skipped' if outcomes <= {'passed', 'skipped'} else 'failed'}"
    return None


def _outcomes(test: str, tests: dict[str, set[str]], groups: dict[str, set[str]]) -> set[str]:
    if found := tests.get(test) or tests.get(_dotted(test)):
        return found
    for pattern in _spellings(test):
        if found := _matching(rf"{pattern}\Z", tests if "::" in test else {}):
            return found
        if found := _matching(rf"{pattern}(\.|\Z)", groups):
            # A class or a file may hold tests for other platforms.
            return found - {"skipped"} or found
    return set()


def _spellings(test: str) -> Iterator[str]:
    """pytest's names start at its rootdir, which may be above or below where this path starts."""
    yield rf"^{re.escape(_dotted(test))}"
    yield rf"\.{re.escape(_dotted(test))}"
    path = test.partition("::")[0]
    for slash in re.finditer("/", path if path.endswith(".py") else ""):
        yield rf"^{re.escape(_dotted(test[slash.end() :]))}"


def _matching(pattern: str, outcomes: dict[str, set[str]]) -> set[str]:
    keys = filter(re.compile(pattern).search, outcomes)
    return {outcome for key in keys for outcome in outcomes[key]}


def _dotted(node_id: str) -> str:
    path, bracket, parameters = node_id.partition("[")
    dotted = re.sub(r"\.py(::|$)|::|/", ".", path.removeprefix("./")).rstrip(".")
    return dotted + bracket + parameters
