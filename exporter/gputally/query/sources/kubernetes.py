"""kube-state-metrics: capacity and requests, with use from dcgm-exporter where that is there."""

from gputally.query.gauges.integrate import gauge_source
from gputally.query.gauges.shares import constants, presence, with_model
from gputally.query.promql import Relabel, Scope, first_of, relabel, unless
from gputally.query.source import Expressions
from gputally.query.sources import dcgm

_ALLOCATABLE, _CAPACITY = "kube_node_status_allocatable", "kube_node_status_capacity"
_REQUESTS, _INIT_REQUESTS = (
    "kube_pod_container_resource_requests",
    "kube_pod_init_container_resource_requests",
)
_ANY_REQUESTS = "kube_pod(_init)?_container_resource_requests"
_GPUS = 'resource=~"(nvidia|amd)_com_(gpu|gpu_shared|mig_.*)"'
_WHOLE_GPUS = 'resource=~"nvidia_com_gpu(_shared)?"'
_PHASE, _ENDED = "kube_pod_status_phase", 'phase=~"Succeeded|Failed"'
_BOUND = 'node!=""'
_MAX_GPUS = 10_000  # or slots, of one pod or node; more is an impossible reading

_HAMI_CARDS = "hami_gpu_core_limit_ratio|GPUDeviceCoreLimit"
_HAMI_CORES = "hami_vgpu_core_allocated_ratio"

_NODE, _POD = "cluster, node", "cluster, namespace, pod"
_TO_NODE = tuple(Relabel.copy("node", label) for label in ("Hostname", "hostname"))
_TO_POD = tuple(Relabel.copy(label, f"exported_{label}") for label in ("namespace", "pod"))

_SLOTS_WARNING = (
    "GPUs are shared here (HAMi or time-slicing), so requests and capacity count slots, not cards:"
    " they are scaled to cards where the cards are known, and left out elsewhere."
)
_MAYBE_SLOTS_WARNING = (
    "Nodes offer at least twice the GPUs that dcgm-exporter sees, so requests and capacity may count slots,"
    " not cards: give its series the node's name as `Hostname` or `node`, or use --source dcgm."
)
_NO_PHASE_WARNING = (
    "No kube_pod_status_phase series for Succeeded and Failed was found, so finished pods count as holding"
    " their GPUs until they are deleted: scrape those series, and select only by labels that they have."
)
_EXCESS_WARNING = (
    "On {day} pods requested {hours} GPU-hours that their nodes did not have, which are left out."
)


def _largest(scope: Scope, name: str, labels: str, *matchers: str) -> str:
    return f"max by ({labels}, resource) ({scope.over('max', name, *matchers)} <= {_MAX_GPUS})"


def _in_gpus(scope: Scope, query: str) -> str:
    """A MIG instance weighs its share of a card of seven slices."""
    if not scope.has((_ALLOCATABLE, _CAPACITY, _ANY_REQUESTS), 'resource=~"nvidia_com_mig_.*"'):
        return query
    parts = {str(slices): f"{slices}/7" for slices in (1, 2, 3, 4, 7)}
    sliced = relabel(
        query, Relabel("part", "7"), Relabel("part", "$1", "resource", "nvidia_com_mig_([1-4])g.*")
    )
    return f"{sliced} * on (part) group_left () {constants('part', parts)}"


def _offered(scope: Scope, resources: str = _GPUS) -> str:
    """By node and resource."""
    return first_of(*(_largest(scope, name, _NODE, resources) for name in (_ALLOCATABLE, _CAPACITY)))


def _pods(scope: Scope) -> str:
    return scope.over("count", _ANY_REQUESTS, _GPUS, _BOUND)


def _requested(scope: Scope) -> str:
    """A pod holds the sum of its containers or its largest init container, from binding to its end."""
    container = f"{_POD}, node, container"
    apps, inits = (_largest(scope, name, container, _GPUS, _BOUND) for name in (_REQUESTS, _INIT_REQUESTS))
    both = first_of(f"sum by ({_POD}, node, resource) ({apps})", inits)
    size = f"sum by ({_POD}, node) ({_in_gpus(scope, f'max by ({_POD}, node, resource) ({both})')})"
    there = presence(
        scope,
        _pods,
        series=f"{container}, resource",
        entity=f"{_POD}, node",
        always=lambda when: when.over("count", _ALLOCATABLE, _GPUS),
    )
    ended = scope.over("sum", _PHASE, _ENDED)
    scrapes = f"max by ({_POD}) (sum by ({container}, resource) ({_pods(scope)}))"
    alive = first_of(f"1 - sum by ({_POD}) ({ended} > 0) / {scrapes}", f"group by ({_POD}) ({_pods(scope)})")
    return f"({size} * {there} * on ({_POD}) group_left () {alive} > 0)"


def _cards(scope: Scope) -> str:
    """What dcgm-exporter sees, by node."""
    return relabel(scope.over("count", (dcgm.UTIL, dcgm.ACTIVE)), *_TO_NODE)


def _hami(scope: Scope) -> str:
    """The clusters in which a request is surely not a card."""
    shared = 'resource=~"nvidia_com_gpu(cores|mem.*|_shared)"'
    own = (_HAMI_CARDS, f"{_HAMI_CORES}|vGPUCoreAllocated")
    signs = first_of(scope.over("count", own), scope.over("count", f"{_REQUESTS}|{_ALLOCATABLE}", shared))
    return f"group by (cluster) ({signs})"


