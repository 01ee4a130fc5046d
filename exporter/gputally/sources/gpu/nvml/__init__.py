"""Reads NVIDIA cards through NVML, the driver's management library."""

import ctypes
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gputally.sources.gpu.readings import GpuDevice, LibraryMissing

if TYPE_CHECKING:
    from gputally.sources.gpu.nvml.driver import Driver

LIBRARY = "libnvidia-ml.so.1"


class NvmlReader:
    """The GpuReader for NVML.

    It imports pynvml only once the library exists, which may be after our start.
    """

    name = "NVML"

    def __init__(self, clock: Callable[[], float] = time.monotonic, procfs: Path | None = None) -> None:
        """With `procfs`, MIG instances are checked against those that the kernel shows."""
        self._clock, self._procfs = clock, procfs
        self._driver: Driver | None = None

    def discover(self) -> Sequence[GpuDevice]:
        if self._driver is None:
            try:
                ctypes.CDLL(LIBRARY)
            except OSError:
                raise LibraryMissing(
                    f"{LIBRARY} cannot be loaded",
                    "install NVIDIA's driver, or in a container give it the `utility` driver capability",
                ) from None
            from gputally.sources.gpu.nvml import driver

            self._driver = driver.Driver(self._clock, self._procfs)
        return self._driver.discover()

    def xids(self) -> Sequence[tuple[str, int]]:
        return self._driver.xids() if self._driver else ()

    def hints(self) -> Sequence[str]:
        return self._driver.hints() if self._driver else ()

    def close(self) -> None:
        if self._driver:
            self._driver.close()
