"""Requests and clients from stored counters to the report, live and from the archive, against known truth."""

import datetime
import json

import numpy as np
import pytest

from gputally.config.report import ReportConfig
from gputally.query.period import ONE_DAY, Period, midnight
from gputally.reports.build import build_report
from gputally.usage.measure import measure
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, Job, Node, client_of, scrapes, stored, write

FIRST = datetime.datetime.now(datetime.UTC).date() - 31 * ONE_DAY
START = midnight(FIRST, "UTC")
TIMES = scrapes(START - 300, START + 30 * DAY + 301, 300)
BOUNDS = ("0.5", "1", "2.5", "5.0", "+Inf")


def count(per_day, first=0, last=30):
    """A counter that grows by `per_day` from 08:00 to 16:00 on each of these days."""
    days, seconds = np.divmod(np.clip(TIMES - START, first * DAY, last * DAY), DAY)
    return per_day * (days - first) + np.floor(per_day * np.clip((seconds - 8 * HOUR) / (8 * HOUR), 0, 1))


def gateway(**target):
    """A host with nginx and no GPU.

    Each day research has 100 requests of 2 s, 4 of them 502. From the 11th to the 20th, support has 50 of
    4 s. The host loses its state on the 16th.
    """
    reset = np.searchsorted(TIMES, START + 15 * DAY + HOUR)
    with_support = (TIMES > START + 10 * DAY + 7 * HOUR) & (TIMES < START + 20 * DAY + 17 * HOUR)

    def series(name, values, present=None, **labels):
        values = np.where(np.arange(len(TIMES)) < reset, values, values - values[reset])
        labels |= {"instance": "gateway:10476", "job": "gputally", "pool": "chat", **target}
        return stored(f"gputally_http_{name}", labels, TIMES, values, present=present)

    research, failed, support = count(100), count(4), count(50, 10, 20)
    route = {"route": "/v1/completions"}
    yield series("requests_total", count(96) + support, method="POST", status="200", **route)
    yield series("requests_total", failed, method="POST", status="502", **route)
    yield series("requests_total", count(7), method="GET", status="404", route="other")
    yield series("request_duration_seconds_sum", 2 * research + 4 * support, **route)
    for bound in BOUNDS:
        within = research * (float(bound) >= 2) + support * (float(bound) >= 4)
        yield series("request_duration_seconds_bucket", within, le=bound, **route)
    for name, own, errors, seconds, present in (
        ("research", research, failed, 2, None),
        ("support", support, 0 * support, 4, with_support),
    ):
        yield series("client_requests_total", own, present, client=name)
        yield series("client_errors_total", errors, present, client=name)
        yield series("client_seconds_total", seconds * own, present, client=name)


def server(instance, backend, started, cluster):
    """One that generates 1,000 tokens on the first day, from prompts of which 9,502 tokens were cached."""
    labels = {"cluster": cluster, "instance": instance, "job": "gputally", "backend": backend}
    labels |= {"pool": "other", "engine": "llama.cpp", "model": "twin"}
    early = TIMES < START + DAY + HOUR
    for name, tokens in (("generated", 1000), ("prompt", 320), ("cached_prompt", 9502)):
        yield stored(f"gputally_llm_{name}_tokens_total", labels, TIMES, count(tokens, 0, 1), present=early)
    yield stored("gputally_llm_process_info", labels | {"started": started}, TIMES, 1, present=early)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    job = Job("llama", 0, START, START + 30 * DAY, use=0.5, model="qwen", tokens_per_second=1)
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as started:
        gpus = [
            one._replace(labels=one.labels | {"pool": "chat"}) if "pool" in one.labels else one
            for one in Node("one", gpus=1, jobs=[job]).series(TIMES)
        ]
        servers = [
            *server("a:10476", "b:8080", "4944", "twice"),
            *server("b:10476", "127.0.0.1:8080", "4944", "twice"),
            *server("c:10476", "127.0.0.1:8080", "5001", "apart"),
            *server("d:10476", "127.0.0.1:8080", "5002", "apart"),
        ]
        write(started, [*gpus, *gateway(replica="0"), *gateway(replica="1"), *servers])
        yield started


