"""A project's first files: a config, a task and, where it needs one, a Dockerfile."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_armeval.config.load import Loaded
from pytest_armeval.config.settings import Settings
from pytest_armeval.workspace.sandbox import choose_sandbox

# By the variable that holds its key.
MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5",
    "OPENAI_API_KEY": "openai/gpt-5.4",
    "GEMINI_API_KEY": "gemini/gemini-3.5-flash",
}
_ANTHROPIC, _OPENAI, _GEMINI = MODELS


@dataclass(frozen=True)
class _Agent:
    harness: str
    executable: str
    package: str
    keys: tuple[str, ...]


AGENTS = (
    _Agent("claude-code", "claude", "@anthropic-ai/claude-code", (_ANTHROPIC,)),
    _Agent("codex", "codex", "@openai/codex", (_OPENAI,)),
    _Agent("opencode", "opencode", "opencode-ai", tuple(MODELS)),
    _Agent("gemini", "gemini", "@google/gemini-cli", (_GEMINI,)),
    _Agent("copilot", "copilot", "@github/copilot", (_ANTHROPIC, _OPENAI)),
)


@dataclass(frozen=True)
class _Stack:
    """A kind of project: the files that show it, and what a right answer about its tests holds."""

    signs: tuple[str, ...]
    answer: str
    image: str = "python:3"
    mining: str = ""


_STACKS = (
    _Stack(
        ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt"),
        r"pytest|unittest|\b[tn]ox\b|(hatch|manage.py) test",
        mining='"python -m pytest {tests}"',
    ),
    _Stack(
        ("package.json",),
        r"(npm|pnpm|yarn|bun) (run )?t|jest|vitest|mocha|node --test",
        "node:lts",
        '"npm test -- {tests}" --setup "npm install"',
    ),
    _Stack(("Cargo.toml",), "cargo (test|nextest)", "rust:1"),
    _Stack(("go.mod",), "go test", "golang:1"),
    _Stack(("pom.xml", "build.gradle", "build.gradle.kts"), "mvn|gradle", "maven:3"),
    _Stack(("Gemfile",), "rspec|rake|rails test", "ruby:3"),
    _Stack(("Makefile", "justfile", "CMakeLists.txt"), "(make|just) .*(test|check)|ctest"),
)


def start_project(loaded: Loaded) -> Iterator[str]:
    """Write what is missing, and tell the user what was done and what comes next."""
    root, evals = loaded.root, Path(loaded.settings.eval_dir)
    stacks = [each for each in _STACKS if any((root / sign).is_file() for sign in each.signs)]
    agent, key = _choose_agent()
    files = {evals / "eval_first.yaml": _question(root, stacks)}
    image = None
    if problem := _sandbox_problem(loaded.settings):
        yield f"Commands will run in a container, as {problem.partition(';')[0]}."
        files[evals / "Dockerfile"] = _dockerfile(stacks, agent)
        image = f"image = {json.dumps(os.path.relpath(evals / 'Dockerfile', root))}"
    config = loaded.files[0] if loaded.files else root / "armeval.toml"
    for path, text in {config: _config(root, agent, key, image), **files}.items():
        yield f"{'wrote' if _create(path, text) else 'kept '} {os.path.relpath(path)}"
    if loaded.files and image:
        yield f"Add this setting to {os.path.relpath(config)}: {image}"
    if not loaded.files and not os.environ.get(key):
        yield f"Set {key} before the first run."
    yield from _next_steps(root, stacks, agent)


def _choose_agent() -> tuple[_Agent | None, str]:
    """An installed agent if there is one, and among those one whose key is set."""
    installed: list[_Agent | None] = [each for each in AGENTS if shutil.which(each.executable)]
    pairs = [(each, key) for each in installed or [None] for key in (each.keys if each else MODELS)]
    return min(pairs, key=lambda pair: not os.environ.get(pair[1]))


def _sandbox_problem(settings: Settings) -> str | None:
    if settings.image or settings.sandbox != "auto":
        return None
    with tempfile.TemporaryDirectory() as scratch:
        return choose_sandbox(settings, (), Path(scratch)).problem


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return True


def _config(root: Path, agent: _Agent | None, key: str, image: str | None) -> str:
    in_subfolder = not (root / ".git").exists() and any(
        (folder / ".git").exists() for folder in root.parents
    )
    lines = [
        "# Each --armeval-... flag in `pytest --help` is a key here, with underscores.",
        f"repeats = {Settings.repeats}",
        f"budget = {Settings.budget:g}  # dollars for a run",
        'repo = "."  # agents get this folder, not the whole repository' if in_subfolder else None,
        image,
        "\n[[matrix.cells]]",
        f'name = "{agent.harness if agent else MODELS[key].partition("/")[2]}"',
        f'model = "{MODELS[key]}"  # needs {key}',
        agent and f'harness = "{agent.harness}"',
    ]
    return "".join(f"{line}\n" for line in lines if line)


def _question(root: Path, stacks: list[_Stack]) -> str:
    if stacks:
        question = "Which command runs this project's tests? Answer with the command alone."
        answers = [stack.answer for stack in stacks]
    else:
        question = "Which file should a newcomer to this project read first? Answer with its name."
        names = sorted(path.stem for path in root.iterdir() if path.suffix in (".md", ".rst"))
        answers = list(dict.fromkeys(["README", *map(re.escape, names)]))
    return (
        "# A first task. Narrow the regex to the answer that you want, and add questions that\n"
        "# your guidance should settle.\n"
        "- id: first\n"
        f"  question: {question}\n"
        f"  regex: {json.dumps('|'.join(answers), ensure_ascii=False)}\n"
    )


def _dockerfile(stacks: list[_Stack], agent: _Agent | None) -> str:
    image = stacks[0].image if stacks else _Stack.image
    lines = ["# Agents and graders run in this image. Add what the project's tests need."]
    lines.append(f"FROM docker.io/library/{image}")
    if image.startswith("python"):
        lines.append("RUN pip install --no-cache-dir pytest")
    if agent:
        if not image.startswith("node"):
            lines.append("COPY --from=docker.io/library/node:lts-slim /usr/local /usr/local")
        lines.append(f"RUN npm install --global {agent.package}")
    return "\n".join(lines) + "\n"


def _next_steps(root: Path, stacks: list[_Stack], agent: _Agent | None) -> Iterator[str]:
    present = {name for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md") if (root / name).exists()}
    if not present:
        yield "There is no AGENTS.md here yet: write the guidance that you want to test."
    arms = "guidance:none,guidance:worktree"
    # Gemini CLI reads GEMINI.md alone, so the guidance would never reach it.
    if agent and agent.harness == "gemini" and "GEMINI.md" not in present:
        arms += "+guidance:bridge"
    mining = next((stack.mining for stack in stacks if stack.mining), '"<command> {tests}"')
    yield "\nNext, see what a run would cost (drop --armeval-plan to start it):"
    yield f"  armeval run --arm {arms} --armeval-plan"
    yield "For more tasks, from the fixes in this project's history:"
    yield f"  armeval mine --test-command {mining}"
