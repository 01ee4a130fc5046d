"""Which idle time is dormant: its holder had not worked on that GPU for a while.

This runs on each source's own holdings, before the merge, which carries the result along.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gputally.usage.feed import Feed, Where
from gputally.usage.grid import DAY, HOUR, NEGLIGIBLE, Array, Grid, Mask, carried, grouped
from gputally.usage.model import ALLOCATED, UNMEASURED, USED, Activity, Holding, Readings
from gputally.usage.tracks import LONGEST_INTERVAL, LOW, MEAN, PEAK, WEIGHT, Track

WORKING_RATIO = 0.01  # a minute with more use than this is work
LOOK_BACK_SECONDS = 7 * DAY
_JUST_OVER = WORKING_RATIO * (1 + 1e-6)


class _Past(NamedTuple):
    """What went before, for a holder that is quiet as the day begins."""

    quiet_since: float
    last_active: float | None


def mark_dormant(feed: Feed, holdings: Sequence[Holding], after: float) -> None:
    grid = feed.grid
    for holding in holdings:
        if holding.last_work is not None:
            holding.activity = _from_last_work(grid, holding, holding.last_work, after)
    tied = [holding for holding in holdings if holding.readings]
    waiting = [holding for holding in tied if holding.first == 0 and _quiet(holding)[0]]
    pasts: dict[Holding, _Past] = {}
    for alike in grouped(waiting, lambda holding: _search(holding)[:2]).values():
        pasts |= _pasts(feed, alike, after)
    for holding in tied:
        starts, ends = grid.edges[:-1][holding.span], grid.edges[1:][holding.span]
        past, quiet = pasts.get(holding, _Past(starts[0], float(starts[0]))), _quiet(holding)
        dormant = quiet & (starts - carried(np.where(quiet, np.nan, ends), past.quiet_since) >= after)
        worked = ends[holding.times[USED] > _JUST_OVER * holding.times[ALLOCATED]]
        last_active = float(worked[-1]) if len(worked) else past.last_active if quiet.any() else None
        holding.activity = Activity(dormant, last_active)


def _from_last_work(grid: Grid, holding: Holding, known: Array, after: float) -> Activity:
    """A holding's dormant cells, from our exporter's gauge of when it last worked or took the GPU.

    `known` has that gauge, with NaN where it is absent.
    """
    starts, ends = grid.edges[:-1][holding.span], grid.edges[1:][holding.span]
    measured = (holding.times[ALLOCATED] > NEGLIGIBLE) & (holding.times[UNMEASURED] <= NEGLIGIBLE)
    since = np.maximum(known, carried(np.where(measured, np.nan, ends), -np.inf))
    latest = float(np.nanmax(known)) if not np.isnan(known).all() else None
    return Activity(measured & (starts - since >= after - 1), latest)


def _quiet(holding: Holding) -> Mask:
    """Where it held the GPU, had a reading, and did no work."""
    allocated, used, unmeasured = holding.times
    return np.asarray(
        (allocated > NEGLIGIBLE) & (unmeasured <= NEGLIGIBLE) & (used <= _JUST_OVER * allocated)
    )


def _pasts(feed: Feed, holdings: Sequence[Holding], after: float) -> dict[Holding, _Past]:
    """Each holder's past: how long it has been quiet, and when in the last week it worked.

    The holdings are all of one metric, and picked out by one label.
    """
    start, readings = feed.grid.start, _readings(holdings[0])
    keys = {holding: readings.key(_readings(holding).labels) for holding in holdings}
    recent = feed.during(start - min(max(after, HOUR), LOOK_BACK_SECONDS), start)
    tracks = grouped(recent.gauge(readings.field, _where(holdings)), lambda track: readings.key(track.labels))
    pasts = {holding: _recent_past(recent.grid, tracks.get(key, [])) for holding, key in keys.items()}
    if unfinished := [holding for holding, past in pasts.items() if past.last_active is None]:
        found = _last_active(feed, unfinished, (start - LOOK_BACK_SECONDS, start))
        pasts |= {one: pasts[one]._replace(last_active=found.get(keys[one])) for one in unfinished}
    return pasts


def _readings(holding: Holding) -> Readings:
    assert holding.readings
    return holding.readings


def _search(holding: Holding) -> tuple[Hashable, str, str]:
    """Which series to look in, and the label and value that narrow them best."""
    readings = _readings(holding)
    label = next((name for name in readings.narrow_by if name in readings.labels), "instance")
    return (tuple(readings.field.items()), readings.key), label, readings.labels.get(label, "")


def _where(holdings: Sequence[Holding]) -> Where:
    return {_search(holdings[0])[1]: frozenset(_search(holding)[2] for holding in holdings)}


def _recent_past(grid: Grid, tracks: Sequence[Track]) -> _Past:
    """A holder's past, from the samples on this grid. `last_active` is None where it lies further back."""
    samples, use = grid.zeros(2)
    for track in tracks:
        weights = track.cells[WEIGHT] * (track.cells[LOW] >= 0) * (track.cells[PEAK] <= 1)
        samples[track.span] += weights
        use[track.span] += weights * np.where(weights > 0, track.cells[MEAN], 0)
    worked = use > _JUST_OVER * samples
    broken = grid.edges[1:][worked | (samples == 0)]
    quiet_since = float(broken[-1]) if len(broken) else grid.start
    return _Past(quiet_since, float(grid.edges[1:][worked][-1]) if worked.any() else None)


def _last_active(feed: Feed, holdings: Sequence[Holding], span: tuple[float, float]) -> dict[Hashable, float]:
    """When each holder last worked, to within five minutes, or else when it came, if that is known."""
    readings = _readings(holdings[0])
    came: dict[Hashable, float] = {}
    worked: dict[Hashable, float] = {}
    for name in feed.present(readings.field):
        for labels, times, values in feed.peaks(name, _where(holdings), span, LONGEST_INTERVAL):
            key, use = readings.key(labels), values / readings.field[name]
            came[key] = min(float(times[0]), came.get(key, np.inf))
            if len(busy := times[(use > _JUST_OVER) & (use <= 1)]):
                worked[key] = max(float(busy[-1]), worked.get(key, 0))
    keys = {readings.key(_readings(holding).labels) for holding in holdings}
    return {key: came.get(key, span[1]) for key in keys if came.get(key, span[1]) > span[0]} | worked
