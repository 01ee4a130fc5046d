"""The days' rows on the mock Hub, through the real client."""

import json
import os
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from gputally.common.findings import Level
from gputally.config import Config
from gputally.config.outputs import FilesConfig, OutputsConfig
from gputally.hub.dataset import Dataset
from gputally.outputs import live_files
from gputally.outputs.live_files import hub_mirror
from gputally.outputs.live_files.day_files import DayFiles
from tests.rigs.live_files import Box
from tests.rigs.logs import strict_json
from tests.rigs.programs import wait_until


class Site:
    def __init__(self, hub, folder):
        self.hub, self.repo = hub, f"acme/r{time.time_ns()}"
        self.folder = folder / "out"
        self.folder.mkdir()
        self.days = DayFiles(self.folder)
        self.mirror = hub_mirror.HubMirror(self.days, self.repo, 3600, folder / "scratch")

    def add(self, day, *numbers, **more):
        for number in numbers:
            self.days.append(row(day, number) | more)

    def put(self, day, *numbers, **more):
        if not self.hub.exists(self.repo):
            self.hub.create(self.repo, private=False)
        text = "".join(json.dumps(row(day, number) | more) + "\n" for number in numbers)
        self.hub.put(self.repo, {f"metrics/{name(day)}": text})

    def push(self):
        return self.mirror.push(Dataset(self.repo, 120, tries=3))

    def on_hub(self, day):
        return numbers_in(self.hub.files(self.repo).get(f"metrics/{name(day)}", b""))

    def here(self, day):
        return numbers_in((self.folder / name(day)).read_bytes())


def name(day):
    return f"metrics-2026-12-{day:02}.jsonl"


def row(day, number):
    return {"ts": f"2026-12-{day:02}T00:00:{number:02}+00:00", "number": number}


def numbers_in(data):
    return [strict_json(line)["number"] for line in data.splitlines()]


@pytest.fixture
def site(hub, tmp_path):
    return Site(hub, tmp_path)


def test_the_whole_day_goes_to_a_repo_that_is_made_for_it_and_only_when_it_changed(site):
    site.add(25, *range(40))
    assert site.push()
    assert site.push()
    assert site.on_hub(25) == list(range(40))
    assert site.hub.is_private(site.repo)
    assert len(site.hub.commits(site.repo)) == 1


def test_start_up_merges_both_ways_with_a_public_repo_whose_listing_is_paged(site):
    for day in range(1, 6):
        site.put(day, 1, 2, rate=float("inf"))
    site.put(25, 0, 3)
    site.hub.put(site.repo, {"README.md": "mine", "metrics/notes.txt": "mine"})
    site.hub.page_size(2)
    site.add(25, 1, 2, 4)
    assert site.push()
    assert site.here(25) == site.on_hub(25) == [0, 1, 2, 3, 4]
    assert (
        [site.here(day) for day in range(1, 6)] == [site.on_hub(day) for day in range(1, 6)] == [[1, 2]] * 5
    )
    assert site.hub.files(site.repo)["README.md"] == b"mine"
    assert len(os.listdir(site.folder)) == 6


@pytest.mark.parametrize(("match", "kind"), [("/resolve/", 500), ("/resolve/", 404), ("/tree/", 500)])
def test_after_a_failed_pull_a_thin_file_does_not_replace_a_fuller_one(site, match, kind):
    site.put(25, *range(30))
    site.add(25, 30)
    site.hub.fail(match, kind, times=-1)
    assert not site.mirror.push(Dataset(site.repo, 5, tries=1))
    assert site.on_hub(25) == list(range(30))
    assert site.mirror.findings[0].level is Level.FAILED
    site.hub.heal()
    assert site.push()
    assert site.on_hub(25) == list(range(31))


def test_a_lost_answer_or_a_folder_wiped_while_we_run_loses_and_doubles_nothing(site):
    site.add(25, 0, 1)
    site.hub.fail("/commit/", "drop_after")
    assert site.push()
    (site.folder / name(25)).unlink()
    site.add(25, 2)
    assert site.push()
    assert site.here(25) == site.on_hub(25) == [0, 1, 2]


