"""What a GPU-hour costs: the configured price, else the one that the exporters published that day."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from gputally.config.report import DEFAULT_PRICE, ReportConfig
from gputally.reports.wording import listed
from gputally.usage.tables import Hours, TotalRow


class Prices:
    def __init__(self, config: ReportConfig) -> None:
        self._config = config
        self._configured = cache(config.price_of)
        self._default_currency = config.currency
        self._currency = config.currency if config.prices else None
        self._published: dict[tuple[str, str], float] = {}
        self._foreign: set[str] = set()
        self._unpriced: defaultdict[str, float] = defaultdict(float)
        self._allocated: defaultdict[str, float] = defaultdict(float)  # by GPU model

    @property
    def currency(self) -> str:
        return self._currency or self._default_currency

    @property
    def in_use(self) -> bool:
        return self._currency is not None

    def start_day(self, totals: Iterable[TotalRow]) -> None:
        self._published = {}
        for row in totals:
            self._allocated[row.gpu_model] += row.allocated_gpu_hours or 0.0
            if self._configured(row.gpu_model) is None and row.price_per_hour is not None:
                currency = row.currency or self.currency
                self._currency = self._currency or currency
                if currency == self._currency:
                    self._published[row.cluster, row.gpu_model] = row.price_per_hour
                else:
                    self._foreign.add(currency)
            if self.of(row) is None and (row.allocated_gpu_hours or row.observed_gpu_hours):
                self._unpriced[row.gpu_model] += row.allocated_gpu_hours or 0.0

    def of(self, row: Hours) -> float | None:
        price = self._configured(row.gpu_model)
        return self._published.get((row.cluster, row.gpu_model)) if price is None else price

    def warnings(self) -> Iterator[str]:
        if not self.in_use:
            return
        for model, hours in sorted(self._unpriced.items()):
            subject, key = (model, "it") if model else ("GPUs of unknown model", "`default`")
            yield (
                f"There is no price for {subject}, so costs leave out {hours:,.2f} allocated GPU-hours "
                f"and the free time: add {key} to report.prices."
            )
        if DEFAULT_PRICE in self._config.prices and len(self._config.prices) > 1:
            yield from self._doubts_of_the_default()
        if self._foreign:
            yield (
                f"Prices published in {', '.join(sorted(self._foreign))} were not used, since this report "
                f"is in {self.currency}: set report.prices."
            )

    def _doubts_of_the_default(self) -> Iterator[str]:
        """Hours at the default price that one of the other prices may have been meant for."""
        config = self._config
        at_default = {
            model: hours
            for model, hours in sorted(self._allocated.items())
            if hours and config.price_key(model) == DEFAULT_PRICE
        }
        if hours := at_default.pop("", None):
            yield (
                f"{hours:,.2f} allocated GPU-hours are on GPUs of unknown model, and take the default price: "
                "read a source that names the model, such as dcgm-exporter."
            )
        matched = {DEFAULT_PRICE, *(key for model in self._allocated for key in config.keys_naming(model))}
        if at_default and (unmatched := [f"`{key}`" for key in config.prices if key not in matched]):
            yield (
                f"No GPU model matches {listed(unmatched)} in report.prices, while "
                f"{sum(at_default.values()):,.2f} allocated GPU-hours on {listed(list(at_default))} take the "
                "default price: correct the key, or give each model its own."
            )
