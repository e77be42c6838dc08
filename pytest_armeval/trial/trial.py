"""One trial in progress, whether a test, a question or a task folder drives it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from pytest_armeval.agents.agent import Agent
from pytest_armeval.agents.harness import Briefing
from pytest_armeval.agents.offline import needed_network
from pytest_armeval.agents.skills import skills_in
from pytest_armeval.errors import ArmevalError, LimitReached, NotRun, TrialError
from pytest_armeval.planning.rules import rules_for
from pytest_armeval.records import (
    Details,
    File,
    Message,
    Skill,
    Status,
    Trial,
    TrialKey,
    digest,
    recorded,
)
from pytest_armeval.rules.skills import OPENS_SKILL, OfferedSkills, is_trigger
from pytest_armeval.trial.context import ControllerClient, WorkerContext
from pytest_armeval.trial.fixtures import Judge, Scores, WorkspaceView
from pytest_armeval.trial.rules import TrialRules
from pytest_armeval.workspace.factory import open_workspace
from pytest_armeval.workspace.workspace import Workspace

LONGEST_REASON = 500
# When several things go wrong in a trial, the later in this list stands.
_PRECEDENCE: tuple[Status, ...] = ("passed", "skipped", "failed", "error")


def status_of(error: ArmevalError) -> Status:
    if isinstance(error, LimitReached):
        return "failed"
    return "skipped" if isinstance(error, NotRun) else "error"


class ActiveTrial:
    """`begin`, then use its parts and `set_status` for what went wrong, then `finish`.

    `stored` holds the answers of a trial that is only judged again. It gets no workspace.
    """

    def __init__(
        self, context: WorkerContext, key: TrialKey, protected: Sequence[str] | None = None
    ) -> None:
        self.context, self.key, self._protected = context, key, protected
        self.task, self.arm = context.tasks[key.task], context.plan.arm(key.arm)
        cell = context.plan.cell(key.cell)
        self._harness = context.registry.harness(cell, self.task)
        self.cell = replace(cell, harness=self._harness.name)
        self.client = ControllerClient(context.controller, key)
        self.judge = Judge(lambda: context.panel, self.client)
        self.scores = Scores(self.client)
        self.rules = TrialRules(rules_for(context.schedule, self.task, self._harness), self.client)
        self.history: tuple[Message, ...] = ()
        self.output = ""
        self.restored: tuple[str, ...] = ()
        self.result: Trial | None = None
        self.stored: Details | None = None
        self._status: tuple[Status, str | None] = ("passed", None)
        self._workspace: Workspace | None = None
        self._view: WorkspaceView | None = None
        self._agent: Agent | None = None
        self._diff: str | None = None
        self._failure: str | None = None

    def begin(self) -> None:
        """Raises NotRun. Afterwards `result` is set if a stored trial stands in for this one."""
        with self.client.guard():
            admission = self.context.controller.begin(self.key, self.context.name)
        if stored := admission.answers:
            self.stored, self.output, self._diff = stored, stored.output, stored.diff
            self.rules.restore(admission.result.rules if admission.result else {}, stored)
            if stored.failure:
                self.set_status("failed", stored.failure)
        else:
            self.result = admission.result

    def perform(self, body: "Callable[[ActiveTrial], None]") -> Trial:
        """The whole of a trial that has no code of the user's, in any thread."""
        try:
            self.begin()
            if not self.result:
                body(self)
        except ArmevalError as error:
            if isinstance(error, LimitReached) and is_trigger(self.task):
                self.client.fault = None  # It was meant to end early.
            else:
                self.set_status(status_of(error), str(error))
        except Exception as error:
            self.set_status("error", f"{type(error).__name__}: {error}")
        return self.finish()

    def demand(self, fixture: str) -> None:
        if not getattr(self.task, f"uses_{fixture}"):
            raise TrialError(f"name `{fixture}` as an argument of the test, to plan for it")

    @property
    def workspace(self) -> Workspace:
        if not self._workspace:
            with self.client.guard():
                recipe = self.context.recipe(self.key)
                assert recipe
                trees, sandbox = self.context.workspaces.trees(), self.context.workspaces.sandbox()
                self._workspace = open_workspace(
                    trees, recipe, sandbox, self.client.meter.remaining
                )
                self.client.meter.renew_timeout()
        return self._workspace

    def view(self) -> WorkspaceView:
        self._view = WorkspaceView(
            self.workspace, self.client, self.task.uses_agent, self._protected
        )
        return self._view

    @contextmanager
    def _agent_turn(self) -> Iterator[None]:
        with self.client.guard(), ExitStack() as during:
            if is_trigger(self.task):
                folders = (folder.rpartition("/")[2] for folder in self._own_skills())
                self.client.meter.end_at_skill((*self._offered_skills().names, *folders))
            elif not self.stored and (self.task.uses_workspace or self._harness.runs_commands):
                during.enter_context(self.rules.watch(self.workspace, self.agent))
            if self._view:
                during.enter_context(self._view.agent_turn())
            self.client.meter.start_clock()
            yield

    def _guidance(self) -> tuple[File, ...]:
        recipe = self.context.recipe(self.key)
        return self.context.workspaces.trees().layout(recipe).guidance if recipe else ()

    def _own_skills(self) -> dict[str, Skill]:
        """The repository's, by their folders."""
        return skills_in(self._guidance())[0] if self._harness.runs_commands else {}

    def _offered_skills(self) -> OfferedSkills:
        brought = tuple(skill.name for skill in self.arm.skills if not skill.loaded)
        own = tuple(skill.name for skill in self._own_skills().values())
        arms_bring_skills = any(arm.skills for arm in self.context.plan.arms)
        return OfferedSkills((*brought, *own), tested=brought if arms_bring_skills else own)

    @cached_property
    def agent(self) -> Agent:
        seed = self.cell.seed
        briefing = Briefing(
            cell=self.cell,
            settings=self.context.plan.settings,
            seed=None if seed is None else seed + self.key.repeat - 1,
            system="\n\n".join(part.system for part in self.arm.parts if part.system),
            skills=self.arm.skills,
            tools=self.arm.tools,
            guidance=self._guidance(),
            workspace=self.workspace if self._harness.runs_commands and not self.stored else None,
            line=self.client.meter,
            transcript=[*self.history],
        )
        effects = self.context.registry.effects(self.cell)
        self._agent = Agent(self._harness, briefing, effects, self.stored, self._agent_turn)
        return self._agent

    def freeze_diff(self) -> str:
        """Take the diff now, before grading changes the workspace."""
        if self._diff is None:
            self._diff = self._workspace.diff() if self._workspace else ""
        return self._diff

    def set_status(self, status: Status, reason: str) -> None:
        if _PRECEDENCE.index(status) > _PRECEDENCE.index(self._status[0]):
            self._status = status, reason[:LONGEST_REASON]

    @property
    def status(self) -> tuple[Status, str | None]:
        """The status so far, and its reason."""
        if self.result:
            return self.result.status, self.result.error
        if fault := self.client.fault:
            return status_of(fault), str(fault)
        return self._status

    def finish(self) -> Trial:
        """Close the workspace and hand the result to the controller."""
        if not self.result:
            with suppress(ArmevalError):
                self.freeze_diff()
            self._decide_rules()
            keep = self.context.plan.settings.keep_workspaces
            kept = self._workspace.close(keep) if self._workspace else None
            trial, details = self._record()
            trial = replace(trial, workspace=str(kept) if kept else None)
            self.result = self.context.controller.finish(trial, details)
        return self.result

    def _decide_rules(self) -> None:
        """Also for an agent that ran out of turns or time, as that is a measurement too."""
        status, reason = self.status
        if status not in ("passed", "failed") or not (self._agent and self._agent.prompts):
            return
        try:
            actions = recorded(self.agent.actions) if self.rules.need_actions else ()
            self.rules.decide(actions, self._offered_skills, finished=not is_trigger(self.task))
            guidance = self.context.plan.settings.guidance_globs
            self.rules.judge(actions, lambda: self.context.panel, guidance)
        except ArmevalError as error:
            self.client.fault = error
            # A resume must only judge this work again, or a failure would get a second try.
            if status == "failed" and not self.judge.asked:
                self._failure = reason or "it failed"
            self.judge.asked |= status == "failed" or len(self.agent.turns) == self.agent.prompts

    def _record(self) -> tuple[Trial, Details | None]:
        status, reason = self.status
        agent, judgements = self._agent, self.judge.judgements
        metrics = self.scores.means()
        judged = fmean(judgement.score for judgement in judgements) if judgements else None
        score = metrics.pop("score", 1.0 if judged is None else judged)
        if spreads := [judgement.spread for judgement in judgements if len(judgement.members) > 1]:
            metrics["judge_spread"] = fmean(spreads)
        decisions = self.rules.decisions
        if (opening := decisions.get(OPENS_SKILL)) and opening.outcome != "n/a":
            metrics["skill_opened"] = float(opening.outcome == "kept")
        turns = tuple(agent.turns) if agent else ()
        transcript = tuple(agent.transcript) if agent else ()
        trial = Trial(
            key=self.key,
            status=status,
            score={"passed": score, "failed": 0.0}.get(status) if self.task.scored else None,
            judge_score=judged,
            metrics=metrics,
            error=reason,
            rules={id: each.outcome for id, each in decisions.items()},
            answer_digest=digest([t.text for t in turns], self._diff) if turns else None,
            judged_by=self.context.judge_digest if self.judge.asked else None,
            restored=self._view.restored if self._view else self.restored,
            needed_network=needed_network(transcript, self._workspace) if self._workspace else (),
        )
        details = Details(
            turns=turns,
            transcript=transcript,
            diff=self._diff or "",
            actions=agent.actions if agent else None,
            evidence={id: each.evidence for id, each in decisions.items()},
            judgements=tuple(judgements),
            output=self.output,
            failure=self._failure,
        )
        return trial, details if details != Details() else None
