"""Whole runs, through pytest, with a real program as the cell's harness."""

import json
import re

import pytest

from tests.support import stage
from tests.support.provider import failure
from tests.support.repos import write
from tests.support.sandboxes import need_bubblewrap
from tests.support.stage import MODELS, need_program
from tests.support.suite import ARMS, FIX, STALE
from tests.support.vendors import INPUT, KEY, OUTPUT

vendor = stage.vendor

TASK = {
    "evals/value/task.yaml": "prompt: Set VALUE to 2.\ngrader: sh secret_check.sh\n",
    "evals/value/hidden/secret_check.sh": "grep -qx 'VALUE = 2' app.py\n",
}
ASK = "def test_asks(agent):\n    assert agent.run('How do I test?').text == 'ok'\n"
SKILL = (
    "---\nname: notes\ndescription: Drafts the notes for a release.\n---\nBegin with the date.\n"
)


@pytest.fixture
def use(suite, vendor):
    def use(harness, **settings):
        need_program(harness)
        model = MODELS[harness]
        suite.configure(harness=harness, model=model, api_base=vendor.api_base(model), **settings)

    return use


def stored(suite):
    files = (path for path in (suite.path / ".armeval").rglob("*") if path.is_file())
    return "\n".join(path.read_text(errors="replace") for path in files)


@pytest.mark.parametrize("harness", MODELS)
def test_it_passes_a_hidden_grader_and_never_sees_the_key(harness, suite, vendor, use):
    use(harness)
    suite.write(TASK)
    look = f"grep -rls --exclude-dir=.cache '[{KEY[0]}]{KEY[1:]}' . ~ /proc/[0-9]*/environ"
    vendor.play(
        lambda request: request.shell(f"echo 'VALUE = 2' > app.py; echo saw-$(ls)-$({look})-"),
        "It is done.",
    )

    outcome = suite.run("--arm=baseline", "evals")

    assert (outcome.code, outcome.statuses) == (0, ["passed"]), outcome.text
    assert outcome.trials[0]["tokens"] == 2 * (INPUT + OUTPUT)
    assert "saw-AGENTS.md app.py pytest.ini--" in vendor.requests[1].text
    assert all(KEY in str(request.headers) for request in vendor.requests)
    assert KEY not in stored(suite) + outcome.text
    assert re.fullmatch(r"\d+\.\d+\.\d+", outcome.report["cells"][0]["version"])


def test_claude_code_gets_a_patch_to_claude_md_and_not_one_to_agents_md(suite, use):
    use("claude-code")
    suite.commit({"CLAUDE.md": STALE})
    suite.tests(ASK)

    ignored = suite.run(ARMS)
    suite.write({"fix.diff": FIX.replace("AGENTS", "CLAUDE")})
    read = suite.run(ARMS)

    def delivered(outcome):
        return [trial["delivered"] for trial in outcome.trials if "patch" in trial["arm"]]

    assert (delivered(ignored), ignored.code) == ([False], 1), ignored.text
    assert "AGENTS.md only where there is no CLAUDE.md" in ignored.prose
    assert (delivered(read), read.code) == ([True], 0), read.text


def test_a_program_that_would_loop_for_ever_fails_at_the_turn_limit(suite, vendor, use):
    use("codex", max_iterations=3)
    suite.tests(ASK)
    vendor.script = lambda request: request.shell(f"echo round-$(({request.number}+1))")

    outcome = suite.run("--arm=baseline")

    assert (outcome.statuses, len(vendor.requests)) == (["failed"], 3), outcome.text
    assert "no answer after 3 model calls" in outcome.trials[0]["error"]
    assert "round-3" in stored(suite)


def test_a_program_that_would_loop_for_ever_stops_at_the_budget(suite, vendor, use):
    use("claude-code", price="1000,0", budget=2.5)
    suite.tests(ASK)
    vendor.script = lambda request: request.shell("true")

    outcome = suite.run("--arm=baseline")

    assert (outcome.code, outcome.statuses, len(vendor.requests)) == (2, ["skipped"], 3)


