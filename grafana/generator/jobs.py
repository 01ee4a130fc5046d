from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.dashboard import Dashboard

from gputally.common import palette
from gputally.series import Metric, jobs
from grafana.generator.frame import dashboard, narrowed, narrowing
from grafana.generator.panels import RATIO, TROUBLE, Column, coloured, figure, graph, listing
from grafana.generator.promql import call

DOLLARS = "prefix:~$"
ESTIMATE = "An estimate: price times running time, of every attempt."
VARIABLES = ("job", "instance", "run")
LEGEND = "{{run}}"
WORKERS = {
    "unstarted": palette.FREE,
    "starting": "super-light-blue",
    "running": "blue",
    "writing": "dark-blue",
    "stale": "orange",
    "done": "green",
    "error": "red",
    "unknown": palette.UNMEASURED,
}


def _series(metric: Metric, *matchers: str) -> str:
    return narrowed(metric.name, VARIABLES, *matchers)


def _now(metric: Metric, *matchers: str) -> str:
    """The maximum, since two exporters may follow one run."""
    return f"max by ({', '.join(metric.labels)}) ({_series(metric, *matchers)})"


def _last(metric: Metric) -> str:
    """The exporter drops a run a day after its end."""
    return f"max by (run) (last_over_time({_series(metric)}[$__range]))"


def _active(metric: Metric, *matchers: str) -> str:
    return f"{_now(metric, *matchers)}\nand on (run) {_series(jobs.ACTIVE)} == 1"


def _of_all(function: str, metric: Metric) -> str:
    """Of the active runs. It is blank if any of them has no such figure."""
    lacking = f"{_series(jobs.ACTIVE)} == 1\nunless on (run) {_series(metric)}"
    return f"{call(function, _active(metric))}\n{call('unless on () ', lacking)}"


def build() -> Dashboard:
    trouble = 'state=~"stale|error"'
    done, planned = (call("", _of_all("sum", rows)) for rows in (jobs.ROWS_DONE, jobs.ROWS_PLANNED))
    workers = f"sum by (state) ({_active(jobs.WORKERS)})"
    return dashboard(
        "Jobs",
        "How far is each run, and what has it cost?",
        since="24h",
        variables=narrowing(VARIABLES, jobs.ACTIVE.name),
        panels=[
            figure("Active runs", "With a job that waits or runs.", f"sum({_now(jobs.ACTIVE)})"),
            figure(
                "Progress",
                "Rows done, of those of the active runs.",
                f"{done} / {planned}",
                RATIO,
                colour=palette.USED,
            ),
            figure(
                "Time left",
                "Until the slowest shard of an active run is done.",
                _of_all("max", jobs.ETA),
                units.Seconds,
                decimals=1,
            ),
            figure(
                "Workers in trouble",
                "Stale or failed, in active runs.",
                f"sum({_active(jobs.WORKERS, trouble)})",
                limits=TROUBLE,
            ),
            figure(
                "Cost of active runs",
                ESTIMATE,
                _of_all("sum", jobs.COST),
                DOLLARS,
                decimals=2,
            ),
            figure(
                "Their ceiling",
                "If every shard ran until its time-out.",
                _of_all("sum", jobs.COST_CEILING),
                DOLLARS,
                decimals=2,
            ),
            listing(
                "Runs",
                f"Each run that was seen in the range, with its whole cost. A blank is unknown. {ESTIMATE}",
                {"run": "Run"},
                [
                    Column("State", _last(jobs.ACTIVE), words=("ended", "active")),
                    Column(
                        "Progress",
                        f"{_last(jobs.ROWS_DONE)}\n/ {_last(jobs.ROWS_PLANNED)}",
                        RATIO,
                        bar=palette.USED,
                    ),
                    Column("Rows done", _last(jobs.ROWS_DONE)),
                    Column("Tokens", _last(jobs.TOKENS_DONE), units.Short, decimals=1),
                    Column("Time left", _active(jobs.ETA), units.Seconds, decimals=1),
                    Column("In trouble", f"sum by (run) ({_now(jobs.WORKERS, trouble)})", limits=TROUBLE),
                    Column("Cost", _last(jobs.COST), DOLLARS, decimals=2),
                    Column("Ceiling", _last(jobs.COST_CEILING), DOLLARS, decimals=2),
                ],
                sort_by=["Run"],
                height=7,
            ),
            graph(
                "Progress",
                "A retry lowers it.",
                {LEGEND: f"{_now(jobs.ROWS_DONE)} / {_now(jobs.ROWS_PLANNED)}"},
                RATIO,
            ).max(1),
            graph("Cost so far", ESTIMATE, {LEGEND: _now(jobs.COST)}, DOLLARS),
            graph(
                "Rows",
                "The running workers' rates, added up.",
                {LEGEND: _active(jobs.ROWS_PER_SECOND)},
                "suffix:/s",
                width=8,
            ),
            graph(
                "GPU utilisation",
                "The mean over the running workers.",
                {LEGEND: _now(jobs.GPU_UTILIZATION)},
                RATIO,
                width=8,
            ).max(1),
            coloured(
                graph("Workers", "Of the active runs.", {"{{state}}": workers}, stacked=True, width=8),
                WORKERS,
            ),
        ],
    )
