"""Rows and columns, as every file format takes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

USUAL_PLACES = 2

Row = Mapping[str, Any]
"""By column key. None is unknown."""


class Kind(Enum):
    TEXT = auto()
    TIME = auto()  # a datetime in UTC
    LOCAL_TIME = auto()  # a datetime in the report's zone
    DATE = auto()
    COUNT = auto()
    AMOUNT = auto()  # GPUs, hours, energy
    MONEY = auto()
    PRICE = auto()  # money, where fractions of a cent matter
    RATIO = auto()  # from 0 to 1, shown as a percentage
    NUMBER = auto()  # of any size, shown in full


@dataclass(frozen=True)
class Column:
    key: str  # in CSV, JSON and JSONL
    title: str  # in sheets and pages
    kind: Kind = Kind.TEXT
    optional: bool = False  # a sheet leaves it out when no row has it
    places: int | None = None  # its decimals, where they do not depend on the figures
    least_places: int = USUAL_PLACES  # where they do: for a cost, those of its currency
    group: str = ""  # a page's heading over it and its neighbours

    @property
    def numeric(self) -> bool:
        return self.kind not in (Kind.TEXT, Kind.TIME, Kind.LOCAL_TIME, Kind.DATE)


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: Iterable[Row]  # read once for each file, so a generator serves only one
    notice: str = ""

    def without_unused(self) -> "Table":
        """This table without the optional columns that no row has."""
        return self._keeping(column for column in self.columns if not column.optional or self._has(column))

    def without_blank(self) -> "Table":
        return self._keeping(column for column in self.columns if self._has(column))

    def only(self, *keys: str) -> "Table":
        by_key = {column.key: column for column in self.columns}
        return self._keeping(by_key[key] for key in keys)

    def flat(self) -> "Table":
        """This table with its notice as a column, for a format that has no other place for it."""
        if not self.notice:
            return self
        rows = ({**row, "notice": self.notice} for row in self.rows)
        return Table(self.title, (*self.columns, Column("notice", "Notice")), rows)

    def _has(self, column: Column) -> bool:
        absent = (None, "", 0) if column.optional else (None, "")
        return any(row[column.key] not in absent for row in self.rows)

    def _keeping(self, columns: Iterable[Column]) -> "Table":
        return replace(self, columns=tuple(columns))
