"""A card's utilisation, from the samples that the driver buffers several times a second."""

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, percent, valid_cursor

_FIRST_READING_MICROSECONDS = 1_000_000


class Utilization:
    """Reads one card's utilisation, and remembers the newest sample that it has counted."""

    def __init__(self, call: Caller) -> None:
        self._call = call
        self._newest = 0

    def read(self) -> float | None:
        """The mean since the previous call, or the driver's current figure if it has no new samples."""
        since = valid_cursor(self._newest)
        answer = self._call(pynvml.nvmlDeviceGetSamples, pynvml.NVML_GPU_UTILIZATION_SAMPLES, since)
        if answer and (samples := [(each.timeStamp, each.sampleValue.uiVal) for each in answer[1]]):
            self._newest = max(samples)[0]
            since = since or self._newest - _FIRST_READING_MICROSECONDS
            if fresh := [value for stamp, value in samples if stamp > since and value <= 100]:
                return sum(fresh) / len(fresh) / 100
        rates = self._call(pynvml.nvmlDeviceGetUtilizationRates)
        return None if rates is None else percent(rates.gpu)
