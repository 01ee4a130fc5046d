"""Fetching from a slow source in the background."""

import threading

from gputally.common.errors import Failure
from gputally.sources.polled import Polled


def test_no_fetch_is_lost_or_repeated():
    source = Polled(iter(range(500)).__next__, pause=lambda: 0, deadline=60)
    assert [source.latest(wait=10).value for _ in range(500)] == list(range(500))


def test_a_failure_keeps_the_last_value_and_a_success_ends_it():
    answers = iter([1, Failure("is gone", "start it"), 2])

    def fetch():
        if isinstance(answer := next(answers), Failure):
            raise answer
        return answer

    source = Polled(fetch, pause=lambda: 0, deadline=60)
    first, failed, last = (source.latest(wait=10) for _ in range(3))
    assert [first.value, failed.value, last.value] == [1, 1, 2]
    assert (failed.failure.cause, failed.failure.fix, last.failure) == ("is gone", "start it", None)


def test_a_fetch_past_its_deadline_is_a_failure():
    release, now = threading.Event(), [0]
    source = Polled(lambda: release.wait(60), pause=lambda: 1000, deadline=5, clock=lambda: now[0])
    assert source.latest().failure is None
    now[0] = 6
    assert source.latest().failure.cause == "does not answer in time"
    release.set()
    assert source.latest(wait=10)[::2] == (True, None)
