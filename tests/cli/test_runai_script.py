"""The cron job of the Run:ai report, with its .env unchanged."""

import datetime
import time

import pandas as pd
import pytest

from tests.rigs.history import HOUR, Prometheus, scrapes, stored, write

pytestmark = pytest.mark.filterwarnings("ignore:The xlrd engine is deprecated")

NOW = int(time.time())
START = NOW // HOUR * HOUR - 3 * HOUR
COLUMNS = ["Timestamp", "Allocated GPUs", "Used GPUs", "GPU Count"]


def iso(moment):
    return datetime.datetime.fromtimestamp(moment, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Four GPUs. A job holds two at 80%, and another waits for eight."""
    times = scrapes(NOW - 25 * HOUR, NOW, 30)
    series = []
    for group, gpus, phase in (("train", 2, "Running"), ("queued", 8, "Pending")):
        labels = {"pod_group_uuid": group, "project": "ml"}
        series += [stored("runai_allocated_gpus", labels, times, gpus)]
        series += [stored("runai_pod_group_phase_with_info", labels | {"phase": phase}, times, 1)]
    for gpu in range(4):
        labels = {"node": "n1", "gpu": gpu}
        pod = {"pod_name": "train-0", "pod_namespace": "runai-ml"} if gpu < 2 else {}
        series += [stored("runai_node_gpu_utilization", labels | pod, times, 80 if pod else 0)]
        series += [stored("runai_node_gpu_last_not_idle_time", labels, times, NOW)]
    with Prometheus(tmp_path_factory.mktemp("prometheus")) as server:
        write(server, series)
        yield f"{server.url}/api/v1/query_range"


def old_reader(user):
    return pd.read_excel(user.home / "stats.xls", sheet_name="Sheet 1")


def test_a_reader_of_the_old_file_reads_the_new_one(user, url):
    settings = f"PROMETHEUS_URL={url}\nSTART={iso(START)}Z\nEND='{iso(START + 2 * HOUR)}'\nSTEP=30m\n"
    (user.home / ".env").write_text(settings)

    user.succeeds("report", "-o", "stats.xls", "--timezone", "Asia/Tokyo")

    sheet = old_reader(user)
    assert list(sheet.columns[:4]) == COLUMNS
    assert [stamp.isoformat() for stamp in sheet["Timestamp"]] == [
        iso(START + 1800 * row) for row in range(4)
    ]
    assert sheet[[*COLUMNS[1:], "Utilization %"]].to_numpy().tolist() == [pytest.approx([2, 1.6, 4, 40])] * 4


def test_with_no_period_it_covers_the_last_24_hours_and_says_so(user, url):
    before = int(time.time())

    result = user.succeeds("report", "-o", "stats.xls", env={"PROMETHEUS_URL": url, "START": ""})

    stamps = old_reader(user)["Timestamp"]
    assert len(stamps) == 96
    assert iso(before - 24 * HOUR) <= stamps[0].isoformat() <= iso(time.time() - 24 * HOUR)
    assert "last 24 hours" in result.stdout


def test_flags_beat_the_scripts_variables(user, url):
    variables = {"PROMETHEUS_URL": "not a url", "START": "nonsense", "STEP": "nonsense"}
    flags = ("--prometheus", url, "--start", START, "--end", START + HOUR, "--step", "1h")

    user.succeeds("report", "-o", "stats.xls", *flags, env=variables)

    assert len(old_reader(user)) == 1
    assert user.fails(
        "report", "-o", "stats.xls", env=variables | {"PROMETHEUS_URL": url}, status=2
    ).startswith("START:")


def test_variables_meant_for_other_tools_do_not_change_a_report(user, url):
    period = ("--start", START, "--end", START + HOUR)
    user.configure(prometheus={"url": url})

    user.succeeds("report", *period, env={"PROMETHEUS_URL": "not a url"})
    user.succeeds("report", *period, "-o", "stats.xls", env={"STEP": "nonsense"})

    assert len(old_reader(user)) == 4
