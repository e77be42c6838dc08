"""Mining a small history whose tests are shell scripts."""

import pytest

from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.records import File
from pytest_armeval.tasks.folders import read_folder
from pytest_armeval.tasks.mining import mine, miner
from pytest_armeval.workspace.patches import touched
from tests.support.repos import commit, git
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


def run(repo, **options):
    return mine(Settings(), repo, **{"test_command": "sh run {tests}", **options})


def test_only_commits_that_fail_before_and_pass_after_are_kept(repo):
    mined = run(repo)
    assert [path.name[9:] for path in mined.kept] == ["fix-12", "keep-the-sign-of-negative"]
    assert mined.thin == mined.kept[:1]
    failure = "1 failed, first tests/test_red.sh"
    assert [(dropped.subject, dropped.reason) for dropped in mined.dropped] == [
        ("Break", f"fails with its own change: the grader exited 1: {failure}"),
        ("Refactor", "passes without its change"),
        ("Test more", "changes no code"),
        ("Tidy", "changes no tests"),
        ("Start", "has no parent in this clone"),
    ]
    folder = read_folder(mined.kept[1] / "task.yaml", Settings(), repo)
    assert folder.prompt == MESSAGE
    assert folder.task.start.base == git(repo, "rev-parse", "fix^").strip()
    assert folder.grader == "sh run 'tests/test_a sign.sh' tests/test_old.sh"
    assert folder.must_pass == ("tests/test_a sign.sh",)
    assert folder.task.spoilers == (LESSON,)
    assert touched(folder.solution) == ("calc", "logo.bin")
    assert folder.hidden[:2] == (
        File("tests/cases.json", b"[]"),
        File("tests/test_a sign.sh", b"grep -q sign calc"),
    )
    assert git(repo, "status", "--short") == "?? evals/\n"


def test_mining_again_overwrites_nothing(repo):
    (kept,) = run(repo, limit=1).kept
    (kept / "task.yaml").write_text("edited")
    again = run(repo, since="HEAD~1")
    assert [dropped.reason for dropped in again.dropped] == [f"is already a task: {kept.name}"]
    assert (again.kept, (kept / "task.yaml").read_text()) == ((), "edited")


def test_a_model_rewrites_the_prompts_of_kept_tasks_only(repo):
    requests, report = [], "Adding zero to any number gives nothing at all."
    mined = run(repo, limit=2, setup="touch made", rewrite=lambda r: requests.append(r) or report)
    folder = read_folder(mined.kept[0] / "task.yaml", Settings(), repo)
    assert (folder.prompt, folder.task.start.setup, mined.thin) == (report, "touch made", ())
    (request,) = requests
    assert all(text in request for text in ("Fix #12", "+zero", "+grep -q zero calc"))


def test_a_failed_rewrite_or_setup_drops_the_commit(repo):
    def refuse(_):
        raise TrialError("the provider is down")

    assert run(repo, limit=1, rewrite=refuse).dropped[0].reason == "the provider is down"
    assert run(repo, limit=1, setup="false").dropped[0].reason.startswith("setup `false` exited 1")
    assert not (repo / "evals").exists()


def test_a_commit_that_ends_a_hang_is_dropped(repo, monkeypatch):
    monkeypatch.setattr(miner, "_GRACE_SECONDS", 0.5)
    (dropped,) = run(repo, limit=1, test_command="sh {tests} || sleep 60").dropped
    assert dropped.reason.startswith("hangs without its change")


def test_a_subfolder_is_mined_as_its_own_project(tmp_path):
    need_bubblewrap()
    commit(tmp_path, {"app/calc": ""})
    commit(tmp_path, {"app/calc": "sign", "app/test_a.sh": "grep sign calc", "other": ""})
    commit(tmp_path, {"other": "changed"})
    mined = mine(Settings(repo=str(tmp_path / "app")), tmp_path / "app", test_command="sh {tests}")
    folder = read_folder(mined.kept[0] / "task.yaml", Settings(), tmp_path)
    assert (folder.grader, touched(folder.solution)) == ("sh test_a.sh", ("calc",))
    assert len(mined.dropped) == 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"since": "last week"}, "neither a date"),
        ({"since": "2025-13-01"}, "neither a date"),
        ({"limit": 0}, "--limit must be at least 1"),
        ({"test_command": " "}, "--test-command is empty"),
    ],
)
def test_bad_input_is_refused(repo, options, said):
    with pytest.raises(UsageError, match=said):
        run(repo, **options)


def test_a_date_bounds_the_commits(repo):
    assert run(repo, since="2099-01-01").dropped == ()


def test_a_plain_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="mining needs a git checkout"):
        run(tmp_path)


def test_a_repository_with_no_commits_is_refused(tmp_path):
    git(tmp_path, "init")
    with pytest.raises(UsageError, match="mining needs a git checkout with commits"):
        run(tmp_path)
