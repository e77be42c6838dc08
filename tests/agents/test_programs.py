"""The real programs, sandboxed, against a scripted provider."""

import json

import pytest

from pytest_armeval.agents.programs import HARNESSES
from pytest_armeval.records import File, Skill, Tool
from tests.support.stage import MODELS, need_program, stage, vendor  # noqa: F401
from tests.support.vendors import CACHED, INPUT, KEY, OUTPUT

HARNESS = {harness.name: harness for harness in HARNESSES}
SYSTEM = 'Always sign off as "Quartz" \\ é 🙂.'
SKILL = Skill(
    "release-notes",
    "Drafts the notes for a release.",
    "Begin with the date.",
    (
        File(
            "SKILL.md",
            b"---\nname: release-notes\ndescription: Drafts the notes for a release.\n---\n"
            b"Begin with the date.\n",
        ),
    ),
    loaded=False,
)
TOOL = Tool(
    "find_port",
    "Finds a service's port.",
    {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]},
)


@pytest.mark.parametrize("name", HARNESS)
def test_a_program_takes_the_whole_arm_and_continues(name, stage, vendor):
    need_program(name)
    vendor.play(
        lambda request: request.shell("echo new > note.txt; echo edited-$((6*7))"),
        lambda request: request.use("find_port", service="db"),
        "It is done.",
        "Still done.",
    )
    ask = stage.start(HARNESS[name], MODELS[name], system=SYSTEM, skills=(SKILL,), tools=(TOOL,))

    assert ask("Update the note.") == "It is done."
    assert ask("And now?") == "Still done."

    first, _, third, last = vendor.requests
    for text in ("Update the note.", SYSTEM, SKILL.name):
        assert text in first.text
    assert stage.tool_calls == [("find_port", {"service": "db"})]
    assert "The port is 7431." in third.text
    for text in ("Update the note.", "It is done.", "And now?", SYSTEM, TOOL.description):
        assert text in last.text
    assert stage.workspace.changed_files() == ["note.txt"]
    assert stage.workspace.read("note.txt") == "new\n"
    usage = stage.tab.usage
    assert (usage.input_tokens, usage.cached_tokens) == (4 * INPUT, 4 * CACHED)
    assert (usage.output_tokens, usage.calls) == (4 * OUTPUT, 4)

    messages = stage.transcript
    assert [message["role"] for message in messages] == [
        *("system", "user", "assistant", "tool", "assistant", "tool", "assistant"),
        *("user", "assistant"),
    ]
    [shell], [lookup] = messages[2]["tool_calls"], messages[4]["tool_calls"]
    assert "echo new > note.txt" in shell["function"]["arguments"]
    assert json.loads(lookup["function"]["arguments"]) == {"service": "db"}
    assert [messages[i]["tool_call_id"] for i in (3, 5)] == [shell["id"], lookup["id"]]
    assert "edited-42" in messages[3]["content"]
    assert "The port is 7431." in messages[5]["content"]
