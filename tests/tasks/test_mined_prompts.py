"""A mined prompt says all that its hidden tests need, and nothing of the fix."""

import functools
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.config.settings import Settings
from pytest_armeval.records import Reply
from pytest_armeval.tasks.mining import messages, prompts
from pytest_armeval.tasks.mining.cases import new_cases, title_of
from pytest_armeval.tasks.mining.changes import Change
from pytest_armeval.tasks.mining.drafts import write_task
from pytest_armeval.tasks.mining.history import Commit, History, Parts
from pytest_armeval.tasks.mining.interface import new_definitions, new_interface
from pytest_armeval.workspace.source import Source
from tests.support.repos import commit

CALC = "def add(a, b):\n    return abs(a) + b\n"
FIXED = "def add(a, b):\n    return operator.add(a, b)\n"
OLD_TEST = "import calc\n\n\ndef test_old():\n    assert calc.add(1, 1) == 2\n"
SIGN = "\n\ndef test_sign():\n    assert calc.add(-1, 0) == -1\n"
REPORT = "Adding a negative number loses its sign"


def cases(count):
    return "".join(f"\n\ndef test_{n}():\n    assert calc.add(-{n}, 0) < 1\n" for n in range(count))


@pytest.fixture
def prompt_of(tmp_path):
    """The prompt of a commit that changes calc.py and adds to its tests."""

    def make(code=FIXED, test=SIGN, message=REPORT, *, reply=None, base=(), files=(), passed=()):
        repo = tmp_path / "repo"
        commit(repo, {"calc.py": CALC, "tests/test_calc.py": OLD_TEST, **dict(base)})
        commit(
            repo, {"calc.py": code, "tests/test_calc.py": OLD_TEST + test, **dict(files)}, message
        )
        history = History(Source.open(None, repo, tmp_path), Settings(), ())
        [last] = history.commits(1, None)
        parts = history.take_apart(last)
        known = functools.partial(history.words_in_base, last)
        interface = new_interface(parts.code, parts.tests, known)
        prompts.check_tests(parts)
        if reply:
            prompts.rewriting_request(last.message, parts)
            return prompts.from_reply(Reply(reply, {}), parts, interface)
        return prompts.from_message(last.message, parts, interface, new_cases(parts.tests, passed))

    return make


def test_the_new_case_is_quoted_as_an_example(prompt_of):
    message = f"Fix #12: {REPORT} (#13)\r\n\r\nBump the version to 2.\r\n\r\n"
    message += "Closes #12\r\n-----\r\nSigned-off-by: test"
    assert prompt_of(message=message) == prompts.MinedPrompt(
        f"{REPORT}\n\nChange the code so that this would pass in tests/test_calc.py:\n\n"
        f"```\n{SIGN.strip()}\n```"
    )


@pytest.mark.parametrize(
    ("count", "message", "quoted"),
    [(4, REPORT, [1]), (19, REPORT, [1, 2, 3]), (4, "Fix signs", [1, 2, 3])],
)
def test_as_few_cases_are_quoted_as_will_do(prompt_of, count, message, quoted):
    text = prompt_of(test=cases(count), message=message, passed={"test_0"}).text
    assert [n for n in range(count) if f"add(-{n}," in text] == quoted
    named = re.findall(r"^- test_(\d+)$", text, re.M)
    assert list(map(int, named)) == list(range(quoted[-1] + 1, count))


