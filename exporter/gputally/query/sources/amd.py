"""AMD's device-metrics-exporter."""

from gputally.query.gauges.integrate import gauge_source
from gputally.query.gauges.shares import Devices, Layer, watts
from gputally.query.promql import Name, Relabel, Scope, first_of, unless
from gputally.query.source import Expressions

_ACTIVITY = "gpu_gfx_activity"
_CARD = "cluster, hostname, serial_number"
_UNIT = f"{_CARD}, gpu_id, gpu_partition_id"
_FURTHER, _FIRST = 'gpu_partition_id=~"[1-9][0-9]*"', 'gpu_partition_id!~"[1-9][0-9]*"'
_IDENTITY = f"{_CARD}, gpu_id, gpu_uuid, card_model, card_series"

# Where no workload has the GPU, `pod` and `namespace` may be the exporter's own.
_NO_WORKLOAD = "|.*metrics-exporter.*"
_UNOWNED = f'pod=~"{_NO_WORKLOAD}",exported_namespace="",job_user="",job_id=""'
_NAMING = (
    Relabel("owner", "$1", "namespace", "(.*)"),
    Relabel("owner", "", "pod", _NO_WORKLOAD),
    Relabel.copy("owner", "exported_namespace"),
    Relabel("owner_kind", "kubernetes", "owner", ".+"),
    *(Relabel.copy("owner", label) for label in ("job_id", "job_user")),
    *(Relabel("owner_kind", "slurm", label, ".+") for label in ("job_id", "job_user")),
    Relabel.copy("uuid", "gpu_uuid"),
    Relabel("uuid", "$1", "serial_number", "(.*[1-9].*)"),  # partitions share it, and not the uuid
    Relabel.copy("gpu_model", "card_model"),
    Relabel.copy("gpu_model", "card_series"),
    Relabel.copy("node", "hostname"),
    Relabel.copy("gpu", "gpu_id"),
)


def _field(scope: Scope, name: str) -> Name:
    """A site may give the names a prefix, and the day on which it does has both."""
    both = (name, f".+_{name}")
    return both if scope.probe and all(map(scope.has, both)) else f"(.+_)?{name}"


def _expressions(scope: Scope) -> Expressions:
    activity, memory = _field(scope, _ACTIVITY), _field(scope, "gpu_used_vram")
    busy = _field(scope, "gpu_gfx_busy_instantaneous")

    def further(when: Scope) -> str:
        return first_of(*(when.over("count", name, _FURTHER) for name in (memory, activity)))

    def whole(when: Scope, query: str) -> str:
        return unless(query, _CARD, further(when)) if partitioned else query

    def split(when: Scope, query: str) -> str:
        return f"({query} and on ({_CARD}) {further(when)})"

    def unread(when: Scope, query: str) -> str:
        return unless(split(when, query), _UNIT, when.over("count", busy))

    def per_card(samples: str) -> str:
        partitions = f"1 + count by ({_CARD}) (group by ({_UNIT}) ({further(scope)}))"
        counts = first_of(partitions, f"group by ({_CARD}) ({first})")
        return f"({samples} * on ({_CARD}) group_left () {counts})"

    first = scope.over("count", activity, _FIRST)
    partitioned = scope.finds(further)
    # A partitioned card has one activity, on its first partition, which says nothing of each one's.
    layers = [Layer(activity, "", 100, whole)]
    if partitioned:
        layers += [
            Layer(busy, "", 100, split),
            Layer(memory, "", None, unread),
            Layer(activity, "", None, unread),
        ]
    found = Devices(scope, layers, signs=layers[:2], unit=_UNIT, unowned=_UNOWNED, memory=memory)
    observed = f"group by ({_IDENTITY}) ({first})"
    power = tuple(
        f"{prefix}gpu_{name}" for name in ("package_power", "power_usage") for prefix in ("", ".+_")
    )
    drawn = watts(scope, _IDENTITY, energy=_field(scope, "gpu_energy_consumed"), per_joule=10**6, power=power)
    return Expressions(
        observed,
        *(found.shares(per_card) if partitioned else found.shares()),
        allocation_known=observed,
        naming=_NAMING,
        watts=f"{drawn} and {observed}" if drawn and partitioned else drawn,
    )


SOURCE = gauge_source(
    "amd",
    "From AMD's device-metrics-exporter.",
    series=(_ACTIVITY,),
    markers=lambda scope: [scope.series(_ACTIVITY), scope.series(f".+_{_ACTIVITY}")],
    expressions=_expressions,
)
