"""The arithmetic of counting a backend's tokens once."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.ledger.llm.slots import SlotProgress, advance
from gputally.ledger.llm.tokens import MAX_COUNTERS, TokenCursor, TokenRates, count_growth
from gputally.sources.llm.readings import MAX_MODELS, BackendReading, ModelReading, Slot, State

CLOSED = BackendReading(State.DOWN, stopped=True)
SILENT = BackendReading(State.DOWN)
LOCKED = BackendReading(State.UNAUTHORIZED)


def serving(tokens=None, marker="a", name="m", **fields):
    counters = None if tokens is None else {"generated_tokens": tokens}
    return BackendReading(
        State.UP, models=(ModelReading(name=name, marker=marker, counters=counters, **fields),)
    )


def counted(*readings):
    """The exporter restarts between any two readings."""
    cursor, total = TokenCursor(), 0
    for reading in readings:
        cursor, growth, *_ = count_growth(cursor, reading)
        cursor = msgspec.json.decode(msgspec.json.encode(cursor), type=TokenCursor)
        total += sum(amounts["generated_tokens"] for amounts in growth.values())
    return total


def test_what_came_before_our_first_look_is_not_counted():
    assert counted(serving(500), serving(530)) == 30
    assert counted(SILENT, LOCKED, serving(500), serving(530)) == 30
    assert counted(serving(), serving(500), serving(530)) == 30
    assert counted(serving(loaded=False), serving(500), serving(530)) == 30


def test_a_server_or_model_that_we_see_born_counts_from_its_own_zero():
    assert counted(CLOSED, serving(500)) == 500
    assert counted(CLOSED, LOCKED, serving(500)) == 500
    assert counted(serving(stopped=True), serving(500)) == 500
    assert counted(serving(), serving(stopped=True), serving(500)) == 500
    assert counted(serving(9), serving(500, name="other")) == 500


def test_a_new_marker_is_a_restart_even_when_the_counter_is_higher():
    assert counted(serving(100), serving(120), serving(150, "b")) == 20 + 150


def test_without_a_marker_a_fall_is_a_restart():
    assert counted(serving(100, ""), serving(120, ""), serving(5, ""), serving(8, "")) == 20 + 8


def test_a_server_that_was_only_out_of_reach_does_not_count_again():
    for marker in ("a", ""):
        assert counted(serving(100, marker), SILENT, CLOSED, serving(130, marker)) == 30


def test_a_dip_within_one_process_is_not_counted_twice():
    assert counted(serving(100), serving(60), serving(130)) == 30


@pytest.mark.usefixtures("capped")
def test_models_and_counters_that_are_remembered_are_bounded():
    cursor = TokenCursor()
    for index in range(3 * MAX_MODELS):
        counters = {f"counter {index} {key}": 1 for key in range(3)}
        models = (ModelReading(name=str(index), counters={}), ModelReading(name="m", counters=counters))
        cursor = count_growth(cursor, BackendReading(State.UP, models=models)).cursor
        assert len(cursor.meters) <= MAX_MODELS
    assert len(cursor.meters["m"].counted) == MAX_COUNTERS


def test_a_rate_is_spread_over_the_time_since_the_last_read_and_unknown_in_between():
    meter = TokenRates()
    assert meter.rates(serving(0), {"m": {"generated_tokens": 9000}}, 0) == (None, None)
    assert meter.rates(serving(0), {"m": {"prompt_tokens": 10, "generated_tokens": 452}}, 2) == (5, 226)
    assert meter.rates(serving(), {}, 4) == (None, None)
    assert meter.rates(serving(0), {"m": {"generated_tokens": 2260}}, 12) == (0, 226)
    assert meter.rates(serving(loaded=False), {}, 14) == (0, 0)


class SimulatedSlots:
    """Older builds leave a cancelled task out of the counter, and show a slot's last figures in a prefill."""

    def __init__(self, *, newer, start):
        self.newer, self.counter, self.truth = newer, start, start
        self.slots = [Slot(index, -1, False, False, 0) for index in range(2)]
        self.generating = [False, False]
        self.tasks = 0

    def act(self, action, index, tokens):
        slot = self.slots[index]
        if not slot.processing:
            self.tasks += 1
            slot = slot._replace(task=self.tasks, processing=True)
        elif action == "generate":
            slot = slot._replace(unfinished=True, tokens=slot.tokens * self.generating[index] + tokens)
            self.generating[index] = True
            self.truth += tokens
        elif action == "cancel" or self.generating[index]:
            if self.generating[index] and (action == "finish" or self.newer):
                self.counter += slot.tokens
            unfinished = slot.unfinished and action == "cancel"
            slot = slot._replace(
                processing=False, unfinished=unfinished, tokens=0 if self.newer else slot.tokens
            )
            self.generating[index] = False
        self.slots[index] = slot

    def printed(self):
        return float(f"{self.counter:.6g}")


def polls(*actions):
    steps = st.lists(st.tuples(st.sampled_from(actions), st.integers(0, 1), st.integers(1, 60)), max_size=5)
    return st.lists(st.tuples(steps, steps, st.sampled_from([True, True, True, False])), max_size=25)


def follow(server, schedule, slack=0):
    progress = advance(SlotProgress(), server.printed(), [])
    for before, between, slots_answer in schedule:
        for step in before:
            server.act(*step)
        counter = server.printed()
        for step in between:
            server.act(*step)
        slots = [slot for slot in server.slots if slot.task >= 0] if slots_answer else None
        progress, last = advance(progress, counter, slots), progress
        assert last.total <= progress.total <= server.truth + slack
    return progress


@given(polls("generate", "generate", "finish", "cancel"), st.booleans())
def test_whatever_is_cancelled_or_ends_between_two_reads_no_token_counts_twice(schedule, newer):
    follow(SimulatedSlots(newer=newer, start=0), schedule)


@given(polls("generate", "generate", "finish", "cancel"))
def test_the_rounding_of_a_large_counter_does_not_add_up(schedule):
    follow(SimulatedSlots(newer=False, start=10_000_000), schedule * 5, slack=50)


@given(polls("generate", "generate", "finish"), st.booleans())
def test_with_nothing_cancelled_the_total_is_exact(schedule, newer):
    server = SimulatedSlots(newer=newer, start=0)
    last = [("finish", index, 0) for index in range(2)]
    assert follow(server, [*schedule, (last, [], True)]).total == server.truth


def test_a_cancelled_task_whose_slot_is_taken_at_once_loses_only_its_last_polls_worth():
    server = SimulatedSlots(newer=False, start=0)
    generate, cancel, finish = (("generate", 0, 50), ("cancel", 0, 0), ("finish", 0, 0))
    start = generate
    schedule = [[start, generate], [generate], [generate], [generate, cancel, start, generate], [finish], []]
    progress = follow(server, [(steps, [], True) for steps in schedule])
    assert (server.truth, progress.total) == (250, 200)
    assert advance(progress, server.counter + 1000, []).total == 1200
