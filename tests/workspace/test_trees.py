import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_armeval.records import File, Patch
from pytest_armeval.workspace.globs import folders_above
from tests.support.repos import commit, git
from tests.support.workspaces import Bench, diff, lay, objects, read

NAMES = [
    "a",
    "AGENTS.md",
    "evals",
    "x.log",
    "-r",
    "a b",
    "日本",
    'q"\\',
    "n\nl",
    "*",
    ":x",
    "git~1",
]
PATHS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
BYTES = st.binary(max_size=12) | st.sampled_from([b"$Id$\r\nx\n", b"a\nb\n"])
FILES = BYTES | st.tuples(st.just("x"), BYTES)
LINKS = st.tuples(st.just("->"), st.sampled_from(["a", "../out", "/nowhere", "."]))


def trees(values):
    def possible(files):
        return {p: v for p, v in files.items() if files.keys().isdisjoint(folders_above(p))}

    return st.dictionaries(PATHS, values, min_size=1, max_size=8).map(possible)


def record(repo, files):
    """Commit exactly these files, ignored or not, with no conversion."""
    git(repo, "rm", "-rqf", "--ignore-unmatch", ".")
    git(lay(repo, files), "add", "-Af")
    git(repo, "commit", "-q", "--allow-empty", "-m", "files")


@settings(max_examples=25)
@given(trees(FILES), trees(FILES | LINKS))
def test_a_workspace_is_the_expected_tree_and_holds_only_what_it_reaches(old, base):
    base = {**base, ".gitignore": b"*.log\n", ".gitattributes": b"* text eol=crlf ident\n"}
    with tempfile.TemporaryDirectory() as folder:
        repo = lay(Path(folder, "repo"), {".git/info/attributes": b"* -text -ident\n"})
        git(repo, "init", "-q")
        git(repo, "config", "core.protectNTFS", "false")
        for files in (old, base, {"future": b"the fix"}):
            record(repo, files)
        workspace = Bench(repo, Path(folder)).checkout("guidance:rev:HEAD~2", base="HEAD^").path

        taken = {path: value for path, value in old.items() if "AGENTS.md" in path.split("/")}
        in_the_way = {above for path in taken for above in folders_above(path)}
        kept = {p: base[p] for p in base.keys() - in_the_way if "AGENTS.md" not in p.split("/")}
        expected = {p: v for p, v in (kept | taken).items() if p.split("/")[0] != "evals"}
        assert read(workspace) == expected
        held, reached = objects(workspace)
        assert held == reached
        assert git(workspace, "rev-list", "--all", "--count") == "1\n"
        assert git(workspace, "status", "--porcelain", "--ignored") == ""


@pytest.fixture
def repo(tmp_path):
    commit(tmp_path / "repo", {"AGENTS.md": "old\n", "app.py": "1\n", "evals/answer": "42\n"})
    return tmp_path / "repo"


def test_git_knows_nothing_of_the_future_the_old_guidance_or_the_eval_folder(repo, tmp_path):
    commit(repo, {"AGENTS.md": "new\n", "app.py": "fixed\n", "sub/.armeval/runs/x": "x"})
    bench = Bench(repo, tmp_path)
    for _ in ("unpacked", "copied"):
        workspace = bench.checkout("guidance:rev:HEAD", base="HEAD^").path
        blobs = git(workspace, "cat-file", "--batch-all-objects", "--batch-check").count(" blob ")
        assert (read(workspace), blobs) == ({"AGENTS.md": b"new\n", "app.py": b"1\n"}, 2)
        assert git(workspace, "log", "--all", "--reflog", "--format=%s") == "Initial commit\n"
        assert git(workspace, "fsck", "--unreachable", "--strict") == ""
        inside = read(workspace / ".git")
        plain = {"HEAD", "config", "index", "info/attributes", "refs/heads/main"}
        assert {name for name in inside if not name.startswith("objects/pack/")} == plain
        assert not any(os.fsencode(tmp_path) in content for content in inside.values())
    assert set(bench.files()) == {"AGENTS.md", "app.py"}


def test_setup_patches_come_before_the_arm_and_the_review_is_a_second_commit(repo, tmp_path):
    def patch(old, new):
        return f"--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-{old}\n+{new}\n".encode()

    bench = Bench(repo, tmp_path)
    start = {"setup_patches": (Patch("s", patch(1, 2)),), "review_patch": Patch("r", patch(3, 4))}
    workspace = bench.checkout(patch(2, 3), **start).path
    assert git(workspace, "show", "HEAD^:app.py", "HEAD:app.py") == "3\n4\n"
    assert git(workspace, "log", "--format=%s") == "Change under review\nInitial commit\n"
    assert set.__eq__(*objects(workspace))
    layout = bench.layout(patch(2, 3), **start)
    assert git(workspace, "rev-parse", "HEAD", "HEAD:").split() == [layout.digest, layout.tree]
    in_one = bench.layout(patch(1, 4))
    assert in_one.tree == layout.tree
    assert in_one.digest != layout.digest


