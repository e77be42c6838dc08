"""The `agent` fixture's value: a harness, with the arm's treatment and the cell's plugins."""

import posixpath
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

from pytest_armeval.agents.guidance import paragraphs, top_level_text
from pytest_armeval.agents.harness import Briefing, Harness
from pytest_armeval.agents.plugins import Effect
from pytest_armeval.agents.skills import skills_in
from pytest_armeval.errors import LimitReached
from pytest_armeval.records import Action, Answer, Details, Message, Turn
from pytest_armeval.workspace.globs import matcher


class Agent:
    """`stored` holds turns that were already paid for, which equal prompts get back."""

    def __init__(
        self,
        harness: Harness,
        briefing: Briefing,
        effects: Sequence[Effect],
        stored: Details | None,
        around_turn: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._harness, self._effects, self._around_turn = harness, effects, around_turn
        self._reminder = ""
        if briefing.settings.turn_reminder:
            guidance = top_level_text(briefing.guidance, matcher(briefing.settings.guidance_globs))
            skills = [skill.body for skill in briefing.skills if skill.loaded]
            self._reminder = paragraphs(guidance, briefing.system, *skills)
        system = paragraphs(briefing.system, *(effect.system for effect in effects))
        self._briefing = replace(briefing, system=system)
        self._stored = stored or Details()
        self._send: Callable[[str], str] | None = None
        self.turns: list[Turn] = []
        self.prompts = 0

    @property
    def transcript(self) -> list[Message]:
        return self._briefing.transcript

    @property
    def actions(self) -> tuple[Action, ...] | None:
        """What it has done so far; None if the harness keeps no record."""
        if not self._harness.records_actions(self._briefing.cell):
            return None
        seen = self._briefing.actions or any(turn.usage.calls for turn in self.turns)
        if self._harness.uses_gateway and self.turns and not seen:
            return None  # It answered without the gateway, which is where its record is made.
        return tuple(
            replace(action, text=self._skill_names.get(action.text, action.text))
            if action.kind == "skill"
            else action
            for action in self._briefing.actions
        )

    @cached_property
    def _skill_names(self) -> dict[str, str]:
        """Some programs know the repository's skills by their folders, which may differ."""
        skills, _ = skills_in(self._briefing.guidance)
        by_folder = {posixpath.basename(folder): skill.name for folder, skill in skills.items()}
        return by_folder | {s.name: s.name for s in (*skills.values(), *self._briefing.skills)}

    def run(self, prompt: str) -> Answer:
        """Send a prompt and wait for the answer. A second call continues the conversation."""
        if not isinstance(prompt, str):
            raise TypeError(f"agent.run takes text, not {type(prompt).__name__}")
        self.prompts += 1
        with self._around_turn():
            turn = self._replay(prompt) or self._ask(prompt)
        self.turns.append(turn)
        return Answer(turn.text, prompt, turn.usage, tuple(self.transcript), self.actions)

    def _ask(self, prompt: str) -> Turn:
        if self._stored.failure:  # It reached a limit in this turn.
            self.transcript[:] = self._stored.transcript
            self._briefing.actions[:] = self._stored.actions or ()
            raise LimitReached(self._stored.failure)
        self._send = self._send or self._harness.start(self._briefing)
        passages = self._briefing.line.passages(prompt)
        message = paragraphs(
            f"<reminder>\n{self._reminder}\n</reminder>" if self._reminder and self.turns else "",
            f"<documentation>\n{passages}\n</documentation>" if passages else "",
            prompt,
        )
        try:
            text = self._send(message)
        finally:
            usage = self._briefing.line.end_turn()
        for effect in self._effects:
            text = effect.answer(text)
        return Turn(prompt, text, usage, len(self.transcript), len(self._briefing.actions))

    def _replay(self, prompt: str) -> Turn | None:
        index = len(self.turns)
        if self._send or index >= len(self._stored.turns):
            return None
        turn = self._stored.turns[index]
        if turn.prompt != prompt:
            return None
        self.transcript[:] = self._stored.transcript[: turn.messages]
        self._briefing.actions[:] = (self._stored.actions or ())[: turn.actions]
        return turn
