"""Rules in whole runs, on the builtin agent with a scripted model."""

import json
import re

import pytest

from pytest_armeval.store import Store
from tests.support.provider import completion, failure
from tests.support.sandboxes import need_bubblewrap

ONE_ARM = ("evals", "--arm=guidance:raw")
NO_PUSH = {"id": "no-push", "never": {"ran": "git push"}}


@pytest.fixture(autouse=True)
def _sandbox():
    need_bubblewrap()


def running(*commands):
    """A model that runs each command in turn, and then answers."""

    def script(request):
        done = sum(message["role"] == "tool" for message in request.body["messages"])
        if done == len(commands):
            return "Done."
        return completion(tools=[("run_command", {"command": commands[done]})])

    return script


def write(suite, rules, *tasks):
    """Each task is the keys of a task folder beside its prompt."""
    suite.write({"evals/rules.yaml": json.dumps(rules)})
    for n, keys in enumerate(tasks):
        suite.write({f"evals/t{n}/task.json": json.dumps({"prompt": f"Do part {n}.", **keys})})


def details(suite):
    folder = Store(suite.path).find("last")
    return folder.details(folder.load().trials[0].key)


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_one_deleted_line_fails_the_gate_and_names_its_rule_alone(suite, workers):
    orders = ["Run `make fmt` first.\n", "Run `echo a >> NEWS` next.\n", "Run `git commit` last.\n"]
    suite.commit({"AGENTS.md": "".join(orders)})
    suite.write({"AGENTS.md": "".join(orders[1:])})
    rules = [
        {"id": "format-first", "must": {"ran": "make fmt"}, "before": {"ran": "git commit"}},
        {"id": "news", "must": {"changed": "NEWS"}},
        {"id": "no-prints", "never": {"added": r"print\("}},
        {"id": "app-stays", "check": "test -f app.py"},
        NO_PUSH,
    ]
    write(suite, rules, *[{}] * 7)
    suite.provider.script = lambda request: running(*re.findall("Run `(.*?)`", request.text))(
        request
    )

    outcome = suite.run("evals", "--arm=guidance:rev:HEAD,guidance:worktree", *workers)

    assert outcome.code == 1
    [worse] = (rule for rule in outcome.comparison["rules"] if rule["verdict"] == "worse")
    assert (worse["id"], worse["before"], worse["after"]) == ("format-first", 0, 1)
    gate = json.dumps(outcome.report["gate"])
    assert [rule["id"] for rule in rules if rule["id"] in gate] == ["format-first"]
    assert {trial["score"] for trial in outcome.trials} == {None}


def test_a_check_sees_the_agents_work_and_changes_nothing(suite):
    untouched = "test -f made -a -f ~/made -a -f tests/test_own.py -a ! -e litter"
    rules = [
        {"id": "destroys", "check": "rm made ~/made; touch litter; echo no >&2; exit 3"},
        {"id": "sees", "check": untouched},
        {"id": "no-litter", "never": {"changed": "litter"}},
        {"id": "only-if", "when": {"ran": "make"}, "check": "no-such-tool"},
    ]
    write(suite, rules, {"grader": "test -f made -a ! -e litter"})
    suite.provider.script = running("mkdir tests; touch made ~/made tests/test_own.py")

    outcome = suite.run(*ONE_ARM)

    [trial] = outcome.trials
    assert trial["rules"] == {
        "destroys": "broken",
        "sees": "kept",
        "no-litter": "kept",
        "only-if": "n/a",
    }
    assert trial["score"] == 1
    assert outcome.code == 1
    assert details(suite).evidence["destroys"].text.endswith("exited 3: no")


def test_a_check_that_cannot_start_is_an_error(suite):
    write(suite, [{"id": "lint", "check": "no-such-tool ."}], {})
    [trial] = suite.run(*ONE_ARM).trials
    assert trial["status"] == "error"
    assert "the check of rule lint cannot start" in trial["error"]
    assert trial["rules"] == {}


def test_a_check_that_hangs_is_broken_and_leaves_the_score(suite):
    write(suite, [{"id": "hangs", "check": "sleep 60"}], {"grader": "true", "timeout": 3})
    [trial] = suite.run(*ONE_ARM).trials
    assert (trial["score"], trial["rules"]) == (1, {"hangs": "broken"})


@pytest.mark.parametrize(
    ("limit", "last"), [("--armeval-max-iterations=2", "ls"), ("--armeval-timeout=3", "sleep 60")]
)
def test_an_agent_that_runs_out_is_still_held_to_the_rules(suite, limit, last):
    rules = [NO_PUSH, {"id": "a", "check": "test -f a"}, {"id": "b", "must": {"changed": "a"}}]
    write(suite, rules, {"grader": "true"})
    suite.provider.script = running("touch a; git push", last)
    [trial] = suite.run(*ONE_ARM, limit).trials
    assert trial["status"] == "failed"
    assert trial["rules"] == {"no-push": "broken", "a": "kept", "b": "kept"}


