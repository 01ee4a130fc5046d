"""Credits each process's GPU time and energy to the model that it serves."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.llm.samples import BackendStatus
from gputally.ledger.store import Sample
from gputally.series import LabelValues, clean_label, llm
from gputally.sources.llm.discovery import LocalServer
from gputally.sources.llm.readings import UNKNOWN

# A process holds GPUs while it loads, before its server names the model. After this long it is `unknown`.
UNNAMED_MODEL_SECONDS = 600.0


class PolledServer(NamedTuple):
    """A server's processes, and its latest poll."""

    server: LocalServer
    status: BackendStatus


@dataclass(slots=True)
class _Amounts:
    allocated: float = 0.0
    used: float = 0.0
    unmeasured: float = 0.0
    joules: float | None = None

    def add(self, share: ProcessShare) -> None:
        self.allocated += share.allocated_seconds
        self.used += share.used_seconds
        self.unmeasured += share.unmeasured_seconds
        if share.joules is not None:
            self.joules = (self.joules or 0.0) + share.joules

    def samples(self, labels: LabelValues) -> Iterator[Sample]:
        yield llm.GPU_ALLOCATED, labels, self.allocated
        yield llm.GPU_USED, labels, self.used
        yield llm.GPU_UNMEASURED, labels, self.unmeasured
        if self.joules is not None:
            yield llm.ENERGY, labels, self.joules


@dataclass
class _PendingTime:
    """A process on a GPU, and its time that has not been credited yet."""

    since: float
    lineage: Sequence[int] | None = None  # its pid, then those of its ancestors
    backend: LabelValues | None = None
    model: str | None = None
    # By GPU model.
    amounts: dict[str, _Amounts] = field(default_factory=lambda: defaultdict(_Amounts))


class ModelGpuTime:
    """Holds processes' GPU time until their model is known."""

    def __init__(self, lineage_of: Callable[[int], Sequence[int]]) -> None:
        """`lineage_of` gives a pid followed by its ancestors."""
        self._lineage_of = lineage_of
        self._processes: dict[int, _PendingTime] = {}
        self._last_round: Sequence[ProcessShare] = ()

    def add(self, shares: Sequence[ProcessShare], now: float) -> None:
        """Take one round of shares from the GPU ledger."""
        self._last_round = shares
        for share in shares:
            process = self._processes.get(share.pid) or self._processes.setdefault(
                share.pid, _PendingTime(now)
            )
            process.amounts[share.gpu_model].add(share)

    def settle(self, serving: Mapping[int, PolledServer], now: float) -> list[Sample]:
        """Return the amounts to add to the models' counters. `serving` is keyed by each server's root pid."""
        present = {share.pid for share in self._last_round}
        growth: list[Sample] = []
        for pid, process in list(self._processes.items()):
            if serving:
                self._find_model(pid, process, serving)
            overdue = pid not in present or now > process.since + UNNAMED_MODEL_SECONDS
            if process.model or overdue:
                if process.backend:
                    labels = (*process.backend, process.model or UNKNOWN)
                    for gpu, amounts in process.amounts.items():
                        growth += amounts.samples((*labels, gpu))
                process.amounts.clear()
            if pid not in present:
                del self._processes[pid]
        return growth

    def held_gpus(self) -> Iterator[Sample]:
        """A gauge for each GPU that a backend holds, and one for its model there, once that is known."""
        for share in self._last_round:
            process = self._processes[share.pid]
            if backend := process.backend:
                yield llm.GPU_INFO, (*backend, share.gpu, share.uuid), 1
                if process.model:
                    yield llm.MODEL_GPU_INFO, (*backend, process.model, share.gpu, share.uuid), 1

    def _find_model(self, pid: int, process: _PendingTime, serving: Mapping[int, PolledServer]) -> None:
        process.lineage = process.lineage or self._lineage_of(pid)
        found = next((serving[member] for member in process.lineage if member in serving), None)
        if found:
            process.backend = found.status.labels
            process.model = _model_of(process.lineage, found) or process.model


def _model_of(lineage: Sequence[int], serving: PolledServer) -> str | None:
    """The one model that a process serves, or None if that cannot be told."""
    models, workers = serving.status.reading.models, serving.server.workers
    if any(model.worker_key for model in models):
        keys = {workers[pid].worker_key for pid in lineage if pid in workers} - {""}
        models = tuple(model for model in models if model.worker_key in keys)[:1]
    return clean_label(models[0].name) if len(models) == 1 else None
