"""`report` and `snapshot` as users run them, on a real Prometheus."""

import csv
import datetime
import json
import os
import pty
import resource
import subprocess
import time

import openpyxl
import pytest
import xlrd

from gputally.common.errors import Failure
from gputally.query.period import Period
from gputally.reports import snapshot
from tests.rigs.history import (
    DAY,
    HOUR,
    HeadOnlyPrometheus,
    Job,
    Node,
    Prometheus,
    client_of,
    scrapes,
    stored,
    utc,
    write,
)
from tests.rigs.hub import Hub
from tests.rigs.loopback import Scripted, hangs

SPRING, AUTUMN = (utc("2025-03-29"), utc("2025-04-01")), (utc("2025-09-30"), utc("2025-11-02"))
PLAIN = ("--date", "2025-10-10")
ODD_QUERY = 'label_replace(vector(1), "note", "=\\"{a}\\",b", "", "")'


def world():
    """Two GPUs: one held throughout at half use, and one that `=1+1` holds idle for 90 minutes."""
    jobs = [
        Job("alice", 0, SPRING[0], AUTUMN[1], use=0.5, model="qwen", tokens_per_second=100),
        Job("=1+1", 1, utc("2025-10-10T18:00"), utc("2025-10-10T19:30"), use=0),
    ]
    node = Node("box", gpus=2, jobs=jobs, price=2.0, down=[(SPRING[1], AUTUMN[0])])
    times = [*scrapes(*SPRING, 60), *scrapes(*AUTUMN, 300)]
    yield from node.series(times, cluster="lab")
    card = {"UUID": "GPU-box-0", "gpu": 0, "modelName": "NVIDIA H100", "Hostname": "box"}
    yield stored("DCGM_FI_DEV_GPU_UTIL", card, scrapes(utc("2025-03-31"), utc("2025-03-31T02:00")), 50)
    yield stored("temperature", {"room": "é"}, scrapes(utc("2025-10-10"), utc("2025-10-12"), 300), 1.234e-12)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server:
        write(server, world())
        yield server


@pytest.fixture
def reader(user, prometheus):
    user.configure(prometheus={"url": prometheus.url})
    return user


def report(user, *arguments, **options):
    user.succeeds("report", *arguments, "-o", "r.json", **options)
    return json.loads((user.home / "r.json").read_text())


def files_in(user):
    return {path.name: path.read_bytes() for path in user.home.iterdir() if path.is_file()}


def test_a_days_report_is_printed_and_written_to_every_file(reader):
    names = [f"day.{ending}" for ending in ("xlsx", "xls", "csv", "jsonl", "json", "html")]

    result = reader.succeeds("report", *PLAIN, *(word for name in names for word in ("-o", name)))

    document = json.loads((reader.home / "day.json").read_text())
    totals, [model] = document["totals"], document["models"]
    assert [totals[f"{part}_gpu_hours"] for part in ("observed", "allocated", "used")] == [48, 25.5, 12]
    assert [totals[key] for key in ("cost", "idle_cost", "free_cost", "coverage")] == [51, 27, 45, 1]
    assert (model["generated_tokens"], model["joules_per_token"]) == (100 * DAY, 3)
    assert model["cost_per_million_tokens"] == pytest.approx(48 / 8.64)
    assert sorted(files_in(reader)) == sorted(names)
    assert ["=1+1", "user", "1.50", "0.00", "1.50", "0.0%", "3.00", "3.00"] in map(
        str.split, result.stdout.splitlines()
    )
    assert result.stderr == ""
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize(
    ("zone", "period", "hours", "first"),
    [
        ("Europe/Berlin", ("--date", "2025-03-30"), 23, "2025-03-29 23:00:00"),
        ("Europe/Berlin", ("--date", "2025-10-26"), 25, "2025-10-25 22:00:00"),
        ("Asia/Kolkata", ("--date", "2025-10-11"), 24, "2025-10-10 18:30:00"),
        ("Europe/Berlin", ("--month", "2025-10"), 31 * 24 + 1, "2025-09-30 22:00:00"),
    ],
)
def test_days_follow_the_named_zone_through_the_files(reader, zone, period, hours, first):
    document = report(reader, *period, "--timezone", zone, "--step", "1h", "-o", "r.xlsx")

    book = openpyxl.load_workbook(reader.home / "r.xlsx", read_only=True)
    timeline, days = list(book["Sheet 1"].values)[1:], list(book["Days"].values)[1:]
    owners = {row["owner"]: row["allocated_gpu_hours"] for row in document["owners"]}
    assert (document["totals"]["observed_gpu_hours"], document["totals"]["coverage"]) == (2 * hours, 1)
    assert owners["alice"] == len(timeline) == sum(day[1] for day in days) == hours
    assert (str(timeline[0][0]), timeline[0][4].time()) == (first, datetime.time())
    assert timeline[-1][4].time() == datetime.time(23)
    if zone == "Asia/Kolkata":  # the idle job began half an hour before this day
        assert owners["=1+1"] == 1


