"""A small stacked plot in text. Each layer has a shade as well as a colour, so it reads in a log too."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from gputally.reports.wording import short_number

HEIGHT = 8
# Each has a stand-in for a terminal without Unicode.
_SHADES = {"idle": "▒+", "dormant": "░z", "unmeasured": "▚?", "free": "·."}
_SOLID = "█#"
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Layer(NamedTuple):
    name: str
    colour: str
    values: Sequence[float | None]


def plot(layers: Sequence[Layer], labels: Sequence[str], unit: str, console: Console) -> Text:
    """Layers are stacked from the first up. A column with no value breaks the axis."""
    plain = console.options.ascii_only
    stacks = list(zip(*(layer.values for layer in layers), strict=True))
    tops = [list(itertools.accumulate(value or 0.0 for value in stack)) for stack in stacks]
    highest = max(top[-1] for top in tops) or 1.0
    scale = {HEIGHT - 1: short_number(highest), 0: "0"}
    margin = len(scale[HEIGHT - 1]) + 1
    stretch = max(min(console.width - margin, 72) // len(stacks), 1)

    text = Text(no_wrap=True)
    for line in reversed(range(HEIGHT)):
        text.append(scale.get(line, "").rjust(margin - 1) + " ", "dim")
        for top in tops:
            mark, colour = _cell(layers, [each / highest * HEIGHT - line for each in top], plain)
            text.append(mark * stretch, colour)
        text.rstrip()
        text.append("\n")
    known = [any(value is not None for value in stack) for stack in stacks]
    axis = "".join((("-" if plain else "─") if each else " ") * stretch for each in known)
    text.append(" " * margin + axis.rstrip() + "\n" + " " * margin + _ticks(labels, stretch), "dim")
    text.append("\n" + " " * margin + f"{unit}:", "dim")
    for layer in layers:
        text.append("  " + _SHADES.get(layer.name, _SOLID)[plain], layer.colour).append(f" {layer.name}")
    return text


def _cell(layers: Sequence[Layer], tops: list[float], plain: bool) -> tuple[str, str]:
    """One cell's character and colour.

    `tops` are the layers' upper edges, in cells above this one's floor.
    """
    if len(layers) == 1 and layers[0].name not in _SHADES and not plain:
        return _EIGHTHS[round(min(max(tops[0], 0), 1) * 8)], layers[0].colour
    for layer, top in zip(layers, tops, strict=True):
        if top >= 0.5:
            return _SHADES.get(layer.name, _SOLID)[plain], layer.colour
    return " ", ""


def _ticks(labels: Sequence[str], stretch: int) -> str:
    width = len(labels) * stretch
    gaps = (gap for gap in (1, 2, 3, 4, 6, 8, 12, 24) if gap * stretch >= max(len(labels[0]) + 3, width / 8))
    gap = next(gaps, len(labels))
    shown = [label for index, label in enumerate(labels) if index * stretch + len(label) <= width][::gap]
    return "".join(label.ljust(gap * stretch) for label in shown).rstrip()
