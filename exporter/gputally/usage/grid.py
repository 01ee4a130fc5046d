"""A day as a row of cells, and the array arithmetic that every step shares."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

MINUTE, HOUR, DAY = 60, 3600, 86400
NEGLIGIBLE = 1e-9  # GPUs; what floats leave over

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Grid:
    """Cells of a minute from `start`. The last may be cut short by `end`."""

    def __init__(self, start: float, end: float, step: float = MINUTE) -> None:
        self.start, self.end, self.step = start, end, step
        self.minutes = math.ceil((end - start) / MINUTE - 1e-9)
        # A short period can afford cells as fine as its timeline.
        self.cell = math.gcd(round(step), MINUTE) if end - start <= HOUR else MINUTE
        self.per_minute = MINUTE // self.cell
        self.size = self.minutes * self.per_minute
        self.edges: Array = np.minimum(start + self.cell * np.arange(self.size + 1.0), end)
        self.seconds: Array = np.diff(self.edges)

    def zeros(self, *rows: int) -> Array:
        return np.zeros((*rows, self.size))

    def everywhere(self, value: bool) -> Mask:
        return np.full(self.size, value)

    def hours(self, gpus: Array | Mask, first: int = 0) -> float:
        """The GPU-hours of consecutive cells."""
        return float(gpus @ self.seconds[first : first + len(gpus)]) / HOUR

    def seconds_between(self, edges: Sequence[float], gpus: Array | Mask) -> Array:
        """The GPU-seconds from each of these times to the next."""
        running = np.concatenate(([0.0], np.cumsum(gpus * self.seconds)))
        return np.diff(np.interp(edges, self.edges, running))


def ratio(part: Array | float, whole: Array | float, otherwise: float = 0.0) -> Array:
    """`part / whole`, and `otherwise` where there is no whole to divide by."""
    result = np.full(np.broadcast(part, whole).shape, otherwise, float)
    np.divide(part, whole, out=result, where=np.asarray(whole) > NEGLIGIBLE)
    return result


def positive(values: Array) -> Array:
    return np.where(values > NEGLIGIBLE, values, 0.0)


def spread(amount: Array, *rooms: Array) -> Array:
    """Share out each cell's amount over rows, filling one kind of room after another, each evenly.

    What fits nowhere is shared as the last kind is, or else equally, so the rows always add up to it.
    """
    placed = np.zeros_like(rooms[0])
    for room in rooms[:-1]:
        placed += room * np.clip(ratio(amount - placed.sum(0), room.sum(0)), 0, 1)
    last = rooms[-1]
    result: Array = placed + (amount - placed.sum(0)) * ratio(last, last.sum(0), 1 / len(last))
    return result


def added(parts: Sequence[tuple[int, Array]], how: np.ufunc = np.add) -> tuple[int, Array]:
    """Arrays that start at different cells, as one."""
    if len(parts) == 1:
        return parts[0]
    first = min(start for start, _ in parts)
    after = max(start + values.shape[-1] for start, values in parts)
    whole = np.zeros((*parts[0][1].shape[:-1], after - first))
    for start, values in parts:
        own = whole[..., start - first : start - first + values.shape[-1]]
        how(own, values, out=own)
    return first, whole


def carried(values: Array, first: float) -> Array:
    """Each NaN takes the value before it."""
    known = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))
    return np.where(known < 0, first, values[known])


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
