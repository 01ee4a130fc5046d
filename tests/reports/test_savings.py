"""Findings from workloads' rows, and what a long period makes of them."""

import itertools
import random

import pytest

from gputally.config.report import ReportConfig
from gputally.reports import savings, workloads
from gputally.reports.actions import actions_of
from gputally.reports.build import build_report
from gputally.reports.regroup import owners_of, with_sums
from gputally.usage.grid import grouped
from gputally.usage.tables import DayUsage, TotalRow, WorkloadRow
from tests.rigs.usage import Card, days, days_of, report_of

GIB = 1 << 30
DAY = days("2025-11-03")
MEMORY = {"H100": 80 * GIB, "A100": 40 * GIB, "L4": 24 * GIB}
PRICES = {"H100": 4.0, "A100": 2.0, "L4": 0.5}


def workload(name="pod", allocated=24.0, used=0.0, dormant=0.0, unused=0.0, unmeasured=0.0, gib=6, **more):
    hours = {
        "allocated": allocated,
        "used": used,
        "dormant": dormant,
        "unused": unused,
        "unmeasured": unmeasured,
    }
    fields = {
        "owner_kind": "kubernetes",
        "owner": "lab",
        "host": "n1",
        "gpu_model": "H100",
        "gpus": 1.0,
    } | more
    columns = {f"{part}_gpu_hours": amount for part, amount in hours.items()}
    return WorkloadRow(workload=name, peak_memory_bytes=gib and gib * GIB, **fields, **columns)


def report_with(rows, period=DAY, prices=PRICES, warnings=lambda day: [], currency="USD"):
    """`rows` are each day's, or a function of the day's start."""

    def usage(day, part):
        own = rows(part.start) if callable(rows) else rows
        by_model = grouped(own, lambda row: row.gpu_model)
        totals = [
            with_sums(
                TotalRow(gpu_model=model, memory_bytes=size, observed_gpu_hours=2400.0),
                by_model.get(model, []),
            )
            for model, size in MEMORY.items()
        ]
        for row in totals:
            row.allocated_gpu_hours = row.allocated_gpu_hours or 0.0
        tables = {"totals": totals, "owners": owners_of(own), "workloads": own, "warnings": warnings(day)}
        return DayUsage(day=day, timezone="UTC", start=part.start, end=part.end, source="dcgm", **tables)

    config = ReportConfig(prices=prices, currency=currency)
    return build_report((usage(*day) for day in period.days()), period, 86400, config)


def findings(report):
    return [(row["kind"], row["workload"], row["gpu_hours"], row["saving"]) for row in report.rows["savings"]]


@pytest.mark.parametrize(
    ("facts", "saving"),
    [
        ({"used": 5.9}, 24 * 3.5),
        ({"used": 6.0}, None),
        ({"used": 1.0, "gib": 19.2}, 24 * 3.5),
        ({"used": 1.0, "gib": 19.3}, 24 * 2.0),
        ({"used": 1.0, "gib": 33}, None),
        ({"used": 1.0, "gib": None}, None),
        ({"used": 1.0, "gpus": 2.0}, None),
        ({"used": 1.0, "gpus": 0.5}, None),
        ({"used": 1.0, "gpu_model": "L4"}, None),
        ({"used": 1.0, "unmeasured": 14.0}, 10 * 3.5),
        ({"used": 3.0, "unmeasured": 14.0}, None),
        ({"used": 1.0, "dormant": None}, None),
        ({"used": 0.0}, None),
    ],
)
def test_oversized_is_one_gpu_under_a_quarter_used_whose_memory_a_cheaper_model_holds(facts, saving):
    assert [row["saving"] for row in report_with([workload(**facts)]).rows["savings"]] == [saving] * bool(
        saving
    )


def test_without_prices_findings_rank_by_hours_and_none_is_oversized():
    rows = [workload("dear", used=1.0, dormant=10.0), workload("cheap", dormant=20.0, gpu_model="L4")]

    assert [row[:2] for row in findings(report_with(rows))] == [
        ("oversized", "dear"),
        ("dormant", "dear"),
        ("dormant", "cheap"),
    ]
    unpriced = report_with(rows, prices={})
    assert findings(unpriced) == [("dormant", "cheap", 20, None), ("dormant", "dear", 10, None)]
    assert actions_of(unpriced, 5).title == "What to do: 30 GPU-hours could have been saved"


