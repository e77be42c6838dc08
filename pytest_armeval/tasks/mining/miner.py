"""Try each commit as a graded task, then fill up with tasks that have only a prompt."""

import functools
import os
import shutil
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import ArmevalError, UsageError
from pytest_armeval.models.standalone import ModelUnusable
from pytest_armeval.records import Reply, Start
from pytest_armeval.rules.reading import read_rules_file, rules_path
from pytest_armeval.tasks.folders import TaskFolder, read_folder
from pytest_armeval.tasks.mining import messages, paths, prompts
from pytest_armeval.tasks.mining.cases import new_cases
from pytest_armeval.tasks.mining.changes import Change
from pytest_armeval.tasks.mining.drafts import folder_name, write_task
from pytest_armeval.tasks.mining.history import Commit, History, Unfit
from pytest_armeval.tasks.mining.interface import new_interface
from pytest_armeval.tasks.mining.proving import Prover
from pytest_armeval.tasks.stacks import Commands, candidates
from pytest_armeval.workspace.factory import WorkspaceFactory
from pytest_armeval.workspace.scratch import scratch_folder

_MOST_MUST_PASS = 50
_MOST_PROMPT_ONLY_LINES = 100


class Untested(Unfit):
    """The commit has no test that could grade a task."""


@dataclass(frozen=True, kw_only=True)
class MiningOptions:
    """`fill` is the number of tasks to reach with prompt-only ones, if there are rules.

    `rewrite` takes a request to a model and gives its reply, which becomes the task's prompt.
    """

    test_command: str | None = None
    limit: int = 100
    since: str | None = None
    jobs: int | None = None
    fill: int = 20
    rewrite: Callable[[str], Reply] | None = None


@dataclass(frozen=True)
class Kept:
    commit: Commit
    folder: Path
    prompt: prompts.MinedPrompt
    graded: bool = True


@dataclass(frozen=True)
class Dropped:
    """One that is `set_aside` makes no graded task, but may yet be kept with only a prompt."""

    commit: Commit
    reason: Exception
    set_aside: bool = False


def mine(settings: Settings, root: Path, request: MiningOptions) -> Generator[Kept | Dropped]:
    """What became of each commit, newest first, then the prompt-only tasks. Overwrites nothing."""
    if request.test_command is not None and not request.test_command.strip():
        raise UsageError('--test-command is empty; give one such as "python -m pytest {tests}"')
    if request.limit < 1 or (request.jobs is not None and request.jobs < 1):
        raise UsageError(f"{'--limit' if request.limit < 1 else '--jobs'} must be at least 1")
    with scratch_folder() as scratch, ThreadPoolExecutor(request.jobs or os.cpu_count()) as pool:
        workspaces = WorkspaceFactory(settings, root, scratch)
        history = History(workspaces.source(), settings, hidden := workspaces.hidden())
        if not (test_command := request.test_command):
            found = _detect(workspaces.source().top or root, settings.setup)
            setup = found.setup if settings.setup is None else settings.setup
            test_command, settings = found.test, replace(settings, setup=setup)
        prover = Prover(workspaces, hidden, test_command, settings.timeout)
        miner = _Miner(settings, workspaces, history, prover, request.rewrite)
        # A run refuses a task that neither a score nor a rule would say anything about.
        rules = rules_path(settings, root)
        fill = request.fill if rules.exists() and read_rules_file(rules, rules.name) else 0
        workspaces.sandbox().require("mining")
        try:
            spare = []
            commits = history.commits(request.limit, request.since)
            for result in pool.map(functools.partial(miner.attempt, miner.graded), commits):
                if isinstance(result, Dropped) and isinstance(
                    result.reason, Untested | prompts.Unfair
                ):
                    spare.append(result.commit)
                    result = replace(result, set_aside=fill > 0)
                yield result
            while spare and (wanted := fill - _count_tasks(workspaces.evals)) > 0:
                batch, spare = spare[:wanted], spare[wanted:]
                results = pool.map(functools.partial(miner.attempt, miner.prompt_only), batch)
                yield from (result for result in results if isinstance(result, Kept))
        finally:
            workspaces.stopped.set()
            pool.shutdown(cancel_futures=True)