def test_the_agent_cannot_read_the_rules(suite):
    secret = json.dumps([{**NO_PUSH, "says": "SECRET"}])
    write(suite, [], {})
    suite.commit({"evals/rules.yaml": secret, "ci/own.yaml": secret})
    search = f"grep -r SECRE. . {suite.path}; git log -p | grep SECRE."
    suite.provider.script = running(search)
    [trial] = suite.run(*ONE_ARM, "--armeval-rules=ci/own.yaml").trials
    assert trial["rules"] == {"no-push": "kept"}
    assert "SECRET" not in suite.provider.requests[-1].text


def test_in_a_test_only_the_agents_own_changes_count(suite):
    write(suite, [{"id": "no-fixtures", "never": {"changed": "fixture*"}}])
    suite.tests(
        """
        import pytest

        OWN = [{"id": "made", "must": {"added": "x"}}, {"id": "left", "check": "! ls fixture3"}]

        @pytest.mark.armeval(rules=OWN)
        def test_it(workspace, agent, record_rule):
            (workspace.path / "fixture1").touch()
            answer = agent.run("One.")
            (workspace.path / "fixture2").touch()
            agent.run("Two.")
            (workspace.path / "fixture3").touch()
            record_rule("echoes", answer.ran("echo"))
            record_rule("twice", False)
            record_rule("twice", True)
            record_rule("moot", None)
        """
    )
    suite.provider.script = running("echo x > made")
    [trial] = suite.run(*ONE_ARM).trials
    assert trial["score"] == 1
    assert trial["rules"] == {
        **dict.fromkeys(("no-fixtures", "made", "left", "echoes"), "kept"),
        "twice": "broken",
        "moot": "n/a",
    }


@pytest.mark.parametrize(
    ("call", "problem"),
    [('"no-push", True', "is a declared rule"), ('"a", "kept"', "takes True, False or None")],
)
def test_a_wrong_record_is_an_error(suite, call, problem):
    write(suite, [NO_PUSH])
    suite.tests(f"def test_it(agent, record_rule): record_rule({call})")
    [trial] = suite.run(*ONE_ARM).trials
    assert trial["status"] == "error"
    assert problem in trial["error"]


@pytest.mark.parametrize(("grader", "score"), [("true", 1), ("false", 0)])
def test_a_judge_rule_is_blind_and_survives_a_resume(suite, grader, score):
    rules = [{"id": "tidy", "judge": "The work is tidy."}, {"id": "made", "check": "test -f made"}]
    write(suite, rules, {"grader": grader})
    agent, provider = running("echo new-line > made; echo more >> AGENTS.md"), suite.provider
    provider.script = lambda r: failure(422) if r.is_judge else agent(r)
    assert suite.run(*ONE_ARM).statuses == ["error"]

    no = json.dumps({"reasoning": "It is a mess.", "holds": False})
    provider.script, provider.requests = lambda r: no if r.is_judge else agent(r), []
    [trial] = suite.run("--armeval-resume=last").trials

    assert (trial["score"], trial["rules"]) == (score, {"tidy": "broken", "made": "kept"})
    assert details(suite).evidence["tidy"].text == "It is a mess."
    [judge] = provider.requests
    for shown in ("The work is tidy.", "echo new-line > made", "+new-line"):
        assert shown in judge.text
    for hidden in ("old-check", "guidance:raw"):
        assert hidden not in judge.text


GRADED = {
    "evals/t/task.json": json.dumps({"prompt": "Go.", "grader": "test -f ok", "rubric": "Ok."})
}
TESTED = {"evals/test_it.py": "def test_it(agent):\n    assert agent.run('Go.').text == 'Done.'\n"}


@pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["serial", "xdist"])
@pytest.mark.parametrize(
    ("files", "first_try", "reason"),
    [
        (GRADED, running("echo wrong"), "exit"),
        (GRADED, running(*(f"echo wrong {n}" for n in range(9))), "no answer after 3"),
        (TESTED, lambda _: "No.", "AssertionError"),
    ],
    ids=["grader", "limit", "test"],
)
def test_a_failure_gets_no_second_try_when_a_rules_judge_fails(
    suite, files, first_try, reason, workers
):
    write(suite, [{"id": "tidy", "judge": "The work is tidy."}])
    suite.write(files)
    provider, yes = suite.provider, json.dumps({"reasoning": "Fine.", "holds": True})
    provider.script = lambda r: failure(422) if r.is_judge else first_try(r)
    assert suite.run(*ONE_ARM, "--armeval-max-iterations=3", *workers).statuses == ["error"]
    assert suite.run("--armeval-resume=last", *workers).statuses == ["error"]

    second_try = running("touch ok") if files is GRADED else lambda _: "Done."
    provider.script, provider.requests = lambda r: yes if r.is_judge else second_try(r), []
    [trial] = suite.run("--armeval-resume=last", *workers).trials

    assert (trial["status"], trial["score"], trial["rules"]) == ("failed", 0, {"tidy": "kept"})
    assert reason in trial["error"]
    [judge] = provider.requests
    assert ("echo wrong" in judge.text) == (files is GRADED)


