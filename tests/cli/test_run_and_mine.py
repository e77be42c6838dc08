import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.provider import completion, failure
from tests.support.repos import commit, write


@pytest.fixture
def pytest_args(monkeypatch, armeval):
    """What `armeval run` would start pytest with."""

    def execv(program, argv):
        raise SystemExit(argv[argv.index("pytest") + 1 :])

    def run(args):
        with pytest.raises(SystemExit) as started:
            armeval("run", *args)
        return started.value.code

    monkeypatch.setattr(os, "execv", execv)
    return run


@pytest.mark.parametrize(
    ("args", "added"),
    [
        ("--arm a,b -k x -n 2", ["checks"]),
        ("--armeval-check --armeval-eval-dir other", ["other"]),
        ("--arm a --deselect checks/test_a.py", ["checks"]),
        ("--arm a -x checks/test_a.py::test_one", []),
        ("--arm a -q faq.csv --armeval-eval-dir missing", []),
        ("--arm a --armeval-csv faq.csv", ["checks"]),
        ("--armeval-resume=last", []),
        ("--armeval-subject=subject.toml", []),
        ("--help", []),
    ],
)
def test_run_adds_the_eval_folder_unless_the_tasks_are_named(project, pytest_args, args, added):
    write(project, {"armeval.toml": "eval_dir = 'checks'", "checks/test_a.py": "", "other/a": ""})
    write(project, {"faq.csv": ""})
    assert pytest_args(args.split()) == [*added, *args.split()]


def test_run_says_what_it_lacks(armeval, project, pytest_args):
    assert armeval("run", "--arm=a").err.endswith("; run `armeval init`\n")
    (project / "evals").mkdir()
    assert armeval("run").err.startswith("armeval: no arms are given; pass --arm")


def test_the_installed_command_runs_pytest_and_passes_on_its_exit_code(suite):
    suite.tests("def test_zero(arm): assert False")
    suite.write({"test_ordinary.py": "raise SystemExit"})
    command = [Path(sys.executable).with_name("armeval"), "run", "--arm=baseline", "-Werror"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "gate all-pass failed: 1 of 1 trial" in done.stdout) == (1, True)


@pytest.fixture
def mine(armeval, project, provider):
    """Mines a history of two fixes, with a model if `rewriting`."""
    commit(project, {"calc": "", "armeval.toml": "sandbox = 'none'"}, "Start \x1b[2J")
    for word in ("sign", "zero"):
        commit(project, {"calc": word, f"tests/test_{word}.sh": f"grep -q {word} calc"}, word)

    def run(*args, rewriting=True):
        model = ["--model=openai/gpt-4o-mini", f"--api-base={provider.url}", "--price=1000,0"]
        return armeval("mine", "--test-command=sh {tests}", "--jobs=1", *model * rewriting, *args)

    return run


def prompts(project):
    return [yaml.safe_load(path.read_text())["prompt"] for path in project.glob("evals/*/*.yaml")]


def test_mine_says_what_it_kept_and_why_it_dropped_the_rest(mine, project):
    said = mine(rewriting=False)
    lines = said.out.splitlines()
    assert lines[0].endswith(r" (Start \x1b[2J): has no parent in this clone")
    assert lines[1].endswith("-zero (thin prompt)")
    assert (said.code, lines[4]) == (0, "2 tasks from 3 commits.")
    assert sorted(prompts(project)) == ["sign", "zero"]


def test_a_model_rewrites_prompts_until_the_budget_is_spent(mine, project, provider):
    provider.script = lambda request: "A bug report."
    said = mine("--budget=0.05")
    assert (said.code, len(provider.requests), prompts(project)) == (2, 1, ["A bug report."])
    assert "(sign): the budget is spent; run again, or raise --budget" in said.out
    assert "Cost of rewriting the prompts: $0.10." in said.out
    assert (mine().code, len(provider.requests), len(prompts(project))) == (0, 2, 2)


def test_half_a_prompt_makes_no_task(mine, project, provider):
    provider.script = lambda request: completion("A bug", finish="length")
    assert "(zero): the model's prompt was cut off" in mine("--limit=1").out
    assert prompts(project) == []


def test_a_wrong_key_ends_mining_with_one_line(mine, provider):
    provider.script = lambda request: failure(401, "Incorrect API key")
    said = mine()
    assert (said.code, said.out, said.err.count("\n"), len(provider.requests)) == (4, "", 1, 1)
