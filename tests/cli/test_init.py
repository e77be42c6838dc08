import os
import shlex
import shutil
import sys

import pytest
import yaml

from pytest_armeval import starter
from pytest_armeval.config.load import load
from pytest_armeval.rules.reading import read_rules_file
from pytest_armeval.shell.patterns import ran
from pytest_armeval.tasks import stacks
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
        ((), None, "builtin", "anthropic"),
        ((), "OPENAI_API_KEY", "builtin", "openai"),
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
    assert failed_check(question, right) is None
    assert failed_check(question, wrong)


def test_without_bubblewrap_a_dockerfile_holds_the_agent(armeval, project, install):
    install("gemini")
    (project / "go.mod").touch()
    said = armeval("init")
    assert loaded(project).settings.image == str(project / "evals/Dockerfile")
    assert (project / "evals/Dockerfile").read_text().splitlines()[1:] == [
        "FROM docker.io/library/golang:1",
        "ENV GOPATH=/sandbox/home/go",
        "COPY --from=docker.io/library/node:lts-slim /usr/local /usr/local",
        "RUN npm install -g --allow-scripts=@google/gemini-cli @google/gemini-cli",
    ]
    assert "guidance:worktree+guidance:bridge" in said.out


def test_nothing_is_overwritten(armeval, project, install):
    install()
    files = {"pyproject.toml": "[tool.armeval]\neval_dir = 'e'\n", "e/eval_first.yaml": "mine"}
    files["e/rules.yaml"] = "# none"
    write(project, files)
    (project / "e/Dockerfile").symlink_to("nowhere")
    said = armeval("init")
    kept = [line.split()[1] for line in said.out.splitlines() if line.startswith("kept")]
    assert kept == ["pyproject.toml", "e/eval_first.yaml", "e/rules.yaml", "e/Dockerfile"]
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
    model = ["--armeval-model=openai/gpt-4o-mini", f"--armeval-api-base={suite.provider.url}"]
    model.append("--armeval-harness=builtin")
    assert (plan, suite.run("evals", *args, *model).comparison["delta"]) == ("--armeval-plan", 1)


VITEST = '"scripts": {"test": "vitest"}, "devDependencies": {"@types/jest": "1", "jest-x": "1"}'


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        ({"pyproject.toml": "", "uv.lock": ""}, "uv sync", "uv run --no-sync python -m pytest"),
        ({"pyproject.toml": "", "poetry.lock": ""}, "poetry install", "poetry run python -m"),
        ({"setup.py": ""}, "python3 -m venv .venv", ".venv/bin/python -m pytest"),
        (
            {
                "package.json": f'\ufeff{{"packageManager": "pnpm@10", {VITEST}}}',
                "package-lock.json": "",
            },
            "pnpm install",
            "node_modules/.bin/vitest run",
        ),
        ({"package.json": '"mocha": "1"', "yarn.lock": ""}, "yarn install", "yarn run mocha"),
        ({"package.json": "{}", "bun.lock": ""}, "bun install", "bun test"),
        ({"package.json": VITEST, "bun.lock": ""}, "bun install", "node_modules/.bin/vitest"),
        ({"package.json": '"jest": "1"', "package-lock.json": ""}, "npm ci && ", "JEST_JUNIT"),
        ({"package.json": '"test": "node --test"'}, "npm install", "node --test"),
        ({"Cargo.toml": ""}, "cargo fetch", "RUSTC_BOOTSTRAP=1 cargo test"),
        ({"go.mod": ""}, "go mod download && GOBIN=", '"$HOME/go/bin/gotestsum"'),
        ({"pom.xml": ""}, "MAVEN_OPTS=", "find "),
    ],
)
def test_the_commands_are_those_of_the_projects_own_tools(project, files, setup, test):
    write(project, files)
    first = stacks.candidates(project)[0]
    assert (first.setup[: len(setup)], first.test[: len(test)]) == (setup, test)
    assert "pytest" in first.test or "$ARMEVAL_JUNIT" in first.test


def test_a_yarn_that_corepack_provides_also_runs_the_tests(project):
    write(project, {"package.json": '"packageManager": "yarn@4.5.0", "mocha": "1"'})
    assert [(c.setup, c.test.partition(" mocha")[0]) for c in stacks.candidates(project)] == [
        ("yarn install", "yarn run"),
        ("corepack yarn install", "corepack yarn run"),
    ]


