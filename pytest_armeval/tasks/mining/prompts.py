"""A mined task's prompt: enough to pass the hidden tests, and nothing of how it was done."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_armeval.errors import TrialError
from pytest_armeval.records import Reply
from pytest_armeval.tasks.mining import messages
from pytest_armeval.tasks.mining.cases import Excerpt
from pytest_armeval.tasks.mining.changes import words
from pytest_armeval.tasks.mining.history import Parts, Unfit
from pytest_armeval.tasks.mining.interface import Interface, is_private
from pytest_armeval.tasks.mining.paths import is_data, is_snapshot
from pytest_armeval.text import some

MOST_QUOTED_LINES, MOST_UNQUOTED_LINES = 50, 30
_DIFF_CHARACTERS = 12_000
_INLINE_SNAPSHOT = re.compile(r"InlineSnapshot\(|\bsnapshot\(|assert_\w*snapshot!")
_CLOCK = re.compile(r"perf_counter|\btime\.(time|monotonic)\(|performance\.now\(")
_REQUEST = """\
Below are a commit's message, its change to the code and its change to the tests. Write the bug \
report or feature request that this commit answered, as a user would have written it beforehand.

Say what goes wrong, with an input, and what is expected. Give every name, signature and message \
that the new tests rely on and that could not be guessed. Do not say how to fix it or where in \
the code the fault lies, and do not mention the commit or the tests. Reply with the report alone.

<message>
{message}
</message>

<code>
{code}
</code>

<tests>
{tests}
</tests>
"""


class Unfair(Unfit):
    """No prompt could be made from which an agent can pass the commit's tests."""


@dataclass(frozen=True)
class MinedPrompt:
    """It was `cut` if the text that it was made from spelled out the fix.

    `unseen` is the tests' new data that it does not show, which may be input or expected output.
    """

    text: str
    cut: bool = False
    unseen: tuple[str, ...] = ()


def check_tests(parts: Parts) -> None:
    """Refuse tests that hold any other right fix to the details of this one."""
    if snapshots := [
        t.path for t in parts.tests if is_snapshot(t.path) and (t.new or t.new_binary)
    ]:
        raise Unfair(f"its tests compare with an exact snapshot of new output: {some(snapshots)}")
    if any(_CLOCK.search(test.added) for test in parts.tests):
        raise Unfair("its tests measure time, which depends on what else the machine is doing")


def from_message(
    message: str, parts: Parts, interface: Interface, cases: Sequence[Excerpt]
) -> MinedPrompt:
    """The message, with the first new case as an example, as a bug report would give one."""
    whole = messages.without_bookkeeping(message)
    quotes = messages.quotes_fix(parts.code, parts.tests)
    request = messages.cut(whole, lambda text: quotes(text) or messages.describes_method(text))
    was_cut, thin = request.split() != whole.split(), messages.is_thin(request)
    private = set(filter(is_private, words("\n".join(change.after for change in parts.code))))
    quoted, rest = _quote(cases, thin, private)
    if thin and (rest or not quoted):
        fault = "spells out the fix" if was_cut else "says too little"
        raise Unfair(f"its message {fault}, and its tests cannot stand in for it; try --model")
    if _test_lines(rest) > MOST_UNQUOTED_LINES:
        raise Unfair(
            "its new tests are too long to quote in a prompt; --model writes one without them"
        )
    unquoted = "\n".join(case.text for case in rest)
    _check_snapshots(unquoted)
    if inner := private & words(unquoted):
        raise Unfair(f"too many of its tests look at private parts of the code: {some(inner)}")
    text = "\n\n".join(filter(None, [request, *_examples(quoted, rest)]))
    return MinedPrompt(_with_interface(text, interface), was_cut, _unseen(parts, text))


def rewriting_request(message: str, parts: Parts) -> str:
    _check_snapshots("\n".join(test.added for test in parts.tests))
    return _REQUEST.format(
        message=messages.without_bookkeeping(message)[:_DIFF_CHARACTERS],
        code=parts.code_diff[:_DIFF_CHARACTERS],
        tests=parts.test_patch.decode(errors="replace")[:_DIFF_CHARACTERS],
    )


def from_reply(reply: Reply, parts: Parts, interface: Interface) -> MinedPrompt:
    """A model's bug report. The model saw the fix, so it is checked like a message."""
    if reply.cut_off:
        raise TrialError("the model's prompt was cut off")
    request = messages.cut(reply.text.strip(), messages.quotes_fix(parts.code, parts.tests))
    if not request:
        raise Unfair("the model's prompt is empty, or spells out the fix")
    was_cut = request.split() != reply.text.split()
    return MinedPrompt(_with_interface(request, interface), was_cut, _unseen(parts, request))


def _quote(
    cases: Sequence[Excerpt], thin: bool, private: set[str]
) -> tuple[list[Excerpt], list[Excerpt]]:
    """Those to quote and the rest. With few quoted, code that knows only the example fails.

    Needed are the first test, what has no title to name it by, and what uses `private` names,
    which no message explains. A thin message needs them all.
    """
    first = next((case for case in cases if case.title), None)
    needed = [c for c in cases if c is first or not c.title or private & words(c.text)]
    rest, room = list(cases), MOST_QUOTED_LINES
    for case in sorted(cases, key=lambda case: (is_data(case.path), case not in needed)):
        wanted = thin or case in needed or _test_lines(rest) > MOST_UNQUOTED_LINES
        if wanted and len(case.lines) <= room:
            rest.remove(case)
            room -= len(case.lines)
    return [case for case in cases if case not in rest], rest


def _unseen(parts: Parts, prompt: str) -> tuple[str, ...]:
    return tuple(
        test.path
        for test in parts.tests
        if test.new_binary or (is_data(test.path) and not words(test.added) <= words(prompt))
    )


def _test_lines(cases: Sequence[Excerpt]) -> int:
    return sum(len(case.lines) for case in cases if not is_data(case.path))


def _check_snapshots(unquoted: str) -> None:
    if _INLINE_SNAPSHOT.search(unquoted):
        raise Unfair("its tests compare with an exact snapshot of new output")


def _examples(quoted: Sequence[Excerpt], rest: Sequence[Excerpt]) -> Iterator[str]:
    for path in dict.fromkeys(case.path for case in quoted):
        code = "\n\n".join(case.text for case in quoted if case.path == path)
        yield f"Change the code so that this would pass in {path}:\n\n{_fenced(code)}"
    titles = {case.title: None for case in rest if case.title}
    if others := [title for title in titles if title not in {case.title for case in quoted}]:
        yield _listed("Other cases to get right:", others)


def _with_interface(text: str, interface: Interface) -> str:
    signatures = [f"`{each.text}` in {each.path}" for each in interface.signatures]
    said = words(text)
    names = [f"`{name}` in {path}" for name, path in interface.names.items() if name not in said]
    imports = [f"`{line}`" for line in interface.imports]
    strings = [f"`{string}`" for string in interface.strings if string not in text]
    lists = {
        "Use these names and signatures:": [*signatures, *names, *imports],
        "Use this exact text where it applies:": strings,
    }
    whole = "\n\n".join([text, *(_listed(title, items) for title, items in lists.items() if items)])
    return "\n".join(line.rstrip() for line in whole.split("\n"))


def _listed(title: str, items: Sequence[str]) -> str:
    return "\n- ".join([title, *items])


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}\n{code}\n{fence}"
