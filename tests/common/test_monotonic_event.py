import threading

import psutil

from gputally.common.monotonic_event import Flag


def test_it_stays_set_until_it_is_cleared_however_often_it_was_set():
    flag = Flag()
    assert not flag.wait(0.01)
    assert not flag.wait(-1)
    for _ in range(70_000):  # more than a pipe holds
        flag.set()
    assert flag.wait()
    assert flag.is_set()
    flag.clear()
    assert not flag.is_set()
    flag.clear()
    assert not flag.is_set()


def test_another_thread_ends_even_the_longest_wait():
    flag = Flag()
    threading.Timer(0.05, flag.set).start()
    assert flag.wait(float("inf"))


def test_a_dropped_flag_keeps_no_descriptor():
    before = psutil.Process().num_fds()
    for _ in range(200):
        Flag()
    assert psutil.Process().num_fds() < before + 100
