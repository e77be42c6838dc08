"""One model that is asked outside a run, within the budget, as for a draft or a mined prompt."""

from dataclasses import replace

from pytest_armeval.config.settings import Cell, Settings
from pytest_armeval.errors import NotRun, TrialError, UsageError
from pytest_armeval.models.models import Models
from pytest_armeval.models.usage import TrialUsage
from pytest_armeval.records import Call, Endpoint, Reply, total


class ModelUnusable(UsageError):
    """No later call can succeed."""


class StandaloneModel:
    """A cell's model outside a run. Making one raises UsageError if it cannot be called."""

    def __init__(self, cell: Cell, settings: Settings) -> None:
        if not cell.model:
            raise UsageError(f"cell {cell.name} has no model; give --model as provider/name")
        self._endpoint, self._timeout = Endpoint.of(cell), settings.timeout
        self._usages: list[TrialUsage] = []
        self.models = Models(concurrency=settings.concurrency or 8, budget=settings.budget)
        self.close = self.models.close
        self.models.check(self._endpoint)

    def ask(self, request: str) -> Reply:
        self._usages.append(usage := TrialUsage())
        call = Call(self._endpoint, ({"role": "user", "content": request},))
        try:
            reply = self.models.complete(call, usage, timeout=self._timeout)
        except (TrialError, NotRun):
            if self.models.broken:
                raise ModelUnusable(self.models.broken) from None
            if self.models.exhausted:
                raise NotRun("the budget is spent; run again, or raise --budget") from None
            raise
        return replace(reply, text=self.models.scrub(reply.text))

    @property
    def cost_usd(self) -> float | None:
        """None if the price is unknown."""
        return total(usage.usage.cost_usd for usage in self._usages)
