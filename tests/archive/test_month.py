"""Thirty days in a real Prometheus: runs that are killed, and a month that outlives the server."""

import datetime
import json
import random
import shutil
import signal
import sys

import pytest

from gputally.query.period import ONE_DAY, midnight
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, Job, Node, scrapes, write
from tests.rigs.hub import files_under
from tests.rigs.programs import Program

FIRST = datetime.datetime.now(datetime.UTC).date() - 31 * ONE_DAY
START = midnight(FIRST, "UTC")
MONTH = ("--start", FIRST, "--end", FIRST + 30 * ONE_DAY)

# The command line, killed just before its Nth step that others can see.
DOOMED = """
import os, sys
from gputally.cli import main
steps = int(os.environ["STEPS"])
def count(event, details):
    global steps
    if event == "os.rename" or event in ("open", "os.chmod") and ".partial" in str(details[0]):
        steps -= 1
        if steps == 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


def leaves(value, path=()):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: leaf for name, item in items for key, leaf in leaves(item, (*path, name)).items()}
    return {path: value}


def rounded(report):
    return {
        path: pytest.approx(leaf, 1e-6, 1e-6) if isinstance(leaf, float) else leaf
        for path, leaf in leaves(report).items()
    }


@pytest.mark.timeout(600)
def test_killed_runs_archive_what_a_clean_one_does_and_the_month_outlives_prometheus(
    user, hub, repo, tmp_path
):
    jobs = [
        Job("alice", 0, START + 5 * HOUR, START + 12.3 * DAY, use=0.4),
        Job("llama", 0, START + 14 * DAY, START + 29 * DAY, use=0.7, model="qwen", tokens_per_second=20),
    ]
    node = Node("one", gpus=1, jobs=jobs, down=[(START + 20.2 * DAY, START + 20.4 * DAY)])
    user.env |= hub.env()
    with HeadOnlyPrometheus(tmp_path / "prometheus") as server:
        write(server, node.series(scrapes(START, START + 30 * DAY + 1, 150)))
        prices = {"prices": {"H100": 2.5}, "teams": {"research": ["alice"]}}
        user.configure(prometheus={"url": server.url}, report=prices)
        user.succeeds("report", *MONTH, "-o", "before.json")
        beside = user.env | {"GPUTALLY_ARCHIVE_DIRECTORY": str(user.home / "clean")}
        clean_run = user.enter_context(Program([*user.command, "export"], user.home / "log", env=beside))

        plain, user.command = user.command, [sys.executable, "-c", DOOMED]
        chance, left_by_kills = random.Random(2), []
        while (run := user.run("export", env={"STEPS": str(chance.randint(1, 80))})).returncode:
            assert run.returncode == -signal.SIGKILL, run.stderr
            left_by_kills.append(files_under(user.archive))
        assert clean_run.process.wait() == 0, clean_run.output
        clean = files_under(user.home / "clean")
        assert len(clean) == 1 + 30 * 3 + 13 + 15  # the card, each day, and the days of each job's workload
        assert len(left_by_kills) >= 8
        assert all(files.items() <= clean.items() for files in left_by_kills)
        assert files_under(user.archive) == clean
        assert not list(user.archive.rglob("*.partial"))

        user.command, user.env["GPUTALLY_ARCHIVE_REPO"] = plain, repo
        user.succeeds("export")
    shutil.rmtree(tmp_path / "prometheus")
    shutil.rmtree(user.archive)

    user.succeeds("restore")
    user.succeeds("report", "--from-archive", *MONTH, "-o", "after.json")
    before, after = (json.loads((user.home / f"{name}.json").read_text()) for name in ("before", "after"))
    assert leaves(after) == rounded(before)
    truth = node.truth(START, START + 30 * DAY)
    assert after["totals"]["used_gpu_hours"] == pytest.approx(truth.used, rel=1e-3)
    assert after["totals"]["cost"] == pytest.approx(2.5 * truth.allocated, rel=1e-3)
