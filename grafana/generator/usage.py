"""GPUs, GPU-hours and cost from the recorded series, for Fleet and Owners. What is unknown has no series.

Idle and free time are worked out here, not recorded, so that they cover all the history that a server has.
"""

from collections.abc import Callable
from dataclasses import dataclass

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.dashboard import VariableOption

from gputally.common import palette
from grafana.generator.frame import Variable, any_of, chosen, currency, one_of
from grafana.generator.panels import RATIO, Column, Panel, listing
from grafana.generator.promql import call, total

MODEL = "cluster, gpu_model"
IN_CURRENCY = "${currency:raw}"
COST_NOTE = "It is blank until each GPU model has a price: from the exporter, or from Price above."
# Not NaN, which VictoriaMetrics leaves out of a sum.
NO_PRICE = "-1e30"
NO_PRICE_NOTE = f"# No price counts as {NO_PRICE}, so that the sum is dropped."
GRID = "[$__range:$__interval]"
# The mean over the range, with nothing for a gap, times its length: right for any range and step.
IN_HOURS = f"* $__range_s / 3600 / scalar(count_over_time(vector(1){GRID}))"


def variables() -> list[Variable]:
    names = [f"cluster:gputally_gpus_{state}:sum" for state in ("observed", "allocated")]
    about = "The price of a GPU-hour, such as 2.50, for GPU models whose price no exporter publishes."
    return [
        one_of("source", *names).current(VariableOption(text="gputally", value="gputally")),
        any_of("cluster", *(f"{name}{{{chosen('source')}}}" for name in names), everything=".*"),
        TextBoxVariable("price")
        .label("Price")
        .description(about)
        .default_value("")
        .current(VariableOption(text="", value="")),
        currency(),
    ]


def points(gpus: str) -> str:
    """The sum over the range's points. `IN_HOURS` turns it into GPU-hours."""
    return f"sum_over_time({gpus}{GRID})"


def cost(amount: str, by: str = "", scale: str = "") -> str:
    over_range = "[$__range] @ end()"
    published = f"last_over_time(gputally_gpu_price_per_hour{{{chosen('currency')}}}{over_range})"
    models = f"last_over_time({FLEET.series('allocated')}{over_range})"
    typed = f"scalar(vector(+${{price}} +0) > 0 or vector({NO_PRICE}))"  # also valid with nothing typed
    prices = f"max by ({MODEL}) ({published})\nor {call(f'group by ({MODEL}) ', models)} * {typed}"
    priced = f"{amount}\n{call(f'* on ({MODEL}) group_left () ', prices)}"
    return f"{NO_PRICE_NOTE}\n{total(priced, by)}{scale} >= 0"


@dataclass(frozen=True)
class Level:
    name: str
    labels: str
    filters: str

    def series(self, state: str) -> str:
        return f"{self.name}:gputally_gpus_{state}:sum{{{self.filters}}}"

    def gpus(self, state: str, measure: Callable[[str], str] = str) -> str:
        """`measure` gets the bare series: arithmetic at each step of a long range is ten times slower."""

        def of(state: str) -> str:
            # The maximum, since an HA pair records each twice.
            return call(f"max by ({self.labels}) ", measure(self.series(state)))

        if state == "free":
            return call("clamp_min", f"{of('observed')}\n- {of('allocated')}, 0")
        if state == "idle":
            # A source records either or both. With neither, use is unknown and so is idleness.
            rest = f'label_replace({of("used")}, "state", "used", "", "")\nor {of("unmeasured")}'
            return call("clamp_min", f"{of('allocated')}\n- {total(rest, self.labels)}, 0")
        return of(state)

    def hours(self, state: str, by: str = "") -> str:
        return f"{total(self.gpus(state, points), by)} {IN_HOURS}"

    def cost(self, state: str, by: str = "") -> str:
        return cost(self.gpus(state, points), by, f" {IN_HOURS}")

    def use(self, by: str = "", measure: Callable[[str], str] = points) -> str:
        """Of the allocated time that was measured."""
        used, idle = (total(self.gpus(state, measure), by) for state in ("used", "idle"))
        measured = f"{used}\n+ {idle} > 1e-6"  # rounding can leave a trace of idle time
        return f"{used}\n{call('/ ', measured)}"

    def columns(self, by: str) -> list[Column]:
        states = ("allocated", "used", "idle", "unmeasured")
        return [
            *(Column(state.capitalize(), self.hours(state, by), decimals=1) for state in states),
            Column("Use of allocation", self.use(by), RATIO, bar=palette.USED),
            Column("Cost", self.cost("allocated", by), decimals=2),
            Column("Idle cost", self.cost("idle", by), decimals=2),
        ]

    def idle_holders(self) -> Panel:
        labels = {
            "owner": "Owner",
            "workload": "Workload",
            "cluster": "Cluster",
            "host": "Host",
            "gpu": "GPU",
        }
        labels |= {"gpu_model": "GPU model", "owner_kind": "Kind"}
        idle, by = f"holder:gputally_gpus_idle:sum{{{self.filters}}}", f"max by ({', '.join(labels)}) "
        now = f"{idle}\nand min_over_time({idle}[5m]) > 0"
        return listing(
            "Who is holding idle GPUs now",
            "Cards that have been under 1% used for five minutes, at the end of the range. "
            "It is empty where the source ties no workload to a card.",
            labels,
            [
                Column("GPUs", call(by, now), decimals=2),
                Column(
                    "Idle, of the last 24 h",
                    call(by, f"count_over_time(({idle} > 0)[1d:5m]) / 12\nand {now}"),
                    "suffix:h",
                    decimals=1,
                ),
            ],
            sort_by=["Idle, of the last 24 h"],
        )


FLEET = Level("cluster", MODEL, chosen("source", "cluster"))
OWNERS = Level("owner", f"{MODEL}, owner_kind, owner", chosen("source", "cluster", "owner"))