@pytest.mark.usefixtures("capped")
def test_a_day_past_the_limits_is_left_as_it_is(site, monkeypatch):
    monkeypatch.setattr(hub_mirror, "MAX_DAY_BYTES", 500)
    monkeypatch.setattr(hub_mirror, "MAX_PULLED_DAYS", 2)
    site.put(1, 0)
    site.put(2, 0)
    site.put(25, *range(30))
    site.add(25, 30)
    assert site.push()
    assert sorted(os.listdir(site.folder)) == [name(2), name(25)]
    assert site.on_hub(25) == list(range(30))
    assert "larger than the limit" in site.mirror.findings[1].text


def test_a_failed_push_is_tried_again_soon_and_the_last_rows_go_at_shutdown(site, monkeypatch):
    monkeypatch.setattr(hub_mirror, "FIRST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(hub_mirror, "LAST_PUSH_SECONDS", 120)
    site.hub.fail("/commit/", 403)
    site.add(25, 0)
    site.mirror.push_soon()
    wait_until(lambda: site.on_hub(25) == [0])
    site.add(25, 1)
    site.mirror.close()
    assert site.on_hub(25) == [0, 1]


def test_the_days_last_rows_are_pushed_at_midnight(site, tmp_path):
    box = Box(tmp_path, repo=site.repo)
    path = f"metrics/{name(25)}"
    box.output.collect()
    wait_until(lambda: path in site.hub.files(site.repo))
    for hours in (1, 1, 12):
        box.now += timedelta(hours=hours)
        box.output.collect()
    wait_until(lambda: site.hub.files(site.repo)[path].count(b"\n") == 3)
    box.output.close()


def test_days_with_other_gpus_and_the_old_scripts_rows_load_as_one_dataset(site, tmp_path):
    site.put(1, 0, gpu0_util=5, rate=float("nan"))
    site.add(2, 0, gpu0_util=None, rate=0)
    assert site.push()
    site.add(3, 0, ts="2026-12-03T00:00:00.125+00:00", gpu0_util=7, gpu1_util=9, rate=2.5)
    assert site.push()
    load = (
        "import datasets, sys; rows = datasets.load_dataset(sys.argv[1])['train'];"
        "print(rows.select_columns(['gpu1_util', 'rate']).to_dict())"
    )
    offline = {"HF_HUB_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HOME": str(tmp_path / "cache")}
    repo = site.hub.folder / "datasets" / site.repo
    loaded = subprocess.run(
        [sys.executable, "-c", load, repo],
        env=os.environ | offline,
        capture_output=True,
        text=True,
        check=False,
    )
    assert loaded.stdout == "{'gpu1_util': [None, None, 9.0], 'rate': [None, 0.0, 2.5]}\n", loaded.stderr


def test_check_tries_the_token_and_writes_nothing(site):
    config = Config(outputs=OutputsConfig(files=FilesConfig(directory=site.folder, repo=site.repo)))
    assert "will create the repo" in list(live_files.check(config))[-1].text
    assert not site.hub.exists(site.repo)
    site.put(1, 0)
    assert "can push" in list(live_files.check(config))[-1].text


def test_todays_file_goes_first_and_alone_and_pulling_old_days_does_not_hold_up_its_next_push(site):
    for day in (1, 2, 3):
        site.put(day, 1)
    site.add(24, 1)
    site.add(25, 1)
    site.mirror = hub_mirror.HubMirror(site.days, site.repo, 0, site.folder.parent / "scratch")  # always due
    site.hub.fail("/commit/", 403, skip=1)
    assert not site.push()
    assert (site.on_hub(25), site.on_hub(24)) == ([1], [])
    for number, pulled in ((2, [3]), (3, [2, 3]), (4, [1, 2, 3])):
        site.add(25, number)
        assert site.push()
        assert site.on_hub(25)[-1] == number
        assert site.days.names() == [name(day) for day in (*pulled, 24, 25)]
