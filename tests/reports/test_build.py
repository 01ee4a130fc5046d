"""The report's arithmetic, on days whose truth is worked out by hand."""

import datetime
import re

import pytest
from pytest import approx  # noqa: PT013

from gputally.common.errors import Failure, UsageFailure
from gputally.config.load import load_config
from gputally.config.report import ReportConfig
from gputally.reports import build, summary, sums
from gputally.reports.build import EmptyPeriod, build_report
from gputally.usage.tables import ModelRow
from tests.rigs.usage import Card, days, days_of, report_of

H100, L4 = "NVIDIA H100 80GB HBM3", "NVIDIA L4"
FLEET = [Card("ml-train", 0.75), Card("notebooks", 0.0), Card("mig", None), Card()]
DAY = days("2025-11-03")
WEEK = days("2025-11-03", "2025-11-09")


def built(usage, period=DAY, step=900, **config):
    return build_report(usage, period, step, ReportConfig(**config))


def by(report, table, key):
    return {row[key]: row for row in report.rows[table]}


def test_observed_time_splits_into_used_idle_unmeasured_and_free_with_a_cost_each():
    report = report_of(FLEET, config={"prices": {"H100": 2.5}})

    assert report.totals == {
        "observed_gpu_hours": 96,
        "allocated_gpu_hours": 72,
        "used_gpu_hours": 18,
        "idle_gpu_hours": 30,
        "unmeasured_gpu_hours": 24,
        "free_gpu_hours": 24,
        "used_ratio": 18 / 48,
        "energy_kwh": 28.8,
        "cost": 180,
        "used_cost": 45,
        "idle_cost": 75,
        "unmeasured_cost": 60,
        "free_cost": 60,
        "unpriced_gpu_hours": 0,
        "coverage": 1,
        "dormant_gpu_hours": None,
        "dormant_cost": None,
        "energy_cost": None,
    }
    assert report.warnings == []


@pytest.mark.parametrize("table", ["owners", "teams", "gpus", "gpu_models", "days"])
def test_each_table_adds_up_to_the_totals(table):
    config = {"prices": {"H100": 2.5, "L4": 0.5}, "teams": {"research": ("ml-*",)}}
    report = report_of([*FLEET, Card("ml-train", 0.2, L4)], WEEK, config=config)

    for key in ("allocated_gpu_hours", "used_gpu_hours", "idle_gpu_hours", "cost", "idle_cost"):
        assert sum(row[key] or 0 for row in report.rows[table]) == approx(report.totals[key])
    assert report.totals["cost"] == 168 * (3 * 2.5 + 0.5)


def test_with_no_prices_there_is_no_cost_and_no_warning():
    report = report_of(FLEET)

    assert [report.totals[key] for key in ("cost", "idle_cost", "free_cost")] == [None] * 3
    assert (report.currency, report.warnings) == (None, [])


def test_a_gpu_model_with_no_price_gives_a_warning_and_never_a_cost_of_zero():
    report = report_of([Card("a", 0.5), Card("b", 0.5, L4)], config={"prices": {"H100": 2, "L40S": 1}})

    assert {name: row["cost"] for name, row in by(report, "owners", "owner").items()} == {"a": 48, "b": None}
    assert (report.totals["cost"], report.totals["unpriced_gpu_hours"]) == (48, 24)
    [warning] = report.warnings
    assert "no price for NVIDIA L4" in warning
    assert "24.00" in warning


def test_priced_cards_that_stood_free_do_not_make_unpriced_work_cost_zero():
    report = report_of([Card(), Card("b", 0.5, L4)], config={"prices": {"H100": 2}})

    assert [report.totals[key] for key in ("cost", "idle_cost", "free_cost")] == [None, None, 48]


def test_a_price_of_zero_is_a_price():
    report = report_of(FLEET, config={"prices": {"default": 0.0}})

    assert (report.totals["cost"], report.warnings) == (0, [])


def published(period, prices, currency="EUR"):
    for day, price in zip(days_of(period, [Card("a", 0.5), Card("b", 1, L4)]), prices, strict=True):
        for row in day.totals:
            row.price_per_hour, row.currency = price, currency
        yield day


