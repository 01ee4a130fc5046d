"""The interface of a GPU reader, and the readings that it gives.

None always means that a reading is unknown.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Protocol, runtime_checkable

import msgspec

from gputally.common.errors import Failure


class GpuIdentity(msgspec.Struct, frozen=True, kw_only=True):
    """What identifies a card, and labels its series."""

    index: int  # in the vendor's own order
    uuid: str  # stable across reboots; `uuids.card_uuid` makes one where the driver gives none
    model: str
    vendor: str  # in lower case, such as nvidia
    driver: str = ""  # its version
    pci_bus_id: str = ""
    minor: int | None = None  # of /dev/nvidiaN or /dev/dri/cardN

    def matches(self, patterns: Sequence[str]) -> bool:
        """Whether a pattern of `gpus.ignore` names this card."""
        names = (self.vendor, self.model, self.uuid)
        # Brackets are escaped, since models have names like "Navi 22 [Radeon RX 6700]".
        return any(
            fnmatchcase(name.lower(), each.lower().replace("[", "[[]")) for each in patterns for name in names
        )


class GpuProcess(msgspec.Struct, frozen=True, kw_only=True):
    """A process on a card."""

    pid: int
    memory_bytes: int | None = None
    utilization: float | None = None  # 0-1, the mean since the previous reading
    display: bool = False  # it only draws a desktop, so it does not count as holding the card
    instance: str | None = None  # the uuid of the MIG instance that it runs on
    gone: bool = False  # it has exited, but did work since the previous reading


class GpuInstance(msgspec.Struct, frozen=True, kw_only=True):
    """A MIG GPU instance."""

    uuid: str
    instance_id: int
    profile: str  # such as 3g.40gb
    weight: float  # its share of the card's compute slices
    aliases: tuple[str, ...] = ()  # the uuids of its further compute instances
    utilization: float | None = None  # 0-1, of the instance
    memory_used_bytes: int | None = None
    memory_capacity_bytes: int | None = None
    sm_activity: float | None = None  # 0-1
    tensor_activity: float | None = None  # 0-1
    placement: int | None = None  # its first memory slice


class Unseen(msgspec.Struct, frozen=True):
    """Something of a card that exists, and that we may not read."""

    share: float  # of the card, whose time is therefore not observed
    cause: str
    fix: str


class ErrorCounts(msgspec.Struct, frozen=True):
    corrected: int
    uncorrected: int


class GpuHealth(msgspec.Struct, frozen=True, kw_only=True):
    """The readings that change slowly. A reader may reuse one object for many rounds."""

    ecc_errors: ErrorCounts | None = None  # since the driver was loaded
    remapped_rows: ErrorCounts | None = None
    retired_pages: ErrorCounts | None = None
    repair_pending: bool | None = None
    repair_failed: bool | None = None
    pcie_generation: int | None = None
    pcie_max_generation: int | None = None
    pcie_width: int | None = None
    pcie_max_width: int | None = None


class GpuReading(msgspec.Struct, frozen=True, kw_only=True):
    """One card at one moment. Leave out what the card does not give."""

    utilization: float | None = None  # 0-1, the mean since the previous reading where the driver can say
    memory_activity: float | None = None  # 0-1
    memory_used_bytes: int | None = None  # without the driver's reserve
    memory_capacity_bytes: int | None = None
    temperature_celsius: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    energy_joules: float | None = None  # the driver's own counter, which may reset
    sm_clock_hertz: float | None = None
    fan_ratio: float | None = None
    processes: tuple[GpuProcess, ...] | None = None
    instances: tuple[GpuInstance, ...] = ()
    memory_reserved_bytes: int | None = None
    sm_activity: float | None = None  # 0-1
    tensor_activity: float | None = None  # 0-1
    encoder_utilization: float | None = None  # 0-1
    decoder_utilization: float | None = None  # 0-1
    slowed: tuple[tuple[str, bool], ...] = ()  # each known reason for slowed clocks, and whether it holds
    health: GpuHealth | None = None
    unseen: Unseen | None = None


class LibraryMissing(Failure):
    """The vendor's library cannot be loaded, so its command-line tool may do better."""


class LibraryMismatch(Failure):
    """The library that this process loaded does not fit the driver, as after an upgrade."""


class NoCardReadable(Failure):
    """The kernel shows cards of a reader's vendor, and the reader can read none of them."""


class GpuDevice(Protocol):
    """One card, as a reader gives it."""

    @property
    def identity(self) -> GpuIdentity: ...

    def read(self) -> GpuReading:
        """Read the card.

        It is called once each interval, and may block for ever. Raises Failure if the card is down.
        """


class GpuReader(Protocol):
    """Finds one vendor's cards."""

    @property
    def name(self) -> str:
        """How it reads, for messages: such as `NVML` or `sysfs`."""

    def discover(self) -> Sequence[GpuDevice]:
        """List the cards, or none if this host has none. It is called every few seconds, and may block.

        A card that was found before must keep its device object. Raises Failure.
        """

    def hints(self) -> Sequence[str]:
        """Advice for `gputally check`: which readings more privilege or a tool would add."""

    def close(self) -> None: ...


@runtime_checkable
class XidSource(Protocol):
    """A reader that also reports XID errors, even from a card that is down."""

    def xids(self) -> Sequence[tuple[str, int]]:
        """The uuid and code of each XID error since the previous call. May block for ever."""


@runtime_checkable
class KernelChecked(Protocol):
    """A reader that checks the cards it finds against those that the kernel shows."""

    def unread(self) -> Sequence[Failure]:
        """Why each card that the last `discover` should have listed is missing."""
