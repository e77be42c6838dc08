"""Which files of a tree or folder are guidance, with their links and imports followed."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_armeval.errors import UsageError
from pytest_armeval.records import File, SetGuidance
from pytest_armeval.workspace.disk import EXECUTABLE, LINK
from pytest_armeval.workspace.globs import escape, matcher

MAX_LINKS = 40
MAX_GUIDANCE_FILES = 20_000
MAX_GUIDANCE_BYTES = 64 << 20
_PROSE = re.compile(
    r""".*\.(md|mdc|mdx|markdown|rst|adoc) | (.*/)?(readme|contributing)
    | (?!.*(requirements|constraints|cmakelists)).*\.txt""",
    re.IGNORECASE | re.VERBOSE,
)
_FENCED = re.compile(r"^[ \t]*+(`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t]*+\1|\Z)", re.M | re.S)
_SPAN = re.compile(r"(?<!`)(`++)[^\n]*?(?<!`)\1(?!`)")
_IMPORT = re.compile(r"(?<![^\s\ufeff(*])@((?:\\ |[^\s`#])+)")


class BrokenLink(UsageError):
    """A link that does not end at a file or folder that a workspace may hold."""


@dataclass
class FileSet:
    """Files by path: their modes, their `size`, and a way to `read` many. None is hidden."""

    modes: Mapping[str, str]
    _read: Callable[[Sequence[str]], Sequence[bytes]]
    _size: Callable[[str], int]
    _hidden: Callable[[str], bool]
    _where: str

    def __post_init__(self) -> None:
        links = [path for path, mode in self.modes.items() if mode == LINK]
        self.links = dict(zip(links, map(os.fsdecode, self._read(links)), strict=True))

    def guidance_paths(self, globs: Sequence[str]) -> list[str]:
        """A link counts if it stands for a folder of guidance, as .claude/skills often does."""
        matches = matcher(globs)
        links = {path for path in self.links if any(glob.startswith(f"{path}/") for glob in globs)}
        return [path for path in self.modes if matches(path) or path in links]

    def guidance(
        self, globs: Sequence[str], strict: Callable[[str], bool], *, with_code: bool = False
    ) -> tuple[File, ...]:
        """The guidance and the prose that it imports, or `with_code` all that it imports.

        A broken link is an error where `strict`, else left out.
        """
        matches = matcher(globs)
        wanted: dict[str, str] = {}
        for path in self.guidance_paths(globs):
            try:
                for name, real in self._expand(path, ()):
                    if matches(name):
                        wanted[name] = real
                    if len(wanted) > MAX_GUIDANCE_FILES:
                        raise UsageError(
                            f"{self._where} has over {MAX_GUIDANCE_FILES} guidance files: "
                            "narrow --armeval-guidance-globs"
                        )
            except BrokenLink:
                if strict(path):
                    raise
        found: dict[str, File] = {}
        size = 0
        while wanted:
            if (size := size + sum(map(self._size, wanted.values()))) > MAX_GUIDANCE_BYTES:
                raise UsageError(
                    f"the guidance in {self._where} is over the limit of "
                    f"{MAX_GUIDANCE_BYTES >> 20} MB: shorten {max(wanted.values(), key=self._size)}"
                    ", or leave it out with --armeval-hide"
                )
            files = self._files(wanted)
            found.update((file.path, file) for file in files)
            wanted = {
                name: real
                for file in files
                for name, real in self._imported(file)
                if name not in found and (with_code or _PROSE.fullmatch(real))
            }
        return tuple(found[path] for path in sorted(found))

    def guidance_edit(self, globs: Sequence[str]) -> SetGuidance:
        """The edit that gives another tree this guidance. That tree keeps its own code.

        A link to other guidance stays a link, so that a later patch reaches both names.
        """
        files = self.guidance(globs, strict=lambda _: True)
        matches = matcher(globs)
        links = {}
        for path in self.links.keys() & self.guidance_paths(globs):
            if all(matches(real) for _, real in self._expand(path, ())):
                folder, real = posixpath.dirname(path), self.follow(path)
                direct = posixpath.normpath(posixpath.join(folder, self.links[path])) == real
                links[path] = self.links[path] if direct else posixpath.relpath(real, folder or ".")
        linked = matcher(map(escape, links))
        rest = tuple(file for file in files if not linked(file.path))
        return SetGuidance(rest, tuple(sorted(links.items())))

    def files(self, matches: Callable[[str], bool]) -> tuple[File, ...]:
        """A link gives the file that it leads to, if any. What is over the limit is left out."""
        found = ((path, self.file_at(path)) for path in sorted(self.modes) if matches(path))
        return self._files(
            {p: real for p, real in found if real and self._size(real) <= MAX_GUIDANCE_BYTES}
        )

    def file_at(self, path: str) -> str | None:
        """The regular file that a path leads to."""
        try:
            real = self.follow(path)
        except BrokenLink:
            return None
        return real if real in self.modes else None

    def follow(self, path: str) -> str:
        """The path with no link left in it. It need not exist."""
        done: list[str] = []
        rest = path.split("/")[::-1]
        links = 0
        while rest:
            part = rest.pop()
            here = "/".join([*done, part])
            if part == "..":
                if not done:
                    raise self._broken(path, "leaves the repository")
                done.pop()
            elif self._hidden(here) or part.lower() == ".git":
                raise self._broken(path, f"enters {here}, which is hidden from agents")
            elif here in self.links:
                links += 1
                if links > MAX_LINKS:
                    raise self._broken(path, "loops")
                if self.links[here].startswith("/"):
                    raise self._broken(path, "leaves the repository")
                rest += self.links[here].split("/")[::-1]
            elif part not in ("", "."):
                done.append(part)
        return "/".join(done)

    def _expand(self, path: str, within: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """The name and the real path of the file here, or of each file in the folder."""
        real = self.follow(path)
        if real in self.modes:
            yield path, real
            return
        if not real or real in within:
            raise self._broken(path, "loops")
        below = [name[len(real) :] for name in self.modes if name.startswith(f"{real}/")]
        if not below:
            raise self._broken(path, f"dangles, as there is no {real}")
        for name in below:
            yield from self._expand(path + name, (*within, real))

    def _imported(self, file: File) -> Iterator[tuple[str, str]]:
        # In a skill's script, @name is a decorator.
        if not _PROSE.fullmatch(file.path) and posixpath.splitext(file.path)[1]:
            return
        for given in imports(file.content.decode(errors="surrogateescape")):
            name = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), given))
            if not name.startswith("/") and (real := self.file_at(name)):
                yield name, real

    def _files(self, real: Mapping[str, str]) -> tuple[File, ...]:
        contents = self._read(list(real.values()))
        return tuple(
            File(name, content, self.modes[real[name]] == EXECUTABLE)
            for name, content in zip(real, contents, strict=True)
        )

    def _broken(self, path: str, how: str) -> BrokenLink:
        return BrokenLink(
            f"the link {path} in {self._where} {how}: point it at a file in the repository"
        )


def imports(text: str) -> list[str]:
    """Each path once, in order, as written. Code and mail addresses import nothing."""
    prose = _SPAN.sub(" ", _FENCED.sub(" ", text))
    paths = (found.replace("\\ ", " ").rstrip(".,;:!?)*") for found in _IMPORT.findall(prose))
    return list(dict.fromkeys(filter(None, paths)))