@pytest.mark.parametrize(
    ("code", "use", "gained"),
    [
        (
            "def add(\n    a, b, *, wrap=(0, 1),\n) -> int: return a\n",
            "calc.add(1, 1, wrap=2)",
            "`def add(a, b, *, wrap=(0, 1)) -> int` in calc.py",
        ),
        (CALC + "def halve(n):\n    return n / 2\n", "calc.halve(2)", "`def halve(n)` in calc.py"),
        (
            CALC + "class Sum:\n    def __init__(self, start=0):\n        pass\n",
            "calc.Sum(start=1)",
            "`class Sum` in calc.py\n- `Sum: def __init__(self, start=0)` in calc.py",
        ),
        (CALC + "LARGEST = 99\n", "calc.LARGEST", "`LARGEST` in calc.py"),
        (
            CALC + "    raise ValueError(f'cannot add {a} to anything')\n",
            "raises('cannot add None')",
            "`cannot add {a} to anything`",
        ),
        (CALC + "    return {'carry': 1}\n", "calc.add(9, 9)['carry']", "`carry`"),
        ("def add(a, b, c=0): 1\n", "calc.add((1, 2), 3, ',')", "`def add(a, b, c=0)` in calc.py"),
        ("def add(a, b, depth=0): 1\n", "calc.add((1, 2), ',')", ""),
        ("def add(a, by=0): 1\n", "1\n    by = 2\n    add(by=by)", "`def add(a, by=0)` in calc.py"),
        (CALC + "    options.get('rounding')\n", "calc.add(rounding=1)", "`rounding`"),
        (CALC + "    add_flag('--dry-run')\n", "run('calc --dry-run 1')", "`--dry-run`"),
        (CALC + "    wrap: bool = False\n", "calc.Sum(wrap=True)", "`wrap` in calc.py"),
        (CALC + "    self.start = 0\n", "calc.Sum().start", "`start` in calc.py"),
        (CALC + "    UP = 2\n", "calc.Mode.UP", "`UP` in calc.py"),
        (CALC + "def sign(n): 1\n", "patch('calc.sign')", "`def sign(n)` in calc.py"),
        (CALC + "def _sign(n): 1\n", "calc._sign(1)", "`def _sign(n)` in calc.py"),
        (
            CALC + "class Sum:\n    def add(self): 1\n",
            "total.add()",
            "`Sum: def add(self)` in calc.py",
        ),
    ],
)
def test_the_prompt_gains_what_the_tests_use_and_the_base_lacks(prompt_of, code, use, gained):
    # That the base has the word somewhere does not tell of a new parameter.
    test, base = f"\n\ndef test_new():\n    assert {use}\n", {"README.md": "wrap start"}
    text = prompt_of(code, test, reply=REPORT, base=base).text
    assert text.partition(":\n- ")[2] == gained


def test_the_prompt_says_where_the_tests_import_a_new_name_from(prompt_of):
    test = (
        "import os\nfrom pkg import (\n    halve,\n)\n\n\ndef test_half():\n    assert halve(2)\n"
    )
    base, files = {"pkg/a.py": "def halve(n): 1\n"}, {"pkg/__init__.py": "from .a import halve\n"}
    text = prompt_of(test=test, base=base, files=files).text
    assert text.endswith("signatures:\n- `from pkg import (halve)`")


def test_a_test_of_a_private_name_is_quoted_as_nothing_else_says_what_it_does(prompt_of):
    private = "\n\ndef test_private():\n    assert calc._sign(-2) == -1\n"
    text = prompt_of(FIXED + "def _sign(n): 1\n", cases(2) + private).text
    assert (private.strip() in text, "- test_1\n" in text) == (True, True)
    assert text.endswith("- `def _sign(n)` in calc.py")


@pytest.mark.parametrize(
    ("content", "unseen"),
    [("usage\n", ()), ("usage\n" * 80, ("tests/a/help.txt",)), (b"\0\1", ("tests/a/help.txt",))],
    ids=["short", "long", "binary"],
)
def test_new_test_data_is_shown_or_flagged(prompt_of, content, unseen):
    prompt = prompt_of(files={"tests/a/help.txt": content})
    assert (SIGN.strip() in prompt.text, prompt.unseen) == (True, unseen)


def test_what_only_the_fix_uses_is_not_told(prompt_of):
    code = "def signed(a):\n    total = a  # negative\n    return total\n" + FIXED
    test = "\n\ndef test_negative():\n    total = calc.add(-1, 0)\n    assert total == -1\n"
    assert prompt_of(code, test, reply=REPORT).text == REPORT


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("export function f(a: A, b?: (x) => B): C {", "export function f(a: A, b?: (x) => B): C"),
        ("export const f = async (a): B => a + 1;", "export const f = async (a): B"),
        ("export const LIMIT = /secret/;", "export const LIMIT"),
        ("  static parse(text: string): Url {", "static parse(text: string): Url"),
        ("pub fn f<T>(a: T) -> Option<T> {", "pub fn f<T>(a: T) -> Option<T>"),
        ("func (s *Sum) Add(n int) {", "func (s *Sum) Add(n int)"),
        ("func Div(a, b int) (int, error) {", "func Div(a, b int) (int, error)"),
        ("  public int add(int a) {", "public int add(int a)"),
        ("  if (a) {\n  } else if (b) {\n  const c = f(a);\n  while (c) {", None),
    ],
)
def test_signatures_in_other_languages_end_before_their_bodies(source, header):
    change = Change("file", "", tuple(source.split("\n")), ())
    assert [signature.text for signature, _ in new_definitions(change)] == [header] * bool(header)


