import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from gputally.stack.report_pages import maker
from gputally.stack.report_pages.maker import ReportMaker, Result, TooBusy
from gputally.stack.report_pages.order import Order


class GatedMaker(ReportMaker):
    """Its reports end when `gate` opens."""

    def __init__(self):
        super().__init__({})
        self.gate, self.made = threading.Event(), []

    def _run(self, task):
        self.gate.wait(60)
        self.made.append(task.order)
        return Result(200)


@pytest.fixture
def reports():
    with closing(GatedMaker()) as made:
        yield made
        made.gate.set()


def of(team):
    return Order("usage", "html", (), (("team", str(team)),))


def ask(reports, order):
    with reports.job(order, "") as job:
        return job


def test_past_the_limit_a_new_report_is_refused_and_one_under_way_is_not(reports):
    jobs = [ask(reports, of(team)) for team in range(maker.MAX_JOBS)]
    with pytest.raises(TooBusy):
        ask(reports, of("one more"))
    assert ask(reports, of(0)) is jobs[0]


def test_waiting_requests_leave_connections_for_scrapes(reports):
    with ExitStack() as waiting:
        for _ in range(maker.MAX_REQUESTS):
            waiting.enter_context(reports.job(of(0), ""))
        with pytest.raises(TooBusy):
            ask(reports, of(0))


def test_a_report_that_nobody_waits_for_any_more_is_not_made(reports):
    with ExitStack() as waiting:
        for team in range(maker.MAX_RUNNING):
            job = waiting.enter_context(reports.job(of(team), ""))
            while not job.running:
                assert not job.done.wait(0.01)
        left = ask(reports, of("left"))
        left.wanted_at -= maker.FORGOTTEN_SECONDS
        reports.gate.set()
        assert left.done.wait(60)
    assert of("left") not in reports.made


def test_an_old_file_is_deleted_and_made_again(reports):
    reports.gate.set()
    first = ask(reports, of(0))
    assert first.done.wait(60)
    Path(first.task.path).write_text("a report")
    assert ask(reports, of(0)) is first
    first.expires_at -= 2 * maker.KEPT_SECONDS + 60
    assert ask(reports, of(0)) is not first
    assert not Path(first.task.path).exists()
