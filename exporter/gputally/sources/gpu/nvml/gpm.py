"""Reads GPM, on Hopper and newer: the activity between two samples of the chip's performance counters."""

from contextlib import suppress
from typing import NamedTuple

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle

SHORTEST_SPAN_SECONDS = 0.15  # the driver wants over 100 ms between two samples

_METRICS = (
    pynvml.NVML_GPM_METRIC_GRAPHICS_UTIL,
    pynvml.NVML_GPM_METRIC_SM_UTIL,
    pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
)


class GpmActivity(NamedTuple):
    utilization: float | None = None
    sm: float | None = None
    tensor: float | None = None


def has_gpm(call: Caller) -> bool:
    support = call(pynvml.nvmlGpmQueryDeviceSupport)
    return bool(support and support.isSupportedDevice)


class Monitor:
    """Measures a whole card, or one MIG instance. Close it to free its samples in the driver."""

    def __init__(self, card: Caller, instance_id: int | None = None) -> None:
        self._call, self._instance_id = card, instance_id
        self._samples: list[Handle] = []  # the earlier one first
        self._taken_at: float | None = None
        self._latest = GpmActivity()

    def read(self, now: float) -> GpmActivity:
        """The activity since the previous call. After the first call it is unknown."""
        if self._taken_at is None or now - self._taken_at >= SHORTEST_SPAN_SECONDS:
            self._latest = self._call(self._measure, now) or GpmActivity()
        return self._latest

    def close(self) -> None:
        while self._samples:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlGpmSampleFree(self._samples.pop())

    def _measure(self, handle: Handle, now: float) -> GpmActivity:
        while len(self._samples) < 2:
            self._samples.append(pynvml.nvmlGpmSampleAlloc())
        earlier, later = self._samples
        first, self._taken_at = self._taken_at is None, None
        if self._instance_id is None:
            pynvml.nvmlGpmSampleGet(handle, later)
        else:
            pynvml.nvmlGpmMigSampleGet(handle, self._instance_id, later)
        self._samples, self._taken_at = [later, earlier], now
        if first:
            return GpmActivity()
        request = pynvml.c_nvmlGpmMetricsGet_t(
            pynvml.NVML_GPM_METRICS_GET_VERSION, len(_METRICS), earlier, later
        )
        metrics = request.metrics[: len(_METRICS)]
        for metric, number in zip(metrics, _METRICS, strict=True):
            metric.metricId = number
        pynvml.nvmlGpmMetricsGet(request)
        # Rounding can carry a full load just past 100.
        return GpmActivity(
            *(
                min(value / 100, 1.0)
                if metric.nvmlReturn == 0 and 0 <= (value := metric.value) < 110
                else None
                for metric in metrics
            )
        )
