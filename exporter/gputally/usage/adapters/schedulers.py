"""What the adapters of schedulers have in common: how much each job had in each minute."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gputally.query.replies import Labels
from gputally.usage.adapters.labels import REPLICA_LABELS
from gputally.usage.grid import Array, Grid, added, grouped, ratio
from gputally.usage.tracks import FIRST_AT, LOW, MEAN, PEAK, WEIGHT, Track

MAX_AMOUNT = 100_000  # GPUs or slots, of one job or node; more is an impossible reading
_SCRAPER = ("cluster", "job", "instance", "service", *REPLICA_LABELS)

K = TypeVar("K", bound=Hashable)


class JobGauge(NamedTuple):
    """A gauge of one job, from its first cell to its last."""

    first: int
    amount: Array  # its mean, times the part of the cell in which the job was there
    samples: Array  # of all copies, without those that are only held over from an earlier minute

    @property
    def span(self) -> slice:
        return slice(self.first, self.first + len(self.amount))


def levels(
    grid: Grid, tracks: Iterable[Track], job_of: Callable[[Labels], K], always: Sequence[Track] = ()
) -> dict[K, JobGauge]:
    """Each job's gauge. A job is there for its share of the scrapes of those targets that show it.

    `always` are series that never end, which tell how many scrapes there were.
    """
    copies = grouped(tracks, lambda track: (job_of(track.labels), _scraper(track)))
    minutes = np.repeat(grid.edges[: -1 : grid.per_minute], grid.per_minute) - grid.start - 1e-3
    sums = {key: _sums(own, minutes) for key, own in copies.items()}
    steady = [(_scraper(track), (track.first, track.cells)) for track in always]
    scrapes: dict[Hashable, Array] = {}
    for scraper, (first, rows) in (*((scraper, own) for (_, scraper), own in sums.items()), *steady):
        if scraper not in scrapes:
            scrapes[scraper] = grid.zeros()
        most = scrapes[scraper][first : first + rows.shape[1]]
        np.maximum(most, rows[WEIGHT], out=most)
    found = {}
    for job, keys in grouped(sums, lambda key: key[0]).items():
        first, (_, amounts, samples) = added([sums[key] for key in keys])
        chances = sum(scrapes[scraper][first : first + len(amounts)] for _, scraper in keys)
        found[job] = JobGauge(first, ratio(amounts, chances), samples)
    return found


def _scraper(track: Track) -> Hashable:
    return tuple(map(track.labels.get, _SCRAPER))


def _sums(tracks: list[Track], minutes: Array) -> tuple[int, Array]:
    """Weights, weighted readings, and samples. `minutes` has the start of each cell's."""
    parts = []
    for track in tracks:
        cells = track.cells
        rows = np.repeat(cells[WEIGHT : WEIGHT + 1], 3, axis=0)
        rows[1] *= np.where((cells[LOW] >= 0) & (cells[PEAK] <= MAX_AMOUNT), cells[MEAN], 0)
        rows[2, cells[FIRST_AT] < minutes[track.span]] = 0
        parts.append((track.first, rows))
    return added(parts)
