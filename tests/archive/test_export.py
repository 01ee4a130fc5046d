"""Against a real Prometheus with five days: a part of one, a whole one, an empty one, two whole ones."""

import datetime
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
import xlrd

from gputally.archive.layout import Day
from gputally.archive.store import opened
from gputally.common.errors import Failure, UsageFailure
from gputally.query.period import ONE_DAY, midnight
from tests.archive.sites import Site, on_host
from tests.rigs.exporters import Scraped
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, Job, Node, Prometheus, scrapes, stored, write
from tests.rigs.programs import Program, free_port, require
from tests.rigs.scrapes import Scrape
from tests.rigs.user import http

approx = pytest.approx

FIRST = datetime.datetime.now(datetime.UTC).date() - 7 * ONE_DAY
DATES = PART, WHOLE, EMPTY, GROWN, LAST = [FIRST + number * ONE_DAY for number in range(5)]
START = midnight(FIRST, "UTC")
NOW = START + 5 * DAY + 900
WITH_DATA = [PART, WHOLE, GROWN, LAST]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    down = (START + 2 * DAY + 1, START + 3 * DAY - 1)
    one = Node("one", gpus=2, jobs=[Job("alice", 0, START, START + 5 * DAY, use=0.25)])
    two = Node("two", gpus=1, gpu_model="NVIDIA L4", jobs=[Job("bob", 0, START, START + 6 * DAY, use=None)])
    times = scrapes(START + 18 * HOUR, down[0], 60)
    later = scrapes(START + 3 * DAY, START + 5 * DAY + 1, 60)
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server:
        odd = stored("odd", {"new_label": "x"}, later, float("nan"))
        series = [*one.series(times), *one.series(later, job="again"), *two.series(later, cluster="lab")]
        write(server, [*series, stored("odd", {}, times, 1), odd])
        yield server


@pytest.fixture
def site(tmp_path, prometheus):
    return Site(tmp_path / "archive", prometheus.url, NOW)


@pytest.fixture
def user(user, prometheus, hub, repo):
    user.env |= hub.env()
    user.configure(prometheus={"url": prometheus.url}, archive={"repo": repo})
    return user


def paths_of(*dates, site=""):
    days = [Day(date, site) for date in dates]
    files = ((day.snapshot, day.report("xlsx"), day.rows_in("workloads"), day.usage) for day in days)
    return {"README.md", *(path for paths in files for path in paths)}


def test_a_day_goes_to_a_new_private_repo_in_one_commit(user, hub, repo):
    user.succeeds("export", "--date", WHOLE, env=hub.env(xet=True))
    names = [f"reports/{WHOLE.year}/gpu-usage-{WHOLE}.xlsx", f"snapshots/{WHOLE.year}/{WHOLE}.jsonl"]
    names += [f"{folder}/{WHOLE.year}/{WHOLE}.jsonl" for folder in ("usage", "workloads")]
    assert hub.commits(repo) == [(f"Archive {WHOLE}", [".gitattributes", "README.md", *names])]
    assert hub.is_private(repo)
    assert hub.files(repo) == Site(user.archive).files
    sheet = openpyxl.load_workbook(user.archive / names[0]).worksheets[0]
    assert [row[1:4] for row in sheet.iter_rows(min_row=2, values_only=True)] == [(1, 0.25, 2)] * 96
    assert not any(b"hf_write" in path.read_bytes() for path in user.home.rglob("*") if path.is_file())


def test_a_first_run_takes_in_the_history_oldest_first_and_names_the_empty_day(site):
    site.export()
    assert site.files.keys() == paths_of(*WITH_DATA)
    assert site.lines == [
        f"Archived {PART}: 12.0 GPU-hours observed, coverage 100.0%.",  # collecting began that day
        f"Archived {WHOLE}: 48.0 GPU-hours observed, coverage 100.0%.",
        f"Archived {GROWN}: 72.0 GPU-hours observed, coverage 100.0%.",
        f"Archived {LAST}: 72.0 GPU-hours observed, coverage 100.0%.",
        f"Skipped {EMPTY}: no data.",
    ]
    [alice] = site.rows(Day(LAST).usage, table="owners", owner="alice")
    assert [alice[f"{part}_gpu_hours"] for part in ("allocated", "used", "idle")] == approx([24, 6, 18])
    assert not any("cost" in key or "price" in key for row in site.rows(Day(LAST).usage) for key in row)


def test_an_empty_day_is_asked_for_while_its_data_may_be_late_and_then_never_again(site):
    site.fill(PART, WHOLE)
    site.fill(GROWN, LAST + 3 * ONE_DAY)
    for now in (NOW, NOW, NOW + 2 * DAY):
        site.export(now=now)
        assert site.said == f"Skipped {EMPTY}: no data."
    site.export(now=NOW + 2 * DAY)
    assert site.said == "Nothing to export: each finished day is archived."
    site.set(selector='job="again"')  # what was empty for one question may not be for another
    site.export(now=NOW + 2 * DAY)
    assert site.journal.skipped == set()


