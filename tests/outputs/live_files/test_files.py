"""What the live files say, with the clock passed in."""

import json
import os
from datetime import UTC, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.findings import Level
from gputally.ledger.llm.samples import BackendStatus
from gputally.outputs import live_files
from gputally.outputs.live_files import analytics
from gputally.outputs.live_files.day_files import MAX_ROW_BYTES, DayFiles
from gputally.series import gpus
from gputally.sources.llm.readings import BackendReading, ModelReading, State
from tests.rigs.live_files import NOON, Box
from tests.rigs.logs import append, lines, strict_json

DAY = "metrics-2026-12-25.jsonl"


@pytest.fixture
def box(tmp_path):
    return Box(tmp_path)


def server(rate=0.0, running=0, state=State.UP, engine="llama.cpp", **raw):
    model = ModelReading(name="m", running=running, raw={"requests_processing": running, **raw})
    return BackendStatus(
        "default", "a:1", engine, BackendReading(state, models=(model,)), rate and rate / 10, rate
    )


def ago(zone=UTC, **time):
    return (NOON - timedelta(**time)).astimezone(zone).isoformat()


def test_each_series_combines_by_its_meaning(box):
    box.totals = {"tokens_predicted_total": 12_345_678.0}
    box.backends = [
        server(
            200,
            2,
            predicted_tokens_seconds=8000,
            n_tokens_max=107,
            n_busy_slots_per_decode=1,
            kv_cache_usage_ratio=0.5,
        ),
        server(
            100,
            1,
            predicted_tokens_seconds=8400,
            n_tokens_max=107,
            n_busy_slots_per_decode=1,
            kv_cache_usage_ratio=0,
        ),
        server(
            predicted_tokens_seconds=0, n_tokens_max=0, n_busy_slots_per_decode=0, tokens_predicted_total=0
        ),
        server(predicted_tokens_seconds=float("inf"), n_tokens_max=100, n_busy_slots_per_decode=float("nan")),
        server(900, 9, State.DOWN),
        server(900, 9, engine="vllm"),
    ]
    series = {
        "tokens_predicted_total": 12_345_678,
        "requests_processing": 3,
        "predicted_tokens_seconds": 8200,
        "kv_cache_usage_ratio": 0.25,
        "n_tokens_max": 107,
        "n_busy_slots_per_decode": 1,
    }
    pool = {"gen_rate_current": 300, "prompt_rate_current": 30, "backend_count": 4}
    assert box.read("llama-metrics.txt") == {
        **{f"llamacpp:{name}": value for name, value in series.items()},
        **{f"bonsai:{name}": value for name, value in pool.items()},
        "bonsai:gen_rate_per_slot": 100,
    }
    assert box.read(DAY) == {"ts": "2026-12-25T12:30:20.000+00:00", **series, **pool}


def test_the_files_say_so_when_no_backend_is_up(box):
    box.backends, box.totals = [server(2418, 1)], {"tokens_predicted_total": 6000.0}
    assert box.read("llama-metrics.txt")["bonsai:gen_rate_current"] == 2418
    box.backends = [server(2418, 1, State.DOWN)]
    assert box.read("llama-metrics.txt") == {
        "llamacpp:tokens_predicted_total": 6000,
        **{
            f"bonsai:{name}": 0
            for name in ("gen_rate_current", "prompt_rate_current", "gen_rate_per_slot", "backend_count")
        },
    }


def test_the_rate_of_a_slot_is_unknown_where_the_busy_slots_are(box):
    reading = BackendReading(State.UP, models=(ModelReading(name="m"),))
    box.backends = [BackendStatus("default", "a:1", "llama.cpp", reading, 10, 100)]
    figures = box.read("llama-metrics.txt")
    assert figures["bonsai:gen_rate_current"] == 100
    assert "bonsai:gen_rate_per_slot" not in figures


def test_a_rate_or_a_reading_that_is_not_known_is_not_zero(box):
    box.backends = [server(None, state=State.NO_METRICS)]
    labels = ("3", "GPU-a", "Card")
    box.store.set_gauges(
        "gpus", [(gpus.GPU_INFO, (*labels, "nvidia", "1", "bus"), 1), (gpus.GPU_SM_CLOCK, labels, 1.41e9)]
    )
    assert "bonsai:gen_rate_current" not in box.read("llama-metrics.txt")
    row = box.read(DAY)
    assert (row["gen_rate_current"], row["gpu3_util"], row["gpu3_mem_used_mib"]) == (None, None, None)
    unknown = ("util_gpu", "util_mem", "mem_used_mib", "mem_total_mib", "temp_c", "power_w", "power_limit_w")
    assert box.read("gpu-stats.json")["gpus"] == [
        {"index": 3, "name": "Card", "clock_sm_mhz": 1410, **dict.fromkeys(unknown)}
    ]


