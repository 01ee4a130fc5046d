"""The four kinds of panel that the dashboards are made of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from gputally.common import palette

Panel = stat.Panel | timeseries.Panel | bargauge.Panel | table.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, bargauge.Panel, table.Panel)

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
NUMBER, RATIO = units.LocaleFormat, units.PercentUnit
UNKNOWN = "\N{EN DASH}"
# `$__rate_interval` is at least four of these, so it holds two samples at any scrape interval of the rules.
MIN_STEP = "1m"
# A total over the range is added up from this many points, or from one each scrape interval.
TOTAL_POINTS = 5000
LABEL_WIDTHS = {
    "gpu": 60,
    "gpu_model": 210,
    "host": 170,
    "instance": 170,
    "owner": 190,
    "workload": 210,
    "model": 280,
    "run": 280,
}

Limits = Mapping[float, str]  # the colour from each value up
TROUBLE: Limits = {1: "red"}


class Column(NamedTuple):
    title: str
    query: str
    unit: str = NUMBER
    decimals: int = 0
    limits: Limits | None = None
    words: Sequence[str] = ()  # shown in place of 0, 1 and so on
    bar: str = ""  # the colour of a bar for a ratio


def figure(
    title: str,
    about: str,
    query: str,
    unit: str = NUMBER,
    *,
    decimals: int = 0,
    colour: str = "text",
    limits: Limits | None = None,
) -> stat.Panel:
    return (
        _titled(stat.Panel(), title, about, unit, width=4, height=4)
        .with_target(_instant("A", query))
        .max_data_points(TOTAL_POINTS)
        .decimals(decimals)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text(common.VizTextDisplayOptions().value_size(34))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(_thresholds(limits or {}, colour))
    )


def graph(
    title: str,
    about: str,
    lines: Mapping[str, str],
    unit: str = NUMBER,
    *,
    stacked: bool = False,
    width: int = 12,
    height: int = 8,
) -> timeseries.Panel:
    """`lines` has each legend's query."""
    panel = (
        _titled(timeseries.Panel(), title, about, unit, width=width, height=height)
        .targets(
            [
                _query(chr(letter), query).range().legend_format(legend).interval(MIN_STEP)
                for letter, (legend, query) in enumerate(lines.items(), ord("A"))
            ]
        )
        .min(0)
        .span_nulls(False)
        .show_points(options.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(
            common.VizTooltipOptions()
            .mode(options.TooltipDisplayMode.MULTI)
            .sort(options.SortOrder.DESCENDING)
        )
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL).group("A"))
        panel.fill_opacity(85).line_width(0)
    return _in_state_colours(panel, lines)


def bars(
    title: str, about: str, lines: Mapping[str, str], *, colour: str = "blue", width: int, height: int
) -> bargauge.Panel:
    panel = (
        _titled(bargauge.Panel(), title, about, NUMBER, width=width, height=height)
        .targets(
            [
                _instant(chr(letter), query).legend_format(legend)
                for letter, (legend, query) in enumerate(lines.items(), ord("A"))
            ]
        )
        .max_data_points(TOTAL_POINTS)
        .min(0)
        .decimals(1)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .value_mode(options.BarGaugeValueMode.TEXT)
        .text(common.VizTextDisplayOptions().title_size(14).value_size(18))
        .color_scheme(_fixed(colour))
    )
    return _in_state_colours(panel, lines)


def listing(
    title: str,
    about: str,
    labels: Mapping[str, str],
    columns: Sequence[Column],
    *,
    sort_by: Sequence[str],
    height: int = 8,
) -> table.Panel:
    """A row for each set of `labels`, which has each one's heading."""
    headings = {**labels, **{f"Value #{column.title} (last)": column.title for column in columns}}
    # `merge` joins on the fields that all results have. An empty one has only a time, and grouping drops it.
    fields = {label: {"operation": "groupby", "aggregations": []} for label in labels} | {
        f"Value #{column.title}": {"operation": "aggregate", "aggregations": ["last"]} for column in columns
    }
    layout = {
        "indexByName": {name: index for index, name in enumerate(headings)},
        "renameByName": headings,
    }
    panel = (
        _titled(table.Panel(), title, about, units.NoUnit, width=24, height=height)
        .targets([_instant(column.title, column.query).format(PromQueryFormat.TABLE) for column in columns])
        .max_data_points(TOTAL_POINTS)
        .with_transformation(model.DataTransformerConfig("groupBy", options={"fields": fields}))
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .min_width(90)
        .sort_by([common.TableSortByFieldState().display_name(title).desc(True) for title in sort_by])
    )
    for label, heading in labels.items():
        # As text, since 010 is not the number 10.
        looks = {"unit": units.String, "custom.width": LABEL_WIDTHS.get(label, 130)}
        panel.override_by_name(heading, _properties(looks))
    for column in columns:
        panel.override_by_name(column.title, _properties(_looks(column)))
    return panel


def coloured(panel: P, colours: Mapping[str, str]) -> P:
    for legend, colour in colours.items():
        panel.override_by_name(legend, _properties({"color": _fixed(colour).build()}))
    return panel


def _looks(column: Column) -> dict[str, object]:
    # The locale's format drops trailing zeros, which would put a column out of line.
    unit = units.NoUnit if column.unit == NUMBER and column.decimals else column.unit
    looks: dict[str, object] = {"unit": unit, "decimals": column.decimals}
    if column.limits:
        looks["thresholds"] = _thresholds(column.limits, "text").build()
        looks["custom.cellOptions"] = {"type": "color-text"}
    if column.words:
        texts = {str(value): model.ValueMappingResult(word) for value, word in enumerate(column.words)}
        looks["mappings"] = [model.ValueMap(texts)]
    if column.bar:
        looks |= {"min": 0, "max": 1, "color": _fixed(column.bar).build()}
        looks["custom.cellOptions"] = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
    return looks


def _titled(panel: P, title: str, about: str, unit: str, *, width: int, height: int) -> P:
    panel.title(title).description(about).datasource(DATASOURCE).unit(unit).no_value(UNKNOWN)
    return panel.span(width).height(height)


def _in_state_colours(panel: P, lines: Mapping[str, str]) -> P:
    return coloured(
        panel, {name: palette.STATES[name.lower()] for name in lines if name.lower() in palette.STATES}
    )


def _query(name: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(name).datasource(DATASOURCE).expr(query)


def _instant(name: str, query: str) -> prometheus.Dataquery:
    return _query(name, query).instant()


def _fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def _thresholds(limits: Limits, below: str) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, below), *(model.Threshold(*limit) for limit in limits.items())]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _properties(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]
