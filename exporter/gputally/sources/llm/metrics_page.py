"""Reads the samples that we want from an engine's /metrics page.

A large page takes prometheus_client tens of milliseconds, so only the wanted lines are given to its parser.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from gputally.sources.llm.readings import BackendFailure

MAX_SAMPLES = 20_000


class PageSample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float  # finite, and not below 0


class PageFilter:
    """Picks samples from a page by name."""

    def __init__(self, names: str) -> None:
        """`names` is a regular expression."""
        # A literal first character lets the search skip from line to line.
        self._line = re.compile(rb"\n(?:%b)(?:\{.{0,4096}\}[ \t]*+|[ \t]++)\S{1,64}+(?!\S)" % names.encode())

    def samples(self, page: bytes) -> Iterator[PageSample]:
        """The wanted samples that are valid. Raises BackendFailure if there are too many."""
        lines = self._line.finditer(b"\n" + page)
        for line in islice(lines, MAX_SAMPLES):
            yield from _parse_line(line[0].decode(errors="replace"))
        if next(lines, None):
            cause = f"/metrics has more than the limit of {MAX_SAMPLES:,} samples"
            raise BackendFailure(cause, "take custom labels off its metrics")


def _parse_line(line: str) -> list[PageSample]:
    """Each line is parsed alone, so that a malformed one costs only its own sample."""
    try:
        families = list(text_string_to_metric_families(line))
    except (ValueError, IndexError):
        return []
    return [
        PageSample(sample.name, sample.labels, float(sample.value))
        for family in families
        for sample in family.samples
        if 0 <= sample.value < 2.0**64
    ]
