"""From processes' shares of GPUs to the models that those processes serve."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gputally.ledger.book import Sample
from gputally.ledger.llm_series import BackendStatus
from gputally.ledger.shares import ProcessShare
from gputally.series import Labels, Metric, clean_label, llm
from gputally.sources.llm.discovery import Server
from gputally.sources.llm.readings import UNKNOWN

# A process holds its GPUs while it loads, before its server can name the model. Its time waits this long.
NAMELESS_SECONDS = 600.0


class Serving(NamedTuple):
    server: Server
    status: BackendStatus


@dataclass
class _Holder:
    since: float
    line: Sequence[int] | None = None  # its pid, then those of its ancestors
    backend: Labels | None = None
    model: str | None = None
    amounts: dict[tuple[Metric, str], float] = field(default_factory=dict)  # by GPU model, not yet booked


class Join:
    def __init__(self, line_of: Callable[[int], Sequence[int]]) -> None:
        self._line_of = line_of
        self._holders: dict[int, _Holder] = {}
        self._last_round: Sequence[ProcessShare] = ()

    def add(self, shares: Sequence[ProcessShare], now: float) -> None:
        self._last_round = shares
        for share in shares:
            holder = self._holders.get(share.pid) or self._holders.setdefault(share.pid, _Holder(now))
            for metric, amount in (
                (llm.GPU_ALLOCATED, share.allocated_seconds),
                (llm.GPU_USED, share.used_seconds),
                (llm.GPU_UNMEASURED, share.unmeasured_seconds),
                (llm.ENERGY, share.joules),
            ):
                if amount is not None:
                    key = metric, share.gpu_model
                    holder.amounts[key] = holder.amounts.get(key, 0) + amount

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
                    growth += [
                        (metric, (*labels, gpu), amount) for (metric, gpu), amount in holder.amounts.items()
                    ]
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
