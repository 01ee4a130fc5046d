"""Arithmetic on figures that may be unknown, which is None and never 0."""

from collections.abc import Iterable


def known_sum(amounts: Iterable[float | None]) -> float | None:
    """The sum of those that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