def test_each_day_takes_the_price_that_the_exporters_published_when_none_is_configured():
    period = days("2025-11-03", "2025-11-04")

    report = built(published(period, [2, 3]), period)

    assert (report.currency, report.totals["cost"]) == ("EUR", 48 * 2 + 48 * 3)
    assert by(report, "owners", "owner")["a"]["idle_cost"] == 12 * 2 + 12 * 3


def test_a_configured_price_beats_a_published_one():
    report = built(published(DAY, [2]), prices={"H100": 10}, currency="EUR")

    assert report.totals["cost"] == 24 * 10 + 24 * 2


def test_two_currencies_are_never_added():
    report = built(published(DAY, [2]), prices={"H100": 10}, currency="USD")

    assert (report.currency, report.totals["cost"]) == ("USD", 240)
    assert any("published in EUR" in warning for warning in report.warnings)


A100 = "NVIDIA A100-SXM4-80GB"


@pytest.mark.parametrize(
    ("model", "prices", "told"),
    [
        (A100, {"A100 80GB": 2, "default": 1}, None),
        (A100, {"A100": 2, "H200": 3, "default": 1}, None),  # the idle key sends nothing to the default
        (A100, {"default": 1}, None),
        ("", {"default": 1}, None),
        (A100, {"A100 80G": 2, "default": 1}, f"`A100 80G` in report.prices, while 24.00 .* on {A100} take"),
        ("", {"A100": 2, "default": 1}, "24.00 allocated GPU-hours are on GPUs of unknown model"),
    ],
)
def test_the_default_price_warns_only_where_another_may_have_been_meant(model, prices, told):
    warnings = report_of([Card("a", 0.5, model)], config={"prices": prices}).warnings

    assert [bool(re.search(told or "", warning)) for warning in warnings] == ([True] if told else [])


def test_a_model_that_was_left_to_the_default_price_gives_no_warning():
    report = report_of([Card("a", 1), Card("a", 1, L4)], config={"prices": {"H100": 2, "default": 1}})

    assert (report.totals["cost"], report.warnings) == (72, [])


def test_a_team_pattern_that_matches_nobody_warns_only_where_hours_have_no_team():
    def warnings(cards, *patterns):
        return report_of(cards, config={"teams": {"research": patterns}}).warnings

    assert warnings(FLEET, "ml-*") == []
    assert warnings([*FLEET, Card("unknown", 1)], "ml-*", "notebooks", "mig", "away") == []
    [warning] = warnings(FLEET, "ML-*", "notebooks", "mig")
    assert "`ML-*` in report.teams, while 24.00 allocated GPU-hours have no team" in warning
    assert "ml-train" in warning


def test_time_that_is_all_unmeasured_has_no_use_and_no_idle_cost():
    config = {"prices": {"H100": 2}, "teams": {"data": ("mig",)}}
    report, alone = report_of(FLEET, WEEK, config=config), report_of([Card("mig", None)], config=config)

    owners = by(report, "owners", "owner")
    for row in (owners["mig"], by(report, "teams", "team")["data"], report.rows["gpus"][2], alone.totals):
        assert [row[key] for key in ("used_gpu_hours", "idle_gpu_hours", "idle_cost")] == [None] * 3
        assert row["cost"] == 2 * row["unmeasured_gpu_hours"] == 2 * row["allocated_gpu_hours"]
    assert {row["used_gpus"] for row in alone.timeline} == {None}
    assert (owners["notebooks"]["used_gpu_hours"], report.rows["gpus"][3]["used_gpu_hours"]) == (0, 0)


def test_an_owner_is_in_the_first_team_that_matches_and_only_a_star_is_special():
    teams = {"research": ("ml-*", "note?ooks", "[m]ig"), "all": ("ml-train", "mig")}

    report = report_of(FLEET, config={"teams": teams})

    assert {row["owner"]: row["team"] for row in report.rows["owners"]} == {
        "ml-train": "research",
        "mig": "all",
        "notebooks": None,
    }
    assert by(report, "teams", "team")["(no team)"]["idle_gpu_hours"] == 24


def test_use_that_the_source_cannot_know_is_blank_and_never_idle():
    [day] = days_of(DAY, FLEET)
    for row in (*day.totals, *day.owners):
        row.used_gpu_hours = row.unmeasured_gpu_hours = row.energy_kwh = None

    report = built([day], prices={"default": 1})

    blank = ("used_gpu_hours", "idle_gpu_hours", "idle_cost", "used_ratio", "energy_kwh")
    assert [report.totals[key] for key in blank] == [None] * 5
    assert (report.totals["unmeasured_gpu_hours"], report.totals["cost"]) == (72, 72)
    assert summary.wasters(report).title == "Who held the most"


