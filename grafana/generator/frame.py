"""What every dashboard has: its question, its variables, and links to the others."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model

from gputally.query.selectors import series
from grafana.generator.panels import DATASOURCE, Panel

TAG = "gputally"
Variable = Builder[model.VariableModel]


def chosen(*labels: str) -> str:
    """Matchers for the variables of these names.

    Grafana's default escaping lets a double quote through. In a raw string only a backtick could get out,
    and no variable offers a value with one.
    """
    return ", ".join(f"{label}=~`${{{label}:regex}}`" for label in labels)


def narrowed(name: str, labels: Sequence[str], *matchers: str) -> str:
    """The selector of one series, within the choices of the variables named in `labels`."""
    return f"{name}{{{', '.join((chosen(*labels), *matchers))}}}"


def one_of(label: str, *selectors: str) -> build.QueryVariable:
    """Offers the label's values in any of the selectors. Google's service takes no pattern for a name."""
    if len(selectors) == 1:
        return _variable(label, f"label_values({selectors[0]}, {label})").regex("/^[^`]*$/")
    seen = " or ".join(f"last_over_time({selector}[$__range])" for selector in selectors)
    return _variable(label, f"query_result(group by ({label}) ({seen}))").regex('/="([^`]*)"[^"`]*$/')


def any_of(label: str, *selectors: str, everything: str = ".+") -> build.QueryVariable:
    current = model.VariableOption(text="All", value="$__all")
    return one_of(label, *selectors).multi(True).include_all(True).all_value(everything).current(current)


def narrowing(labels: Sequence[str], *names: str) -> list[Variable]:
    """Each offers the values that the series of these names have, given the choices before it."""
    return [
        any_of(label, *(series(name, chosen(*labels[:index])) for name in names))
        for index, label in enumerate(labels)
    ]


def currency() -> build.QueryVariable:
    """For titles. It also keeps prices in another currency out of a sum."""
    return one_of("currency", "gputally_gpu_price_per_hour").hide(model.VariableHide.HIDE_VARIABLE)


def dashboard(
    title: str, question: str, *, since: str, variables: Sequence[Variable], panels: Sequence[Panel]
) -> model.Dashboard:
    others = build.DashboardLink(TAG).type(model.DashboardLinkType.DASHBOARDS).tags([TAG]).keep_time(True)
    others.build().placement = None  # type: ignore[assignment]  # the SDK would hide them in a menu
    builder = (
        build.Dashboard(f"{title} (gputally)")
        .uid(f"gputally-{title.lower()}")
        .description(question)
        .tags([TAG])
        .readonly()
        .time(f"now-{since}", "now")
        .refresh("1m" if since.endswith("h") else "15m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .variables(
            [
                build.DatasourceVariable("datasource").label("Data source").type("prometheus"),
                *variables,
                _notice(),
            ]
        )
        .with_row(build.Row(f"{question} ${{notice:raw}}").id(1))
    )
    for number, panel in enumerate(panels, 2):
        builder.with_panel(panel.id(number))
    return builder.build()


def _notice() -> build.QueryVariable:
    """Empty, but for the demo's data."""
    simulated = 'group(last_over_time(gputally_gpu_up{cluster="simulated"}[$__range]))'
    query = f'query_result(label_replace({simulated}, "notice", "SIMULATED DATA", "", ""))'
    return _variable("notice", query).regex('/notice="(.*)"/').hide(model.VariableHide.HIDE_VARIABLE)


def _variable(name: str, query: str) -> build.QueryVariable:
    return (
        build.QueryVariable(name)
        .label(name.capitalize().replace("Gpu", "GPU"))
        .datasource(DATASOURCE)
        .query(query)
        .allow_custom_value(False)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )
