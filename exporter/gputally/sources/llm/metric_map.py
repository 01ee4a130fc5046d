"""Reads an engine that has all its figures on a /metrics page, by mapping its metric names to ours."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gputally.sources.llm.metrics_page import PageFilter, PageSample
from gputally.sources.llm.readings import (
    REPEATED,
    UNKNOWN,
    BackendReading,
    Count,
    ModelReading,
    State,
    check_model_count,
)

MAX_BUCKETS = 100
RAY_WORKER = "WorkerId"  # the label of a replica on the page that Ray writes for a whole node
START_TIME = "process_start_time_seconds"

Families = Mapping[str, list[PageSample]]  # one model's samples, by their name
Names = tuple[str, ...]  # newest first. Some releases write two, so only the first found is used


class Labelled(NamedTuple):
    """Those of a metric's samples that have one value of a label."""

    name: str
    label: str
    value: str

    def values(self, families: Families) -> list[float]:
        samples = families.get(self.name, ())
        return _without_copies(each for each in samples if each.labels.get(self.label) == self.value)


class MetricMap:
    """One engine's names for each of our figures."""

    def __init__(
        self,
        prefix: str,
        *,
        counters: Mapping[Count, Names],
        histograms: Mapping[Count, Names],
        running: Names,
        waiting: Names,
        kv_cache_usage: Names = (),
        preferred: Mapping[Count, Labelled] = {},
        repeats: Mapping[Count, Labelled] = {},
    ) -> None:
        """`prefix` is a regular expression for the start of the engine's names. The other names follow it.

        `preferred` takes the place of one of `counters` on a page that has it. `repeats` hold work that
        another server counts too, where prefill and decode are apart.
        """
        self._prefix = re.compile(prefix)
        self._counters, self._histograms = counters, histograms
        self._preferred, self._repeats = preferred, repeats
        self._running, self._waiting, self._kv_cache_usage = running, waiting, kv_cache_usage
        self._created = counters[Count.PROMPT_TOKENS][0].removesuffix("_total") + "_created"
        names = [
            self._created,
            *running,
            *waiting,
            *kv_cache_usage,
            *(each.name for each in (*preferred.values(), *repeats.values())),
        ]
        names += [name for names in counters.values() for name in names]
        names += [f"{name}_(?:bucket|sum)" for names in histograms.values() for name in names]
        self._filter = PageFilter(f"{prefix}(?:{'|'.join(names)})|{START_TIME}")
        self._sign = re.compile(f"^(?:# TYPE )?{prefix}".encode(), re.MULTILINE)

    def wrote(self, page: bytes) -> bool:
        """Whether a page is this engine's."""
        return self._sign.search(page) is not None

    def read(self, page: bytes, model: str = UNKNOWN) -> BackendReading:
        """Read a page. `model` is the name for samples that have no `model_name` label."""
        marker = ""
        models: dict[str, dict[str, list[PageSample]]] = defaultdict(lambda: defaultdict(list))
        for sample in self._filter.samples(page):
            if sample.name == START_TIME:
                marker = repr(sample.value)
            else:
                name = self._prefix.sub("", sample.name, count=1)
                models[sample.labels.get("model_name") or model][name].append(sample)
        check_model_count(len(models))
        readings = tuple(self._model(*item, marker) for item in models.items())
        creation_times = [
            sample.value for families in models.values() for sample in families.get(self._created, ())
        ]
        return BackendReading(State.UP, models=readings, signature=_signature(creation_times, readings))

    def _model(self, name: str, families: Families, marker: str) -> ModelReading:
        running, waiting = (
            _queue_totals(_first(families, names)) for names in (self._running, self._waiting)
        )
        usage = _without_copies(_first(families, self._kv_cache_usage))
        created = _without_copies(_first(families, [self._created]))
        birth = repr(min(created)) if created else ""
        return ModelReading(
            name=name,
            marker=marker or birth,
            birth=birth,
            counters=self._counters_of(families),
            replicas={worker: self._counters_of(own) for worker, own in _by_worker(families).items()},
            running=sum(running) if running else None,
            waiting=sum(waiting) if waiting else None,
            kv_cache_usage=sum(usage) / len(usage) if usage else None,
        )

    def _counters_of(self, families: Families) -> dict[str, float]:
        def first(names: Iterable[str]) -> list[float]:
            return _without_copies(_first(families, names))

        counters: dict[str, float] = {
            key: sum(found) for key, names in self._counters.items() if (found := first(names))
        }
        # Some engines write a counter only after their first request.
        counters.setdefault(Count.PROMPT_TOKENS, 0)
        counters.setdefault(Count.GENERATED_TOKENS, 0)
        for prefix, parts in ("", self._preferred), (REPEATED, self._repeats):
            counters |= {
                prefix + key: sum(found) for key, part in parts.items() if (found := part.values(families))
            }
        for key, names in self._histograms.items():
            found_name = next((name for name in names if f"{name}_bucket" in families), None)
            buckets = _buckets(families.get(f"{found_name}_bucket", []))
            if buckets and (total := first([f"{found_name}_sum"])):
                counters |= {
                    f"{key}:{bound}": count for bound, count in (*buckets.items(), ("sum", sum(total)))
                }
        return counters


def _first(families: Families, names: Iterable[str]) -> list[PageSample]:
    return next((families[name] for name in names if name in families), [])


def _by_worker(families: Families) -> Mapping[str, Families]:
    workers: dict[str, dict[str, list[PageSample]]] = defaultdict(lambda: defaultdict(list))
    for name, samples in families.items():
        for sample in samples:
            if worker := sample.labels.get(RAY_WORKER):
                workers[worker][name].append(sample)
    check_model_count(len(workers))
    return workers


def _signature(creation_times: Iterable[float], models: Iterable[ModelReading]) -> str:
    """A value that no other server would show: a creation time, or a sum of latencies, to the microsecond.

    The process's start time will not do, since replicas can start in the same 10 ms tick.
    """
    counters = [model.counters or {} for model in models]
    waits = (
        each.get(f"{key}:sum", 0) for key in (Count.FIRST_TOKEN, Count.REQUEST_DURATION) for each in counters
    )
    seconds = min(creation_times, default=0) or next(filter(None, waits), 0)
    return repr(seconds) if seconds else ""


def _without_copies(samples: Iterable[PageSample]) -> list[float]:
    """One value for each replica.

    A replica's ranks all report the same requests, unless they are data-parallel.
    """
    replicas: dict[frozenset[tuple[str, str]], float] = {}
    for _, labels, value in samples:
        replica = frozenset(
            item for item in labels.items() if item[0] == "dp_rank" or not item[0].endswith("_rank")
        )
        replicas[replica] = max(value, replicas.get(replica, 0))
    return list(replicas.values())


def _queue_totals(samples: list[PageSample]) -> list[float]:
    """A queue's length for each replica, without SGLang's repeats of it by priority."""
    return _without_copies([sample for sample in samples if not sample.labels.get("priority")] or samples)


def _buckets(samples: Iterable[PageSample]) -> dict[str, float]:
    """A histogram's cumulative counts by bound. Empty if it is malformed or has too many."""
    by_bound = defaultdict(list)
    for sample in samples:
        try:
            bound = float(sample.labels.get("le", ""))
        except ValueError:
            return {}
        if not bound >= 0:
            return {}
        by_bound["+Inf" if bound == float("inf") else repr(bound)].append(sample)
    if "+Inf" not in by_bound or len(by_bound) > MAX_BUCKETS:
        return {}
    return {bound: sum(_without_copies(samples)) for bound, samples in by_bound.items()}