def test_a_day_waits_ten_minutes_for_late_samples_and_a_missed_night_fixes_itself(site):
    site.fill(PART, EMPTY)
    site.export(now=START + 4 * DAY + 599)
    assert Day(GROWN).usage not in site.files
    with pytest.raises(UsageFailure, match="10m after it ends"):
        site.export(now=START + 4 * DAY + 599, date=GROWN)
    site.export()
    assert site.files.keys() == paths_of(*DATES)


def test_with_no_finished_day_yet_it_says_so_and_succeeds(site, hub, repo):
    site.set(repo=repo)
    site.export(now=START + 20 * HOUR)
    assert not hub.exists(repo)
    assert (site.said, site.files) == ("Nothing to export: Prometheus has no finished day of GPU data.", {})


def test_snapshots_hold_the_bundles_expressions_and_the_users_with_no_rule_installed(site):
    site.set(queries={"mine": "odd"}, formats=("xls",))
    site.export(date=WHOLE)
    used = site.rows(Day(WHOLE).snapshot, query="cluster:gputally_gpus_used:sum")
    assert [row["value"] for row in used] == approx([0.25] * 96)
    assert [row["value"] for row in site.rows(Day(WHOLE).snapshot, query="mine")] == [1] * 96
    assert xlrd.open_workbook(site.root / Day(WHOLE).report("xls")).sheet_by_index(0).nrows == 97
    assert Day(WHOLE).report("xlsx") not in site.files


def test_a_slip_in_one_of_the_users_queries_is_an_error_that_costs_no_day(site):
    site.set(queries={"slip": "sum(", "mine": "odd"})
    with pytest.raises(UsageFailure, match="'slip' is left out"):
        site.export(date=WHOLE)
    assert site.files.keys() == paths_of(WHOLE)
    assert site.rows(Day(WHOLE).snapshot, query="mine")


def test_an_archived_day_is_left_alone_and_force_says_when_coverage_falls(site, hub, repo):
    site.set(repo=repo)
    site.fill(PART, LAST)
    site.export()
    before = site.files
    site.export(date=PART)
    assert (site.lines[0], site.files) == (f"{PART} is already archived: --force writes it again.", before)
    site.export(force=True)
    assert f"Kept {PART} as it is" in site.said
    assert site.files[Day(PART).usage] == before[Day(PART).usage]
    assert site.files[Day(LAST).usage] != before[Day(LAST).usage]
    shutil.rmtree(site.root / "usage")  # the old coverage now comes from the Hub
    site.export(date=PART, force=True)
    assert "12.0 GPU-hours observed, coverage 100.0%, lower than the archived 48.0 and 100.0%" in site.said
    assert hub.files(repo)[Day(PART).usage] == site.files[Day(PART).usage] != before[Day(PART).usage]


def test_a_source_that_knows_no_gpu_count_is_not_said_to_have_observed_nothing(tmp_path):
    node = Node("one", gpus=2, jobs=[Job("alice", 0, START, START + 2 * DAY, use=0.25)])
    *_, allocation = Scraped(node, scrapes(START, START + DAY + 1, 60)).runai_second()
    with HeadOnlyPrometheus(tmp_path / "prometheus") as server:
        write(server, [allocation])
        site = Site(tmp_path / "archive", server.url, NOW, source="runai")
        site.export(date=FIRST)
    assert site.lines == [f"Archived {FIRST}: observed hours and coverage unknown."]
    [alice] = site.rows(Day(FIRST).usage, table="owners", owner="alice")
    assert alice["allocated_gpu_hours"] == approx(24, rel=0.005)


def test_a_forced_day_whose_push_failed_replaces_the_hubs_at_the_next_run(site, hub, repo):
    site.set(repo=repo)
    site.fill(WHOLE)
    site.push()
    hub.fail("/commit/", 403)
    with pytest.raises(Failure, match="answered 403"):
        site.export(date=WHOLE, force=True)
    site.export(date=WHOLE)
    assert (hub.files(repo), len(hub.commits(repo))) == (site.files, 2)


def test_a_dry_run_shows_what_would_happen_and_touches_nothing(site, hub, repo):
    site.set(repo=repo)
    site.export(dry_run=True, date=WHOLE)
    assert site.lines == [
        f"Would archive {WHOLE}: 48.0 GPU-hours observed, coverage 100.0%.",
        f"Would push what is new to {repo}, a new private repo.",
    ]
    assert (site.root.exists(), hub.exists(repo)) == (False, False)


