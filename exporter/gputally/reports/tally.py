"""Adding up GPU-hours and what they cost. A sum is unknown until one of its parts is known."""

from collections.abc import Iterable, Mapping
from functools import cache

from gputally.usage.tables import JOULES_PER_KWH, Hours, ModelRow, summed_columns

Figures = dict[str, float | None]

# The hours that have a price, each with its cost.
_COSTS = {
    "allocated_gpu_hours": "cost",
    "used_gpu_hours": "used_cost",
    "idle_gpu_hours": "idle_cost",
    "unmeasured_gpu_hours": "unmeasured_cost",
    "free_gpu_hours": "free_cost",
    "dormant_gpu_hours": "dormant_cost",
    "unused_gpu_hours": "unused_cost",
}
_NEED_A_READING = tuple(
    f"{state}_{unit}" for state in ("used", "idle", "dormant") for unit in ("gpu_hours", "cost")
)
_NONE: frozenset[str] = frozenset()


def tidy(value: float | None) -> float | None:
    """Round away the noise that adding floats leaves in the last digits."""
    return None if value is None else float(f"{round(value, 12):.12g}") + 0.0


def ratio(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else tidy(part / whole)


def split_allocated(
    allocated: float | None, used: float | None, unmeasured: float | None
) -> tuple[float | None, float | None]:
    """The idle and the unmeasured part of allocated time. Time without a reading of use is never idle."""
    if allocated is None:
        return None, unmeasured
    if used is None:
        return None, allocated
    return max(allocated - used - (unmeasured or 0.0), 0.0), unmeasured or 0.0


def free_of(observed: float | None, allocated: float | None) -> float | None:
    return None if observed is None or allocated is None else max(observed - allocated, 0.0)


def all_unmeasured(allocated: float | None, used: float | None, unmeasured: float | None) -> bool:
    """Whether none of the held time has a reading, so that a use of 0 means nothing."""
    if not allocated or not unmeasured or used:
        return False
    return unmeasured >= allocated * (1 - 1e-6)


class Tally:
    """The sums of any table's rows: each `Sum` column, what follows from them, and their costs."""

    __slots__ = ("_incomplete", "_sums")

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._incomplete = _NONE  # the costs that leave out hours with no price

    @property
    def allocated(self) -> float:
        return self.sum("allocated_gpu_hours")

    def sum(self, key: str) -> float:
        """A column's sum for ranking, with 0 for unknown."""
        return self._sums.get(key, 0.0)

    def known(self, key: str) -> float | None:
        """A column's sum, or None for unknown."""
        # Priced cards that stood free must not make the work of unpriced ones look like a cost of zero.
        return self._sums.get(key) if self._sums.get(key) or key not in self._incomplete else None

    def add(self, row: Hours, price: float | None) -> None:
        figures = {name: getattr(row, name) for name in summed_columns(type(row))}
        allocated = row.allocated_gpu_hours
        idle, unmeasured = split_allocated(allocated, row.used_gpu_hours, row.unmeasured_gpu_hours)
        figures["idle_gpu_hours"], figures["unmeasured_gpu_hours"] = idle, unmeasured
        figures["free_gpu_hours"] = free_of(figures.get("observed_gpu_hours"), allocated)
        if price is None:
            figures["unpriced_gpu_hours"] = allocated
            self._lack(frozenset(cost for hours, cost in _COSTS.items() if figures.get(hours)))
        else:
            for hours, cost in _COSTS.items():
                if (amount := figures.get(hours)) is not None:
                    figures[cost] = amount * price
        if isinstance(row, ModelRow):
            figures |= _per_token_parts(row, price)
        self._count(figures)

    def absorb(self, other: "Tally") -> None:
        self._lack(other._incomplete)
        self._count(other._sums)

    def figures(self) -> Figures:
        """The sums and what follows from them, by column. One that is left out is unknown."""
        sums = {key: tidy(self.known(key)) for key in self._sums}
        if all_unmeasured(self.allocated, sums.get("used_gpu_hours"), sums.get("unmeasured_gpu_hours")):
            sums |= dict.fromkeys(_NEED_A_READING)
        used, idle = sums.get("used_gpu_hours"), sums.get("idle_gpu_hours")
        return sums | {
            "used_ratio": None if used is None or idle is None else ratio(used, used + idle),
            "joules_per_token": ratio(sums.get("metered_joules"), sums.get("metered_tokens")),
            "cost_per_million_tokens": ratio(sums.get("priced_cost"), sums.get("priced_millions")),
        }

    def _count(self, figures: Mapping[str, float | None]) -> None:
        for key, value in figures.items():
            if value is not None:
                self._sums[key] = self._sums.get(key, 0.0) + value

    def _lack(self, costs: frozenset[str]) -> None:
        self._incomplete = _union(self._incomplete, costs)


def sum_of(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.absorb(tally)
    return total


@cache
def _union(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    """The union of two sets, cached so that half a million tallies share a few objects."""
    return one | other


def _per_token_parts(row: ModelRow, price: float | None) -> Figures:
    """The two sides of each per-token ratio.

    Both come from the same rows, so a day with no power reading does not dilute it.
    """
    parts: Figures = {}
    if (tokens := row.generated_tokens) is None:
        return parts
    if row.energy_kwh is not None:
        parts |= {"metered_tokens": tokens, "metered_joules": row.energy_kwh * JOULES_PER_KWH}
    if price is not None and row.allocated_gpu_hours is not None:
        parts |= {"priced_millions": tokens / 1e6, "priced_cost": row.allocated_gpu_hours * price}
    return parts
