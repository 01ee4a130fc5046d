"""A collector joins one source to the book, on a timer of its own.

Each module in the table has two functions:

    create(context: Context) -> Collector
    check(config: Config) -> Iterable[Finding]    for `gputally check`; it touches no state
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gputally.config import Config
from gputally.findings import Finding
from gputally.ledger.gpu.shares import ProcessShare
from gputally.ledger.store import MetricStore


class Collector(Protocol):
    @property
    def interval(self) -> float:
        """Seconds from the start of one pass to the start of the next. Read after each pass."""

    @property
    def deadline(self) -> float:
        """A pass that takes longer than this makes the collector read down until it ends."""

    def collect(self) -> Sequence[Finding]:
        """Make one pass, and say how things stand.

        Findings are logged when they change, so keep moving figures out of them. Any FAILED makes the
        collector read down, as an exception does. If all are ABSENT it has no `collector_up` series.
        """

    def close(self) -> None:
        """Called once, on the collector's own thread, after its last pass."""


@dataclass(frozen=True)
class Context:
    config: Config
    store: MetricStore
    # Called on the GPU collector's thread with every process's share, once for each round of readings.
    share_listeners: list[Callable[[Sequence[ProcessShare]], None]] = field(default_factory=list)
    # Those made so far, by name, for an output that needs more than the book holds.
    collectors: dict[str, Collector] = field(default_factory=dict)
    # "gpu" and "llm", once each has had its first readings. Until then an output would say there is nothing.
    warmed_up: set[str] = field(default_factory=set)
    # Puts the book on disk, which must come before a counter is shown.
    save: Callable[[], None] = lambda: None
