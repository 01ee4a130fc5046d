"""`history`, on a real Prometheus and a real VictoriaMetrics, against known truth."""

import contextlib
import csv
import json

import numpy as np
import pytest

from gputally.common.errors import UsageFailure
from gputally.history import read as history_module
from gputally.history.bins import Bins
from gputally.history.metrics import METRIC_TYPES
from gputally.history.read import read_history
from gputally.query.period import Period
from tests.rigs.history import HOUR, Prometheus, VictoriaMetrics, client_of, scrapes, stored, utc, write

GIB, MIB = 1 << 30, 1 << 20
START = utc("2025-11-03T10:00")
PERIOD = Period(START, START + HOUR)
TIMES = scrapes(START - 600 + 7, START + HOUR + 600, 15)
FLAGS = ("--start", "2025-11-03T10:00Z", "--end", "2025-11-03T11:00Z", "--step", "10m")
ODD_POOL = 'a"b\\{[/]'


def instance(name, pool, *, count=0, rate=0, latency=0.1, cpus=0, gpus=0, use=0, size=1, **options):
    """`count` requests by the period's end, at `rate` a minute. Memory and traffic scale with `size`."""
    times, labels = options.get("times", TIMES), {"instance": name, **options.get("labels", {})}
    seconds = times - options.get("since", TIMES[0])
    requests = count + rate / 60 * (times - START - HOUR) if count else rate / 60 * seconds
    if "restart" in options:
        requests = np.where(times < options["restart"], requests, rate / 60 * (times - options["restart"]))
    values = [("pool_backends", {"pool": pool}, 1)]
    if options.get("engine"):
        server = {"pool": pool, "backend": "127.0.0.1:8000", "engine": "vllm", "model": "m"}
        values += [("llm_request_duration_seconds_count", server, requests)]
        values += [("llm_request_duration_seconds_sum", server, requests * latency)]
    else:
        route = {"pool": pool, "route": "/v1/completions"}
        values += [("http_requests_total", route | {"method": "POST", "status": "200"}, requests * 0.75)]
        values += [("http_requests_total", route | {"method": "POST", "status": "502"}, requests * 0.25)]
        values += [("http_request_duration_seconds_count", route, requests)]
        values += [("http_request_duration_seconds_sum", route, requests * latency)]
        values += [
            (
                "http_request_duration_seconds_bucket",
                route | {"le": bound},
                requests * (latency <= float(bound)),
            )
            for bound in ("0.025", "0.1", "0.25", "0.5", "1.0", "+Inf")
        ]
        model = {"pool": pool, "backend": "127.0.0.1:8080", "engine": "llama.cpp", "model": "m"}
        values += [("llm_generated_tokens_total", model, requests * 120)]
        values += [("llm_prompt_tokens_total", model, requests * 600)]
    if cpus:
        values += [
            ("host_cpus", {}, cpus),
            ("host_cpu_used_seconds_total", {}, seconds * cpus * use),
            ("host_memory_capacity_bytes", {}, 64 * GIB * size),
            ("host_memory_used_bytes", {}, 16 * GIB * size),
            ("host_network_received_bytes_total", {}, seconds * 2 * MIB * size),
            ("host_network_sent_bytes_total", {}, seconds * 5 * MIB * size),
        ]
    for gpu in range(gpus):
        card = {"gpu": gpu, "uuid": f"GPU-{name}-{gpu}"}
        values += [
            ("gpu_up", card, 1),
            ("gpu_observed_seconds_total", card, seconds),
            ("gpu_used_seconds_total", card, seconds * (use or 0)),
            ("gpu_unmeasured_seconds_total", card, seconds * (use is None)),
            ("gpu_memory_capacity_bytes", card, 24 * GIB),
            ("gpu_memory_used_bytes", card, 10 * GIB),
            ("gpu_memory_reserved_bytes", card, GIB / 2),
        ]
    present = options.get("present")
    return [
        stored(f"gputally_{series}", own | labels, times, value, present=present, markers=True)
        for series, own, value in values
    ]


