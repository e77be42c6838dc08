"""Mining a small history whose tests are shell scripts."""

import sys
from types import SimpleNamespace

import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.records import Reply
from pytest_armeval.tasks.folders import read_folder
from pytest_armeval.tasks.mining import proving
from pytest_armeval.tasks.mining.miner import Dropped, Kept, MiningOptions, mine
from pytest_armeval.workspace.patches import touched
from tests.support.repos import commit, git, write
from tests.support.sandboxes import need_bubblewrap

RUNNER = """for test; do
sh "$test" && body= || { body='<failure/>'; failed=1; }
cases="$cases<testcase name='$test'>$body</testcase>"; done
echo "<testsuite>$cases</testsuite>" > $ARMEVAL_JUNIT; exit ${failed:-0}"""
MESSAGE = "Keep the sign of negative numbers\n\nAdding -1 and 0 gave 1, and should give -1."
LESSON = "- Never take the absolute value in add."


@pytest.fixture
def repo(tmp_path):
    need_bubblewrap()
    folder = tmp_path / "repo"
    commit(folder, {"run": RUNNER, "calc": "", "AGENTS.md": "# Notes\n"}, "Start")
    fix = {
        "calc": "sign\n",
        "logo.bin": b"\0\1",
        "AGENTS.md": f"# Notes\n## More\n{LESSON}\n",
        "tests/test_a sign.sh": "grep -q sign calc",
        "tests/test_old.sh": "true",
        "tests/cases.json": "[]",
        "tests/test_performance.sh": "grep -q sign calc",
        "tests/zz_profile.sh": "true",
        "tests/test_needs_a_database.sh": "false",
    }
    git(folder, "tag", "fix", commit(folder, fix, f"{MESSAGE}\n\nSigned-off-by: test"))
    commit(folder, {"calc": "sign\ntidy\n"}, "Tidy")
    commit(folder, {"tests/test_more.sh": "true", "README.md": ""}, "Test more")
    commit(folder, {"calc": "sign\n", "tests/test_same.sh": "true"}, "Refactor")
    commit(folder, {"calc": "sign\n\n", "tests/test_red.sh": "false"}, "Break")
    commit(folder, {"calc": "sign\nzero\n", "tests/test_0.sh": "grep -q zero calc"}, "Fix #12")
    return folder


def run(repo, settings=None, **options):
    request = MiningOptions(**{"test_command": "sh run {tests}", **options})
    results = list(mine(settings or Settings(), repo, request))
    return SimpleNamespace(
        kept=[each for each in results if isinstance(each, Kept)],
        tasks=[read(each.folder, repo) for each in results if isinstance(each, Kept)],
        dropped={e.commit.subject: str(e.reason) for e in results if isinstance(e, Dropped)},
    )


def read(folder, repo):
    return read_folder(folder / "task.yaml", Settings(), repo)


def test_only_commits_that_fail_before_and_pass_after_are_kept(repo):
    mined = run(repo)
    assert [each.folder.name[9:] for each in mined.kept] == ["fix-12", "keep-the-sign-of-negative"]
    assert mined.dropped.pop("Break").startswith("fails with its own change: the grader exited 1")
    assert mined.dropped == {
        "Refactor": "passes without its change",
        "Test more": "changes no code",
        "Tidy": "changes no tests",
        "Start": "has no parent in this clone",
    }
    task = mined.tasks[1]
    assert task.prompt.startswith(f"{MESSAGE}\n\n")
    assert ("grep -q sign calc" in task.prompt, "false" in task.prompt) == (True, False)
    assert task.task.start.base == git(repo, "rev-parse", "fix^").strip()
    assert task.grader == "sh run 'tests/test_a sign.sh' tests/test_old.sh"
    assert task.must_pass == ("tests/test_a sign.sh",)
    assert task.task.spoilers == (LESSON,)
    assert touched(task.solution) == ("calc", "logo.bin")
    assert touched(task.test_patch)[:2] == ("tests/cases.json", "tests/test_a sign.sh")
    assert git(repo, "status", "--short") == "?? evals/\n"


def test_a_task_has_no_file_that_a_test_runner_or_linter_would_take(repo):
    [kept] = run(repo, limit=1).kept
    files = sorted(path.name for path in kept.folder.rglob("*"))
    assert files == ["solution.diff", "task.yaml", "tests.diff"]


@pytest.mark.parametrize("place", ["def test_it():", "if 'on import':"])
def test_the_error_of_a_test_that_fails_with_its_own_change_is_shown(repo, place):
    test = f"{place}\n    raise KeyError('no database')"
    commit(repo, {"calc": "more", "tests/test_db.py": test}, "Store")
    mined = run(repo, limit=1, test_command=f"{sys.executable} -m pytest {{tests}}")
    assert "KeyError: 'no database'" in mined.dropped["Store"]


@pytest.mark.parametrize(
    ("reader", "run_files"),
    [
        ("grep -qf tests/fixtures/words.txt calc", "tests/test_reader.sh"),
        ("grep -qf tests/fixtures/* calc", "tests/test_other.sh tests/test_reader.sh"),
    ],
    ids=["named", "by a glob"],
)
def test_a_fix_that_only_changes_a_fixture_is_graded_by_its_readers(tmp_path, reader, run_files):
    need_bubblewrap()
    tests = {"tests/test_reader.sh": reader, "tests/test_other.sh": "true", "far/test_x.sh": "true"}
    commit(tmp_path, {"run": RUNNER, "calc": "old", "tests/fixtures/words.txt": "old", **tests})
    commit(tmp_path, {"calc": "new", "tests/fixtures/words.txt": "new"}, MESSAGE)
    [task] = run(tmp_path, limit=1).tasks
    assert (task.grader, task.must_pass) == (f"sh run {run_files}", ("tests/test_reader.sh",))


