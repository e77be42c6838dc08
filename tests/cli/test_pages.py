"""What docs/ci.md and docs/reports.md say."""

import dataclasses
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pytest_armeval.report import model
from tests.support.needs import need
from tests.support.reports import BETTER, stored
from tests.support.repos import git
from tests.support.runs import make_run
from tests.support.suite import FIXED

DOCS = Path(__file__).parents[2] / "docs"
PAGE, REPORTS = ((DOCS / name).read_text() for name in ("ci.md", "reports.md"))
GITHUB, GITLAB, SHARDED = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
SEEDING, *_ = re.findall(r"```sh\n(.*?)```", PAGE, re.S)


def arguments(text, command):
    """A command's arguments as the shell would pass them, but for the workers."""
    [line] = re.findall(rf"armeval {command} (.*)", text)
    return shlex.split(os.path.expandvars(line).replace(" -n 4", ""))


@pytest.fixture
def branch(suite, monkeypatch):
    """A pull request whose guidance is better, and the variables that the services set."""
    suite.questions(6)
    git(suite.path, "update-ref", "refs/remotes/origin/main", base := suite.commit({}))
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", base)
    return suite


@pytest.mark.parametrize("workflow", [GITHUB, SHARDED], ids=["one job", "sharded"])
def test_actionlint_accepts_the_workflow(workflow):
    need(shutil.which("actionlint"), "actionlint is not installed")
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_without_a_key_only_the_ordinary_tests_run():
    steps = yaml.safe_load(GITHUB)["jobs"]["test"]["steps"]
    ordinary = [step["run"] for step in steps if "run" in step and "if" not in step]
    assert ordinary == ["pip install -e . pytest", "pytest"]
    *ordinary, guarded = yaml.safe_load(GITLAB)["test"]["script"]
    env = {"PATH": "", "PYTHON": "3.13", "CI_MERGE_REQUEST_IID": "1"}
    done = subprocess.run(["/bin/sh", "-ec", guarded], env=env, capture_output=True)
    assert (ordinary[-1], done.returncode, done.stderr) == ("pytest", 0, b"")


def test_a_pull_request_pays_only_for_guidance_that_is_new(branch):
    branch.run("evals", *arguments(SEEDING, "run"))
    unchanged = branch.run("evals", *arguments(GITHUB, "run"))
    assert (unchanged.code, unchanged.comparison["verdict"]) == (0, "identical")
    branch.commit({"AGENTS.md": FIXED})
    for job in (GITHUB, GITLAB):
        assert branch.run("evals", *arguments(job, "run")).comparison["verdict"] == "better"
    assert len(branch.provider.requests) == 12


def test_the_shards_give_one_verdict(branch, armeval, monkeypatch):
    branch.commit({"AGENTS.md": FIXED})
    for shard in ("1/3", "2/3", "3/3"):
        monkeypatch.setenv("SHARD", shard)
        assert branch.run("evals", *arguments(SHARDED, "run")).code == 0
    (branch.path / ".armeval/runs").rename("shards")
    pattern, *options = arguments(SHARDED, "report")
    said = armeval("report", *Path().glob(pattern), *options)
    assert (said.code, "guidance:worktree is BETTER" in said.out) == (0, True)


def test_the_examples_of_report_and_compare_run(armeval, project):
    stored(project, make_run(BETTER))
    [examples] = re.findall(r"```sh\n(.*?)```", REPORTS, re.S)
    assert [armeval(*line.split()[1:]).code for line in examples.splitlines()] == [0, 0]
    assert sorted(os.listdir()) == [".armeval", "comparison.json", "report.html"]


def test_every_field_of_the_json_report_is_documented():
    records = [each for each in vars(model).values() if dataclasses.is_dataclass(each)]
    ours = [record for record in records if record.__module__ == model.__name__]
    names = {field.name for record in ours for field in dataclasses.fields(record)}
    section = REPORTS.partition("## JSON")[2].partition("\n## ")[0]
    assert names - set(re.findall(r"[`.](\w+)[`[]", section)) == set()