def world():
    # Scraped on the bins' edges, so that their counts at the end are exactly the stated ones.
    on_time = {"times": TIMES - 7}
    yield from instance("a", "chat", count=1000, rate=5, latency=0.1, cpus=8, gpus=1, use=0.2, **on_time)
    yield from instance(
        "b", "chat", count=2000, rate=10, latency=0.2, cpus=24, gpus=4, use=0.6, size=2, **on_time
    )
    for number in range(25):
        yield from instance(f"many-{number}", "many", rate=4, times=scrapes(TIMES[0] + number, TIMES[-1], 60))
    yield from instance("gpu", "mixed", cpus=4, gpus=2, use=0.8)
    yield from instance("cpu-only", "mixed", cpus=4)
    yield from instance("mig", "mixed", gpus=1, use=None)
    yield from instance("restarts", "churn", count=5000, rate=60, restart=START + 1500, **on_time)
    yield from instance("leaves", "churn", count=9000, rate=60, present=TIMES - 7 <= START + 1800, **on_time)
    yield from instance("flaky", "outage", rate=6, present=(TIMES < START + 900) | (TIMES > START + 2700))
    for replica in (0, 1):
        options = {"times": TIMES + 6 * replica, "labels": {"replica": replica}}
        yield from instance("twice", "copies", rate=6, gpus=2, use=0.5, **options)
    for cluster in ("east", "west"):
        yield from instance("localhost:10476", "clusters", rate=6, labels={"cluster": cluster})
    yield from instance("vllm", ODD_POOL, rate=3, latency=2, engine=True)
    # Ten completions of 522 ms and a hundred health checks of 1 ms.
    yield from instance("probed", "probed", rate=10 / 60, latency=0.522)
    health, checks = {"instance": "probed", "pool": "probed", "route": "/health"}, (TIMES - TIMES[0]) / 36
    yield stored("gputally_http_requests_total", health | {"method": "GET", "status": "200"}, TIMES, checks)
    yield stored("gputally_http_request_duration_seconds_count", health, TIMES, checks)
    yield stored("gputally_http_request_duration_seconds_sum", health, TIMES, checks / 1000)
    # 10 requests of 400 ms, and half an hour later 190 of 20 ms.
    slow, quick = 10 * (TIMES > START + 100), 190 * (TIMES > START + 1900)
    uneven = {"instance": "uneven", "pool": "uneven", "route": "/v1/completions"}
    yield stored(
        "gputally_http_requests_total", uneven | {"method": "POST", "status": "200"}, TIMES, slow + quick
    )
    yield stored("gputally_http_request_duration_seconds_count", uneven, TIMES, slow + quick)
    yield stored("gputally_http_request_duration_seconds_sum", uneven, TIMES, 0.4 * slow + 0.02 * quick)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    started = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if kind not in started:
                started[kind] = stack.enter_context(kind(tmp_path_factory.mktemp("server")))
                write(started[kind], world())
            return started[kind]

        yield get


@pytest.fixture(params=[Prometheus, VictoriaMetrics])
def history(request, servers):
    with client_of(servers(request.param)) as client:
        yield lambda pool, metric, step=600, **options: read_history(
            client, pool, metric, Bins.over(PERIOD, step), **options
        )


@pytest.fixture
def reader(user, servers):
    user.configure(prometheus={"url": servers(Prometheus).url})
    return user


TRUTH = {  # of a, of b, and in total
    "requests": (1000, 2000, 3000),
    "requests_min": (5, 10, 15),
    "latency_ms": (100, 200, 166.67),
    "cpu_count": (8, 24, 32),
    "gpu_count": (1, 4, 5),
    "cpu_util": (20, 60, 50),
    "gpu_util": (20, 60, 52),
    "ram_total": (64, 128, 192),
    "ram_used": (16, 32, 48),
    "ram_free": (48, 96, 144),
    "gpu_ram_total": (24, 96, 120),
    "gpu_ram_used": (10, 40, 50),
    "gpu_ram_free": (13.5, 54, 67.5),
    "network_rx": (2, 4, 6),
    "network_tx": (5, 10, 15),
    "tokens_sec": (10, 20, 30),
    "prompt_tokens_sec": (50, 100, 150),
    "errors_min": (1.25, 2.5, 3.75),
    "error_percent": (25, 25, 25),
    # 95% of the way through 25 to 100 ms, and through 100 to 250. Together, 92.5% through the latter.
    "latency_p95_ms": (96.25, 242.5, 238.75),
}


@pytest.mark.parametrize("metric", METRIC_TYPES)
def test_each_type_equals_the_truth_weighted_by_requests_and_cards(history, metric):
    found = history("chat", metric)

    bins = list(zip(found.instances["a"], found.instances["b"], found.total, strict=True))
    assert bins[-1] == TRUTH[metric]
    assert bins == [TRUTH[metric]] * 6 or metric == "requests"


def test_all_of_25_instances_count_at_a_step_finer_than_their_scrapes(history):
    found = history("many", "requests_min", step=10)

    assert (found.bins.interval, len(found.instances)) == (40, 25)
    assert found.total == [100] * 90


def test_an_instance_without_a_reading_does_not_enter_the_mean_as_zero(history):
    found = history("mixed", "gpu_util")

    assert (found.total, list(found.instances)) == ([80] * 6, ["gpu"])


def test_neither_a_restart_nor_an_instance_that_leaves_lowers_the_request_count(history):
    found = history("churn", "requests", step=60)

    # The restart loses what was served between the last scrape that was read and itself.
    assert 5000 - 30 <= found.instances["restarts"][-1] <= 5000
    assert found.instances["leaves"][29:31] == [9000 - 1800, None]
    assert found.total == sorted(found.total)
    assert found.total[-1] == found.instances["restarts"][-1] + 9000 - 1800


@pytest.mark.parametrize(("metric", "value"), [("requests_min", 6), ("latency_ms", 100)])
def test_an_outage_is_null_and_does_not_lower_the_bins_at_its_edges(history, metric, value):
    assert history("outage", metric).total == [value, value, None, None, value, value]


def test_an_idle_pool_has_a_rate_of_zero_and_no_latency(history):
    assert history("mixed", "requests_min").total == [0] * 6
    assert history("mixed", "latency_ms").total == [None] * 6


