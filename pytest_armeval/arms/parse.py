"""From the text of `--arm` to pinned arms."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pytest_armeval.arms.kind import ArmKind, Context, Pinned, Service
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import Arm, Patch


class Pinner:
    """Pins each part once, and owns the services that pinning starts."""

    def __init__(self, kinds: Mapping[str, ArmKind], context: Context) -> None:
        self._kinds = kinds
        self._context = context
        self._pinned: dict[str, Pinned] = {}
        self._services = ExitStack()
        # A plus sign may also stand in a file name, so it joins only where a kind follows.
        self._joint = re.compile(rf"\s*\+\s*(?=(?:{'|'.join(map(re.escape, kinds))})(?:[:+]|$))")

    def pin(self, given: Sequence[str]) -> tuple[Arm, ...]:
        """The distinct arms. Every name is checked before anything is read or started."""
        for text in given:
            self._split(text)
        distinct: dict[object, Arm] = {}
        for text in given:
            arm = self._arm(text)
            distinct.setdefault(_identity(arm), arm)
        return tuple(distinct.values())

    def find(self, text: str, arms: Sequence[Arm]) -> Arm:
        """The arm that `text` names, however it is spelled."""
        for arm in arms:
            if text in (arm.given, arm.name):
                return arm
        try:
            wanted = _identity(self._arm(text))
        except UsageError:
            wanted = None
        for arm in arms:
            if _identity(arm) == wanted:
                return arm
        choices = ", ".join(arm.given for arm in arms)
        raise UsageError(f"the baseline {text!r} is not one of the arms; choose from {choices}")

    def reopen(self, arms: Iterable[Arm]) -> None:
        """Start the services of arms that an earlier process pinned."""
        for arm in arms:
            for text, part in zip(self._split(arm.given), arm.parts, strict=True):
                if (part.tools or part.retrieves) and self._part(text).part.name != part.name:
                    raise UsageError(f"{text} has changed since this run began; start a new run")

    def service(self, part: str) -> Service:
        return next(p.service for p in self._pinned.values() if p.part.name == part and p.service)

    def private_paths(self) -> list[Path]:
        """Files that would hand a treatment to the other arms. Docs are part of a repository."""
        return [path for p in self._pinned.values() for path in p.paths]

    def close(self) -> None:
        """Each service is closed once, however often this is called."""
        self._services.close()

    def _split(self, given: str) -> list[str]:
        texts = self._joint.split(given)
        for text in texts:
            kind = text.partition(":")[0]
            if kind not in self._kinds:
                forms = ", ".join(form for known in self._kinds.values() for form in known.forms)
                hint = suggest(kind, self._kinds)
                hint = f"{hint} " if hint.startswith("did") else ""
                raise UsageError(f"unknown arm {text!r}; {hint}arms are {forms}")
        return texts

    def _part(self, text: str) -> Pinned:
        if text not in self._pinned:
            kind, _, argument = text.partition(":")
            pinned = self._kinds[kind].pin(argument, self._context)
            if pinned.service:
                self._services.callback(pinned.service.close)
            copied = (*pinned.part.copied_from, *_in_repository(pinned.read))
            self._pinned[text] = replace(pinned, part=replace(pinned.part, copied_from=copied))
        return self._pinned[text]

    def _arm(self, given: str) -> Arm:
        parts = tuple(self._part(text).part for text in self._split(given))
        arm = Arm("+".join(part.name for part in parts), given, parts)
        names = [tool.name for tool in arm.tools] + [f"skill {s.name}" for s in arm.skills]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"arm {given} has {twice[0]!r} twice; drop one of its sources")
        return arm


def _in_repository(files: Iterable[Path]) -> Iterator[str]:
    for file in map(Path.resolve, files):
        if top := next((up for up in file.parents if (up / ".git").exists()), None):
            yield file.relative_to(top).as_posix()


def _identity(arm: Arm) -> object:
    return tuple(p.edit.content if isinstance(p.edit, Patch) else p.name for p in arm.parts)
