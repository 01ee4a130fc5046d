"""Counts llama.cpp's generated tokens while they are being made.

Its counter moves only when a request ends, and in most builds not at all for a cancelled one. Its slots show
each running task's progress. Every figure here is a lower bound of the truth, so none counts twice:

    ended  >= the counter + the tokens that it missed
    ended  >= what had ended at the last poll + the tasks seen to end since
    total   = ended + the running tasks
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gputally.sources.llm.readings import Slot


class _Task(NamedTuple):
    slot: Slot
    own: int  # of the tokens that the slot shows, those known to be this task's


class SlotProgress(msgspec.Struct, frozen=True):
    """The tokens counted for one llama.cpp process, in the terms of the formulas above."""

    total: float = 0
    ended: float = 0  # when the slots were last read
    missed: float = 0
    tasks: tuple[_Task, ...] = ()


def advance(progress: SlotProgress, counter: float, slots: Sequence[Slot] | None) -> SlotProgress:
    """Update the count from a poll.

    `slots` were read after `counter`, so a task that ended in between is not yet in the counter.
    """
    missed = max(progress.missed, progress.ended - counter - _rounding(counter))
    if slots is None:
        return SlotProgress(max(progress.total, counter + missed), progress.ended, missed, progress.tasks)
    before = {task.slot.id: task for task in progress.tasks}
    ended = progress.ended
    tasks = []
    for slot in {slot.id: slot for slot in slots}.values():
        last = before.pop(slot.id, None)
        same = last is not None and last.slot.task == slot.task
        if last and last.slot.processing and not same:
            ended += last.own
        task = _Task(slot, _own_tokens(slot, last))
        if not slot.processing and not (last and same and not last.slot.processing):
            ended += task.own
        tasks.append(task)
    ended += sum(task.own for task in before.values() if task.slot.processing)
    ended = max(ended, counter + missed)
    running = sum(task.own for task in tasks if task.slot.processing)
    return SlotProgress(max(progress.total, ended + running), ended, missed, tuple(tasks))


def _own_tokens(slot: Slot, last: _Task | None) -> int:
    """The tokens known to be this task's.

    Until its prefill ends, a slot shows the previous task's figures.
    """
    if last and last.slot.task == slot.task:
        return last.own if slot.tokens == last.slot.tokens or not slot.tokens else slot.tokens
    if not slot.unfinished:
        return 0  # these are a finished task's, which the counter already has
    could_be_last = last and last.slot.unfinished and 0 < last.slot.tokens <= slot.tokens
    return 0 if could_be_last else slot.tokens


def _rounding(counter: float) -> float:
    """The most by which the counter can be off, since llama.cpp prints it with six digits."""
    return 0 if counter < 1e6 else 10.0 ** (math.floor(math.log10(counter)) - 5)
