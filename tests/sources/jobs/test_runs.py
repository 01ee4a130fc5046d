"""The real client against the mock Hub. Each figure is worked out from the fleet's own numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.config.jobs import JobsConfig
from gputally.sources.jobs import reader as reader_module
from gputally.sources.jobs.progress import assess
from gputally.sources.jobs.reader import CallFailed, RunReader
from gputally.sources.jobs.readings import MAX_FILE_BYTES, MAX_SHARDS, Heartbeat, Manifest, parse, parse_rank
from tests.sources.jobs.fleet import CPU, L4, RUN, gpus

approx = pytest.approx


def new_reader(**options):
    return RunReader(JobsConfig(namespace="acme"), **options)


def look(fleet, reader=None):
    reader = reader or new_reader()
    with reader.one_pass():
        return assess(reader.read([RUN])[0], fleet.now, 1800)


def states(run):
    return [worker.state for worker in run.workers]


def one_running(fleet, **options):
    fleet.launch(1)
    fleet.job("a", 0, "RUNNING", 10, **options)
    fleet.beat(0, "a", "running", 400)


@pytest.mark.parametrize("page_size", [1000, 2])
def test_a_finished_a_retried_a_stale_and_an_unstarted_worker_and_a_consolidator(fleet, page_size):
    fleet.mixed()
    fleet.hub.page_size(page_size)
    run = look(fleet)
    assert states(run) == ["done", "running", "stale", "unstarted"]
    assert [worker.attempts for worker in run.workers] == [1, 2, 1, 1]
    assert [worker.cost_usd for worker in run.workers] == approx([20 * L4, 15 * L4, 55 * L4, 0])
    assert (run.rows_done, run.rows_total, run.tokens_done_est, run.rows_per_sec) == (1500, 4000, 75000, 2)
    assert (run.healthy, run.errored, run.done, run.active) == (1, 0, 1, True)
    assert run.cost_usd == approx(90 * L4 + 4 * CPU)
    assert run.cost_ceiling_usd == approx(4 * 60 * L4 + 10 * L4 + 4 * CPU)
    assert (run.gpu_util, run.eta_secs, run.problems) == (45, None, [])


@pytest.mark.parametrize("stream", ["keepalive", "silent"])
def test_a_metrics_stream_that_never_ends_costs_only_its_own_figure(fleet, stream, monkeypatch):
    monkeypatch.setattr(reader_module, "SAMPLE_SECONDS", 1.0)
    one_running(fleet, metrics=stream)
    run = look(fleet)
    assert (run.gpu_util, run.rows_done, run.cost_usd) == (None, 400, approx(10 * L4))
    assert run.problems == ["reading GPU metrics failed (it sent no sample in time)"]


def test_a_call_that_hangs_is_cut_off_and_named(fleet, monkeypatch):
    one_running(fleet)
    reader = new_reader()
    look(fleet, reader)
    fleet.hub.fail("GET /api/jobs/acme$", "hang", seconds=600, times=-1)
    monkeypatch.setattr(reader_module, "CALL_SECONDS", 1.0)
    with (
        reader.one_pass(),
        pytest.raises(CallFailed, match=r"Listing the jobs of acme failed \(it .* (1s|time)"),
    ):
        reader.active_run_ids()


def test_a_done_heartbeat_with_a_failed_job_counts_once(fleet):
    fleet.launch(1)
    fleet.job("a", 0, "ERROR", 10)
    fleet.beat(0, "a", "done", 1000)
    run = look(fleet)
    assert (run.done, run.errored, run.healthy) == (1, 0, 0)


def test_cost_covers_both_of_two_ten_minute_attempts(fleet):
    fleet.launch(1)
    fleet.job("a", 0, "ERROR", 10, ago=30)
    fleet.job("b", 0, "COMPLETED", 10)
    assert look(fleet).cost_usd == approx(0.267, abs=0.0005)


@pytest.mark.parametrize("names_its_job", [True, False])
def test_a_retry_with_no_heartbeat_yet_is_the_new_job_and_is_the_one_sampled(fleet, names_its_job):
    fleet.launch(1, job_ids=["old"])
    fleet.job("old", 0, "ERROR", 10, ago=20, metrics=gpus(1))
    fleet.beat(0, "old" if names_its_job else None, "error", 700, ago=10)
    fleet.job("new", 0, "RUNNING", 2, metrics=gpus(70))
    run = look(fleet)
    [worker] = run.workers
    assert (worker.job_id, worker.stage, worker.state, worker.rows_done) == ("new", "RUNNING", "starting", 0)
    assert (run.errored, run.gpu_util) == (0, 70)
    sampled = [request["path"] for request in fleet.hub.requests() if request["path"].endswith("/metrics")]
    assert sampled == ["/api/jobs/acme/new/metrics"]  # in the organisation, not in the token's own name


def test_a_six_hour_old_heartbeat_is_stale_and_gives_no_eta(fleet):
    fleet.launch(2)
    fleet.job("a", 0, "RUNNING", 400)
    fleet.beat(0, "a", "running", 820, ago=360)
    fleet.job("never-heard", 1, "RUNNING", 400)
    run = look(fleet)
    assert (states(run), run.healthy, run.eta_secs, run.rows_per_sec) == (["stale", "stale"], 0, None, 0)


def test_with_the_jobs_api_refusing_cost_and_health_are_unknown(fleet):
    one_running(fleet)
    fleet.hub.fail("GET /api/jobs/acme$", 403, times=-1)
    run = look(fleet)
    assert (run.cost_usd, run.cost_ceiling_usd, run.healthy, run.errored, run.active) == (None,) * 5
    assert (states(run), run.rows_done, run.workers[0].cost_usd) == (["unknown"], 400, None)
    assert run.problems == ["listing the jobs of acme failed (it answered 403, injected)"]


def test_with_the_bucket_refusing_progress_is_unknown_and_cost_stands(fleet):
    one_running(fleet)
    fleet.hub.fail("/buckets/", 500, times=-1)
    run = look(fleet)
    assert (run.rows_done, run.healthy, states(run), run.cost_usd) == (
        None,
        None,
        ["unknown"],
        approx(10 * L4),
    )
    assert "listing acme/embedding-runs failed (it answered 500, injected)" in run.problems


def test_a_worker_whose_job_the_listing_lacks_has_no_cost_rather_than_a_cost_of_zero(fleet):
    fleet.launch(1)
    fleet.beat(0, "forgotten", "done", 1000)
    run = look(fleet)
    assert (run.cost_usd, run.done, run.problems) == (None, 1, ["the namespace lists no job of this run"])


def test_the_slowest_shard_sets_the_eta(fleet):
    fleet.launch(2)
    for rank, rate in enumerate((100.0, 1.0)):
        fleet.job(f"j{rank}", rank, "RUNNING", 10)
        fleet.beat(rank, f"j{rank}", "running", 400, rate=rate)
    assert look(fleet).eta_secs == 600


def test_the_eta_is_zero_only_when_nothing_is_left_to_write(fleet):
    fleet.launch(1)
    fleet.job("a", 0, "RUNNING", 10)
    fleet.beat(0, "a", "writing", 1000)
    assert (look(fleet).eta_secs, look(fleet).healthy) == (None, 1)
    fleet.beat(0, "a", "done", 1000)
    assert look(fleet).eta_secs == 0


def test_a_failed_consolidator_shows_and_is_in_the_cost_and_the_ceiling(fleet):
    fleet.launch(1, timeout="90s")
    fleet.job("a", 0, "COMPLETED", 1, ago=20)
    fleet.beat(0, "a", "done", 1000)
    fleet.job("closer", None, "ERROR", 6, flavor="cpu-upgrade")
    run = look(fleet)
    assert (run.consolidator.job_id, run.consolidator.stage) == ("closer", "ERROR")
    assert (run.cost_usd, run.cost_ceiling_usd) == approx((L4 + 6 * CPU, 1.5 * L4 + 6 * CPU))
    assert (run.healthy, run.eta_secs, run.active) == (0, None, False)


@pytest.mark.parametrize(
    ("timeout", "minutes"), [("20m", 20), ("2d", 2880), ("600", 10), (600, 10), ("soon", None)]
)
def test_the_ceiling_reads_each_form_of_time_out(fleet, timeout, minutes):
    fleet.launch(3, timeout=timeout)
    assert look(fleet).cost_ceiling_usd == (minutes and approx(3 * minutes * L4))


def test_prices_follow_their_unit_and_are_read_again_after_an_hour(fleet):
    one_running(fleet)
    fleet.prices(l4x1=(6.0, "hour"))
    clock = [0.0]
    reader = new_reader(clock=lambda: clock[0])
    assert look(fleet, reader).cost_usd == approx(1.0)
    fleet.prices(l4x1=(0.01, "second"))
    assert look(fleet, reader).cost_usd == approx(1.0)
    clock[0] = 3601
    assert look(fleet, reader).cost_usd == approx(6.0)


def test_a_failed_price_list_costs_only_the_costs(fleet):
    one_running(fleet)
    fleet.hub.fail("/hardware", 500, times=-1)
    run = look(fleet)
    assert (run.cost_usd, run.eta_secs, run.healthy) == (None, 300, 1)
    assert run.problems == ["reading the price list failed (it answered 500, injected)"]


def test_gpu_use_is_the_mean_over_the_cards_that_reported(fleet):
    fleet.launch(3)
    for rank, metrics in enumerate((gpus(100, 100, 100), gpus(20), gpus(None))):
        fleet.job(f"j{rank}", rank, "RUNNING", 1, metrics=metrics)
    run = look(fleet)
    assert (run.gpu_util, [worker.gpu_util for worker in run.workers]) == (80, [100, 20, None])


def test_an_unknown_stage_or_flavor_passes_through_as_unknown(fleet):
    fleet.launch(1)
    fleet.job("a", 0, "HIBERNATING", 10, flavor="b300x8")
    fleet.beat(0, "a", "running", 400)
    run = look(fleet)
    assert (run.workers[0].stage, states(run), run.cost_usd) == ("HIBERNATING", ["unknown"], None)
    assert run.problems == ["the price list lacks b300x8"]


def test_a_half_written_heartbeat_is_named_and_the_last_whole_one_stands_in(fleet):
    one_running(fleet)
    reader = new_reader()
    look(fleet, reader)
    fleet.write(f"{RUN}/status/00000.json", '{"state": "running", "rows_do')
    assert look(fleet, reader).rows_done == 400
    run = look(fleet)
    assert (run.rows_done, states(run), run.cost_usd) == (None, ["unknown"], approx(10 * L4))
    assert run.problems == ["the heartbeat of rank 0 is not valid"]


def test_a_short_rate_limit_is_waited_out(fleet):
    one_running(fleet)
    fleet.hub.fail("GET /api/jobs/acme$", 429, seconds=1)
    run = look(fleet)
    assert (run.cost_usd, run.problems) == (approx(10 * L4), [])


def test_after_a_long_rate_limit_nothing_is_asked_until_it_ends(fleet):
    one_running(fleet)
    fleet.hub.fail("GET /api/jobs/acme$", "ratelimit", seconds=280)
    reader = new_reader(clock=lambda: 0.0)
    run = look(fleet, reader)
    assert (run.rows_done, run.cost_usd, reader.pause) == (400, None, 280)
    assert fleet.hub.requests()[-1]["status"] == 429


def test_only_changed_heartbeats_are_fetched_again(fleet):
    fleet.mixed()
    reader = new_reader()
    look(fleet, reader)
    fleet.beat(1, "second-1", "running", 600)
    fleet.hub.requests()
    assert look(fleet, reader).rows_done == 1700
    fetched = [request["path"] for request in fleet.hub.requests() if "/resolve/" in request["path"]]
    assert [path.rpartition("/")[2] for path in fetched] == ["00001.json"]


def test_a_large_run_is_sampled_in_part_and_read_less_often(fleet, monkeypatch):
    monkeypatch.setattr(reader_module, "MAX_SAMPLED_JOBS", 4)
    fleet.launch(12)
    for rank in range(12):
        fleet.job(f"j{rank}", rank, "RUNNING", 1)
    reader = new_reader()
    run = look(fleet, reader)
    calls = [request for request in fleet.hub.requests() if request["path"].startswith("/api/")]
    assert sum(worker.gpu_util is not None for worker in run.workers) == 4
    assert len(calls) / reader.pause * 300 <= 500


@pytest.mark.usefixtures("capped")
def test_files_past_the_limits_are_not_valid(fleet):
    fleet.launch(MAX_SHARDS + 1)
    fleet.write(f"{RUN}/status/00000.json", '{"state": "done", "updated_at": 1}' + " " * MAX_FILE_BYTES)
    assert look(fleet).problems[:2] == [
        "run.json is missing or not valid",
        "the heartbeat of rank 0 is not valid",
    ]


@given(st.binary() | st.text().map(str.encode) | st.just(b'{"x":' + b"[" * 100_000))
def test_no_bytes_crash_the_parsers(data):
    assert parse(data, Manifest) is None
    assert parse(data, Heartbeat) is None
    assert parse_rank(data.decode(errors="replace")) in (None, *range(MAX_SHARDS))
