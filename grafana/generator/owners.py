from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.dashboard import Dashboard

from gputally.common import palette
from gputally.series import gpus
from grafana.generator.fleet import STATES, headlines
from grafana.generator.frame import any_of, chosen, dashboard
from grafana.generator.panels import Column, Panel, bars, graph, listing
from grafana.generator.promql import call, total
from grafana.generator.usage import GRID, IN_HOURS, OWNERS, points, variables

OWNER = "owner_kind, owner"
SHOWN = 10
WORKLOAD = f"cluster, {OWNER}, workload"
WORKLOADS_SHOWN = 200


def _largest(state: str) -> str:
    """The same owners for the whole range: `topk` alone would choose again at each step."""
    held = total(f"sum_over_time({OWNERS.series('allocated')}{GRID} @ end())", OWNER)
    return f"{total(OWNERS.gpus(state), OWNER)}\nand topk({SHOWN}, {held})"


def _ranking(state: str) -> dict[str, str]:
    return {"{{owner}}": f"sort_desc(topk({SHOWN},\n{OWNERS.hours(state, OWNER)}\n))"}


def _workloads() -> Panel:
    holders = f"holder:gputally_gpus_idle:sum{{{OWNERS.filters}}}"
    on_each_card = call(f"max by ({WORKLOAD}, host, gpu) ", points(holders))  # an HA pair records each twice
    waiting = call("topk", f"{WORKLOADS_SHOWN},\n{total(on_each_card, WORKLOAD)}\n{IN_HOURS}")
    held = call(f"max by ({WORKLOAD}) ", f"count_over_time({holders}{GRID})")
    last = call(f"max by ({WORKLOAD}) ", f"{gpus.HOLDER_LAST_ACTIVE.name}{{{chosen('cluster', 'owner')}}}")
    return listing(
        "Workloads",
        f"Up to {WORKLOADS_SHOWN} whose use is measured, over the range. Doing nothing is time on a card "
        "that was under 1% used. Only our own exporter tells when one that still runs last worked.",
        {"workload": "Workload", "owner": "Owner", "owner_kind": "Kind", "cluster": "Cluster"},
        [
            Column("Held for", f"{held}\n{IN_HOURS}\nand {waiting}", "suffix:h", decimals=1),
            Column("GPU-hours doing nothing", waiting, decimals=1),
            Column("Since it last worked", f"time() - {last}\nand {waiting}", units.Seconds),
        ],
        sort_by=["GPU-hours doing nothing"],
        height=11,
    )


def build() -> Dashboard:
    named = any_of("owner", f"owner:gputally_gpus_allocated:sum{{{chosen('source', 'cluster')}}}")
    largest = f"The {SHOWN} owners that held most over the range."
    columns = [*OWNERS.columns(OWNER), Column("GPUs now", total(OWNERS.gpus("allocated"), OWNER), decimals=1)]
    # An owner's series outlast its last job.
    holds = f"and on ({OWNER}) max_over_time({OWNERS.series('allocated')}{GRID}) > 0"
    return dashboard(
        "Owners",
        "Who holds GPUs, and who leaves them idle?",
        since="7d",
        variables=[*variables(), named],
        panels=[
            bars("Who held most, in GPU-hours", largest, _ranking("allocated"), width=12, height=9),
            bars(
                "Who left most idle, in GPU-hours",
                f"The {SHOWN} owners with most idle time over the range.",
                _ranking("idle"),
                colour=palette.IDLE,
                width=12,
                height=9,
            ),
            *headlines(OWNERS),
            listing(
                "GPU-hours and cost by owner",
                f"Over the range. A blank is unknown. {STATES}",
                {"owner": "Owner", "owner_kind": "Kind"},
                [column._replace(query=f"{column.query}\n{holds}") for column in columns],
                sort_by=["Idle"],
                height=11,
            ),
            _workloads(),
            OWNERS.idle_holders(),
            graph("Allocated GPUs", largest, {"{{owner}}": _largest("allocated")}, stacked=True),
            graph("Idle GPUs", largest, {"{{owner}}": _largest("idle")}, stacked=True),
        ],
    )
