"""Who judges, and their joint score."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.errors import TrialError, UsageError
from pytest_armeval.judging import prompt
from pytest_armeval.judging.prompt import Prompt
from pytest_armeval.judging.verdict import LowScores, Unreadable, read_scores, read_yes_or_no
from pytest_armeval.records import Action, Call, Endpoint, Judgement, Reply

Complete = Callable[[Call], Reply]
Read = Callable[[Reply], Judgement]
Criteria = Iterable[str] | Mapping[str, str]
_CONTEXT = ("question", "reference", "rubric", "expected-topics")
_WORK = ("actions", "answer", "diff")

# Versions, not aliases such as "latest": a judge that changes by itself spoils stored scores.
DEFAULT_MODELS = {
    "anthropic": "claude-sonnet-5-5",
    "deepseek": "deepseek-v4-pro",
    "gemini": "gemini-3.8-flash",
    "mistral": "mistral-large-4-0",
    "openai": "gpt-5.4",
    "xai": "grok-4.7",
}


def judge_endpoints(
    settings: Settings, cells: Sequence[Cell]
) -> tuple[tuple[Endpoint, ...], str | None]:
    """The judge models, and a note for the header if the cells' model judges itself."""
    models, provider = settings.judge_model, settings.judge_provider
    inherited, note = Cell(""), None
    if provider and not models:
        if provider not in DEFAULT_MODELS:
            raise UsageError(
                f"--judge-provider {provider} has no default model (only "
                f"{', '.join(DEFAULT_MODELS)} do): name one with --judge-model"
            )
        models = (f"{provider}/{DEFAULT_MODELS[provider]}",)
    if not models:
        names = {cell.model for cell in cells if cell.model}
        if len(names) != 1:
            why = "the cells share no model" if names else "no model is set"
            raise UsageError(f"{why} that could judge: set --judge-model or --judge-provider")
        models = tuple(names)
        inherited = next(cell for cell in cells if cell.model)
        if settings.judge_api_base not in (None, inherited.api_base):
            # The cell's key was named for its own server, and must not go to another.
            inherited = replace(inherited, api_key_env=None)
        note = f"{inherited.model} judges its own answers; --judge-model names another judge"
    server = settings.judge_api_base or inherited.api_base
    key = settings.judge_api_key_env or inherited.api_key_env
    price = settings.judge_price or inherited.price
    provider, distinct = provider or inherited.provider, dict.fromkeys(models)
    return tuple(Endpoint(model, provider, server, key, price) for model in distinct), note


class Panel:
    """Each judge model in each role. `digest` changes with anything that could change a score."""

    def __init__(self, judges: Sequence[Endpoint], settings: Settings) -> None:
        roles = prompt.PANEL_ROLES if settings.judge_panel else {"": prompt.SINGLE_ROLE}
        self._members = {
            f"{judge.model} as {title}" if title else judge.model: (judge, role)
            for judge in judges
            for title, role in roles.items()
        }
        self._criteria = prompt.describe(settings.judge_criteria or prompt.CRITERIA)
        self._temperature = settings.judge_temperature
        models = [(judge.model, judge.provider, judge.api_base) for judge in judges]
        texts = (prompt.texts(), roles, self._criteria)
        self.digest = hashlib.sha256(ascii((models, texts, self._temperature)).encode()).hexdigest()

    def score(
        self,
        complete: Complete,
        answer: str,
        *,
        criteria: Criteria | None = None,
        topics: Sequence[str] = (),
        **given: str | None,
    ) -> Judgement:
        """`given` may hold a `question`, `reference`, `rubric` and `diff`.

        If one member fails it raises TrialError, as the rest would be another panel.
        """
        asked = self._criteria if criteria is None else prompt.describe(criteria)
        blocks, work = _blocks({**given, "answer": answer, "expected-topics": "\n".join(topics)})
        read = partial(read_scores, criteria=asked, judged=work)
        prompts = {
            role: prompt.for_scores(role, asked, blocks) for _, role in self._members.values()
        }
        ask, members = partial(self._ask, complete, read), self._members.items()
        return _joint({name: ask(judge, prompts[role]) for name, (judge, role) in members})

    def holds(
        self,
        complete: Complete,
        statement: str,
        *,
        actions: Sequence[Action] | None = None,
        **given: str | None,
    ) -> Judgement:
        """Whether a statement is true of the work. The score is the share of models that say so."""
        steps = None if actions is None else prompt.listed(actions)
        blocks, work = _blocks({**given, "actions": steps})
        asked = prompt.for_statement(blocks | {"statement": statement})
        read = partial(read_yes_or_no, judged=work)
        judges = dict.fromkeys(judge for judge, _ in self._members.values())
        return _joint({judge.model: self._ask(complete, read, judge, asked) for judge in judges})

    def _ask(self, complete: Complete, read: Read, judge: Endpoint, asked: Prompt) -> Judgement:
        problem = None
        for last in (False, True):
            call = Call(judge, asked.messages(problem), judging=True, schema=asked.schema)
            reply = complete(replace(call, temperature=self._temperature))
            try:
                return read(reply)
            except Unreadable as error:
                if last and isinstance(error, LowScores):
                    return error.judgement
                problem = str(error)
        raise TrialError(
            f"the judge {judge.model} gave an unreadable reply twice ({problem}: "
            f"{reply.text[:80]!r}); resume, or choose another with --judge-model"
        )


def checklist(judgements: Mapping[str, Judgement]) -> Judgement:
    """One judgement from those of several statements: the share that hold."""
    scores = {statement: each.score for statement, each in judgements.items()}
    reasons = (f"{statement}\n{each.reasoning}" for statement, each in judgements.items())
    return Judgement(fmean(scores.values()), dict(scores), "\n\n".join(reasons))


def _blocks(given: Mapping[str, object]) -> tuple[dict[str, str], str]:
    """What the judge is shown, and the text of the work in it. Empty work is shown too."""
    work = {name: str(given[name]) for name in _WORK if given.get(name) is not None}
    context = {name: str(given[name]) for name in _CONTEXT if given.get(name) not in (None, "")}
    return context | work, "".join(work.values())


def _joint(judgements: Mapping[str, Judgement]) -> Judgement:
    members = list(judgements.values())
    if len(members) == 1:
        return members[0]

    def mean(name: str) -> float | None:
        given = [score for member in members if (score := member.criteria[name]) is not None]
        return fmean(given) if given else None

    return Judgement(
        fmean(member.score for member in members),
        {name: mean(name) for name in members[0].criteria},
        "\n\n".join(f"{name}: {member.reasoning}" for name, member in judgements.items()),
        {name: member.score for name, member in judgements.items()},
    )
