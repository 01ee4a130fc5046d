"""The reader for NVIDIA cards. It uses NVML, and falls back to nvidia-smi while that library is unusable."""

import math
import time
from collections.abc import Sequence

from gputally.common.errors import Failure
from gputally.common.this_user import this_user
from gputally.config import Config
from gputally.sources.gpu.nvidia_kernel import KernelCard, device_files, identify, kernel_cards
from gputally.sources.gpu.nvml import NvmlReader
from gputally.sources.gpu.readings import (
    GpuDevice,
    GpuReader,
    LibraryMismatch,
    LibraryMissing,
    NoCardReadable,
)

WSL_FOLDER = "/usr/lib/wsl/lib"
_BUS_SCAN_SECONDS = 60.0

_NO_DRIVER = (
    "no driver has taken it",
    "install or load NVIDIA's driver, or leave it out with gpus.ignore and restart gputally",
)
_NO_LIBRARY_FIX = (
    "install NVIDIA's driver; a container needs NVIDIA's runtime or CDI, and the `utility` driver capability"
)


class NvidiaReader:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._library = NvmlReader(procfs=config.host.procfs)
        self._tool: GpuReader | None = None
        self._active: GpuReader = self._library
        self._on_bus: list[KernelCard] = []
        self._scanned_at = -math.inf
        self._unread: Sequence[Failure] = ()

    @property
    def name(self) -> str:
        return self._active.name

    def discover(self) -> Sequence[GpuDevice]:
        """The cards that can be read. Raises NoCardReadable if the kernel shows some, and there are none."""
        if time.monotonic() - self._scanned_at >= _BUS_SCAN_SECONDS:
            self._on_bus, self._scanned_at = kernel_cards(self._config.host.sysfs), time.monotonic()
        self._unread = ()
        try:
            devices = self._list()
        except Failure as failure:
            if self._missing(()):
                fix = _NO_LIBRARY_FIX if isinstance(failure, LibraryMissing) else failure.fix
                raise NoCardReadable(f"the kernel shows an NVIDIA card, but {failure.cause}", fix) from None
            if self._on_bus:  # every one is ignored, or is another driver's
                return ()
            raise
        unread = []
        for card in self._missing(devices):
            cause, fix = _NO_DRIVER
            if card.driver:
                cause = "NVIDIA's library does not list it"
                fix = (
                    f"see `dmesg`, and let {this_user()} or the container read and write /dev/nvidia*,"
                    " then restart gputally"
                )
            unread.append(Failure(f"the kernel shows an NVIDIA card at {card.address}, but {cause}", fix))
        if unread and not devices:
            raise NoCardReadable(unread[0].cause, unread[0].fix)
        self._unread = unread
        return devices

    def unread(self) -> Sequence[Failure]:
        return self._unread

    def _missing(self, devices: Sequence[GpuDevice]) -> list[KernelCard]:
        """The kernel's cards that are ours to read, and are not among `devices`."""
        procfs, ours = self._config.host.procfs, [card for card in self._on_bus if not card.given_away]
        if len(devices) >= len(ours):  # counted, since a card that is down may have no address
            return []
        if 0 < device_files(procfs) <= len(devices):  # a container that was given only some
            ours = [card for card in ours if not card.driver]
        listed = {device.identity.pci_bus_id[-12:].lower() for device in devices}
        return [
            card
            for card in ours
            if card.address[-12:] not in listed
            and not identify(card, procfs).matches(self._config.gpus.ignore)
        ]

    def _list(self) -> Sequence[GpuDevice]:
        try:
            self._active, devices = self._library, self._library.discover()
        except (LibraryMissing, LibraryMismatch) as failure:
            if not (tool := self._find_tool()):
                raise
            try:
                self._active, devices = tool, tool.discover()
            except Failure:
                if isinstance(failure, LibraryMismatch):  # the tool fails for the same reason, and says less
                    raise failure from None
                raise
        return devices

    def xids(self) -> Sequence[tuple[str, int]]:
        return self._library.xids()

    def hints(self) -> Sequence[str]:
        return self._active.hints()

    def close(self) -> None:
        self._library.close()

    def _find_tool(self) -> GpuReader | None:
        from gputally.sources.gpu.tools import Tool

        if not self._tool and (tool := Tool("nvidia-smi", WSL_FOLDER)).path():
            from gputally.sources.gpu.nvidia_smi import NvidiaSmiReader

            self._tool = NvidiaSmiReader(tool, self._config.host.sysfs)
        return self._tool
