"""PromQL that weighs a series by its share of the samples in a window.

Counting the series that exist would overcount: an ended job's lingers for minutes where it has no
staleness marker, and HA pairs and shared GPUs have several. Shares of samples always add up to one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gputally.query.promql import Name, Relabel, Scope, first_of, relabel
from gputally.query.tables import MAX_WATTS

# With no owner named, a GPU is held from this much work or memory. A desktop or a driver takes less.
WORKING_RATIO = 0.015
REAL_MEMORY_MIB = 1024
_MAX_MEMORY_MIB = 10_000_000  # drivers mark a missing reading with a huge number


class Layer(NamedTuple):
    """One family of series that shows GPUs."""

    name: Name
    matcher: str
    full: int | None  # its reading at full use; None if it is no utilisation
    only: Callable[[Scope, str], str] = lambda _, query: query  # leaves out what another layer shows better

    def over(self, scope: Scope, function: str, *matchers: str) -> str:
        query = scope.over(function, self.name, self.matcher, *matchers)
        return self.only(
            scope, query if function == "count" or self.full == 1 else f"({query} / {self.full})"
        )


class Devices:
    """An exporter that has a series for each GPU and owner. A unit is a card, or a partition of one."""

    def __init__(
        self,
        scope: Scope,
        layers: Sequence[Layer],
        *,
        signs: Sequence[Layer],
        memory: Name,
        unit: str,
        unowned: str,
    ) -> None:
        """Where a series matches `unowned`, work in `signs` or MiB in `memory` show that it is held."""
        self._scope, self._unit, self._unowned, self._memory = scope, unit, unowned, memory
        self.layers = [layer for layer in layers if scope.finds(partial(layer.over, function="count"))]
        self._signs = [
            sign for sign in signs if any(layer.full and layer.name == sign.name for layer in self.layers)
        ]

    def samples(self, scope: Scope) -> str:
        return first_of(*(layer.over(scope, "count") for layer in self.layers))

    def shares(self, parts: Callable[[str], str] = lambda samples: samples) -> tuple[str, str, str]:
        """Allocated, used and unmeasured. `parts` multiplies a unit's samples by how many fill a card."""
        scope = self._scope
        if not self.layers:
            return "", "", ""
        whole = parts(f"sum by ({self._unit}) ({self.samples(scope)})")

        def share(amount: str) -> str:
            return f"{amount} / on ({self._unit}) group_left () {whole}" if amount else ""

        held = self._held(scope)
        if not self._readings(scope, "sum"):
            return share(held), "", share(held)
        if not scope.finds(lambda wide: f"{self.samples(wide)} unless {self._possible(wide)}"):
            return share(held), share(self._readings(scope, "sum")), ""
        return share(held), share(self._possible(scope)), share(f"({held} unless {self._possible(scope)})")

    def _readings(self, scope: Scope, function: str) -> str:
        return first_of(*(layer.over(scope, function) for layer in self.layers if layer.full))

    def _possible(self, scope: Scope) -> str:
        return possible(self._readings(scope, "sum"), self._readings(scope, "max"), 1)

    def _held(self, scope: Scope) -> str:
        """The samples in which a unit had an owner, or worked or held memory without one."""
        names = tuple(dict.fromkeys(name for layer in self.layers for name in _names(layer.name)))
        nameless = scope.over("count", names, self._unowned)
        busy = busy_share(
            lambda function: first_of(*(layer.over(scope, function, self._unowned) for layer in self._signs)),
            scope.over("min", self._memory, self._unowned),
            self._unit,
        )
        samples = self.samples(scope)
        busy = f"({samples} and {nameless}) * on ({self._unit}) group_left () {busy}"
        return first_of(f"{samples} unless {nameless}", busy)


def _names(name: Name) -> tuple[str, ...]:
    return (name,) if isinstance(name, str) else name


def possible(sums: str, highest: str, full: int) -> str:
    """The sums of the series whose readings all lie in range. A NaN fails the first test."""
    return f"(({sums} >= 0) and ({highest} <= {full}))"


def busy_share(use: Callable[[str], str], least_memory_mib: str, unit: str) -> str:
    """The part of the window in which a GPU worked or held real memory. `use("min")` is from 0 to 1."""
    holding = f"{least_memory_mib} > {REAL_MEMORY_MIB} < {_MAX_MEMORY_MIB}"
    if not use("min"):
        return f"group by ({unit}) ({holding})"
    working = f"{use('min')} > {WORKING_RATIO} <= 1"
    # For a load that starts or stops in the window, mean over peak is the part in which it ran.
    partly = f"max by ({unit}) ({use('avg')} / ({use('max')} > {WORKING_RATIO} <= 1) > 0)"
    return first_of(f"group by ({unit}) ({first_of(working, holding)})", partly)


def presence(
    scope: Scope,
    samples: Callable[[Scope], str],
    *,
    series: str,
    entity: str,
    always: Callable[[Scope], str] = lambda _: "",
) -> str:
    """The part of the window in which each job of a scheduler had samples, over all copies.

    `series` tells one series from another but not from its copy. `always` counts series that never end.
    """
    copies = f"sum by ({series}) ({samples(scope)})"
    scrapes = f"max by (cluster) ({first_of(copies, always(scope))})"
    # A job with fewer copies than others is still there in full.
    wide = replace(scope, window=2 * scope.window)
    most = f"max by (cluster) ({first_of(samples(wide), always(wide))})"
    steady = f"group by ({entity}) (min by ({entity}) ({samples(wide)}) >= on (cluster) group_left () {most})"
    return first_of(steady, f"max by ({entity}) ({copies}) / on (cluster) group_left () {scrapes}")


def constants(label: str, values: dict[str, str]) -> str:
    """A table to join: PromQL has no other way to read a number from a label."""
    return first_of(*(relabel(f"vector({value})", Relabel(label, key)) for key, value in values.items()))


def with_model(query: str, models: str, nodes: str) -> str:
    """Set `modelName` from a table of nodes. `nodes` has a series for each node that the query has."""
    if not query or not models:
        return query
    table = f"({models} or on (cluster, node) group by (cluster, node) ({nodes}))"  # one series on each side
    return f"(({query}) * on (cluster, node) group_left (modelName) {table})"


def watts(scope: Scope, card: str, *, energy: Name, per_joule: int, power: Name) -> str:
    """From the energy counter, which reads the same under every owner's labels, else from the gauge."""
    now, before = (f"max by ({card}) ({when.over('max', energy)})" for when in (scope, scope.earlier))
    counted = f"({now} - {before}) / {round(per_joule * scope.window)} >= 0 <= {MAX_WATTS}"
    read = f"avg by ({card}) ({scope.over('avg', power)} >= 0 <= {MAX_WATTS})"
    return first_of(counted if scope.has(energy) else "", read if scope.has(power) else "")
