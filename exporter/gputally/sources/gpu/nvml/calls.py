"""Calling NVML: which errors cost one reading and which cost the card, and its calls that return lists."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import pynvml

from gputally.errors import Failure
from gputally.sources.gpu.readings import LibraryMismatch

T = TypeVar("T")
Handle = Any  # pynvml's opaque pointers


_DEPRECATED = 26
_LACKING = {
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    _DEPRECATED,
}
_NO_DRIVER = ("NVIDIA's driver is not loaded", "load it (`nvidia-smi` shows whether it works)")
_FATAL = {
    pynvml.NVML_ERROR_UNINITIALIZED: _NO_DRIVER,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: _NO_DRIVER,
    pynvml.NVML_ERROR_GPU_IS_LOST: ("it has fallen off the bus", "see `dmesg`, then reset it or reboot"),
    pynvml.NVML_ERROR_RESET_REQUIRED: (
        "it needs a reset",
        "stop all that use it, gputally too, for `nvidia-smi --gpu-reset`",
    ),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "NVIDIA's library and kernel driver are of different versions",
        "reboot or reload the driver, then restart gputally",
    ),
}


def unavailable(error: Any) -> Failure:
    """An NVMLError, in a user's words."""
    if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
        return Failure("NVML may not open it", "let this user read and write /dev/nvidia*")
    if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        # A process keeps the library that it loaded, so this is the one fault that we cannot outwait.
        return LibraryMismatch(*_FATAL[error.value])
    fix = "see `dmesg`; a container that has lost its GPUs must be restarted"
    return Failure(*_FATAL.get(error.value, (f"NVML fails with error {error.value} ({error})", fix)))


class Caller:
    """Every call about one device goes through its caller, which gives None for a reading that it lacks."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.denied = False  # privilege would give more
        self.error: Any = None  # the latest that was neither a lack nor fatal
        self._lacking: set[object] = set()

    def __call__(self, function: Callable[..., T], *arguments: object) -> T | None:
        """Raises Failure."""
        if function in self._lacking:
            return None
        try:
            return function(self.handle, *arguments)
        except pynvml.NVMLError as error:
            if error.value in _FATAL:
                raise unavailable(error) from None
            if error.value in _LACKING:
                self._lacking.add(function)
                self.denied |= error.value == pynvml.NVML_ERROR_NO_PERMISSION
            elif error.value != pynvml.NVML_ERROR_NOT_FOUND:
                self.error = error
            return None

    def ask_again(self) -> None:
        """What a card lacks can change, as when MIG is turned off."""
        self._lacking.clear()


def valid_cursor(microseconds: int) -> int:
    """Samples are stamped by the wall clock: after it is set back, none would be newer than our last."""
    return microseconds if microseconds < (time.time() + 1) * 1e6 else 0


def percent(value: float | None) -> float | None:
    return value / 100 if value is not None and 0 <= value <= 100 else None


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