@pytest.mark.parametrize(
    "telling",
    [
        "It is `operator.add` from now on.",
        "So: return operator.add(a, b) there.",
        "Fixed by dropping the absolute value.",
        "Use the plain sum.",
        "Remove the abs() call.",
        "The check needs >= instead of > there.",
        "```\nreturn operator.add(a, b)\n```",
    ],
)
def test_a_message_loses_what_spells_out_the_fix(prompt_of, telling):
    prompt = prompt_of(message=f"{REPORT}\n\n`calc.add` gives 1.\n{telling}\n\nIt should give -1.")
    assert prompt.text.startswith(
        f"{REPORT}\n\n`calc.add` gives 1.\n\nIt should give -1.\n\nChange"
    )
    assert prompt.cut


def test_a_models_prompt_loses_the_fix_too(prompt_of):
    reply = f"{REPORT}. It needs operator.add."
    assert prompt_of(reply=reply) == prompts.MinedPrompt(f"{REPORT}.", cut=True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"files": {"tests/__snapshots__/a.ambr": "-1"}}, "exact snapshot of new output: tests/"),
        ({"files": {"tests/data/sum.golden": "-1"}}, "exact snapshot of new output: tests/"),
        ({"test": SIGN + "    assert x == snapshot('-1')\n", "reply": REPORT}, "exact snapshot"),
        ({"files": {"tests/__snapshots__/a.png": b"\0"}}, "exact snapshot of new output: tests/"),
        ({"test": SIGN + "    assert time.perf_counter() < 1\n"}, "measure time"),
        ({"test": cases(50)}, "new tests are too long to quote"),
        ({"test": cases(50), "message": "Fix #12"}, "its message says too little"),
        ({"test": cases(50), "message": "Sum with `operator.add`"}, "message spells out the fix"),
        ({"reply": "It needs operator.add."}, "spells out the fix"),
    ],
)
def test_an_unfair_task_is_refused_with_the_reason(prompt_of, options, reason):
    with pytest.raises(prompts.Unfair, match=reason):
        prompt_of(**options)


def excerpts(marked):
    """Of a file whose added lines start with +."""
    diff = "\n".join(line if line[:1] == "+" else f" {line}" for line in marked.split("\n"))
    return [case.text for case in new_cases([Change.from_diff("t", f"\n@@ \n{diff}")], ())]


def test_a_new_row_is_shown_with_its_table_and_its_test():
    table = '@parametrize("n", [\n    1,\n+    -1,\n])\ndef test_sign(n):\n    assert n\n\nx = 1'
    assert excerpts(f"+import os\n\n{table}") == [
        '@parametrize("n", [\n    ...\n    -1,\n...\ndef test_sign(n):\n    assert n'
    ]


def test_two_changes_in_one_test_show_it_once_and_whole():
    body = 'it("adds", () => {\n+  const a = -1;\n  const b = 0;\n+  expect(a + b);\n});'
    assert excerpts(body) == [body.replace("\n+", "\n")]


@pytest.mark.parametrize(
    ("name", "title"), [("test_a[1-[2]]", "test_a"), ("sum > keeps [] apart ", "keeps [] apart")]
)
def test_a_reports_name_leads_back_to_the_title(name, title):
    assert title_of(name) == title


@given(st.lists(st.text(" +-@(){}ab", max_size=8), max_size=12))
def test_any_text_is_quoted_with_every_added_line(lines):
    shown = {line.strip() for text in excerpts("\n".join(lines)) for line in text.split("\n")}
    assert {line[1:].strip() for line in lines if re.match(r"\+ *[^ )}]", line)} <= shown


@given(st.text())
def test_nothing_is_cut_that_gives_nothing_away(text):
    assert messages.cut(text, lambda _: False).split() == text.split()


@given(
    prompt=st.text(min_size=1) | st.text("a\t\n \x85\u2028", min_size=1),
    ids=st.lists(st.text(min_size=1), min_size=1, max_size=2),
)
def test_a_task_file_holds_any_text(tmp_path, prompt, ids):
    parts = Parts(b"", (), "", b"", (), ())
    file = write_task(tmp_path, Commit("1", "0123", ""), parts, prompt, must_pass=ids)
    keys = yaml.safe_load(file.read_bytes())
    assert (keys["prompt"], keys["base"], keys["must_pass"]) == (prompt, "0123", ids)


def test_code_with_tabs_is_still_a_block_that_formatters_leave(tmp_path):
    prompt = "Fix it:\n\tadd(1)\t# one"
    file = write_task(tmp_path, Commit("1", "0123", ""), Parts(b"", (), "", b"", (), ()), prompt)
    assert file.read_text().startswith("prompt: |-\n  Fix it:\n  \tadd(1)\t# one\n")
