"""Read an arm's local files, less the suite's own, which hold the answers."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pytest_armeval.arms.kind import Context
from pytest_armeval.config.files import read_bytes
from pytest_armeval.config.options import TASK_FILES
from pytest_armeval.errors import UsageError

MB = 2**20
MAX_FILES = 20_000

_SUITE_FILE = re.compile(
    r"eval_.*\.(ya?ml|jsonl?|csv)|evals\.json|armeval.*\.toml|task\.(yaml|json)", re.I
)
_NEVER_READ = {"evals", "node_modules", "__pycache__"}
_MARKS_A_FOLDER = (*TASK_FILES, "pyvenv.cfg")
# Config files and tests go by any name, so they are known by their content.
_SUITE_CONTENT = {
    ".toml": re.compile(rb"\[(tool\.armeval|subject\]|matrix\.cells)"),
    ".py": re.compile(rb"def test\w*\([^)]{0,500}\b(agent|judge|workspace|record_score)\b"),
}


def locate(kind: str, text: str, context: Context) -> Path:
    """The file or folder that an arm names, with links resolved."""
    if not text:
        raise UsageError(f"arm {kind}: names nothing; put a path after the colon")
    path = Path(os.path.realpath(context.folder / os.path.expanduser(text)))
    if not os.path.exists(path):
        raise UsageError(f"arm {kind}:{text}: {path} does not exist; check the path")
    if _SUITE_FILE.fullmatch(path.name):
        raise UsageError(f"arm {kind}:{text}: this file is part of the suite; name another")
    return path


def read_file(path: Path, megabytes: int) -> bytes:
    if not os.path.isfile(path):
        raise UsageError(f"{path} is not a file; name a regular file")
    return read_bytes(path, megabytes)


def to_text(data: bytes, where: object) -> str:
    """Without a byte-order mark, and with plain newlines."""
    with suppress(UnicodeError):
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
        if "\0" not in text:
            return text
    raise UsageError(f"{where} is not UTF-8 text; save it as UTF-8")


def read_tree(
    root: Path, context: Context, wanted: Callable[[Path], bool], megabytes: int
) -> dict[Path, bytes]:
    """The wanted files below `root`, in order; the limit is for all of them together."""
    files: dict[Path, bytes] = {}
    size = 0
    for path in _Walk(root, context, wanted).files(root, (root,)):
        data = read_file(path, megabytes)
        if path.suffix in _SUITE_CONTENT and _SUITE_CONTENT[path.suffix].search(data):
            continue
        files[path] = data
        size += len(data)
        if size > megabytes * MB or len(files) > MAX_FILES:
            raise UsageError(
                f"{root} is over the limit of {MAX_FILES:,} files or {megabytes} MB; "
                "name a smaller folder"
            )
    return files


class _Walk:
    def __init__(self, root: Path, context: Context, wanted: Callable[[Path], bool]) -> None:
        self.root, self.wanted = root, wanted
        settings = context.settings
        named = (settings.eval_dir, settings.subject, *settings.suite_paths)
        reports = (settings.json, settings.markdown, settings.html, settings.csv)
        self.suite = {(context.folder / path).resolve() for path in (*named, *reports) if path}
        checkout = next((top for top in (root, *root.parents) if (top / ".git").exists()), root)
        self.project = (checkout, context.folder.resolve())
        self.linked: set[Path] = set()

    def files(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        """`above` holds the real paths of the folders on the way here, to stop at a loop."""
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            raise UsageError(f"cannot read {folder}: {error.strerror}") from None
        for path in paths:
            real = above[-1] / path.name
            is_folder = os.path.isdir(path)
            if path.name.startswith(".") or self._left_out(real):
                continue
            if not (is_folder or self.wanted(path)):
                continue
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                if not self._follows(path, real) or real in above or real in self.linked:
                    continue
                if is_folder:
                    self.linked.add(real)
            if is_folder:
                yield from self.files(path, (*above, real))
            else:
                yield path

    def _left_out(self, path: Path) -> bool:
        if path in self.suite or path.name in _NEVER_READ or _SUITE_FILE.fullmatch(path.name):
            return True
        return os.path.isdir(path) and any(os.path.exists(path / n) for n in _MARKS_A_FOLDER)

    def _follows(self, link: Path, target: Path) -> bool:
        if not (os.path.exists(target) and any(map(target.is_relative_to, self.project))):
            raise UsageError(
                f"{link} is a link to nothing, or out of the project; put a copy in its place"
            )
        steps = (step for step in (target, *target.parents) if not self.root.is_relative_to(step))
        private = (".git", ".armeval", ".env")
        return not any(step.name in private or self._left_out(step) for step in steps)
