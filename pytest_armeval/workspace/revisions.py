"""From a revision's name to its commit, in a checkout or at a URL."""

import hashlib
import os
import re
import shlex
import urllib.parse
from pathlib import Path

from filelock import FileLock

from pytest_armeval.errors import UsageError
from pytest_armeval.workspace.git import GitError, create, git, line

_FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ID = re.compile(r"[0-9a-f]{4,64}")
# What a fetch needs of the user's git variables: the ways to a server and to credentials.
_FOR_FETCH = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_", "GIT_PROXY", "GIT_HTTP")


def parse(rev: str) -> tuple[str, str]:
    """A name, and the steps back from it. Nothing else of git's revision syntax is let through."""
    found = re.fullmatch(r"([^-~^\0][^~^\0]*)((?:[~^]\d{0,9})*)", rev)
    check = ("check-ref-format", "--normalize", "--allow-onelevel")
    if not found or line(git(os.devnull, *check, found[1], ok=(0, 1))) != found[1]:
        raise UsageError(
            f"{rev!r} is not a revision: give a branch, a tag or a commit id, with any ~N or ^N"
        )
    return found[1], found[2]


def commit_of(git_dir: Path, rev: str) -> str:
    """Empty if there is no such commit."""
    return line(git(git_dir, "rev-parse", "-q", "--verify", f"{rev}^{{commit}}", ok=(0, 1, 128)))


def is_shallow(git_dir: Path) -> bool:
    return line(git(git_dir, "rev-parse", "--is-shallow-repository")) == "true"


def how_to_fetch(git_dir: Path, rev: str) -> str:
    """What to do about a revision that a checkout lacks."""
    name, _ = parse(rev)
    remotes = line(git(git_dir, "remote")).split()
    remote = "origin" if "origin" in remotes or not remotes else remotes[0]
    first, _, branch = name.partition("/")
    if commit_of(git_dir, f"{remote}/{rev}"):
        return f"did you mean {remote}/{rev}?"
    fetch = "git fetch --unshallow" if is_shallow(git_dir) else "git fetch"
    if is_shallow(git_dir) and commit_of(git_dir, name):
        return f"the clone is shallow: run `{fetch} {remote}`"
    if not remotes or git(git_dir, "rev-parse", "-q", "--verify", f"{name}^{{}}", ok=(0, 1, 128)):
        return "give a branch, tag or commit that `git log --all` shows"
    if _ID.fullmatch(name):
        # A server takes no short id, and a CI clone follows one branch only.
        wanted = name if _FULL_ID.fullmatch(name) else f"+refs/heads/*:refs/remotes/{remote}/*"
        return f"run `{fetch} {remote} {shlex.quote(wanted)}`"
    if first in remotes and branch:
        return f"run `{fetch} {first} {shlex.quote(f'{branch}:refs/remotes/{name}')}`"
    as_branch, as_tag = shlex.quote(f"{name}:{name}"), shlex.quote(name)
    return f"run `{fetch} {remote} {as_branch}`, or for a tag `{fetch} {remote} tag {as_tag}`"


class Remote:
    """A URL, and the cache that holds the commits asked of it, without their history."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._tips: dict[str, str] = {}
        self.shown = re.sub(r"(?<=://)[^/]*@", "", url)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        digest = hashlib.sha256(os.fsencode(self.shown)).hexdigest()[:24]
        self.git_dir = cache / "armeval" / "repositories" / digest
        self.private: tuple[Path, ...] = (self.git_dir.parent,)
        if url.startswith("file://"):
            self.private += (Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)),)
        self._lock = FileLock(self.git_dir.with_suffix(".lock"))
        try:
            self.git_dir.parent.mkdir(parents=True, exist_ok=True)
            with self._lock:
                if not (self.git_dir / "HEAD").exists():
                    create(self.git_dir)
        except OSError as error:
            raise UsageError(f"cannot cache {self.shown}: {error}; set XDG_CACHE_HOME") from None

    def resolve(self, rev: str) -> str:
        name, steps = parse(rev)
        depth = 1 + sum(int(count or 1) for count in re.findall(r"[~^](\d*)", steps))
        with self._lock:
            tip = name if _FULL_ID.fullmatch(name) else self._tips.get(name)
            if not (tip and commit_of(self.git_dir, tip + steps)):
                tip = self._tips[name] = self._fetch(tip or name, depth)
            if tip and (commit := commit_of(self.git_dir, tip + steps)):
                return commit
        raise UsageError(f"{rev!r} names no commit of {self.shown}: give a branch, tag or commit")

    def _fetch(self, name: str, depth: int) -> str:
        env = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("GIT_") or key.startswith(_FOR_FETCH)
        }
        options = ("-q", "--no-tags", "--no-recurse-submodules", f"--depth={depth}")
        try:
            git(
                self.git_dir,
                *("fetch", *options, "--", self._url, f"+{name}:refs/fetched"),
                # A pack arrives whole or not at all, and nothing prunes what another run reads.
                config=("fetch.unpackLimit=1", "gc.auto=0", "maintenance.auto=false"),
                inherit={**env, "GIT_TERMINAL_PROMPT": "0"},
            )
        except GitError as error:
            reason = re.sub(r"(?<=://)[^/\s]*@", "", error.reason)
            raise UsageError(
                f"cannot fetch {name!r} from {self.shown} ({reason}): "
                "check the URL, and give a branch, a tag or a full commit id"
            ) from None
        return commit_of(self.git_dir, "refs/fetched")
