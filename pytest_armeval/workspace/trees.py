"""From a recipe to a workspace's commits: base, less what is hidden, setup patches, arm, review."""

import contextlib
import functools
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_armeval.errors import UsageError
from pytest_armeval.records import Bridge, Edit, File, Patch, SetGuidance, Start
from pytest_armeval.workspace.checkout import Checkout
from pytest_armeval.workspace.disk import LINK, REGULAR
from pytest_armeval.workspace.globs import escape, folders_above, matcher
from pytest_armeval.workspace.guidance import BrokenLink, FileSet
from pytest_armeval.workspace.objects import Entry, Tree, changed_paths
from pytest_armeval.workspace.patches import Candidate, Misfit, fit, message_of, paths_of
from pytest_armeval.workspace.source import Source, hiding


@dataclass(frozen=True)
class Recipe:
    """All that decides a workspace's content. `start.base` is a full commit id.

    `varied` are the files and folders in which many recipes differ. Their setup runs once, without.
    """

    start: Start
    edits: tuple[Edit, ...]
    hidden: tuple[str, ...]
    guidance_globs: tuple[str, ...]
    varied: tuple[str, ...] = ()


@dataclass(frozen=True)
class Layout:
    """`digest` is the id of the workspace's last commit, and `tree` that of its tree.

    `arm_files` are the paths that the arm changed, `removed` included. `guidance` holds the final
    guidance files and what they import, with links resolved.
    """

    tree: str
    digest: str
    arm_files: tuple[str, ...]
    removed: tuple[str, ...]
    guidance: tuple[File, ...]


class Trees:
    """Safe to share between threads, and its scratch folder between processes."""

    def __init__(self, source: Source, scratch: Path) -> None:
        self._source, self._objects, self.scratch = source, source.objects, scratch.resolve()
        self.layout = functools.cache(self._layout)
        self._stages = functools.lru_cache(maxsize=8)(self._build)
        self._applied = functools.lru_cache(maxsize=256)(self._apply)

    def _layout(self, recipe: Recipe) -> Layout:
        """Misfit if a patch does not apply; UsageError if it touches what is hidden."""
        before, armed, final = self._stages(recipe)
        commit, tree = self._objects.commit(armed, "Initial commit")
        if review := recipe.start.review_patch:
            message = message_of(review) or "Change under review"
            commit, tree = self._objects.commit(final, message, commit)
        changed = changed_paths(before, armed)
        view = self._view(final, recipe)
        guidance = view.guidance(recipe.guidance_globs, changed.__contains__, with_code=True)
        removed = changed - armed.keys()
        return Layout(tree, commit, tuple(sorted(changed)), tuple(sorted(removed)), guidance)

    def common_commit(self, recipe: Recipe) -> str:
        """A commit of the workspace less its varied paths."""
        varied = matcher(map(escape, recipe.varied))
        tree = {path: entry for path, entry in self._stages(recipe)[2].items() if not varied(path)}
        return self._objects.commit(tree, "Initial commit")[0]

    def checkout(self, recipe: Recipe, commit: str | None = None) -> Checkout:
        commit = commit or self.layout(recipe).digest
        original = functools.partial(self._without_arm, recipe)
        return Checkout(self._objects, commit, self.scratch, self._source.prefix, original)

    def _build(self, recipe: Recipe) -> tuple[Tree, Tree, Tree]:
        """The tree before the arm, after it, and after the patch under review."""
        before = self._source.commits.tree(recipe.start.base, hiding(recipe.hidden))
        for patch in recipe.start.setup_patches:
            before = self._patched(before, patch, recipe)
        armed = before
        for edit in recipe.edits:
            if isinstance(edit, Patch):
                armed = self._patched(armed, edit, recipe)
            elif isinstance(edit, Bridge):
                armed = self._bridged(armed, edit, recipe)
            else:
                armed = self._with_guidance(armed, edit, recipe)
        review = recipe.start.review_patch
        return before, armed, self._patched(armed, review, recipe) if review else armed

    def _without_arm(self, recipe: Recipe, patch: Patch | None) -> Tree:
        tree = self._stages(recipe)[0]
        if recipe.start.review_patch:
            with contextlib.suppress(Misfit):
                tree = self._patched(tree, recipe.start.review_patch, recipe)
        return self._patched(tree, patch, recipe) if patch else tree

    def _view(self, tree: Tree, recipe: Recipe) -> FileSet:
        where = f"the workspace at {recipe.start.base[:12]}"
        return self._source.commits.view(tree, hiding(recipe.hidden), where)

    def _with_guidance(self, tree: Tree, edit: SetGuidance, recipe: Recipe) -> Tree:
        hidden = hiding(recipe.hidden)
        view = self._view(tree, recipe)
        old = set(view.guidance_paths(recipe.guidance_globs))
        is_guidance = matcher(recipe.guidance_globs)
        new: dict[str, Entry] = {}
        for file in edit.files:
            path = file.path
            if not is_guidance(path) and old.isdisjoint(folders_above(path)):
                # An import must not cost the base a link that other files rely on.
                path = view.file_at(path) or path
            if not hidden(path):
                new[path] = self._objects.entry(file)
        new |= {path: self._objects.link(target) for path, target in edit.links if not hidden(path)}
        # A file or link where a folder is needed gives way, and so does a folder to a file.
        old.update(folder for path in new for folder in folders_above(path))
        covered = matcher(map(escape, new))
        return {p: entry for p, entry in tree.items() if p not in old and not covered(p)} | new

    def _bridged(self, tree: Tree, bridge: Bridge, recipe: Recipe) -> Tree:
        hidden = hiding(recipe.hidden)
        entry = Entry(REGULAR, self._objects.write(b"@AGENTS.md\n"))
        folders = (posixpath.dirname(p) for p in tree if posixpath.basename(p) == "AGENTS.md")
        beside = (posixpath.join(folder, name) for folder in folders for name in bridge.names)
        return {**{path: entry for path in beside if not hidden(path)}, **tree}

    def _patched(self, tree: Tree, patch: Patch, recipe: Recipe) -> Tree:
        hidden = hiding(recipe.hidden)

        def apply(candidate: Candidate) -> Tree:
            paths = paths_of(candidate)
            _refuse_hidden(patch, map(posixpath.normpath, paths), hidden)
            # Git needs only the files that the patch names, and those that may be in its way.
            above = {folder for path in paths for folder in folders_above(path)}
            named = matcher(map(escape, paths))
            near = {path: tree[path] for path in tree if path in above or named(path)}
            rest = {path: tree[path] for path in tree if path not in near}
            return {**rest, **self._applied(candidate, tuple(near.items()))}

        patched = fit(patch, (self._source.prefix, ""), apply)
        changed = changed_paths(tree, patched)
        _refuse_hidden(patch, changed, hidden)
        if links := [path for path in changed & patched.keys() if patched[path].mode == LINK]:
            view = self._view(patched, recipe)
            try:
                for link in links:
                    view.follow(link)
            except BrokenLink as error:
                raise UsageError(f"the patch {patch.path} is refused: {error}") from None
        return patched

    def _apply(self, candidate: Candidate, files: tuple[tuple[str, Entry], ...]) -> Tree:
        return self._objects.apply(dict(files), candidate.command, candidate.text)


def _refuse_hidden(patch: Patch, paths: Iterable[str], hidden: Callable[[str], bool]) -> None:
    for path in sorted(paths):
        if hidden(path) or ".git" in path.lower().split("/"):
            raise UsageError(
                f"the patch {patch.path} touches {path}, which is hidden from agents: "
                "take that file out of the patch"
            )
