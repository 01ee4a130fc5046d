"""What Python holds on to in a process that makes no garbage."""

import contextlib
import gc
import sys
import weakref

from gputally.expose.sweeper import Sweeper


def test_spare_tuples_are_let_go():
    with contextlib.closing(Sweeper()) as sweeper:
        sweeper.collect()
        before = sys.getallocatedblocks()
        tuples = [(number,) * 16 for number in [0] * 2000]
        del tuples
        spare = sys.getallocatedblocks()
        sweeper.collect()
        assert spare - before > 1500
        assert spare - sys.getallocatedblocks() > 1500


def test_only_what_was_there_at_the_start_is_passed_over():
    class Loop:
        def __init__(self):
            self.itself = self

    early = Loop()
    with contextlib.closing(Sweeper()) as sweeper:
        sweeper.collect()
        late = Loop()
        sweeper.collect()
        assert [each for each in gc.get_objects() if isinstance(each, Loop)] == [late]
        late = weakref.ref(late)
        sweeper.collect()
        assert late() is None
    assert any(each is early for each in gc.get_objects())
