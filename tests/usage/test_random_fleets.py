"""Properties of the accounting, on seeded random fleets and with no server."""

import os

import numpy as np
import pytest

from gputally.archive.detail_rows import encode_details
from gputally.archive.usage_rows import encode_usage
from gputally.config import ReportConfig
from gputally.query.period import Period
from gputally.reports.build import build_report
from gputally.usage.grid import grouped
from tests.rigs.feed import usage_of
from tests.rigs.fleets import END, MIDNIGHT, START, Fleet
from tests.rigs.history import HOUR
from tests.rigs.truths import by_owner, hours, summed

FLEETS = int(os.environ.get("RANDOM_FLEETS", "200"))


def figures(usage):
    """Observed hours, and each owner's allocated and used hours."""
    used = by_owner(usage, "used_gpu_hours")
    owners = {owner: np.array((allocated, used[owner] or 0)) for owner, allocated in by_owner(usage).items()}
    return hours(usage)[0] or 0, owners


def assert_close(fleet, found, expected, seconds):
    """Each start and end may be misplaced by `seconds`."""
    assert found[0] == pytest.approx(expected[0], abs=fleet.changes() * seconds / HOUR)
    for owner in found[1] | expected[1]:
        slack = (fleet.changes(owner) or fleet.changes() / 4) * seconds / HOUR
        assert found[1].get(owner, np.zeros(2)) == pytest.approx(
            expected[1].get(owner, np.zeros(2)), abs=slack
        ), owner


@pytest.mark.parametrize("seed", range(FLEETS))
def test_a_random_fleet_has_its_true_hours_from_any_mix_of_exporters(seed):
    fleet = Fleet(seed, on_minutes=seed % 2)
    # On whole minutes only our counters, whose first and last seconds no scrape sees, leave any doubt.
    exact = seed % 2 and all(watch.exporter != "gputally" for watch in fleet.watches)
    seconds = 0.01 if exact else fleet.interval / 2 if seed % 2 else max(fleet.interval, 30)
    observed, missing, owners = fleet.truth(START, END)
    series = fleet.series()

    whole = usage_of(series, START, END)

    assert_close(fleet, figures(whole), (observed, owners), seconds)
    assert sum(whole.missing_gpu_hours.values()) == pytest.approx(
        missing, abs=fleet.changes() * seconds / HOUR / 4
    )
    assert whole.warnings == []
    if not any(watch.outages for watch in fleet.watches):  # an outage starts the wait again
        # Our gauge of the last work is read each five minutes.
        slack = fleet.changes() * (seconds if exact else 60) / HOUR
        assert (summed(whole.totals, "dormant_gpu_hours") or 0) == pytest.approx(
            fleet.dormant(START, END), abs=slack
        )
    assert_tables_agree(whole)
    assert_no_hour_is_in_two_savings(whole)
    assert encode_usage(whole)
    assert encode_details(whole, "workloads").count(b"\n") == len(whole.workloads)
    runs = {(run.owner, run.name) for host in fleet.hosts for run in host.runs}
    named = {(row.owner, row.workload.removeprefix("job ")) for row in whole.workloads if row.workload}
    assert named <= runs
    assert {owner for owner, _ in named} >= {
        owner for owner, (held, _) in owners.items() if held > 0.5 and owner != "unknown"
    }

    if seed % 4 < 2:
        (first, ones), (second, others) = (
            figures(usage_of(series, *day)) for day in ((START, MIDNIGHT), (MIDNIGHT, END))
        )
        added = {owner: ones.get(owner, 0) + others.get(owner, 0) for owner in ones | others}
        assert_close(fleet, (first + second, added), figures(whole), seconds / 4)
    else:
        twice = usage_of(fleet.series(further := fleet.second_exporters()), START, END)
        by_counters = any(watch.exporter == "gputally" for watch in further)
        assert_close(fleet, figures(twice), figures(whole), max(seconds, by_counters * fleet.interval / 2))
        assert twice.warnings == []


def assert_tables_agree(usage):
    observed, allocated, used, unmeasured = (amount or 0 for amount in hours(usage))
    assert used + unmeasured <= allocated + 0.02
    assert allocated <= observed + 0.02
    for table in (usage.owners, usage.workloads):
        assert (summed(table, "allocated_gpu_hours") or 0) == pytest.approx(allocated, abs=2 / HOUR)
    workloads = grouped(usage.workloads, lambda row: (row.cluster, row.gpu_model, row.owner_kind, row.owner))
    for row in usage.owners:
        own = workloads.pop((row.cluster, row.gpu_model, row.owner_kind, row.owner))
        for column in (f"{part}_gpu_hours" for part in ("allocated", "used", "unmeasured", "dormant")):
            assert summed(own, column) == pytest.approx(getattr(row, column))
    assert not workloads
    assert (summed(usage.timeline, "observed_gpu_seconds") or 0) / HOUR == pytest.approx(observed, abs=1e-5)
    for row in (*usage.totals, *usage.owners, *usage.workloads):
        idle = (row.allocated_gpu_hours or 0) - (row.used_gpu_hours or 0) - (row.unmeasured_gpu_hours or 0)
        assert 0 <= (row.unused_gpu_hours or 0) <= (row.dormant_gpu_hours or 0) <= max(idle, 0) + 0.001
    assert sum(usage.sources.values()) == pytest.approx(observed)
    assert all(row.observed_gpu_hours <= (END - START) / HOUR + 1e-6 for row in usage.gpus)


def assert_no_hour_is_in_two_savings(usage):
    if usage.has_data:
        report = build_report([usage], Period(START, END), 3600, ReportConfig(prices={"default": 2}))
        findings = (*report.rows["savings"], report.small_savings)
        dormant = summed(usage.totals, "dormant_gpu_hours") or 0
        assert sum(row["gpu_hours"] for row in findings) == pytest.approx(dormant, abs=1e-4)
        assert sum(row["saving"] or 0 for row in findings) == pytest.approx(2 * dormant, abs=1e-4)
