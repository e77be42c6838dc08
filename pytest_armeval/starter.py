"""A project's first files: a config, a task, rules and, where it needs one, a Dockerfile."""

import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from pytest_armeval.agents.programs import PROGRAMS
from pytest_armeval.agents.programs.profile import Program
from pytest_armeval.config.files import head_of
from pytest_armeval.config.load import Loaded, load
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import ArmevalError
from pytest_armeval.records import Start, Task
from pytest_armeval.rules.reading import rules_path
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.grading import run_grader
from pytest_armeval.tasks.mining.paths import is_named_test, is_support
from pytest_armeval.tasks.stacks import Commands, Stack, candidates, stacks_in
from pytest_armeval.text import one_line
from pytest_armeval.workspace.factory import WorkspaceFactory
from pytest_armeval.workspace.sandbox import choose_sandbox
from pytest_armeval.workspace.scratch import scratch_folder

# By the variable that holds its key.
MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5",
    "OPENAI_API_KEY": "openai/gpt-5.4",
    "GEMINI_API_KEY": "gemini/gemini-3.5-flash",
}
# The key whose provider speaks each protocol.
_KEYS = dict(zip(("messages", "responses", "gemini"), MODELS, strict=True))
_SAMPLE = 3


_GUIDANCE = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_FORBIDS = re.compile(r"\b(never|not|don.t|avoid|instead)\b", re.I)
_RULES_HEADER = """\
# What your guidance asks for, as checks. Add one for each order that matters.
# `armeval rules --draft --rules=draft.yaml` has a model propose some.
"""
_MORE_RULES = """\
# - id: no-push
#   says: "Never push."
#   never: { ran: git push }
# - id: changelog
#   when: { changed: "src/**" }
#   must: { changed: CHANGELOG.md }
"""


def start_project(loaded: Loaded) -> Iterator[str]:
    """Write what is missing, and tell the user what was done and what comes next."""
    root, settings, evals = loaded.root, loaded.settings, Path(loaded.settings.eval_dir)
    stacks, proposed = stacks_in(root), candidates(root)
    agent, key = _choose_agent()
    files = {evals / "eval_first.yaml": _question(root, stacks)}
    files[rules_path(settings, root)] = _rules(root, stacks)
    added = {}
    in_subfolder = any((folder / ".git").exists() for folder in root.parents)
    if in_subfolder and not (root / ".git").exists() and not loaded.files:
        added["repo"] = "."
    if settings.setup is not None:
        proposed = list(dict.fromkeys(replace(each, setup=settings.setup) for each in proposed))
    commands = proposed[0] if proposed else None
    installed = any(shutil.which(each.program) for each in proposed)
    with tempfile.TemporaryDirectory() as folder:
        sandbox = choose_sandbox(settings, (), scratch := Path(folder).resolve())
        if sandbox.problem:
            yield f"Commands will run in a container, as {sandbox.problem.partition(';')[0]}."
            files[evals / "Dockerfile"] = _dockerfile(stacks, commands, agent)
            added["image"] = os.path.relpath(evals / "Dockerfile", root)
        elif commands and not (settings.image or settings.setup or installed):
            yield f"`{commands.program}` is not on PATH. Install it before the next steps."
        elif proposed:
            placed = replace(settings, repo=added.get("repo", settings.repo))
            workspaces = WorkspaceFactory(placed, root, scratch)
            commands = yield from _first_that_works(workspaces, proposed)
        untried = None if loaded.files or sandbox.problem else agent
        if untried and not (result := sandbox.run([untried.executable, "--version"])).ok:
            yield f"`{untried.executable}` does not start in the sandbox: {result.gist}"
    if commands and settings.setup is None:
        added["setup"] = commands.setup
    config = loaded.files[0] if loaded.files else root / "armeval.toml"
    lines = [f"{name} = {json.dumps(value)}" for name, value in added.items()]
    for path, text in {config: _config(agent, key, lines), **files}.items():
        yield f"{'wrote' if _create(path, text) else 'kept '} {os.path.relpath(path)}"
    if loaded.files:
        yield from (f"Add this setting to {os.path.relpath(config)}: {line}" for line in lines)
    elif not os.environ.get(key):
        yield f"Set {key} before the first run."
    yield from _next_steps(root, _mining_command(commands, proposed))


def first_run(project: Loaded) -> str:
    """No guidance against today's. Gemini CLI reads GEMINI.md alone, so it may need a bridge."""
    gemini = any(cell.harness == "gemini" for cell in project.cells)
    unread = gemini and not (project.root / "GEMINI.md").exists()
    arms = f"guidance:none,guidance:worktree{'+guidance:bridge' if unread else ''}"
    return f"armeval run --arm {arms} --armeval-repeats=1 --armeval-plan"


def _next_steps(root: Path, mining: str) -> Iterator[str]:
    if not any((root / name).exists() for name in _GUIDANCE):
        yield "There is no AGENTS.md here yet: write the guidance that you want to test."
    yield f"\nNext, make tasks of this project's history:\n  {mining}"
    yield "Then see what a run would cost (drop --armeval-plan to start it):"
    yield f"  {first_run(load({}, paths=[], cwd=root, rootdir=root))}"


