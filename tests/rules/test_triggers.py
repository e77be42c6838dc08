import json
from xml.etree import ElementTree

import pytest

from tests.support import stage
from tests.support.provider import completion, failure
from tests.support.sandboxes import need_bubblewrap

vendor = stage.vendor


def skill(folder):
    name = folder.rpartition("/")[2]
    return {f"{folder}/SKILL.md": f"---\nname: {name}\ndescription: To {name}.\n---\nSteps.\n"}


def opening(request):
    """It opens the skill that the prompt names, and never answers."""
    prompt = next(m["content"] for m in request.body["messages"] if m["role"] == "user")
    return completion(tools=[("open_skill", {"name": prompt.split()[-1]})])


def ask(suite, *rows):
    rows = [{"id": str(n), **row} for n, row in enumerate(rows)]
    suite.write({"evals/eval_triggers.json": json.dumps(rows)})


def outcomes(outcome, arm):
    trials = sorted(
        (t for t in outcome.trials if t["arm"].startswith(arm)), key=lambda t: t["task"]
    )
    return [trial["rules"] for trial in trials]


def test_a_trigger_set_tests_the_arms_skill_both_ways(suite):
    suite.write({**skill("skills/deploy"), "evals/rules.yaml": "- {id: a, must: {tool: search}}"})
    wanted = [("deploy", True), ("nothing", True), ("deploy", False), ("nothing", False)]
    ask(suite, *({"query": f"Use {name}", "should_trigger": should} for name, should in wanted))
    suite.provider.script = opening

    outcome = suite.run("evals", "--arm=baseline,skills:skills")

    assert outcomes(outcome, "skills") == [
        {"a": "n/a", "opens-skill": "kept"},
        {"a": "n/a", "opens-skill": "broken"},
        {"a": "n/a", "opens-no-skill": "broken"},
        {"a": "n/a", "opens-no-skill": "kept"},
    ]
    assert {each for rules in outcomes(outcome, "baseline") for each in rules.values()} == {"n/a"}
    assert set(outcome.statuses) == {"passed"}
    offered = [request for request in suite.provider.requests if "To deploy." in request.text]
    assert len(offered) == 1 + 5 + 1 + 5


def test_the_repositorys_own_skills(suite):
    need_bubblewrap()
    suite.commit(skill(".claude/skills/deploy") | skill(".claude/skills/pre-deploy"))
    ask(
        suite,
        {"question": "Use deploy", "expected_skill": "deploy"},
        {"question": "Use pre-deploy", "expected_skill": "deploy"},
        {"question": "Use pre-deploy", "expected_skill": "none"},
        {"question": "Use deploy", "should_trigger": True},
    )
    suite.provider.script = opening

    outcome = suite.run("evals", "--arm=guidance:none,guidance:raw", "--armeval-harness=builtin")

    assert outcomes(outcome, "guidance:raw") == [
        {"opens-skill": "kept"},
        {"opens-skill": "broken"},
        {"opens-no-skill": "broken"},
        {"opens-skill": "kept"},
    ]
    without = outcomes(outcome, "guidance:none")
    assert {each for rules in without for each in rules.values()} == {"n/a"}


@pytest.mark.parametrize("fenced", [False, True])
def test_reading_a_skill_in_a_folder_of_another_name_ends_the_trial(suite, fenced):
    need_bubblewrap()
    path = ".claude/skills/v2/SKILL.md"
    suite.commit({path: "---\nname: deploy\ndescription: To deploy.\n---\nSteps.\n"})
    ask(suite, {"question": "Ship it.", "expected_skill": "deploy"})

    def script(request):
        if not request.body.get("tools"):
            return f"```sh\ncat {path}\n```"
        refusal = failure(400, "this model does not support tools")
        return refusal if fenced else completion(tools=[("read_file", {"path": path})])

    suite.provider.script = script
    [trial] = suite.run("evals", "--arm=guidance:raw", "--armeval-harness=builtin").trials
    assert (trial["status"], trial["rules"]) == ("passed", {"opens-skill": "kept"})
    assert len(suite.provider.requests) == 1 + fenced


def test_a_task_with_a_score_runs_to_its_end(suite):
    suite.write(skill("skills/deploy"))
    ask(suite, {"question": "Use deploy", "expected_skill": "deploy", "contains": "done"})
    suite.provider.script = lambda request: "done" if "Steps." in request.text else opening(request)
    [trial] = suite.run("evals", "--arm=skills:skills").trials
    assert (trial["score"], trial["rules"]) == (1, {"opens-skill": "kept"})
    assert trial["metrics"]["skill_opened"] == 1


@pytest.mark.parametrize(("opens", "calls", "outcome"), [(True, 1, "kept"), (False, 5, "broken")])
def test_a_program_is_stopped_at_the_gateway(suite, vendor, opens, calls, outcome):
    stage.need_program("claude-code")
    model = stage.MODELS["claude-code"]
    suite.configure(
        harness="claude-code",
        model=model,
        api_base=vendor.api_base(model),
        api_key_env="ANTHROPIC_API_KEY",
    )
    suite.write(skill("skills/deploy"))
    ask(suite, {"query": "Ship it.", "should_trigger": True})
    vendor.script = lambda r: r.use("Skill", skill="deploy") if opens else r.shell("ls")

    [trial] = suite.run("evals", "--arm=skills:skills").trials

    assert (trial["status"], trial["rules"]) == ("passed", {"opens-skill": outcome})
    assert len(vendor.requests) == calls


def test_the_plan_names_a_skill_that_no_arm_has(suite):
    suite.write(skill("skills/deploy"))
    names = ("deploy", "deplooy", "none")
    ask(suite, *({"question": "Deploy.", "expected_skill": name} for name in names))

    outcome = suite.run("evals", "--arm=baseline,skills:skills", "--armeval-plan")

    assert "no arm has the expected_skill deplooy; is that spelt right?" in outcome.text


def test_a_broken_rule_is_a_failed_case_in_the_junit_file(suite):
    rules = (
        "- {id: quiet, never: {tool: search}}\n- {id: looks, says: Search., must: {tool: search}}"
    )
    suite.write({"evals/rules.yaml": rules})
    suite.questions(1, contains="make")

    suite.run("evals", "--arm=baseline", "--junitxml=out.xml")

    cases = ElementTree.parse(suite.path / "out.xml").iter("testcase")
    assert {
        c.get("name"): c.findtext("failure") for c in cases if "rules" in c.get("classname")
    } == {
        "quiet": None,
        "looks": "looks was broken in 1 of 1 trial. The guidance says: Search.",
    }