@pytest.mark.parametrize("hub_answers", [True, False])
def test_a_host_with_an_empty_disk_does_not_swap_a_full_day_for_a_thin_one(site, hub, repo, hub_answers):
    site.set(repo=repo)
    site.fill(PART, GROWN, edit=on_host("one"))
    site.push()
    full = hub.files(repo)
    shutil.rmtree(site.root)
    if not hub_answers:
        hub.fail("", 503, times=-1)
        with pytest.raises(Failure, match="answered 503"):
            site.export()
        hub.heal()
    site.export()
    assert full.items() <= hub.files(repo).items()
    assert hub.files(repo).keys() == paths_of(*DATES)
    assert ("this disk lacks" if hub_answers else "differs from ours, and stays") in site.said


def test_the_demos_days_go_only_into_the_demos_own_archive(tmp_path):
    with Prometheus(tmp_path / "prometheus") as server:
        write(server, Node("one", gpus=1).series(scrapes(START, START + HOUR), cluster="simulated"))
        site = Site(tmp_path / "archive", server.url, NOW)
        with pytest.raises(Failure, match="the demo's simulated GPUs"):
            site.export(date=FIRST)
        assert site.files == {}
        site.set_report(notice="Simulated data")
        site.export(date=FIRST)
    assert site.files.keys() == paths_of(FIRST) - {Day(FIRST).rows_in("workloads")}  # nobody held a GPU


def test_a_renamed_site_does_not_archive_its_old_days_again(site):
    site.export(date=WHOLE)
    site.set(site="lab1")
    site.export(date=WHOLE)
    assert site.said == f"Skipped {WHOLE}: {Day(WHOLE).usage} already holds these GPUs."


def test_no_hour_is_archived_twice_when_the_time_zone_changes(site):
    site.export(date=GROWN)
    site.set_report(timezone="Asia/Tokyo")
    site.export(date=LAST)
    assert site.report(GROWN, LAST).totals["observed_gpu_hours"] == approx(3 * (24 + 15))


def test_a_full_disk_at_any_point_leaves_whole_files_and_the_next_run_completes_the_day(site, monkeypatch):
    site.export(date=WHOLE)
    clean, sync, syncs_left = site.files, os.fsync, 0

    def fsync(descriptor):
        nonlocal syncs_left
        if (syncs_left := syncs_left - 1) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    for room in range(5):  # the journal, the snapshot, the workbook twice, the usage rows
        shutil.rmtree(site.root)
        syncs_left = room
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            with pytest.raises(Failure, match="no space left on device"):
                site.export(date=WHOLE)
        assert site.files.items() <= clean.items()
        assert not list(site.root.rglob("*.partial"))
        site.export(date=WHOLE)
        assert site.files == clean


def test_a_second_run_waits_for_the_first(user):
    config = Site(user.archive).config.archive
    with opened(config, print):
        second = user.enter_context(
            Program([*user.command, "export", "--date", WHOLE], user.home / "log", env=user.env)
        )
        second.wait_until(lambda: "Waiting for another run" in second.output)
        assert not (user.archive / "usage").exists()
        with pytest.raises(Failure, match="Another run is still working"):
            Site(user.archive, now=NOW, timeout=0.1).export()
    assert second.process.wait(120) == 0


def test_a_refused_token_is_one_sentence_with_the_day_safe_on_disk_and_shows_in_the_series(user, hub, repo):
    textfile = user.home / "export.prom"
    user.env["GPUTALLY_ARCHIVE_TEXTFILE"] = str(textfile)
    error = user.fails("export", "--date", WHOLE, env={"HF_TOKEN": "hf_revoked"})
    assert error.startswith(f"Cannot read {repo} on the Hub (it refused the token): set HF_TOKEN")
    assert Site(user.archive).files.keys() == paths_of(WHOLE)
    failed = Scrape(textfile.read_text())
    assert (failed.value("export_up"), failed.value("export_push_backlog")) == (0, 1)
    assert failed.value("export_last_success_timestamp_seconds") is None

    user.succeeds("export", "--date", WHOLE)
    subprocess.run([require("promtool"), "check", "metrics"], input=textfile.read_bytes(), check=True)
    exporter = user.serve(env={"PYTHONPROFILEIMPORTTIME": "1"})
    for scrape in (Scrape(textfile.read_text()), exporter.scrape_until(lambda s: s.samples("export_up"))):
        assert (scrape.value("export_up"), scrape.value("export_push_backlog")) == (1, 0)
        assert scrape.value("export_newest_day_timestamp_seconds") == START + 2 * DAY
        assert scrape.value("export_last_success_timestamp_seconds") > NOW
    assert "gputally.common.export_journal" in exporter.output
    assert "huggingface_hub" not in exporter.output