def test_nothing_is_said_of_servers_or_gpus_before_their_first_readings(box):
    box.warmed_up.clear()
    box.output.collect()
    assert os.listdir(box.folder) == ["analytics.json"]


def test_a_counter_is_saved_before_the_file_shows_it(box, monkeypatch):
    saved_at_write = []
    box.totals = {"tokens_predicted_total": 5.0}
    monkeypatch.setattr(
        live_files, "write_whole", lambda path, *_, **__: saved_at_write.append((path.name, box.saved))
    )
    box.output.collect()
    assert ("llama-metrics.txt", {"tokens_predicted_total": 5.0}) in saved_at_write


def test_the_analytics_take_in_an_existing_log_and_cover_exactly_24_hours_and_7_days(box):
    india = timezone(timedelta(hours=5, minutes=30))
    append(box.log.with_suffix(".log.1"), lines(1, time=ago(days=7)) + lines(2, time=ago(days=7, seconds=-1)))
    append(box.log, lines(4, time=ago(india, hours=24)) + lines(8, time=ago(india, hours=24, seconds=-1)))
    append(box.log, lines(16, time=ago()))
    for ignored in ({"method": "GET"}, {"status": 502}, {"status": 499}, {"uri": "/tokenize"}):
        append(box.log, lines(time=ago(), **ignored))
    assert box.read("analytics.json") == {
        "updated_at": "2026-12-25T12:30:20.000+00:00",
        "summary_24h": {"requests": 24, "unique_users": 0},
        "summary_7d": {"requests": 30, "unique_users": 0},
        "summary_total": {"requests": 31, "unique_users": 0},
        "requests_by_hour": [
            {"hour": "2026-12-24T12:00", "requests": 8},
            {"hour": "2026-12-25T12:00", "requests": 16},
        ],
        "requests_by_day": [
            {"day": "2026-12-18", "requests": 2},
            {"day": "2026-12-24", "requests": 12},
            {"day": "2026-12-25", "requests": 16},
        ],
        "top_users": [],
        "latency_5m": {"avg_ms": 500, "p50_ms": 500, "p90_ms": 500, "sample_count": 16},
    }
    box.now += timedelta(seconds=1)
    assert box.requests() == [16, 28, 31]
    box.now += timedelta(days=8)
    append(box.log, lines(time=box.now.isoformat()))
    assert box.requests() == [1, 1, 32]
    assert len(box.store.cursor("files/requests", analytics.Counts).hours) == 1


def test_the_analytics_survive_rotation_and_our_restarts(box):
    append(box.log, lines(115, time=ago(minutes=1)))
    assert box.requests() == [115] * 3
    box.log.unlink()
    append(box.log, lines(5, time=ago()))
    assert box.requests() == [120] * 3
    box.restart()
    append(box.log, b'1.2.3.4 - - [25/Dec/2026:04:30:00 -0800] "POST /v1/x HTTP/1.1" 201 1 "-" "-" 0.500\n')
    assert box.requests() == [121] * 3
    assert box.read("analytics.json")["latency_5m"]["sample_count"] == 121


def test_latency_is_of_the_last_five_minutes_and_a_separator_in_a_uri_does_not_move_it(box):
    append(box.log, lines(time=ago(seconds=300), seconds=99))
    for number in range(1, 11):
        append(
            box.log, lines(time=ago(seconds=299), seconds=number / 1000, uri="/v1/completions?ids=1|2|3|4")
        )
    latency = box.read("analytics.json")["latency_5m"]
    assert latency == {"avg_ms": 5.5, "p50_ms": 5, "p90_ms": 9, "sample_count": 10}
    box.now += timedelta(seconds=1)
    latency = box.read("analytics.json")["latency_5m"]
    assert latency == {"avg_ms": None, "p50_ms": None, "p90_ms": None, "sample_count": 0}


