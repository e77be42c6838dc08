from pathlib import Path

from tests.support.repos import git
from tests.support.suite import ARMS, FIX, FIXED, STALE


def systems(suite):
    return [request.body["messages"][0]["content"] + "\n" for request in suite.provider.requests]


def test_a_workspace_hides_all_that_belongs_to_the_run(suite):
    suite.write({"tests/test_more.py": "def test_more(cell): ...", "secret.txt": "x"})
    suite.tests(
        """
        def test_files(workspace, arm):
            names = {str(p.relative_to(workspace.path)) for p in workspace.path.iterdir()}
            assert names == {".git", "AGENTS.md", "app.py", "pytest.ini"}
            assert "fix" not in str(workspace.path) and "raw" not in str(workspace.path)
            assert workspace.run("git log --all --oneline").stdout.count("\\n") == 1
            (workspace.path / "app.py").write_text("VALUE = 2\\n")
            assert workspace.changed_files() == ["app.py"]
            assert "+VALUE = 2" in workspace.diff()
        """
    )
    suite.commit({})
    run = suite.run(ARMS, "--armeval-hide=secret.*", "-k", "test_files", "--armeval-gate=all-pass")

    assert run.statuses == ["passed"] * 2, run.text
    assert git(suite.path, "status", "--porcelain", ":!*__pycache__*") == ""


def test_tasks_that_an_old_base_kept_elsewhere_are_hidden(suite):
    old_tasks = {
        "qa/eval_facts.yaml": "- question: Why?\n  reference: Because.\n",
        "qa/fix/task.yaml": "prompt: Fix it.\nsolution: ../fix.diff\n",
        "qa/fix/hidden/test_fix.py": "",
        "qa/fix.diff": "",
        "qa/test_tasks.py": "def test_asks(agent): ...\n",
    }
    own = {
        "qa/eval_loss.csv": "step,loss\n",
        "ci/task.yaml": "kind: Task\n",
        "ci/test_tasks.py": "",
    }
    suite.commit(old_tasks | own)
    old = git(suite.path, "rev-parse", "HEAD").strip()
    suite.commit(dict.fromkeys(old_tasks | own))
    suite.tests(
        f"""
        import pytest

        @pytest.mark.armeval(base="{old}")
        def test_files(workspace):
            assert workspace.run("git ls-files ci qa").stdout.split() == {sorted(own)}
        """
    )
    run = suite.run("--arm=baseline", "-k", "test_files")
    assert run.statuses == ["passed"], run.text


def test_no_file_of_today_is_hidden_for_an_old_task_or_a_namesake(suite):
    own = {
        "bot/config/main.py": "",
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef workspace(): ...\n",
        "tests/test_tasks.py": "def test_build(workspace): ...\n",
    }
    older = suite.commit({"bot/task.yaml": "prompt: Hello.\n", "bot/config": "Now a folder."})
    suite.commit({"bot/config": None})
    old = suite.commit(own)
    suite.commit({"bot/task.yaml": None})
    suite.tests(
        f"""
        import pytest

        BASES = [pytest.param(b, marks=pytest.mark.armeval(base=b)) for b in ("HEAD", "{old}")]

        @pytest.mark.parametrize("base", BASES)
        def test_files(workspace, base):
            assert workspace.run("git ls-files bot tests").stdout.split() == {sorted(own)}

        @pytest.mark.armeval(base="{older}")
        def test_older(workspace):
            assert not (workspace.path / "bot/task.yaml").exists()
        """
    )
    run = suite.run("evals", "--arm=baseline")
    assert run.statuses == ["passed"] * 3, run.text


def test_a_base_from_before_the_projects_folder_is_refused(suite):
    old = git(suite.path, "rev-parse", "HEAD").strip()
    suite.commit({"sub/app.py": ""})
    suite.tests(f"import pytest\n@pytest.mark.armeval(base='{old}')\ndef test_it(workspace): ...")
    run = suite.run("evals", "--arm=baseline", "--armeval-repo=sub")
    assert (run.code, f"cannot read sub/ at commit {old[:12]}" in run.text) == (4, True)


def test_a_pyproject_with_our_settings_stays_in_the_workspace(suite):
    suite.commit({"armeval.toml": None, "pyproject.toml": "[tool.armeval]\nrepeats = 1\n"})
    suite.tests("def test_it(workspace): assert (workspace.path / 'pyproject.toml').exists()")
    assert suite.run("--arm=baseline").statuses == ["passed"]


def test_the_marker_sets_base_setup_patches_and_review_patch(suite):
    old = git(suite.path, "rev-parse", "HEAD").strip()
    suite.commit({"app.py": "VALUE = 9\n"})
    patch = "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-VALUE = {}\n+VALUE = {}\n"
    suite.write({"evals/break.diff": patch.format(1, 2), "evals/change.diff": patch.format(2, 3)})
    suite.tests(
        f"""
        import pytest

        @pytest.mark.armeval(base="{old}", setup_patches=["break.diff"], review_patch="change.diff")
        def test_history(workspace):
            shown = workspace.run("git show HEAD~:app.py HEAD:app.py")
            assert shown.stdout == "VALUE = 2\\nVALUE = 3\\n"
        """
    )
    assert suite.run("--arm=baseline").statuses == ["passed"]


