"""The reader for NVIDIA cards. It uses NVML, and falls back to nvidia-smi while that library is unusable."""

from collections.abc import Sequence

from gputally.common.errors import Failure
from gputally.config import Config
from gputally.sources.gpu.nvml import NvmlReader
from gputally.sources.gpu.readings import (
    GpuDevice,
    GpuReader,
    LibraryMismatch,
    LibraryMissing,
)

_WSL_FOLDER = "/usr/lib/wsl/lib"


class NvidiaReader:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._library = NvmlReader()
        self._tool: GpuReader | None = None
        self._active: GpuReader = self._library

    @property
    def name(self) -> str:
        return self._active.name

    def discover(self) -> Sequence[GpuDevice]:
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

        if not self._tool and (tool := Tool("nvidia-smi", _WSL_FOLDER)).path():
            from gputally.sources.gpu.nvidia_smi import NvidiaSmiReader

            self._tool = NvidiaSmiReader(tool, self._config.host.sysfs)
        return self._tool
