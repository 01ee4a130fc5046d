"""Reads AMD cards through the amdgpu driver's files."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gputally.config import Config
from gputally.sources.gpu import kfd, model_names
from gputally.sources.gpu.amd_tools import ROCM_FOLDER, ask_amd_smi, ask_rocm_smi
from gputally.sources.gpu.drm import DrmCard, DrmHost, DrmReader
from gputally.sources.gpu.hwmon import Sensors, first_value
from gputally.sources.gpu.pci import PciCard
from gputally.sources.gpu.readings import GpuInstance, GpuReading, Unseen
from gputally.sources.gpu.tool_fallback import ToolFallback, find_card
from gputally.sources.gpu.tools import Tool, ratio
from gputally.sources.small_files import integer_of, text_of

_FULL_FAN = 255
_PARTITIONS = {"DPX": 2, "TPX": 3, "QPX": 4, "CPX": 8}  # at most
_KFD_FIX = "give the container /dev/kfd and all of /dev/dri, or make it privileged"
_NO_PARTITIONS = Unseen(1.0, "the kernel refuses its partitions' KFD files, so it is not observed", _KFD_FIX)
_NO_PROCESSES = Unseen(0.0, "the kernel refuses its KFD files, so ROCm's processes have no owner", _KFD_FIX)


def open_reader(config: Config, clock: Callable[[], float] = time.monotonic) -> DrmReader:
    host = DrmHost(config, clock)
    fallbacks = (
        host.fallback(Tool("amd-smi", ROCM_FOLDER), ask_amd_smi),
        host.fallback(Tool("rocm-smi", ROCM_FOLDER), ask_rocm_smi),
    )
    return DrmReader(host, ("amdgpu",), lambda pci: AmdCard(pci, host, fallbacks))


class AmdCard(DrmCard):
    vendor, brand, uuid_prefix = "amd", "AMD", "AMD"

    def __init__(self, pci: PciCard, host: DrmHost, fallbacks: Sequence[ToolFallback]) -> None:
        super().__init__(pci, host, fallbacks)
        self._sysfs = host.config.host.sysfs

    def own_name(self) -> str:
        revision = text_of(self.device / "revision")
        name = text_of(self.device / "product_name")
        return name or model_names.name_in_amdgpu_ids(
            model_names.lines_of(model_names.AMDGPU_IDS), self.pci.pci_id, revision
        )

    def find_sensors(self) -> None:
        super().find_sensors()
        sensors = Sensors(self.device)
        self._temperature = sensors.find("temp", labels=("edge", "junction"))
        self._power = sensors.find("power", labels=("PPT", "slowPPT"), files=("average", "input"))
        self._power_limit = sensors.find("power", labels=("PPT", "slowPPT"), files=("cap",))
        self._shader_clock = sensors.find("freq", labels=("sclk",))
        self._fan = sensors.find("pwm", files=("",))
        self._kfd_nodes = nodes = kfd.nodes_of(self._sysfs, self.pci.address)
        self._partitions = {node: self._partition(node, len(nodes)) for node in nodes if len(nodes) > 1}
        expected = _PARTITIONS.get(text_of(self.device / "current_compute_partition"), 1)
        self._unseen = None
        if len(nodes) < expected and kfd.refuses(self._sysfs):
            self._unseen = _NO_PARTITIONS if expected > 1 else _NO_PROCESSES

    def read_without_waking(self) -> GpuReading:
        return GpuReading(
            memory_used_bytes=integer_of(self.device / "mem_info_vram_used"),
            memory_capacity_bytes=integer_of(self.device / "mem_info_vram_total"),
            unseen=self._unseen,
        )

    def read_awake(self, now: float) -> GpuReading:
        partitions = self._partitions
        compute = {
            (pid, partitions[node].uuid if node in partitions else None): memory
            for (pid, node), memory in kfd.memory_by_process(self._sysfs, self._kfd_nodes).items()
        }
        return replace(
            self.read_without_waking(),
            utilization=ratio(text_of(self.device / "gpu_busy_percent")),
            memory_activity=ratio(text_of(self.device / "mem_busy_percent")),
            temperature_celsius=first_value(self._temperature, 1e3),
            power_watts=first_value(self._power, 1e6),
            power_limit_watts=first_value(self._power_limit, 1e6) or None,
            sm_clock_hertz=first_value(self._shader_clock, 1),
            fan_ratio=first_value(self._fan, _FULL_FAN),
            processes=self.clients.read(self.nodes, now, compute).processes,
            instances=self._measured(partitions) if partitions else (),
        )

    def _partition(self, node: kfd.KfdNode, count: int) -> GpuInstance:
        # Kubernetes knows the first by the card's address, and the others as amdgpu_xcp_N.
        device = (self._sysfs / "class/drm" / node.render_node / "device").resolve().name
        return GpuInstance(
            uuid=f"{self.identity.uuid}-part{node.number}",
            instance_id=node.number,
            profile=text_of(self.device / "current_compute_partition") or f"1/{count}",
            weight=1 / count,
            aliases=(device.replace(".", "_") if node.number else self.pci.address,),
        )

    def _measured(self, partitions: dict[kfd.KfdNode, GpuInstance]) -> tuple[GpuInstance, ...]:
        """The partitions with their own readings, which only amd-smi gives."""
        cards = (self.fallbacks[0].cards() if self.host.may_run_tools() else None) or []
        measured = []
        for node, instance in partitions.items():
            if card := find_card(cards, f"{self.pci.address[:-1]}{node.number}", alone=False):
                instance = replace(
                    instance,
                    utilization=card.reading.utilization,
                    memory_used_bytes=card.reading.memory_used_bytes,
                    memory_capacity_bytes=card.reading.memory_capacity_bytes,
                )
            measured.append(instance)
        return tuple(measured)
