"""Which of a workspace's guidance is read up front, and as what text."""

import posixpath
from collections.abc import Callable, Sequence

from pytest_armeval.records import File
from pytest_armeval.workspace.imports import imports


def expand(file: File, guidance: Sequence[File]) -> list[str]:
    """The text of a file, then of each file that it imports, directly or not."""
    by_path = {other.path: other for other in guidance}
    texts, queue = [], [file]
    for current in queue:
        text = current.content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        folder = posixpath.dirname(current.path)
        for name in imports(text):
            target = by_path.get(posixpath.normpath(posixpath.join(folder, name)))
            if target:
                text = "\n".join(line for line in text.split("\n") if line.strip() != f"@{name}")
                queue += [target] if target not in queue else []
        texts.append(text.strip())
    return texts


def is_top_level(path: str) -> bool:
    """Whether it speaks for the whole repository, as AGENTS.md and .github/... do."""
    return "/" not in path or (path.startswith(".") and "/skills/" not in path)


def top_level_text(guidance: Sequence[File], is_guidance: Callable[[str], bool]) -> str:
    """What `chat` and `builtin` put in the system prompt. A text held twice is given once."""
    files = [file for file in guidance if is_top_level(file.path) and is_guidance(file.path)]
    texts = dict.fromkeys(text for file in files for text in expand(file, guidance))
    return paragraphs(*texts)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)
