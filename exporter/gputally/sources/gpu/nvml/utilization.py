"""A card's utilisation, from the samples that the driver buffers several times a second."""

import ctypes
import struct

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle, Rows, percent, raw, valid_cursor

_SAMPLE = struct.Struct("=QI4x")  # microseconds, and percent as the unsigned int of a union
_FIRST_READING_MICROSECONDS = 1_000_000


class Utilization:
    def __init__(self, call: Caller) -> None:
        self._call = call
        self._rows = Rows(_SAMPLE.size, 256)
        self._value_type = ctypes.byref(ctypes.c_uint())
        self._newest = 0

    def read(self) -> float | None:
        """The mean since the previous call. Where there are no samples, the plain reading."""
        since = valid_cursor(self._newest)
        samples = self._call(self._samples, since)
        if samples:
            self._newest = max(samples)[0]
            since = since or self._newest - _FIRST_READING_MICROSECONDS
            if fresh := [value for stamp, value in samples if stamp > since and value <= 100]:
                return sum(fresh) / len(fresh) / 100
        rates = self._call(pynvml.nvmlDeviceGetUtilizationRates)
        return None if rates is None else percent(rates.gpu)

    def _samples(self, handle: Handle, since: int) -> list[tuple[int, ...]]:
        function, rows = raw("nvmlDeviceGetSamples"), self._rows
        kind, stamp = pynvml.NVML_GPU_UTILIZATION_SAMPLES, ctypes.c_ulonglong(since)
        count = rows.fill(lambda: function(handle, kind, stamp, self._value_type, rows.count, rows.buffer))
        return rows.unpack(_SAMPLE, count)