def _choose_agent() -> tuple[Program | None, str]:
    """An installed agent if there is one, and among those one whose key is set."""
    installed = [each for each in PROGRAMS if shutil.which(each.executable)]
    pairs: list[tuple[Program | None, str]] = [
        (each, _KEYS[wire]) for each in installed for wire in each.wires if wire in _KEYS
    ]
    return min(
        pairs or [(None, key) for key in MODELS], key=lambda pair: not os.environ.get(pair[1])
    )


def _first_that_works(
    workspaces: WorkspaceFactory, proposed: list[Commands]
) -> Generator[str, None, Commands | None]:
    for commands in proposed:
        yield f"Trying in the sandbox:\n  setup: {commands.setup}\n  tests: {commands.test}"
        problem = _problem_with(commands, workspaces)
        yield f"  {one_line(problem, 300) if problem else 'That works.'}"
        if not problem:
            return commands
    return None


def _mining_command(working: Commands | None, proposed: list[Commands]) -> str:
    if working:
        return "armeval mine"
    if not proposed:
        return 'armeval mine --test-command "<command> {tests}"'
    setup, test = shlex.quote(proposed[0].setup), shlex.quote(proposed[0].test)
    return f"armeval mine --setup {setup} --test-command {test}  # once you have made these work"


def _create(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return True


def _config(agent: Program | None, key: str, settings: list[str]) -> str:
    lines = [
        "# Each --armeval-... flag in `armeval run --help` is a key here, with underscores.",
        f"repeats = {Settings.repeats}",
        f"budget = {Settings.budget:g}  # dollars for a run",
        *settings,
        "\n[[matrix.cells]]",
        f'name = "{agent.name if agent else MODELS[key].partition("/")[2]}"',
        f'model = "{MODELS[key]}"  # needs {key}',
        f'harness = "{agent.name if agent else "builtin"}"',
    ]
    return "".join(f"{line}\n" for line in lines)


def _question(root: Path, stacks: list[Stack]) -> str:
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


def _rules(root: Path, stacks: list[Stack]) -> str:
    """That tests are run: with the guidance's own command, if it gives one."""
    text = _RULES_HEADER
    if stacks:
        says, ran = _told_to_test(root, stacks) or (None, [c for s in stacks for c in s.ran])
        text += "- id: runs-tests\n" + (f"  says: |-\n    {says}\n" if says else "")
        text += '  when: { changed: "**" }\n  must:\n    ran:\n'
        text += "".join(f"      - {json.dumps(command)}\n" for command in ran)
    return text + _MORE_RULES


def _told_to_test(root: Path, stacks: list[Stack]) -> tuple[str, list[str]] | None:
    """A line of the guidance that gives a test command, and all such commands up to the runner."""
    runners = "|".join(stack.answer for stack in stacks)
    command = re.compile(rf"(?:[\w./-]+ )*?(?:{runners})[\w:]*(?= |$)")
    told = {
        found[0]: line.strip().removeprefix("- ")
        for name in _GUIDANCE
        for line in head_of(root / name).splitlines()
        if re.search(r"\b(run|use)\b|\btests?\b.*:", line, re.I)
        if line.strip().isprintable() and not _FORBIDS.search(line)
        for span in line.split("`")[1::2]
        if (found := command.match(span)) and not re.search(r"\b(install|add)\b", span)
    }
    return (next(iter(told.values())), list(told)) if told else None


def _dockerfile(stacks: list[Stack], commands: Commands | None, agent: Program | None) -> str:
    image = stacks[0].image if stacks else Stack.image
    lines = ["# Agents and graders run in this image. Add what the project's tests need."]
    lines.append(f"FROM docker.io/library/{image}")
    if commands and commands.docker:
        lines.append(commands.docker)
    if agent:
        if not image.startswith("node"):
            lines.append("COPY --from=docker.io/library/node:lts-slim /usr/local /usr/local")
        lines.append(f"RUN {agent.install}")
    return "\n".join(lines) + "\n"


def _problem_with(commands: Commands, workspaces: WorkspaceFactory) -> str | None:
    """It runs a few test files as a grader would. Some may fail, but all must load."""
    head, hidden = workspaces.source().resolve("HEAD"), workspaces.hidden()
    files = workspaces.source().at(head, hidden).modes
    tests = [p for p in files if is_named_test(p) and p.endswith(commands.suffixes)]
    sample = sorted(tests, key=lambda path: (is_support(path), path.count("/"), path))[:_SAMPLE]
    recipe = workspaces.recipe(Start(head, setup=commands.setup), (), hidden)
    try:
        with (
            scratch_folder(workspaces.scratch) as own,
            workspaces.temporary(recipe, workspaces.settings.timeout, own) as workspace,
        ):
            if "{tests}" in commands.test and not sample:
                return None
            grader = commands.test.replace("{tests}", shlex.join(sample))
            task = Task(id="init", kind="folder", digest="", origin="init")
            grade = run_grader(
                TaskFolder(task=task, folder=own, prompt="", grader=grader), workspace
            )
    except ArmevalError as error:
        return str(error)
    outcomes = {case.outcome for case in grade.cases}
    loads = "passed" in outcomes and "error" not in outcomes
    return None if grade.passed or loads else grade.reason
