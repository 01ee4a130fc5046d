"""Matches the devices that a scheduler has assigned, under its own names for them, to this host's cards."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gputally.common.findings import Finding
from gputally.sources.gpu.readings import GpuIdentity, GpuInstance
from gputally.sources.owners.model import Holder, Reservation

Cards = Sequence[tuple[GpuIdentity, Sequence[GpuInstance]]]
DeviceId = tuple[str, str | None]  # a card's uuid, and that of its instance

_SHARE_SUFFIX = re.compile(r"::[0-9]+$|/vgpu[0-9]+$")
_INTEL_SHARE = re.compile(r"(card[0-9]+)-[0-9]+")
_HAMI_SHARE = re.compile(r"(gpu-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})-[0-9]+")
_DRA_MIG = re.compile(r"(gpu-[0-9]+-mig-.+)-[0-9]+-([0-9]+)")  # the profile, its id and its placement
_OLD_MIG = re.compile(r"mig-(gpu-[^/]+)/([0-9]+)/[0-9]+")
_PCI_IN_DASHES = re.compile(r"([0-9a-f]{4})-([0-9a-f]{2})-([0-9a-f]{2})-([0-7])-0x[0-9a-f]{4}")


class Assignment(NamedTuple):
    """A device that a scheduler has given to a holder."""

    holder: Holder
    device: str  # as the scheduler names it, or as one of the functions below does


class SchedulerState(NamedTuple):
    """Everything that a scheduler reports in one fetch."""

    assignments: tuple[Assignment, ...]
    findings: tuple[Finding, ...]
    jobs: tuple[tuple[str, Holder], ...] = ()  # by the name of their cgroups


def slurm_number(number: str) -> str:
    """The device name for one of Slurm's GPU numbers. Slurm numbers a MIG card's instances in its place."""
    return f"gres {number}"


def slurm_file(name: str) -> str:
    """The device name for a prolog file, which is called GPU or GPU.INSTANCE by number, or by uuid."""
    return f"number {name}" if name[:1].isdigit() else name


def reserve(
    assignments: Iterable[Assignment], cards: Cards, *, by_minor: bool, minors: Sequence[int] = ()
) -> tuple[list[Reservation], list[str]]:
    """Turn assignments into reservations. Also returns the devices that match no card of this host.

    `minors` are the N of the /dev/nvidiaN that Slurm has, in its order, where it does not have all.
    """
    targets = dict(_device_names(cards)) | dict(_slurm_names(cards, by_minor, minors))
    sizes: Counter[tuple[Holder, DeviceId]] = Counter()
    unmatched = []
    for holder, device in dict.fromkeys(assignments):  # a pod's containers may list one device twice
        if target := next(filter(None, map(targets.get, _spellings(device.lower()))), None):
            sizes[holder, target] += 1
        else:
            unmatched.append(device)
    return [Reservation(holder, *target, float(size)) for (holder, target), size in sizes.items()], unmatched


def _spellings(device: str) -> list[str]:
    """The names under which a device may be among ours, the most exact first."""
    if mig := _DRA_MIG.fullmatch(device):
        return [f"{mig[1]} at {mig[2]}", mig[1]]
    return [device, _whole_device(device)]


def _whole_device(device: str) -> str:
    """The name of the card or instance that a shared or oddly spelt device is part of."""
    if old := _OLD_MIG.fullmatch(device.split("::")[0]):
        return f"{old[1]}/{old[2]}"
    if address := _PCI_IN_DASHES.fullmatch(device):
        return "{}:{}:{}.{}".format(*address.groups())
    if share := _INTEL_SHARE.fullmatch(device) or _HAMI_SHARE.fullmatch(device):
        return share[1]
    return _SHARE_SUFFIX.sub("", device)


def _device_names(cards: Cards) -> Iterator[tuple[str, DeviceId]]:
    """Every name that Kubernetes may have for each card and instance, in lower case. A later one wins."""
    for card, instances in cards:
        names = [card.uuid, card.pci_bus_id[-12:]]
        if card.minor is not None:
            # GKE says nvidia0, DRA gpu-0, and Intel's plugin card0.
            nodes = ("nvidia", "gpu-") if card.vendor == "nvidia" else ("card",)
            names += [f"{node}{card.minor}" for node in nodes]
        yield from ((name.lower(), (card.uuid, None)) for name in names if name)
        for instance in instances:
            names = [instance.uuid, *instance.aliases, f"{card.uuid}/{instance.instance_id}"]
            names.append(f"nvidia{card.minor}/gi{instance.instance_id}")
            dra = f"gpu-{card.minor}-mig-{instance.profile.replace('.', '').replace('+', '-')}"
            if instance.placement is not None:
                names.append(f"{dra} at {instance.placement}")
            elif sum(other.profile == instance.profile for other in instances) == 1:
                names.append(dra)
            yield from ((name.lower(), (card.uuid, instance.uuid)) for name in names)


def _slurm_names(cards: Cards, by_minor: bool, minors: Sequence[int]) -> Iterator[tuple[str, DeviceId]]:
    """Every name that Slurm may have for each. It numbers one vendor's cards: others count as integrated."""
    vendors = {card.vendor for card, _ in cards}
    vendor = next((name for name in ("nvidia", "amd", *sorted(vendors)) if name in vendors), None)

    def number_of(card: GpuIdentity) -> int:
        return card.minor if by_minor and vendor == "nvidia" and card.minor is not None else card.index

    numbered = {number_of(card): (card, instances) for card, instances in cards if card.vendor == vendor}
    if minors and vendor == "nvidia":
        by_file = {card.minor: (card, instances) for card, instances in numbered.values()}
        numbered = {number: by_file[minor] for number, minor in enumerate(minors) if minor in by_file}
    shift = 0
    for number, (card, instances) in sorted(numbered.items()):
        yield slurm_file(str(number)), (card.uuid, None)
        for instance in instances:
            yield slurm_file(f"{number}.{instance.instance_id}"), (card.uuid, instance.uuid)
        parts: list[str | None] = [instance.uuid for instance in instances] or [None]
        for position, part in enumerate(parts):
            yield slurm_number(str(number + shift + position)), (card.uuid, part)
        shift += len(parts) - 1
