"""Lists the graphics cards in sysfs, without waking any."""

import re
from pathlib import Path
from typing import NamedTuple

from gputally.sources.small_files import names_in, text_of

_CARD = re.compile(r"card([0-9]{1,4})")  # not a connector, such as card0-DP-1
_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


class PciCard(NamedTuple):
    address: str  # such as 0000:03:00.0
    driver: str
    pci_id: str  # vendor and device, such as 1002:744c
    minor: int
    folder: Path  # class/drm/cardN


def list_cards(sysfs: Path) -> list[PciCard]:
    """The cards in order of PCI address, without partitions and virtual functions."""
    cards: dict[str, PciCard] = {}
    for name in names_in(sysfs / "class/drm"):
        if found := _CARD.fullmatch(name):
            folder = sysfs / "class/drm" / name
            lines = text_of(folder / "device/uevent").lower().splitlines()
            event = {key: value for key, _, value in (line.partition("=") for line in lines)}
            address = event.get("pci_slot_name", "")
            if _ADDRESS.fullmatch(address) and not (folder / "device/physfn").exists():
                card = PciCard(
                    address, event.get("driver", ""), event.get("pci_id", ""), int(found[1]), folder
                )
                cards.setdefault(address, card)
    return sorted(cards.values())


def is_asleep(device: Path) -> bool:
    return text_of(device / "power/runtime_status") in ("suspended", "suspending")
