"""The GitHub Action: its steps' own shell lines, run as a runner would, with gh stood in for."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.needs import need
from tests.support.repos import commit, git, write
from tests.support.suite import FIXED

TOP = Path(__file__).parents[2]
ACTION = yaml.safe_load((TOP / "action.yml").read_text())
SCRIPTS = [step for step in ACTION["runs"]["steps"] if "run" in step]
WORKFLOWS = [
    block
    for page in ("ci.md", "walkthrough.md")
    for block in re.findall(r"```yaml\n(.*?)```", (TOP / "docs" / page).read_text(), re.S)
    if "runs-on" in block
]
# It keeps one issue's comments in a file, and prints them as `--jq '.[] | @json'` does.
GH = """
import json, os, pathlib, sys
file = pathlib.Path(os.environ["COMMENTS"])
comments, (_, path, *options) = json.loads(file.read_text()), sys.argv[1:]
if os.environ["GH_TOKEN"] != "token":
    sys.exit("HTTP 403")
if "PATCH" in options:
    comments[int(path.removeprefix("repos/us/app/issues/comments/")) - 1] |= json.load(sys.stdin)
elif path != "repos/us/app/issues/7/comments":
    sys.exit("HTTP 404")
elif "POST" in options:
    author = {"user": {"login": "github-actions[bot]"}}
    comments.append({"id": len(comments) + 1, **author, **json.load(sys.stdin)})
else:
    print(*map(json.dumps, comments), sep="\\n")
file.write_text(json.dumps(comments))
"""
# What `uv tool install` leaves, made of this environment.
UV = f"""#!/bin/sh
mkdir -p "$UV_TOOL_DIR" "$UV_TOOL_BIN_DIR"
ln -sfn {sys.prefix} "$UV_TOOL_DIR/pytest-armeval"
ln -sf {sys.prefix}/bin/armeval "$UV_TOOL_BIN_DIR/armeval"
"""


def pull_request(source="us/app"):
    head = {"repo": source and {"full_name": source}}
    return {"pull_request": {"number": 7, "head": head, "base": {"ref": "main"}}}


def filled(text, values):
    return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: values.get(found[1], ""), text)


class Runner:
    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        logging = f'#!/bin/sh\necho "${{0##*/}} $*" >> {folder}/installed'
        programs = {"gh": f"#!{sys.executable}{GH}", "uv": UV}
        write(self.bin, programs | dict.fromkeys(("npm", "sudo", "apt-get", "sysctl"), logging))
        for program in self.bin.iterdir():
            program.chmod(0o755)
        for name in ("git", "mkdir", "ln", "rm"):
            (self.bin / name).symlink_to(shutil.which(name))
        (self.bin / "python3").symlink_to(sys.executable)
        write(folder, {"comments": "[]", "installed": "", "summary": ""})

    def job(self, payload, env=(), upto=None, token="token", **inputs):
        """Runs the scripts in order, each if the one before did not skip the rest."""
        values = {f"inputs.{name}": each["default"] for name, each in ACTION["inputs"].items()}
        values |= {f"inputs.{name}": value for name, value in inputs.items()}
        values |= {"runner.temp": str(self.folder), "github.token": token}
        write(self.folder, {"event": json.dumps(payload)})
        self.code, self.log = 0, ""
        for step in SCRIPTS[:upto]:
            own = {name: filled(text, values) for name, text in step["env"].items()}
            outputs = self._run(step["run"], {**dict(env), **own})
            values |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
            if outputs.get("skipped") == "true":
                break
        return values

    def _run(self, script, env):
        write(self.folder, {"output": ""})
        files = {"EVENT_PATH": "event", "OUTPUT": "output", "STEP_SUMMARY": "summary"}
        github = {name: str(self.folder / file) for name, file in files.items()}
        github |= {"ACTION_PATH": str(TOP), "REPOSITORY": "us/app", "REF": "refs/heads/main"}
        github |= {"SERVER_URL": "https://github.example", "RUN_ID": "1"}
        env = {
            **{name: value for name, value in os.environ.items() if name.startswith("PYTEST_")},
            **{f"GITHUB_{name}": value for name, value in github.items()},
            "PATH": str(self.bin),
            "RUNNER_TEMP": str(self.folder),
            "COMMENTS": str(self.folder / "comments"),
            **env,
        }
        done = subprocess.run(["/bin/bash", "-ec", script], env=env, capture_output=True, text=True)
        self.code, self.log = self.code or done.returncode, self.log + done.stdout + done.stderr
        return dict(line.split("=", 1) for line in self.read("output").splitlines())

    def read(self, name):
        return (self.folder / name).read_text()

    @property
    def comments(self):
        return [comment["body"] for comment in json.loads(self.read("comments"))]


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path / "runner")


@pytest.fixture
def branch(suite):
    """Six questions that the guidance on main gets wrong. Gives the job's key."""
    suite.questions(6)
    git(suite.path, "update-ref", "refs/remotes/origin/main", suite.commit({}))
    return {"OPENAI_API_KEY": os.environ["OPENAI_API_KEY"]}


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_actionlint_accepts_the_documented_workflows_with_this_action(tmp_path, workflow):
    need(shutil.which("actionlint"), "actionlint is not installed")
    local = re.sub(r"uses: \S+/pytest-armeval@\S+", "uses: ./", workflow)
    action = (TOP / "action.yml").read_text()
    commit(tmp_path, {"action.yml": action, ".github/workflows/evals.yml": local})
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_actionlint_accepts_the_actions_own_steps():
    need(shutil.which("actionlint"), "actionlint is not installed")
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"]}
    workflow = yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"job": job}})
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_expression_is_pasted_into_a_script():
    assert [step["run"] for step in SCRIPTS if "${{" in step["run"]] == []


