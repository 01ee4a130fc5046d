"""Lists the NVIDIA cards that the kernel shows, so that one which the driver's library hides is noticed."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from gputally.sources.gpu.readings import GpuIdentity
from gputally.sources.small_files import names_in, text_of

_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"  # a card also has sound and USB functions, and NVSwitches are bridges


class KernelCard(NamedTuple):
    address: str  # such as 0000:03:00.0
    driver: str  # empty if none has taken it

    @property
    def given_away(self) -> bool:
        """Whether another driver has it, such as vfio-pci for a virtual machine, or nouveau."""
        return self.driver not in ("nvidia", "")


def kernel_cards(sysfs: Path) -> list[KernelCard]:
    """NVIDIA's cards on the PCI bus, without virtual functions. None is woken."""
    cards = []
    for address in names_in(sysfs / "bus/pci/devices"):
        device = f"{sysfs}/bus/pci/devices/{address}"
        if (
            text_of(f"{device}/vendor", 16) == _VENDOR
            and text_of(f"{device}/class", 16).startswith(_DISPLAY_CLASS)
            and not os.path.lexists(f"{device}/physfn")
        ):
            bound = os.path.islink(link := f"{device}/driver")
            cards.append(KernelCard(address, os.path.basename(os.path.realpath(link)) if bound else ""))
    return cards


def identify(card: KernelCard, procfs: Path) -> GpuIdentity:
    """As much of a card's identity as the kernel's driver tells."""
    lines = text_of(procfs / "driver/nvidia/gpus" / card.address / "information").splitlines()
    facts = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    return GpuIdentity(index=0, uuid=facts.get("GPU UUID", ""), model=facts.get("Model", ""), vendor="nvidia")


def device_files(procfs: Path) -> int:
    """How many cards this process has a device file for. A container has only those that it was given."""
    return sum(bool(re.fullmatch(r"nvidia[0-9]+", name)) for name in names_in(procfs / "self/root/dev"))
