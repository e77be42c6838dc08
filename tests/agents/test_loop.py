"""`builtin`, in the sandbox, with a scripted line to its model."""

import json

import pytest

from pytest_armeval.agents.loop import HARNESSES
from pytest_armeval.agents.tools import fenced_command
from pytest_armeval.errors import LimitReached, TrialError, UsageError
from pytest_armeval.records import Action, Arm, File, Part, Reply, Skill, Tool, ToolCall
from tests.support import stage as staging

stage, vendor = staging.stage, staging.vendor

CHAT, BUILTIN = HARNESSES
SKILL = Skill(
    "ship",
    "Ships.",
    "Run go.",
    (File("SKILL.md", b"Run go."), File("go", b"echo went", True)),
    False,
)


def say(text):
    return Reply(text, {"role": "assistant", "content": text})


def use(tool, **arguments):
    return Reply("", {"role": "assistant"}, (ToolCall("1", tool, json.dumps(arguments)),))


def script(stage, *replies):
    """Gives the list that will hold each call to the model."""
    calls, queue = [], iter(replies)

    def complete(call):
        calls.append(call)
        if isinstance(reply := next(queue), Exception):
            raise reply
        return reply

    stage.complete = complete
    return calls


@pytest.mark.parametrize(
    ("reply", "command"),
    [
        ("First:\n```bash\nmake test\n```\nThen:\n```sh\nls\n```", "make test"),
        ("```\ncd a\nmake\n```", "cd a\nmake"),
        ("1. Run it:\n   ```Shell\n   make\n   ```", "make"),
        ("```python\nprint(1)\n```\n```sh\nls\n```", "ls"),
        ("```console\n$ make\nAll good\n```", "make"),
        ("````sh\ncat >a.md <<E\n```\nE\n````", "cat >a.md <<E\n```\nE"),
        ("```bash\r\nmake\r\n```\r\n", "make"),
        ("```bash\nrm -r build/o", ""),
        ("```bash\nrm -r build/o\n", ""),
        ("I ran `make test`.", ""),
    ],
)
def test_the_command_is_the_first_whole_block_of_shell(reply, command):
    assert fenced_command(reply) == command


def test_a_local_model_works_through_fenced_commands(stage):
    calls = script(
        stage, say("```bash\necho new >note.txt; echo $((6*7)); false\n```"), say("Done.")
    )

    assert stage.start(BUILTIN, "local/m")("Go.") == "Done."

    assert [call.tools for call in calls] == [(), ()]
    assert calls[1].messages[-1] == {"role": "user", "content": "42\n\n[exit 1]"}
    assert stage.workspace.read("note.txt") == "new\n"
    assert stage.actions == [Action("command", "echo new >note.txt; echo $((6*7)); false", False)]


def test_a_server_that_refuses_tools_gets_fenced_commands(stage):
    refusal = TrialError("answered 400: library/gemma does not support tools")
    calls = script(stage, refusal, say("```\ntrue\n```"), say("Done."))

    assert stage.start(BUILTIN, "openai/gemma")("Go.") == "Done."

    assert [bool(call.tools) for call in calls] == [True, False, False]
    assert [message["role"] for message in calls[1].messages] == ["system", "user"]
    assert "code block" in calls[1].messages[0]["content"]
    assert stage.actions == [Action("command", "true", True)]


def test_a_model_with_tools_may_show_a_command_without_running_it(stage):
    script(stage, say("```bash\nmake\n```"))
    assert stage.start(BUILTIN, "openai/m")("How?") == "```bash\nmake\n```"
    assert stage.actions == []


def test_a_local_model_takes_skills_under_builtin_but_never_an_arms_tools(stage):
    skills = [Arm("a", "given", (Part("a", skills=(SKILL,)),))]
    tools = [Arm("a", "given", (Part("a", tools=(Tool("t", "", {}),)),))]
    assert stage.check(BUILTIN, "local/m", skills) is None
    for harness, arms in ((CHAT, skills), (BUILTIN, tools)):
        with pytest.raises(UsageError, match="arm given needs tools"):
            stage.check(harness, "local/m", arms)


def test_a_skills_script_can_be_run(stage):
    folder = "/sandbox/home/.agents/skills/ship"
    replies = use("open_skill", name="ship"), use("run_command", command=f"{folder}/go"), say("")
    calls = script(stage, *replies)

    stage.start(BUILTIN, "openai/m", skills=(SKILL,))("Go.")

    assert f"Its files are in {folder}." in calls[1].messages[-1]["content"]
    assert calls[2].messages[-1]["content"] == "went\n\n[exit 0]"
    assert stage.workspace.changed_files() == []


def test_scoped_guidance_follows_the_first_file_in_its_scope(stage):
    calls = script(stage, use("write_file", path="web/a.js", content=""), say(""))

    stage.start(BUILTIN, "openai/m", files={"web/AGENTS.md": "Use tabs."})("Go.")

    assert "Use tabs." not in calls[0].messages[0]["content"]
    assert calls[1].messages[-1]["content"] == "Written.\n\n<guidance>\nUse tabs.\n</guidance>"


def test_an_arms_tool_is_never_taken_for_one_of_ours(stage):
    script(stage, use("mcp_read_file", path="a"), use("bash", command="ls"), say(""))
    stage.start(BUILTIN, "openai/m", tools=(Tool("read_file", "", {}),))("Go.")
    assert stage.actions == [Action("tool", "read_file", True), Action("tool", "bash", False)]


def test_a_command_that_the_timeout_ends_is_on_record(stage):
    script(stage, use("run_command", command="git push"))
    ask = stage.start(BUILTIN, "openai/m")
    stage.deadline = 0
    with pytest.raises(LimitReached):
        ask("Go.")
    assert stage.actions == [Action("command", "git push", None)]
