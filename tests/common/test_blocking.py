"""Calls that may hang, under a deadline."""

import queue
import threading

import pytest

from gputally.common import blocking
from gputally.common.blocking import BlockingCall, run_in_turn, run_together
from tests.rigs.programs import wait_until


@pytest.mark.parametrize("run", [run_together, run_in_turn])
def test_a_call_that_hangs_holds_up_no_other_and_is_not_started_again(run):
    release, entered = threading.Event(), []
    hung = BlockingCall(lambda: (entered.append(1), release.wait(60))[1])
    quick, broken = BlockingCall(lambda: 7), BlockingCall(lambda: 1 / 0)
    for _ in range(2):
        run([hung, quick, broken], 0.05)
        assert quick.wait(30)
        assert broken.wait(30)
        assert (hung.take(), quick.take().value, type(broken.take().error)) == (None, 7, ZeroDivisionError)
    release.set()
    assert hung.wait(30)
    assert (hung.take().value, entered) == (True, [1])


def test_an_outcome_is_kept_until_it_is_taken_and_is_taken_once():
    call = BlockingCall(iter(range(9)).__next__)
    run_together([call], 30)
    assert not call.start()
    assert (call.take().value, call.take()) == (0, None)
    run_together([call], 30)
    assert call.take().value == 1


def test_a_process_that_is_out_of_threads_gets_an_error_and_can_try_again(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    call = BlockingCall(lambda: 7)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        patch.setattr(blocking, "_spare_thread", queue.Queue(maxsize=1))
        run_in_turn([call], 30)
    assert isinstance(call.take().error, RuntimeError)
    run_in_turn([call], 30)
    assert call.take().value == 7


def test_one_finished_thread_is_kept_for_the_next_call_and_the_others_end(monkeypatch):
    spare = queue.Queue(maxsize=1)
    monkeypatch.setattr(blocking, "_spare_thread", spare)
    all_running = threading.Barrier(5)
    calls = [BlockingCall(lambda: (all_running.wait(30), threading.current_thread())[1]) for _ in range(5)]
    run_together(calls, 30)
    threads = {call.take().value for call in calls}
    assert len(threads) == 5
    wait_until(lambda: spare.full() and sum(each.is_alive() for each in threads) == 1, "four to end")

    later = BlockingCall(threading.current_thread)
    run_together([later], 30)
    assert later.take().value in threads