def test_a_period_that_reaches_past_the_servers_data_says_so(reader):
    document = report(reader, "--start", "2025-03-28T22:00", "--end", "2025-03-29T02:00")

    assert "nothing before 2025-03-29 00:00" in document["warnings"][0]
    assert document["totals"]["observed_gpu_hours"] == 4


def test_half_a_minute_is_a_period(reader):
    document = report(reader, "--start", "2025-10-10T12:00:00Z", "--end", "2025-10-10T12:00:30Z")

    assert document["totals"]["used_gpu_hours"] == pytest.approx(15 / 3600)
    assert [row["used_gpus"] for row in document["timeline"]] == [pytest.approx(0.5)]


def test_auto_says_which_source_it_took_and_which_others_it_saw(reader):
    hour = ("--start", "2025-03-31T00:30", "--end", "2025-03-31T01:30")

    assert "Source: gputally; also seen: dcgm" in reader.succeeds("report", *hour).stdout
    chosen = report(reader, *hour, "--source", "dcgm")
    assert (chosen["source"], chosen["totals"]["observed_gpu_hours"]) == ("dcgm", 1)


def test_a_full_disk_is_one_sentence_and_leaves_the_old_file(reader):
    (reader.home / "old.xlsx").write_text("old")

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    error = reader.fails(
        "report", *PLAIN, "--step", "1d", "-o", "old.xlsx", "-o", "r.xls", preexec_fn=small_files
    )

    assert "file too large" in error
    assert files_in(reader) == {"old.xlsx": b"old"}


def test_a_selector_narrows_the_report_and_is_named_in_it(reader):
    assert report(reader, *PLAIN, "--selector", "cluster=lab")["selector"] == 'cluster="lab"'
    assert 'cluster="prod"' in reader.fails("report", *PLAIN, "--selector", "cluster=prod")


@pytest.mark.parametrize("command", ["report", "snapshot"])
def test_a_day_without_data_writes_nothing_and_the_first_one_points_to_today(reader, command):
    assert "--date today" in reader.fails(command, "-o", "out.csv")
    assert "--date today" not in reader.fails(command, "--date", "2024-01-01", "-o", "out.csv")
    assert files_in(reader) == {}


def test_a_period_that_has_not_ended_says_so(user, tmp_path):
    now = time.time()
    with Prometheus(tmp_path) as server:
        write(server, Node("box", gpus=1).series(scrapes(now - 1800, now, 15)))

        document = report(user, "--prometheus", server.url, "--start", now - 600, "--end", now + DAY)

    assert "has not ended" in document["warnings"][0]
    assert len(document["timeline"]) == 1


_PARTIAL = b'{"status": "success", "data": [], "warnings": ["partial response: store a is down"]}'