@pytest.mark.usefixtures("capped")
def test_latency_past_its_limit_keeps_the_latest_samples(box, monkeypatch):
    monkeypatch.setattr(analytics, "MAX_LATENCY_SAMPLES", 3)
    append(box.log, lines(5, time=ago(seconds=9), seconds=9) + lines(3, time=ago(), seconds=1))
    assert box.read("analytics.json")["latency_5m"] == {
        "avg_ms": 1000,
        "p50_ms": 1000,
        "p90_ms": 1000,
        "sample_count": 3,
    }


def test_a_long_log_is_read_once_and_never_shown_in_part(box):
    append(box.log, lines(1000, time=ago()) * 50)
    box.output.collect()
    assert not (box.folder / "analytics.json").exists()
    while not (box.folder / "analytics.json").exists():
        box.output.collect()
    assert box.requests() == [50_000] * 3


def test_with_no_log_that_can_be_read_the_requests_are_unknown(tmp_path, box):
    assert box.requests() == [0] * 3
    box.log.mkdir()
    assert box.requests() == [None] * 3
    assert Box(tmp_path, logs=False).requests() == [None] * 3


def test_a_folder_that_cannot_be_written_is_one_finding_until_it_can(box):
    box.folder.write_text("in the way")
    (finding,) = box.output.collect()
    assert (finding.level, finding.text) == (Level.FAILED, "cannot be written (file exists)")
    box.folder.unlink()
    assert box.read(DAY)["backend_count"] == 0
    assert [finding.level for finding in box.findings] == [Level.OK]


def test_only_our_own_leftovers_are_removed_and_no_link_is_written_through(box):
    box.folder.mkdir()
    for name in (".analytics.json.0a1b2c3d.partial", ".theirs.0a1b2c3d.partial", "precious"):
        (box.folder / name).touch()
    (box.folder / DAY).symlink_to("precious")
    box.restart()
    assert box.output.collect()[0].level is Level.FAILED
    assert [path.name for path in box.folder.glob(".*")] == [".theirs.0a1b2c3d.partial"]
    assert (box.folder / "precious").read_bytes() == b""


def test_no_row_is_appended_across_a_page_and_a_torn_row_is_dropped(tmp_path):
    days, path = DayFiles(tmp_path), tmp_path / DAY
    path.write_text('{"ts": "old"}\n{"ts": "to')
    for number, length in enumerate([300] * 40 + [3000, 9000, 10]):
        before = path.stat()
        days.append({"ts": "2026-12-25", "number": number, "text": "x" * length})
        after = path.stat()
        appended = after.st_ino == before.st_ino
        assert not appended or before.st_size // 4096 == (after.st_size - 1) // 4096
        assert appended or length != 300 or number == 0
    assert [strict_json(line).get("number") for line in path.read_text().splitlines()] == [None, *range(43)]


def test_a_merge_keeps_each_row_once_in_order_and_fixes_the_old_scripts(tmp_path):
    rows = [json.dumps({"ts": f"2026-12-25T00:00:0{second}Z", "rate": float("nan")}) for second in range(4)]
    (tmp_path / DAY).write_text(f"{rows[3]}  \r\n\n{rows[1]}\n{'x' * 2 * MAX_ROW_BYTES}\n{rows[0]}")
    (tmp_path / "theirs").write_text(f"{rows[1]}\n{rows[2]}\n[1]\n{rows[0][:20]}")
    for _ in range(2):
        DayFiles(tmp_path).merge(DAY, tmp_path / "theirs", {})
        assert (tmp_path / DAY).read_text() == (tmp_path / "theirs").read_text()
        merged = map(strict_json, (tmp_path / DAY).read_text().splitlines())
        assert list(merged) == [json.loads(row) | {"rate": None} for row in rows]


_values = st.none() | st.floats() | st.integers() | st.text() | st.datetimes().map(str)
_rows = st.dictionaries(st.sampled_from(["ts", "a"]), _values).map(json.dumps).map(str.encode)


@given(st.lists(_rows | st.binary(), max_size=5), _values)
def test_any_file_merges_into_valid_rows_and_any_time_can_be_read(tmp_path_factory, some, stamp):
    folder = tmp_path_factory.mktemp("merge")
    (folder / "theirs").write_bytes(b"\n".join(some))
    DayFiles(folder).merge(DAY, folder / "theirs", {})
    assert all(isinstance(strict_json(line), dict) for line in (folder / DAY).read_bytes().splitlines())
    assert isinstance(analytics._unix_time(str(stamp)), int | None)
