"""A log_format, compiled to two patterns: a quick one for many lines at once and a patient one for one.

nginx escapes quotes but no other separator, so a client can put `|` or a space inside its own fields.
The quick pattern ends such a field at the first separator, and gives up on a line that then does not fit.
The patient one ends it at the first place where the fields after it fit, and never goes back.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gputally.sources.nginx.requests import Requests, choose_variables, from_columns


def _attempts(item: str) -> str:
    return rf"{item}(?:(?:, | : ){item}){{0,200}}"


_SECONDS = r"\d{1,10}+\.\d{1,6}+"
_UPSTREAM_NUMBERS = _attempts(r"(?:\d++(?:\.\d++)?|-|)")
# Variables of a known shape. Any other may hold anything.
_SHAPES = {
    "status": r"\d\d\d",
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
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))", re.ASCII)
_PATHS = ("request_uri", "uri", "document_uri")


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
        parts = _VARIABLE.split(re.sub(r"(?<=uri)\$is_args\$(?:args|query_string)\b", "", log_format))
        names = [(braced or bare).lower() for braced, bare in zip(parts[1::3], parts[2::3], strict=True)]
        literals = parts[::3]
        columns = choose_variables(names, variables)
        shapes = {**_SHAPES, **(shapes or {})}
        quick = re.escape(literals[0])
        patient = f"(?>{quick}"
        for name, literal, following in zip(names, literals[1:], [*names[1:], None], strict=True):
            column = columns.pop(name, None)
            if name in shapes:
                quick += _field(column, shapes[name], literal)
                patient += _field(column, shapes[name], literal)
            else:
                strict, lazy = _free_text(literal, following)
                quick += _field(column, strict, literal)
                patient += ")(?>" + _field(column, lazy, literal)
        # The second choice takes all that is left, so that a bad line ends the attempt at once.
        self._quick = re.compile(rf"{quick}{ending}\n|(?s:.+)", re.ASCII)
        self._patient = re.compile(rf"{patient}{ending}\Z)", re.ASCII)

    def parse_all(self, data: bytes, lines: int) -> Requests | None:
        parts = self._quick.split(data.decode(errors="replace"))
        step, places = self._quick.groups + 1, self._quick.groupindex
        # A field that ran on into the next line shows as too few matches.
        if len(parts) != lines * step + 1 or parts[places["status"] - step - 1] is None:
            return None
        return from_columns({column: parts[place::step] for column, place in places.items()})

    def parse_line(self, line: str) -> dict[str, Any] | None:
        found = self._patient.match(line)
        return found.groupdict() if found else None


def _field(column: str | None, pattern: str, literal: str) -> str:
    return (f"(?P<{column}>{pattern})" if column else pattern) + re.escape(literal)


def _free_text(literal: str, following: str | None) -> tuple[str, str]:
    """The quick and the patient pattern for a field that may hold anything."""
    if literal.startswith('"'):  # escape=json writes a quote as \"
        return r'[^"]*+(?<!\\)', r".*?(?<!\\)(?:\\\\)*"
    if literal:
        return f"[^{re.escape(literal[0])}]*+", ".*?"
    if following in _PATHS:  # as in $host$request_uri
        return '[^/\\s"|]*+', '[^/\\s"|]*+'
    return ("(?!)" if following else ".*+"), ".*?"