@pytest.mark.parametrize("fixture", ["fixtures/a.txt", "src/__fixtures__/a.txt", "test_data/a.txt"])
def test_a_fixture_outside_the_tests_folder_goes_with_the_tests(tmp_path, fixture):
    need_bubblewrap()
    reader = {"tests/test_reader.sh": f"cmp calc {fixture}"}
    commit(tmp_path, {"run": RUNNER, "calc": "old", fixture: "old", **reader})
    commit(tmp_path, {"calc": "new", fixture: "new"}, MESSAGE)
    [task] = run(tmp_path, limit=1).tasks
    assert (touched(task.test_patch), touched(task.solution)) == ((fixture,), ("calc",))


def test_a_test_that_the_grader_skips_is_not_the_example(repo):
    skipped = "import pytest\npytest.importorskip('absent')\ndef test_web():\n    assert 'served'"
    decisive = "def test_it():\n    assert 'more' in open('calc').read()"
    commit(repo, {"calc": "more", "tests/test_a.py": skipped, "tests/test_b.py": decisive}, MESSAGE)
    [task] = run(repo, limit=1, test_command=f"{sys.executable} -m pytest {{tests}}").tasks
    assert (decisive in task.prompt, "served" in task.prompt) == (True, False)


def test_prompt_only_tasks_fill_up_a_small_history_if_there_are_rules(repo):
    for message in ("Round halves away from zero when adding (#7)", MESSAGE, "chore: " + MESSAGE):
        commit(repo, {"calc": message}, message)
    commit(repo, {"calc": "thin"}, "Fix it")
    assert run(repo, limit=4).kept == []
    write(repo, {"evals/rules.yaml": "- {id: no-push, never: {ran: git push}}"})
    assert run(repo, Settings(setup="false"), limit=4).kept == []
    [newest] = run(repo, limit=4, fill=1).tasks
    assert (newest.prompt, newest.task.scored, newest.test_patch) == (MESSAGE, False, None)
    [older] = run(repo, limit=4).tasks
    assert older.prompt == "Round halves away from zero when adding"


def test_mining_again_overwrites_nothing(repo):
    [kept] = run(repo, limit=1).kept
    (kept.folder / "task.yaml").write_text("edited")
    again = run(repo, since="HEAD~1")
    assert again.dropped == {"Fix #12": f"is already a task: {kept.folder.name}"}
    assert (again.kept, (kept.folder / "task.yaml").read_text()) == ([], "edited")


def test_a_model_rewrites_the_prompts_of_kept_tasks_only(repo):
    requests, report = [], "Adding zero to any number gives nothing at all."
    settings = Settings(setup="touch made")
    [task] = run(
        repo, settings, limit=2, rewrite=lambda r: requests.append(r) or Reply(report, {})
    ).tasks
    assert (task.prompt, task.task.start.setup) == (report, "touch made")
    (request,) = requests
    assert all(text in request for text in ("+zero", "+grep -q zero calc"))


def test_a_failed_rewrite_or_setup_drops_the_commit(repo):
    def refuse(_):
        raise TrialError("the provider is down")

    assert run(repo, limit=1, rewrite=refuse).dropped == {"Fix #12": "the provider is down"}
    [reason] = run(repo, Settings(setup="false"), limit=1).dropped.values()
    assert reason.startswith("setup `false` exited 1")
    assert not (repo / "evals").exists()


def test_a_commit_that_ends_a_hang_is_dropped(repo, monkeypatch):
    monkeypatch.setattr(proving, "_GRACE_SECONDS", 0.5)
    [reason] = run(repo, limit=1, test_command="sh {tests} || sleep 60").dropped.values()
    assert reason.startswith("hangs without its change")


def test_a_subfolder_is_mined_as_its_own_project(tmp_path):
    need_bubblewrap()
    commit(tmp_path, {"app/calc": ""})
    commit(tmp_path, {"app/calc": "sign", "app/test_a.sh": "grep sign calc", "other": ""})
    commit(tmp_path, {"other": "changed"})
    mined = run(tmp_path / "app", Settings(repo=str(tmp_path / "app")), test_command="sh {tests}")
    [task] = mined.tasks
    assert (task.grader, touched(task.solution)) == ("sh test_a.sh", ("calc",))
    assert len(mined.dropped) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"since": "last week"}, "neither a date"),
        ({"since": "2025-13-01"}, "neither a date"),
        ({"limit": 0}, "--limit must be at least 1"),
        ({"test_command": " "}, "--test-command is empty"),
        ({"test_command": None}, "no test runner is known"),
    ],
)
def test_bad_input_is_refused(repo, options, said):
    with pytest.raises(UsageError, match=said):
        run(repo, **options)


def test_a_date_bounds_the_commits(repo):
    assert run(repo, since="2099-01-01").dropped == {}


def test_a_plain_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="mining needs a git checkout"):
        run(tmp_path)


def test_a_repository_with_no_commits_is_refused(tmp_path):
    git(tmp_path, "init")
    with pytest.raises(UsageError, match="mining needs a git checkout with commits"):
        run(tmp_path)