@pytest.mark.parametrize("worth", ["41 JPY", "41.20 USD", "41.200 KWD"])
def test_a_saving_has_its_currencys_digits_and_hours_with_no_price_keep_theirs(worth):
    rows = [workload("dear", dormant=10.3), workload("unpriced", dormant=5.25, gpu_model="L4")]
    actions = actions_of(report_with(rows, prices={"H100": 4.0}, currency=worth[-3:]), 5)

    assert [action.worth for action in actions.listed] == [worth, "5.25 GPU-hours"]
    assert actions.title == f"What to do: {worth} and 5.25 GPU-hours could have been saved"


def test_small_findings_are_summed_in_a_line_with_the_hours_that_cannot_be_judged():
    small = [workload(name, used=20.0, dormant=0.5) for name in "ab"]
    report = report_with([*small, workload("old", used=20.0, dormant=None), workload(dormant=24.0)])

    assert findings(report) == [("dormant", "pod", 24, 96)]
    assert actions_of(report, 5).note == (
        "2 smaller findings are left out, worth 4.00 USD. For 4 idle GPU-hours the data cannot show what was "
        "dormant."
    )


@pytest.mark.parametrize(
    ("hours", "advice"),
    [
        ((0, 24, -30), "pod has held an H100 and done nothing since 1 November: stop it."),
        ((0, 24, None), "pod has held an H100 and done nothing since at least 3 November at 00:00: stop it."),
        (
            (0, 20, 8),
            "did nothing from 3 November at 08:00 until 3 November at 20:00: set an idle time-out of 30m.",
        ),
        ((0, 24, 23), "did nothing for 11.5 GPU-hours between its spells of work"),
    ],
)
def test_the_advice_says_only_what_the_times_show(hours, advice):
    times = [None if hour is None else DAY.start + 3600 * hour for hour in hours]
    life = dict(zip(("first_seen", "last_seen", "last_active"), times, strict=True))

    [row] = report_with([workload(dormant=11.5, **life)]).rows["savings"]

    assert advice in row["advice"]


def random_workload(draw, name):
    allocated = draw.choice((0.5, 6.0, 24.0))
    unmeasured = allocated * draw.choice((0, 0, 0.3))
    used = (allocated - unmeasured) * draw.choice((0, 0.05, 0.9))
    dormant = (allocated - unmeasured - used) * draw.choice((0, 0.5, 1))
    place = {"gpu_model": draw.choice(list(MEMORY)), "owner": draw.choice(("a", "b", name))}
    return workload(name, allocated, used, dormant, dormant * draw.choice((0, 0.4)), unmeasured, **place)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("limit", [44, 10_000])
