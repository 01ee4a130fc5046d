"""GPUs, GPU-hours and cost from the recorded series, for Fleet and Owners. What is unknown has no series."""

from collections.abc import Callable
from dataclasses import dataclass

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.dashboard import VariableOption

from gputally import palette
from grafana.generator.frame import Variable, any_of, chosen, currency, one_of
from grafana.generator.panels import RATIO, Column

MODEL = "cluster, gpu_model"
IN_CURRENCY = "${currency:raw}"
COST_NOTE = "It is blank until each GPU model has a price: from the exporter, or from Price above."
_GRID = "[$__range:$__interval]"


def variables() -> list[Variable]:
    anywhere = '{__name__=~"cluster:gputally_gpus_(observed|allocated):sum"%s}'
    about = "The price of a GPU-hour, such as 2.50, for GPU models whose price no exporter publishes."
    return [
        one_of("source", anywhere % "").current(VariableOption(text="gputally", value="gputally")),
        any_of("cluster", anywhere % f", {chosen('source')}", everything=".*"),
        TextBoxVariable("price")
        .label("Price")
        .description(about)
        .default_value("")
        .current(VariableOption(text="", value="")),
        currency(),
    ]


def hours(gpus: str) -> str:
    """The mean over the range, with nothing for a gap, times its length: right for any range and step."""
    return f"(sum_over_time(({gpus}){_GRID}) / scalar(count_over_time(vector(1){_GRID})) * $__range_s / 3600)"


def total(query: str, by: str = "") -> str:
    return f"sum by ({by}) ({query})"


def share(used: str, idle: str) -> str:
    return f"{used} / ({used} + {idle} > 1e-6)"  # rounding can leave a trace of idle time


def cost(amount: str, by: str = "") -> str:
    """One model with no price makes the sum NaN, which the comparison drops."""
    over_range = "[$__range] @ end()"
    published = f"last_over_time(gputally_gpu_price_per_hour{{{chosen('currency')}}}{over_range})"
    known = (f"last_over_time({FLEET.series(state)}{over_range})" for state in ("observed", "allocated"))
    typed = "scalar(vector(+${price} +0) > 0)"  # also valid with nothing typed
    prices = f"max by ({MODEL}) ({published}) or group by ({MODEL}) ({' or '.join(known)}) * {typed}"
    return f"{total(f'{amount} * on ({MODEL}) group_left () ({prices})', by)} >= 0"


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
            return f"max by ({self.labels}) ({measure(self.series(state))})"  # an HA pair records each twice

        if state == "free":
            return f"clamp_min({of('observed')} - {of('allocated')}, 0)"
        if state == "idle":
            # A source records either or both. With neither, use is unknown and so is idleness.
            rest = f'label_replace({of("used")}, "state", "used", "", "") or {of("unmeasured")}'
            return f"clamp_min({of('allocated')} - {total(rest, self.labels)}, 0)"
        return of(state)

    def hours(self, state: str, by: str = "") -> str:
        return total(self.gpus(state, hours), by)

    def cost(self, state: str, by: str = "") -> str:
        return cost(self.gpus(state, hours), by)

    def use(self, by: str = "") -> str:
        """Of the allocated time that was measured."""
        return share(self.hours("used", by), self.hours("idle", by))

    def columns(self, by: str) -> list[Column]:
        states = ("allocated", "used", "idle", "unmeasured")
        return [
            *(Column(state.capitalize(), self.hours(state, by), decimals=1) for state in states),
            Column("Use of allocation", self.use(by), RATIO, bar=palette.USED),
            Column("Cost", self.cost("allocated", by), decimals=2),
            Column("Idle cost", self.cost("idle", by), decimals=2),
        ]


FLEET = Level("cluster", MODEL, chosen("source", "cluster"))
OWNERS = Level("owner", f"{MODEL}, owner_kind, owner", chosen("source", "cluster", "owner"))