def first_day(prometheus, selector):
    period = Period(START, START + DAY)
    with client_of(prometheus) as client:
        return build_report(
            measure(client, period, step=3600, selector=selector), period, 3600, ReportConfig()
        )


def test_a_months_requests_and_clients_are_exact_and_the_same_from_the_archive(user, prometheus):
    user.configure(prometheus={"url": prometheus.url}, report={"prices": {"H100": 2.5}})

    def report(*flags):
        period = ("--start", FIRST, "--end", FIRST + 30 * ONE_DAY)
        user.succeeds("report", *period, *flags, "-o", "month.json")
        return json.loads((user.home / "month.json").read_text())

    live = report()
    assert [list(row.values()) for row in live["requests"]] == [
        # Of 3,500 requests, 3,000 are in the bucket from 1 to 2.5 s and the rest in that up to 5 s.
        ["chat", "/v1/completions", 3500, 0, 120, pytest.approx(8000 / 3500), 1.875, 4.125],
        ["chat", "other", 210, 210, 0, None, None, None],
    ]
    assert [list(row.values()) for row in live["clients"]] == [
        ["chat", "research", 3000, 120, 6000, pytest.approx(0.75 * 720 * 2.5)],
        ["chat", "support", 500, 0, 2000, pytest.approx(0.25 * 720 * 2.5)],
    ]
    user.succeeds("export")
    assert len(list(user.archive.glob("serving/*/*.jsonl"))) >= 30
    archived = report("--from-archive")
    assert (archived["requests"], archived["clients"]) == (live["requests"], live["clients"])
    narrowed = report("--from-archive", "--owner", "llama")
    assert (narrowed["requests"], narrowed["clients"]) == ([], [])
    assert "support" not in json.dumps(narrowed)


def test_one_server_that_two_exporters_count_is_a_warning_and_two_replicas_are_none(prometheus):
    no_gpus, warning = first_day(prometheus, 'cluster="twice"').warnings
    assert all(words in warning for words in ("twin", "count twice", "a:10476", "b:10476"))
    assert first_day(prometheus, 'cluster="apart"').warnings == [no_gpus]


def test_cached_prompt_tokens_stand_beside_the_rest(prometheus):
    [row] = first_day(prometheus, 'instance="c:10476"').rows["models"]
    assert (row["prompt_tokens"], row["cached_prompt_tokens"]) == (320, 9502)


def test_a_host_with_only_nginx_has_a_report(prometheus):
    report = first_day(prometheus, 'instance="gateway:10476"')
    assert [(row["client"], row["requests"]) for row in report.rows["clients"]] == [("research", 100)]


def test_a_client_that_expired_and_came_back_with_more_requests_than_before_counts_them_all(tmp_path):
    times = scrapes(START - 300, START + DAY + 301, 60)
    target = {"instance": "gateway:10476", "job": "gputally", "pool": "chat"}
    back = np.searchsorted(times, START + 10 * HOUR + 100)
    scrape, gone = np.arange(len(times)), back - 20
    own = np.select([scrape < gone, scrape == back], [3, 0], 5)  # a new series is first shown as 0
    with HeadOnlyPrometheus(tmp_path) as started:
        present = (scrape < gone) | (scrape >= back)
        route = {"method": "POST", "route": "/v1/completions", "status": "200"}
        write(
            started,
            [
                stored("gputally_http_requests_total", target | route, times, np.where(scrape > back, 8, 3)),
                stored(
                    "gputally_http_client_requests_total",
                    target | {"client": "a"},
                    times,
                    own,
                    present=present,
                ),
            ],
        )
        rows = first_day(started, "").rows
    assert [row["requests"] for row in (*rows["requests"], *rows["clients"])] == [5, 5]
