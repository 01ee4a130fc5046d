"""Reads the memory of a card or of a MIG instance."""

import msgspec
import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle


class GpuMemory(msgspec.Struct, frozen=True):
    capacity: int | None = None
    reserved: int | None = None
    used: int | None = None


def read_memory(call: Caller) -> GpuMemory:
    """A device's memory. Drivers before 510 count their own reserve as used."""
    memory = call(_with_reserve)
    if memory is None and (old := call(pynvml.nvmlDeviceGetMemoryInfo)):
        memory = GpuMemory(old.total, None, old.used)
    return memory if memory and memory.capacity else GpuMemory()


def _with_reserve(handle: Handle) -> GpuMemory:
    # A function of its own, so that the Caller can find this version lacking and still ask for the first.
    memory = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
    return GpuMemory(memory.total, memory.reserved, memory.used)