def test_a_failure_after_a_success_is_on_the_status_page_with_its_fix_and_no_token(user, hub, repo):
    user.succeeds("export", "--date", WHOLE)
    user.fails("export", "--date", WHOLE, env={"HF_TOKEN": "hf_revoked"})
    assert "hf_revoked" not in (user.archive / ".export.json").read_text()
    exporter = user.serve()
    scrape = exporter.scrape_until(lambda scrape: scrape.samples("export_up"))
    # The export has an alert of its own, which is more patient than that of a collector.
    assert (scrape.value("export_up"), scrape.value("collector_up", collector="archive")) == (0, 1)
    top = http.get(exporter.url, timeout=30).text.partition('id="figures"')[0]
    for text in (">failed<", f"Cannot read {repo} on the Hub (it refused the token)", "set HF_TOKEN"):
        assert text in top


def test_a_day_without_data_and_an_unwritable_archive_are_one_sentence(user):
    assert f"has no GPU data for {EMPTY}" in user.fails("export", "--date", EMPTY)
    assert Site(user.archive).files == {}
    error = user.fails("export", env={"GPUTALLY_ARCHIVE_DIRECTORY": str(user.config_file / "below")})
    assert error.startswith("Cannot write in")


def test_earlier_days_are_pushed_even_when_prometheus_is_unreachable(user, hub, repo):
    Site(user.archive).fill(WHOLE)
    assert "Prometheus" in user.fails("export", "--prometheus", f"127.0.0.1:{free_port()}")
    assert hub.files(repo).keys() == paths_of(WHOLE)


RELEASED = Path(__file__).parent / "fixtures/format-1"
LOAD = """
import json, sys, datasets
datasets.config.USE_PARQUET_EXPORT = False
names = ("usage", "snapshots", "workloads")
tables = {name: datasets.load_dataset(sys.argv[1], name)["train"].to_list() for name in names}
print(json.dumps(tables, default=str))
"""


def test_datasets_loads_days_in_which_gpus_labels_and_site_changed_and_a_value_was_nan(site, user, hub, repo):
    shutil.copytree(RELEASED, site.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    site.set(repo=repo, queries={"mine": "odd"})
    site.export(date=WHOLE)
    site.set(site="lab1")
    site.export(date=LAST)
    env = user.env | {"HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    loaded = subprocess.run(
        [sys.executable, "-c", LOAD, repo], env=env, capture_output=True, text=True, check=False
    )
    assert loaded.returncode == 0, loaded.stderr
    tables = json.loads(loaded.stdout)
    old = [row for row in tables["usage"] if row["day"] == "2026-03-01"]
    assert [row["dormant_gpu_hours"] for row in old] == [None] * old[0]["file_rows"]
    tables["usage"] = [row for row in tables["usage"] if row not in old]
    held = [(row["day"], row["allocated_gpu_hours"]) for row in tables["workloads"]]
    assert (
        held
        == [(row["day"], row["allocated_gpu_hours"]) for row in tables["usage"] if row["table"] == "owners"]
        != []
    )
    totals = [row for row in tables["usage"] if row["table"] == "totals"]
    assert [(row["day"], row["site"], row["cluster"], row["observed_gpu_hours"]) for row in totals] == [
        (str(WHOLE), "", "", approx(48)),
        (str(LAST), "lab1", "", approx(48)),
        (str(LAST), "lab1", "lab", approx(24)),
    ]
    assert len(tables["usage"]) == len(site.rows(Day(WHOLE).usage) + site.rows(Day(LAST, "lab1").usage))
    mine = [
        (row["site"], row["value"], "new_label" in row["labels"])
        for row in tables["snapshots"]
        if row["query"] == "mine"
    ]
    assert mine == [("", 1.0, False)] * 96 + [("lab1", None, True)] * 96


def test_sacct_files_that_cannot_be_read_keep_no_day_out_of_the_archive(tmp_path):
    times = scrapes(START, START + DAY, 120)
    card = {"UUID": "GPU-1", "gpu": 0, "Hostname": "hpc1", "hpc_job": 7}
    with HeadOnlyPrometheus(tmp_path / "prometheus") as server:
        write(server, [stored("DCGM_FI_DEV_GPU_UTIL", card, times, 50)])
        site = Site(tmp_path / "archive", server.url, NOW)
        site.set_report(slurm_jobs=tmp_path / "*.txt")
        with pytest.raises(UsageFailure, match="No file matches"):
            site.export(date=FIRST)
    assert Day(FIRST).report("xlsx") in site.files
    (tmp_path / "jobs.txt").write_text("JobIDRaw|User|Account\n7|alice|physics\n")
    [owner] = site.report(FIRST, FIRST).rows["owners"]
    assert (owner["owner"], owner["team"]) == ("alice", "physics")
