"""Patches as people make and save them, and the ways to give one to `git apply`."""

import codecs
import functools
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from pytest_armeval.errors import UsageError
from pytest_armeval.records import Patch
from pytest_armeval.workspace.git import GitError, git, split

MAX_PATCH_BYTES = 64 << 20
_GIT_HEADER = re.compile(rb"^diff --git (.*)\n", re.M)
_PLAIN_HEADER = re.compile(rb"^--- ([^\t\n]*)(.*)\n\+\+\+ ([^\t\n]*)(.*)\n(?=@@ )", re.M)
_FIXED_HEADER = re.compile(rb"^(?:@@ -\d|index \w+\.\.|old mode \d|similarity index \d).*", re.M)
_HUNK_LINE = re.compile(rb"^(?!--- .*\n\+\+\+ |\+\+\+ .*\n@@ )([-+ ].*)(?<!\r)\n(?!\\)", re.M)
_NO_CONTEXT = re.compile(rb"^@@ -(?:1,0|(?![01]\b)[\d,]+) .*\n[-+]", re.M)
# Git would pass over these lines, or write something that only stands for the content.
_INCOMPLETE = {
    rb"Only in .*: .*": "make it with `diff -ruN`",
    rb"Binary files .* differ": "make it with `git diff --binary`",
    rb"\+Subproject commit \w+": "make it with `git diff --submodule=diff`",
    rb"\+oid sha256:\w{64}": "a Git LFS file cannot be patched",
}
T = TypeVar("T")


class Misfit(UsageError):
    """A patch does not apply to these files."""


class Candidate(NamedTuple):
    """One way to take a patch: its text, and the number of folders to strip from its paths."""

    text: bytes
    strip: int

    @property
    def command(self) -> tuple[str, ...]:
        # Unless told, git puts a hunk with no context at the end of the file.
        bare = ("--unidiff-zero",) if _NO_CONTEXT.search(self.text) else ()
        return "apply", "--whitespace=nowarn", f"-p{self.strip}", *bare


def read_patch(path: Path, shown: str) -> Patch:
    try:
        with path.open("rb") as file:
            patch = Patch(shown, file.read(MAX_PATCH_BYTES + 1))
    except OSError as error:
        raise UsageError(f"cannot read the patch {shown}: {error.strerror} ({path})") from None
    if len(patch.content) > MAX_PATCH_BYTES:
        raise UsageError(f"the patch {shown} is over the limit of {MAX_PATCH_BYTES >> 20} MB")
    if not patch.content.removeprefix(codecs.BOM_UTF8).strip():
        raise UsageError(f"the patch {shown} is empty: `git diff HEAD` shows staged changes too")
    for pattern, fix in _INCOMPLETE.items():
        if found := re.search(rb"^(%b)\r?$" % pattern, patch.content, re.M):
            note = found[1][:100].decode(errors="replace").strip()
            raise UsageError(f"the patch {shown} has {note!r} in place of content: {fix}")
    touched(patch)
    return patch


def touched(patch: Patch, prefix: str = "") -> tuple[str, ...]:
    """Every path that a patch reads or writes. `prefix` is the source's, for a subfolder."""
    try:
        return paths_of(next(_candidates(patch, (prefix, ""))))
    except GitError as error:
        raise _no_patch(patch, error) from None


@functools.lru_cache(maxsize=256)
def paths_of(candidate: Candidate) -> tuple[str, ...]:
    # Git lists only the new name of a rename or copy. In reverse it lists the old one.
    command = (*candidate.command, "--numstat", "-z")
    both = b"".join(git(os.devnull, *command, *way, stdin=candidate.text) for way in ((), ("-R",)))
    return tuple(sorted({row.split("\t", 2)[2] for row in split(both)}))


def fit(patch: Patch, prefixes: Sequence[str], apply: Callable[[Candidate], T]) -> T:
    """Apply the first candidate that git accepts. One fits whole and exactly, or not at all."""
    touched(patch)
    reasons = []
    for candidate in dict.fromkeys(_candidates(patch, prefixes)):
        try:
            return apply(candidate)
        except GitError as error:
            reasons.append(error.reason)
    # A candidate that found its file says more than one that did not.
    reason = next((reason for reason in reasons if "patch failed" in reason), reasons[0])
    raise Misfit(f"the patch {patch.path} does not apply: {reason.replace(' in index', '')}")


def message_of(patch: Patch) -> str:
    """The commit message in a `git format-patch` mail; empty for a plain diff."""
    text = next(_candidates(patch, ("",))).text
    if not text.startswith(b"From "):
        return ""
    with tempfile.NamedTemporaryFile() as body:
        headers = git(os.devnull, "mailinfo", body.name, os.devnull, stdin=text)
        subject = b"".join(re.findall(rb"^Subject: (.*)", headers, re.M))
        return os.fsdecode(subject + b"\n\n" + body.read()).strip()


def _no_patch(patch: Patch, error: GitError) -> UsageError:
    reason = error.reason.partition(" (allow with")[0]
    return UsageError(
        f"{patch.path} is not a patch ({reason}): give the output of `git diff --no-color`, "
        "`git format-patch` or `diff -u`, saved as UTF-8"
    )


def _candidates(patch: Patch, prefixes: Sequence[str]) -> Iterator[Candidate]:
    """The likeliest first."""
    text = patch.content.removeprefix(codecs.BOM_UTF8)
    # Git ends a header with no CR or space, so one that is there was added to every line.
    if header := _FIXED_HEADER.search(text):
        added = header[0][len(header[0].rstrip(b" \r")) :]
        text = text.replace(added + b"\n", b"\n")
    if not text.endswith(b"\n"):
        text += b"\n"
    # The files that it was made from may have had other line ends than git stores.
    for variant in (text, _HUNK_LINE.sub(rb"\1\r\n", text), text.replace(b"\r\n", b"\n")):
        candidate = Candidate(variant, _strip(text))
        for prefix in prefixes:
            # In a subfolder, `git diff` still writes paths from the top of the repository.
            if not prefix or all(path.startswith(prefix) for path in paths_of(candidate)):
                yield Candidate(variant, candidate.strip + prefix.count("/"))
        if not _GIT_HEADER.search(text) and not re.search(rb"^[-+]{3} /dev/null", text, re.M):
            # `diff -u` names two files, and either may be the one to change.
            for names in (rb"--- \1\2\n+++ \1\4\n", rb"--- \3\2\n+++ \3\4\n"):
                yield Candidate(_PLAIN_HEADER.sub(names, variant), 0)


def _strip(text: bytes) -> int:
    """1 if the paths begin with a folder that only tells the sides apart, such as a/ and b/."""
    if header := _GIT_HEADER.search(text):
        names, half = header[1], len(header[1]) // 2
        if names[:half] == names[half + 1 :]:
            return 0
        moved = re.compile(rb"(?:.*\n){1,3}?(?:rename|copy) from (.*)").match(text, header.end())
        return int(not (moved and names.startswith(moved[1] + b" ")))
    if not (header := _PLAIN_HEADER.search(text)):
        return 1
    old, new = (header[side].strip(b'"').partition(b"/") for side in (1, 3))
    if b"/dev/null" in (header[1], header[3]):
        return int(old[0] == b"a" or new[0] == b"b")
    if old[0] == b".":
        return 1
    return int(bool(old[0] and new[0] and old[2] == new[2] != b"" and old[0] != new[0]))
