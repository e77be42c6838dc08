"""The rules of one trial: what it takes to decide them is gathered as the trial goes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pytest_armeval.agents.agent import Agent
from pytest_armeval.errors import LimitReached, TrialError, UsageError
from pytest_armeval.judging.panel import Panel
from pytest_armeval.records import Action, Details, Evidence, Rule, RuleOutcome
from pytest_armeval.rules.deciding import AgentWork, RuleResult, decide, evidence
from pytest_armeval.rules.diffs import only
from pytest_armeval.rules.reading import check_id
from pytest_armeval.rules.skills import SKILL_RULES, OfferedSkills
from pytest_armeval.trial.context import ControllerClient
from pytest_armeval.workspace.globs import matcher
from pytest_armeval.workspace.workspace import Workspace

# Of several outcomes that a test records under one id, the later in this list stands.
_PRECEDENCE: tuple[RuleOutcome, ...] = ("n/a", "kept", "broken")
_UNFINISHED = RuleResult("n/a", Evidence("the trial ended once its skill rule was decided"))
_NO_SKILL = RuleResult("n/a", Evidence("the arm does not offer the skill"))


class TrialRules:
    """Decides one trial's rules. `decisions` fills as they are recorded and checked."""

    def __init__(self, rules: Sequence[Rule], client: ControllerClient) -> None:
        self._rules, self._client = rules, client
        self.need_actions = any(rule.needs_actions for rule in rules)
        self.decisions: dict[str, RuleResult] = {}
        self._start: str | None = None
        self._changed: set[str] = set()
        self._diff = ""

    def record(self, id: str, kept: bool | None) -> None:
        """The value of the `record_rule` fixture."""
        with self._client.guard():
            try:
                check_id(id)
            except UsageError as error:
                raise TrialError(f"record_rule: {error}") from None
            if any(rule.id == id for rule in self._rules):
                raise TrialError(f"record_rule: {id!r} is a declared rule; choose another id")
            if kept not in (True, False, None):
                raise TrialError(f"record_rule takes True, False or None, not {kept!r:.60}")
        outcome: RuleOutcome = "n/a" if kept is None else "kept" if kept else "broken"
        new = RuleResult(outcome, Evidence("recorded by the test"))
        self.decisions[id] = max(
            self.decisions.get(id, new), new, key=lambda each: _PRECEDENCE.index(each.outcome)
        )

    def restore(self, outcomes: dict[str, RuleOutcome], stored: Details) -> None:
        """Stored answers have no workspace. All but the checks is decided again."""
        self._diff = stored.diff
        for rule in self._rules:
            if rule.check and rule.id in outcomes:
                shown = stored.evidence.get(rule.id, Evidence(""))
                self.decisions[rule.id] = RuleResult(outcomes[rule.id], shown)

    @contextmanager
    def watch(self, workspace: Workspace, agent: Agent) -> Iterator[None]:
        """Around each turn of the agent: a test or grader may change the files right after it."""
        if not any(rule.needs_workspace or rule.judge for rule in self._rules):
            yield
            return
        before = workspace.checkout.state()
        try:
            yield
        except LimitReached:
            self._inspect(workspace, before, agent.actions or ())
            raise
        self._inspect(workspace, before, agent.actions or ())

    def decide(
        self, actions: Sequence[Action], skills: Callable[[], OfferedSkills], *, finished: bool
    ) -> None:
        """All that needs no judge. In work that is not `finished`, only an action decides."""
        work = AgentWork(actions, self._diff)
        for rule in self._rules:
            if rule.id in SKILL_RULES:
                named = skills().rule_for(rule)
                decision = decide(named, work) if named else _NO_SKILL
            else:
                decision = self.decisions.get(rule.id) or decide(rule, work)
                if not finished and not (decision and decision.evidence.action is not None):
                    decision = _UNFINISHED
            if decision:
                self.decisions[rule.id] = decision

    def judge(
        self, actions: Sequence[Action], panel: Callable[[], Panel], guidance: Sequence[str]
    ) -> None:
        """An edit to the `guidance` globs is left out, as its context would show the arm."""
        for rule in self._rules:
            if rule.judge and rule.id not in self.decisions:
                diff = only(self._diff, lambda path: not matcher(guidance)(path))
                complete = self._client.meter.complete
                judgement = panel().holds(complete, rule.judge, actions=actions, diff=diff)
                outcome: RuleOutcome = "kept" if judgement.score >= 0.5 else "broken"
                self.decisions[rule.id] = RuleResult(outcome, evidence(judgement.reasoning))

    def _inspect(self, workspace: Workspace, before: str, actions: Sequence[Action]) -> None:
        """What a test wrote, before the first turn or between two, is not the agent's change."""
        checkout, self._start = workspace.checkout, self._start or before
        self._changed.update(checkout.changed_files(before))
        self._diff = only(checkout.diff(self._start), lambda path: path in self._changed)
        work = AgentWork(actions, self._diff)
        for rule in self._rules:
            if rule.check:
                self.decisions[rule.id] = decide(rule, work) or self._check(rule, workspace)

    def _check(self, rule: Rule, workspace: Workspace) -> RuleResult:
        """Its time is not taken from the trial, or a rule could change the score."""
        assert rule.check
        try:
            with workspace.throwaway():
                self._client.meter.renew_timeout()
                result = workspace.run(rule.check)
        except LimitReached:
            return RuleResult("broken", evidence(f"{rule.check} ran out of time"))
        finally:
            self._client.meter.renew_timeout()
        if result.ok:
            return RuleResult("kept", evidence(f"{rule.check} exited 0"))
        if not result.started:
            raise TrialError(f"the check of rule {rule.id} cannot start: {result.gist}")
        return RuleResult(
            "broken", evidence(f"{rule.check} exited {result.exit_code}: {result.gist}")
        )
