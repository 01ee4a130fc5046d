"""Coverage, the hosts that lack hours, and the sources that gave them."""

import pytest

from gputally.archive.layout import Day
from gputally.archive.usage_rows import encode_usage, read_usage
from gputally.config.report import ReportConfig
from gputally.reports import summary
from gputally.reports.build import build_report
from tests.rigs.usage import Card, days, days_of


def day(number, gpus, expected=None, missing=None, sources=None, **options):
    [usage] = days_of(days(f"2025-11-{number:02}"), [Card("ml", 0.5)] * gpus, **options)
    usage.expected_gpu_hours, usage.missing_gpu_hours, usage.sources = expected, missing or {}, sources or {}
    return usage


def built(*usages):
    return build_report(usages, days(str(usages[0].day), str(usages[-1].day)), 3600, ReportConfig())


def coverages(report):
    return [row["coverage"] for row in report.rows["days"]]


def test_a_dead_exporter_lowers_every_day_and_is_named_once_live_and_from_the_archive(tmp_path):
    live = [day(3, 16, 384), *(day(number, 8, 384, {"node2": 192}) for number in range(4, 8))]
    archived = []
    for usage in live:
        (tmp_path / "day").write_bytes(encode_usage(usage))
        archived.append(read_usage(tmp_path / "day", Day(usage.day)))

    for report in (built(*live), built(*archived)):
        assert (report.totals["coverage"], coverages(report)) == (0.6, [1, 0.5, 0.5, 0.5, 0.5])
        [warning] = report.warnings
        assert warning.startswith("768.00 GPU-hours were expected and not observed")
        assert "node2 (768.00)" in warning


def test_a_fleet_that_scales_down_to_nothing_is_wholly_covered():
    report = built(day(3, 8, 48, down=lambda moment: moment % 86400 >= 6 * 3600), day(4, 0, 0), day(5, 1, 24))

    assert (report.totals["coverage"], coverages(report), report.warnings) == (1, [1, None, 1], [])


def test_a_day_with_no_data_counts_the_hours_that_it_expected():
    report = built(day(3, 2, 48), day(4, 0, 144, {"node1": 144}))

    assert (report.totals["coverage"], coverages(report)) == (0.25, [1, 0])
    assert "no GPU data for 2025-11-04" in report.warnings[0]
    assert "node1 (144.00)" in report.warnings[1]


def test_a_wholly_silent_day_expects_what_the_nearest_day_did():
    report = built(day(3, 1, 48), day(4, 0), day(5, 0), day(6, 4, 96))

    assert report.totals["coverage"] == pytest.approx((24 + 96) / (2 * 48 + 2 * 96))


def test_a_silent_day_beside_an_empty_fleet_is_still_named():
    [warning] = built(day(3, 1, 24), day(4, 0, 0), day(5, 0)).warnings

    assert "no GPU data for 2025-11-05," in warning


def test_a_day_archived_without_expected_hours_expects_its_gpus_all_day():
    def afternoon(moment):
        return moment % 86400 >= 43200

    assert coverages(built(day(3, 2, down=afternoon), day(4, 2, 24, down=afternoon))) == [0.5, 1]


@pytest.mark.parametrize(
    ("gpus", "minutes", "named"), [(8, 2 * 8, False), (8, 60, True), (1, 2, False), (1, 10, True)]
)
def test_a_missed_scrape_or_two_a_day_names_no_host(gpus, minutes, named):
    report = built(*(day(number, gpus, gpus * 24, {"node1": minutes / 60}) for number in range(1, 29)))

    assert len(report.warnings) == named


def test_many_hosts_are_named_largest_first_with_their_site_and_the_rest_counted():
    [warning] = built(day(3, 1, 999, {f"n{hours}": hours for hours in range(1, 14)}, site="lab")).warnings

    assert warning.startswith("91.00 GPU-hours")
    assert "of n13 at lab (13.00), n12 at lab (12.00)" in warning
    assert warning.endswith("n4 at lab (4.00) and 3 more.")


def test_the_source_is_the_one_that_gave_the_most_hours_over_the_period():
    report = built(
        day(3, 8, source="dcgm"),  # as the first release archived it
        day(4, 8, source="dcgm", sources={"dcgm": 120, "gputally": 72, "kubernetes": 0}),
        day(5, 16, source="gputally", sources={"gputally": 384}),
    )

    assert (report.source, report.other_sources) == ("gputally", ("dcgm", "kubernetes"))
    assert report.sources == {"gputally": 456, "dcgm": 312, "kubernetes": 0}
    said = "gputally (456 GPU-hours), dcgm (312 GPU-hours); also seen: kubernetes"
    assert summary.provenance(report)["Source"] == said


def test_a_tie_goes_to_the_better_source_and_one_of_a_later_release_comes_last():
    report = built(day(3, 3, sources={"amd": 24, "a-new-one": 24, "dcgm": 24}))

    assert list(report.sources) == ["dcgm", "amd", "a-new-one"]


def test_a_source_that_counts_no_gpus_gave_an_unknown_number_of_hours():
    usage = day(3, 1, source="runai", sources={"runai": 0})
    usage.totals[0].observed_gpu_hours = None

    report = built(usage)

    assert (report.sources, report.totals["coverage"]) == ({"runai": None}, None)
