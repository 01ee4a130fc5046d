import logging
import threading

import pytest

from gputally.common.findings import Finding, Level
from gputally.expose.runner import Runner
from tests.rigs.programs import wait_until

FINE = [Finding(Level.OK, "source", "fine")]


class Source:
    interval, deadline = 0.01, 0.05

    def __init__(self):
        self.behave, self.passes, self.closed = lambda: FINE, 0, threading.Event()

    def collect(self):
        self.passes += 1
        return self.behave()

    def close(self):
        self.closed.set()


@pytest.fixture
def running():
    source = Source()
    runner = Runner("source", source)
    runner.start()
    yield source, lambda: {metric.name: value for metric, _, value in runner.health.samples()}
    runner.stop()
    assert source.closed.wait(30)


def test_a_collector_that_raises_reads_down_logs_once_and_recovers(running, caplog):
    source, series = running
    source.deadline = 60
    wait_until(lambda: series().get("gputally_collector_up") == 1)
    caplog.set_level(logging.INFO)
    source.behave, before = lambda: 1 / 0, source.passes
    wait_until(lambda: source.passes > before + 5)
    assert series()["gputally_collector_up"] == 0
    assert caplog.text.count("ZeroDivisionError") == 1
    source.behave = lambda: FINE
    wait_until(lambda: series()["gputally_collector_up"] == 1)


def test_a_collector_that_hangs_reads_down_and_is_not_called_again(running):
    source, series = running
    entered, release = threading.Semaphore(0), threading.Event()
    source.behave = lambda: (entered.release(), release.wait(60), FINE)[2]
    assert entered.acquire(timeout=30)
    wait_until(lambda: series().get("gputally_collector_up") == 0)
    assert not entered.acquire(timeout=0.2)
    release.set()
    wait_until(lambda: series()["gputally_collector_up"] == 1)


def test_what_the_host_lacks_is_absent_not_down(running):
    source, series = running
    wait_until(series)
    source.behave = lambda: [Finding(Level.ABSENT, "source", "none here")]
    wait_until(lambda: series() == {})
