"""A collector reads one source and records it in the store, on its own thread and timer.

Each module in the table in `expose/plugins.py` has two functions:

    create(context: Context) -> Collector
    check(config: Config) -> Iterable[Finding]    for `gputally check`; it touches no state
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gputally.common.findings import Finding
from gputally.config import Config
from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.store import MetricStore


class Collector(Protocol):
    """What `create` returns."""

    @property
    def interval(self) -> float:
        """Seconds from the start of one pass to the start of the next. Read after each pass."""

    @property
    def deadline(self) -> float:
        """A pass that takes longer than this makes the collector read down until it ends."""

    def collect(self) -> Sequence[Finding]:
        """Read the source once, and return its status.

        Findings are logged when they change, so keep moving figures out of them. Any FAILED makes the
        collector read down, as an exception does. If all are ABSENT it has no `collector_up` series.
        """

    def close(self) -> None:
        """Called once, on the collector's own thread, after its last pass."""


@dataclass(frozen=True)
class Context:
    """What the collectors and outputs share."""

    config: Config
    store: MetricStore
    # Each is called on the GPU collector's thread after every round, with every process's share of it.
    share_listeners: list[Callable[[Sequence[ProcessShare]], None]] = field(default_factory=list)
    # The collectors created so far, by name, for an output that needs more than the store holds.
    collectors: dict[str, Collector] = field(default_factory=dict)
    # "gpu" and "llm", once each has its first readings. Outputs wait for that, or they would report nothing.
    # "nginx", once it has caught up with what was logged before the start.
    warmed_up: set[str] = field(default_factory=set)
    # Saves the store now. Call it before publishing a counter anywhere.
    save: Callable[[], None] = lambda: None
