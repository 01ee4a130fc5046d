"""NVML's lists of running processes. These calls go round pynvml's public functions.

Those functions lack the first version of the call, which is all that the oldest drivers have. They also
misread early 535 drivers, which write a longer entry under the same function name.
"""

import ctypes
import struct
from collections.abc import Callable
from typing import NamedTuple

import pynvml

from gputally.sources.gpu.nvml.calls import Handle

MAX_PROCESSES = 1 << 16  # a longer list is an unknown reading

_WITHOUT_INSTANCE = struct.Struct("=I4xQ")  # pid, memory
_WITH_INSTANCE = struct.Struct("=I4xQI4x")  # pid, memory, GPU instance
_EARLY_535 = struct.Struct("=I4xQI12x")
_VERSIONS = (("_v3", _WITH_INSTANCE), ("_v2", _WITH_INSTANCE), ("", _WITHOUT_INSTANCE))
_NO_MEMORY = (1 << 64) - 1
_HIGHEST_PID = 1 << 22


class ListedProcess(NamedTuple):
    pid: int
    memory_bytes: int | None
    instance_id: int | None


class ProcessList:
    """Reads one of the lists, by the newest call that the driver has. Pass it to a Caller as its function."""

    def __init__(self, kind: str) -> None:
        """`kind` is Compute, Graphics or MPSCompute."""
        self._name = f"nvmlDeviceGet{kind}RunningProcesses"
        self._versions = list(_VERSIONS)
        self._buffer = ctypes.create_string_buffer(16 * _EARLY_535.size)

    def __call__(self, handle: Handle) -> list[ListedProcess]:
        function, layout = self._newest_version()
        count = self._fill_buffer(function, handle)
        rows = self._rows(layout, count)
        if count > 1 and layout is _WITH_INSTANCE and rows[0][0] and not 0 < rows[1][0] <= _HIGHEST_PID:
            rows = self._rows(_EARLY_535, count)
        return [
            ListedProcess(pid, None if memory == _NO_MEMORY else memory, instance[0] if instance else None)
            for pid, memory, *instance in rows
        ]

    def _newest_version(self) -> tuple[Callable[..., int], struct.Struct]:
        while True:
            suffix, layout = self._versions[0]
            try:
                return pynvml._nvmlGetFunctionPointer(self._name + suffix), layout
            except pynvml.NVMLError as error:
                if error.value != pynvml.NVML_ERROR_FUNCTION_NOT_FOUND or len(self._versions) == 1:
                    raise
                del self._versions[0]

    def _fill_buffer(self, function: Callable[..., int], handle: Handle) -> int:
        """Have the driver write its list into the buffer, enlarged if need be. Returns the number of rows."""
        for _ in range(3):  # the list may grow between two tries
            room = len(self._buffer) // _EARLY_535.size
            count = ctypes.c_uint(room)
            status = function(handle, ctypes.byref(count), self._buffer)
            if status == pynvml.NVML_SUCCESS:
                return min(count.value, room)
            if status == pynvml.NVML_ERROR_NOT_FOUND:
                return 0
            if status != pynvml.NVML_ERROR_INSUFFICIENT_SIZE or count.value > MAX_PROCESSES:
                break
            room = min(MAX_PROCESSES, 2 * max(count.value, room))
            self._buffer = ctypes.create_string_buffer(room * _EARLY_535.size)
        raise pynvml.NVMLError(status)

    def _rows(self, layout: struct.Struct, count: int) -> list[tuple[int, ...]]:
        return list(layout.iter_unpack(memoryview(self._buffer)[: count * layout.size]))
