"""Warns of an LLM server whose tokens two exporters count, one on its host and one elsewhere."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from gputally.common.values import quoted
from gputally.query.replies import Labels
from gputally.series import llm
from gputally.usage.counters.exporters import Counter
from gputally.usage.feed import Feed
from gputally.usage.grid import HOUR, grouped

_BY = ("cluster", "instance", "backend", "model")


def twin_warnings(feed: Feed, generated: Iterable[Counter]) -> Iterator[str]:
    """Warn of a server that two exporters count.

    `generated` has the counters of generated tokens. One server shows the same start time to every exporter.
    """
    counters = {_key(counter.labels): counter for counter in generated if counter.rate.any()}
    if len({model for *_, model in counters}) == len(counters):
        return
    processes = [labels for labels, _ in feed.summary("max", [llm.PROCESS_INFO.name], (*_BY, "started"))]
    for same in grouped(processes, lambda labels: (labels.get("model"), labels.get("started"))).values():
        for one, other in combinations(sorted(counters.keys() & set(map(_key, same))), 2):
            # They must have counted at the same time, or one has only taken over from the other.
            if feed.grid.hours(np.minimum(counters[one].rate, counters[other].rate)) * HOUR >= 1:
                yield (
                    f"The tokens of {quoted(one[3])} count twice, since {_place(one)} and {_place(other)} "
                    "are one server: take it out of llm.backends wherever its own host runs gputally."
                )


def _key(labels: Labels) -> tuple[str, ...]:
    return tuple(labels.get(name, "") for name in _BY)


def _place(key: tuple[str, ...]) -> str:
    return f"{quoted(key[2])} as seen from {quoted(key[1])}"
