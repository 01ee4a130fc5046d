"""How many parts a card can be cut into."""

import re

_FEWER_MIG_SLICES = {4: r"A30|RTX.PRO.6000", 2: r"RTX.PRO.(?:5000|4500)"}
_AMD_MODES = {"spx": 1, "dpx": 2, "tpx": 3, "qpx": 4}
_FEWER_AMD_DIES = {6: "MI300A", 4: "MI308"}


def slices_of(gpu_model: str) -> int:
    """The compute slices of a card under MIG."""
    model = gpu_model.upper()
    return next((n for n, cards in _FEWER_MIG_SLICES.items() if re.search(rf"\b(?:{cards})\b", model)), 7)


def partitions_of(mode: str, gpu_model: str) -> int:
    """The partitions of an AMD card in a compute mode such as `dpx`. In `cpx` each die is one."""
    if mode.lower() != "cpx":
        return _AMD_MODES.get(mode.lower(), 1)
    return next((dies for dies, card in _FEWER_AMD_DIES.items() if card in gpu_model.upper()), 8)


def part_of_card(resource: str, gpu_model: str) -> float | None:
    """The part of a card that a Kubernetes resource's name shows, if it does.

    An empty name is a whole card.
    """
    if not resource:
        return 1.0
    if found := re.match(r"nvidia_com_mig_(?:\d+c_)?([1-7])g", resource):
        return min(1.0, int(found[1]) / slices_of(gpu_model))
    if found := re.match(r"amd_com_(\wpx)_nps", resource):
        return 1 / partitions_of(found[1], gpu_model)
    return None
