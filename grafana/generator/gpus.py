from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.dashboard import Dashboard

from gputally.common import palette
from gputally.series import Metric, gpus
from grafana.generator.frame import dashboard, narrowed, narrowing
from grafana.generator.panels import RATIO, TROUBLE, Column, Limits, figure, graph, listing
from grafana.generator.usage import IN_HOURS, points

CARD = "cluster, instance, gpu, gpu_model"
HOLDER = f"{CARD}, owner_kind, owner, workload"
VARIABLES = ("job", "instance", "gpu")
LEGEND = "{{instance}} #{{gpu}}"
HEAT: Limits = {80: "orange", 88: "red"}


def _series(metric: Metric, *matchers: str) -> str:
    return narrowed(metric.name, VARIABLES, *matchers)


def _now(metric: Metric, *matchers: str, by: str = CARD) -> str:
    """The maximum, since a card that is scraped twice is still one card."""
    return f"max by ({by}) ({_series(metric, *matchers)})"


def _rate(metric: Metric, *matchers: str) -> str:
    return f"max by ({CARD}) (rate({_series(metric, *matchers)}[$__rate_interval]))"


def _events(metric: Metric, *matchers: str, by: str = CARD) -> str:
    return f"round(max by ({by}) (increase({_series(metric, *matchers)}[$__range])))"


def build() -> Dashboard:
    up, slowed = _now(gpus.GPU_UP), _now(gpus.GPU_SLOWED, 'reason=~"thermal|hardware"')
    memory = f"{_now(gpus.GPU_MEMORY_USED)}\n/ {_now(gpus.GPU_MEMORY_CAPACITY)}"
    xids, ecc = (
        _events(gpus.GPU_XID_ERRORS, by=f"{CARD}, xid"),
        _events(gpus.GPU_ECC_ERRORS, 'error="uncorrected"'),
    )
    repair = f"2 * ({_now(gpus.GPU_REPAIR_FAILED)} == 1)\nor {_now(gpus.GPU_REPAIR_PENDING)}"
    use = (
        f"{_rate(gpus.GPU_USED)}\n/ ({_rate(gpus.GPU_OBSERVED)} > 0)\nunless {_rate(gpus.GPU_UNMEASURED)} > 0"
    )
    corrected = 'error="corrected"'
    failing = f"max by ({CARD}) (increase({_series(gpus.GPU_ECC_ERRORS, corrected)}[$__range] @ end())) > 0"
    held = _now(gpus.HOLDER_INFO, by=HOLDER)
    place = {"cluster": "Cluster", "instance": "Instance", "gpu": "GPU", "gpu_model": "Model"}
    return dashboard(
        "GPUs",
        "Is each card healthy, and who is on it?",
        since="24h",
        variables=narrowing(VARIABLES, gpus.GPU_UP.name),
        panels=[
            figure("Cards that answer", "At the end of the range.", f"sum({up})"),
            figure(
                "Cards down", "Lost or hung, on hosts that are scraped.", f"sum(1 - {up})", limits=TROUBLE
            ),
            figure(
                "Cards slowed",
                "By heat or a hardware brake. A power limit does not count.",
                f"sum({slowed})",
                limits=TROUBLE,
            ),
            figure(
                "Hottest card",
                "At the end of the range.",
                f"max({_now(gpus.GPU_TEMPERATURE)})",
                units.Celsius,
                limits=HEAT,
            ),
            figure(
                "XID errors", "Over the range. Only NVML reports them.", f"sum({xids})", limits=TROUBLE
            ).no_value("none seen"),
            figure("Uncorrected memory errors", "Over the range.", f"sum({ecc})", limits=TROUBLE),
            listing(
                "Cards",
                "At the end of the range, with the errors of the whole range. A blank is unknown.",
                place,
                [
                    Column("State", f"1 - {up}", words=("up", "down"), limits=TROUBLE),
                    Column("Use", _now(gpus.GPU_UTILIZATION), RATIO, bar=palette.USED),
                    Column("Memory", memory, RATIO, bar="blue"),
                    Column("Heat", _now(gpus.GPU_TEMPERATURE), units.Celsius, limits=HEAT),
                    Column("Power", _now(gpus.GPU_POWER), units.Watt),
                    Column("Slowed", slowed, words=("no", "yes"), limits=TROUBLE),
                    Column("XID errors", f"sum by ({CARD}) ({xids})", limits=TROUBLE),
                    Column("Uncorrected", ecc, limits=TROUBLE),
                    Column("Repair", repair, words=("none", "pending", "failed"), limits=TROUBLE),
                ],
                sort_by=["State", "Heat"],
                height=11,
            ),
            listing(
                "Who is on them",
                "At the end of the range. Held is the workload's time on the card within the range.",
                place | {"owner": "Owner", "owner_kind": "Kind", "workload": "Workload"},
                [
                    Column("Held", f"{points(held)}\n{IN_HOURS}\nand {held}", "suffix:h", decimals=1),
                    Column("Use", _now(gpus.HOLDER_UTILIZATION, by=HOLDER), RATIO, bar=palette.USED),
                    Column("Memory", _now(gpus.HOLDER_MEMORY, by=HOLDER), units.BytesIEC, decimals=1),
                ],
                sort_by=["Held"],
                height=11,
            ),
            graph(
                "Utilisation", "From the ledger, so no burst falls between two scrapes.", {LEGEND: use}, RATIO
            ).max(1),
            graph("Memory in use", "Of each card's memory.", {LEGEND: memory}, RATIO).max(1),
            graph("Temperature", "Of the chip.", {LEGEND: _now(gpus.GPU_TEMPERATURE)}, units.Celsius),
            graph("Power", "From the energy counter.", {LEGEND: _rate(gpus.GPU_ENERGY)}, units.Watt),
            graph(
                "Clock",
                "Of the compute cores. An idle card lowers it.",
                {LEGEND: _now(gpus.GPU_SM_CLOCK)},
                units.Hertz,
            ),
            graph(
                "Corrected memory errors per hour",
                "Only cards that had any. A rise often comes before a failure.",
                {LEGEND: f"3600 * {_rate(gpus.GPU_ECC_ERRORS, corrected)}\nand {failing}"},
            ),
        ],
    )
