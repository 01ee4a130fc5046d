"""Reads an AMD card's ROCm processes and partitions, which fdinfo lacks, from KFD."""

from pathlib import Path
from typing import NamedTuple

from gputally.sources.small_files import integer_of, names_in, read_start, whole_number

_TOPOLOGY = "class/kfd/kfd/topology/nodes"


class KfdNode(NamedTuple):
    """A whole card, or one of its compute partitions."""

    gpu_id: int
    number: int  # within its card
    render_node: str


def refuses(sysfs: Path) -> bool:
    """Whether the kernel refuses us any node, as it does in a container that lacks that node's device."""
    topology = sysfs / _TOPOLOGY
    return any(_properties(topology / name) is None for name in names_in(topology))


def _properties(node: Path) -> str | None:
    try:
        return read_start(node / "properties").decode(errors="replace")
    except FileNotFoundError:
        return ""
    except OSError:
        return None


def nodes_of(sysfs: Path, address: str) -> list[KfdNode]:
    """The KFD nodes of the card at a PCI address: one, or one for each partition."""
    domain, bus, slot = (int(part, 16) for part in address.partition(".")[0].split(":"))
    topology = sysfs / _TOPOLOGY
    nodes: list[KfdNode] = []
    for name in sorted(names_in(topology), key=lambda name: whole_number(name) or 0):
        lines = (_properties(topology / name) or "").splitlines()
        facts = {key: whole_number(value) or 0 for key, _, value in (line.partition(" ") for line in lines)}
        location = facts.get("location_id", -1) & 0xFFF8  # some kernels put the partition in its other bits
        here = facts.get("domain", 0) == domain and location == bus << 8 | slot << 3
        if here and (gpu_id := integer_of(topology / name / "gpu_id")):  # a CPU's is 0
            nodes.append(KfdNode(gpu_id, len(nodes), f"renderD{facts.get('drm_render_minor')}"))
    return nodes


def memory_by_process(sysfs: Path, nodes: list[KfdNode]) -> dict[tuple[int, KfdNode], int]:
    folder = f"{sysfs}/class/kfd/kfd/proc"
    return {
        (pid, node): memory
        for name in (names_in(folder) if nodes else ())
        if (pid := whole_number(name))
        for node in nodes
        if (memory := integer_of(f"{folder}/{name}/vram_{node.gpu_id}"))
    }
