"""From processes' shares of GPUs to the models that those processes serve."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.llm.samples import BackendStatus
from gputally.ledger.store import Sample
from gputally.series import Labels, clean_label, llm
from gputally.sources.llm.discovery import Server
from gputally.sources.llm.readings import UNKNOWN

# A process holds its GPUs while it loads, before its server can name the model. Its time waits this long.
NAMELESS_SECONDS = 600.0


class Serving(NamedTuple):
    server: Server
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

    def samples(self, labels: Labels) -> Iterator[Sample]:
        yield llm.GPU_ALLOCATED, labels, self.allocated
        yield llm.GPU_USED, labels, self.used
        yield llm.GPU_UNMEASURED, labels, self.unmeasured
        if self.joules is not None:
            yield llm.ENERGY, labels, self.joules


@dataclass
class _Holder:
    since: float
    line: Sequence[int] | None = None  # its pid, then those of its ancestors
    backend: Labels | None = None
    model: str | None = None
    # By GPU model, not yet booked.
    amounts: dict[str, _Amounts] = field(default_factory=lambda: defaultdict(_Amounts))


class Join:
    def __init__(self, line_of: Callable[[int], Sequence[int]]) -> None:
        self._line_of = line_of
        self._holders: dict[int, _Holder] = {}
        self._last_round: Sequence[ProcessShare] = ()

    def add(self, shares: Sequence[ProcessShare], now: float) -> None:
        self._last_round = shares
        for share in shares:
            holder = self._holders.get(share.pid) or self._holders.setdefault(share.pid, _Holder(now))
            holder.amounts[share.gpu_model].add(share)

    def settle(self, serving: Mapping[int, Serving], now: float) -> list[Sample]:
        """The growth of the models' counters. `serving` is by each server's root pid."""
        present = {share.pid for share in self._last_round}
        growth: list[Sample] = []
        for pid, holder in list(self._holders.items()):
            if serving:
                self._place(pid, holder, serving)
            overdue = pid not in present or now > holder.since + NAMELESS_SECONDS
            if holder.model or overdue:
                if holder.backend:
                    labels = (*holder.backend, holder.model or UNKNOWN)
                    for gpu, amounts in holder.amounts.items():
                        growth += amounts.samples((*labels, gpu))
                holder.amounts.clear()
            if pid not in present:
                del self._holders[pid]
        return growth

    def held_gpus(self) -> Iterator[Sample]:
        for share in self._last_round:
            if backend := self._holders[share.pid].backend:
                yield llm.GPU_INFO, (*backend, share.gpu, share.uuid), 1

    def _place(self, pid: int, holder: _Holder, serving: Mapping[int, Serving]) -> None:
        holder.line = holder.line or self._line_of(pid)
        found = next((serving[member] for member in holder.line if member in serving), None)
        if found:
            holder.backend = found.status.labels
            holder.model = _model_of(holder.line, found) or holder.model


def _model_of(line: Sequence[int], serving: Serving) -> str | None:
    models, workers = serving.status.reading.models, serving.server.workers
    if any(model.worker_key for model in models):
        keys = {workers[pid].worker_key for pid in line if pid in workers} - {""}
        models = tuple(model for model in models if model.worker_key in keys)[:1]
    return clean_label(models[0].name) if len(models) == 1 else None
