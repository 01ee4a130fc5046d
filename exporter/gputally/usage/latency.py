"""Percentiles from a histogram's buckets, which add up over days and machines as percentiles do not."""

import math
from collections.abc import Mapping


def percentile(counts: Mapping[float, float], share: float) -> float | None:
    """The seconds within which `share` of the requests ended, or None with no requests.

    `counts` has the requests up to each bound, infinity included. As in Prometheus, a bucket's requests are
    taken to be spread evenly over it, and a percentile past the last finite bound is that bound.
    """
    rank = share * counts.get(math.inf, 0.0)
    low = below = 0.0
    for bound, count in sorted(counts.items()) if rank > 0 else ():
        if count >= rank * (1 - 1e-9):
            return (
                low if bound == math.inf else low + (bound - low) * min(1, (rank - below) / (count - below))
            )
        low, below = bound, count
    return None


def bound_of(text: str) -> float | None:
    """A bucket's bound from its `le` label, which servers spell in several ways. None if it is invalid."""
    try:
        bound = float(text)
    except ValueError:
        return None
    return bound if bound >= 0 else None
