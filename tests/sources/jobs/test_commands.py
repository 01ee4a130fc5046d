import json
import signal
import subprocess
import time

import pytest

from gputally.cli import jobs_view
from gputally.collectors import Context
from gputally.collectors import jobs as collector_module
from gputally.common.findings import Level
from gputally.config import Config
from gputally.config.jobs import JobsConfig
from gputally.ledger.store import MetricStore
from gputally.series import jobs as series
from tests.rigs.programs import Program, require
from tests.sources.jobs.fleet import CPU, L4, RUN, SECRET


@pytest.fixture
def user(user, fleet):
    user.env |= fleet.hub.env()
    user.configure(jobs={"bucket": "acme/embedding-runs"})
    return user


@pytest.fixture
def store():
    return MetricStore(time.monotonic)


@pytest.fixture
def collector(store):
    return collector_module.create(Context(Config(jobs=JobsConfig(namespace="acme")), store))


def shown_runs(store):
    return {run for (run,) in store.gauges().get(series.STARTED, {})}


def test_runs_are_listed_newest_first_with_timestamped_ids_before_others(user, fleet):
    for run in ("20260101-000000-aaaaaa", "zz-[bold]by-hand", RUN):
        fleet.launch(2, run=run)
    fleet.hub.page_size(2)
    listed = user.succeeds("jobs").stdout
    assert listed.index(RUN) < listed.index("20260101-000000-aaaaaa") < listed.index("zz-[bold]by-hand")


def test_json_has_the_dashboards_fields_and_nothing_of_a_jobs_secrets(user, fleet):
    fleet.mixed()
    result = user.succeeds("jobs", RUN, "--json")
    run = json.loads(result.stdout)
    fields = (
        "run_id num_shards rows_done rows_total tokens_done_est cost_usd cost_ceiling_usd eta_secs gpu_util"
    )
    assert run.keys() >= {*fields.split(), "healthy", "errored", "done", "workers"}
    assert run["workers"][1] == {
        "rank": 1,
        "job_id": "second-1",
        "stage": "RUNNING",
        "state": "running",
        "attempts": 2,
        "rows_done": 400,
        "rows_total": 1000,
        "rows_per_sec": 2,
        "tokens_done_est": 20000,
        "gpu_util": 90,
        "cost_usd": pytest.approx(15 * L4),
        "updated_at": pytest.approx(fleet.now),
    }
    assert SECRET not in result.stdout + result.stderr


def test_watch_shows_the_run_and_which_call_failed_until_ctrl_c(user, fleet):
    fleet.mixed()
    fleet.hub.fail("/metrics", 403, times=-1)
    with Program([*user.command, "jobs", RUN, "--watch"], user.home / "log", env=user.env) as watch:
        watch.wait_until(lambda: "reading GPU metrics failed (it answered 403" in watch.output)
        assert watch.stop(signal.SIGINT) == 0
    for words in ("1,500 of 4,000 (37%)", "~$1.20 of a ceiling of ~$3.34", "1 stale", "RUNNING, ~$0.00"):
        assert words in watch.output


def test_ctrl_c_ends_a_watch_quietly_while_it_is_printing_too(fleet, monkeypatch):
    def interrupt(line):
        printed.append(json.loads(line))
        raise KeyboardInterrupt

    printed = []
    fleet.mixed()
    monkeypatch.setattr(jobs_view.click, "echo", interrupt)
    try:
        jobs_view.show(JobsConfig(namespace="acme"), RUN, watch=True, as_json=True)
    except KeyboardInterrupt:
        pytest.fail("Ctrl-C was taken for an abort")
    assert [run["run_id"] for run in printed] == [RUN]


def test_a_bucket_error_is_not_taken_for_a_run_that_does_not_exist(user, fleet):
    fleet.launch(1)
    assert "has no run 'nope'" in user.fails("jobs", "nope")
    assert "it refused the token" in user.fails("jobs", RUN, env={"HF_TOKEN": "hf_revoked"})


def test_serve_exports_a_run_without_loading_the_hubs_client(user, fleet):
    fleet.mixed()
    exporter = user.serve(env={"PYTHONPROFILEIMPORTTIME": "1"})
    scrape = exporter.scrape_until(lambda scrape: scrape.value("collector_up", collector="jobs") == 1)
    assert scrape.value("run_cost_usd", run=RUN) == pytest.approx(90 * L4 + 4 * CPU)
    assert scrape.value("run_gpu_utilization_ratio") == 0.45
    assert (scrape.value("run_workers", state="stale"), scrape.total("run_workers")) == (1, 4)
    assert scrape.value("run_eta_seconds") is None
    subprocess.run([require("promtool"), "check", "metrics"], input=scrape.text.encode(), check=True)
    assert "gputally.sources.jobs.progress" in exporter.output
    assert "huggingface_hub" not in exporter.output


def test_an_ended_run_is_shown_for_a_day_and_read_again_only_when_a_job_starts(fleet, store, collector):
    for run, ago in ((RUN, 120), ("20260101-000000-aaaaaa", 3000)):
        fleet.launch(1, run=run, ago=ago)
        fleet.job(f"of-{run}", 0, "ERROR", 10, run=run, ago=ago)
    collector.collect()
    fleet.hub.requests()
    collector.collect()
    assert (shown_runs(store), len(fleet.hub.requests())) == ({RUN}, 2)
    fleet.job("resumed", 0, "RUNNING", 5)
    collector.collect()
    assert store.gauges()[series.COST] == {(RUN,): pytest.approx(15 * L4)}


def test_runs_are_bounded_and_an_active_one_comes_first(fleet, store, collector, monkeypatch):
    monkeypatch.setattr(collector_module, "MAX_RUNS", 2)
    for run in "abcd":
        fleet.launch(1, run=run)
    fleet.job("j", 0, "RUNNING", 5, run="a")
    collector.collect()
    assert shown_runs(store) == {"a", "d"}


def test_a_refusing_jobs_api_reads_down_and_leaves_no_cost(fleet, store, collector):
    fleet.mixed()
    collector.collect()
    fleet.hub.fail("GET /api/jobs/acme$", 403, times=-1)
    assert Level.FAILED in {finding.level for finding in collector.collect()}
    assert (series.COST in store.gauges(), store.gauges()[series.ROWS_DONE]) == (False, {(RUN,): 1500})
    [finding] = collector_module.check(Config(jobs=JobsConfig(namespace="acme")))
    assert (finding.level, finding.text) == (
        Level.FAILED,
        "listing the jobs of acme failed (it answered 403, injected)",
    )
