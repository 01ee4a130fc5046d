"""A card's utilisation, from the samples that the driver buffers several times a second."""

from collections import deque
from itertools import pairwise

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle, percent, valid_cursor

_FIRST_READING_MICROSECONDS = 1_000_000
_PERIOD_SECONDS = (1 / 6, 1.0)  # the range that NVML documents
_USUAL_PERIOD_SECONDS = 0.2
_GAP_PERIODS = 1.5  # samples further apart than this have a missing one between them
_BUFFERED_SECONDS = 5.0  # a sample this recent has not been pushed out of the driver's buffer
_SPARE_SAMPLES = 2  # a round may get this many more than fit in it
_MANY_SAMPLES = 50  # so many may be a full buffer, which covers less than the time since the last call


class Utilization:
    """Reads one card's utilisation, and remembers the newest sample that it has counted."""

    def __init__(self, call: Caller) -> None:
        self._call = call
        self._newest = 0
        self._read_at: float | None = None
        self._busy_only: _BusyOnly | None = _BusyOnly()  # until the driver gives a sample of 0

    def read(self, now: float) -> float | None:
        """The mean since the previous call, or the driver's current figure if it has no new samples."""
        since = valid_cursor(self._newest)
        seconds, self._read_at = 0.0 if self._read_at is None else now - self._read_at, now
        answer = self._call(_samples, since)
        samples = [(stamp, value) for stamp, value in answer or () if stamp > since and value <= 100]
        if samples:
            self._newest = samples[-1][0]
        if self._busy_only and answer is not None:
            if not all(value for _, value in samples):
                self._busy_only = None
            elif (utilization := self._busy_only.utilization(samples, since, seconds)) is not None:
                return utilization
        since = since or self._newest - _FIRST_READING_MICROSECONDS
        if fresh := [value for stamp, value in samples if stamp > since]:
            return sum(fresh) / len(fresh) / 100
        rates = self._call(pynvml.nvmlDeviceGetUtilizationRates)
        return None if rates is None else percent(rates.gpu)


def _samples(handle: Handle, since: int) -> list[tuple[int, int]]:
    """The timestamp and percentage of each sample newer than `since`, oldest first."""
    try:
        _, found = pynvml.nvmlDeviceGetSamples(handle, pynvml.NVML_GPU_UTILIZATION_SAMPLES, since)
    except pynvml.NVMLError_NotFound:
        return []
    return sorted((each.timeStamp, each.sampleValue.uiVal) for each in found)


class _BusyOnly:
    """Utilisation on a driver that keeps no samples while idle, where their mean would be far too high.

    Such a driver shows itself by missing samples. From then on each sample counts for the time it covers.
    """

    def __init__(self) -> None:
        self._spacings: deque[float] = deque(maxlen=64)
        self._recognised = False
        self._carried_seconds = 0.0  # of work, as a round can get more samples than fit in it

    def utilization(self, samples: list[tuple[int, int]], since: int, seconds: float) -> float | None:
        """The busy share of the last `seconds`, or None while no sample has been found missing."""
        stamps = [stamp for stamp, _ in samples]
        follows = bool(since) and seconds <= _BUFFERED_SECONDS
        spacings = [(b - a) / 1e6 for a, b in pairwise([since, *stamps] if follows else stamps)]
        self._spacings.extend(each for each in spacings if each <= _GAP_PERIODS * _PERIOD_SECONDS[1])
        period = self._period()
        longest = _GAP_PERIODS * period
        few = bool(self._spacings) and 0 < len(samples) < min(seconds / period - 2, _MANY_SAMPLES)
        self._recognised |= few or any(each > longest for each in spacings)
        if not (self._recognised and seconds):
            return None
        covered = [period] * (len(samples) - len(spacings)) + [
            s if s <= longest else period for s in spacings
        ]
        pieces = [span * value / 100 for span, (_, value) in zip(covered, samples, strict=True)]
        # After the clock is set, the driver gives its whole buffer again, and most of it has been counted.
        fit = max(round(seconds / period), 1)
        work = sum(pieces[-fit:] if len(pieces) > fit + _SPARE_SAMPLES else pieces)
        if len(samples) >= _MANY_SAMPLES:
            seconds = min(seconds, (stamps[-1] - stamps[0]) / 1e6 + period)
        work += self._carried_seconds
        self._carried_seconds = min(max(0.0, work - seconds), period)
        return min(work / seconds, 1.0)

    def _period(self) -> float:
        """The time between two samples of a busy card. The longer spacings span pauses."""
        if not self._spacings:
            return _USUAL_PERIOD_SECONDS
        return max(sorted(self._spacings)[len(self._spacings) // 4], _PERIOD_SECONDS[0])
