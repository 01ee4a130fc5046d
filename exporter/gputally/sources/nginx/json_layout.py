"""Parses logs with one JSON object on each line, whose keys are nginx's variable names in any order."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from gputally.sources.nginx.requests import (
    MAX_NUMBER,
    Requests,
    choose_variables,
    from_columns,
    shared_client_column,
)

_SHORT_KEYS = {
    "time": ("time", "timestamp", "@timestamp"),
    "method": ("method",),
    "size": ("bytes",),
    "completion": ("completion",),
}
_NUMBER = Annotated[float, msgspec.Meta(ge=0, lt=MAX_NUMBER)]
_TYPES: dict[str, Any] = {
    "seconds": _NUMBER,
    "size": _NUMBER,
    "status": Annotated[int, msgspec.Meta(ge=0, le=999)],
}
# The usual columns have functions of their own, which take half of attrgetter's time.
_TAKE: dict[str, Callable[[list[Any]], list[Any]]] = {
    "method": lambda rows: [row.method for row in rows],
    "uri": lambda rows: [row.uri for row in rows],
    "status": lambda rows: [row.status for row in rows],
    "seconds": lambda rows: [row.seconds for row in rows],
    "size": lambda rows: [row.size for row in rows],
    "client": lambda rows: [row.client for row in rows],
}
_UNREADABLE = (ValueError, RecursionError)

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLayout:
    def __init__(self, variables: Mapping[str, Sequence[str]]) -> None:
        self._keys = {column: (*names, *_SHORT_KEYS.get(column, ())) for column, names in variables.items()}
        self._known = frozenset(key for keys in self._keys.values() for key in keys)
        self._columns = lru_cache(16)(self._choose_columns)
        self._decoder = lru_cache(16)(self._make_decoder)

    def parse_all(self, data: bytes, lines: int) -> Requests | None:
        """Parse many lines at once. Returns None unless all have the same columns as the first."""
        try:
            keys = tuple(filter(self._known.__contains__, _decode_object(data[: data.index(b"\n")])))
            columns = self._columns(keys)
            rows = self._decoder(keys).decode_lines(data) if columns else []
        except _UNREADABLE:
            return None
        if len(rows) != lines:
            return None
        taken = {
            name: _TAKE[name](rows) if name in _TAKE else list(map(attrgetter(name), rows))
            for name in columns.values()
        }
        if shared := shared_client_column(columns, self._keys):
            taken["client"] = list(map(str, taken[shared]))
        return from_columns(taken)

    def parse_line(self, line: str) -> dict[str, Any] | None:
        # Without escape=json, nginx writes a quote as \x22, which JSON does not have.
        fields = _object(line) or _object(line.replace("\\x", "\\u00")) or {}
        columns = self._columns(tuple(filter(self._known.__contains__, fields)))
        row = {column: _text(fields[key]) for key, column in columns.items()}
        if shared := shared_client_column(columns, self._keys):
            row["client"] = row[shared]
        status = row.get("status", "")
        return row if status.isascii() and status.isdigit() and len(status) <= 3 else None

    def _choose_columns(self, keys: tuple[str, ...]) -> dict[str, str]:
        """The column for each useful key.

        An object with no status or path is not a request, and gets none.
        """
        columns = choose_variables(keys, self._keys)
        filled = set(columns.values())
        return columns if "status" in filled and {"uri", "request"} & filled else {}

    def _make_decoder(self, keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
        """A decoder for lines that have exactly these of the useful keys."""
        columns = self._columns(keys)
        # Fields in the line's own order are quickest to decode.
        names = {columns[key]: key for key in keys if key in columns}
        fields: list[Any] = [(column, _TYPES.get(column, str)) for column in names]
        # A line that could fill a further column must fail here, to be read on its own.
        unfilled = [others for others in self._keys.values() if set(others).isdisjoint(keys)]
        absent = {
            f"absent_{place}": key for place, key in enumerate(key for each in unfilled for key in each)
        }
        fields += [(name, None, None) for name in absent]
        line = msgspec.defstruct("Line", fields, rename=names | absent, gc=False)
        return msgspec.json.Decoder(line, strict=False)


def _object(line: str) -> dict[str, Any] | None:
    try:
        return _decode_object(line)
    except _UNREADABLE:
        return None


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""
