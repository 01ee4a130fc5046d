"""From days of usage to a report. Days are folded in one at a time, so memory does not grow with them."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from gputally.config.report import ReportConfig
from gputally.errors import Failure
from gputally.query.period import Period
from gputally.reports import columns
from gputally.reports.coverage import Coverage
from gputally.reports.prices import Prices
from gputally.reports.report import Report
from gputally.reports.table import Column, Row
from gputally.reports.tally import ModelTally, Tally, ratio, tidy
from gputally.reports.timeline import Timeline
from gputally.reports.wording import day_ranges, notice_of, period_text
from gputally.usage.tables import DayUsage

MAX_TABLE_ROWS = 500_000
MAX_WARNINGS = 50
NO_TEAM = "(no team)"


class NoData(Failure):
    """The whole period is empty."""


def build_report(
    days: Iterable[DayUsage],
    period: Period,
    step: float,
    config: ReportConfig,
    *,
    warnings: Iterable[str] = (),
) -> Report:
    """Days may come in any order, one for each site. `warnings` is read after them. Raises NoData."""
    fold = _Fold(period, step, config)
    for day in days:
        fold.add(day)
    return fold.report(warnings)


class _Fold:
    def __init__(self, period: Period, step: float, config: ReportConfig) -> None:
        self._period, self._step, self._config = period, step, config
        self._prices = Prices(config)
        self._coverage = Coverage()
        self._timeline = Timeline(period, step)
        self._sources: dict[str, None] = {}
        self._warnings: dict[str, None] = {}
        self._days: defaultdict[datetime.date, Tally] = defaultdict(Tally)
        self._gpu_models: defaultdict[tuple[str, str, str, float | None], Tally] = defaultdict(Tally)
        self._owners: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)
        self._gpus: defaultdict[tuple[str, ...], Tally] = defaultdict(Tally)
        self._models: defaultdict[tuple[str, str, str], ModelTally] = defaultdict(ModelTally)

    def add(self, day: DayUsage) -> None:
        self._warnings |= dict.fromkeys(day.warnings)
        if not (day.totals or day.models):
            return
        self._sources[day.source] = None
        self._prices.start_day(day.totals)
        self._coverage.add(day)
        self._timeline.add(day.site, day.timeline)
        price_of = self._prices.of
        for total in day.totals:
            price = price_of(total)
            self._days[day.day].add(total, price, total.observed_gpu_hours)
            gpu_model = self._gpu_models[day.site, total.cluster, total.gpu_model, price]
            gpu_model.add(total, price, total.observed_gpu_hours)
        for owner in day.owners:
            self._owners[owner.owner_kind, owner.owner].add(owner, price_of(owner))
        for gpu in day.gpus:
            key = (day.site, gpu.cluster, gpu.host, gpu.gpu, gpu.gpu_model, gpu.uuid)
            self._gpus[key].add(gpu, price_of(gpu), gpu.observed_gpu_hours)
        for model in day.models:
            self._models[model.model, model.pool, model.engine].add_model(model, price_of(model))
        if max(len(self._owners), len(self._gpus), len(self._gpu_models), len(self._models)) > MAX_TABLE_ROWS:
            raise Failure(
                f"The period has more than {MAX_TABLE_ROWS:,} owners, GPUs or models: "
                "narrow it with --selector, or shorten it."
            )

    def report(self, further_warnings: Iterable[str]) -> Report:
        if not self._sources:
            raise NoData(f"There is no GPU data for {period_text(self._period)}: name another period.")
        days = list(self._day_rows())
        totals = self._totals(days)
        rows = {
            "owners": _largest_first(self._owner_rows(), "allocated_gpu_hours"),
            "teams": _largest_first(self._team_rows(), "allocated_gpu_hours"),
            "gpus": self._gpu_rows(),
            "gpu_models": _largest_first(self._gpu_model_rows(), "observed_gpu_hours"),
            "days": days,
            "models": _largest_first(self._model_rows(), "generated_tokens"),
        }
        warnings = [*further_warnings, *self._own_warnings(days, totals), *self._warnings]
        return Report(
            period=self._period,
            step=self._step,
            source=", ".join(sorted(self._sources)),
            currency=self._prices.currency if self._prices.in_use else None,
            notice=notice_of(self._config.notice, (name for key in self._gpu_models for name in key[1:3])),
            warnings=_at_most(list(dict.fromkeys(warnings))),
            totals=self._shaped(totals, columns.TOTALS),
            rows={name: [self._shaped(row, columns.TABLES[name][1]) for row in rows[name]] for name in rows},
            timeline=self._timeline,
        )

    def _shaped(self, row: Row, shape: Iterable[Column]) -> Row:
        shaped = {column.key: row[column.key] for column in shape}
        priceable = self._prices.in_use and row["allocated_gpu_hours"] is not None
        shaped["unpriced_gpu_hours"] = (row["unpriced_gpu_hours"] or 0.0) if priceable else None
        return shaped

    def _day_rows(self) -> Iterator[Row]:
        for day, part in self._period.days():
            figures, hours = self._days.get(day, Tally()).fleet(), part.seconds / 3600
            possible = self._coverage.possible_gpu_hours(day, hours)
            yield {
                "day": day,
                "hours": tidy(hours),
                "gpus_seen": self._coverage.gpus_seen(day),
                "possible_gpu_hours": possible,
                "coverage": _covered(figures["observed_gpu_hours"], possible),
                **figures,
            }

    def _totals(self, days: list[Row]) -> Row:
        figures = _sum_of(self._days.values()).fleet()
        possible = sum(day["possible_gpu_hours"] for day in days)
        return figures | {"coverage": _covered(figures["observed_gpu_hours"], possible)}

    def _owner_rows(self) -> Iterator[Row]:
        for (kind, owner), tally in sorted(self._owners.items()):
            yield {"owner": owner, "owner_kind": kind, "team": self._config.team_of(owner), **tally.held()}

    def _team_rows(self) -> Iterator[Row]:
        if not self._config.teams:
            return
        teams: defaultdict[str, Tally] = defaultdict(Tally)
        members: Counter[str] = Counter()
        for (_, owner), tally in sorted(self._owners.items()):
            team = self._config.team_of(owner) or NO_TEAM
            teams[team].absorb(tally)
            members[team] += 1
        for team, tally in teams.items():
            yield {"team": team, "owners": members[team], **tally.held()}

    def _gpu_rows(self) -> Iterator[Row]:
        names = ("site", "cluster", "host", "gpu", "gpu_model", "uuid")
        for key in sorted(self._gpus, key=lambda key: [_natural(part) for part in key[:4]] + [[key[5]]]):
            yield {**dict(zip(names, key, strict=True)), **self._gpus[key].fleet()}

    def _gpu_model_rows(self) -> Iterator[Row]:
        names = ("site", "cluster", "gpu_model", "price_per_hour")
        for key in sorted(self._gpu_models, key=lambda key: key[:3]):
            yield {**dict(zip(names, key, strict=True)), **self._gpu_models[key].fleet()}

    def _model_rows(self) -> Iterator[Row]:
        for (model, pool, engine), tally in sorted(self._models.items()):
            yield {"model": model, "pool": pool, "engine": engine, **tally.served()}

    def _own_warnings(self, days: list[Row], totals: Row) -> Iterator[str]:
        if empty := [day["day"] for day in days if day["day"] not in self._days]:
            yield f"There is no GPU data for {day_ranges(empty)}, so the totals leave that time out."
        observed, allocated = totals["observed_gpu_hours"], totals["allocated_gpu_hours"]
        if observed is not None and allocated is not None:
            parts = sum(
                totals[f"{state}_gpu_hours"] or 0.0 for state in ("used", "idle", "unmeasured", "free")
            )
            if abs(parts - observed) > 0.001 * observed:
                yield (
                    f"Used, idle, unmeasured and free time come to {parts:,.2f} GPU-hours and observed time "
                    f"to {observed:,.2f}: the source's series disagree, or some are missing for a while."
                )
        yield from self._prices.warnings()


def _covered(observed: float | None, possible: float) -> float | None:
    share = ratio(observed or 0.0, possible)
    return None if share is None else min(share, 1.0)


def _sum_of(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.absorb(tally)
    return total


def _largest_first(rows: Iterable[Row], key: str) -> list[Row]:
    return sorted(rows, key=lambda row: -(row[key] or 0.0))


def _natural(text: str) -> list[str]:
    """So that node2 comes before node10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", text)]


def _at_most(warnings: list[str]) -> list[str]:
    if len(warnings) <= MAX_WARNINGS:
        return warnings
    left = len(warnings) - MAX_WARNINGS
    return [*warnings[:MAX_WARNINGS], f"{left:,} more warnings are left out: a shorter period shows them."]
