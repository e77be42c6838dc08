import importlib
import os
import shlex
import shutil

import pytest

from pytest_armeval.config.load import load
from pytest_armeval.tasks import starter
from pytest_armeval.tasks.checks import failed_check
from pytest_armeval.tasks.questions import read_questions
from tests.support.repos import commit, write
from tests.support.sandboxes import need_bubblewrap


@pytest.fixture
def install(monkeypatch, tmp_path_factory):
    """No keys, and a PATH with nothing on it but these programs."""
    for key in starter.MODELS:
        monkeypatch.delenv(key, raising=False)

    def only(*programs):
        folder = tmp_path_factory.mktemp("bin")
        for name in programs:
            (folder / name).symlink_to(shutil.which("true", path=os.defpath))
        monkeypatch.setenv("PATH", str(folder))

    return only


def loaded(folder):
    return load({}, paths=[], cwd=folder, rootdir=folder)


@pytest.mark.parametrize(
    ("programs", "key", "harness", "provider"),
    [
        ((), None, None, "anthropic"),
        ((), "OPENAI_API_KEY", None, "openai"),
        (("claude", "codex"), None, "claude-code", "anthropic"),
        (("claude", "codex"), "OPENAI_API_KEY", "codex", "openai"),
        (("codex",), "ANTHROPIC_API_KEY", "codex", "openai"),
        (("opencode",), "GEMINI_API_KEY", "opencode", "gemini"),
    ],
)
def test_the_cell_is_an_installed_agent_with_a_key_if_there_is_one(
    armeval, project, install, monkeypatch, programs, key, harness, provider
):
    install(*programs)
    if key:
        monkeypatch.setenv(key, "a-key")
    said = armeval("init")
    [cell] = loaded(project).cells
    assert (cell.harness, cell.model.partition("/")[0]) == (harness, provider)
    needed = f"{provider.upper()}_API_KEY"
    assert (f"Set {needed}" in said.out) == (key != needed)


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("pyproject.toml", "uv run pytest -q", "npm test"),
        ("package.json", "pnpm run test", "pytest"),
        ("Cargo.toml", "cargo test", "go test ./..."),
        ("Makefile", "make check", "make"),
        ("Notes (1).md", "Notes (1).md", "main.c"),
    ],
)
def test_the_first_task_fits_the_project(armeval, project, install, file, right, wrong):
    install()
    (project / file).touch()
    armeval("init")
    path = project / "evals/eval_first.yaml"
    [question] = read_questions(path, loaded(project).settings, project).questions
    assert failed_check(question, right, None) is None
    assert failed_check(question, wrong, None)


def test_without_bubblewrap_a_dockerfile_holds_the_agent(armeval, project, install):
    install("gemini")
    (project / "go.mod").touch()
    said = armeval("init")
    assert loaded(project).settings.image == str(project / "evals/Dockerfile")
    assert (project / "evals/Dockerfile").read_text().splitlines()[1:] == [
        "FROM docker.io/library/golang:1",
        "COPY --from=docker.io/library/node:lts-slim /usr/local /usr/local",
        "RUN npm install --global @google/gemini-cli",
    ]
    assert "guidance:worktree+guidance:bridge" in said.out


def test_nothing_is_overwritten(armeval, project, install):
    install()
    files = {"pyproject.toml": "[tool.armeval]\neval_dir = 'e'\n", "e/eval_first.yaml": "mine"}
    write(project, files)
    (project / "e/Dockerfile").symlink_to("nowhere")
    said = armeval("init")
    kept = [line.split()[1] for line in said.out.splitlines() if line.startswith("kept")]
    assert kept == ["pyproject.toml", "e/eval_first.yaml", "e/Dockerfile"]
    assert 'Add this setting to pyproject.toml: image = "e/Dockerfile"' in said.out
    found = [path for path in project.rglob("*") if path.is_file()]
    assert {str(path.relative_to(project)): path.read_text() for path in found} == files


def test_in_a_subfolder_of_a_repository_that_folder_is_the_project(armeval, project, monkeypatch):
    commit(project, {"web/package.json": "{}"})
    monkeypatch.chdir(project / "web")
    armeval("init")
    assert loaded(project / "web").settings.repo == str(project / "web")


def test_the_printed_command_runs_and_gives_a_verdict(armeval, suite):
    need_bubblewrap()
    (suite.path / "armeval.toml").unlink()
    suite.commit({"Makefile": "check:\n", "AGENTS.md": "Run `make check`.\n"})
    (suite.path / "pytest.ini").unlink()
    said = armeval("init")
    assert not (suite.path / "evals/Dockerfile").exists()
    [command] = [line for line in said.out.splitlines() if line.startswith("  armeval run")]
    *args, plan = shlex.split(command)[2:]
    model = ("--armeval-model=openai/gpt-4o-mini", f"--armeval-api-base={suite.provider.url}")
    assert (plan, suite.run("evals", *args, *model).comparison["delta"]) == ("--armeval-plan", 1)


@pytest.mark.parametrize("agent", starter.AGENTS, ids=lambda agent: agent.harness)
def test_each_agent_is_the_program_that_its_harness_runs(agent):
    program = importlib.import_module(f"pytest_armeval.agents.programs.{agent.executable}").PROGRAM
    assert (program.name, program.package) == (agent.harness, agent.package)
