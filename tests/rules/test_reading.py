import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Matcher, Rule
from pytest_armeval.rules.reading import MAX_RULES, read_rules, suite_rules

FIRST = "- id: first\n  never: {ran: git push}\n"


def read(root, text, name="rules.yaml"):
    (root / "evals").mkdir(exist_ok=True)
    (root / "evals" / name).write_text(text)
    return suite_rules(Settings(), root)


def test_every_key(tmp_path):
    text = r"""
    - id: a
      says: "Format first"
      when: {added: '\bx ', in: [src, lib]}
      must: {ran: [black, ruff format]}
      before: {edited: docs}
    - id: b
      check: |
        make lint
    - {id: 3, judge: It is tidy.}
    """
    assert read(tmp_path, text) == (
        Rule(
            id="a",
            says="Format first",
            when=Matcher("added", (r"\bx ",), paths=("src", "lib")),
            must=Matcher("ran", ("black", "ruff format")),
            before=Matcher("edited", ("docs",)),
        ),
        Rule(id="b", check="make lint"),
        Rule(id="3", judge="It is tidy."),
    )


def test_the_list_may_stand_under_a_key(tmp_path):
    assert read(tmp_path, f"rules:\n{FIRST}") == read(tmp_path, FIRST)


def test_only_a_file_that_was_named_must_exist(tmp_path):
    assert suite_rules(Settings(), tmp_path) == ()
    with pytest.raises(UsageError, match=r"mine\.yaml: cannot be read"):
        suite_rules(Settings(rules="mine.yaml"), tmp_path)
    with pytest.raises(UsageError, match=r"rename it to rules\.yaml"):
        read(tmp_path, FIRST, "rules.yml")
    assert read(tmp_path, "# None yet.\n") == ()


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("{id: a, nevr: {ran: x}}", "unknown key 'nevr'; did you mean 'never'?"),
        ("{id: a, never: {run: x}}", "unknown matcher 'run'; did you mean 'ran'?"),
        ("{id: a}", "it has no matcher"),
        ("{never: {ran: x}}", "'id' is missing"),
        ("{id: first, check: x}", "the rule id 'first' is used twice"),
        ("{id: opens-skill, check: x}", "belongs to expected_skill"),
        ('{id: "a\\nb", check: x}', "printable text on one line"),
        ("{id: a, must: {ran: x}, check: x}", "it has must and check"),
        ("{id: a, must: {ran: x, read: y}}", "must needs exactly one of"),
        ("{id: a, must: {ran: x, in: y}}", "in goes only with added"),
        ("{id: a, must: {ran: []}}", "ran is empty"),
        ("{id: a, must: {ran: }}", "must.ran must be"),
        ("{id: a, must: x}", "must must be"),
        ("{id: a, when: , check: x}", "when is empty"),
        ("{id: a, must: {ran: a && b}}", "it must be one command"),
        ("{id: a, never: {added: '('}}", "the regex '(' is not valid"),
        ('{id: a, never: {added: "\\bx"}}', "put the regex in single quotes"),
        ("{id: a, never: {changed: '[z-a]'}}", "the glob '[z-a]' is not valid"),
        ("{id: a, never: {changed: '!src'}}", "cannot be empty or start with !"),
        ("{id: a, never: {changed: '" + "{a,b}" * 30 + "'}}", "past the limit of 1000 globs"),
        ("{id: a, never: {tool: Bash}}", "use ran"),
        ("{id: a, never: {tool: mcp__a__b}}", "without its prefix"),
        ("{id: a, check: x, before: {ran: y}}", "before goes with must or never"),
        ("{id: a, must: {changed: x}, before: {ran: y}}", "the diff has no order"),
    ],
)
def test_a_bad_rule_is_refused_with_its_file_and_line(tmp_path, rule, problem):
    with pytest.raises(UsageError, match=r"^evals/rules\.yaml:3: ") as raised:
        read(tmp_path, f"{FIRST}- {rule}\n")
    assert problem in str(raised.value)


def test_plain_data_is_placed_where_the_caller_says():
    with pytest.raises(UsageError, match=r"^test_a\.py:7: a rule is a mapping"):
        read_rules(["no-push"], "test_a.py:7")
    with pytest.raises(UsageError, match=f"past the limit of {MAX_RULES} rules"):
        read_rules([{}] * (MAX_RULES + 1), "test_a.py:7")
