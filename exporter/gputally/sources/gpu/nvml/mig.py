"""Reads the MIG instances of a card."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pynvml

from gputally.sources.gpu.nvml.calls import Caller, Handle
from gputally.sources.gpu.nvml.gpm import GpmActivity, Monitor, has_gpm
from gputally.sources.gpu.nvml.memory import read_memory
from gputally.sources.gpu.nvml.process_list import ProcessList
from gputally.sources.gpu.readings import GpuInstance, GpuProcess, Unseen
from gputally.sources.small_files import names_in

MAX_DEVICES = 64  # cards have 7 at most

_CLOSED = (
    "a MIG instance is closed to this process, so the slices outside the readable ones are not observed",
    "restart gputally; in a container, make it privileged, so that it gets instances that are made later",
)


@dataclass(slots=True)
class _Instance:
    """A GPU instance. NVML has one device for each compute instance in it, and they share its memory."""

    profile: str
    weight: float
    placement: int | None
    uuids: list[str] = field(default_factory=list)
    devices: list[Caller] = field(default_factory=list)


class Mig:
    """One card's MIG layout and monitors."""

    def __init__(self, card: Caller, kernel_folder: Path | None) -> None:
        """`kernel_folder` has an entry for each instance that exists, readable or not."""
        self.enabled = False
        self.unseen: Unseen | None = None
        self.uuids: dict[int, str] = {}  # by instance id
        self._card, self._kernel_folder = card, kernel_folder
        self._refused = False
        self._instances: dict[int, _Instance] = {}
        self._monitors: dict[str, Monitor] = {}
        self._compute = ProcessList("Compute")

    def refresh(self) -> None:
        """Read again whether MIG is on, and which instances exist."""
        mode = self._card(pynvml.nvmlDeviceGetMigMode)
        self.enabled = bool(mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
        self._instances = self._layout() if self.enabled else {}
        self.unseen = self._unseen() if self.enabled else None
        self.uuids = {number: instance.uuids[0] for number, instance in self._instances.items()}
        for uuid in self._monitors.keys() - self.uuids.values():
            self._monitors.pop(uuid).close()
        if self._instances and has_gpm(self._card):
            for number, uuid in self.uuids.items():
                self._monitors.setdefault(uuid, Monitor(self._card, number))

    def read(self, now: float) -> tuple[GpuInstance, ...]:
        return tuple(self._read(number, instance, now) for number, instance in self._instances.items())

    def processes(self) -> tuple[GpuProcess, ...] | None:
        """The processes, by asking each instance. Asking the card itself needs privilege."""
        lists = [
            (instance.uuids[0], device(self._compute))
            for instance in self._instances.values()
            for device in instance.devices
        ]
        if all(listed is None for _, listed in lists):
            return None
        found = {
            GpuProcess(pid=each.pid, memory_bytes=each.memory_bytes, instance=uuid): None
            for uuid, listed in lists
            for each in listed or ()
        }
        return tuple(found)

    def close(self) -> None:
        while self._monitors:
            self._monitors.popitem()[1].close()

    def _layout(self) -> dict[int, _Instance]:
        # The smallest instance has one slice, so this count is also the card's number of slices.
        slices = min(self._card(pynvml.nvmlDeviceGetMaxMigDeviceCount) or 0, MAX_DEVICES)
        instances: dict[int, _Instance] = {}
        self._refused = False
        for index in range(slices):
            # A caller of its own, since one instance's refusal says nothing of the next.
            asking = Caller(self._card.handle)
            if not (handle := asking(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, index)):
                self._refused |= asking.denied
                continue
            device = Caller(handle)
            number, uuid = device(pynvml.nvmlDeviceGetGpuInstanceId), device(pynvml.nvmlDeviceGetUUID)
            named = re.search(r"(\d+)g\.\d+gb\S*", device(pynvml.nvmlDeviceGetName) or "")
            attributes = device(pynvml.nvmlDeviceGetAttributes)
            size = attributes.gpuInstanceSliceCount if attributes else named and int(named[1])
            if number is not None and uuid and size:
                placement = self._placement(number, uuid)
                new = _Instance(named[0] if named else f"{size}g", min(size / slices, 1.0), placement)
                instance = instances.setdefault(number, new)
                instance.uuids.append(uuid)
                instance.devices.append(device)
            else:
                self._refused |= device.denied
        return instances

    def _placement(self, number: int, uuid: str) -> int | None:
        """An instance's first memory slice, by which Kubernetes' DRA names it. Asking needs privilege."""
        if (known := self._instances.get(number)) and uuid in known.uuids:
            return known.placement
        return Caller(self._card.handle)(_first_slice, number)

    def _unseen(self) -> Unseen | None:
        """The share of the card that may belong to unreadable instances, whose sizes are unknown."""
        entries = names_in(self._kernel_folder) if self._kernel_folder else []
        exist = {name for name in entries if name.startswith("gi")}
        if not self._refused and exist <= {f"gi{number}" for number in self._instances}:
            return None
        return Unseen(max(0.0, 1 - sum(each.weight for each in self._instances.values())), *_CLOSED)

    def _read(self, number: int, instance: _Instance, now: float) -> GpuInstance:
        uuid, *aliases = instance.uuids
        memory = read_memory(instance.devices[0])
        activity = self._monitors[uuid].read(now) if uuid in self._monitors else GpmActivity()
        return GpuInstance(
            uuid=uuid,
            instance_id=number,
            profile=instance.profile,
            weight=instance.weight,
            aliases=tuple(aliases),
            utilization=activity.utilization,
            memory_used_bytes=memory.used,
            memory_capacity_bytes=memory.capacity,
            sm_activity=activity.sm,
            tensor_activity=activity.tensor,
            placement=instance.placement,
        )


def _first_slice(handle: Handle, number: int) -> int:
    start: int = pynvml.nvmlGpuInstanceGetInfo(
        pynvml.nvmlDeviceGetGpuInstanceById(handle, number)
    ).placement.start
    return start
