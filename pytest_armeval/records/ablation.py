"""An ablation: the parts of a guidance file or a folder of skills, and which a trial holds."""

import posixpath
import random
from collections.abc import Container
from dataclasses import dataclass, replace

from pytest_armeval.records.arms import SetGuidance
from pytest_armeval.records.codec import digest
from pytest_armeval.records.trials import TrialKey

# The two arms of each block: a random half of the parts, and the other half.
HALVES = ("half:a", "half:b")


@dataclass(frozen=True, kw_only=True)
class Section:
    """One part. `lead` is the text just above it that always stays.

    A skill has a `folder`, and its description as its `text`. `tokens` is an estimate.
    """

    title: str
    text: str
    lead: str = ""
    folder: str | None = None
    tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Ablation:
    """`paths` are the file and its copies, or the folder. `tail` follows the last part.

    They start from the project's folder, which lies at `prefix` in its repository.
    """

    paths: tuple[str, ...]
    parts: tuple[Section, ...]
    tail: str = ""
    seed: int = 0
    prefix: str = ""

    def held(self, key: TrialKey) -> list[int]:
        """The parts in this trial. Each has a coin of its own, tossed anew for each block."""
        coins = random.Random(digest(self.seed, key.block)).getrandbits(len(self.parts))
        return [n for n in range(len(self.parts)) if coins >> n & 1 == HALVES.index(key.arm)]

    def text(self, held: Container[int]) -> str:
        pieces = (part.lead + part.text * (n in held) for n, part in enumerate(self.parts))
        return "".join(pieces) + self.tail

    def trim(self, guidance: SetGuidance, held: Container[int]) -> SetGuidance:
        """The guidance with only these parts."""
        if not self.parts[0].folder:
            content = self.text(held).encode()
            files = (
                replace(f, content=content) if f.path in self.paths else f for f in guidance.files
            )
            return replace(guidance, files=tuple(files))
        gone = tuple(f"{part.folder}/" for n, part in enumerate(self.parts) if n not in held)

        def stays(*paths: str) -> bool:
            return not any(f"{posixpath.normpath(path)}/".startswith(gone) for path in paths)

        links = ((path, to) for path, to in guidance.links if stays(path, f"{path}/../{to}"))
        return SetGuidance(tuple(file for file in guidance.files if stays(file.path)), tuple(links))
