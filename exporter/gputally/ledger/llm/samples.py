"""Maps a backend's figures to our series."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gputally.ledger.store import Sample
from gputally.series import LabelValues, Metric, clean_label, llm
from gputally.sources.llm.readings import BackendReading, Count

# The growth of every llama.cpp counter, over all backends and for ever. It is saved but, being
# undeclared, never scraped.
LLAMACPP_TOTALS = Metric("llamacpp_totals", "counter", "", ("key",), linger=math.inf)

_COUNTERS: Mapping[str, Metric] = {
    Count.PROMPT_TOKENS: llm.PROMPT_TOKENS,
    Count.GENERATED_TOKENS: llm.GENERATED_TOKENS,
    Count.CACHED_TOKENS: llm.CACHED_TOKENS,
    Count.DRAFT_TOKENS: llm.DRAFT_TOKENS,
    Count.ACCEPTED_TOKENS: llm.ACCEPTED_TOKENS,
    Count.PROMPT_SECONDS: llm.PROMPT_SECONDS,
    Count.GENERATION_SECONDS: llm.GENERATION_SECONDS,
    Count.FIRST_TOKEN: llm.FIRST_TOKEN,
    Count.INTER_TOKEN: llm.INTER_TOKEN,
    Count.REQUEST_DURATION: llm.REQUEST_DURATION,
}
_POOL_COUNTERS: Mapping[str, Metric] = {
    Count.PROMPT_TOKENS: llm.POOL_PROMPT_TOKENS,
    Count.GENERATED_TOKENS: llm.POOL_GENERATED_TOKENS,
}


class BackendStatus(NamedTuple):
    """The result of a backend's latest poll."""

    pool: str
    name: str
    engine: str
    reading: BackendReading
    prompt_rate: float | None = None  # tokens a second between the last two polls
    generated_rate: float | None = None

    @property
    def labels(self) -> LabelValues:
        return self.pool, self.name, self.engine


def counter_samples(backend: BackendStatus, growth: Mapping[str, Mapping[str, float]]) -> Iterator[Sample]:
    """The amounts to add to the counters, from each model's growth."""
    for model, amounts in growth.items():
        labels = (*backend.labels, clean_label(model))
        for key, amount in amounts.items():
            name, _, bound = key.partition(":")
            if metric := _COUNTERS.get(name):
                yield metric, (*labels, bound) if bound else labels, amount
            if metric := _POOL_COUNTERS.get(name):
                yield metric, (backend.pool,), amount
            if backend.engine == "llama.cpp":
                yield LLAMACPP_TOTALS, (str(key),), amount


def gauge_samples(backends: Sequence[BackendStatus], pools: Sequence[str]) -> Iterator[Sample]:
    """The gauges of each backend and pool. A pool in `pools` is shown even if it has no backend."""
    totals: Counter[tuple[Metric, str]] = Counter()
    for pool in pools:
        totals[llm.POOL_BACKENDS, pool] = totals[llm.POOL_BACKENDS_UP, pool] = 0
    for backend in backends:
        state = backend.reading.state
        yield llm.UP, backend.labels, state.is_up
        yield llm.STATE, (*backend.labels, state.value), 1
        totals[llm.POOL_BACKENDS, backend.pool] += 1
        totals[llm.POOL_BACKENDS_UP, backend.pool] += state.is_up
        for model in backend.reading.models:
            labels = (*backend.labels, clean_label(model.name))
            if model.birth:
                yield llm.PROCESS_INFO, (*labels, clean_label(model.birth)), 1
            for metric, pooled, value in (
                (llm.REQUESTS_RUNNING, llm.POOL_REQUESTS_RUNNING, model.running),
                (llm.REQUESTS_WAITING, llm.POOL_REQUESTS_WAITING, model.waiting),
                (llm.KV_CACHE_USAGE, None, model.kv_cache_usage),
                (llm.SLOTS, None, model.slots),
                (llm.MODEL_LOADED, None, model.loaded),
                (llm.MODEL_MEMORY, None, model.memory_bytes),
                (llm.MODEL_GPU_MEMORY, None, model.gpu_memory_bytes),
            ):
                if value is not None:
                    yield metric, labels, value
                    if pooled:
                        totals[pooled, backend.pool] += round(value)
    for (metric, pool), total in totals.items():
        yield metric, (pool,), total
