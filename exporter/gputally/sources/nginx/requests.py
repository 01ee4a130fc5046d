"""Parsed requests. They are kept in columns, so that the work for each line is done in C."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import msgspec

from gputally.common.known import known_sum

Unpack = Callable[[str], tuple[str | None, str, str]]

# For each column, the nginx variables that fill it, best first.
VARIABLES = {
    "time": ("time_iso8601", "time_local", "msec"),
    "method": ("request_method",),
    "uri": ("request_uri", "uri", "document_uri"),
    "request": ("request",),
    "status": ("status",),
    "seconds": ("request_time",),
    "size": ("body_bytes_sent", "bytes_sent"),
    "completion": ("request_completion",),
    "backend": ("upstream_addr",),
    "backend_status": ("upstream_status",),
    "backend_seconds": ("upstream_response_time",),
    "header_seconds": ("upstream_header_time",),
}
MAX_NUMBER = 1e15  # no time or size is this large, and sums of them must stay finite

# nginx puts a comma between retries, and a colon between the groups that a redirect passes through.
split_attempts = re.compile(", | : ").split
_decode_numbers = msgspec.json.Decoder(list[float]).decode


@dataclass(frozen=True, slots=True, kw_only=True)
class Requests:
    """A batch of requests, as columns of one length. A column or a number that the log lacks is None."""

    methods: Sequence[str] | None = None  # None where each target is a whole request line
    targets: Sequence[str]
    statuses: Sequence[str | int] = ()
    # If the three are adjacent in the log, `targets` holds them as one text, and this function splits it.
    unpack: Unpack | None = None
    seconds: Sequence[float | None] | None = None
    first_byte_seconds: Sequence[float | None] | None = None
    sizes: Sequence[float | None] | None = None
    # These are as nginx writes them.
    times: Sequence[str] | None = None
    completions: Sequence[str] | None = None
    backends: Sequence[str] | None = None
    backend_statuses: Sequence[str] | None = None
    backend_seconds: Sequence[str] | None = None
    clients: Sequence[str] | None = field(default=None, repr=False)  # they may be keys

    def keys(self) -> Iterable[Hashable]:
        """A key for each request's method, target and status. Keys repeat, so cache what `describe` gives."""
        if self.unpack:
            return self.targets
        return zip(self.methods or repeat(None), self.targets, self.statuses, strict=False)

    def describe(self, key: Any) -> tuple[str, str, str]:
        """The method, path and status that a key stands for."""
        method, target, status = self.unpack(key) if self.unpack else key
        if method is None:
            method, _, target = target.partition(" ")
            target = target.lstrip(" ").partition(" ")[0]
        path = target.partition("?")[0]
        if "://" in path and path.startswith(("http://", "https://")):  # as a client writes it for a proxy
            path = "/" + path.partition("://")[2].partition("/")[2]
        return method, path, str(status)

    def served_seconds(self) -> Sequence[float | None] | None:
        """Each request's time in the backends, all attempts together, or else its own time."""
        if not self.backend_seconds:
            return self.seconds
        values = numbers(self.backend_seconds)
        if None not in values:
            return values
        return [
            _all_attempts(text, own) if value is None else value
            for value, text, own in zip(
                values, self.backend_seconds, self.seconds or repeat(None), strict=False
            )
        ]


def choose_variables(present: Sequence[str], variables: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Map each useful variable of a log to the column that it fills."""
    chosen = {
        column: name
        for column, names in variables.items()
        if (name := next((name for name in names if name in present), None))
    }
    # The request line is what the client sent, before any rewrite.
    for column in ("method", "uri") if "request" in chosen else ():
        chosen.pop(column, None)
    # A variable that also fills another column is read once, for that one: see `shared_client_column`.
    client = {chosen.pop("client"): "client"} if "client" in chosen else {}
    return client | {name: column for column, name in chosen.items()}


def shared_client_column(columns: Mapping[str, str], variables: Mapping[str, Sequence[str]]) -> str | None:
    """The column of `choose_variables` that names the client besides its own job, if one does."""
    column = next((columns.get(name) for name in variables.get("client", ())), None)
    return None if column == "client" else column


def from_columns(columns: Mapping[str, Sequence[Any]], unpack: Unpack | None = None) -> Requests:
    """Build Requests from a log's columns, named as in VARIABLES. Numbers may be text or already parsed."""
    unknown = [""] * len(next(iter(columns.values())))
    headers, backend_seconds = columns.get("header_seconds"), columns.get("backend_seconds")
    return Requests(
        methods=None if "request" in columns else columns.get("method", unknown),
        targets=columns.get("request") or columns.get("uri", unknown),
        statuses=columns.get("status", ()),
        unpack=unpack,
        seconds=numbers(columns["seconds"]) if "seconds" in columns else None,
        first_byte_seconds=_first_bytes(headers, backend_seconds or unknown) if headers else None,
        sizes=numbers(columns["size"]) if "size" in columns else None,
        times=columns.get("time"),
        completions=columns.get("completion"),
        backends=columns.get("backend"),
        backend_statuses=columns.get("backend_status"),
        backend_seconds=backend_seconds,
        clients=columns.get("client"),
    )


def numbers(column: Sequence[Any]) -> Sequence[float | None]:
    """Parse a column of numbers, all at once where it is clean. An invalid one becomes None."""
    if column and isinstance(column[0], float):
        return column
    with suppress(TypeError, ValueError):
        text = ",".join(column)
        if "-" not in text and "e" not in text and "E" not in text:
            values = _decode_numbers(f"[{text}]")
            if len(values) == len(column) and sum(values) < MAX_NUMBER:
                return values
    return list(map(number, column))


def number(text: str | None) -> float | None:
    if not text or text == "-":
        return None
    try:
        value = float(text)
    except ValueError:
        return None
    return value if 0 <= value < MAX_NUMBER else None


def _all_attempts(backend_seconds: str, otherwise: float | None) -> float | None:
    total = known_sum(map(number, split_attempts(backend_seconds)))
    return otherwise if total is None else total


def _first_bytes(headers: Sequence[str], backend_seconds: Sequence[str]) -> Sequence[float | None]:
    """Each request's time to its first byte, failed attempts included."""
    values = numbers(headers)
    if None not in values:
        return values
    return [
        _after_retries(header, seconds) if value is None and " " in header else value
        for value, header, seconds in zip(values, headers, backend_seconds, strict=True)
    ]


def _after_retries(headers: str, backend_seconds: str) -> float | None:
    """Add the failed attempts' time to the last one's, since nginx times each from its own start."""
    last = number(split_attempts(headers)[-1])
    if last is None:
        return None
    return round(last + sum(number(text) or 0 for text in split_attempts(backend_seconds)[:-1]), 6)
