"""Fits names and counts into a line for people to read."""

import unicodedata
from collections.abc import Sequence

MAX_NAMES = 10
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Replace the characters that could control a terminal or reorder the figures beside the text."""
    if text.isprintable():
        return text
    return "".join(
        "\N{REPLACEMENT CHARACTER}"
        if unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(letter) in _DIRECTION_CONTROLS
        else letter
        for letter in text
    )


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def listed(names: Sequence[str], most: int = MAX_NAMES, *, longest: int = 120) -> str:
    """Names as `a, b, c and 7 more`."""
    named = ", ".join(shortened(name, longest) for name in names[:most])
    return f"{named} and {len(names) - most:,} more" if len(names) > most else named


def counted(count: int, noun: str) -> str:
    """A count and its noun, as `1 day` or `1,200 days`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
