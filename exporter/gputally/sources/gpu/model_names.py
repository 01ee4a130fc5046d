"""Looks up a card's model name by its PCI id, in the tables that distributions install."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

AMDGPU_IDS = ("/opt/amdgpu/share/libdrm/amdgpu.ids", "/usr/share/libdrm/amdgpu.ids")
PCI_IDS = ("/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids")


def lines_of(paths: Iterable[str]) -> Iterator[str]:
    """The lines of each of the files that exists."""
    for path in paths:
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as table:
            yield from table


def name_in_amdgpu_ids(lines: Iterable[str], pci_id: str, revision: str) -> str:
    """The name in amdgpu.ids, or "". Unlike pci.ids, it tells apart the cards that share a chip."""
    wanted = [pci_id.partition(":")[2].upper(), revision.removeprefix("0x").upper()]
    for line in lines:
        cells = [cell.strip() for cell in line.split(",", 2)]
        if len(cells) == 3 and cells[:2] == wanted:
            return cells[2]
    return ""


def name_in_pci_ids(lines: Iterable[str], pci_id: str) -> str:
    vendor, _, device = pci_id.partition(":")
    in_vendor = False
    for line in lines:
        if not line.startswith(("\t", "#", "\n")):
            in_vendor = line.startswith(f"{vendor}  ")
        elif in_vendor and line.startswith(f"\t{device}  "):
            return line[len(device) + 3 :].strip()
    return ""
