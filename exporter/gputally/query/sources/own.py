"""gputally's own counters. The rules take their `rate`, and the report their exact growth."""

import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import pairwise

import msgspec

from gputally.query.counters.curves import MAX_GAP_SECONDS
from gputally.query.counters.exporters import Counter, Fleet, gpu_key, growth_by_slice
from gputally.query.promql import Scope
from gputally.query.source import Expressions, Request, Source
from gputally.query.tables import (
    HOUR,
    JOULES_PER_KWH,
    MAX_WATTS,
    TIMES,
    UNKNOWN,
    Group,
    add,
    balance_owners,
    group_of,
    host_of,
    total,
)
from gputally.series import gpus, llm
from gputally.usage.tables import DayUsage, GpuRow, ModelRow, OwnerRow, TotalRow

_ANCHORS = (gpus.GPU_OBSERVED.name, llm.GENERATED_TOKENS.name)
# Each column, its unit in the counters' own, the most that it grows in a second, and its counters.
_COLUMNS = (
    ("allocated_gpu_hours", HOUR, 1.0, gpus.GPU_ALLOCATED, gpus.OWNER_ALLOCATED, llm.GPU_ALLOCATED),
    ("used_gpu_hours", HOUR, 1.0, gpus.GPU_USED, gpus.OWNER_USED, llm.GPU_USED),
    ("unmeasured_gpu_hours", HOUR, 1.0, gpus.GPU_UNMEASURED, gpus.OWNER_UNMEASURED, llm.GPU_UNMEASURED),
    ("energy_kwh", JOULES_PER_KWH, MAX_WATTS, gpus.GPU_ENERGY, gpus.OWNER_ENERGY, llm.ENERGY),
)
_TOKENS = {"prompt_tokens": llm.PROMPT_TOKENS, "generated_tokens": llm.GENERATED_TOKENS}


def once_each(scope: Scope, name: str, labels: str, *matchers: str) -> str:
    """The rate of a counter with no `uuid`, so that each exporter's adds up to once.

    Copies under one `instance` are merged. An exporter under two is known by its GPUs, and each gets half.
    """
    rate = f"max by (cluster, instance, {labels}) ({scope.rate(name, *matchers)})"
    seen = f"group by (cluster, instance, uuid) ({scope.rate(gpus.GPU_OBSERVED.name)})"
    instances = f"count by (cluster, uuid) ({seen})"
    copies = f"max by (cluster, instance) ({seen} * on (cluster, uuid) group_left () {instances})"
    return f"({rate} / on (cluster, instance) group_left () {copies}) or {rate}"


def _expressions(scope: Scope) -> Expressions:
    def of_gpus(name: str) -> str:
        return f"max by (cluster, gpu_model, uuid) ({scope.rate(name)})"

    def of_owners(name: str) -> str:
        return once_each(scope, name, "gpu_model, owner_kind, owner")

    return Expressions(
        observed=of_gpus(gpus.GPU_OBSERVED.name),
        allocated=of_gpus(gpus.GPU_ALLOCATED.name),
        used=of_gpus(gpus.GPU_USED.name),
        unmeasured=of_gpus(gpus.GPU_UNMEASURED.name),
        scraped=f"group by (cluster, uuid) ({scope.over('count', gpus.GPU_OBSERVED.name)})",
        of_owners=(
            of_owners(gpus.OWNER_ALLOCATED.name),
            of_owners(gpus.OWNER_USED.name),
            of_owners(gpus.OWNER_UNMEASURED.name),
        ),
    )


def _fill(request: Request, usage: DayUsage) -> None:
    fleet = Fleet(request, gpus.GPU_OBSERVED.name, _ANCHORS)
    _fill_gpus(fleet, usage)
    if usage.gpus:
        _fill_totals(request, usage)
        _fill_owners(fleet, usage)
    served = [
        Scope(request.selector).series(metric.name) for metric in (llm.GPU_ALLOCATED, *_TOKENS.values())
    ]
    if request.client.label_sets(served, usage.start - MAX_GAP_SECONDS, usage.end):
        _fill_models(fleet, usage)


def _in_day(counter: Counter, usage: DayUsage) -> bool:
    return counter.growth > 0 or any(usage.start < time < usage.end for time in counter.curve.times)


def _fill_gpus(fleet: Fleet, usage: DayUsage) -> None:
    seen = [counter for counter in fleet.observed if _in_day(counter, usage)]
    if not any(counter.growth > 0 for counter in seen):
        return
    rows = {
        gpu_key(labels): GpuRow(
            cluster=labels.get("cluster", ""),
            gpu_model=labels.get("gpu_model", ""),
            host=host_of(labels),
            gpu=labels.get("gpu", ""),
            uuid=labels.get("uuid", ""),
            observed_gpu_hours=counter.growth / HOUR,
        )
        for counter in seen
        for labels in [counter.labels]
    }
    _fill_coverage(usage, seen)
    _fill_timeline(usage, "observed_gpu_seconds", seen)
    for column, unit, rate, metric, *_ in _COLUMNS:
        counters = [counter for counter in fleet.read(metric.name, rate) if gpu_key(counter.labels) in rows]
        for counter in counters:
            add(rows[gpu_key(counter.labels)], column, counter.growth / unit)
        # Our exporter starts all four times at 0, but a relabelling rule may drop the ones that stay there.
        if column in TIMES and (counters or column == "unmeasured_gpu_hours"):
            _fill_timeline(usage, column.replace("hours", "seconds"), counters)
    usage.gpus = list(rows.values())
    for row in usage.gpus:
        if row.allocated_gpu_hours is not None:
            add(row, "unmeasured_gpu_hours", 0.0)
            if row.used_gpu_hours is None:
                row.unmeasured_gpu_hours = row.allocated_gpu_hours
    for piece in usage.timeline:
        if piece.used_gpu_seconds is None:
            piece.unmeasured_gpu_seconds = piece.allocated_gpu_seconds


