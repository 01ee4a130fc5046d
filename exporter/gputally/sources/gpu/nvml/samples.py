"""Fetches the driver's buffered samples, of a card's or of each process's utilisation.

pynvml's functions for these first ask how many there are. These are made every round, so they bring a buffer
instead, which saves a third of all calls to the driver.
"""

import ctypes
from typing import Any

import pynvml

from gputally.sources.gpu.nvml.calls import Handle
from gputally.sources.gpu.nvml.process_list import MAX_PROCESSES

_ROOM = 256  # drivers keep about 120 samples


def card_samples(handle: Handle, since: int) -> list[tuple[int, int]]:
    """The timestamp and percentage of each sample newer than `since`, oldest first."""
    function = pynvml._nvmlGetFunctionPointer("nvmlDeviceGetSamples")
    kind, count, rows = ctypes.c_uint(), ctypes.c_uint(_ROOM), (pynvml.c_nvmlSample_t * _ROOM)()
    which, cursor = ctypes.c_uint(pynvml.NVML_GPU_UTILIZATION_SAMPLES), ctypes.c_ulonglong(since)
    status = function(handle, which, cursor, ctypes.byref(kind), ctypes.byref(count), rows)
    if status == pynvml.NVML_ERROR_INSUFFICIENT_SIZE:
        found = pynvml.nvmlDeviceGetSamples(handle, pynvml.NVML_GPU_UTILIZATION_SAMPLES, since)[1]
    else:
        found = _filled(status, rows, count.value)
    return sorted((each.timeStamp, each.sampleValue.uiVal) for each in found)


def process_samples(handle: Handle, since: int) -> list[Any]:
    """The samples newer than `since`, of the processes that did anything."""
    function, room = pynvml._nvmlGetFunctionPointer("nvmlDeviceGetProcessUtilization"), _ROOM
    while True:
        count, rows = ctypes.c_uint(room), (pynvml.c_nvmlProcessUtilizationSample_t * room)()
        status = function(handle, rows, ctypes.byref(count), ctypes.c_ulonglong(since))
        room = 2 * max(room, count.value)
        if status != pynvml.NVML_ERROR_INSUFFICIENT_SIZE or room > 2 * MAX_PROCESSES:
            return _filled(status, rows, count.value)


def _filled(status: int, rows: Any, count: int) -> list[Any]:
    if status not in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):
        raise pynvml.NVMLError(status)
    return rows[:count] if status == pynvml.NVML_SUCCESS else []
