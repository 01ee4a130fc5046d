"""Two machines that share a repo, where neither has set `archive.site`."""

import datetime
import shutil

import pytest

from gputally.archive.check import check
from gputally.archive.compare import has_same_gpus, same_fleet
from gputally.archive.layout import Day, archived
from gputally.common.errors import Failure
from gputally.common.findings import Level
from gputally.query.period import ONE_DAY, Period, midnight
from tests.archive.sites import CARDS, FIXTURE, Site, march, on_host
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, Job, Node, scrapes, write
from tests.rigs.usage import Card, days_of

FIRST = datetime.datetime.now(datetime.UTC).date() - 6 * ONE_DAY
SECOND, START = FIRST + ONE_DAY, midnight(FIRST, "UTC")
TAKEN = r"another machine's GPUs .* set archive\.site"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """The second machine's, with 3 GPUs for two days."""
    node = Node("two", gpus=3, jobs=[Job("bob", 0, START, START + 3 * DAY, use=0.5)])
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server:
        write(server, node.series(scrapes(START, START + 2 * DAY + HOUR, 120)))
        yield server


@pytest.fixture
def one(tmp_path, hub, repo):
    """With 2 GPUs. It has pushed the first day, and not yet the second."""
    site = Site(tmp_path / "one", repo=repo)
    site.fill(FIRST, edit=on_host("one"))
    site.push()
    return site


@pytest.fixture
def two(tmp_path, prometheus, repo):
    return Site(tmp_path / "two", prometheus.url, START + 2 * DAY + 900, repo=repo, formats=())


@pytest.mark.parametrize("way", ["export", "force", "restore first"])
def test_the_second_keeps_its_days_fails_to_push_and_sends_them_once_it_has_a_name(one, two, hub, repo, way):
    if way == "restore first":
        two.restore()
    with pytest.raises(Failure, match=TAKEN):
        two.export(force=way == "force")
    assert [two.observed(date) for date in (FIRST, SECOND)] == pytest.approx([72, 72])
    assert hub.files(repo) == one.files
    assert (two.journal.succeeded, two.journal.unpushed) == (False, {FIRST, SECOND})
    assert [found.level for found in check(two.config) if "archive.site" in found.fix] == [Level.FAILED]

    ours = two.files
    with pytest.raises(Failure, match=TAKEN):
        two.restore(force=True)
    assert two.files == ours

    one.fill(SECOND, edit=on_host("one"))
    one.push()
    two.set(site="lab2")
    two.export()
    assert hub.files(repo) == one.files | two.files
    assert archived(two.files) == {Day(FIRST, "lab2"), Day(SECOND, "lab2")}
    assert {row["site"] for row in two.rows(Day(FIRST, "lab2").snapshot)} == {"lab2"}
    one.restore()
    report = one.report(FIRST, SECOND)
    assert (report.totals["observed_gpu_hours"], report.warnings) == (pytest.approx(2 * 48 + 2 * 72), [])


def test_check_warns_the_second_before_its_first_export(one, two):
    [warning] = [found for found in check(two.config) if found.level is Level.WARNING]
    assert "set archive.site" in str(warning)


def test_a_restored_day_is_not_written_over_while_the_hub_does_not_show_it(one, two):
    two.restore()
    two.set(repo=None)
    with pytest.raises(Failure, match=r"set archive\.site"):
        two.export()
    assert (two.observed(FIRST), two.observed(SECOND)) == pytest.approx((48, 72))


@pytest.mark.parametrize("restores", [True, False])
def test_one_machine_with_a_new_disk_is_no_second_machine(two, hub, repo, restores):
    two.export()
    files, commits = two.files, hub.commits(repo)
    shutil.rmtree(two.root)
    if restores:
        two.restore()
    two.export()
    assert (two.files, hub.commits(repo), two.journal.restored) == (files, commits, set())


