"""Scrapes and the health route, while the state cannot be saved or a thread has died."""

import os
import threading

import pytest

from gputally.common.values import parse_address
from gputally.config import Config
from gputally.config.web import WebConfig
from gputally.expose import saver
from gputally.expose.exporter import running_exporter
from gputally.expose.state import StateFile
from gputally.series.gpus import GPU_OBSERVED
from tests.rigs import logs
from tests.rigs.programs import free_port, wait_until
from tests.rigs.scrapes import Scrape
from tests.rigs.user import http


class Collector:
    interval, deadline, error = 0.05, 60, None

    def collect(self):
        if self.error:
            raise self.error
        return []

    def close(self):
        pass


@pytest.fixture
def exporter(tmp_path):
    web = WebConfig(listen_address=parse_address(f"127.0.0.1:{free_port()}"))
    collectors = [("gpu", lambda context: Collector())]
    with running_exporter(Config(state_dir=tmp_path, web=web), collectors=collectors) as running:
        with running.context.store.transaction() as transaction:
            transaction.add(GPU_OBSERVED, ("0", "uuid", "model"), 5)
        state_and_counter(running)
        yield running


def state_and_counter(exporter):
    scrape = Scrape(http.get(f"{exporter.url}/metrics", timeout=20).text)
    assert scrape.value("build_info") == 1
    return scrape.value("collector_up", collector="state"), scrape.value("gpu_observed_seconds_total")


def healthy(exporter):
    return http.get(f"{exporter.url}/-/healthy", timeout=20)


def test_a_stalled_disk_costs_the_counters_and_holds_one_thread(exporter, monkeypatch):
    answers, writes = threading.Event(), []
    monkeypatch.setattr(saver, "DISK_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(StateFile, "save", lambda self, state: writes.append(state) or answers.wait(120))
    try:
        assert [state_and_counter(exporter) for _ in range(3)] == [(0, None)] * 3
        assert (len(writes), healthy(exporter).status_code) == (1, 200)
    finally:
        answers.set()
    wait_until(lambda: state_and_counter(exporter) == (1, 5))


def test_a_state_that_cannot_be_encoded_does_not_stop_scrapes_or_the_saver(exporter):
    for cursor, expected in ("\udcff", (0, None)), (None, (1, 5)):
        with exporter.context.store.transaction(urgent=True) as transaction:
            transaction.set_cursor("name", cursor)
        assert (state_and_counter(exporter), healthy(exporter).status_code) == (expected, 200)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_the_health_route_fails_for_a_dead_thread_and_not_for_a_failing_source(exporter):
    collector = exporter.context.collectors["gpu"]
    collector.error = OSError("broken")
    wait_until(lambda: 'up{collector="gpu"} 0' in http.get(f"{exporter.url}/metrics", timeout=20).text)
    assert healthy(exporter).status_code == 200
    collector.error = SystemExit()
    wait_until(lambda: healthy(exporter).status_code == 503)
    assert healthy(exporter).text == "These threads have died: gpu.\n"


def test_a_log_whose_name_is_not_utf_8_costs_only_itself(user):
    good, bad = (user.home / os.fsdecode(name) for name in (b"access.log", b"caf\xe9.log"))
    for path in (good, bad):
        logs.append(path, logs.lines())
    user.configure(nginx=[{"path": user.home / "*a*.log"}])
    exporter = user.serve()
    exporter.scrape()
    for path in (good, bad):
        logs.append(path, logs.lines(3))
    scrape = exporter.scrape_until(lambda scrape: scrape.total("http_requests_total") == 3)
    assert scrape.value("collector_up", collector="state") == 1
    assert "its name is not UTF-8" in http.get(exporter.url, timeout=20).text
