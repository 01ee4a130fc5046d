"""A report for one team or one owner."""

import io
import json
import zipfile

import pytest
from rich.console import Console

from gputally.archive.layout import Day
from gputally.common.errors import Failure
from gputally.config.report import ReportConfig
from gputally.reports.build import FLEET_DOUBTS, build_report
from gputally.reports.narrow import Scope
from gputally.reports.output import REPORT_FORMATS, write_report
from gputally.reports.terminal import print_report
from gputally.usage.tables import ModelRow
from tests.archive.sites import Site, march, on_host
from tests.rigs.usage import Card, days, days_of

WEEK = days("2025-11-03", "2025-11-09")
OURS = [Card("ml-train", 0.5), Card("ml-eval", None)]
CONFIG = {"prices": {"H100": 2.0}, "teams": {"research": ("ml-*",), "quiet": ("none",)}}


def report_for(scope, cards, edit=lambda day: None, **config):
    usage = list(days_of(WEEK, cards))
    for day in usage:
        edit(day)
    return build_report(usage, WEEK, 86400, ReportConfig(**CONFIG | config), scope=scope)


def everything_in(report, folder):
    folder.mkdir()
    paths = [folder / f"report.{ending}" for ending in REPORT_FORMATS]
    write_report(report, *paths)
    found = {path.name: path.read_bytes() for path in paths}
    with zipfile.ZipFile(io.BytesIO(found.pop("report.xlsx"))) as book:
        found |= {name: book.read(name) for name in book.namelist()}
    print_report(report, Console(file=(terminal := io.StringIO()), width=120))
    return found | {"terminal": terminal.getvalue().encode()}


def test_a_teams_files_are_the_same_whatever_the_others_are_called_and_do(tmp_path):
    def files(name, others):
        def trouble(day):
            day.warnings = [f"{name} did something odd."]
            day.missing_gpu_hours, day.expected_gpu_hours = {name: 24.0}, 24.0 * (len(others) + 3)
            day.models = [ModelRow(pool=name, engine="vllm", model=name, generated_tokens=5.0)]
            for row in day.totals:
                row.peak_allocated_gpus, row.full_hours, row.queued_gpu_hours = (len(others),) * 3

        teams = CONFIG["teams"] | {name: (name, f"{name}-typo")}
        report = report_for(Scope(team="research"), [*OURS, *others], trouble, teams=teams)
        return everything_in(report, tmp_path / name)

    one = files("sales", [Card("sales", 0.1, workload="forecast"), Card()])
    other = files("legal", [Card("legal", 0.9), Card("stray", 0.0, "Unpriced X1"), Card("legal", None)])

    assert one == other
    assert not any(b"sales" in data or b"forecast" in data for data in one.values())
    assert "the whole report's warnings" in json.loads(one["report.json"])["warnings"][0]


def test_a_team_has_its_own_hours_and_what_belongs_to_nobody_is_blank():
    report = report_for(Scope(team="research"), [*OURS, Card("web", 1.0), Card()])

    hours = {state: report.totals[f"{state}_gpu_hours"] for state in ("allocated", "used", "idle", "free")}
    assert hours == {"allocated": 336, "used": 84, "idle": 84, "free": None}
    assert [report.totals[key] for key in ("cost", "observed_gpu_hours", "coverage")] == [672, None, None]
    assert (report.rows["gpus"], report.warnings) == ([], [])
    assert [(row["allocated_gpus"], row["gpu_count"]) for row in report.timeline] == [(2, None)] * 7


@pytest.mark.parametrize(
    ("scope", "owners"),
    [(Scope(owner="ml-eval"), ["ml-eval"]), (Scope(team="(no team)"), ["web"]), (Scope(team="quiet"), [])],
)
def test_an_owner_the_teamless_and_a_team_that_held_nothing_each_get_a_report(scope, owners):
    report = report_for(scope, [*OURS, Card("web", 1.0)])

    assert [row["owner"] for row in report.rows["owners"]] == owners
    assert report.totals["cost"] == 336 * len(owners)


@pytest.mark.parametrize("scope", [Scope(team="reserch"), Scope(owner="ml"), Scope("quiet", "ml-eval")])
def test_a_name_that_matches_nobody_is_an_error(scope):
    with pytest.raises(Failure, match=r"No GPU was held by .*check the name"):
        report_for(scope, OURS)


def test_asking_for_a_team_before_any_is_configured_says_how_to_have_one():
    with pytest.raises(Failure, match=r"team research .*no teams are configured, so set report\.teams"):
        report_for(Scope(team="research"), OURS, teams={})


def test_an_archived_timeline_is_by_day_and_days_without_workloads_count_too(tmp_path):
    site = Site(tmp_path)
    site.fill(march(1), cards=[*OURS, Card("web")], edit=lambda usage: usage.workloads.clear())
    site.fill(march(2), cards=[OURS[0], Card("web")])
    site.set_report(**CONFIG)

    report = site.report(march(1), march(2), scope=Scope(team="research"))

    assert [(row["allocated_gpus"], row["used_gpus"]) for row in report.timeline] == [(2, 0.5), (1, 0.5)]


def test_a_teams_warnings_from_the_archive_name_no_other_site(tmp_path):
    ours, theirs = Site(tmp_path, site="ours"), Site(tmp_path, site="sales")
    ours.fill(march(1), march(3), cards=OURS)
    theirs.fill(march(1), march(2), cards=[Card("web")], edit=on_host("theirs"))
    theirs.write(Day(march(2), "sales").usage, b"damaged")
    ours.set_report(**CONFIG)

    whole, narrowed = (ours.report(march(1), march(3), scope=each) for each in (Scope(), Scope("research")))

    assert ["sales" in warning for warning in whole.warnings[:2]] == [True, True]
    assert narrowed.warnings == ["The archive lacks 2026-03-03 of one or more sites.", FLEET_DOUBTS]
