"""When a clear change in cost is not the arm's own doing, and so gets no verdict."""

from dataclasses import replace
from typing import Literal

from pytest_armeval.analysis.contrasts import Contrast, TaskTrials
from pytest_armeval.analysis.metrics import CACHED, TOKENS
from pytest_armeval.analysis.verdicts import Finding, Sample, sample
from pytest_armeval.records import Trial

Withheld = Literal["failures", "cache"]
# The change in the cached share of input from which two runs count as unequally warm.
_WARMER = 0.1


def withheld(cost: Finding, contrast: Contrast) -> Withheld | None:
    if cost.verdict == "inconclusive":
        return None
    done = Contrast([{t: _work_done(m) for t, m in cell.items()} for cell in contrast.cells])
    if cost.verdict == "better" and not _keeps_half(sample(cost.sample.metric, done), cost.sample):
        return "failures"
    # Within a run, the arms take turns to warm the provider's cache. Two runs do not.
    one_model = len({trial.model_version for trial in contrast.trials() if trial.complete}) == 1
    if one_model and not all(match.blocked for match in contrast.matches()):
        cached = sample(CACHED, contrast)
        warmer = cached.measured and abs(cached.delta) >= _WARMER
        if warmer and not _keeps_half(sample(TOKENS, contrast), cost.sample):
            return "cache"
    return None


def where_both_passed(cost: Finding, contrast: Contrast) -> Sample:
    """The cost without the trials that may have given up, whose falls could hide a rise."""

    def passed(match: TaskTrials) -> TaskTrials:
        old, new = ([t for t in side if t.status == "passed"] for side in match.complete)
        return replace(match, before=old, after=new, blocked=False)

    cells = [{task: passed(match) for task, match in cell.items()} for cell in contrast.cells]
    return sample(cost.sample.metric, Contrast(cells, contrast.share))


def _keeps_half(part: Sample, whole: Sample) -> bool:
    return part.measured and part.delta / whole.delta >= 0.5


def _work_done(match: TaskTrials) -> TaskTrials:
    """The arm's trials that did as much as the baseline's, against those of the baseline's best."""
    old, new = match.complete
    before = [trial for trial in old if trial.status == "passed"] or old
    least = min(map(_work, before), default=0.0)
    after = [trial for trial in new if trial.status == "passed" and _work(trial) >= least]
    return replace(match, before=before, after=after, blocked=False)


def _work(trial: Trial) -> float:
    """The score or, for a task without one, the number of rules that came to apply."""
    if trial.score is not None:
        return trial.score
    return sum(outcome != "n/a" for outcome in trial.rules.values())
