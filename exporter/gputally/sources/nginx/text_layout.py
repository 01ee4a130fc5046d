"""Compiles a log_format into two patterns: a quick one for many lines, and a tolerant one for a single line.

nginx escapes quotes but no other separator, so a client can put `|` or a space inside its own fields. The
quick pattern ends such a field at the first separator, and gives up on a line that then does not fit. The
tolerant one ends it at the first place where the fields after it fit, and never backtracks.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gputally.sources.nginx.requests import (
    Requests,
    Unpack,
    choose_variables,
    from_columns,
    shared_client_column,
)


def _attempts(item: str) -> str:
    """A pattern for an upstream variable, which has one item for each attempt."""
    return rf"{item}(?:(?:, | : ){item}){{0,200}}"


_SECONDS = r"\d{1,10}+\.\d{1,6}+"
_UPSTREAM_NUMBERS = _attempts(r"(?:\d++(?:\.\d++)?|-|)")
# Variables of a known shape. Any other may hold anything.
_SHAPES = {
    "status": r"\d\d\d",
    "is_args": r"\??+",
    "time_local": r"\d\d/.{23}",
    "time_iso8601": r"\d{4}-.{20}",
    "upstream_addr": _attempts(r"[\w.:/\[\]%@-]*"),
    **dict.fromkeys(("request_time", "msec"), _SECONDS),
    **dict.fromkeys(("body_bytes_sent", "bytes_sent", "request_length"), r"(?:\d{1,15}+|-)"),
    **dict.fromkeys(
        (
            *("upstream_status", "upstream_response_time", "upstream_header_time", "upstream_connect_time"),
            *("upstream_response_length", "upstream_bytes_received", "upstream_bytes_sent"),
        ),
        _UPSTREAM_NUMBERS,
    ),
}
# The quick and the tolerant pattern for variables that hold spaces, where the format does not quote them.
_WITH_SPACES = {
    "request": (r"[^ ]*+(?: [^ ]++ HTTP/[\d.]++|)", r"(?:[A-Z]++ /.*? HTTP/[\d.]++|.*?)"),
    "http_authorization": (r"(?i:bearer |basic |)[^ ]*+", r"(?i:bearer |basic |).*?"),
}
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))", re.ASCII)
_PATHS = ("request_uri", "uri", "document_uri")


class _Field(NamedTuple):
    column: str | None
    literal: str  # the format's text after it
    shape: str
    lazy: str = ""  # its shape in the tolerant pattern, if it may hold anything

    def pattern(self, shape: str = "") -> str:
        shape = shape or self.shape
        return (f"(?P<{self.column}>{shape})" if self.column else shape) + re.escape(self.literal)


class TextLayout:
    def __init__(
        self,
        log_format: str,
        variables: Mapping[str, Sequence[str]],
        *,
        shapes: Mapping[str, str] | None = None,
        ending: str = "",
    ) -> None:
        """`shapes` has patterns for further variables, and `ending` is one for what may follow the format."""
        if {"args", "query_string"}.isdisjoint(variables.get("client", ())):
            log_format = re.sub(r"(?<=uri)\$is_args\$(?:args|query_string)\b", "", log_format)
        parts = _VARIABLE.split(log_format)
        names = [(braced or bare).lower() for braced, bare in zip(parts[1::3], parts[2::3], strict=True)]
        literals = parts[::3]
        columns = choose_variables(names, variables)
        self._client = shared_client_column(columns, variables)
        shapes = {**_SHAPES, **(shapes or {})}
        fields = [
            _Field(columns.pop(name, None), literal, shapes[name])
            if name in shapes
            else _Field(columns.pop(name, None), literal, *_free_text(name, literal, following))
            for name, literal, following in zip(names, literals[1:], [*names[1:], None], strict=True)
        ]
        start = re.escape(literals[0])
        tolerant = "".join(")(?>" * bool(field.lazy) + field.pattern(field.lazy) for field in fields)
        self._tolerant = re.compile(rf"(?>{start}{tolerant}{ending}\Z)", re.ASCII)
        fields, self._unpack = (fields, None) if self._client else _pack(fields)
        quick = "".join(field.pattern() for field in fields)
        # The second choice takes all that is left, so that a bad line ends the attempt at once.
        self._quick = re.compile(rf"{start}{quick}{ending}\n|(?s:.+)", re.ASCII)

    def parse_all(self, data: bytes, lines: int) -> Requests | None:
        parts = self._quick.split(data.decode(errors="replace"))
        step = self._quick.groups + 1
        # A field that ran on into the next line shows as too few matches, and the second choice as None.
        if len(parts) != lines * step + 1 or parts[-step] is None:
            return None
        columns = {column: parts[place::step] for column, place in self._quick.groupindex.items()}
        return from_columns(self._with_client(columns), self._unpack)

    def parse_line(self, line: str) -> dict[str, Any] | None:
        found = self._tolerant.match(line)
        return self._with_client(found.groupdict()) if found else None

    def _with_client(self, columns: dict[str, Any]) -> dict[str, Any]:
        return columns | {"client": columns[self._client]} if self._client else columns


def _pack(fields: list[_Field]) -> tuple[list[_Field], Unpack | None]:
    """Capture method, URI and status as one text where they are adjacent, which is a quarter quicker."""
    places = [
        place for place, field in enumerate(fields) if field.column in ("method", "uri", "request", "status")
    ]
    *leading, last = fields[places[0] : places[-1] + 1]
    columns = {field.column for field in (*leading, last)}
    if columns not in ({"request", "status"}, {"method", "uri", "status"}):
        return fields, None
    span = [*leading, last._replace(literal="")]
    match: Any = re.compile("".join(field.pattern() for field in span), re.ASCII).fullmatch

    def from_request(text: str) -> Any:
        return None, *match(text).group("request", "status")

    def from_method_and_uri(text: str) -> Any:
        return match(text).group("method", "uri", "status")

    unpack = from_request if "request" in columns else from_method_and_uri
    packed = _Field("request", last.literal, "".join(field._replace(column=None).pattern() for field in span))
    return [*fields[: places[0]], packed, *fields[places[-1] + 1 :]], unpack


def _free_text(name: str, literal: str, following: str | None) -> tuple[str, str]:
    """The quick and the tolerant pattern for a field that may hold anything."""
    if literal.startswith('"'):  # escape=json writes a quote as \"
        return r'[^"]*+(?<!\\)', r".*?(?<!\\)(?:\\\\)*"
    if literal.startswith(" ") and name in _WITH_SPACES:
        return _WITH_SPACES[name]
    if literal:
        return f"[^{re.escape(literal[0])}]*+", ".*?"
    if following == "is_args":
        return '[^?\\s"|]*+', '[^?\\s"|]*+'
    if following in _PATHS:  # as in $host$request_uri
        return '[^/\\s"|]*+', '[^/\\s"|]*+'
    return ("(?!)" if following else ".*+"), ".*?"
