"""The timeline as stacked steps. Positions are percentages, so the page can stretch it and keep its text."""

import math
from typing import NamedTuple

from gputally.reports.layers import LAYERS, label, stack
from gputally.reports.report import Report
from gputally.reports.table import Row
from gputally.reports.wording import axis_labels, clock_format, short_number


class Mark(NamedTuple):
    at: float
    text: str


class Chart(NamedTuple):
    bars: int
    paths: dict[str, str]  # by state, tallest first; x counts bars, and y goes from 100 up to 0
    tips: list[str]
    gaps: list[int]
    times: list[Mark]
    levels: list[Mark]


def chart_of(report: Report) -> Chart | None:
    bars = [{**bar, **stack(bar)} for bar in report.timeline.bars()]
    heights = [0.0] * len(bars)
    outlines = {}
    for state in LAYERS:
        if any(bar[state] for bar in bars):
            heights = [height + (bar[state] or 0.0) for height, bar in zip(heights, bars, strict=True)]
            outlines[state] = heights
    if not outlines:
        return None
    levels = _levels(max(heights))
    labels = axis_labels([bar["start"] for bar in bars], clock_format(report.period, report.step))
    return Chart(
        bars=len(bars),
        # Each is filled down to the floor and drawn over the one before, so no seam shows between them.
        paths={state: _path(outlines[state], levels[-1]) for state in reversed(outlines)},
        tips=[_tip(bar) for bar in bars],
        gaps=[index for index, bar in enumerate(bars) if not bar["share_with_data"]],
        times=[Mark(100 * index / len(bars), text) for index, text in labels.items()],
        levels=[Mark(100 * level / levels[-1], short_number(level)) for level in levels],
    )


def _levels(highest: float) -> list[float]:
    highest *= 1 - 1e-6  # 8.0000001 GPUs need no further line
    power = 10 ** math.floor(math.log10(highest / 4))
    gap = next(size * power for size in (1, 2, 2.5, 5, 10) if size * power * 4 >= highest)
    if highest > 4 and round(highest) % 4 == 0 and abs(highest - round(highest)) < 0.01:
        gap = round(highest) // 4  # cards come in fours
    return [gap * index for index in range(math.ceil(highest / gap) + 1)]


def _path(heights: list[float], top: float) -> str:
    return "M0 100" + "".join(f"V{100 - 100 * height / top:.2f}h1" for height in heights) + "V100Z"


def _tip(bar: Row) -> str:
    known = ", ".join(
        f"{bar[state]:,.2f} {label(state).lower()}" for state in LAYERS if bar[state] is not None
    )
    return f"{bar['start']:%Y-%m-%d %H:%M}: {known or 'no data'}"