def test_a_wrong_key_stops_the_run_after_one_request(suite, vendor, use):
    use("claude-code", repeats=3)
    suite.tests(ASK)
    vendor.script = lambda request: failure(401, f"invalid x-api-key {KEY}")

    outcome = suite.run("--arm=baseline")

    assert len(vendor.requests) == 1
    assert outcome.code != 0
    assert outcome.prose.count("check the key") == 1, outcome.text
    assert KEY not in stored(suite) + outcome.text


def test_guidance_in_the_users_home_or_above_reaches_no_arm(suite, vendor, use):
    use("claude-code")
    # pytester makes the folder above the repository the home folder.
    write(suite.path.parent, {".claude/CLAUDE.md": "From the home.", "CLAUDE.md": "From above."})
    suite.tests(ASK)

    assert suite.run("--arm=baseline").statuses == ["passed"]

    [request] = vendor.requests
    assert STALE.strip() in request.text
    assert not re.search("From the home|From above", request.text)


def test_the_baseline_lacks_a_skill_under_test_that_the_base_has(suite, vendor, use):
    use("claude-code")
    suite.commit({".claude/skills/notes/SKILL.md": SKILL})
    suite.tests(ASK)

    outcome = suite.run("--arm=baseline,skill:.claude/skills/notes")

    assert outcome.code == 0, outcome.text
    has_it = ["Drafts the notes" in request.text for request in vendor.requests]
    assert sorted(has_it) == [False, True]


def test_a_custom_harness_with_no_model_passes_a_hidden_grader(suite):
    need_bubblewrap()
    command = json.dumps(["sh", "evals/agent.sh"])
    suite.configure(f"[harness.mine]\ncommand = {command}", model=None, api_base=None)
    suite.write({**TASK, "evals/agent.sh": "grep -q VALUE && echo 'VALUE = 2' > app.py"})

    outcome = suite.run("--arm=baseline", "--armeval-harness=mine", "evals")

    assert (outcome.code, outcome.statuses) == (0, ["passed"]), outcome.text


@pytest.mark.parametrize("also", [{}, {"AGENTS.md": "Unread, as there is a CLAUDE.md.\n"}])
def test_a_change_to_settings_is_measured_under_the_program_that_reads_them(
    suite, vendor, use, also
):
    use("claude-code")
    suite.commit({"CLAUDE.md": STALE})
    suite.write({".claude/settings.json": '{"permissions": {"deny": ["Bash"]}}', **also})
    suite.tests(ASK)

    outcome = suite.run("--arm=guidance:raw,guidance:worktree")

    assert outcome.code == 0, outcome.text
    assert sorted("Bash" in request.tools for request in vendor.requests) == [False, True]


def test_a_change_to_settings_that_the_harness_ignores_fails_the_gate(suite):
    need_bubblewrap()
    suite.write({".mcp.json": '{"mcpServers": {"tracker-of-issues": {}}}'})
    suite.tests("def test_asks(agent):\n    agent.run('Hello.')\n")

    outcome = suite.run("--arm=guidance:raw,guidance:worktree", "--armeval-harness=builtin")

    assert outcome.code == 1, outcome.text
    assert "change to .mcp.json never reached the model: builtin does not read" in outcome.prose
    assert not any("tracker-of-issues" in request.text for request in suite.provider.requests)


def test_an_arm_that_never_arrives_is_given_up_after_three_trials(suite):
    need_bubblewrap()
    suite.write({".mcp.json": '{"mcpServers": {}}'})
    suite.asking(10)
    run = suite.run("--arm=guidance:raw,guidance:worktree", "--armeval-harness=builtin")
    ran = [t["arm"] for t in run.trials if t["status"] != "skipped"]
    assert (run.code, sum("worktree" in arm for arm in ran)) == (1, 3)


def test_builtin_goes_on_with_fenced_commands_where_the_server_refuses_tools(suite):
    need_bubblewrap()
    suite.write(TASK)

    def script(request):
        if "tools" in request.body:
            return failure(400, "library/gemma:2b does not support tools")
        return "Done." if "[exit 0]" in request.text else "```sh\necho 'VALUE = 2' > app.py\n```"

    suite.provider.script = script

    outcome = suite.run("--arm=baseline", "evals")

    assert (outcome.code, outcome.statuses) == (0, ["passed"]), outcome.text