def test_a_pull_request_keeps_one_comment_and_pays_once_for_its_guidance(suite, branch, runner):
    stranger = {"id": 1, "user": {"login": "someone"}, "body": "<!-- armeval: armeval -->\nHello"}
    write(runner.folder, {"comments": json.dumps([stranger])})
    runner.job(pull_request(), branch)
    assert (runner.code, len(runner.comments), suite.provider.requests) == (0, 1, []), runner.log

    suite.commit({"AGENTS.md": FIXED})
    for _ in range(2):
        values = runner.job(pull_request(), branch)
    reports = Path(values["steps.prepare.outputs.reports"])
    [comparison] = json.loads((reports / "report.json").read_text())["comparisons"]
    assert (runner.code, comparison["verdict"], len(suite.provider.requests)) == (0, "better", 12)
    report = (reports / "report.md").read_text()
    assert runner.comments == [stranger["body"], f"<!-- armeval: armeval -->\n{report}"]
    assert report.strip() in runner.read("summary")
    assert (reports / "report.html").exists()
    assert values["steps.install.outputs.store"] == str(suite.path / ".armeval")

    runner.job(pull_request(), branch, args="-k '$(touch made)' `touch made`")
    assert (runner.code, (suite.path / "made").exists()) == (4, False)
    assert runner.comments[1].splitlines()[1] == "## armeval: the run failed"


def test_a_push_that_harms_fails_the_job(suite, branch, runner):
    before = suite.commit({"AGENTS.md": FIXED})
    suite.commit({"AGENTS.md": "Guess.\n"})
    runner.job({"before": before, "repository": {"default_branch": "main"}}, branch)
    assert (runner.code, runner.comments) == (1, []), runner.log


def test_a_token_that_cannot_comment_does_not_fail_the_job(branch, runner):
    runner.job(pull_request(), branch, token="read-only")
    assert (runner.code, "::warning::armeval could not comment" in runner.log) == (0, True)


@pytest.mark.parametrize(
    ("payload", "env", "skipped"),
    [
        (pull_request("them/app"), {"OPENAI_API_KEY": ""}, "true"),
        (pull_request(None), {}, "true"),
        (pull_request(), {"GITHUB_ACTOR": "dependabot[bot]"}, "true"),
        (pull_request("them/app"), {"OPENAI_API_KEY": "key"}, "false"),
        (pull_request(), {}, "false"),
    ],
)
def test_only_a_run_that_cannot_have_a_key_is_skipped(suite, runner, payload, env, skipped):
    values = runner.job(payload, env, upto=1)
    assert (runner.code, values["steps.prepare.outputs.skipped"]) == (0, skipped)


def test_every_later_step_is_skipped_with_the_run():
    guards = ("steps.prepare.outputs.skipped == 'false'", "steps.install.outcome == 'success'")
    assert all(any(g in step["if"] for g in guards) for step in ACTION["runs"]["steps"][1:])


@pytest.mark.parametrize(
    ("payload", "ref", "against"),
    [
        ({"before": "abc", "repository": {"default_branch": "main"}}, "topic", "origin/main"),
        ({"before": "000", "repository": {"default_branch": "main"}}, "main", "origin/main"),
        ({"merge_group": {"base_sha": "abc"}}, "queue", "abc"),
    ],
)
def test_the_baseline_follows_the_event(suite, runner, payload, ref, against):
    values = runner.job(payload, {"GITHUB_REF": f"refs/heads/{ref}"}, upto=1)
    assert values["steps.prepare.outputs.against"] == against


def test_a_shallow_checkout_gets_its_history(runner, tmp_path, monkeypatch):
    base = commit(tmp_path / "origin")
    git(tmp_path / "origin", "switch", "-qc", "topic")
    commit(tmp_path / "origin", {"a": ""})
    git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "origin").as_uri(), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    runner.job(pull_request(), upto=1)
    assert git(tmp_path / "clone", "merge-base", "HEAD", "origin/main").strip() == base


def test_a_tag_that_the_checkout_rewrote_and_a_bare_branch_name_work(runner, tmp_path, monkeypatch):
    commit(tmp_path / "origin")
    git(tmp_path / "origin", "switch", "-qc", "topic")
    commit(tmp_path / "origin", {"a": ""})
    git(tmp_path / "origin", "-c", "user.name=t", "-c", "user.email=t@t", "tag", "-am", "1", "v1")
    git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "origin").as_uri(), "clone")
    git(tmp_path / "clone", "tag", "--force", "v1", "HEAD")
    monkeypatch.chdir(tmp_path / "clone")
    values = runner.job({}, upto=1, against="main")
    assert (runner.code, values["steps.prepare.outputs.against"]) == (0, "origin/main")


def test_a_forced_push_fetches_the_commit_that_it_replaced(runner, tmp_path, monkeypatch):
    base, before = commit(tmp_path / "origin"), commit(tmp_path / "origin", {"a": ""})
    git(tmp_path / "origin", "reset", "-q", "--hard", base)
    commit(tmp_path / "origin", {"b": ""})
    git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "origin").as_uri(), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    runner.job({"before": before, "repository": {"default_branch": "main"}}, upto=1)
    assert git(tmp_path / "clone", "merge-base", "HEAD", before).strip() == base


def test_the_sandbox_and_the_configs_agent_are_installed(suite, runner):
    suite.configure(harness="codex")
    runner.job(pull_request(), upto=2)
    assert runner.read("installed").replace("sudo ", "").splitlines() == [
        "apt-get update -qq",
        "apt-get install -qq -y bubblewrap",
        "npm install -g --allow-scripts=@openai/codex @openai/codex",
    ]