def test_copies_from_a_pair_of_servers_count_once(history):
    assert history("copies", "requests_min").total == [6] * 6
    assert history("copies", "gpu_ram_total").total == [48] * 6


def test_instances_of_one_name_in_two_clusters_both_count(history):
    assert list(history("clusters", "requests_min").instances) == [
        "east/localhost:10476",
        "west/localhost:10476",
    ]
    assert history("clusters", "requests_min").total == [12] * 6
    assert history("clusters", "requests_min", selector='cluster="east"').total == [6] * 6


def test_without_nginx_the_engines_own_requests_count_whatever_the_pools_name(history):
    assert history(ODD_POOL, "latency_ms").total == [2000] * 6


def test_bins_are_aligned_to_the_epoch_and_an_unfinished_last_one_is_dropped():
    def starts(seconds):
        return [start - START for start in Bins.over(Period(START + 100, START + seconds), 600).starts]

    assert (starts(1739), starts(1740), starts(200)) == ([0, 600], [0, 600, 1200], [0])


@pytest.mark.usefixtures("capped")
def test_too_many_bins_or_points_are_refused(history, monkeypatch):
    with pytest.raises(UsageFailure, match="limit is 10,000"):
        Bins.over(Period(START, START + 7 * 86400), 60)
    monkeypatch.setattr(history_module, "MAX_HISTORY_POINTS", 149)
    with pytest.raises(UsageFailure, match="25 instances"):
        history("many", "requests")


def test_json_is_clearmls_reply_and_a_file_holds_the_same(reader):
    reply = json.loads(reader.succeeds("history", "chat", *FLAGS, "--json", "-o", "h.csv").stdout)

    dates = [(START + 600 * number) * 1000 for number in range(6)]
    assert reply == {
        "computed_interval": 600,
        "total": {
            "title": "Number of Requests",
            "dates": dates,
            "values": [2250, 2400, 2550, 2700, 2850, 3000],
        },
        "instances": {
            "a": {"title": "a", "dates": dates, "values": [750, 800, 850, 900, 950, 1000]},
            "b": {"title": "b", "dates": dates, "values": [1500, 1600, 1700, 1800, 1900, 2000]},
        },
    }
    rows = list(csv.DictReader((reader.home / "h.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["instance"], float(row["value"])) for row in rows[5::6]] == [
        ("total", 3000),
        ("a", 1000),
        ("b", 2000),
    ]


def test_the_total_can_be_had_without_instances(reader):
    arguments = ("history", "chat", "--metric", "requests_min", *FLAGS, "--json", "--total-only")

    reply = json.loads(reader.succeeds(*arguments).stdout)

    assert (reply["total"]["values"], reply["instances"]) == ([15] * 6, {})


def test_the_terminal_gets_a_chart_and_every_instance(reader):
    text = reader.succeeds("history", "many", "--metric", "requests_min", *FLAGS).stdout

    assert "100 " + "█" * 60 in text
    assert text.count("many-") == 25


def test_a_type_with_no_data_is_an_error_or_empty_lists(reader):
    arguments = ("history", "many", "--metric", "gpu_util", *FLAGS)

    assert "gputally_gpu_used_seconds_total" in reader.fails(*arguments)
    assert json.loads(reader.succeeds(*arguments, "--json").stdout)["total"]["values"] == []


def test_an_unknown_pool_or_type_lists_the_known_ones(reader):
    assert "'chat', 'churn'" in reader.fails("history", "chta", *FLAGS, status=2)
    error = reader.fails("history", "chat", "--metric", "disk", status=2)
    assert all(metric in error for metric in TRUTH)


def test_latency_can_be_had_of_inference_alone(history):
    assert history("probed", "latency_ms").overall == pytest.approx((10 * 522 + 100) / 110, abs=0.01)
    assert history("probed", "latency_ms", inference_only=True).total == [522] * 6
    assert history("probed", "requests_min", inference_only=True).overall == pytest.approx(10 / 60, abs=0.01)


@pytest.mark.parametrize("step", [60, 600, 3600])
def test_the_mean_is_the_periods_whatever_the_step(history, step):
    found = history("uneven", "latency_ms", step=step)

    assert (found.overall, found.instances_overall) == (39, {"uneven": 39})  # 7.8 s over 200 requests
    # An hour and a half of 60 a minute, less the 30 s between a point of the grid and a reset.
    assert history("churn", "requests_min", step=step).overall == (3600 + 1800 - 30) / 60


def test_a_pool_with_no_error_has_a_rate_of_zero(history):
    assert history("uneven", "errors_min").total == [0] * 6


def test_the_terminal_shows_the_requests_of_an_unfinished_bin_and_json_does_not(reader):
    flags = ("uneven", "--start", "2025-11-03T10:00Z", "--end", "2025-11-03T10:33Z", "--step", "10m")

    assert reader.succeeds("history", *flags).stdout.split()[-1] == "200"
    assert json.loads(reader.succeeds("history", *flags, "--json").stdout)["total"]["values"] == [10] * 3
