"""Error handling for NVML calls: which errors mean a missing reading, and which a card that is down."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import pynvml

from gputally.common.errors import Failure
from gputally.common.this_user import this_user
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
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: ("NVIDIA's library cannot be loaded", "install NVIDIA's driver"),
    pynvml.NVML_ERROR_UNINITIALIZED: _NO_DRIVER,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: _NO_DRIVER,
    pynvml.NVML_ERROR_GPU_IS_LOST: ("it has fallen off the bus", "see `dmesg`, then reset it or reboot"),
    pynvml.NVML_ERROR_RESET_REQUIRED: (
        "it needs a reset",
        "stop everything that uses it, gputally too, and run `nvidia-smi --gpu-reset`",
    ),
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "NVIDIA's library and kernel driver are of different versions",
        "reboot or reload the driver, then restart gputally",
    ),
}


def unavailable(error: Any) -> Failure:
    """Turn an NVMLError into a cause and a fix."""
    if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
        fix = f"let {this_user()} read and write /dev/nvidia*; if that takes a new group, restart gputally"
        return Failure("NVML may not open it", fix)
    if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        # Retrying cannot help here, since a process keeps the library that it loaded.
        return LibraryMismatch(*_FATAL[error.value])
    fix = "see `dmesg`; a container that has lost its GPUs must be restarted"
    return Failure(*_FATAL.get(error.value, (f"NVML fails with error {error.value} ({error})", fix)))


class Caller:
    """Makes every NVML call for one device, and remembers the functions that the device does not support."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.denied = False  # some call was refused for lack of privilege
        self.error: Any = None  # the latest error that was neither "unsupported" nor fatal
        self._lacking: set[object] = set()

    def __call__(self, function: Callable[..., T], *arguments: object) -> T | None:
        """Call `function(handle, *arguments)`.

        Returns None for a missing reading, and raises Failure if the card is down.
        """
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
        """Forget which functions were unsupported. That can change, as when MIG is turned off."""
        self._lacking.clear()


def valid_cursor(microseconds: int) -> int:
    """The timestamp to ask for samples after. It is 0 if the wall clock has been set back to before it."""
    return microseconds if microseconds < (time.time() + 1) * 1e6 else 0


def percent(value: float | None) -> float | None:
    """A percentage as a ratio, or None if it is out of range."""
    return value / 100 if value is not None and 0 <= value <= 100 else None


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
