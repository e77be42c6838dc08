"""Try each commit as a task, and keep those that fail before it and pass after."""

import functools
import os
import re
import shlex
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from tqdm import tqdm

from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import ArmevalError, NotRun, UsageError
from pytest_armeval.tasks.checking import attempt
from pytest_armeval.tasks.folders import HIDDEN, read_folder
from pytest_armeval.tasks.grading import OUT_OF_TIME
from pytest_armeval.tasks.mining import prompts
from pytest_armeval.tasks.mining.history import Commit, History, Parts, Unfit
from pytest_armeval.workspace import disk
from pytest_armeval.workspace.sandbox import choose_sandbox
from pytest_armeval.workspace.sandbox.backend import countdown
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees
from pytest_armeval.workspace.workspace import Workspace

_GRACE_SECONDS = 10
_MOST_MUST_PASS = 50
_SOLUTION = "solution.diff"


@dataclass(frozen=True)
class Dropped:
    commit: str
    subject: str
    reason: str


@dataclass(frozen=True)
class Mined:
    """Newest commit first. `thin` are the kept folders whose prompt is too thin to act on."""

    kept: tuple[Path, ...]
    dropped: tuple[Dropped, ...]
    thin: tuple[Path, ...]


def mine(
    settings: Settings,
    root: Path,
    *,
    test_command: str,
    setup: str | None = None,
    limit: int = 100,
    since: str | None = None,
    rewrite: Callable[[str], str] | None = None,
    jobs: int | None = None,
) -> Mined:
    """Write a task folder for each fit one of the last `limit` commits, and overwrite nothing.

    `rewrite` takes a request to a model and gives its reply, which becomes the task's prompt.
    """
    if not test_command.strip():
        raise UsageError('--test-command is empty; give one such as "python -m pytest {tests}"')
    if limit < 1 or (jobs is not None and jobs < 1):
        raise UsageError(f"{'--limit' if limit < 1 else '--jobs'} must be at least 1")
    scratch = Path(tempfile.mkdtemp(prefix="armeval-"))
    try:
        miner = _Miner(settings, root, scratch, test_command, setup, rewrite)
        commits = miner.history.commits(limit, since)
        with ThreadPoolExecutor(jobs or os.cpu_count()) as pool:
            try:
                futures = [pool.submit(miner.try_commit, commit) for commit in commits]
                for future in tqdm(as_completed(futures), "mining", len(futures), disable=None):
                    future.result()
            finally:
                miner.stopped.set()
                pool.shutdown(cancel_futures=True)
    finally:
        disk.delete(scratch)
    results = [future.result() for future in futures]
    kept = tuple(result for result in results if isinstance(result, Path))
    dropped = tuple(result for result in results if isinstance(result, Dropped))
    return Mined(kept, dropped, tuple(folder for folder in kept if folder in miner.thin))


