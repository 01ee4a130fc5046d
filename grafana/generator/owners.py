from grafana_foundation_sdk.models.dashboard import Dashboard

from gputally.common import palette
from grafana.generator.fleet import STATES, headlines
from grafana.generator.frame import any_of, chosen, dashboard
from grafana.generator.panels import Column, bars, graph, listing
from grafana.generator.promql import total
from grafana.generator.usage import GRID, OWNERS, variables

OWNER = "owner_kind, owner"
SHOWN = 10


def _largest(state: str) -> str:
    """The same owners for the whole range: `topk` alone would choose again at each step."""
    held = total(f"sum_over_time({OWNERS.series('allocated')}{GRID} @ end())", OWNER)
    return f"{total(OWNERS.gpus(state), OWNER)}\nand topk({SHOWN}, {held})"


def _ranking(state: str) -> dict[str, str]:
    return {"{{owner}}": f"sort_desc(topk({SHOWN},\n{OWNERS.hours(state, OWNER)}\n))"}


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
            OWNERS.idle_holders(),
            graph("Allocated GPUs", largest, {"{{owner}}": _largest("allocated")}, stacked=True),
            graph("Idle GPUs", largest, {"{{owner}}": _largest("idle")}, stacked=True),
        ],
    )
