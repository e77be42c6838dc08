import hashlib

import pytest

from pytest_armeval.arms.kind import Context
from pytest_armeval.arms.patch import KINDS
from pytest_armeval.config.settings import Settings
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Patch

PATCH = b"--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n"


def pin(folder, text):
    return KINDS[0].pin(text, Context(Settings(), folder, None, None))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("fix.diff", "fix.diff"),
        ("a" * 39 + "_more.diff", "a" * 39),
        ("_my  fix,+__v2.diff", "my_fix_v2.diff"),
        ("修正.diff", ".diff"),
        ("修正", "patch"),
    ],
)
def test_the_name_is_plain_and_says_what_the_bytes_are(tmp_path, file, name):
    (tmp_path / file).write_bytes(PATCH)
    pinned = pin(tmp_path, f"./{file}")
    assert pinned.part.name == f"patch:{name}@{hashlib.sha256(PATCH).hexdigest()[:12]}"
    assert pinned.paths == (tmp_path / file,)


def test_an_edited_file_leaves_the_pinned_bytes_and_gets_a_new_name(tmp_path):
    (tmp_path / "p").write_bytes(PATCH)
    first = pin(tmp_path, "p").part
    (tmp_path / "p").write_bytes(PATCH.replace(b"new", b"newer"))
    assert first.edit == Patch("p", PATCH)
    assert pin(tmp_path, "p").part.name != first.name


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xef\xbb\xbf\r\n", "the patch p is empty"),
        (b"Use make.\n", "p is not a patch .No valid patches in input.: give"),
        (PATCH[:-5], "p is not a patch .corrupt patch"),
        (PATCH.decode().encode("utf-16"), "saved as UTF-8"),
        (PATCH + b"Only in b: AGENTS.md\n", "'Only in b: AGENTS.md' in place of content"),
        (PATCH + b"Binary files a/x and b/x differ\r\n", "git diff --binary"),
        (PATCH.replace(b"new", b"Subproject commit 1234"), "--submodule=diff"),
        (PATCH.replace(b"new", b"oid sha256:" + b"0" * 64), "Git LFS"),
    ],
)
def test_what_is_not_a_whole_patch_is_refused(tmp_path, content, message):
    (tmp_path / "p").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        pin(tmp_path, "p")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no file"),
        ("gone", "patch gone: No such file"),
        ("~no-such-user/fix.diff", "No such file"),
        (".", "Is a directory"),
    ],
)
def test_an_unreadable_patch_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        pin(tmp_path, text)


def test_a_huge_patch_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pytest_armeval.workspace.patches.MAX_PATCH_BYTES", len(PATCH) - 1)
    (tmp_path / "p").write_bytes(PATCH)
    with pytest.raises(UsageError, match="over the limit"):
        pin(tmp_path, "p")
