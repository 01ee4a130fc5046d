"""The tables that are archived beside usage/."""

import pytest

from gputally.archive.detail_rows import read_day
from gputally.archive.layout import Day
from tests.archive.sites import Site, march
from tests.rigs.usage import Card

DAY = Day(march(1))
WORKLOADS = "workloads/2026/2026-03-01.jsonl"
CARDS = [Card("ml", 0.5, workload="train")] * 9 + [Card("web", workload="api")]


@pytest.fixture
def site(tmp_path, repo):
    site = Site(tmp_path / "one", repo=repo)
    site.fill(march(1), cards=CARDS)
    return site


def test_workloads_are_split_by_host_and_come_back_from_the_hub(site, hub, repo, tmp_path):
    site.push()
    other = Site(tmp_path / "other", repo=repo)
    other.restore()

    rows = read_day(other.root, DAY).workloads
    assert [(row.workload, row.host, row.allocated_gpu_hours) for row in rows] == [
        ("train", "node1", 192),
        ("train", "node2", 24),
        ("api", "node2", 24),
    ]
    assert {row["table"] for row in site.rows(DAY.usage)} == {"totals", "owners", "gpus", "timeline"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[: data.index(b"\n") + 1], "it has 1 of its 3 rows"),
        (lambda data: data[:-20], "truncated"),
        (lambda data: data.replace(b"03-01", b"03-02"), "of another day"),
        (lambda data: data.replace(b"192.0", b"100.0"), "do not add up"),
    ],
)
def test_damaged_workloads_cost_only_their_names_and_are_not_pushed(site, hub, repo, spoil, cause):
    site.write(WORKLOADS, spoil(site.files[WORKLOADS]))
    site.fill(march(2))

    report = site.report(march(1), march(2))
    site.push()

    assert report.totals["allocated_gpu_hours"] == 240 + 24
    assert cause in report.warnings[0]
    assert report.warnings[0].endswith("): the rest of the day still counts.")
    assert "names no workloads for 2026-03-01" in report.warnings[1]
    assert WORKLOADS not in hub.files(repo)


def test_tables_and_columns_of_a_later_release_are_skipped(site):
    data = site.files[WORKLOADS].replace(b'"file_rows":3', b'"file_rows":4,"colour":"red"')
    site.write(WORKLOADS, data + b'{"table":"later"}\n')

    assert len(read_day(site.root, DAY).workloads) == 3


def test_a_year_that_the_archive_mostly_lacks_says_so_once(site):
    report = site.report(march(1).replace(month=1), march(31).replace(month=12), step=86400)

    assert report.warnings == ["The archive lacks 2026-01-01 to 2026-02-28, 2026-03-02 to 2026-12-31."]