class _Miner:
    def __init__(
        self,
        settings: Settings,
        root: Path,
        scratch: Path,
        test_command: str,
        setup: str | None,
        rewrite: Callable[[str], str] | None,
    ) -> None:
        self._settings, self._scratch = settings, scratch
        self._test_command, self._setup, self._rewrite = test_command, setup, rewrite
        self._evals = root / settings.eval_dir
        source = Source.open(settings.repo, root, scratch)
        self._hidden = (*settings.hide, *source.hide([self._evals]))
        self.history = History(source, settings, self._hidden)
        self._trees = Trees(source, scratch)
        private = (*source.private, root, self._evals)
        self._sandbox = choose_sandbox(settings, private, scratch, source.top)
        self._sandbox.require("mining")
        self.stopped = threading.Event()
        self.thin: set[Path] = set()

    def try_commit(self, commit: Commit) -> Path | Dropped:
        own = self._scratch / commit.id
        try:
            return self._make_task(commit, own / "draft")
        finally:
            # No other commit can use its setup, which may be large.
            if own.exists():
                disk.delete(own)

    def _make_task(self, commit: Commit, draft: Path) -> Path | Dropped:
        try:
            if known := next(self._evals.glob(f"{commit.id[:8]}-*"), None):
                raise Unfit(f"is already a task: {known.name}")
            parts = self.history.take_apart(commit)
            _write_files(draft, parts)
            keys = self._prove(draft, commit, parts, parts.runnable)
            prompt = self._prompt(commit, parts)
            _write_keys(draft, {**keys, "prompt": prompt})
        except (Unfit, ArmevalError) as error:
            return Dropped(commit.id, commit.subject, str(error))
        slug = "-".join(re.findall(r"[a-z0-9]+", commit.subject.lower())[:5])[:40] or "task"
        folder = self._evals / f"{commit.id[:8]}-{slug}"
        try:
            shutil.copytree(draft, folder)
        except OSError as error:
            raise UsageError(f"cannot write {folder}: {error}; check --armeval-eval-dir") from None
        if prompts.is_thin(prompt):
            self.thin.add(folder)
        return folder

    def _prove(
        self, draft: Path, commit: Commit, parts: Parts, tests: Sequence[str]
    ) -> dict[str, object]:
        """The keys of a task that was seen to pass with the commit's change and fail without."""
        arguments = shlex.join(f"./{path}" if path.startswith("-") else path for path in tests)
        keys: dict[str, object] = {
            "prompt": commit.id,
            "base": commit.parent,
            "setup": self._setup,
            "grader": self._test_command.replace("{tests}", arguments),
            "must_pass": [],
            "solution": _SOLUTION,
            "spoilers": list(parts.spoilers),
        }
        _write_keys(draft, keys)
        folder = read_folder(draft / TASK_FILES[0], self._settings, draft)
        recipe = Recipe(folder.task.start, (), self._hidden, self._settings.guidance_globs)
        fresh = functools.partial(self._workspace, recipe, draft.parent)
        after = attempt(folder, functools.partial(fresh, self._settings.timeout), solved=True)
        if not after.passed:
            # One file that needs a database or a fast machine need not cost the whole commit.
            failed = {
                word
                for case in after.cases
                if case.outcome in ("failure", "error")
                for word in re.findall(r"[\w-]+", case.id)
            }
            others = [path for path in tests if Path(path).name.partition(".")[0] not in failed]
            if 0 < len(others) < len(tests) and "{tests}" in self._test_command:
                return self._prove(draft, commit, parts, others)
            raise Unfit(f"fails with its own change: {after.reason}")
        patience = min(self._settings.timeout, _GRACE_SECONDS + 5 * after.seconds)
        before = attempt(folder, functools.partial(fresh, patience), solved=False)
        if before.reason == OUT_OF_TIME:
            raise Unfit("hangs without its change, so each failed trial would use all its time")
        if before.passed:
            raise Unfit("passes without its change")
        fixed = {case.id for case in after.cases if case.outcome == "passed"}
        fixed -= {case.id for case in after.cases if case.outcome != "passed"}
        fixed -= {case.id for case in before.cases if case.outcome == "passed"}
        return {**keys, "must_pass": sorted(fixed)[:_MOST_MUST_PASS]}

    def _prompt(self, commit: Commit, parts: Parts) -> str:
        if self._rewrite is None:
            prompt = prompts.from_message(commit)
        else:
            prompt = self._rewrite(prompts.rewriting_request(commit, parts)).strip()
        if not prompt:
            raise Unfit("gives an empty prompt")
        return prompt

    @contextmanager
    def _workspace(self, recipe: Recipe, scratch: Path, seconds: float) -> Iterator[Workspace]:
        def remaining() -> float:
            if self.stopped.is_set():
                raise NotRun("mining was stopped")
            return left()

        left = countdown(seconds)
        workspace = Workspace(self._trees.checkout(recipe), self._sandbox, remaining)
        try:
            if recipe.start.setup:
                workspace.set_up(recipe.start.setup, recipe.start.base, scratch)
                left = countdown(seconds)
            yield workspace
        finally:
            workspace.close(keep=False)


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, which people can edit."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _write_files(folder: Path, parts: Parts) -> None:
    folder.mkdir(parents=True)
    (folder / _SOLUTION).write_bytes(parts.solution)
    for file in parts.tests:
        mode = disk.EXECUTABLE if file.executable else disk.REGULAR
        disk.put(folder, f"{HIDDEN}/{file.path}", mode, file.content)


def _write_keys(folder: Path, keys: dict[str, object]) -> None:
    given = {key: value for key, value in keys.items() if value}
    text = yaml.dump(given, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    (folder / TASK_FILES[0]).write_text(text, encoding="utf-8")