def test_parts_that_do_not_add_up_are_a_warning():
    [day] = days_of(DAY, FLEET)
    day.totals[0].observed_gpu_hours = 48

    [warning] = built([day]).warnings

    assert "72.00" in warning
    assert "48.00" in warning


def test_a_gap_is_blank_and_lowers_the_coverage():
    report = report_of(FLEET, step=3600, down=lambda moment: 1800 <= moment - DAY.start < 3 * 3600)

    rows = [(row["gpu_count"], row["used_gpus"], row["share_with_data"]) for row in report.timeline]
    assert rows[:4] == [(4, 0.75, 0.5), (None, None, 0), (None, None, 0), (4, 0.75, 1)]
    assert report.totals["coverage"] == approx(21.5 / 24)


def test_a_day_without_data_takes_the_nearest_days_gpu_count():
    usage = [*days_of(days("2025-11-04"), [Card()] * 2), *days_of(days("2025-11-09"), [Card()] * 10)]

    report = built(reversed(usage), WEEK)

    assert report.totals["coverage"] == approx(12 / (4 * 2 + 3 * 10))
    assert [row["coverage"] for row in report.rows["days"]] == [0, 1, 0, 0, 0, 0, 1]
    assert report.rows["days"][0]["allocated_gpu_hours"] is None
    assert "2025-11-03, 2025-11-05 to 2025-11-08" in report.warnings[0]


def test_sites_add_up_and_a_silent_one_lowers_the_coverage():
    period = days("2025-11-03", "2025-11-04")
    usage = [*days_of(period, FLEET, site="lab"), *days_of(DAY, [Card("ml-train", 1)] * 4, site="cloud")]

    report = built(usage, period, step=86400)

    assert [(row["gpu_count"], row["share_with_data"]) for row in report.timeline] == [(8, 1), (4, 0.5)]
    assert report.totals["coverage"] == 0.75
    assert by(report, "owners", "owner")["ml-train"]["allocated_gpu_hours"] == 48 + 96
    assert len(report.rows["gpus"]) == 8


@pytest.mark.parametrize("step", [300, 420, 3600, 7 * 3600, 86400, 3 * 86400, 30 * 86400])
def test_the_timeline_adds_up_to_the_totals_at_any_step(step):
    card = Card(lambda moment: "a" if moment % 7200 < 2700 else None, 0.5)
    usage = days_of(WEEK, [card], down=lambda moment: moment % 86400 < 7200)

    report = built(usage, WEEK, step)

    starts = [row["timestamp"].timestamp() for row in report.timeline]
    hours = sum(
        (row["used_gpus"] or 0) * row["share_with_data"] * (end - start) / 3600
        for row, start, end in zip(report.timeline, starts, [*starts[1:], WEEK.end], strict=True)
    )
    assert hours == approx(7 * 11 * 0.75 * 0.5) == report.totals["used_gpu_hours"]


def test_steps_of_a_day_follow_the_calendar_through_a_change_of_clocks():
    report = report_of([Card("a", 1)], days("2025-10-25", "2025-10-27", "Europe/Berlin"), step=86400)

    assert [row["local_time"].time() for row in report.timeline] == [datetime.time()] * 3
    assert [row["hours"] for row in report.rows["days"]] == [24, 25, 24]


@pytest.mark.parametrize(("last", "bars"), [("2025-10-01", 96), ("2025-10-07", 84), ("2025-10-31", 124)])
def test_a_chart_has_round_bars(last, bars):
    report = report_of([Card("a", 0.25)], days("2025-10-01", last, "Europe/Berlin"))

    assert [(bar["used"], bar["idle"]) for bar in report.timeline.bars()] == [(0.25, 0.75)] * bars


