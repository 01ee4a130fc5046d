"""One JSON object on each line, whose keys are nginx's variable names, in any order."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from gputally.sources.nginx.requests import MAX_NUMBER, Requests, choose_variables, from_columns

_SHORT_KEYS = {
    "time": ("time", "timestamp", "@timestamp"),
    "method": ("method",),
    "size": ("bytes",),
    "completion": ("completion",),
}
_NUMBER = Annotated[float, msgspec.Meta(ge=0, lt=MAX_NUMBER)]
_TYPES: dict[str, Any] = {"seconds": _NUMBER, "size": _NUMBER, "status": int}
_STATUSES = {status: f"{status:03}" for status in range(1000)}
_UNREADABLE = (ValueError, RecursionError)

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class JsonLayout:
    def __init__(self, variables: Mapping[str, Sequence[str]]) -> None:
        self._keys = {column: (*names, *_SHORT_KEYS.get(column, ())) for column, names in variables.items()}
        self._known = frozenset(key for keys in self._keys.values() for key in keys)
        self._columns = lru_cache(16)(self._choose_columns)
        self._decoder = lru_cache(16)(self._make_decoder)

    def parse_all(self, data: bytes, lines: int) -> Requests | None:
        """Only for lines that all have the first one's keys."""
        try:
            keys = self._known.intersection(_decode_object(data[: data.index(b"\n")]))
            rows = self._decoder(keys).decode_lines(data)
            columns = {name: list(map(attrgetter(name), rows)) for name in self._columns(keys).values()}
            columns["status"] = list(map(_STATUSES.__getitem__, columns["status"]))
        except (*_UNREADABLE, KeyError):
            return None
        return from_columns(columns) if len(rows) == lines else None

    def parse_line(self, line: str) -> dict[str, Any] | None:
        # Without escape=json, nginx writes a quote as \x22, which JSON does not have.
        fields = _object(line) or _object(line.replace("\\x", "\\u00")) or {}
        columns = self._columns(self._known.intersection(fields))
        row = {column: _text(fields[key]) for key, column in columns.items()}
        status = row.get("status", "")
        if not (status.isascii() and status.isdigit() and len(status) <= 3):
            return None
        return row | {"status": status.zfill(3)}

    def _choose_columns(self, keys: frozenset[str]) -> dict[str, str]:
        """Nothing for an object that names no path: it is some other program's."""
        columns = choose_variables(list(keys), self._keys)
        return columns if {"uri", "request"} & set(columns.values()) else {}

    def _make_decoder(self, keys: frozenset[str]) -> msgspec.json.Decoder[Any]:
        columns = self._columns(keys)
        absent = {key: f"absent_{number}" for number, key in enumerate(self._known - keys)}
        fields: list[Any] = [(column, _TYPES.get(column, str)) for column in columns.values()]
        # A line with a further key that we know must fail here, to be read on its own.
        fields += [(name, None, None) for name in absent.values()]
        rename = {name: key for key, name in (columns | absent).items()}
        return msgspec.json.Decoder(msgspec.defstruct("Line", fields, rename=rename, gc=False), strict=False)


def _object(line: str) -> dict[str, Any] | None:
    try:
        return _decode_object(line)
    except _UNREADABLE:
        return None


def _text(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else ""
