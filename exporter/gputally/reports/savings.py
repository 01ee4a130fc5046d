"""What could be saved, workload by workload. docs/reference/reports.md has the three kinds of finding."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gputally.query.period import Period
from gputally.reports.advice import Advice
from gputally.reports.fleet import Catalogue
from gputally.reports.table import Row
from gputally.reports.tally import tidy
from gputally.reports.workloads import Workload, WorkloadKey

MAX_FINDINGS = 1000
LEAST_HOURS_A_WEEK = 1.0  # a finding with fewer GPU-hours is too small to act on
OVERSIZED_USE = 0.25
MEMORY_MARGIN = 1.25
_ROUNDING = 1e-6  # GPU-hours


class _Subject(NamedTuple):
    kind: str
    owner_kind: str
    owner: str
    team: str | None
    workload: str


@dataclass(slots=True)
class _Finding:
    gpu_hours: float
    saving: float | None  # None where none of its hours has a price
    advice: str = ""

    def absorb(self, other: "_Finding") -> None:
        """A workload on several GPU models has one finding, with the advice of its largest part."""
        self.advice = other.advice if other.gpu_hours > self.gpu_hours else self.advice
        self.gpu_hours += other.gpu_hours
        if other.saving is not None:
            self.saving = (self.saving or 0.0) + other.saving


class Savings:
    def __init__(self, period: Period, catalogue: Catalogue, dormant_after: float) -> None:
        self._catalogue, self._advice = catalogue, Advice(period, dormant_after)
        self.days_with_data: set[datetime.date] = set()
        self._findings: dict[_Subject, _Finding] = {}
        self._left_out, self._left_out_count = _Finding(0.0, None), 0

    def add(self, key: WorkloadKey, workload: Workload) -> None:
        for kind, finding in self._findings_of(key, workload):
            subject = _Subject(kind, *key[:4])
            if subject in self._findings:
                self._findings[subject].absorb(finding)
            else:
                self._findings[subject] = finding
        if len(self._findings) > 20 * MAX_FINDINGS:
            self._leave_out_the_small()

    def finish(self) -> tuple[list[Row], Row]:
        """The findings, the largest first, and the sum of those that are left out."""
        self._leave_out_the_small()
        rows: list[Row] = [
            subject._asdict() | _figures(finding) | {"advice": finding.advice}
            for subject, finding in self._findings.items()
        ]
        return rows, {"findings": self._left_out_count} | _figures(self._left_out)

    def _leave_out_the_small(self) -> None:
        findings = self._findings
        least = LEAST_HOURS_A_WEEK * max(len(self.days_with_data) / 7, 1) - _ROUNDING
        large = [subject for subject, finding in findings.items() if finding.gpu_hours >= least]
        priced = all(findings[subject].saving is not None for subject in large)

        def largest_first(subject: _Subject) -> tuple[float, float, str]:
            finding = findings[subject]
            return -round(finding.saving or 0.0, 4) * priced, -round(finding.gpu_hours, 4), str(subject)

        self._findings = {
            each: findings.pop(each) for each in sorted(large, key=largest_first)[:MAX_FINDINGS]
        }
        for finding in findings.values():
            self._left_out.absorb(finding)
        self._left_out_count += len(findings)

    def _findings_of(self, key: WorkloadKey, workload: Workload) -> Iterator[tuple[str, _Finding]]:
        tally = workload.tally
        unused = tally.sum("unused_gpu_hours")
        if (hours := tally.sum("dormant_gpu_hours") - unused) > _ROUNDING:
            cost = tally.known("dormant_cost")
            saving = None if cost is None else cost - tally.sum("unused_cost")
            yield "dormant", _Finding(hours, saving, self._advice.dormant(key, workload, hours))
        if unused > _ROUNDING:
            advice = self._advice.unused_gpus(key, workload, unused)
            yield "unused_gpus", _Finding(unused, tally.known("unused_cost"), advice)
        if finding := self._oversized(key, workload):
            yield "oversized", finding

    def _oversized(self, key: WorkloadKey, workload: Workload) -> _Finding | None:
        """The saving on a cheaper card, for a workload that held one whole card and worked a little on it."""
        hours, memory = workload.awake_hours, workload.peak_memory_bytes
        holds_one = workload.gpus is not None and abs(workload.gpus - 1) < 0.01
        if not holds_one or not memory or not _ROUNDING < workload.awake_used_hours < OVERSIZED_USE * hours:
            return None
        offer = self._catalogue.cheapest(MEMORY_MARGIN * memory, other_than=key.gpu_model)
        if not offer or (saving := workload.awake_cost - hours * offer.price) < _ROUNDING:
            return None
        return _Finding(hours, saving, self._advice.oversized(key, workload, offer))


def _figures(finding: _Finding) -> dict[str, float | None]:
    return {"gpu_hours": tidy(finding.gpu_hours), "saving": tidy(finding.saving)}
