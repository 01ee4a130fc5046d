"""The threads that fetch from slow sources."""

import threading

from gputally.sources import polled
from gputally.sources.polled import Polled
from tests.rigs.programs import wait_until


def test_one_thread_serves_successive_fetches():
    threads = []
    source = Polled(lambda: threads.append(threading.current_thread()), pause=lambda: 0, deadline=60)
    for _ in range(5):
        source.latest(wait=60)
    assert threads == [threads[0]] * 5


def test_an_idle_thread_ends_and_the_next_fetch_gets_another(monkeypatch):
    monkeypatch.setattr(polled, "IDLE_SECONDS", 0.01)
    source = Polled(threading.current_thread, pause=lambda: 0, deadline=60)
    first = source.latest(wait=60).value
    wait_until(lambda: not first.is_alive())
    assert source.latest(wait=60).value is not first


def test_no_fetch_is_lost_to_a_thread_that_is_just_ending(monkeypatch):
    monkeypatch.setattr(polled, "IDLE_SECONDS", 0.00001)
    source = Polled(iter(range(500)).__next__, pause=lambda: 0, deadline=60)
    assert [source.latest(wait=10).value for _ in range(500)] == list(range(500))
