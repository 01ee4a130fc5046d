"""Parses a log's bytes into requests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from gputally.config.nginx import COMBINED, PIPE
from gputally.sources.nginx.json_layout import JsonLayout
from gputally.sources.nginx.requests import VARIABLES, Requests, from_columns
from gputally.sources.nginx.text_layout import TextLayout

Variables = Mapping[str, Sequence[str]]

_ONE_BY_ONE_LINES = 32


class Layout(Protocol):
    """Parses lines of one format."""

    def parse_all(self, data: bytes, lines: int) -> Requests | None:
        """The fast path: parse every line at once, or return None if any does not fit."""

    def parse_line(self, line: str) -> dict[str, Any] | None:
        """Parse one line into its columns, or return None."""


def _combined(variables: Variables) -> list[Layout]:
    # The format in nginx's own sample configuration has "$http_x_forwarded_for" next.
    forwarded = "?P<client>" if "http_x_forwarded_for" in variables.get("client", ()) else "?:"
    ending = rf'(?: "({forwarded}[^"]*+)"|)(?: (?:rt=|)(?P<seconds>\d{{1,10}}+\.\d\d\d)|)(?: .*+|)'
    return [TextLayout(COMBINED, variables, ending=ending)]


def _pipe(variables: Variables) -> list[Layout]:
    shapes = {"time_iso8601": r"\d{4}-[^|]*+", "request_time": r"\d{1,10}+\.\d\d\d"}
    # A stray separator is far likelier in the URI than in the fifth field, so that reading goes first.
    return [
        TextLayout(PIPE, variables, shapes=shapes | fifth, ending=r"(?:\|.*+|)")
        for fifth in ({"anything": r"[^|]*+"}, {})
    ]


FORMATS: dict[str, Callable[[Variables], list[Layout]]] = {
    "json": lambda variables: [JsonLayout(variables)],
    "pipe": _pipe,
    "combined": _combined,
}


@dataclass(slots=True)
class ParsedLines:
    requests: list[Requests] = field(default_factory=list)
    lines: int = 0  # not counting blank ones
    unparsed: int = 0
    example: str = field(default="", repr=False)  # the last line that did not parse


class Parser:
    """Parses one configured format.

    With `auto` each line may have any named one, since a reload can change it.
    """

    def __init__(self, log_format: str, *, times: bool = False, client: str | None = None) -> None:
        """`client` is the variable that names a request's client."""
        variables = {column: names for column, names in VARIABLES.items() if times or column != "time"}
        if client:
            variables["client"] = (client,)
        if log_format == "auto":
            self._layouts = [layout for make in FORMATS.values() for layout in make(variables)]
        elif log_format in FORMATS:
            self._layouts = FORMATS[log_format](variables)
        else:
            self._layouts = [TextLayout(log_format, variables)]
        self._likely = self._layouts[0]

    def parse(self, data: bytes) -> ParsedLines:
        """Parse whole lines, each with its line end."""
        parsed = ParsedLines()
        if data:
            self._parse(data.replace(b"\r\n", b"\n") if b"\r" in data else data, parsed)
        return parsed

    def _parse(self, data: bytes, parsed: ParsedLines) -> None:
        """Try the fast path, and halve the data around the lines that do not fit it."""
        lines = len(data) - len(data.replace(b"\n", b""))  # quicker than `count`, which looks at each byte
        if requests := self._likely.parse_all(data, lines):
            parsed.requests.append(requests)
            parsed.lines += lines
        elif lines <= _ONE_BY_ONE_LINES:
            self._parse_each(data, parsed)
        else:  # halve, so that one odd line does not slow down all its neighbours
            middle = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.index(b"\n") + 1
            self._parse(data[:middle], parsed)
            self._parse(data[middle:], parsed)

    def _parse_each(self, data: bytes, parsed: ParsedLines) -> None:
        rows: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for line in data.decode("utf-8-sig", errors="replace").split("\n"):
            line = line.lstrip("\0")  # a power cut can leave zeros in a file
            if not line.strip():
                continue
            parsed.lines += 1
            for layout in self._layouts:
                if row := layout.parse_line(line) or (line[-1] in " \t" and layout.parse_line(line.rstrip())):
                    rows.setdefault(tuple(row), []).append(row)
                    self._likely = layout
                    break
            else:
                parsed.unparsed += 1
                parsed.example = line
        for columns, alike in rows.items():
            parsed.requests.append(from_columns({name: [row[name] for row in alike] for name in columns}))
