"""A day's tables, from the expressions that a source of gauges shares with its rules."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from operator import mul

from gputally.query.gauges.cells import Cells, Run
from gputally.query.gauges.settle import Columns, settle
from gputally.query.promql import Scope, relabelled
from gputally.query.replies import Labels
from gputally.query.source import Expressions, Request, Source
from gputally.query.tables import TIMES, UNKNOWN, Group, add, group_of, host_of
from gputally.usage.tables import DayUsage, GpuRow, OwnerRow, TotalRow

_RULE_WINDOW = 120.0  # holds a scrape a minute apart, even when one is late
_LEAST_HOURS_TO_WARN_OF = 0.005


def gauge_source(
    name: str,
    about: str,
    *,
    series: tuple[str, ...],
    markers: Callable[[Scope], list[str]],
    expressions: Callable[[Scope], Expressions],
) -> Source:
    fill = partial(_fill, markers, expressions)
    return Source(name, about, series, markers, expressions, _RULE_WINDOW, fill)


def _fill(
    markers: Callable[[Scope], list[str]],
    expressions: Callable[[Scope], Expressions],
    request: Request,
    usage: DayUsage,
) -> None:
    selectors = markers(Scope(request.selector))
    indexed = request.client.label_sets(selectors, request.period.start, request.period.end)
    if not indexed:
        return
    cells = Cells(request, selectors, indexed)
    given = expressions(cells.scope)
    day = _Day(cells, given)
    day.read_observed()
    day.describe_gpus([relabelled(labels, given.naming) for labels in indexed] if day.gpus else [])
    day.read_energy()
    for column, query in zip(TIMES, (given.allocated, given.used, given.unmeasured), strict=True):
        day.read_times(column, query)
    day.read_where_allocation_is_known()
    usage.gpus, usage.owners = list(day.gpus.values()), list(day.owners.values())
    settle(usage, day.groups, cells, placed=day.placed)
    for query, warning in given.cautions:
        hours = sum(cells.hours(run.values, run.first) for run in cells.read(query and f"sum({query})", ()))
        if hours > _LEAST_HOURS_TO_WARN_OF:
            usage.warnings.append(warning.format(day=usage.day, hours=f"{hours:,.2f}"))
            usage.totals = usage.totals or [TotalRow()]  # data that cannot be used is still data


class _Day:
    def __init__(self, cells: Cells, given: Expressions) -> None:
        self._cells, self._given = cells, given
        self.groups: dict[Group, Columns] = defaultdict(lambda: Columns(cells))
        self.gpus: dict[Hashable, GpuRow] = {}
        self.owners: dict[Hashable, OwnerRow] = {}
        self.placed = True  # whether each allocation says where it is
        self._models: dict[Hashable, str] = {}
        self._watts: dict[Hashable, array[float]] = defaultdict(cells.column)

    def read_observed(self) -> None:
        runs = list(self._cells.read(self._given.observed, self._given.naming))
        # A node's model may come from another exporter, which can be down for a while.
        self._models = {_place(run.labels): model for run in runs if (model := run.labels.get("gpu_model"))}
        peaks: dict[Hashable, tuple[float, Group]] = {}
        for run in runs:
            place, group = _place(run.labels), self._group(run.labels)
            self.groups[group].observed.take(run)
            peaks[place] = max(peaks.get(place, (0.0, group)), (max(run.values), group))
            if run.labels.get("uuid") or run.labels.get("gpu"):
                new = GpuRow(
                    cluster=group[0], gpu_model=group[1], host="", gpu="", uuid=run.labels.get("uuid", "")
                )
                add(self.gpus.setdefault(place, new), "observed_gpu_hours", self._hours(run))
        for gpus, group in peaks.values():
            self.groups[group].gpus_seen += gpus

    def describe_gpus(self, label_sets: list[Labels]) -> None:
        # A partitioned card goes by its first partition's number.
        for labels in sorted(label_sets, key=lambda labels: labels.get("gpu", "").zfill(4)):
            if (row := self.gpus.get(_place(labels))) and not row.gpu:
                row.host, row.gpu = host_of(labels), labels.get("gpu", "")

    def read_energy(self) -> None:
        for run in self._cells.read(self._given.watts, self._given.naming):
            if row := self.gpus.get(_place(run.labels)):
                run.add_to(self._watts[_place(run.labels)])
                add(row, "energy_kwh", self._hours(run) / 1000)

    def read_times(self, column: str, query: str) -> None:
        for run in self._cells.read(query, self._given.naming):
            group, place, hours = self._group(run.labels), _place(run.labels), self._hours(run)
            self.groups[group].times[column].take(run)
            kind, name = (run.labels.get(label) or UNKNOWN for label in ("owner_kind", "owner"))
            new = OwnerRow(cluster=group[0], gpu_model=group[1], owner_kind=kind, owner=name)
            owner = self.owners.setdefault((group, kind, name), new)
            add(owner, column, hours)
            if place in self.gpus:
                add(self.gpus[place], column, hours)
            if column == "allocated_gpu_hours":
                self.placed = self.placed and any(place[1:])
                if place in self._watts:
                    watts = list(map(mul, run.values, self._watts[place][run.cells]))
                    add(owner, "energy_kwh", self._cells.hours(watts, run.first) / 1000)

    def read_where_allocation_is_known(self) -> None:
        known = self._given.allocation_known
        if known == self._given.observed:
            for columns in self.groups.values():
                columns.times["allocated_gpu_hours"].know(columns.observed.known)
            return
        for run in self._cells.read(known and f"0 * group by (cluster) ({known})", ()):
            for (cluster, _), columns in self.groups.items():
                if cluster == run.labels.get("cluster", ""):
                    columns.times["allocated_gpu_hours"].take(run)

    def _group(self, labels: Labels) -> Group:
        cluster, model = group_of(labels)
        return cluster, model or self._models.get(_place(labels), "")

    def _hours(self, run: Run) -> float:
        return self._cells.hours(run.values, run.first)


def _place(labels: Labels) -> tuple[str, ...]:
    """A card, or for a scheduler's series a node."""
    if uuid := labels.get("uuid"):
        return labels.get("cluster", ""), uuid
    return labels.get("cluster", ""), labels.get("node", ""), labels.get("gpu", "")