def _detect(top: Path, setup: str | None) -> Commands:
    """The commands that `armeval init` chose, going by their setup; else the likeliest."""
    if not (found := candidates(top)):
        raise UsageError(
            'no test runner is known for this project; give --test-command, such as "make test" '
            'or "python -m pytest {tests}"'
        )
    return next((each for each in found if each.setup == setup), found[0])


def _worth_quoting(changed: Sequence[Change], decide: Sequence[str]) -> Sequence[Change]:
    """Those that `decide` the grade, with data and helpers. If none of them changed, all."""
    if not any(test.path in decide for test in changed):
        return changed
    return [
        t for t in changed if t.path in decide or paths.is_data(t.path) or paths.is_support(t.path)
    ]


def _count_tasks(evals: Path) -> int:
    return sum(1 for name in TASK_FILES for _ in evals.rglob(name))


@dataclass(frozen=True)
class _Miner:
    settings: Settings
    workspaces: WorkspaceFactory
    history: History
    prover: Prover
    rewrite: Callable[[str], Reply] | None

    def attempt(self, make: Callable[[Commit, Path], Kept], commit: Commit) -> Kept | Dropped:
        """`make` writes a draft, which moves to the eval folder once it is whole."""
        if known := next(self.workspaces.evals.glob(f"{commit.id[:8]}-*"), None):
            return Dropped(commit, Unfit(f"is already a task: {known.name}"))
        # No other commit can use its setup, which may be large.
        with scratch_folder(self.workspaces.scratch) as own:
            try:
                kept = make(commit, own / "draft")
            except ModelUnusable:
                raise
            except (Unfit, ArmevalError) as reason:
                return Dropped(commit, reason.with_traceback(None))
            try:
                shutil.copytree(own / "draft", kept.folder)
            except OSError as error:
                raise UsageError(f"cannot write {kept.folder}: {error}; check --eval-dir") from None
        return kept

    def graded(self, commit: Commit, draft: Path) -> Kept:
        parts = self.history.take_apart(commit)
        if not (tests := self.history.tests_to_run(commit, parts)):
            raise Untested("leaves no test file to run" if parts.tests else "changes no tests")
        prompts.check_tests(parts)
        write = functools.partial(write_task, draft, commit, parts, setup=self.settings.setup)

        def with_grader(grader: str) -> TaskFolder:
            return read_folder(write(commit.id, grader=grader), self.settings, draft)

        grading = self.prover.prove(tests, with_grader)
        known = functools.partial(self.history.words_in_base, commit)
        interface = new_interface(parts.code, parts.tests, known)
        if self.rewrite:
            reply = self.rewrite(prompts.rewriting_request(commit.message, parts))
            prompt = prompts.from_reply(reply, parts, interface)
        else:
            cases = new_cases(_worth_quoting(parts.tests, grading.tests), grading.passed)
            prompt = prompts.from_message(commit.message, parts, interface, cases)
        write(prompt.text, grader=grading.grader, must_pass=list(grading.fixed[:_MOST_MUST_PASS]))
        return Kept(commit, self.workspaces.evals / folder_name(commit), prompt)

    def prompt_only(self, commit: Commit, draft: Path) -> Kept:
        prompt = messages.without_bookkeeping(commit.message)
        if messages.is_thin(prompt) or messages.is_chore(commit.subject):
            raise Unfit("its message asks for nothing")
        parts = self.history.take_apart(commit)
        added = sum(len(change.new) for change in parts.code if not paths.is_data(change.path))
        if not 0 < added <= _MOST_PROMPT_ONLY_LINES:
            raise Unfit("is no small change to the code")
        # A setup that fails at this base would make an error of every trial.
        start = Start(commit.parent, setup=self.settings.setup)
        recipe = self.workspaces.recipe(start, (), self.prover.hidden)
        with self.workspaces.temporary(recipe, self.settings.timeout, draft.parent):
            write_task(draft, commit, parts, prompt, setup=start.setup)
        folder = self.workspaces.evals / folder_name(commit)
        return Kept(commit, folder, prompts.MinedPrompt(prompt), graded=False)
