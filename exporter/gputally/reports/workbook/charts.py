"""The native charts of an .xlsx file. They draw from a hidden sheet: a long timeline is too fine to plot."""

import math
from typing import Any, NamedTuple

from gputally.common.text import printable, shortened
from gputally.reports import summary
from gputally.reports.layers import LAYERS, label, stack
from gputally.reports.report import Report
from gputally.reports.wording import axis_labels, clock_format
from gputally.reports.workbook.cells import INK, MUTED, RULE, WHITE

DATA_SHEET = "Chart data"
_FONT = {"name": "Calibri", "size": 9, "color": MUTED}
_GRID = {"visible": True, "line": {"color": RULE, "width": 0.5}}


class Plot(NamedTuple):
    title: str
    kind: str  # XlsxWriter's name for it
    labels: list[str]
    series: dict[str, list[float | None]]  # by state


def plots(report: Report) -> list[Plot]:
    """The charts that have something to show."""
    bars, owners = report.timeline.bars(), summary.largest_owners(report)
    labels = axis_labels([bar["start"] for bar in bars], clock_format(report.period, report.step))
    both = (
        Plot(
            f"GPUs over time ({report.period.timezone})",
            "column",
            # LibreOffice takes no interval, and shows every label that it can fit.
            [labels.get(index, "") for index in range(len(bars))],
            {state: [stack(bar)[state] for bar in bars] for state in LAYERS},
        ),
        Plot(
            "GPU-hours of the largest owners",
            "bar",
            [shortened(printable(row["owner"]), 28) for row in owners],
            {state: [stack(row, "_gpu_hours")[state] for row in owners] for state in LAYERS},
        ),
    )
    drawn = (
        plot._replace(series={state: values for state, values in plot.series.items() if any(values)})
        for plot in both
    )
    return [plot for plot in drawn if plot.series]


def draw(workbook: Any, plot: Plot, header_row: int, size: dict[str, int]) -> Any:
    """Make a chart. Its data is below `header_row`: the labels in the first column, then each series."""
    chart = workbook.add_chart({"type": plot.kind, "subtype": "stacked"})
    first, last = header_row + 1, header_row + len(plot.labels)
    for column, (state, values) in enumerate(plot.series.items(), 1):
        chart.add_series(
            {
                "name": label(state),
                "categories": [DATA_SHEET, first, 0, last, 0],
                "values": [DATA_SHEET, first, column, last, column],
                # Viewers that do not calculate, such as a mail preview, draw from these copies.
                "categories_data": plot.labels,
                "values_data": values,
                "fill": {"color": LAYERS[state]},
                "border": {"none": True},
                "gap": _gap(plot),
            }
        )
    amounts = {"num_font": _FONT, "major_gridlines": _GRID, "line": {"none": True}, "min": 0}
    amounts["num_format"] = "#,##0" if _highest(plot) >= 10 else "General"
    names = {"num_font": _FONT, "line": {"color": RULE}, "major_tick_mark": "none", "text_axis": True}
    if plot.kind == "column":
        interval = math.gcd(*(index for index, text in enumerate(plot.labels) if text)) or len(plot.labels)
        upright = _FONT | {"rotation": 360}  # XlsxWriter's way to fix it at 0
        chart.set_x_axis(names | {"interval_unit": interval, "num_font": upright})
        chart.set_y_axis(amounts)
    else:
        chart.set_y_axis(names | {"reverse": True, "interval_unit": 1})
        chart.set_x_axis(amounts | {"label_position": "high"})
    chart.set_title({"name": plot.title, "name_font": {"name": "Calibri", "size": 13, "color": INK}})
    chart.set_legend({"position": "bottom", "font": _FONT})
    chart.set_chartarea({"border": {"color": RULE}, "fill": {"color": WHITE}})
    chart.set_size(size)
    return chart


def _highest(plot: Plot) -> float:
    return max(sum(value or 0.0 for value in bar) for bar in zip(*plot.series.values(), strict=True))


def _gap(plot: Plot) -> int:
    """The gap between bars, in percent of their width."""
    if plot.kind == "bar":
        # So that a lone owner's bar is not as thick as the chart.
        return max(50, 500 // len(plot.labels) - 50)
    return 0 if len(plot.labels) > 40 else 15
