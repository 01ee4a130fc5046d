"""The memory of a card or of a MIG instance."""

import ctypes

import msgspec
import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle, raw

_SecondVersion = ctypes.c_ulonglong * 5  # version, total, reserved, free, used


class GpuMemory(msgspec.Struct, frozen=True):
    capacity: int | None = None
    reserved: int | None = None
    used: int | None = None


def read_memory(call: Caller) -> GpuMemory:
    """Drivers before 510 do not tell their reserve apart."""
    memory = call(_with_reserve)
    if memory is None and (old := call(pynvml.nvmlDeviceGetMemoryInfo)):
        memory = GpuMemory(old.total, None, old.used)
    return memory if memory and memory.capacity else GpuMemory()


def _with_reserve(handle: Handle) -> GpuMemory:
    # Not pynvml's structure, which runs Python code for each field that is set or read.
    answer = _SecondVersion(pynvml.nvmlMemory_v2)
    if status := raw("nvmlDeviceGetMemoryInfo_v2")(handle, answer):
        raise pynvml.NVMLError(status)
    return GpuMemory(answer[1], answer[2], answer[4])
