"""A counter's growth over time, through resets, gaps, impossible readings and copies. All pure."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from operator import sub
from typing import NamedTuple

# A sample's time can be known only to within a cell of the grid, so growth may seem this much too quick.
SLACK_SECONDS = 330.0
GAP_SECONDS = 450.0
_CLOCKS_APART_SECONDS = 30.0  # of two servers that scrape one exporter
MAX_GAP_SECONDS = 7 * 86400  # a longer gap across a day's start or end is not filled
# A gap in which no more than this was observed is down time, with a little running at its ends.
DOWN_TIME_ENDS_SECONDS = 600.0


class Curve(NamedTuple):
    """Straight between its points, and flat outside them."""

    times: Sequence[float]
    readings: Sequence[float]  # as scraped
    totals: Sequence[float]  # never falling

    def at(self, moment: float) -> float:
        after = bisect_right(self.times, moment)
        if after in (0, len(self.times)):
            return self.totals[after and -1]
        start, low = self.times[after - 1], self.totals[after - 1]
        return low + (self.totals[after] - low) * (moment - start) / (self.times[after] - start)


def is_steady(readings: Sequence[float], max_rate: float) -> bool:
    """Whether there is neither a reset, a leap nor a non-number."""
    growth = list(map(sub, readings[1:], readings)) or [0.0]
    in_order = readings[0] >= 0 and min(growth) >= 0 and math.isfinite(sum(readings))
    return in_order and max(growth) <= max_rate * (SLACK_SECONDS + GAP_SECONDS)


def is_possible(growth: float, seconds: float, max_rate: float) -> bool:
    return 0 <= growth <= max_rate * (seconds * 1.05 + SLACK_SECONDS) and growth < math.inf


def falls_of(observed: Curve) -> dict[float, bool]:
    """When observed time fell, and whether it began again from 0. If not, an older state came back."""
    steps = pairwise(zip(observed.times, observed.readings, observed.totals, strict=True))
    return {
        time: reading == 0 or total > earlier
        for (_, last, earlier), (time, reading, total) in (
            () if observed.readings is observed.totals else steps
        )
        if reading < last
    }


def curve_of(
    times: Sequence[float], readings: Sequence[float], max_rate: float, falls: Mapping[float, bool] = {}
) -> Curve | None:
    """One series' curve. What no counter could do adds nothing, and nor does a fall to an older state.

    `falls` are those of its exporter's observed time.
    """
    if readings and is_steady(readings, max_rate):
        return Curve(times, readings, readings)
    points = [point for point in zip(times, readings, strict=True) if 0 <= point[1] < math.inf]
    if not points:
        return None
    kept, growth = points[:1], [0.0]
    fastest = max(((high - low) / (end - start) for (start, low), (end, high) in pairwise(points)), default=0)
    for index, (time, reading) in enumerate(points[1:], 1):
        since, last = kept[-1]
        if last == 0:  # the reading after a first 0 shows all that was counted before it
            since = kept[-2][0] if len(kept) > 1 else since - MAX_GAP_SECONDS
        if is_possible(reading - last, time - since, max_rate):
            growth.append(reading - last)
        elif _is_stray(kept[-1], reading, points[index + 1 : index + 2], max_rate):
            continue
        else:
            restarted = reading < last and is_possible(reading, time - since, max_rate)
            likely = max_rate < math.inf or reading <= 2 * fastest * (time - since)
            growth.append(reading if restarted and falls.get(time, likely) else 0.0)
        kept.append((time, reading))
    kept_times, kept_readings = zip(*kept, strict=True)
    return Curve(kept_times, kept_readings, list(accumulate(growth)))


def _is_stray(
    before: tuple[float, float], reading: float, following: list[tuple[float, float]], max_rate: float
) -> bool:
    """Whether the next sample goes on from the one before, and cannot have come from this one."""
    return any(
        is_possible(later - before[1], time - before[0], max_rate)
        and not is_possible(later - reading, time - before[0], max_rate)
        for time, later in following
    )


def continues(first: Curve, second: Curve) -> bool:
    """Whether two targets' observed times of one GPU are the same counter, and not two that ran apart."""
    if any(len(curve.times) > 1 and curve.totals[-1] == curve.totals[0] for curve in (first, second)):
        return False  # it lingers where the card has left, or in a cloned state
    if second.times[0] < first.times[0]:
        first, second = second, first
    before = bisect_right(first.times, second.times[0]) - 1
    growth, seconds = second.readings[0] - first.readings[before], second.times[0] - first.times[before]
    return is_possible(max(0.0, growth), seconds, 1.0) and growth > -_CLOCKS_APART_SECONDS


