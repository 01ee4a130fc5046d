"""What a GPU-hour costs: the best rate, else the configured price, else what its exporter published."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from gputally.common.errors import UsageFailure
from gputally.common.text import listed
from gputally.config.rates import Rate, best_rates
from gputally.config.report import DEFAULT_PRICE, ReportConfig
from gputally.usage.model import POD, Place
from gputally.usage.tables import DayUsage, TotalRow

_CACHED = 1 << 16
_Labels = tuple[tuple[str, str], ...]


class Prices:
    def __init__(self, config: ReportConfig) -> None:
        self._config = config
        self._configured = cache(config.price_of)
        self._key_of = cache(config.price_key)
        self._fitting: dict[tuple[str, str, _Labels], list[Rate]] = {}
        self._currency = config.currency if config.has_prices else None
        self._foreign: set[str] = set()
        self._models: set[str] = set()
        self._in_force: set[int] = set()  # rates, by id
        self._matched: set[int] = set()
        self._unpriced: defaultdict[str, float] = defaultdict(float)  # by GPU model
        self._at_default: defaultdict[str, float] = defaultdict(float)
        self._unlabelled_hours = 0.0

    @property
    def currency(self) -> str:
        return self._currency or self._config.currency

    @property
    def in_use(self) -> bool:
        return self._currency is not None

    def rate_at(self, day: DayUsage, place: Place) -> Rate | None:
        """The rate that holds for a place on a day, if any. Raises UsageFailure where two tie."""
        labels = day.host_labels.get(place.cluster, {}).get(place.host, {})
        key = place.gpu_model, place.host, tuple(labels.items())
        if key not in self._fitting:
            if len(self._fitting) > _CACHED:
                self._fitting.clear()
            self._fitting[key] = [rate for rate in self._config.rates if rate.fits(*key[:2], labels)]
        matching = [rate for rate in self._fitting[key] if rate.holds_on(day.day)]
        self._matched.update(map(id, matching))
        best = best_rates(matching) if len(matching) > 1 else matching
        if len(best) > 1:
            raise UsageFailure(
                f"The rates {best[0]} and {best[1]} tie for {place.gpu_model or 'the GPUs'} on "
                f"{place.host or 'an unnamed host'} on {day.day}",
                "give one of them a further condition in report.rates",
            )
        return best[0] if best else None

    def at(self, day: DayUsage, place: Place, whole: TotalRow | None) -> float | None:
        """The price of a GPU-hour at a place. `whole` is the day's row for that cluster and GPU model."""
        self._models.add(place.gpu_model)
        if rate := self.rate_at(day, place):
            return rate.price
        if (price := self._configured(place.gpu_model)) is not None:
            return price
        if not whole or whole.price_per_hour is None:
            return None
        currency = whole.currency or self.currency
        self._currency = self._currency or currency
        if currency != self._currency:
            self._foreign.add(currency)
            return None
        return day.published_prices.get(place, whole.price_per_hour)

    def count(self, day: DayUsage, holders: Iterable[tuple[Place, float]]) -> None:
        """Note what the warnings need, from a priced day and its allocated hours at each place."""
        rates = [rate for rate in self._config.rates if rate.holds_on(day.day)]
        self._in_force.update(map(id, rates))
        for row in day.totals:
            if row.price is None and (row.allocated_gpu_hours or row.observed_gpu_hours):
                self._unpriced[row.gpu_model] += row.allocated_gpu_hours or 0.0
        blind = not day.host_labels and any(row.owner_kind == POD for row in day.owners)
        by_labels = [rate for rate in rates if rate.node_labels and blind]
        for place, hours in holders:
            if any(rate.fits_gpu(place.gpu_model, place.host) for rate in by_labels):
                self._unlabelled_hours += hours
            if self._key_of(place.gpu_model) == DEFAULT_PRICE and not self.rate_at(day, place):
                self._at_default[place.gpu_model] += hours

    def warnings(self) -> Iterator[str]:
        if not self.in_use:
            return
        for model, hours in sorted(self._unpriced.items()):
            subject, key = (model, "it") if model else ("GPUs of unknown model", "`default`")
            yield (
                f"There is no price for {subject}, so costs leave out {hours:,.2f} allocated GPU-hours "
                f"and the free time: add {key} to report.prices."
            )
        if DEFAULT_PRICE in self._config.prices and len(self._config.prices) + len(self._config.rates) > 1:
            yield from self._doubts_of_the_default()
        if self._unlabelled_hours:
            keys = ",".join(self._config.node_label_keys)
            yield (
                f"No node's labels are known for {self._unlabelled_hours:,.2f} allocated GPU-hours, so the "
                "rates with node_labels do not apply to them: give kube-state-metrics "
                f"--metric-labels-allowlist=nodes=[{keys}], and export those days again."
            )
        if self._foreign:
            yield (
                f"Prices published in {', '.join(sorted(self._foreign))} were not used, since this report "
                f"is in {self.currency}: set report.prices."
            )

    def _doubts_of_the_default(self) -> Iterator[str]:
        """Warn of hours at the default price that another price may have been meant for."""
        config = self._config
        at_default = {model: hours for model, hours in sorted(self._at_default.items()) if hours}
        if hours := at_default.pop("", None):
            yield (
                f"{hours:,.2f} allocated GPU-hours are on GPUs of unknown model, and take the default price: "
                "read a source that names the model, such as dcgm-exporter."
            )
        if not at_default:
            return
        meanwhile = (
            f"while {sum(at_default.values()):,.2f} allocated GPU-hours on {listed(list(at_default))} take "
            "the default price"
        )
        matched = {DEFAULT_PRICE, *(key for model in self._models for key in config.keys_naming(model))}
        if keys := [f"`{key}`" for key in config.prices if key not in matched]:
            yield (
                f"No GPU model matches {listed(keys)} in report.prices, {meanwhile}: correct the key, or "
                "give each model its own."
            )
        if rates := sorted(str(rate) for rate in config.rates if id(rate) in self._in_force - self._matched):
            yield f"No GPU matches {listed(rates, 3)} in report.rates, {meanwhile}: correct or end the rate."