@pytest.mark.parametrize("command", ["report", "snapshot"])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "refused"),
        ((200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), "HTML|web page"),
        ((401, b"Unauthorized", {"Content-Type": "text/plain"}), "401"),
        (hangs, "prometheus.timeout"),
        ((200, _PARTIAL, {"Content-Type": "application/json"}), "store a is down"),
    ],
    ids=["unreachable", "html", "401", "time-out", "partial"],
)
def test_a_servers_fault_is_named_and_leaves_the_old_file(user, command, answer, cause):
    timeout = "0.3s" if answer is hangs else "60s"
    url = user.enter_context(Scripted(answer)).url if answer else user.prometheus_url
    user.configure(prometheus={"url": url, "timeout": timeout})
    (user.home / "old.xlsx").write_text("old")

    error = user.fails(command, *PLAIN, "-o", "old.xlsx", "-o", "new.csv")

    assert any(words in error for words in cause.split("|")), error
    assert files_in(user) == {"old.xlsx": b"old"}


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("report", "-o", "missing/r.csv"), 1, "its folder does not exist"),
        (("snapshot", "-o", "old.xls/r.csv"), 1, "not a directory"),
        (("report", "-o", "r.pdf"), 2, ".xlsx"),
        (("snapshot", "-o", "r.html"), 2, ".jsonl"),
        (("report", "--month", "2025-10", "--step", "30s"), 2, "65,535 rows"),
        (("report", "--timezone", "Europe/Berln"), 2, "Europe/Berlin"),
        (("report", "--from-archive", "--source", "auto"), 2, "reads no server"),
        (("snapshot", "--push"), 2, "archive.repo"),
        (("snapshot", "--query", 'up{job="a"}'), 2, "NAME=PROMQL"),
        (("snapshot", "--query", "a=up", "--query", "a=1"), 2, "same name"),
    ],
)
def test_what_is_sure_to_fail_is_refused_before_any_query(user, arguments, status, cause):
    (user.home / "old.xls").write_text("old")

    assert cause in user.fails(*arguments, "-o", "old.xls", status=status)
    assert files_in(user) == {"old.xls": b"old"}


