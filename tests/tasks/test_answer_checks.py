import pytest

from pytest_armeval.records import Task
from pytest_armeval.tasks.checks import failed_check
from pytest_armeval.tasks.questions import Question


def question(**fields):
    return Question(task=Task(id="q", kind="question", digest="", origin=""), prompt="?", **fields)


@pytest.mark.parametrize(
    ("fields", "failure"),
    [
        ({"contains": ("make check", "don't", " run ", "sud")}, None),
        ({"contains": ("make", "lint")}, "the answer does not contain 'lint'"),
        ({"not_contains": ("lint", " un")}, None),
        ({"not_contains": ("SUDO",)}, "the answer contains 'SUDO'"),
        ({"regex": (r"Make\s+check", "^Run")}, None),
        ({"regex": ("make",)}, "the answer does not match the regex 'make'"),
        ({"references": ("other",)}, None),
    ],
)
def test_checks(fields, failure):
    assert failed_check(question(**fields), "Run Make\n check, don\u2019t sudo.", None) == failure


@pytest.mark.parametrize(
    ("match", "reference", "answer", "passes"),
    [
        ("contains", "Lower Jawbone", "It is the **lower jawbone**.", True),
        ("contains", "Paris.", "Paris is the capital", True),
        ("contains", "no", "I know: no.", True),
        ("contains", "no", "I do not know", False),
        ("contains", "6", "206, or 6.5, or 1,6", False),
        ("contains", "get_user", "Call get_user_by_id or _try_get_user.", False),
        ("contains", "get_user", "Call __get_user__.", True),
        ("contains", "5", "It is -5", False),
        ("contains", "5", "- 5", True),
        ("contains", "-5", "It is -5", True),
        ("contains", "8", "UTF-8", True),
        ("contains", "206", "There are 206.", True),
        ("contains", "北京", "首都是北京市", True),
        ("contains", "café", "CAFE\u0301", True),
        ("contains", "git add .", "git add -p", False),
        ("exact", "Paris", " paris.\n", True),
        ("exact", "Paris", "It is Paris", False),
        ("exact", "git add", "git add .", False),
        ("exact", "Paris", "", False),
    ],
)
def test_matching_the_reference(match, reference, answer, passes):
    assert (failed_check(question(references=(reference,)), answer, match) is None) is passes


def test_any_one_reference_will_do():
    either = question(references=("a", "b"))
    assert failed_check(either, "b", "exact") is None
    assert failed_check(either, "c", "exact") == "the answer is not the reference 'a' or 'b'"
