"""Reducing a gauge's samples to one cell for each minute."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputally.query.replies import Labels, Series
from gputally.usage.grid import HOUR, MINUTE, Array, Grid

LONGEST_INTERVAL = 300  # rarer scrapes leave gaps
HOLD = 1.5  # a sample holds until the next, for up to this many scrape intervals
MARGIN = HOLD * LONGEST_INTERVAL  # the samples needed on each side of some minutes
_SLOW = 45  # seconds; more frequent scrapes reach every minute
_LONG_PAUSE = 30  # minutes; a GPU's series with no holder is mostly pauses, which would fill the memory

# The rows of a track. A minute between two rare scrapes has the earlier sample, with a weight of 1.
WEIGHT, MEAN, LOW, PEAK, FIRST_AT, LAST_AT = range(6)

Indexes = NDArray[np.int64]


class Track(NamedTuple):
    """A stretch of one series. WEIGHT counts its samples, and times are seconds from the grid's start."""

    labels: Labels
    first: int
    cells: Array  # all rows are 0 where it has no sample

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + self.cells.shape[1])


def tracks_of(found: Sequence[Series], grid: Grid, minutes: range, unit: float = 1.0) -> list[Track]:
    """The tracks in some of the grid's minutes, with readings divided by `unit`."""
    if not found:
        return []
    owner = np.repeat(np.arange(len(found)), [len(series.times) for series in found])
    times = np.concatenate([series.times for series in found]) - grid.start
    values = np.concatenate([series.values for series in found]) / unit
    if np.isnan(values).any():
        real = ~_is_stale_marker(owner, values)
        owner, times, values = owner[real], times[real], values[real]
    sample, minute = _minutes_held(found, owner, times)
    inside = (minute >= minutes.start) & (minute < minutes.stop)
    sample, minute = sample[inside], minute[inside]
    if not len(sample):
        return []
    owner, times, values = owner[sample], times[sample], values[sample]

    starts = np.flatnonzero(np.diff(owner * grid.minutes + minute, prepend=-1))
    ends = np.append(starts[1:], len(owner))
    with np.errstate(invalid="ignore", over="ignore"):  # a reading can be anything
        rows = (
            (ends - starts) / grid.per_minute,
            np.add.reduceat(values, starts) / (ends - starts),
            np.minimum.reduceat(values, starts),
            np.maximum.reduceat(values, starts),
            times[starts],
            times[ends - 1],
        )
    return _cut_up(found, owner[starts], minute[starts], rows, grid.per_minute)


def _is_stale_marker(owner: Indexes, values: Array) -> NDArray[np.bool_]:
    """VictoriaMetrics gives a marker as NaN. A reading that really is NaN comes more than once."""
    blank = np.isnan(values)
    twice = blank[1:] & blank[:-1] & (owner[1:] == owner[:-1])
    alone: NDArray[np.bool_] = blank & ~np.append(twice, False) & ~np.append(False, twice)
    return alone


def _minutes_held(found: Sequence[Series], owner: Indexes, times: Array) -> tuple[Indexes, Indexes]:
    """Pairs of a sample and a minute: its own, and any that pass before the next scrape."""
    minute = _minute_of(times)
    gaps = np.append(np.where(owner[1:] == owner[:-1], np.diff(times), np.inf), np.inf)[: len(times)]
    interval = _slow_intervals(found, owner, times, gaps)
    if not interval.any():
        return np.arange(len(times)), minute
    until = _minute_of(times + np.where(gaps <= HOLD * interval, gaps, interval))
    repeats = np.maximum(until - minute, 1)
    sample = np.repeat(np.arange(len(times)), repeats)
    return sample, minute[sample] + np.arange(len(sample)) - (np.cumsum(repeats) - repeats)[sample]


def _minute_of(times: Array) -> Indexes:
    return np.floor((times + 1e-4) / MINUTE).astype(np.int64)


def _slow_intervals(found: Sequence[Series], owner: Indexes, times: Array, gaps: Array) -> Array:
    """The usual gap of each sample's target in that hour, or 0 where scrapes are frequent.

    A series' own gaps would not do: a GPU's series with no owner comes and goes between jobs.
    """
    known = np.isfinite(gaps)
    if not (slow := known & (gaps > _SLOW)).any():
        return np.zeros(len(times))
    numbers: dict[tuple[str | None, ...], int] = {}
    targets = [
        numbers.setdefault(tuple(map(series.labels.get, ("cluster", "job", "instance"))), len(numbers))
        for series in found
    ]
    hour = np.maximum(times // HOUR, 0).astype(np.int64)
    hours = int(hour.max()) + 1
    bucket = np.array(targets)[owner] * hours + hour
    size = len(numbers) * hours
    counts, all_counts = np.bincount(bucket[slow], minlength=size), np.bincount(bucket[known], minlength=size)
    medians = np.zeros(size)
    if (mostly := 2 * counts > all_counts).any():
        ordered = gaps[slow][np.lexsort((gaps[slow], bucket[slow]))]
        medians[mostly] = ordered[(np.cumsum(counts) - counts + (counts - 1) // 2)[mostly]]
    intervals: Array = np.minimum(medians, LONGEST_INTERVAL)[bucket]
    return intervals


def _cut_up(
    found: Sequence[Series], owner: Indexes, minute: Indexes, rows: Sequence[Array], per_minute: int
) -> list[Track]:
    """One track for each series, from its first minute to its last, and a new one after a long pause."""
    starts = np.flatnonzero((np.diff(owner, prepend=-1) > 0) | (np.diff(minute, prepend=0) > _LONG_PAUSE))
    ends = np.append(starts[1:], len(owner))
    firsts, lengths = minute[starts], minute[ends - 1] - minute[starts] + 1
    offsets = np.cumsum(lengths) - lengths
    cells = np.zeros((len(rows), lengths.sum()))
    cells[:, minute + np.repeat(offsets - firsts, ends - starts)] = rows
    if per_minute > 1:
        cells = np.repeat(cells, per_minute, axis=1)
    places = (np.stack((firsts, offsets, offsets + lengths)) * per_minute).tolist()
    # A fleet's series repeat the same few values, which would otherwise fill as much memory as the cells.
    labels = [{name: sys.intern(text) for name, text in series.labels.items()} for series in found]
    return [
        Track(labels[series], first, cells[:, low:high].copy())  # so that each can be freed alone
        for series, first, low, high in zip(owner[starts].tolist(), *places, strict=True)
    ]
