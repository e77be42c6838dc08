import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.errors import UsageError
from pytest_armeval.workspace.globs import escape, matcher
from pytest_armeval.workspace.guidance import imports

PATHS = ["a.md", "a/b.md", "a/b/c.md", "ab/a.md", "a[1].py", "a1.py", "x\ny/a.md"]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.md", ["a.md"]),
        ("**/a.md", ["a.md", "ab/a.md", "x\ny/a.md"]),
        ("a/**", ["a/b.md", "a/b/c.md"]),
        ("a/**/c.md", ["a/b/c.md"]),
        ("a/**/b.md", ["a/b.md"]),
        ("./a/", ["a/b.md", "a/b/c.md"]),
        ("**/b", ["a/b/c.md"]),
        ("a?b.md", []),
        ("a[0-9].py", ["a1.py"]),
        ("a[!1]*", ["a.md", "ab/a.md", "a[1].py"]),
        ("a[1*", ["a[1].py"]),
        ("", []),
    ],
)
def test_a_glob_matches_from_the_top_and_covers_folders(glob, expected):
    assert list(filter(matcher([glob]), PATHS)) == expected


def test_a_bad_glob_is_named():
    with pytest.raises(UsageError, match=r"'\[z-a\]' is not valid"):
        matcher(["[z-a]"])


@given(st.text("a*?[]\\!\n", min_size=1), st.text("a*?[]\\!\n", min_size=1))
def test_an_escaped_name_matches_itself_alone(name, other):
    assert matcher([escape(name)])(name)
    assert matcher([escape(name)])(other) == (name == other)


def test_imports_are_found_in_prose_and_not_in_code():
    text = (
        "\ufeff@AGENTS.md\r\nSee @docs/a.md, (@b.md#part) and @my\\ notes.md. Mail me@c.md\n"
        "`@d.md` ``x ` @e.md``\n```python\n@f.md\n```\n@AGENTS.md @../g.md\n~~~\n@h.md"
    )
    assert imports(text) == ["AGENTS.md", "docs/a.md", "b.md", "my notes.md", "../g.md"]
