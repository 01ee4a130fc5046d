"""Days of usage whose truth is known, with no Prometheus."""

import datetime
import math
from collections import defaultdict
from typing import NamedTuple

from gputally.config.report import ReportConfig
from gputally.query.period import Period
from gputally.reports.build import build_report
from gputally.usage.tables import DayUsage, GpuRow, OwnerRow, Slice, TotalRow, WorkloadRow


class Card(NamedTuple):
    """`owner` and `use` are constants, or functions of Unix time. No owner is free; no use is unmeasured."""

    owner: object = None
    use: object = 0.0
    model: str = "NVIDIA H100 80GB HBM3"
    watts: float = 300.0
    kind: str = "kubernetes"
    workload: str = "job"


def days_of(period, cards, *, step=900, down=lambda moment: False, site="", source="dcgm", models=()):
    """Each slice takes the cards' state at its start."""
    for day, part in period.days():
        usage = DayUsage(
            day=day, timezone=period.timezone, start=part.start, end=part.end, source=source, site=site
        )
        sums = defaultdict(lambda: defaultdict(float))
        for index in range(math.ceil(part.seconds / step)):
            start = part.start + index * step
            piece = Slice(start=start, seconds=min(step, part.end - start), covered_seconds=0)
            usage.timeline.append(piece)
            if not down(start):
                _observe(piece, cards, sums)
        for (table, model, *key), hours in sums.items():
            row = {f"{name}_gpu_hours": hours[name] for name in ("allocated", "used", "unmeasured")}
            row |= {"gpu_model": model, "energy_kwh": hours["energy"]}
            observed = {"observed_gpu_hours": hours["observed"]}
            if table == "totals":
                seen = sum(card.model == model for card in cards)
                usage.totals.append(TotalRow(gpus_seen=seen, **observed, **row))
            elif table == "owners":
                usage.owners.append(OwnerRow(owner_kind=key[0], owner=key[1], **row))
            elif table == "workloads":
                names = dict(zip(("owner_kind", "owner", "workload", "host"), key, strict=True))
                usage.workloads.append(WorkloadRow(**names, **row))
            else:
                place = {"host": f"node{key[0] // 8 + 1}", "gpu": str(key[0] % 8)}
                uuid = f"GPU-{key[0]:08x}-7a3e-4c1d-9b52-0e6f8d24a1c7"
                usage.gpus.append(GpuRow(uuid=uuid, **place, **observed, **row))
        usage.models = list(models) if sums else []
        yield usage


def _observe(piece, cards, sums):
    piece.covered_seconds = piece.seconds
    together = defaultdict(float)
    for index, card in enumerate(cards):
        owner, use = (value(piece.start) if callable(value) else value for value in card[:2])
        shares = {"observed": 1, "energy": card.watts / 1000}
        keys = [("totals", card.model), ("gpus", card.model, index)]
        if owner:
            shares |= {"allocated": 1, "used": use or 0, "unmeasured": use is None}
            keys.append(("owners", card.model, card.kind, owner))
            keys.append(("workloads", card.model, card.kind, owner, card.workload, f"node{index // 8 + 1}"))
        for name, share in shares.items():
            together[name] += share * piece.seconds
            for key in keys:
                sums[key][name] += share * piece.seconds / 3600
    for name in ("observed", "allocated", "used", "unmeasured"):
        setattr(piece, f"{name}_gpu_seconds", together[name])


def days(first, last=None, timezone="UTC"):
    return Period.of_days(*map(datetime.date.fromisoformat, (first, last or first)), timezone)


def report_of(cards, period=None, *, step=900, config=None, **options):
    """`config` holds the keys of the section `report`, and `options` go to `days_of`."""
    period = period or days("2025-11-03")
    usage = days_of(period, cards, step=min(step, 900), **options)
    return build_report(usage, period, step, ReportConfig(**(config or {})))