def test_a_run_keeps_its_pins_when_the_branch_and_the_patch_change(suite):
    def meddle(request):
        suite.commit({"AGENTS.md": "Moved on.\n", "fix.diff": "garbage"})
        return "make check"

    suite.provider.script = meddle
    suite.asking(2)
    suite.run("--arm=guidance:rev:HEAD,patch:fix.diff")

    assert systems(suite) == [STALE, FIXED, FIXED, STALE]


def test_two_spellings_of_one_arm_run_once(suite):
    suite.write({"c++copy.diff": FIX})
    suite.asking(1)
    run = suite.run("--arm=guidance:rev:HEAD,guidance:rev:main,patch:fix.diff,patch:c++copy.diff")

    assert [arm["given"] for arm in run.report["arms"]] == ["guidance:rev:HEAD", "patch:fix.diff"]


def test_joined_arms_apply_in_order(suite):
    suite.commit({"AGENTS.md": "Newer words.\n"})
    suite.asking(1)
    run = suite.run("--arm=guidance:rev:HEAD~+patch:fix.diff")

    assert systems(suite) == [FIXED]
    [arm] = run.report["arms"]
    assert arm["rev"]["sha"] == git(suite.path, "rev-parse", "HEAD~").strip()
    assert arm["patch"]["path"] == "fix.diff"


def test_against_compares_the_merge_base_with_the_files_on_disk(suite):
    git(suite.path, "checkout", "-qb", "feature")
    suite.write({"AGENTS.md": FIXED})
    suite.asking(8)
    run = suite.run("--armeval-against=main")

    assert run.comparison["verdict"] == "better"
    assert run.comparison["arm"].startswith("guidance:worktree@")


def test_a_pull_request_that_leaves_the_guidance_alone_is_free(suite, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    git(suite.path, "checkout", "-qb", "feature")
    suite.commit({"app.py": "VALUE = 2\n"})
    suite.configure(api_base=None)
    suite.asking(3)
    run = suite.run("--armeval-against=main")

    assert (run.code, run.comparison["verdict"], run.report["cost_usd"]) == (0, "identical", 0)


def test_the_header_tells_of_uncommitted_guidance(suite):
    suite.write({"AGENTS.md": FIXED})
    suite.asking(1)
    run = suite.run("--arm=guidance:raw,guidance:none")

    assert "uncommitted changes to AGENTS.md are in no arm" in run.text
    assert STALE in systems(suite)


def test_workspaces_are_removed_unless_kept(suite, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    suite.tests("def test_it(workspace): (workspace.path / 'note').write_text('here')")
    suite.run("--arm=baseline")
    assert list(tmp_path.iterdir()) == []

    [trial] = suite.run("--arm=baseline", "--armeval-keep-workspaces").trials
    assert Path(trial["workspace"], "note").read_text() == "here"


def test_imports_reach_the_prompt_once(suite):
    suite.commit(
        {
            "CLAUDE.md": "@AGENTS.md\n",
            "AGENTS.md": "Top.\n@docs/more.md\n",
            "docs/more.md": "More.\n",
            "sub/AGENTS.md": "Nested.\n",
        }
    )
    suite.asking(1)
    suite.run("--arm=guidance:raw")

    assert systems(suite) == ["Top.\n\nMore.\n"]


def test_a_change_that_chat_cannot_see_is_an_error_and_costs_nothing(suite):
    suite.write({"code.diff": "--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-VALUE = 1\n+VALUE = 2\n"})
    suite.asking(8)
    run = suite.run("--arm=baseline,patch:code.diff")

    assert (run.code, run.comparison["verdict"], suite.provider.requests) == (1, None, [])
    assert "changes nothing that the chat harness shows" in run.comparison["problem"]


def test_tasks_that_the_run_did_not_select_are_hidden_too(suite):
    reads = "from pathlib import Path\nKEY = Path(__file__).with_name('key.txt').read_text()\n"
    suite.commit(
        {
            "tests/test_other.py": f"{reads}def test_other(agent): ...",
            "tests/key.txt": "42",
            "tests/test_app.py": "def test_app(): ...",
            "tests/eval_other.jsonl": '{"question": "Why?", "answer": "42"}',
        }
    )
    suite.tests(r"def test_(workspace): assert workspace.run('ls tests').stdout == 'test_app.py\n'")
    assert suite.run("--arm=baseline", "evals").statuses == ["passed"]


def test_a_pull_request_that_changes_only_an_agents_settings_is_not_identical(suite):
    git(suite.path, "checkout", "-qb", "feature")
    suite.commit({".claude/settings.json": '{"permissions": {"deny": ["Bash"]}}'})
    suite.tests("def test_it(workspace): assert not (workspace.path / '.claude').exists()")
    assert sorted(suite.run("--armeval-against=main").statuses) == ["failed", "passed"]


def test_huge_guidance_is_refused_before_any_spending(suite):
    with open(suite.path / "AGENTS.md", "ab") as file:
        file.truncate(2 << 30)
    suite.asking(1)
    run = suite.run("--arm=guidance:none,guidance:worktree")

    assert (run.code, suite.provider.requests) == (4, [])
    assert "over the limit of 64 MB: shorten AGENTS.md" in run.prose
