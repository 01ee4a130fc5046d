from grafana_foundation_sdk.models.dashboard import Dashboard

from gputally.common import palette
from grafana.generator.frame import dashboard
from grafana.generator.panels import RATIO, Column, Panel, bars, figure, graph, listing
from grafana.generator.promql import total
from grafana.generator.usage import COST_NOTE, FLEET, IN_CURRENCY, MODEL, Level, cost, variables

STATES = (
    "Used: a kernel ran. Idle: held, and doing nothing. Unmeasured: held, with no utilisation reading. "
    "Free: nobody held it."
)


def headlines(level: Level) -> list[Panel]:
    return [
        figure(
            "Allocated GPU-hours",
            "Reserved by a scheduler, or held by a process.",
            level.hours("allocated"),
            decimals=1,
        ),
        figure(
            "Used GPU-hours",
            "Allocated time in which a kernel ran.",
            level.hours("used"),
            decimals=1,
            colour=palette.USED,
        ),
        figure(
            "Idle GPU-hours", "Held, and doing nothing.", level.hours("idle"), decimals=1, colour=palette.IDLE
        ),
        figure(
            "Use of allocation", "Used time, of the allocated time that was measured.", level.use(), RATIO
        ),
        figure(
            f"Cost {IN_CURRENCY}", f"Allocated hours times their price. {COST_NOTE}", level.cost("allocated")
        ),
        figure(
            f"Idle cost {IN_CURRENCY}",
            f"The idle part of the cost. {COST_NOTE}",
            level.cost("idle"),
            colour=palette.IDLE,
        ),
    ]


def build() -> Dashboard:
    gpus = {state.capitalize(): total(FLEET.gpus(state)) for state in palette.STATES}
    return dashboard(
        "Fleet",
        "How many GPUs are allocated, how many used, and what does the gap cost?",
        since="7d",
        variables=variables(),
        panels=[
            *headlines(FLEET),
            graph("GPUs", STATES, gpus, stacked=True, width=19, height=10),
            bars("GPUs now", f"At the end of the range. {STATES}", gpus, width=5, height=10),
            listing(
                "GPU-hours and cost by model",
                f"Over the range. {STATES}",
                {"cluster": "Cluster", "gpu_model": "GPU model"},
                [*FLEET.columns(MODEL), Column("Free", FLEET.hours("free", MODEL), decimals=1)],
                sort_by=["Idle"],
                height=6,
            ),
            FLEET.idle_holders(),
            graph(
                f"Cost per hour {IN_CURRENCY}",
                f"GPUs in each state, times their price. {COST_NOTE}",
                {state.capitalize(): cost(FLEET.gpus(state)) for state in palette.STATES},
                stacked=True,
            ),
            graph(
                "Use of allocation by model",
                "Used GPUs, of the allocated ones that were measured.",
                {"{{gpu_model}}": FLEET.use("gpu_model", str)},
                RATIO,
            ).max(1),
        ],
    )