@pytest.mark.parametrize(
    ("host", "cards"),
    [("two", CARDS), ("one", [Card("bob", 0.5), Card()]), ("one", [Card("alice", 0.9), Card()])],
    ids=["other hosts", "other owners", "other use"],
)
def test_machines_whose_source_has_no_uuid_are_told_apart(tmp_path, hub, repo, host, cards):
    one, two = (Site(tmp_path / name, repo=repo) for name in ("one", "two"))
    one.fill(march(1), edit=on_host("one", uuids=False))
    one.push()
    two.fill(march(1), cards=cards, edit=on_host(host, uuids=False))
    for command in (two.push, lambda: two.restore(force=True)):
        with pytest.raises(Failure, match=TAKEN):
            command()
    two.set(site="lab2")
    two.push()
    assert hub.files(repo) == one.files | two.files
    one.restore()
    assert one.report(march(1), march(1)).totals["observed_gpu_hours"] == 96


def test_a_day_of_the_first_release_whose_name_is_taken_goes_up_whole_under_a_new_one(tmp_path, hub, repo):
    other = Site(tmp_path / "other", repo=repo, site="lab1")
    other.fill(march(1), edit=on_host("other"))
    other.push()
    site = Site(shutil.copytree(FIXTURE, tmp_path / "archive"), repo=repo, site="lab1")
    old, new, before = Day(march(1), "lab1"), Day(march(1), "lab2"), Site(FIXTURE)
    with pytest.raises(Failure, match=TAKEN):
        site.push()
    site.set(site="lab2")
    site.push()
    for was, path in ((old.usage, new.usage), (old.snapshot, new.snapshot)):
        assert site.rows(path) == [row | {"site": "lab2"} for row in before.rows(was)]
    assert site.files[new.report("xlsx")] == before.files[old.report("xlsx")]
    assert hub.files(repo) == other.files | site.files


def test_a_stale_copy_of_another_sites_day_is_never_taken_for_ours(one, tmp_path, hub, repo):
    site = Site(tmp_path / "copy", repo=repo)
    site.restore()
    one.fill(FIRST, edit=on_host("replaced"))
    hub.put(repo, {Day(FIRST).usage: one.files[Day(FIRST).usage].decode()})
    site.set(site="lab2")
    site.push()
    assert archived(hub.files(repo)) == {Day(FIRST)}
    site.restore(force=True)
    assert site.files == one.files


def test_force_replaces_our_own_day_with_no_uuid_though_its_figures_were_wrong(two, hub, repo):
    two.export(date=FIRST)
    host = two.rows(Day(FIRST).usage, table="gpus")[0]["host"]
    two.fill(FIRST, edit=on_host(host, uuids=False), workbook=False)
    hub.put(repo, {Day(FIRST).usage: two.files[Day(FIRST).usage].decode()})
    (two.root / ".export.json").unlink()
    two.export(date=FIRST, force=True)
    assert (hub.files(repo), two.observed(FIRST)) == (two.files, pytest.approx(72))


def day_of(host, cards=CARDS, *, hours=(0, 24), uuids=True):
    period = Period.of_days(march(1), march(1), "UTC")
    [usage] = days_of(period, cards, down=lambda at: not hours[0] <= (at - period.start) / HOUR < hours[1])
    on_host(host, uuids=uuids)(usage)
    return usage


@pytest.mark.parametrize("uuids", [True, False])
def test_a_day_that_was_cut_is_of_the_same_machines_as_the_whole_one(uuids):
    whole, cut = day_of("one", uuids=uuids), day_of("one", hours=(18, 24), uuids=uuids)
    assert (same_fleet(whole, cut), same_fleet(cut, whole), has_same_gpus(whole, cut)) == (True, True, True)


def test_a_card_that_moved_at_noon_does_not_make_two_machines_one():
    morning, evening = day_of("one", [Card()], hours=(0, 12)), day_of("two", [Card()], hours=(12, 24))
    evening.gpus[0].uuid = morning.gpus[0].uuid
    assert not same_fleet(morning, evening)


def test_a_card_is_known_whatever_its_uuids_case_and_prefix_and_its_hosts_name():
    ours, theirs = day_of("one"), day_of("one")
    for row in theirs.gpus:
        row.host, row.uuid = "10.0.0.1:9400", row.uuid.removeprefix("GPU-").upper()
    assert has_same_gpus(ours, theirs)
