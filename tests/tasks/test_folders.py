"""Reading task folders."""

import json

import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, Patch, Start
from pytest_armeval.tasks import folders
from pytest_armeval.tasks.folders import TaskKeys, read_folder
from tests.support.repos import write

DIFF = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-a\n+b\n"
LEAST = "prompt: Fix it.\ngrader: make check\n"
FULL = """\
prompt: Fix it.
base: 0123456
setup: uv sync
setup_patches: [a.diff]
review_patch: a.diff
grader: pytest
must_pass: tests/test_calc.py::test_sign
protect: [Makefile]
solution: ../b.diff
test_patch: ../c.diff
expected_skill: deploy
rules:
  - {id: no-push, never: {ran: git push}}
reference: The sign.
rubric: Names the cause.
id: sign
repeats: 2
timeout: 30
category: bugs
spoilers: [Mind the sign.]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, files=None, name="task.yaml", **settings):
        write(tmp_path / "evals/one", {name: text, **(files or {})})
        return read_folder(tmp_path / "evals/one" / name, Settings(**settings), tmp_path)

    return read


def test_every_key_is_read(read, tmp_path):
    hidden = {"hidden/tests/test_calc.py": "test", "hidden/tests/__pycache__/a.pyc": ""}
    folder = read(FULL, {"a.diff": DIFF, "../b.diff": DIFF, "../c.diff": DIFF, **hidden})
    task, patch = folder.task, Patch("a.diff", DIFF.encode())
    assert task.start == Start("0123456", (patch,), patch, "uv sync")
    assert (task.id, task.origin, task.kind) == ("sign", "evals/one/task.yaml", "folder")
    assert (task.repeats, task.timeout, task.category, task.uses_judge) == (2, 30, "bugs", True)
    assert task.spoilers == ("Mind the sign.",)
    assert (folder.must_pass, folder.protect) == (("tests/test_calc.py::test_sign",), ("Makefile",))
    assert folder.hidden == (File("tests/test_calc.py", b"test"),)
    assert folder.test_patch == Patch("../c.diff", DIFF.encode())
    assert (task.prompt, task.reference, task.expected_skill) == ("Fix it.", "The sign.", "deploy")
    assert (task.solution_files, task.scored) == (("calc.py",), True)
    assert [rule.id for rule in task.rules] == ["no-push", "opens-skill"]
    hidden_paths = {path.resolve().name for path in folder.paths}
    assert hidden_paths == {"one", "a.diff", "b.diff", "c.diff"}


@pytest.mark.parametrize("rest", ["", "rubric: ' '"])
def test_a_task_with_only_a_prompt_has_no_score(read, rest):
    task = read(f"prompt: Tidy up.\n{rest}").task
    assert (task.scored, task.uses_judge, task.uses_workspace) == (False, False, True)


def test_settings_are_defaults_that_a_task_can_turn_off(read):
    folder = read(LEAST, setup="make", protect=("a",))
    assert (folder.task.id, folder.task.start.setup, folder.protect) == (
        "evals/one",
        "make",
        ("a",),
    )
    folder = read(f"{LEAST}setup: ''\nprotect: []", setup="make", protect=("a",))
    assert (folder.task.start.setup, folder.protect) == (None, ())


def test_the_digest_follows_what_decides_the_result(read, tmp_path):
    plain = read(LEAST).task.digest
    assert read("\ufeff" + LEAST.replace("\n", "\r\n") + "id: x\nrepeats: 9").task.digest == plain
    changes = ["base: v1", "setup: x", "must_pass: x", "protect: x", "rubric: x", "timeout: 1"]
    digests = {read(LEAST + change).task.digest for change in changes}
    digests |= {read(LEAST, {"hidden/a": text}).task.digest for text in "ab"}
    for text in (DIFF, DIFF.replace("+b", "+c")):
        digests.add(read(LEAST + "test_patch: t", {"t": text}).task.digest)
    assert len(digests - {plain}) == 10


def test_json_gives_the_same_task(read, tmp_path):
    expected = read(LEAST).task.digest
    text = json.dumps({"prompt": "Fix it.", "grader": "make check"})
    assert read(text, {"task.yaml": None}, name="task.json").task.digest == expected


@pytest.mark.parametrize(
    ("text", "files", "said"),
    [
        ("grader: x", {}, "the key 'prompt' is missing"),
        ("prompt: ' '\ngrader: x", {}, "prompt is empty"),
        ("prompt: x\ngrader: ' '", {}, "grader is empty"),
        ("prompt: x\ntest_patch: t", {"t": DIFF}, "test_patch needs a grader"),
        (LEAST + 'id: "a\\nb"', {}, "id must be printable"),
        ("prompt: x\nrubric: x\nmust_pass: x", {}, "must_pass needs a grader"),
        ("prompt: x\nrubric: x", {"hidden/a": ""}, "hidden/ needs a grader"),
        (LEAST + "soluton: x", {}, "unknown key 'soluton'; did you mean 'solution'"),
        (LEAST + "repeats: 0", {}, "repeats must be at least 1"),
        (LEAST + "solution: gone.diff", {}, "solution: cannot read the patch gone.diff"),
        (LEAST + "setup_patches: [a]", {"a": "prose"}, "setup_patches: a is not a patch"),
        (LEAST + "protect: ['[z-a]']", {}, "protect: the glob"),
        (LEAST, {"task.json": "{}"}, "this folder has both task.yaml and task.json"),
        (LEAST, {"hidden": ""}, "cannot read .*hidden: Not a directory"),
        (LEAST, {"hidden/a": "x" * 11}, "hidden/ is over the limit"),
    ],
)
def test_bad_input_names_the_file_and_the_key(read, monkeypatch, text, files, said):
    monkeypatch.setattr(folders, "MAX_HIDDEN_BYTES", 10)
    with pytest.raises(UsageError, match=f"^evals/one/task.yaml: {said}"):
        read(text, files)


def test_a_bad_rule_is_named_by_its_line(read):
    with pytest.raises(UsageError, match=r"^evals/one/task\.yaml:4: "):
        read(f"{LEAST}rules:\n  - id: empty\n")


def test_the_marker_shares_the_workspace_keys(tmp_path):
    start = TaskKeys(base="v1", id="x").start(tmp_path, Settings(setup="make"), "test_a.py:3")
    assert start == Start(base="v1", setup="make")
    with pytest.raises(UsageError, match=r"^test_a\.py:3: review_patch: cannot read"):
        TaskKeys(review_patch="gone.diff").start(tmp_path, Settings(), "test_a.py:3")