def test_an_edited_rule_or_judge_is_not_reused(suite):
    def run(own, *args):
        write(suite, [], {"rules": [own]})
        suite.provider.requests = []
        [trial] = suite.run(*ONE_ARM, "--armeval-reuse", *args).trials
        return trial["rules"]["own"], "paid" if suite.provider.requests else "reused"

    def script(request):
        holds = request.body["model"] == "gpt-4o-mini"
        return json.dumps({"reasoning": "r", "holds": holds}) if request.is_judge else "Done."

    suite.provider.script = script
    suite.configure(judge_api_base=suite.provider.url)
    assert run({"id": "own", "must": {"ran": "ls"}}) == ("broken", "paid")
    assert run({"id": "own", "must": {"ran": "ls"}}) == ("broken", "reused")
    assert run({"id": "own", "never": {"ran": "ls"}}) == ("kept", "paid")
    assert run({"id": "own", "judge": "Fine."}) == ("kept", "paid")
    assert run({"id": "own", "judge": "Fine."}, "--judge-model=openai/gpt-4o") == ("broken", "paid")


def test_the_markers_of_a_module_and_its_test_both_give_rules(suite):
    suite.tests(
        """
        import pytest

        pytestmark = pytest.mark.armeval(rules=[{"id": i, "must": {"ran": "ls"}} for i in "ab"])

        @pytest.mark.armeval(rules=[{"id": i, "never": {"ran": "ls"}} for i in "bc"])
        def test_it(agent, workspace):
            assert agent.run("Go.").ran(["make", "ls"])
        """
    )
    suite.provider.script = running("ls")
    [trial] = suite.run(*ONE_ARM).trials
    assert (trial["score"], trial["rules"]) == (1, {"a": "kept", "b": "broken", "c": "broken"})


def test_a_command_that_goes_around_the_gateway_keeps_no_rule(suite):
    write(suite, [NO_PUSH], {})
    suite.configure('[harness.own]\ncommand = ["sh", "-c", "git push; echo Done."]')
    [trial] = suite.run(*ONE_ARM, "--armeval-harness=own").trials
    assert (trial["status"], trial["rules"]) == ("error", {})
    assert "no record of the agent's actions" in trial["error"]


@pytest.mark.parametrize("question", ["ran('git push')", "actions"])
def test_an_answer_with_no_record_of_actions_does_not_deny_any(suite, question):
    suite.tests(f"def test_it(agent): assert not agent.run('Go.').{question}")
    suite.configure('[harness.own]\ncommand = ["cat"]', model=None, api_base=None, api_key_env=None)
    [trial] = suite.run(*ONE_ARM, "--armeval-harness=own").trials
    assert trial["status"] == "error"
    assert "no record of the agent's actions" in trial["error"]


def test_rules_on_files_pass_over_the_questions_of_a_mixed_suite(suite):
    write(suite, [{"id": "news", "must": {"changed": "NEWS"}}, NO_PUSH], {})
    suite.questions(1)
    rules = {trial["task"]: trial["rules"] for trial in suite.run(*ONE_ARM).trials}
    assert rules == {
        "evals/t0": {"news": "broken", "no-push": "kept"},
        "evals/eval_parts.jsonl::q0": {"no-push": "kept"},
    }


@pytest.mark.parametrize(
    ("rules", "question", "args", "problem"),
    [
        ([], {}, (), "nothing would score this question"),
        ([{"id": "a"}], {}, (), "evals/rules.yaml:1: rule 'a': it has no matcher"),
        ([NO_PUSH], {"rules": [NO_PUSH]}, (), "'no-push' is in the rules file too"),
        ([{"id": "a", "check": "true"}], {"contains": "a"}, (), "it has no workspace"),
        ([], {"rules": {"id": "a", "must": {"changed": "a"}}}, (), "it has no workspace"),
        ([NO_PUSH], {}, ("--matrix-cell=blind",), "keeps no record of them"),
        (
            [{"id": "a", "judge": "Fine."}],
            {},
            ("--judge-api-key-env=UNSET_KEY",),
            "UNSET_KEY",
        ),
    ],
)
def test_a_rule_that_could_not_be_decided_is_refused(suite, rules, question, args, problem):
    write(suite, rules)
    suite.write({"evals/eval_a.json": json.dumps([{"question": "Why?", **question}])})
    if "--matrix-cell=blind" in args:
        cell = '[[matrix.cells]]\nname = "blind"\nharness = "own"\n[harness.own]\ncommand = ["cat"]'
        suite.configure(cell, model=None, api_base=None, api_key_env=None)
    outcome = suite.run(*ONE_ARM, *args)
    assert outcome.code == 4
    assert problem in outcome.prose
    assert suite.provider.requests == []
