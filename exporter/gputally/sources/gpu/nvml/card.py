"""Reads one NVIDIA card through NVML."""

import math
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import pynvml

from gputally.common.errors import Failure
from gputally.common.this_user import this_user
from gputally.sources.gpu.nvml.calls import Caller, Handle, scaled, unavailable
from gputally.sources.gpu.nvml.gpm import Monitor, has_gpm
from gputally.sources.gpu.nvml.health import read_condition, read_health
from gputally.sources.gpu.nvml.memory import read_memory
from gputally.sources.gpu.nvml.mig import Mig
from gputally.sources.gpu.nvml.processes import Processes
from gputally.sources.gpu.nvml.utilization import Utilization
from gputally.sources.gpu.readings import GpuIdentity, GpuInstance, GpuReading

# What the accounting needs is read every round, and the other readings this often.
CONDITION_SECONDS = 15.0
HEALTH_SECONDS = 60.0
MIG_SECONDS = 5.0
POWER_STEP = 0.05  # power is also read when utilisation has moved this far


class NvmlCard:
    """The GpuDevice for one card.

    It stays the same object when a reload of the driver replaces its handle.
    """

    def __init__(self, identity: GpuIdentity, clock: Callable[[], float], procfs: Path | None) -> None:
        self.identity = identity
        self.failure: Failure | None = None
        self.lock = threading.RLock()  # held during every call, so that NVML is never shut down under one
        self.hints: Sequence[str] = ()
        self._clock, self._procfs = clock, procfs
        self._handle: Handle = None
        self._probe: _Probe | None = None

    def attach(self, identity: GpuIdentity, handle: Handle) -> None:
        """Use a newly opened handle."""
        with self.lock:
            self._forget()
            self.identity, self._handle, self.failure = identity, handle, None

    def detach(self, failure: Failure) -> None:
        """Drop the handle. Reads raise `failure` until the next `attach`."""
        with self.lock:
            self._forget()
            self._handle, self.failure = None, failure

    def read(self) -> GpuReading:
        with self.lock:
            if self._handle is None:
                failure = self.failure or Failure("NVML has not opened it")
                raise Failure(failure.cause, failure.fix)
            self._probe = self._probe or _Probe(self._handle, self._mig_folder())
            try:
                reading = self._probe.read(self._clock())
            except Failure as failure:
                self._forget()
                self.failure = failure
                raise
            self.failure, self.hints = None, self._probe.hints
            return reading

    def _mig_folder(self) -> Path | None:
        """Where the kernel lists this card's MIG instances."""
        return self._procfs and self._procfs / f"driver/nvidia/capabilities/gpu{self.identity.minor}/mig"

    def _forget(self) -> None:
        if self._probe:
            self._probe.close()
            self._probe = None


class _Probe:
    """Reads one handle, and caches the readings that are taken less often."""

    def __init__(self, handle: Handle, mig_folder: Path | None) -> None:
        self.hints: list[str] = []
        self._call = call = Caller(handle)
        self._utilization, self._processes = Utilization(call), Processes(call)
        self._mig = Mig(call, mig_folder)
        self._monitor = Monitor(call) if has_gpm(call) else None
        self._slow = GpuReading()
        self._condition_due = self._health_due = self._mig_due = self._power_due = -math.inf
        self._health_waited = False
        self._power: float | None = None
        self._power_load: float | None = None  # the utilisation when `_power` was read
        self._memory_used: int | None = None

    def read(self, now: float) -> GpuReading:
        call, mig = self._call, self._mig
        layout = mig.uuids
        self._refresh(now)
        call.error = None
        instances = mig.read(now) if mig.enabled else ()
        utilization = _weighted(instances) if mig.enabled else self._utilization.read(now)
        if utilization is None:  # as when MIG has just been turned on
            self._mig_due = min(self._mig_due, now + MIG_SECONDS)
        memory = read_memory(call)
        # Every process takes memory, so unchanged memory means that none has started or ended.
        changed = mig.uuids != layout or memory.used is None or memory.used != self._memory_used
        self._memory_used = memory.used
        processes = self._processes.read(now, idle=utilization == 0, changed=changed, instances=mig.uuids)
        if mig.enabled and not processes:
            processes = mig.processes() or processes
        if call.error and utilization is None and memory.used is None and processes is None:
            raise unavailable(call.error)
        energy = scaled(call(pynvml.nvmlDeviceGetTotalEnergyConsumption), 0.001)
        return msgspec.structs.replace(
            self._slow,
            utilization=utilization,
            memory_used_bytes=memory.used,
            memory_reserved_bytes=memory.reserved,
            memory_capacity_bytes=memory.capacity,
            power_watts=self._read_power(now, utilization if energy else None),
            energy_joules=energy,
            processes=processes,
            instances=instances,
            unseen=mig.unseen,
        )

    def close(self) -> None:
        self._mig.close()
        if self._monitor:
            self._monitor.close()

    def _read_power(self, now: float, load: float | None) -> float | None:
        """The power, read again when `load` has moved. Pass None where energy must come from the power."""
        before = self._power_load
        if load is None or before is None or abs(load - before) >= POWER_STEP or now >= self._power_due:
            self._power, self._power_load = scaled(self._call(pynvml.nvmlDeviceGetPowerUsage), 0.001), load
            self._power_due = now + CONDITION_SECONDS
        return self._power

    def _refresh(self, now: float) -> None:
        """Take the slower readings that are due."""
        call, mig, first = self._call, self._mig, self._condition_due == -math.inf
        fields: dict[str, object] = {}
        condition_due = now >= self._condition_due
        if now >= self._mig_due:
            was_mig = mig.enabled
            mig.refresh()
            self._mig_due = now + (MIG_SECONDS if mig.enabled else CONDITION_SECONDS)
            if mig.enabled != was_mig:
                call.ask_again()
                condition_due = True
        if condition_due:
            fields = read_condition(call)
            activity = self._monitor.read(now) if self._monitor and not mig.enabled else None
            fields |= {
                "sm_activity": activity and activity.sm,
                "tensor_activity": activity and activity.tensor,
            }
            # After the first round the second follows at once, since GPM needs two samples.
            self._condition_due = now if first else now + CONDITION_SECONDS
        # Health waits one round for the other readings, so that no round is long on a slow driver.
        if now >= self._health_due and (first or not condition_due or self._health_waited):
            call.ask_again()
            fields |= read_health(call)
            self._health_due = now + HEALTH_SECONDS
        self._health_waited = now >= self._health_due
        if fields:
            self._slow = msgspec.structs.replace(self._slow, **fields)
            self._update_hints()

    def _update_hints(self) -> None:
        call, mig = self._call, self._mig
        self.hints = []
        if mig.enabled and not self._monitor:
            self.hints.append("NVML has no utilisation for MIG before Hopper, so that time is unmeasured")
        if mig.enabled and (call.denied or not mig.uuids):
            self.hints.append(
                "root, or a privileged container, would add every MIG instance and its processes"
            )
        elif call.denied:
            self.hints.append(f"root would add the readings that the driver refuses {this_user()}")


def _weighted(instances: Sequence[GpuInstance]) -> float | None:
    """A MIG card's utilisation, from that of its instances."""
    if not instances or any(instance.utilization is None for instance in instances):
        return None
    return min(1.0, sum(instance.weight * (instance.utilization or 0.0) for instance in instances))