def test_no_hour_is_in_two_savings_and_folding_keeps_every_total(monkeypatch, seed, limit):
    monkeypatch.setattr(workloads, "MAX_WORKLOADS", limit)
    monkeypatch.setattr(savings, "MAX_FINDINGS", limit // 4)
    draw, period = random.Random(seed), days("2025-11-03", "2025-11-12")
    by_day = {
        part.start: [random_workload(draw, f"job {number}") for number in draw.sample(range(200), 20)]
        for _, part in period.days()
    }

    report = report_with(by_day.get, period)

    rows, totals = report.rows["workloads"], report.totals
    assert len(rows) <= limit + len(MEMORY)
    for key in ("allocated_gpu_hours", "used_gpu_hours", "dormant_gpu_hours", "cost", "dormant_cost"):
        assert sum(row[key] or 0 for row in rows) == pytest.approx(totals[key])
    measured = grouped((row for day in by_day.values() for row in day), lambda row: (row.owner, row.workload))
    for key, found in grouped(report.rows["savings"], lambda row: (row["owner"], row["workload"])).items():
        dormant = sum(row.dormant_gpu_hours for row in measured[key])
        awake = sum(row.allocated_gpu_hours - row.unmeasured_gpu_hours for row in measured[key]) - dormant
        assert sum(row["gpu_hours"] for row in found if row["kind"] != "oversized") <= dormant + 1e-9
        assert sum(row["gpu_hours"] for row in found if row["kind"] == "oversized") <= awake + 1e-9
    unpriced = report_with(by_day.get, period, prices={})
    hours = sum(row["gpu_hours"] for row in (*unpriced.rows["savings"], unpriced.small_savings))
    assert hours == pytest.approx(totals["dormant_gpu_hours"])


@pytest.mark.parametrize(("days_with_data", "listed"), [(7, 1), (365, 0)])
def test_what_is_too_small_depends_on_the_days_that_have_data(days_with_data, listed):
    year = days("2025-01-01", "2025-12-31")
    usage = list(itertools.islice(days_of(year, [Card("ann", 0.0)], step=86400), days_with_data))
    for row in (*usage[0].totals, *usage[0].owners, *usage[0].workloads):
        row.dormant_gpu_hours = 20.0

    assert len(build_report(usage, year, 86400, ReportConfig()).rows["savings"]) == listed


def test_waste_that_is_all_in_small_jobs_is_not_called_nothing():
    actions = actions_of(report_with([workload(f"job {n}", 0.9, dormant=0.5) for n in range(100)]), 5)

    assert actions.title == "No workload has much to save"
    assert actions.note == (
        "100 smaller findings are left out, worth 200 USD. Most of the waste is in small jobs: the owners' "
        "dormant hours show whose."
    )


def test_a_long_workload_keeps_its_row_among_many_that_are_larger_than_its_first_day(monkeypatch):
    monkeypatch.setattr(workloads, "MAX_WORKLOADS", 11)
    period = days("2025-11-01", "2025-11-30")

    def rows(start):
        late = [workload("late", 4.0, used=4.0)] * (start >= period.start + 10 * 86400)
        return [*late, *(workload(f"{start} {job}", used=24.0) for job in range(10))]

    found = {
        row["workload"]: row["allocated_gpu_hours"] for row in report_with(rows, period).rows["workloads"]
    }

    assert (found["late"], found["(other workloads)"], len(found)) == (80, (300 - 9) * 24, 11)


def test_a_year_gives_each_fact_one_warning():
    def warnings(day):
        return [
            f"On {day} pods requested 1,000.5 GPU-hours on nodes such as n{day.day}, too many.",
            f"On {day} {day.day % 2 + 1:.2f} slot-hours are left out.",
            "Steady.",
        ]

    assert report_with([workload()], days("2025-01-01", "2025-12-31"), warnings=warnings).warnings == [
        "On 2025-01-01 to 2025-12-31 pods requested 365,182.50 GPU-hours on nodes such as n1, too many.",
        "On 2025-01-01 to 2025-12-31 551.00 slot-hours are left out.",  # 186 odd days and 179 even
        "Steady.",
    ]


def test_months_are_the_sums_of_their_days_in_a_period_that_has_several():
    cards = [Card("ann", 0.5), Card()]
    report = report_of(cards, days("2025-10-30", "2025-11-03", "Europe/Berlin"), step=3600)

    keys = ("month", "hours", "gpus_seen", "coverage", "used_gpu_hours")
    assert [tuple(row[key] for key in keys) for row in report.rows["months"]] == [
        ("2025-10", 48, 2, 1, 24),
        ("2025-11", 72, 2, 1, 36),
    ]
    assert report_of(cards).rows["months"] == []


def test_the_heat_map_follows_the_local_clock_and_needs_steps_of_an_hour_or_less():
    def at_nine_utc(moment):
        return "ann" if moment % 86400 // 3600 == 9 else None

    period = days("2025-11-03", "2025-11-04", "Asia/Tokyo")
    weekdays = report_of([Card(at_nine_utc)], period).heat_map.weekdays

    assert weekdays["Mon"] == weekdays["Tue"] == [hour == 18 for hour in range(24)]
    assert weekdays["Wed"] == [None] * 24
    assert report_of([Card("ann")]).heat_map is None
