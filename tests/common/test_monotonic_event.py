import threading

import psutil

from gputally.common.monotonic_event import MonotonicEvent


def test_it_stays_set_until_it_is_cleared_however_often_it_was_set():
    event = MonotonicEvent()
    assert not event.wait(0.01)
    assert not event.wait(-1)
    for _ in range(70_000):  # more than a pipe holds
        event.set()
    assert event.wait()
    assert event.is_set()
    event.clear()
    assert not event.is_set()
    event.clear()
    assert not event.is_set()


def test_another_thread_ends_even_the_longest_wait():
    event = MonotonicEvent()
    threading.Timer(0.05, event.set).start()
    assert event.wait(float("inf"))


def test_a_dropped_event_keeps_no_descriptor():
    before = psutil.Process().num_fds()
    for _ in range(200):
        MonotonicEvent()
    assert psutil.Process().num_fds() < before + 100
