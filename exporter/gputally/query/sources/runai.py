"""Run:ai, in its three generations of names. Where a cluster has several, the newest counts."""

from gputally.query.gauges.integrate import gauge_source
from gputally.query.gauges.shares import possible, presence, with_model
from gputally.query.promql import Relabel, Scope, first_of, unless
from gputally.query.source import Expressions

_PER_POD, _PER_PROJECT = "runai_allocated_gpu_count_per_pod", "runai_allocated_gpu_count_per_project"
_PER_JOB = "runai_job_allocated_gpus"
_PER_GROUP, _PHASE = "runai_allocated_gpus", "runai_pod_group_phase_with_info"
_WITHOUT_NODES = (_PER_PROJECT, _PER_JOB, _PER_GROUP)
_USE = ("runai_gpu_utilization_per_gpu", "runai_gpu_utilization_with_pod_info", "runai_node_gpu_utilization")
_USE_PER_POD = "runai_gpu_utilization_per_pod_per_gpu"
_COUNT, _MIG_COUNT = "runai_gpu_count_per_node", "runai_mig_mode_gpu_count"
_ONE_FOR_EACH_GPU = (
    "runai_last_gpu_utilization_time_per_gpu",
    "runai_gpu_last_active_time",
    "runai_node_gpu_last_not_idle_time",
    *_USE,
)
# These are there while the scheduler is scraped, also when nothing runs.
_SCHEDULER = ("runai_project_info", "runai_project_guaranteed_gpus", "runai_allocated_gpu_count_per_node")

_NODE, _GPU = "cluster, node", "cluster, node, gpu"
_MAX_GPUS = 100_000  # of one job or node; more is an impossible reading
_MAX_SUM = 100 * 1000  # of a window's percentages
_WITH_POD = 'pod_namespace!=""'
_NAMING = (
    Relabel("owner", "$1", "pod_namespace", "(?:runai-)?(.*)"),
    Relabel.copy("owner", "project"),
    Relabel("owner_kind", "kubernetes", "owner", ".+"),
    Relabel.copy("gpu_model", "modelName"),
    Relabel("gpu", ""),  # no series says which GPU an allocation is on, so a node is the finest grain
)


def _size(scope: Scope, name: str, labels: str) -> str:
    return f"max by ({labels}) ({scope.over('max', name)} >= 0 <= {_MAX_GPUS})"


def _mean(scope: Scope, name: str, identity: str, labels: str = "") -> str:
    """A gauge of each job's GPUs, weighed by the part of the window in which it was there."""
    if not scope.has(name):
        return ""
    entity = f"cluster, {identity}"
    there = presence(scope, lambda when: when.over("count", name), series=entity, entity=entity)
    means = f"avg by ({entity}{labels}) ({scope.over('avg', name)} >= 0 <= {_MAX_GPUS})"
    # A job whose labels change is in the window twice.
    return f"topk by ({entity}) (1, {means}) * on ({entity}) group_left () {there}"


def _running_groups(scope: Scope) -> str:
    if not scope.has(_PER_GROUP):
        return ""
    group, running = "cluster, pod_group_uuid", 'phase="Running"'
    there = presence(
        scope, lambda when: when.over("count", _PHASE), series=f"{group}, phase", entity=f"{group}, phase"
    )
    share = f"sum by ({group}, phase) ({scope.over('sum', _PHASE, running)})"
    share += f" / sum by ({group}, phase) ({scope.over('count', _PHASE, running)}) * {there}"
    size = f"topk by ({group}) (1, {_size(scope, _PER_GROUP, f'{group}, project')})"
    return f"{size} * on ({group}) group_left () ({share})"


def _known(scope: Scope) -> str:
    def clusters(*names: str) -> str:
        return f"group by (cluster) ({scope.over('count', names)})"

    groups, phases = clusters(_PER_GROUP), clusters(_PHASE)
    idle = f"{clusters(*_SCHEDULER)} unless {groups}"
    return first_of(clusters(_PER_POD, _PER_PROJECT, _PER_JOB), f"{groups} and {phases}", idle)