def _fill_coverage(usage: DayUsage, seen: list[Counter]) -> None:
    for exporter in {counter.exporter for counter in seen}:
        assert exporter.clock
        for piece, (low, high) in zip(
            usage.timeline, pairwise(map(exporter.clock.at, exporter.edges)), strict=True
        ):
            if high - low > 1e-3:
                piece.covered_seconds = min(piece.seconds, max(piece.covered_seconds, high - low))


def _fill_timeline(usage: DayUsage, column: str, counters: list[Counter]) -> None:
    for piece, seconds in zip(usage.timeline, growth_by_slice(counters, len(usage.timeline)), strict=True):
        if piece.covered_seconds:
            setattr(piece, column, max(0.0, seconds))


def _fill_totals(request: Request, usage: DayUsage) -> None:
    totals: dict[Group, TotalRow] = {}
    for gpu in usage.gpus:
        row = totals.setdefault(
            (gpu.cluster, gpu.gpu_model), TotalRow(cluster=gpu.cluster, gpu_model=gpu.gpu_model)
        )
        row.gpus_seen += 1
        for column in ("observed_gpu_hours", *TIMES, "energy_kwh"):
            if (amount := getattr(gpu, column)) is not None:
                add(row, column, amount)
    usage.totals = list(totals.values())
    last = Scope(request.selector, math.ceil(request.period.seconds)).over("last", gpus.GPU_PRICE.name)
    for price in request.client.instant(
        f"max by (cluster, gpu_model, currency) ({last})", request.period.end
    ):
        if (priced := totals.get(group_of(price.labels))) and 0 <= price.values[0] < math.inf:
            priced.price_per_hour, priced.currency = price.values[0], price.labels.get("currency", "")


def _fill_owners(fleet: Fleet, usage: DayUsage) -> None:
    rows: dict[Hashable, OwnerRow] = {}
    for column, unit, rate, _, metric, _ in _COLUMNS:
        for counter in fleet.read(metric.name, rate):
            cluster, gpu_model = group_of(counter.labels)
            kind, owner = (counter.labels.get(name, UNKNOWN) for name in ("owner_kind", "owner"))
            new = OwnerRow(cluster=cluster, gpu_model=gpu_model, owner_kind=kind, owner=owner)
            add(rows.setdefault((cluster, gpu_model, kind, owner), new), column, counter.growth / unit)
    measured = {(row.cluster, row.gpu_model) for row in usage.totals if row.used_gpu_hours is not None}
    for row in rows.values():
        if (row.cluster, row.gpu_model) in measured:
            for column in TIMES:
                add(row, column, 0.0)
    usage.owners = list(rows.values())
    balance_owners(usage)


def _fill_models(fleet: Fleet, usage: DayUsage) -> None:
    """Each backend's tokens go to the GPU models that it held, by allocated time."""
    served: dict[Hashable, dict[str, ModelRow]] = defaultdict(dict)
    for column, unit, rate, *_, metric in _COLUMNS:
        for counter in fleet.read(metric.name, rate):
            new = _model_row(counter)
            if _in_day(counter, usage):
                add(served[_backend(counter)].setdefault(new.gpu_model, new), column, counter.growth / unit)
    for column, metric in _TOKENS.items():
        for counter in fleet.read(metric.name):
            if _in_day(counter, usage):
                parts = served[_backend(counter)]
                held = total(parts.values(), "allocated_gpu_hours")
                for part in parts.values() if held else [parts.setdefault("", _model_row(counter))]:
                    share = (part.allocated_gpu_hours or 0.0) / held if held else 1.0
                    add(part, column, counter.growth * share)
    rows: dict[Hashable, ModelRow] = {}
    amounts = (*TIMES, "energy_kwh", *_TOKENS)
    for part in (part for parts in served.values() for part in parts.values()):
        if any(getattr(part, column) for column in amounts):
            key = (part.cluster, part.gpu_model, part.pool, part.engine, part.model)
            row = rows.setdefault(key, msgspec.structs.replace(part, **dict.fromkeys(amounts)))
            for column in amounts:
                if (amount := getattr(part, column)) is not None:
                    add(row, column, amount)
    usage.models = list(rows.values())


def _backend(counter: Counter) -> Hashable:
    return counter.exporter, *map(counter.labels.get, llm.MODEL)


def _model_row(counter: Counter) -> ModelRow:
    cluster, gpu_model = group_of(counter.labels)
    pool, engine, model = (counter.labels.get(name, "") for name in ("pool", "engine", "model"))
    return ModelRow(cluster=cluster, gpu_model=gpu_model, pool=pool, engine=engine, model=model)


SOURCE = Source(
    name="gputally",
    about="From gputally's own counters.",
    series=_ANCHORS[:1],
    markers=lambda scope: [scope.series(name) for name in _ANCHORS],
    expressions=_expressions,
    rule_window=Scope().window,
    fill=_fill,
)