def test_a_mail_under_review_keeps_its_message(repo, tmp_path):
    commit(repo, {"app.py": "2\n"}, message="Fix the café\n\nIt was closed.")
    mail = git(repo, "format-patch", "-1", "--stdout").replace("\n", "\r\n").encode()
    workspace = Bench(repo, tmp_path).checkout(base="HEAD^", review_patch=Patch("r", mail)).path
    assert git(workspace, "log", "-1", "--format=%B") == "Fix the café\n\nIt was closed.\n\n"
    assert read(workspace)["app.py"] == b"2\n"


def test_files_are_read_with_no_checkout(repo, tmp_path):
    commit(lay(repo, {"run": ("x", b"go"), "alias": ("->", "run"), "peek": ("->", "evals/answer")}))
    bench = Bench(repo, tmp_path)
    found = bench.source.at(bench.source.resolve("HEAD"), bench.hidden).files(
        lambda path: "." not in path
    )
    assert found == (File("alias", b"go", True), File("run", b"go", True))


def test_the_users_git_setup_changes_nothing(repo, tmp_path, monkeypatch):
    patch = diff(lay(repo, {"app.py": b"2 \n", "new.txt": b"new\n"}))
    expected = Bench(repo, tmp_path).checkout(patch).path
    hook = ("x", f"#!/bin/sh\ntouch {tmp_path}/ran\n".encode())
    home = lay(tmp_path / "home", {"hooks/post-index-change": hook, "hooks/post-checkout": hook})
    config = (
        f"[core]\nautocrlf=true\nsymlinks=false\nhooksPath={home}/hooks\n"
        f"fsmonitor={home}/hooks/post-checkout\n[apply]\nwhitespace=fix\n[commit]\ngpgSign=true\n"
        f"[i18n]\ncommitEncoding=latin1\n[init]\ntemplateDir={home}\n"
    ).encode()
    lay(home, {".gitconfig": config, ".config/git/attributes": b"* text eol=crlf\n"})
    lay(repo, {".git/config": config, ".git/info/attributes": b"* export-ignore\n"})
    for name in ("HOME", "GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_AUTHOR_NAME"):
        monkeypatch.setenv(name, str(home))
    mask = os.umask(0o077)
    try:
        workspace = Bench(repo, tmp_path).checkout(patch, "guidance:worktree").path
    finally:
        os.umask(mask)
    assert read(workspace) == read(expected)
    assert (workspace / "app.py").stat().st_mode == 0o100644
    assert git(workspace, "rev-parse", "HEAD") == git(expected, "rev-parse", "HEAD")
    assert not (tmp_path / "ran").exists()


def test_the_source_is_not_written_to_or_even_touched(repo, tmp_path):
    def stamps():
        return {path: path.lstat().st_ctime_ns for path in repo.rglob("*")}

    patch = diff(lay(repo, {"app.py": b"2\n"}))
    before = stamps()
    checkout = Bench(repo, tmp_path).checkout(patch, "guidance:worktree")
    lay(checkout.path, {"app.py": b"1\n"})
    assert checkout.changed_files() == ["app.py"]
    assert stamps() == before


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_workspaces_share_no_file_and_leave_nothing(repo, tmp_path, monkeypatch, room):
    monkeypatch.setattr("pytest_armeval.workspace.checkout.CACHE_BYTES", room)
    bench = Bench(repo, tmp_path)
    recipe = bench.recipe()
    with ThreadPoolExecutor(4) as pool:
        checkouts = list(pool.map(bench.trees.checkout, [recipe] * 6))
    for checkout in checkouts:
        assert list(checkout.path.parent.iterdir()) == [checkout.path]
        assert read(checkout.path) == {"AGENTS.md": b"old\n", "app.py": b"1\n"}
        assert {p.stat().st_nlink for p in checkout.path.rglob("*") if p.is_file()} == {1}
        lay(checkout.path, {"app.py": b"spoiled"})
        checkout.remove()
    left = set(bench.scratch.rglob("*"))
    assert sum(path.name == "app.py" for path in left) == bool(room)
    for _ in range(10):
        bench.trees.checkout(recipe).remove()
    assert set(bench.scratch.rglob("*")) == left
    assert [path.name for path in bench.scratch.iterdir()] == ["git"]
