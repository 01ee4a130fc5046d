"""Adding days up into the tables that `columns.TABLES` declares, with a limit on their rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from gputally.common.errors import Failure
from gputally.reports.columns import TABLES
from gputally.reports.table import Row
from gputally.reports.tally import Tally, sum_of
from gputally.usage.grid import grouped
from gputally.usage.tables import Hours

MAX_TABLE_ROWS = 500_000
MAX_OWNERS = 60_000  # the sheet of an .xls file holds them
OTHER_OWNERS = "(other owners)"

Key = tuple[Any, ...]


class Sums:
    def __init__(self) -> None:
        self.tallies: dict[str, defaultdict[Key, Tally]] = {name: defaultdict(Tally) for name in TABLES}
        self._folded: Counter[str | None] = Counter()  # owners, by team
        self._largest_folded = 0.0

    def add(self, name: str, row: Hours, known: Row) -> None:
        """Add a row to a table.

        `known` has its `price_per_hour`, and the key's parts that are not in the row.
        """
        key = tuple(known[part] if part in known else getattr(row, part) for part in TABLES[name].key)
        self.tallies[name][key].add(row, known["price_per_hour"])

    def keep_to_the_limit(self) -> None:
        if len(self.tallies["owners"]) > MAX_OWNERS:
            self._fold_small_owners()
        for name, tallies in self.tallies.items():
            if len(tallies) > MAX_TABLE_ROWS:
                raise Failure(
                    f"The table {TABLES[name].title} would have more than {MAX_TABLE_ROWS:,} rows",
                    "shorten the period",
                )

    def rows(self, name: str) -> Iterator[Row]:
        """A table's rows, in its order."""
        table, tallies = TABLES[name], self._each_owner_once() if name == "owners" else self.tallies[name]
        if table.largest_first:
            keys = sorted(tallies, key=lambda key: [str(part) for part in key])
            keys.sort(key=lambda key: -round(tallies[key].sum(table.largest_first), 9))
        else:
            keys = sorted(tallies, key=lambda key: [_natural(str(part)) for part in key])
        return (dict(zip(table.key, key, strict=True)) | tallies[key].figures() for key in keys)

    def owners_by_team(self) -> Counter[str | None]:
        named = Counter(team for _, owner, team in self.tallies["owners"] if owner != OTHER_OWNERS)
        return named + self._folded

    def warnings(self) -> Iterator[str]:
        if self._folded:
            yield (
                f"The period has over {MAX_OWNERS:,} owners, so {self._folded.total():,} that had held "
                f"{self._largest_folded:,.2f} GPU-hours or less are added up as {OTHER_OWNERS}. One that "
                "came back has only its later hours in its own row. Teams' hours and the totals are whole: a "
                "shorter period names every owner."
            )

    def _each_owner_once(self) -> dict[Key, Tally]:
        """One tally for each owner, under the team that has most of its hours."""
        owners = self.tallies["owners"]
        if len({key[:2] for key in owners}) == len(owners):
            return owners
        merged = {}
        for keys in grouped(owners, lambda key: key if key[1] == OTHER_OWNERS else key[:2]).values():
            main = min(keys, key=lambda key: (-round(owners[key].allocated, 9), key[2] is None, key[2]))
            merged[main] = sum_of(owners[key] for key in keys) if keys[1:] else owners[main]
        return merged

    def _fold_small_owners(self) -> None:
        """Merge the smallest owners, down to a tenth under the limit so that not every day needs a sort."""
        owners = self.tallies["owners"]
        named = sorted(
            (key for key in owners if key[1] != OTHER_OWNERS), key=lambda key: owners[key].allocated
        )
        for kind, owner, team in named[: len(owners) - MAX_OWNERS * 9 // 10]:
            tally = owners.pop((kind, owner, team))
            owners[kind, OTHER_OWNERS, team].absorb(tally)
            self._folded[team] += 1
            self._largest_folded = max(self._largest_folded, tally.allocated)


def _natural(text: str) -> list[str]:
    """A sort key that puts node2 before node10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", text)]