def _cards_per_slot(scope: Scope) -> str:
    """For the nodes that offer at least twice their cards."""
    listed = relabel(scope.over("count", _HAMI_CARDS), Relabel.copy("node", "nodeid"))
    counted = first_of(
        f"count by ({_NODE}) (group by ({dcgm.CARD}, node) ({_cards(scope)}))",
        f"count by ({_NODE}) (group by ({_NODE}, device_uuid, deviceuuid) ({listed}))",
    )
    whole = _offered(scope, _WHOLE_GPUS)
    return f"({counted} / sum by ({_NODE}) ({whole}) <= 0.5)"


def _in_cards(scope: Scope, observed: str, allocated: str) -> tuple[str, str]:
    """Where GPUs are shared, a pod holds the cores that it asked for, else its slots' part of the cards."""

    def per_slot(nodes: str) -> str:
        unshared = f"group by ({_NODE}) ({nodes}) unless on (cluster) {_hami(scope)}"
        return first_of(_cards_per_slot(scope), unshared)

    granted = relabel(scope.over("max", _HAMI_CORES), *_TO_POD)
    asked = scope.over("max", _REQUESTS, 'resource="nvidia_com_gpucores"')
    cores = f"avg by ({_POD}) ({first_of(granted, asked)} > 0 <= 100) / 100"
    slots = (
        f"max by ({_POD}) (({_pods(scope)} > bool 0) * on ({_NODE}) group_left () {per_slot(_pods(scope))})"
    )
    return (
        f"({observed} * {per_slot(_offered(scope))})",
        f"({allocated} * on ({_POD}) group_left () {first_of(cores, slots)})",
    )


def _expressions(scope: Scope) -> Expressions:
    requested, slots = _requested(scope), f"sum by ({_NODE}) ({_in_gpus(scope, _offered(scope))})"
    # Requests outlive a node's GPUs. With no capacity series at all, there is nothing to hold them to.
    room = first_of(
        slots, unless(f"{_MAX_GPUS} * group by ({_NODE}) ({_pods(scope)})", "cluster", _offered(scope))
    )
    on_node = f"sum by ({_NODE}) ({requested})"
    observed = f"({slots} > 0)"
    allocated = f"({requested} * on ({_NODE}) group_left () clamp_max({room} / {on_node}, 1) > 0)"
    cautions = [
        (f"{on_node} - {first_of(room, f'0 * group by ({_NODE}) ({_pods(scope)})')} > 0", _EXCESS_WARNING)
    ]
    if not scope.has(_PHASE, _ENDED):
        cautions.append((allocated, _NO_PHASE_WARNING))
    if scope.finds(_hami) or scope.finds(_cards_per_slot):
        observed, allocated = _in_cards(scope, observed, allocated)
        cautions.append((first_of(_hami(scope), _cards_per_slot(scope)), _SLOTS_WARNING))
    used, unmeasured = "", allocated
    found = dcgm.devices(scope)
    if found.layers:
        cards, offered = _cards(scope), _offered(scope)
        matched = f"({cards} and on ({_NODE}) {offered})"
        models = f"topk by ({_NODE}) (1, group by ({_NODE}, modelName) ({matched}))"
        # An owner's use must have the model that its requests get.
        used = dcgm.shares(scope, found)[1]
        used = with_model(used and relabel(used, *_TO_NODE), models, cards)
        unmeasured = with_model(
            f"{allocated} * on ({_POD}) group_left () {_unread(scope)}", models, _pods(scope)
        )
        observed = with_model(observed, models, offered)
        allocated = with_model(allocated, models, _pods(scope))
        counted = f"count by (cluster) (group by ({dcgm.CARD}) ({cards}))"
        unmatched = f"sum by (cluster) ({slots}) >= 2 * {counted} unless on (cluster) {matched}"
        cautions.append((unmatched, _MAYBE_SLOTS_WARNING))
    return Expressions(
        observed,
        allocated,
        used,
        unmeasured,
        allocation_known=observed,
        naming=(*dcgm.naming(scope), Relabel("uuid", ""), Relabel("gpu", "")),
        cautions=tuple(cautions),
    )


def _unread(scope: Scope) -> str:
    """The part of each pod's GPUs that has no reading: by its own series, else by its node's."""
    shown = scope.over("count", (dcgm.UTIL, dcgm.MEMORY))
    flags = first_of(f"0 * {dcgm.readable(scope)}", f"{shown} > bool 0")
    nodes = f"group by ({_NODE}) ({_pods(scope)})"
    # Where dcgm-exporter knows no node by its name, the cluster's use is still known as a whole.
    matched = f"{_cards(scope)} and on ({_NODE}) {scope.over('count', _ALLOCATABLE, _GPUS)}"
    nameless = f"{dcgm.readable(scope)} unless on (cluster) ({matched})"
    by_node = first_of(
        f"avg by ({_NODE}) ({relabel(flags, *_TO_NODE)})", f"0 * {nodes} and on (cluster) ({nameless})", nodes
    )
    by_pod = f"avg by ({_POD}) ({relabel(flags, *_TO_POD)})"
    return first_of(
        by_pod, f"max by ({_POD}) (({_pods(scope)} > bool 0) * on ({_NODE}) group_left () {by_node})"
    )


SOURCE = gauge_source(
    "kubernetes",
    "From kube-state-metrics, with use from dcgm-exporter where that is there.",
    series=(_ALLOCATABLE, _REQUESTS),
    markers=lambda scope: [scope.series(name, _GPUS) for name in (_ALLOCATABLE, _CAPACITY, _REQUESTS)],
    expressions=_expressions,
)
