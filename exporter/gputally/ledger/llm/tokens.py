"""Turns a backend's own counters into growth, counted exactly once across its restarts and ours.

The cursor is saved with the counters that it fed, so the next run of the exporter goes on from it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from gputally.ledger.llm.slots import SlotProgress, advance
from gputally.sources.llm.readings import MAX_MODELS, REPEATED, BackendReading, Count, ModelReading

MAX_COUNTERS = 512  # of one model
REMEMBERED_MARKERS = 32

Growth = dict[str, float]


class ModelCursor(msgspec.Struct, frozen=True, omit_defaults=True):
    """How far one model's process has been counted."""

    marker: str = ""
    counted: dict[str, float] = {}
    progress: SlotProgress = SlotProgress()
    former_markers: tuple[str, ...] = ()
    unread: bool = False  # it was running at our first poll, and its counters have not been read yet
    asleep: bool = False  # while unread, it was seen asleep


class TokenCursor(msgspec.Struct, frozen=True):
    """How far each of a backend's models has been counted."""

    watched: bool = False  # a process that appears now started after our first poll, so count it from 0
    meters: dict[str, ModelCursor] = {}


class CountResult(NamedTuple):
    cursor: TokenCursor
    growth: dict[str, Growth]  # by model
    lost: bool  # a process has ended, so its counters cannot be read again
    alternates: bool  # an earlier process is back, so several servers answer at this address


def count_growth(cursor: TokenCursor, reading: BackendReading) -> CountResult:
    """Compare a poll with the cursor, and return the growth and the new cursor."""
    if reading.stopped:
        # Keep the cursors: the port may be a tunnel's, and the same process may come back.
        meters = {name: meter for name, meter in cursor.meters.items() if not meter.unread}
        return CountResult(TokenCursor(True, meters), {}, False, False)
    processes = dict(_processes(reading))
    # An unread model that has left the list will come back as a new process.
    meters = {
        key: meter
        for key, meter in cursor.meters.items()
        if key in processes or not meter.unread or not reading.state.is_up
    }
    growth: dict[str, Growth] = {}
    lost = alternates = False
    for key, model in processes.items():
        meter = meters.get(key) or ModelCursor(unread=not cursor.watched)
        if model.counters is not None:
            returned = model.marker in meter.former_markers
            restarted = _restarted(meter, model)
            if restarted:
                former = (meter.marker, *meter.former_markers) if meter.marker else meter.former_markers
                former = tuple(marker for marker in former if marker != model.marker)
                meter = ModelCursor(former_markers=former[:REMEMBERED_MARKERS], unread=returned)
            meters[key], own = _count(meter, model, model.counters)
            others = growth.get(model.name, {})
            growth[model.name] = others | {name: others.get(name, 0) + amount for name, amount in own.items()}
            lost, alternates = lost or restarted, alternates or returned
        elif meter.unread and model.stopped:
            meters.pop(key, None)
        elif meter.unread:
            meters[key] = replace(meter, asleep=meter.asleep or not model.loaded)
    if len(meters) > MAX_MODELS:
        meters = {key: meters[key] for key in processes if key in meters}
    return CountResult(TokenCursor(cursor.watched or reading.state.is_up, meters), growth, lost, alternates)


def _processes(reading: BackendReading) -> Iterator[tuple[str, ModelReading]]:
    """Each set of counters that starts and ends on its own, with the key of its cursor."""
    for model in reading.models:
        if not model.replicas:
            yield model.name, model
        for replica, counters in model.replicas.items():
            yield f"{model.name}\n{replica}", replace(model, marker="", counters=counters)


def _restarted(meter: ModelCursor, model: ModelReading) -> bool:
    """Whether a model's process is a new one: by its marker, or else by a token counter that fell."""
    if meter.marker and model.marker:
        return meter.marker != model.marker
    counters = model.counters or {}
    fell = counters.get(Count.PROMPT_TOKENS, float("inf")) < meter.counted.get(Count.PROMPT_TOKENS, 0)
    return fell or counters.get(Count.GENERATED_TOKENS, float("inf")) < meter.counted.get(
        Count.GENERATED_TOKENS, 0
    )


def _count(
    meter: ModelCursor, model: ModelReading, counters: Mapping[str, float]
) -> tuple[ModelCursor, Growth]:
    """One model's new cursor, and how much each of its counters grew."""
    counted = dict(meter.counted)
    growth = {}
    for key, value in counters.items():
        if key in counted or len(counted) < MAX_COUNTERS:
            last = counted.get(key, 0)
            counted[key] = max(last, value)
            growth[key] = counted[key] - last
    progress = meter.progress
    if Count.GENERATED_TOKENS in counters:
        progress = advance(progress, counted[Count.GENERATED_TOKENS], model.tasks)
        growth[Count.GENERATED_TOKENS] = progress.total - meter.progress.total
    for key in [key for key in growth if key.startswith(REPEATED)]:
        repeated, whole = growth.pop(key), key.removeprefix(REPEATED)
        growth[whole] = max(0, growth.get(whole, 0) - repeated)
    if meter.unread:
        growth = _since_first_look(growth, model, asleep=meter.asleep)
    return ModelCursor(model.marker or meter.marker, counted, progress, meter.former_markers), growth


def _since_first_look(lifetime: Growth, model: ModelReading, *, asleep: bool) -> Growth:
    """The part of a process's lifetime counts that came after we first saw it.

    Usually none did. But waking empties llama.cpp's slots, so if it has slept since, the slots' tokens are
    new. If those are all its tokens, everything is new.
    """
    new = sum(slot.tokens for slot in model.tasks or ()) if asleep else 0
    if new and new >= lifetime.get(Count.GENERATED_TOKENS, 0):
        return lifetime
    return {key: new if key == Count.GENERATED_TOKENS else 0 for key in lifetime}


class TokenRates:
    """Works out one backend's current token rates, for the status page and the live files."""

    def __init__(self) -> None:
        self._counted_at: dict[str, float] = {}  # by model

    def rates(
        self, reading: BackendReading, growth: Mapping[str, Growth], now: float
    ) -> tuple[float | None, ...]:
        """Prompt and generated tokens a second since the previous poll. None where no model has a figure."""
        before, self._counted_at = self._counted_at, {}
        intervals: list[tuple[Growth, float]] = []
        for model in reading.models:
            since = before.get(model.name)
            if not model.loaded:
                intervals.append(({}, 1))
                since = now
            elif model.name in growth:
                if since is not None and now > since:
                    intervals.append((growth[model.name], now - since))
                since = now
            if since is not None:
                self._counted_at[model.name] = since
        return tuple(
            sum(amounts.get(key, 0) / seconds for amounts, seconds in intervals) if intervals else None
            for key in (Count.PROMPT_TOKENS, Count.GENERATED_TOKENS)
        )
