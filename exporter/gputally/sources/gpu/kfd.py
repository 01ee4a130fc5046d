"""ROCm's side of an AMD card, which fdinfo does not show and any user may read."""

from pathlib import Path
from typing import NamedTuple

from gputally.sources.small_files import integer_of, names_in, text_of, whole_number


class Node(NamedTuple):
    """A whole card, or one of its compute partitions."""

    gpu_id: int
    function: int  # partitions count up in the last part of the card's address
    render_node: str


def nodes_of(sysfs: Path, address: str) -> list[Node]:
    domain, bus, slot = (int(part, 16) for part in address.partition(".")[0].split(":"))
    topology, nodes = sysfs / "class/kfd/kfd/topology/nodes", []
    for name in names_in(topology):
        lines = text_of(topology / name / "properties").splitlines()
        facts = {key: whole_number(value) or 0 for key, _, value in (line.partition(" ") for line in lines)}
        location = facts.get("location_id", -1)
        here = facts.get("domain", 0) == domain and location >> 3 == bus << 5 | slot
        if here and (gpu_id := integer_of(topology / name / "gpu_id")):  # a CPU's is 0
            nodes.append(Node(gpu_id, location & 7, f"renderD{facts.get('drm_render_minor')}"))
    return sorted(nodes, key=lambda node: node.function)


def memory_by_process(sysfs: Path, nodes: list[Node]) -> dict[tuple[int, Node], int]:
    folder = f"{sysfs}/class/kfd/kfd/proc"
    return {
        (pid, node): memory
        for name in (names_in(folder) if nodes else ())
        if (pid := whole_number(name))
        for node in nodes
        if (memory := integer_of(f"{folder}/{name}/vram_{node.gpu_id}"))
    }
