"""NVIDIA's dcgm-exporter."""

import re
from collections.abc import Callable

from gputally.query.gauges.integrate import gauge_source
from gputally.query.gauges.shares import Devices, Layer, constants, watts
from gputally.query.promql import Name, Relabel, Scope, first_of, relabel, unless
from gputally.query.selectors import string
from gputally.query.source import Expressions


def _field(name: str) -> str:
    """With --use-old-namespace, names are in lower case and `UUID` is `uuid`."""
    return f"(?i){name}"


UTIL = _field("DCGM_FI_DEV_GPU_UTIL")
ACTIVE = _field("DCGM_FI_PROF_GR_ENGINE_ACTIVE")
MEMORY = _field("DCGM_FI_DEV_FB_USED")

CARD = "cluster, UUID, uuid"
_UNIT = f"{CARD}, modelName, GPU_I_ID, GPU_I_PROFILE"
_MIG, _WHOLE = 'GPU_I_ID!=""', 'GPU_I_ID=""'
_SLICED, _NO_POD = 'vgpu!=""', 'vgpu=""'
_EXPORTER = ".*dcgm.*exporter.*"


def _unless_in(key: str, name: Name, matcher: str) -> Callable[[Scope, str], str]:
    def narrowed(scope: Scope, query: str) -> str:
        return unless(query, key, scope.over("count", name, matcher)) if scope.has(name, matcher) else query

    return narrowed


# Under MIG a card's own utilisation is absent or 0, and only the profiling field tells an instance's.
_LAYERS = (
    Layer(ACTIVE, _MIG, 1),
    Layer((MEMORY, UTIL), _MIG, None, _unless_in(f"{CARD}, GPU_I_ID", ACTIVE, _MIG)),
    Layer(UTIL, _WHOLE, 100, _unless_in(CARD, (ACTIVE, MEMORY), _MIG)),
    Layer(ACTIVE, _WHOLE, 1, _unless_in(CARD, UTIL, _WHOLE)),
)
# The cards that have fewer than seven slices.
_SLICES = {4: r"A30|RTX.PRO.6000", 2: r"RTX.PRO.(?:5000|4500)"}


def _no_workload(scope: Scope) -> str:
    """Unless its labels are honoured, `pod` and `namespace` are the exporter's own, on idle GPUs too.

    A report also knows an exporter of another name: a pod of its DaemonSet has named a workload.
    """
    pods = {labels.get("pod", "") for labels in scope.indexed if labels.get("exported_pod")}
    stems = {found[1] for pod in pods if (found := re.fullmatch(r"([a-z0-9.-]+)-[a-z0-9]+", pod))}
    others = (f"{stem}-[a-z0-9]+" for stem in sorted(stems) if not re.fullmatch(_EXPORTER, stem))
    return "|".join(("", _EXPORTER, *others))


def naming(scope: Scope) -> tuple[Relabel, ...]:
    return (
        Relabel("owner", "$1", "namespace", "(.*)"),
        Relabel("owner", "", "pod", _no_workload(scope)),
        Relabel.copy("owner", "pod_namespace"),
        Relabel.copy("owner", "exported_namespace"),
        Relabel("owner_kind", "kubernetes", "owner", ".+"),
        Relabel.copy("owner", "hpc_job"),
        Relabel("owner_kind", "slurm", "hpc_job", ".+"),
        Relabel.copy("owner", "userid"),  # Princeton's fork
        Relabel("owner_kind", "slurm", "userid", ".+"),
        Relabel.copy("uuid", "UUID"),
        Relabel.copy("gpu_model", "modelName"),
    )


def devices(scope: Scope) -> Devices:
    signs = Layer(UTIL, "", 100), Layer(ACTIVE, "", 1)
    unowned = (
        f'pod=~{string(_no_workload(scope))},exported_namespace="",pod_namespace="",hpc_job="",userid=""'
    )
    return Devices(scope, _LAYERS, signs=signs, unit=_UNIT, unowned=unowned, memory=MEMORY)


