"""The table of GPU readers. Each vendor has one, so no card is counted twice."""

from collections.abc import Callable, Sequence
from importlib import import_module

from gputally.config import Config
from gputally.sources.gpu.nvidia import NvidiaReader
from gputally.sources.gpu.pci import list_cards
from gputally.sources.gpu.readings import GpuDevice, GpuReader


class _WhenPresent:
    """Imports a reader only once sysfs shows a PCI card with one of its `drivers`.

    Its module must have `open_reader(config)`. A reader of any other card goes into READERS directly.
    """

    name = "sysfs"

    def __init__(self, config: Config, module: str, *drivers: str) -> None:
        self._config, self._module, self._drivers = config, module, drivers
        self._reader: GpuReader | None = None

    def discover(self) -> Sequence[GpuDevice]:
        if not self._reader and any(
            card.driver in self._drivers for card in list_cards(self._config.host.sysfs)
        ):
            self._reader = import_module(f"gputally.sources.gpu.{self._module}").open_reader(self._config)
        return self._reader.discover() if self._reader else ()

    def hints(self) -> Sequence[str]:
        return self._reader.hints() if self._reader else ()

    def close(self) -> None:
        if self._reader:
            self._reader.close()


READERS: tuple[Callable[[Config], GpuReader], ...] = (
    NvidiaReader,
    lambda config: _WhenPresent(config, "amd", "amdgpu"),
    lambda config: _WhenPresent(config, "intel", "i915", "xe"),
)


def open_readers(config: Config) -> list[GpuReader]:
    """Create every reader. None reads yet: a driver may be loaded later, so each `discover` looks again."""
    return [reader(config) for reader in READERS]
