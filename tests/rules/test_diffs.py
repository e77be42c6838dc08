import subprocess

import pytest

from pytest_armeval.rules.diffs import added_lines, changed_paths
from tests.support.repos import commit


@pytest.mark.parametrize("quoting", ["true", "false"])
def test_paths_and_lines_of_what_git_writes(tmp_path, quoting):
    commit(tmp_path, {"old name": "a\nb\nc\n", "gone": "x\n", "run": "", "long": "1\n" * 9 + "2"})
    (tmp_path / "old name").rename(tmp_path / 'new "é"')
    (tmp_path / "gone").unlink()
    (tmp_path / "run").chmod(0o755)
    (tmp_path / "long").write_text("1\n" * 9 + "3\n")
    (tmp_path / "a b").mkdir()
    (tmp_path / "a b/é\t.diff").write_bytes(b"++ b/x\r\ndiff --git a/x b/x\n@@ \x0c\n")
    (tmp_path / "a b/image").write_bytes(b"\0\1")
    command = f"git add -A && git -c core.quotePath={quoting} diff --cached -M"
    diff = subprocess.check_output(command, shell=True, cwd=tmp_path).decode()

    assert sorted(changed_paths(diff)) == [
        *("a b/image", "a b/é\t.diff", "gone", "long", 'new "é"', "old name", "run")
    ]
    assert list(added_lines(diff)) == [
        ("a b/é\t.diff", 1, "++ b/x"),
        ("a b/é\t.diff", 2, "diff --git a/x b/x"),
        ("a b/é\t.diff", 3, "@@ \x0c"),
        ("long", 10, "3"),
    ]
