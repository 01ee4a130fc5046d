"""Adding up GPU-hours and what they cost. A sum is unknown until one of its parts is known."""

from collections.abc import Iterable

from gputally.usage.tables import Hours, ModelRow

JOULES_PER_KWH = 3.6e6

Figures = dict[str, float | None]

_HELD = (
    "allocated_gpu_hours",
    "used_gpu_hours",
    "idle_gpu_hours",
    "unmeasured_gpu_hours",
    "energy_kwh",
    "cost",
    "used_cost",
    "idle_cost",
    "unmeasured_cost",
    "unpriced_gpu_hours",
)
_FLEET = ("observed_gpu_hours", "free_gpu_hours", "free_cost")


def tidy(value: float | None) -> float | None:
    """Without the noise that adding floats leaves in the last digits."""
    return None if value is None else float(f"{round(value, 12):.12g}") + 0.0


def ratio(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else tidy(part / whole)


def split_allocated(
    allocated: float | None, used: float | None, unmeasured: float | None
) -> tuple[float | None, float | None]:
    """Idle and unmeasured time. Time without a reading of use is never idle."""
    if allocated is None:
        return None, unmeasured
    if used is None:
        return None, allocated
    return max(allocated - used - (unmeasured or 0.0), 0.0), unmeasured or 0.0


def free_of(observed: float | None, allocated: float | None) -> float | None:
    return None if observed is None or allocated is None else max(observed - allocated, 0.0)


class Tally:
    __slots__ = ("_incomplete", "_sums")

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._incomplete: set[str] = set()  # the costs that leave out hours with no price

    def add(self, row: Hours, price: float | None, observed: float | None = None) -> None:
        allocated, used = row.allocated_gpu_hours, row.used_gpu_hours
        idle, unmeasured = split_allocated(allocated, used, row.unmeasured_gpu_hours)
        self._count("observed_gpu_hours", observed)
        self._count("energy_kwh", row.energy_kwh)
        if price is None:
            self._count("unpriced_gpu_hours", allocated)
        for hours_key, cost_key, hours in (
            ("allocated_gpu_hours", "cost", allocated),
            ("used_gpu_hours", "used_cost", used),
            ("idle_gpu_hours", "idle_cost", idle),
            ("unmeasured_gpu_hours", "unmeasured_cost", unmeasured),
            ("free_gpu_hours", "free_cost", free_of(observed, allocated)),
        ):
            if hours is not None:
                self._count(hours_key, hours)
                if price is not None:
                    self._count(cost_key, hours * price)
                elif hours:
                    self._incomplete.add(cost_key)

    def absorb(self, other: "Tally") -> None:
        self._incomplete |= other._incomplete
        for key, value in other._sums.items():
            self._count(key, value)

    def held(self) -> Figures:
        """The figures of an owner, who has no free time."""
        figures = self._figures(_HELD)
        used, idle = figures["used_gpu_hours"], figures["idle_gpu_hours"]
        figures["used_ratio"] = None if used is None or idle is None else ratio(used, used + idle)
        return figures

    def fleet(self) -> Figures:
        return self.held() | self._figures(_FLEET)

    def _count(self, key: str, value: float | None) -> None:
        if value is not None:
            self._sums[key] = self._sums.get(key, 0.0) + value

    def _figures(self, keys: Iterable[str]) -> Figures:
        # Priced cards that stood free must not make the work of unpriced ones look like a cost of zero.
        return {
            key: None if key in self._incomplete and not self._sums.get(key) else tidy(self._sums.get(key))
            for key in keys
        }


class ModelTally(Tally):
    """A ratio takes top and bottom from the same rows, so a day with no power reading does not dilute it."""

    __slots__ = ()

    def add_model(self, row: ModelRow, price: float | None) -> None:
        self.add(row, price)
        self._count("prompt_tokens", row.prompt_tokens)
        self._count("generated_tokens", row.generated_tokens)
        if row.generated_tokens is None:
            return
        if row.energy_kwh is not None:
            self._count("metered_tokens", row.generated_tokens)
            self._count("metered_joules", row.energy_kwh * JOULES_PER_KWH)
        if price is not None and row.allocated_gpu_hours is not None:
            self._count("priced_millions", row.generated_tokens / 1e6)
            self._count("priced_cost", row.allocated_gpu_hours * price)

    def served(self) -> Figures:
        sums = self._sums
        return {
            **self.held(),
            **self._figures(("prompt_tokens", "generated_tokens")),
            "joules_per_token": ratio(sums.get("metered_joules"), sums.get("metered_tokens")),
            "cost_per_million_tokens": ratio(sums.get("priced_cost"), sums.get("priced_millions")),
        }