def spliced(copies: Sequence[Curve], max_rate: float) -> Curve:
    """One curve from a counter's copies: those of an HA pair, or of a target that was relabelled.

    It follows one copy at a time, and changes only where that one has a gap.
    """
    if len(copies) == 1:
        return copies[0]
    current, index = min(copies, key=lambda copy: copy.times[0]), 0
    times, readings, growth = [current.times[0]], [current.readings[0]], [0.0]
    while True:
        own_next = current.times[index + 1] if index + 1 < len(current.times) else math.inf
        follower, place = current, index + 1
        if own_next - times[-1] > GAP_SECONDS:
            for copy in copies:
                after = bisect_right(copy.times, times[-1])
                if after < len(copy.times) and copy.times[after] < own_next:
                    follower, place, own_next = copy, after, copy.times[after]
        if own_next == math.inf:
            return Curve(times, readings, list(accumulate(growth)))
        if follower is current:
            growth.append(current.totals[place] - current.totals[index])
        else:
            growth.append(_handed_over(times[-1], readings[-1], follower, place, max_rate))
        current, index = follower, place
        times.append(own_next)
        readings.append(current.readings[index])


def _handed_over(since: float, last: float, copy: Curve, place: int, max_rate: float) -> float:
    reading, seconds = copy.readings[place], copy.times[place] - since
    if place and copy.readings[place - 1] <= reading and not copy.readings[place - 1] <= last <= reading:
        # The two do not read alike: they are two exporters on one node, or their clocks differ.
        return copy.totals[place] - copy.at(since)
    if is_possible(reading - last, seconds, max_rate):
        return reading - last
    return reading if reading < last / 2 and is_possible(reading, seconds, max_rate) else 0.0


def from_birth(curve: Curve, scrapes: Sequence[float], max_rate: float) -> Curve:
    """Start a counter at 0 at its exporter's last scrape without it, where it can have grown from there."""
    earlier = bisect_left(scrapes, curve.times[0] - 1e-3)
    if not earlier:
        return curve
    since, first = scrapes[earlier - 1], curve.readings[0]
    if first == 0:
        return curve._replace(times=[since, *curve.times[1:]])
    if max_rate == math.inf or not is_possible(first, curve.times[0] - since, max_rate):
        return curve
    return Curve([since, *curve.times], [0.0, *curve.readings], [curve.totals[0] - first, *curve.totals])


def with_lead(observed: Curve) -> Curve:
    """Move a first 0 of observed time back to when the exporter began to count."""
    if len(observed.times) < 2 or observed.readings[0] != 0:
        return observed
    began = observed.times[1] - (observed.totals[1] - observed.totals[0])
    return observed._replace(times=[min(began, observed.times[0]), *observed.times[1:]])


def around_down_time(observed: Curve, edges: Sequence[float]) -> list[float]:
    """Where to read an exporter's curves for each edge, so that its down time gets no growth.

    The few seconds that it ran after its last scrape and before its next go to the gap's two ends.
    """
    moved = list(edges)
    for (start, low), (end, high) in pairwise(zip(observed.times, observed.totals, strict=True)):
        ran = high - low
        if end - start > GAP_SECONDS and 0 < ran <= min(DOWN_TIME_ENDS_SECONDS, (end - start) / 2):
            # Any split is as likely. One that stays within the scrapes' own minutes marks no further row.
            least, most = ran - end % 60, -start % 60
            before = min(max(ran / 2, least), most) if least <= most + 1e-3 else ran / 2
            for index in range(bisect_right(edges, start), bisect_left(edges, end)):
                running = min(edges[index] - start, before) + max(0, edges[index] - (end - (ran - before)))
                moved[index] = start + (end - start) * running / ran
    return moved
