"""The memory of a card or of a MIG instance."""

import ctypes
import struct
from typing import NamedTuple

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle

_SECOND_VERSION = struct.Struct("=8xQQ8xQ")  # total, reserved, used


class Memory(NamedTuple):
    capacity: int | None = None
    reserved: int | None = None
    used: int | None = None


def read_memory(call: Caller) -> Memory:
    """Drivers before 510 do not tell their reserve apart."""
    memory = call(_with_reserve)
    if memory is None and (old := call(pynvml.nvmlDeviceGetMemoryInfo)):
        memory = Memory(old.total, None, old.used)
    return memory if memory and memory.capacity else Memory()


def _with_reserve(handle: Handle) -> Memory:
    # Unpacked whole: pynvml's structures run Python code for each field that is read.
    answer: ctypes.Structure = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
    return Memory(*_SECOND_VERSION.unpack(answer))
