"""What a period shows of each GPU model: whether there were enough, and which cheaper one would fit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gputally.reports.table import Row
from gputally.reports.tally import tidy
from gputally.usage.tables import TotalRow

_Place = tuple[str, str, str]  # site, cluster and GPU model


class Demand:
    def __init__(self) -> None:
        self._figures: defaultdict[_Place, dict[str, float]] = defaultdict(dict)

    def add(self, site: str, row: TotalRow) -> None:
        figures = self._figures[site, row.cluster, row.gpu_model]
        for key, amount in (
            ("gpus_seen", row.gpus_seen or None),
            ("peak_allocated_gpus", row.peak_allocated_gpus),
        ):
            if amount is not None:
                figures[key] = max(figures.get(key, 0.0), amount)
        for key, amount in (("full_hours", row.full_hours), ("queued_gpu_hours", row.queued_gpu_hours)):
            if amount is not None:
                figures[key] = figures.get(key, 0.0) + amount

    def added_to(self, gpu_models: Iterable[Row]) -> Iterator[Row]:
        """The rows with these figures added. A model with a row for each price gets them on the first."""
        left = dict(self._figures)
        for row in gpu_models:
            figures = left.pop((row["site"], row["cluster"], row["gpu_model"]), {})
            # A later row's own sums are a part of the first's.
            blank = dict.fromkeys(("full_hours", "queued_gpu_hours"))
            yield {**row, **blank, **{key: tidy(amount) for key, amount in figures.items()}}


class PricedModel(NamedTuple):
    price: float  # the mean over the period's observed hours
    memory_bytes: float
    gpu_model: str


class Catalogue:
    """The fleet's GPU models whose memory and price are known."""

    def __init__(self) -> None:
        self._hours: defaultdict[tuple[float, str], float] = defaultdict(float)
        self._costs: defaultdict[tuple[float, str], float] = defaultdict(float)

    def add(self, totals: Sequence[TotalRow]) -> None:
        """Add a day's priced rows. Of a model with several prices, only the first row has its memory."""
        memories = {row.fleet: row.memory_bytes for row in totals if row.memory_bytes}
        for row in totals:
            memory = memories.get(row.fleet)
            if row.gpu_model and memory and row.observed_gpu_hours and row.price is not None:
                self._hours[memory, row.gpu_model] += row.observed_gpu_hours
                self._costs[memory, row.gpu_model] += row.observed_gpu_hours * row.price

    def cheapest(self, memory_bytes: float, *, other_than: str) -> PricedModel | None:
        """The cheapest other model that has that much memory."""
        offers = (PricedModel(self._costs[card] / hours, *card) for card, hours in self._hours.items())
        fitting = (one for one in offers if one.memory_bytes >= memory_bytes and one.gpu_model != other_than)
        return min(fitting, default=None)
