import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.planning.sections import MOST_PARTS, split
from pytest_armeval.records import HALVES, Ablation, TrialKey

PIECES = [
    *("# Title", "## Section", "### Deeper", "Underlined", "===", "---", "", "Text:", "- item"),
    *("  - nested", "1. step", "```", "# comment", "> quote", "@docs/more.md", "<!-- note -->"),
    *("\ufeff", "\x0c", "a\u2028b", "| a | b |", "|---|---|", "    code", "\0", "[ref]: /url"),
]


def titles(text):
    return [part.title for part in split(text)[0]]


@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(["\n", "\r\n", "\r", ""]))))
def test_the_parts_rejoin_byte_for_byte(lines):
    text = "".join(piece + end for piece, end in lines)
    parts, tail = split(text)

    assert Ablation(paths=(), parts=parts, tail=tail).text(range(len(parts))) == text
    assert all(part.text for part in parts)


def test_what_stays_is_the_front_matter_the_opening_and_the_headings_above():
    text = (
        "\ufeff---\nname: x\n---\nProject\n=======\nAbout it.\n## Tests\nAlways.\n### Unit\n"
        "```sh\n# no heading\n```\n### Slow\n@slow.md\n\nStyle\n-----\nBlack.\n"
    ).replace("\n", "\r\n")
    parts, tail = split(text)

    assert [part.title for part in parts] == ["Tests", "Unit", "Slow", "Style"]
    assert Ablation(paths=(), parts=parts, tail=tail).text({2}) == (
        "\ufeff---\nname: x\n---\nProject\n=======\nAbout it.\n## Tests\n### Slow\n@slow.md\n\n"
    ).replace("\n", "\r\n")


@pytest.mark.parametrize(("below", "parts"), [(4, 24), (5, 6)])
def test_the_deepest_level_that_gives_few_enough_parts_is_used(below, parts):
    assert len(titles(("## Top\n" + "### Below\nText.\n" * below) * 6)) == parts


def test_with_too_few_headings_the_parts_are_paragraphs_and_list_items():
    text = (
        "# Rules\n\nRun it:\n\n```\nmake\n```\n\nNever:\n- push\n  - to main\n- `rm`\n\nBe kind.\n"
    )
    parts, tail = split(text)

    assert [part.title for part in parts] == ["Run it:", "push", "rm", "Be kind."]
    assert Ablation(paths=(), parts=parts, tail=tail).text({1, 3}) == (
        "# Rules\n\n\nNever:\n- push\n  - to main\n\nBe kind.\n"
    )


@pytest.mark.parametrize("line", ["- Rule {}.\n", "## Rule {}.\nText.\n"])
def test_too_many_parts_are_joined_to_their_neighbours(line):
    found = titles("".join(map(line.format, range(2 * MOST_PARTS))))

    assert found == [f"Rule {n}. (+1)" for n in range(0, 2 * MOST_PARTS, 2)]


@given(st.text(), st.integers(1, 9))
def test_the_halves_of_a_block_hold_each_part_once(task, repeat):
    ablation = Ablation(paths=(), parts=split("- Rule.\n" * 12)[0])
    first, second = (ablation.held(TrialKey(task, arm, "cell", repeat)) for arm in HALVES)

    assert sorted(first + second) == list(range(12))


def test_empty_front_matter_ends_at_its_own_rule():
    parts, _ = split("---\n---\n## A\nOne.\n\n---\n\n## B\nTwo.\n")
    assert [part.title for part in parts] == ["A", "B"]
