"""What the accounting may ask of a server. `fetch.py` answers it from Prometheus."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from gputally.query.replies import Labels, Series
from gputally.usage.grid import Array, Grid
from gputally.usage.tracks import Track

Field = Mapping[str, float]
"""One reading under each name that it has had, with the value that means 1 there: 100 for a percentage."""

Where = Mapping[str, str | frozenset[str]]
"""A regular expression for each label. A set of values only saves work, so other series may come too."""

Function = Literal["count", "sum", "min", "max", "last", "changes"]
Span = tuple[float, float]


class Peaks(NamedTuple):
    labels: Labels
    starts: Array  # of the steps that have a sample
    values: Array


class Feed(Protocol):
    """One day's series, narrowed by the user's selector."""

    @property
    def grid(self) -> Grid: ...

    @property
    def selector(self) -> str: ...

    @property
    def jobs(self) -> Collection[str]:
        """The scrape jobs that have lately shown GPUs, as far as the server's index tells."""

    def with_selector(self, selector: str) -> "Feed": ...

    def during(self, start: float, end: float) -> "Feed": ...

    def prefixes(self, name: str) -> Collection[str]:
        """What stands before this name in the metrics that the server's index lists."""

    def present(self, names: Iterable[str]) -> list[str]:
        """Those of these metrics that may have samples. Asking for many at once saves requests."""

    def gauge(self, field: Field, where: Where = ...) -> list[Track]: ...

    def summary(
        self,
        function: Function,
        names: Iterable[str],
        by: Sequence[str],
        where: Where = ...,
        span: Span = ...,
    ) -> list[tuple[Labels, float]]:
        """One figure over the day, or over `span`, for each group of series. A group may come again."""

    def peaks(
        self, name: str, where: Where, span: Span, step: float, by: Sequence[str] = ()
    ) -> Iterator[Peaks]:
        """The largest sample in each step of the span, of each series or group, in one part or several."""

    def counter(self, name: str, max_rate: Callable[[Labels], float]) -> Iterator[Series]:
        """Enough samples of one of our own counters to give its exact growth in the day."""
