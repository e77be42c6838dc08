"""What the page holds of a trial's text."""

import pytest

from pytest_armeval.records import Action, Details, Evidence, Turn, Usage
from pytest_armeval.report.page.trial_text import Piece, ShownStep, trial_text

ROOMY = 100_000


def commands(*texts):
    return tuple(Action("command", text) for text in texts)


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ('{"command": "echo \\"a\\"\\nls"}', 'echo "a"\nls'),
        ('{"path": "f", "lines": [1, 2]}', "path: f\nlines: [1, 2]"),
        ({"path": "f"}, "f"),
        ("{}", ""),
        ('{"cut off', '{"cut off'),
        ('["a"]', '["a"]'),
        ("7", "7"),
        ('{"n": NaN}', '{"n": NaN}'),
    ],
)
def test_a_call_reads_without_json(arguments, shown):
    call = {"function": {"name": "run", "arguments": arguments}}
    details = Details(transcript=({"role": "assistant", "tool_calls": [call]},))
    assert trial_text(details, ROOMY)["pieces"] == [Piece("call", "run", shown)]


def test_a_rule_stays_on_its_action_when_prompts_come_between():
    turns = tuple(Turn(f"prompt {n}", "", Usage(), 0, actions=n) for n in (1, 2, 3))
    evidence = {"rule": Evidence("why", 2), "lost": Evidence("why", 9), "whole": Evidence("why")}
    details = Details(turns=turns, actions=commands("a", "b", "c"), evidence=evidence)
    assert trial_text(details, ROOMY)["steps"] == [
        ShownStep("command", "a"),
        ShownStep("prompt", "prompt 2"),
        ShownStep("command", "b"),
        ShownStep("prompt", "prompt 3"),
        ShownStep("command", "c", rules=("rule",)),
    ]


def test_long_actions_that_differ_only_in_what_is_cut_still_differ():
    details = Details(actions=commands(*(f"{'x' * 900}{middle}{'x' * 900}" for middle in "aab")))
    first, same, other = trial_text(details, ROOMY)["steps"]
    assert (first == same, first == other, len(first.text)) == (True, False, 600)


def test_too_many_actions_keep_the_first_and_leave_room_for_the_answer():
    turn = Turn("prompt", "the answer", Usage(), 0)
    details = Details(turns=(turn,), actions=commands(*(f"echo {n:020}" for n in range(500))))
    text = trial_text(details, 1000)
    assert (len(text["steps"]), text["whole"]) == (10, False)
    assert Piece("answer", "", "the answer") in text["pieces"]