def test_joules_and_cost_per_token_include_idle_time_and_skip_what_was_not_metered():
    def served(**fields):
        return ModelRow(pool="chat", engine="llama.cpp", gpu_model=H100, allocated_gpu_hours=24, **fields)

    models = [
        served(model="big", generated_tokens=2e6, prompt_tokens=5e6, energy_kwh=5, used_gpu_hours=6),
        served(model="big", generated_tokens=2e6),
        served(model="ollama", energy_kwh=1),
    ]

    rows = by(report_of(FLEET, models=models, config={"prices": {"H100": 2.5}}), "models", "model")

    assert (rows["big"]["joules_per_token"], rows["big"]["cost_per_million_tokens"]) == (9, 30)
    assert (rows["big"]["generated_tokens"], rows["big"]["prompt_tokens"]) == (4e6, 5e6)
    assert [rows["ollama"][key] for key in ("generated_tokens", "joules_per_token", "cost")] == [
        None,
        None,
        60,
    ]


def test_the_owners_who_waste_most_are_ranked_by_cost_when_all_have_one():
    cards = [Card("cheap", 0, L4), Card("dear", 0.5), Card("dear", 1, kind="user")]

    def ranked(**prices):
        return [row["owner"] for row in summary.wasters(report_of(cards, config={"prices": prices})).rows]

    assert ranked(H100=4, L4=1) == ["dear (kubernetes)", "cheap"]
    assert ranked(H100=4) == ["cheap", "dear (kubernetes)"]


def test_simulated_gpus_mark_the_report_whatever_the_configuration():
    assert "Simulated" in report_of([Card(model="Simulated H100")], config={"notice": "Draft"}).notice
    assert report_of([Card("simulated-annealing", 1)]).notice == ""


def test_a_period_with_no_data_is_an_error():
    with pytest.raises(EmptyPeriod, match="2025-11-03"):
        report_of(FLEET, down=lambda moment: True)


@pytest.mark.usefixtures("capped")
def test_too_many_timeline_rows_are_refused_before_a_day_is_read():
    with pytest.raises(UsageFailure, match="limit is 1,000,000"):
        built(iter(pytest.fail, None), days("2025-01-01", "2025-12-31"), step=30)


@pytest.mark.usefixtures("capped")
def test_too_many_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(sums, "MAX_TABLE_ROWS", 3)

    with pytest.raises(Failure, match="GPUs would have more than 3 rows: shorten"):
        report_of(FLEET)


@pytest.mark.usefixtures("capped")
def test_past_the_limit_the_smallest_owners_are_added_up_and_every_total_is_whole(monkeypatch):
    """Five cards run a job a day each for half of it, and `ml` holds a sixth all week."""
    monkeypatch.setattr(sums, "MAX_OWNERS", 20)

    def job(card):
        return lambda moment: f"{moment // 86400:.0f}{card}" if moment % 86400 < 43200 else None

    cards = [Card("ml", 0.5), *(Card(job(card), 0.5, kind="slurm") for card in range(5))]
    report = report_of(cards, WEEK, config={"prices": {"default": 2}, "teams": {"research": ("ml",)}})

    owners = by(report, "owners", "owner")
    assert len(owners) <= 20
    assert owners["ml"]["allocated_gpu_hours"] == 168
    assert owners["(other owners)"]["allocated_gpu_hours"] == (35 - (len(owners) - 2)) * 12
    assert sum(row["cost"] for row in owners.values()) == report.totals["cost"] == 2 * (168 + 35 * 12)
    assert [(row["team"], row["owners"], row["cost"]) for row in report.rows["teams"]] == [
        ("(no team)", 35, 840),
        ("research", 1, 336),
    ]
    [warning] = report.warnings
    assert "12.00 GPU-hours or less are added up as (other owners)" in warning


@pytest.mark.usefixtures("capped")
def test_a_warning_is_shown_once_and_a_flood_is_cut():
    usage = list(days_of(WEEK, FLEET))
    for day in usage:
        day.warnings = [f"Fault {number}." for number in range(60)]

    warnings = built(usage, WEEK).warnings

    assert warnings[:-1] == [f"Fault {number}." for number in range(build.MAX_WARNINGS)]
    assert warnings[-1].startswith("10 more")


def test_a_notice_is_one_short_line(tmp_path):
    file = tmp_path / "config.yml"
    file.write_text('report: {notice: " Draft,\\n not final "}')
    assert load_config(file).report.notice == "Draft, not final"

    file.write_text(f"report: {{notice: {'x' * 101}}}")
    with pytest.raises(UsageFailure, match="100 characters"):
        load_config(file)
