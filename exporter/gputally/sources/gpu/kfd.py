"""Reads an AMD card's ROCm processes and partitions, which fdinfo lacks, from KFD. Any user may read it."""

from pathlib import Path
from typing import NamedTuple

from gputally.sources.small_files import integer_of, names_in, text_of, whole_number


class KfdNode(NamedTuple):
    """A whole card, or one of its compute partitions."""

    gpu_id: int
    number: int  # within its card
    render_node: str


def nodes_of(sysfs: Path, address: str) -> list[KfdNode]:
    """The KFD nodes of the card at a PCI address: one, or one for each partition."""
    domain, bus, slot = (int(part, 16) for part in address.partition(".")[0].split(":"))
    topology = sysfs / "class/kfd/kfd/topology/nodes"
    nodes: list[KfdNode] = []
    for name in sorted(names_in(topology), key=lambda name: whole_number(name) or 0):
        lines = text_of(topology / name / "properties").splitlines()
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