def test_progress_shows_on_a_terminal(reader):
    ours, theirs = pty.openpty()
    command = [*reader.command, "report", *PLAIN]
    with subprocess.Popen(
        command, env=reader.env | {"TERM": "xterm"}, stdout=subprocess.DEVNULL, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        try:
            while piece := os.read(ours, 4096):
                shown += piece
        except OSError:  # how a terminal says that the program has left
            os.close(ours)

    assert b"Reading days" in shown


def test_a_report_from_the_archive_needs_no_prometheus(reader):
    reader.succeeds("export", *PLAIN)
    reader.configure(report={"prices": {"H100": 10}})

    document = report(reader, "--from-archive", "--start", "2025-10-10", "--end", "2025-10-12")

    assert (document["totals"]["cost"], document["totals"]["coverage"]) == (255, 0.5)
    assert any("2025-10-11" in warning for warning in document["warnings"])


def test_a_snapshot_has_the_same_rows_in_every_format_with_text_as_text(reader):
    queries = ("--query", "-heat=temperature", "--query", f"odd={ODD_QUERY}", "--query", "nan=vector(0)/0")
    outputs = (word for ending in ("jsonl", "csv", "xlsx", "xls") for word in ("-o", f"s.{ending}"))

    result = reader.succeeds(
        "snapshot", *PLAIN, "--step", "12h", *queries, "--query", "none=nothing", *outputs
    )

    expected = [
        [name, labels, value]
        for name, labels, value in (
            ("-heat", '{"__name__": "temperature", "room": "é"}', 1.234e-12),
            ("odd", json.dumps({"note": '="{a}",b'}), 1),
            ("nan", "{}", None),
        )
        for _ in range(2)
    ]
    lines = [json.loads(line) for line in (reader.home / "s.jsonl").read_text().splitlines()]
    assert list(lines[0]) == ["ts", "site", "query", "labels", "value"]
    assert [line["ts"] for line in lines] == ["2025-10-10T00:00:00Z", "2025-10-10T12:00:00Z"] * 3
    assert [list(line.values())[2:] for line in lines] == expected
    assert [list(row[2:]) for row in openpyxl.load_workbook(reader.home / "s.xlsx").active.values][
        1:
    ] == expected
    old = xlrd.open_workbook(reader.home / "s.xls").sheet_by_index(0)
    assert [[cell or None for cell in old.row_values(row, 2)] for row in range(1, old.nrows)] == expected
    rows = list(csv.reader((reader.home / "s.csv").read_text("utf-8-sig").splitlines()))
    assert [row[3] for row in rows[1:]] == [labels for _, labels, _ in expected]
    assert rows[1][2] == "'-heat"
    assert "'none' found nothing" in result.stderr


def test_a_snapshot_past_the_servers_limit_of_points_has_each_once(reader):
    reader.succeeds("snapshot", *PLAIN, "--step", "7s", "--query", "clock=time()", "-o", "s.jsonl")

    values = [json.loads(line)["value"] for line in (reader.home / "s.jsonl").read_text().splitlines()]
    assert values == list(range(int(utc("2025-10-10")), int(utc("2025-10-11")), 7))


def test_a_snapshot_of_a_first_minute_of_data_takes_a_finer_step(reader):
    first = utc("2025-10-10") + 1805
    query = f"new=vector(time()) > {first} < {first + 30}"

    result = reader.succeeds("snapshot", *PLAIN, "--query", query, "-o", "s.jsonl")

    values = [json.loads(line)["value"] for line in (reader.home / "s.jsonl").read_text().splitlines()]
    assert values == [first + 5, first + 15, first + 25]
    assert "3 rows, 10s apart" in result.stdout


def test_a_query_that_does_not_parse_is_named(reader):
    assert "'broken'" in reader.fails("snapshot", "--query", "broken=sum(", "-o", "s.csv", status=2)


@pytest.mark.usefixtures("capped")
def test_a_snapshot_of_too_many_rows_is_refused(prometheus, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_SNAPSHOT_ROWS", 95)

    with client_of(prometheus) as client, pytest.raises(Failure, match="limit of 95 rows"):
        list(snapshot.snapshot_table(client, Period(0, DAY), 900, {"one": "1"}).rows)


def test_the_bundles_snapshot_needs_no_rule_and_is_pushed_to_the_hub(user, tmp_path):
    start = utc("2025-10-10")
    node = Node("box", gpus=2, jobs=[Job("alice", 0, 0, start + DAY, use=0.5)], gpu_model="Simulated H100")
    period = ("--start", start, "--end", start + HOUR, "--push", "-o", "hour.jsonl")
    with Prometheus(tmp_path / "prometheus") as server, Hub(tmp_path / "hub") as hub:
        write(server, node.series(scrapes(start - 600, start + HOUR)))
        archive = {"repo": "acme/usage", "queries": {"mine": "vector(7)"}}
        user.configure(prometheus={"url": server.url}, archive=archive)

        user.succeeds("snapshot", *period, env=hub.env())
        pushed = hub.files("acme/usage")["queries/hour.jsonl"]
        assert "token" in user.fails("snapshot", *period, env=hub.env(token="hf_wrong"))

    assert (
        pushed
        == (user.home / "hour.jsonl").read_bytes()
        == (user.archive / "queries/hour.jsonl").read_bytes()
    )
    rows = [json.loads(line) for line in pushed.splitlines()]
    for name, value in {"cluster:gputally_gpus_used:sum": 0.5, "mine": 7}.items():
        assert [row["value"] for row in rows if row["query"] == name] == pytest.approx([value] * 4)
    assert all("Simulated" in row["notice"] for row in rows)