def shares(scope: Scope, found: Devices) -> tuple[str, str, str]:
    """Allocated, used and unmeasured."""
    has_mig = any(layer.matcher == _MIG for layer in found.layers)
    allocated, used, unmeasured = found.shares(_per_card) if has_mig else found.shares()
    if not scope.has(UTIL, _SLICED):
        return allocated, used, unmeasured
    cards, held, worked = _with_own_readings(scope)
    allocated, used, unmeasured = (unless(query, CARD, cards) for query in (allocated, used, unmeasured))
    return first_of(held, allocated), first_of(worked, used), unmeasured


def readable(scope: Scope) -> str:
    """The series that give a possible utilisation."""
    return first_of(f"{scope.over('max', UTIL, _WHOLE)} <= 100", f"{scope.over('max', ACTIVE)} <= 1")


def _per_card(samples: str) -> str:
    """A MIG instance weighs its share of the card's compute slices."""
    sliced = relabel(
        samples, Relabel("slices", "all"), Relabel("slices", "$1", "GPU_I_PROFILE", "(?:.*[.])?([1-7])g[.].*")
    )
    named = relabel(
        f'label_join({sliced}, "of", ":", "slices", "modelName")',
        Relabel("part", "1"),
        Relabel("part", "$1/7", "of", "(.):.*"),
        *(
            Relabel("part", f"$1/{size}", "of", rf"(.):.*\b(?:{cards})\b.*")
            for size, cards in _SLICES.items()
        ),
    )
    parts = [
        "1",
        *(f"{count}/{size}" for size in (7, *_SLICES) for count in (1, 2, 3, 4, 7) if count <= size),
    ]
    return f"({named} / on (part) group_left () {constants('part', {part: part for part in parts})})"


def _with_own_readings(scope: Scope) -> tuple[str, str, str]:
    """The time-sliced cards that have a reading beside each pod's own, and their allocation and use."""

    def together(when: Scope) -> str:
        card, pods = (f"max by ({CARD}) ({when.timestamp(UTIL, which)})" for which in (_NO_POD, _SLICED))
        return f"{card} == {pods}"

    def of_card(query: str, function: str = "sum") -> str:
        return f"{function} by ({CARD}) ({query})"

    def split(amount: str, weights: str) -> str:
        share = f"{weights} / on ({CARD}) group_left () {of_card(weights)}"
        return f"({share} * on ({CARD}) group_left () {amount})"

    use = f"{of_card(scope.over('avg', UTIL, _NO_POD) + ' >= 0 <= 100', 'avg')} / 100"
    samples = scope.over("count", UTIL, _SLICED)
    present = f"clamp_max({of_card(samples)} / {of_card(scope.over('count', UTIL, _NO_POD))}, 1)"
    # The samples break the tie when no pod has any use of its own.
    weights = f"({scope.over('sum', UTIL, _SLICED)} + {samples} / 1e6)"
    cards = f"({use} and {first_of(together(scope), together(scope.earlier))} and {of_card(samples)})"
    used = split(cards, weights)
    return cards, f"{used} + {split(f'clamp_min({present} - {use}, 0)', samples)}", used


def _expressions(scope: Scope) -> Expressions:
    found = devices(scope)
    observed = f"group by ({CARD}, modelName) ({found.samples(scope)})" if found.layers else ""
    return Expressions(
        observed,
        *shares(scope, found),
        allocation_known=observed,
        naming=naming(scope),
        watts=watts(
            scope,
            CARD,
            energy=_field("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"),
            per_joule=1000,
            power=_field("DCGM_FI_DEV_POWER_USAGE"),
        ),
    )


SOURCE = gauge_source(
    "dcgm",
    "From NVIDIA's dcgm-exporter.",
    series=("DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"),
    markers=lambda scope: [scope.series(UTIL), scope.series(ACTIVE), scope.series(MEMORY, _MIG)],
    expressions=_expressions,
)