def _use(scope: Scope) -> tuple[str, str, str]:
    """Used GPUs, held GPUs with an impossible reading, and the samples of utilisation."""
    names = [name for name in _USE if scope.has(name)] or list(_USE[:1])

    def over(function: str, *matchers: str) -> str:
        newer = [scope.over("count", name) for name in names]
        layers = (
            unless(scope.over(function, name, *matchers), _NODE, *newer[:age])
            for age, name in enumerate(names)
        )
        return first_of(*layers)

    def share(amount: str) -> str:
        return f"{amount} / on ({_GPU}) group_left () sum by ({_GPU}) ({over('count')})"

    readings = possible(over("sum"), over("max"), 100)
    broken, samples = f"({over('count')} unless {readings})", scope.over("count", tuple(names))
    if not scope.has(_USE_PER_POD):
        return (
            f"{share(readings)} / 100",
            share(f"({broken} and {scope.over('count', tuple(names), _WITH_POD)})"),
            samples,
        )
    pods = scope.over("count", _USE_PER_POD)

    def of_pods(amount: str, weights: str, *matchers: str) -> str:
        """A GPU that no pod's series names keeps its own series."""
        weights = first_of(weights, unless(scope.over("count", tuple(names), *matchers), _GPU, pods))
        shares = f"{weights} / on ({_GPU}) group_left () sum by ({_GPU}) ({weights})"
        return f"{shares} * on ({_GPU}) group_left () sum by ({_GPU}) ({amount})"

    # The samples break the tie when no pod has any use of its own.
    own_use = first_of(f"{scope.over('sum', _USE_PER_POD)} > 0 < {_MAX_SUM}", f"{pods} / 1e6")
    return of_pods(f"{share(readings)} / 100", own_use), of_pods(share(broken), pods, _WITH_POD), samples


def _models(scope: Scope) -> str:
    """Each node's model, in the clusters whose allocations name their nodes."""
    if not scope.has(_COUNT, 'modelName!=""'):
        return ""
    models = f"topk by ({_NODE}) (1, group by ({_NODE}, modelName) ({scope.over('count', _COUNT)}))"
    nowhere = f"{scope.over('max', _WITHOUT_NODES)} > 0 unless on (cluster) {scope.over('count', _PER_POD)}"
    return f"({models} unless on (cluster) ({nowhere}))"


def _expressions(scope: Scope) -> Expressions:
    listed = tuple(name for name in _ONE_FOR_EACH_GPU if scope.has(name))
    counted = f"count by ({_NODE}) (group by ({_GPU}) ({scope.over('count', listed)}))" if listed else ""
    observed = first_of(_size(scope, _COUNT, _NODE), f"{_size(scope, _MIG_COUNT, _NODE)} > 0", counted)
    models, pods = _models(scope), scope.over("count", _PER_POD)
    observed = with_model(observed, models, observed)
    per_pod = with_model(
        _mean(scope, _PER_POD, "pod_uuid, pod_name", ", pod_namespace, project, node"), models, pods
    )
    others = first_of(
        _mean(scope, _PER_PROJECT, "project"),
        unless(_mean(scope, _PER_JOB, "job_uuid", ", project"), "cluster", scope.over("count", _PER_PROJECT)),
        unless(_running_groups(scope), "cluster", scope.over("count", (_PER_PROJECT, _PER_JOB))),
    )
    used, impossible, samples = _use(scope)
    unmeasured = first_of(
        unless(per_pod, _NODE, samples),
        unless(others, "cluster", pods, samples),
        with_model(impossible, models, samples),
    )
    return Expressions(
        observed,
        first_of(per_pod, unless(others, "cluster", pods)),
        with_model(used, models, samples),
        unmeasured,
        allocation_known=f"{observed} and on (cluster) {_known(scope)}",
        naming=_NAMING,
    )


_MARKERS = (_PER_POD, *_WITHOUT_NODES, _COUNT, *_ONE_FOR_EACH_GPU)

SOURCE = gauge_source(
    "runai",
    "From Run:ai.",
    series=(_PER_POD, _PER_JOB, _PER_GROUP, *_USE),
    markers=lambda scope: [scope.series(name) for name in _MARKERS],
    expressions=_expressions,
)
