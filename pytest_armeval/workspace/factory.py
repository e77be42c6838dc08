"""From the settings to a source and a sandbox, and from a recipe to a workspace that is ready."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import NotRun, TrialError
from pytest_armeval.records import Edit, Start
from pytest_armeval.workspace.disk import regular_files
from pytest_armeval.workspace.globs import escape, matcher
from pytest_armeval.workspace.sandbox import Sandbox, choose_sandbox
from pytest_armeval.workspace.sandbox.backend import countdown
from pytest_armeval.workspace.setups import Snapshot, run_setup
from pytest_armeval.workspace.source import Source
from pytest_armeval.workspace.trees import Recipe, Trees
from pytest_armeval.workspace.workspace import Workspace

T = TypeVar("T")


class Lazy(Generic[T]):
    """A value that the first of many threads makes."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self.made: list[T] = []

    def __call__(self) -> T:
        with self._lock:
            if not self.made:
                self.made.append(self._make())
        return self.made[0]


@dataclass
class WorkspaceFactory:
    """What one process needs to build workspaces. Each piece is made on first use.

    `scratch` is a temporary folder that the processes of one machine share. Setting `stopped` ends
    the commands in `temporary` workspaces.
    """

    settings: Settings
    root: Path
    scratch: Path

    def __post_init__(self) -> None:
        settings, root, scratch = self.settings, self.root, self.scratch
        self.evals, self.stopped = root / settings.eval_dir, threading.Event()
        self.source = Lazy(lambda: Source.open(settings.repo, root, scratch))
        self.trees = Lazy(lambda: Trees(self.source(), scratch))
        self.sandbox = Lazy(lambda: open_sandbox(settings, self.source(), root, scratch))

    def hidden(self, files: Iterable[str | Path] = ()) -> tuple[str, ...]:
        """The globs of what no workspace may hold, with these further files."""
        paths = [Path(name) for name in (self.evals, self.settings.rules, *files) if name]
        return tuple(sorted({*self.settings.hide, *self.source().hide(paths)}))

    def recipe(self, start: Start, edits: tuple[Edit, ...], hidden: tuple[str, ...]) -> Recipe:
        return Recipe(start, edits, hidden, self.settings.guidance_globs, self._ablated())

    @contextmanager
    def temporary(
        self, recipe: Recipe, seconds: float, own: Path | None = None
    ) -> Iterator[Workspace]:
        """One outside a trial. Its `seconds` begin after setup, whose copy `own` may hold."""

        def remaining() -> float:
            if self.stopped.is_set():
                raise NotRun("stopped")
            return left()

        left, trees = countdown(seconds), Trees(self.source(), own) if own else self.trees()
        workspace = open_workspace(trees, recipe, self.sandbox(), remaining)
        try:
            left = countdown(seconds)
            yield workspace
        finally:
            workspace.close(keep=False)

    def _ablated(self) -> tuple[str, ...]:
        """The path in which the halves of an ablation differ, and its target if it is a link."""
        if not self.settings.ablate or not (top := self.source().top):
            return ()
        given = Path(self.settings.ablate)
        paths = {given.parent.resolve() / given.name, given.resolve()}
        return tuple(sorted(str(path.relative_to(top)) for path in paths if top in path.parents))


def open_sandbox(settings: Settings, source: Source, root: Path, scratch: Path) -> Sandbox:
    """It hides the source, the root, the tasks, and installed copies of the project."""
    private = (*source.private, root, root / settings.eval_dir)
    return choose_sandbox(settings, private, scratch, source.top, sorted(source.paths()))


def open_workspace(
    trees: Trees, recipe: Recipe, sandbox: Sandbox, remaining: Callable[[], float]
) -> Workspace:
    """A fresh workspace, after its setup. The caller closes it."""
    workspace = Workspace(trees.checkout(recipe), sandbox, remaining)
    try:
        if shared := _shared_setup(trees, recipe, sandbox, remaining):
            workspace.load_setup(shared, keep=recipe.varied)
        elif recipe.start.setup:
            workspace.set_up(recipe.start.setup, trees.layout(recipe).digest, trees.scratch)
    except BaseException:
        workspace.close(keep=False)
        raise
    return workspace


def _shared_setup(
    trees: Trees, recipe: Recipe, sandbox: Sandbox, remaining: Callable[[], float]
) -> Snapshot | None:
    """What setup leaves when it runs without the varied paths, and so cannot copy from them.

    None if it fails that way, or writes guidance or history: then each variant needs its own.
    """
    command = recipe.start.setup
    if not (command and recipe.varied and sandbox.confines):
        return None
    commit = trees.common_commit(recipe)
    snapshot = Snapshot.cached(trees.scratch, command, "without varied paths", commit)
    is_guidance = matcher([*recipe.guidance_globs, *map(escape, recipe.varied)])

    def off_limits(workspace: Workspace) -> object:
        history = regular_files(workspace.path / ".git/objects", workspace.path / ".git/refs")
        return {*history}, {p: s for p, s in workspace.checkout.scan().items() if is_guidance(p)}

    with snapshot.lock(remaining):
        tried = snapshot.folder.with_suffix(".tried")
        if not tried.exists():
            common = Workspace(trees.checkout(recipe, commit), sandbox, remaining)
            try:
                before = off_limits(common)
                run_setup(command, common.folders, sandbox, remaining)
                if off_limits(common) == before and snapshot.has_room(common.folders):
                    snapshot.save(common.folders)
            except TrialError:
                pass
            finally:
                common.close(keep=False)
            tried.touch()
    return snapshot if snapshot.folder.exists() else None
