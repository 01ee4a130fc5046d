"""The demo's calendar. Events are placed relative to its start, so there is always something to see."""

import math
from functools import lru_cache
from random import Random
from typing import NamedTuple

HOUR = 3600.0
DAY = 24 * HOUR


class Moment(NamedTuple):
    unix: float
    hours: float  # since the demo started, so negative in its history

    def daytime(self) -> float:
        """1 in the afternoon (UTC), and 0 at night."""
        return (1 - math.cos((self.unix / DAY - 0.1) * math.tau)) / 2

    def shift(self, hours: float) -> int:
        """The number of the current shift of that length. The demo starts in the middle of shift 0."""
        return math.ceil(self.hours / hours - 0.5)

    def luck(self, subject: str, hours: float) -> float:
        """A pseudo-random number from 0 to 1, the same for a whole shift."""
        return _drawn(subject, self.shift(hours))


@lru_cache(maxsize=256)
def _drawn(subject: str, shift: int) -> float:
    return Random(f"{subject} {shift}").random()
