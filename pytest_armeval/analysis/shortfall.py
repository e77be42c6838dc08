"""What more it would take to settle an inconclusive comparison."""

import math
from collections.abc import Iterator

from pytest_armeval.analysis.comparisons import Compared
from pytest_armeval.analysis.metrics import spend
from pytest_armeval.config.settings import Settings
from pytest_armeval.records import total

# The change to look for, where a smaller one was seen: 10 points, or 10% of the cost.
SMALLEST_CHANGE = 0.1


def shortfalls(
    each: Compared, settings: Settings
) -> Iterator[tuple[str, float, int, float | None]]:
    """A metric, the size of change to find, and the further tasks and dollars that it would take.

    For the score, for a rule that slipped, and for whatever else the gate is to show.
    """
    seen = each.seen
    wanted = [*seen.on("score").items()]
    if settings.goal == "cost" or settings.max_cost_increase is not None:
        wanted += seen.on("cost").items()
    moved = abs if settings.goal == "rules" else float
    wanted += [(n, r) for n, r in seen.rules.items() if moved(r.sample.delta) >= SMALLEST_CHANGE]
    ran = [match for match in each.contrast.matches() if not match.same]
    paid = total(spend(trial) for match in ran for trial in (*match.before, *match.after))
    for name, finding in wanted:
        ratio = finding.sample.metric.ratio
        size = abs(finding.sample.delta)
        effect = max(math.expm1(size) if ratio else size, SMALLEST_CHANGE)
        more = finding.more_tasks(math.log1p(effect) if ratio else effect)
        if more and finding.verdict == "inconclusive" and not (ratio and seen.withheld):
            each_task = paid and paid / len({match.task.id for match in ran})
            yield name, effect, more, each_task and each_task * more
