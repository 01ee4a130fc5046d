"""What the recording rules would have recorded of GPUs, for snapshots, from the same arrays as the report."""

from collections.abc import Iterator, Sequence

import numpy as np

from gputally.usage.grid import NEGLIGIBLE, Array, Mask, grouped
from gputally.usage.model import ALLOCATED, ROW_OF, USED, Fleet, observed, summed
from gputally.usage.tables import Record


def records_of(fleet: Fleet, source: str, moments: Sequence[float]) -> list[Record]:
    """Each series' value in the cells of these moments."""
    grid = fleet.grid
    times = np.array([moment for moment in moments if moment < grid.end])
    cells = ((times - grid.start + 1e-4) // grid.cell).astype(int)

    def record(name: str, labels: dict[str, str], gpus: Array, known: Mask) -> Iterator[Record]:
        if (kept := known[cells]).any():
            named = {label: value for label, value in labels.items() if value} | {"source": source}
            values = np.maximum(gpus[cells[kept]], 0).round(9)
            yield Record(f"{name}:sum", named, times[kept].tolist(), values.tolist())

    records: list[Record] = []
    holdings = grouped(fleet.holdings, lambda holding: holding.place.fleet)
    for key, cards in grouped(fleet.cards, lambda card: card.place.fleet).items():
        labels = dict(zip(("cluster", "gpu_model"), key, strict=True))
        counted = observed(grid, (card for card in cards if card.counted))
        records += record("cluster:gputally_gpus_observed", labels, counted, counted > 0)
        told = np.any([card.holders_known for card in cards], axis=0)
        known = {
            "allocated": told,
            "used": np.any([card.readable > 0 for card in cards], axis=0),
            "unmeasured": told,
        }
        for part, row in ROW_OF.items():
            gpus = sum((card.times[row] for card in cards), grid.zeros())
            records += record(f"cluster:gputally_gpus_{part}", labels, gpus, known[part])
        for (kind, owner), own in grouped(holdings.get(key, []), lambda holding: holding.holder[:2]).items():
            gpus = summed(grid, own)
            named = summed(grid, (holding for holding in own if holding.use_known))[ALLOCATED]
            for part, row in ROW_OF.items():
                held = (named if row == USED else gpus[ALLOCATED]) > NEGLIGIBLE
                owners = labels | {"owner_kind": kind, "owner": owner}
                records += record(f"owner:gputally_gpus_{part}", owners, gpus[row], held & known[part])
    return records
