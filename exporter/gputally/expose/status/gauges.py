"""Builds a box's GPUs and servers from our exporter's gauges, whether from its store or from Prometheus."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import cast

from gputally.common.known import known_sum
from gputally.expose.status.view import GpuView, HolderView, ServerView, by_numbers
from gputally.ledger.gpu.current import CurrentGpu, current_gpus
from gputally.ledger.store import Families
from gputally.series import LabelValues, Metric, gpus, llm

# Every gauge that this module reads.
GAUGES = (
    *(gpus.GPU_INFO, gpus.GPU_UP, gpus.GPU_UTILIZATION, gpus.GPU_MEMORY_USED, gpus.GPU_MEMORY_CAPACITY),
    *(gpus.GPU_TEMPERATURE, gpus.GPU_POWER, gpus.GPU_PRICE, gpus.MIG_UTILIZATION, gpus.MIG_WEIGHT),
    *(gpus.GPU_XID_LAST_SEEN, gpus.GPU_ECC_ERRORS, gpus.GPU_SLOWED),
    *(gpus.HOLDER_INFO, gpus.HOLDER_MEMORY, gpus.HOLDER_UTILIZATION, gpus.HOLDER_LAST_ACTIVE),
    *(llm.STATE, llm.GPU_INFO, llm.MODEL_GPU_INFO, llm.MODEL_LOADED),
    *(llm.REQUESTS_RUNNING, llm.REQUESTS_WAITING),
)


def gpu_views(gauges: Families, now: float, yet_to_work: Collection[LabelValues] = ()) -> list[GpuView]:
    """A box's GPUs. `yet_to_work` are the holders that have done nothing since they took theirs."""
    holders, troubles = _holders(gauges, now, yet_to_work), _troubles(gauges)
    sliced = _sliced_utilization(gauges)
    prices = {model: (price, currency) for (model, currency), price in _of(gauges, gpus.GPU_PRICE).items()}
    served = defaultdict(set)
    for *_, model, _, uuid in _of(gauges, llm.MODEL_GPU_INFO):
        served[uuid].add(model)

    def view_of(card: CurrentGpu) -> GpuView:
        number, uuid, model = card.labels
        view = GpuView(number=number, uuid=uuid, model=model, up=bool(card.read(gpus.GPU_UP)))
        view.troubles = troubles.get(card.labels, [])
        view.price_per_hour, view.currency = prices.get(model, (None, ""))
        if view.up:
            view.utilization = sliced.get(card.labels, card.read(gpus.GPU_UTILIZATION))
            view.memory_bytes = card.read(gpus.GPU_MEMORY_USED)
            view.capacity_bytes = card.read(gpus.GPU_MEMORY_CAPACITY)
            view.celsius, view.watts = card.read(gpus.GPU_TEMPERATURE), card.read(gpus.GPU_POWER)
            view.holders, view.serves = holders.get(card.labels, []), sorted(served[uuid])
            if view.holders or view.utilization is not None or view.memory_bytes is not None:
                view.held = float(bool(view.holders))
        return view

    return [view_of(card) for card in current_gpus(gauges)]


def server_views(gauges: Families, rates: Mapping[LabelValues, float | None]) -> list[ServerView]:
    """A box's LLM servers. `rates` has the tokens a second of each backend."""
    loaded, cards = defaultdict(list), defaultdict(set)
    for labels, is_loaded in _of(gauges, llm.MODEL_LOADED).items():
        if is_loaded:
            loaded[labels[:3]].append(labels)
    for labels in _of(gauges, llm.GPU_INFO):
        cards[labels[:3]].add(labels[3])
    servers = []
    for pool, name, engine, state in _of(gauges, llm.STATE):
        backend = (pool, name, engine)
        servers.append(
            ServerView(
                name=name,
                pool=pool,
                engine=engine,
                state=state,
                models=[labels[3] for labels in loaded[backend]],
                gpus=sorted(cards[backend], key=by_numbers),
                running=known_sum(map(_of(gauges, llm.REQUESTS_RUNNING).get, loaded[backend])),
                waiting=known_sum(map(_of(gauges, llm.REQUESTS_WAITING).get, loaded[backend])),
                tokens_per_second=rates.get(backend),
            )
        )
    return sorted(servers, key=lambda server: (server.pool, by_numbers(server.name)))


def _of(gauges: Families, metric: Metric) -> Mapping[LabelValues, float]:
    return cast(Mapping[LabelValues, float], gauges.get(metric, {}))


def _holders(
    gauges: Families, now: float, yet_to_work: Collection[LabelValues]
) -> dict[LabelValues, list[HolderView]]:
    found: dict[LabelValues, list[HolderView]] = {}
    for labels in sorted(_of(gauges, gpus.HOLDER_INFO)):
        (kind, owner, workload, basis), key = labels[3:], labels[:-1]
        last_active = _of(gauges, gpus.HOLDER_LAST_ACTIVE).get(key)
        holder = HolderView(
            kind=kind,
            owner=owner,
            workload=workload,
            reserved_only=basis == "reservation",
            memory_bytes=_of(gauges, gpus.HOLDER_MEMORY).get(key),
            utilization=_of(gauges, gpus.HOLDER_UTILIZATION).get(key),
            quiet_seconds=None if last_active is None else max(0.0, now - last_active),
            has_worked=key not in yet_to_work,
        )
        found.setdefault(labels[:3], []).append(holder)
    return found


def _troubles(gauges: Families) -> dict[LabelValues, list[str]]:
    """The health warnings to show for each GPU."""
    found: dict[LabelValues, list[str]] = {}
    for metric, wording, only in (
        (gpus.GPU_XID_LAST_SEEN, "XID {}", None),
        (gpus.GPU_ECC_ERRORS, "{} memory errors", ("uncorrected",)),
        (gpus.GPU_SLOWED, "{} slowdown", ("thermal", "hardware")),
    ):
        for labels, amount in _of(gauges, metric).items():
            if amount and (only is None or labels[3] in only):
                found.setdefault(labels[:3], []).append(wording.format(labels[3]))
    return found


def _sliced_utilization(gauges: Families) -> dict[LabelValues, float]:
    """Each MIG card's utilisation, summed from its instances, since it has no figure of its own."""
    found: dict[LabelValues, float] = {}
    for labels, used in _of(gauges, gpus.MIG_UTILIZATION).items():
        found[labels[:3]] = found.get(labels[:3], 0.0) + used * _of(gauges, gpus.MIG_WEIGHT).get(labels, 0.0)
    return found
