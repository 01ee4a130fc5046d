"""`report` on a month of which a real Prometheus holds only the end, from noon on the 20th."""

import dataclasses
import datetime
import json

import pytest

from gputally.archive.layout import Day
from gputally.archive.retention import LongPeriod
from gputally.query.period import ONE_DAY, Period, midnight
from gputally.reports.build import build_report
from gputally.usage.measure import NoData
from tests.archive.sites import Site, on_host
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, Job, Node, client_of, scrapes, write

approx = pytest.approx

LAST = datetime.datetime.now(datetime.UTC).date().replace(day=1) - ONE_DAY
FIRST, CUT = LAST.replace(day=1), LAST.replace(day=20)
START, OLDEST = midnight(FIRST, "UTC"), midnight(CUT, "UTC") + 12 * HOUR


def day(number):
    return LAST.replace(day=number)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Like the archive, it has two GPUs, and alice uses half of one."""
    node = Node("one", gpus=2, jobs=[Job("alice", 0, START, START + 40 * DAY, use=0.5, kind="kubernetes")])
    times = scrapes(OLDEST, midnight(LAST + ONE_DAY, "UTC") + 1, 120)
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server:
        write(server, node.series(times, began=START))
        yield server


@pytest.fixture
def site(tmp_path, prometheus):
    site = Site(tmp_path / "archive", prometheus.url, site="lab1")
    site.fill(day(17), day(22), edit=on_host("one"))
    return site


@pytest.fixture
def report(site, prometheus):
    def make(period=None, step=900, source="auto", selector=""):
        period = period or Period.of_days(day(18), day(21), "UTC")
        with client_of(prometheus) as client:
            reader = LongPeriod(site.config, client, period, step, source, selector)
            return build_report(reader.days(), period, step, site.config.report, warnings=reader.warnings())

    return make


def test_last_month_is_whole_and_the_report_says_which_days_came_from_the_archive(site, user, prometheus):
    site.fill(FIRST, day(16), edit=on_host("one"))
    site.set(site="lab2")
    site.fill(FIRST, edit=on_host("two"))
    archive = {"directory": site.root, "site": "lab1"}
    user.configure(prometheus={"url": prometheus.url}, archive=archive, report={"prices": {"H100": 2.0}})
    user.succeeds("report", "--month", "last", "-o", "month.json")
    month, hours = json.loads((user.home / "month.json").read_text()), 24 * LAST.day
    keys = ("observed_gpu_hours", "allocated_gpu_hours", "used_gpu_hours", "cost", "coverage")
    assert [month["totals"][key] for key in keys] == approx([2 * hours, hours, hours / 2, 2 * hours, 1])
    assert (len(month["owners"]), len(month["gpus"]), len(month["gpu_models"])) == (1, 2, 1)
    [warning] = month["warnings"]
    assert warning.startswith(f"The figures for {FIRST} to {CUT} come from the archive, since")

    user.configure(archive=archive)  # the export now asks another server
    user.succeeds("report", "--date", CUT, "--prometheus", prometheus.url, "-o", "other.json")
    other = json.loads((user.home / "other.json").read_text())
    assert other["totals"]["observed_gpu_hours"] == approx(24, abs=0.1)


@pytest.mark.parametrize("asked", [{"source": "gputally"}, {"selector": 'job="gputally"'}])
def test_only_the_exports_own_source_and_selector_are_answered_from_it(site, report, asked):
    narrowed = report(**asked)
    assert narrowed.totals["observed_gpu_hours"] == approx(24 + 48, abs=0.1)
    assert f"nothing before {CUT} 12:00" in narrowed.warnings[0]
    assert "exported with another server, source or selector" in narrowed.warnings[1]
    site.set(**asked)
    assert report(**asked).totals["observed_gpu_hours"] == approx(4 * 48)
    assert report().totals["observed_gpu_hours"] == approx(24 + 48, abs=0.1)


def test_the_journal_tells_what_an_export_with_flags_of_its_own_asked(site, report, prometheus):
    site.config = dataclasses.replace(site.config, prometheus=Site(site.root).config.prometheus)
    for selector, hours in (("", 4 * 48), ('job="gputally"', 24 + 48)):
        journal = {"format": 1, "asked": f"{prometheus.url} auto {selector}"}
        site.write(".export-lab1.json", json.dumps(journal).encode())
        assert report().totals["observed_gpu_hours"] == approx(hours, abs=0.1)


@pytest.mark.parametrize(("first", "last"), [(17, 19), (18, 18), (20, 20), (1, 1)])
def test_a_period_may_come_from_the_archive_alone(site, report, first, last):
    site.fill(FIRST, edit=on_host("one"))
    past = report(Period.of_days(day(first), day(last), "UTC"))
    assert (past.totals["observed_gpu_hours"], len(past.warnings)) == (48 * (last - first + 1), 1)


@pytest.mark.parametrize("step", [420, 3600, 2 * DAY])
def test_any_step_gives_the_same_figures(report, step):
    stepped = report(step=step)
    assert stepped.totals["used_gpu_hours"] == approx(4 * 12)
    assert [row["used_gpus"] for row in stepped.timeline] == approx([0.5] * len(stepped.timeline))
    assert ("means over 15m" in stepped.warnings[0]) == (step == 420)


def test_a_part_of_an_archived_day_is_left_out_and_named(report):
    part = report(Period(midnight(day(18), "UTC") + 6 * HOUR, midnight(day(21), "UTC") + 6 * HOUR))
    assert part.totals["observed_gpu_hours"] == approx(48 + 48 + 12)
    assert f"{day(18)}, and the archive cannot stand in, as it holds whole days only" in part.warnings[2]


def test_days_of_another_time_zone_are_left_out_and_the_zone_is_named(report):
    tokyo = report(Period.of_days(day(18), day(21), "Asia/Tokyo"))
    assert tokyo.totals["observed_gpu_hours"] == approx(2 * (3 + 24), abs=0.1)
    assert "from midnight in UTC: give that as --timezone" in tokyo.warnings[1]
    with pytest.raises(NoData, match="give that as --timezone"):
        report(Period.of_days(day(17), day(18), "Asia/Tokyo"))
    same_clock = report(Period.of_days(day(18), day(21), "Africa/Abidjan"))
    assert same_clock.totals["observed_gpu_hours"] == approx(4 * 48)


def test_a_damaged_or_missing_day_is_named_and_the_others_count(site, report):
    site.write(Day(day(18), "lab1").usage, b"")
    holed = report(Period.of_days(day(16), day(21), "UTC"))
    assert holed.totals["observed_gpu_hours"] == approx(4 * 48)
    assert "-lab1.jsonl is damaged" in holed.warnings[2]
    assert f"no GPU data for {day(16)}, {day(18)}" in holed.warnings[3]
