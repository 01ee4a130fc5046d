"""The wanted samples of a Prometheus text page.

prometheus_client's parser is forty times slower on a large page, gives up at `-nan` and renames counters.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gputally.sources.llm.readings import BackendFailure

MAX_SAMPLES = 20_000

_LABEL = re.compile(r'(\w++)\s*+=\s*+"((?:[^"\\]++|\\.)*+)"')
_ESCAPE = re.compile(r"\\(.)")


class PageSample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float  # finite, and not below 0


class PageFilter:
    def __init__(self, names: str) -> None:
        """`names` is a regular expression."""
        # A literal first character lets the search skip from line to line.
        self._line = re.compile(
            rb"\n(%b)(?:\{(.{0,4096})\}[ \t]*+|[ \t]++)(\S{1,64}+)(?!\S)" % names.encode()
        )

    def samples(self, page: bytes) -> Iterator[PageSample]:
        lines = self._line.finditer(b"\n" + page)
        for line in islice(lines, MAX_SAMPLES):
            try:
                value = float(line[3])
            except ValueError:
                continue
            if 0 <= value < 2.0**64:
                yield PageSample(line[1].decode(), _labels(line[2]) if line[2] else {}, value)
        if next(lines, None):
            problem = f"/metrics has more than the limit of {MAX_SAMPLES:,} samples"
            raise BackendFailure(problem, "take custom labels off its metrics")


def _labels(text: bytes) -> dict[str, str]:
    return {
        name: _ESCAPE.sub(lambda found: "\n" if found[1] == "n" else found[1], value)
        if "\\" in value
        else value
        for name, value in _LABEL.findall(text.decode(errors="replace"))
    }
