"""What each source provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gputally.query.client import Client
from gputally.query.period import Period
from gputally.query.promql import Relabel, Scope
from gputally.usage.tables import DayUsage


class Request(NamedTuple):
    client: Client
    period: Period  # within one day, and not past now
    edges: list[float]  # of the timeline's slices, which may go on past now
    step: float
    selector: str


class Expressions(NamedTuple):
    """PromQL, in GPUs. Series may be as fine as the source likes: rules and report add them up.

    After `naming` they have `cluster`, `gpu_model`, `uuid`, `node`, `gpu`, `owner_kind` and `owner`, as far
    as the data says. An empty expression has no series.
    """

    observed: str
    allocated: str
    used: str
    unmeasured: str
    allocation_known: str = ""  # where this has a series, no allocation means none, not unknown
    naming: tuple[Relabel, ...] = ()
    of_owners: tuple[str, str, str] | None = None  # allocated, used and unmeasured, if they have own series
    # The rest is for the report alone.
    scraped: str = ""  # 1 for each GPU with a sample, where `observed` needs more than one
    watts: str = ""  # of each card
    cautions: tuple[
        tuple[str, str], ...
    ] = ()  # a query, and the warning if it has series; `{hours}` is their sum


@dataclass(frozen=True)
class Source:
    name: str
    about: str  # the first line of its rule file
    series: tuple[str, ...]  # what `auto` looks for, as users know the names
    markers: Callable[[Scope], list[str]]  # the selectors of those
    expressions: Callable[[Scope], Expressions]
    rule_window: float
    fill: Callable[[Request, DayUsage], None]