@pytest.fixture
def fake_uv(project, monkeypatch, tmp_path_factory):
    """A project on uv, with a uv whose plain `sync` leaves pytest out."""
    need_bubblewrap()
    tools = tmp_path_factory.mktemp("tools")
    script = f"""#!/bin/sh
    case "$*" in
    "sync --all-extras"*) touch synced ;;
    run*) [ -e synced ] && shift 3 && exec {sys.executable} "$@" ;;
    esac"""
    write(tools, {"uv": script})
    (tools / "uv").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.path.dirname(sys.executable)}:/usr/bin:/bin")
    commit(project, {"pyproject.toml": "", "uv.lock": "", "tests/test_a.py": "def test_a(): pass"})


def test_the_setup_is_the_first_with_which_tests_ran_and_mining_uses_it(armeval, project, fake_uv):
    test = "import app\ndef test_value():\n    assert app.VALUE == 2\n"
    commit(project, {"app.py": "VALUE = 2", "tests/test_app.py": test})
    said = armeval("init")
    assert loaded(project).settings.setup == "uv sync --all-extras --all-groups"
    assert (said.out.count("Trying in the sandbox"), "\n  armeval mine\n" in said.out) == (2, True)
    assert "1 task from 2 commits." in armeval("mine").out


def test_a_project_with_no_tests_still_gets_its_setup(armeval, project, fake_uv):
    commit(project, {"tests/test_a.py": None})
    armeval("init")
    assert loaded(project).settings.setup == "uv sync"


def test_a_package_manager_that_is_missing_is_named_and_not_tried(armeval, project, fake_uv):
    commit(project, {"uv.lock": None, "pdm.lock": ""})
    said = armeval("init").out
    assert said.startswith("`pdm` is not on PATH. Install it before the next steps.\nwrote")
    assert ("\n  armeval mine\n" in said, loaded(project).settings.setup) == (True, "pdm sync")


def test_a_setup_that_never_worked_is_not_written(armeval, project, fake_uv):
    commit(project, {"tests/test_a.py": "import a_missing_package"})
    said = armeval("init")
    assert loaded(project).settings.setup is None
    assert "  armeval mine --setup 'uv sync' --test-command 'uv run --no-sync" in said.out


NODE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "test/a.test.js": "require('node:test')('is two', () => "
    "require('assert').equal(require('../a'), 2))",
}
CARGO = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"',
    "tests/two.rs": "#[test]\nfn is_two() { assert_eq!(a::N, 2); }",
}


@pytest.mark.parametrize(
    ("program", "files", "source", "text", "must_pass"),
    [
        ("node", NODE, "a.js", "module.exports = {}", "test::is two"),
        ("cargo", CARGO, "src/lib.rs", "pub const N: u8 = {};", "integration::is_two"),
    ],
)
def test_the_detected_runner_reports_its_tests(
    armeval, project, program, files, source, text, must_pass
):
    need_bubblewrap()
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    manifest, test = files.items()
    commit(project, dict([manifest, (source, text.format(1))]))
    commit(project, dict([test, (source, text.format(2))]))
    said = armeval("mine", "--setup=", "--limit=1")
    assert said.out.startswith("kept"), said.out
    [task] = project.glob("evals/*/task.yaml")
    assert yaml.safe_load(task.read_text())["must_pass"] == [must_pass]


@pytest.mark.parametrize(
    ("guidance", "kept", "broken"),
    [
        ("- Test: `uv run pytest tests/<file>`\nNever run `pytest`.", "uv run pytest -q", "pytest"),
        ("Run `pip install pytest` first.", "python3 -m pytest", "pip install pytest"),
    ],
)
def test_the_first_rule_is_the_guidances_test_command(
    armeval, project, install, guidance, kept, broken
):
    install()
    write(project, {"setup.py": "", "AGENTS.md": guidance})
    armeval("init")
    [rule] = read_rules_file(project / "evals/rules.yaml", "rules.yaml")
    held = [any(ran(line, words) for words in rule.must.values) for line in (kept, broken)]
    assert held == [True, False]
    assert rule.says is None or rule.says in guidance
