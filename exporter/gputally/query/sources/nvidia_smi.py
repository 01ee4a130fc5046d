"""nvidia_gpu_exporter. Owners come from its optional series of processes and of Slurm jobs."""

from gputally.query.gauges.integrate import gauge_source
from gputally.query.gauges.shares import busy_share, possible, watts
from gputally.query.promql import Relabel, Scope, first_of, relabel, unless
from gputally.query.source import Expressions

_INFO = "nvidia_smi_gpu_info"
_UTILIZATION = "nvidia_smi_utilization_gpu_ratio"
_PROCESS = "nvidia_smi_compute_app_info"
_JOB = "nvidia_smi_slurm_job_info"
_CARD = "cluster, uuid"

# The later an owner's label is here, the more it counts.
_OWNERS = (
    ("service", "systemd_unit", r"(.+)\.service"),
    ("container", "container_id", "(.{1,12}).*"),
    ("slurm", "job_id", "(.+)"),
    ("slurm", "user", "(.+)"),
)
_NAMING = (
    Relabel("owner", ""),
    *(Relabel("owner", "$1", label, pattern) for _, label, pattern in _OWNERS),
    *(Relabel("owner_kind", kind, label, pattern) for kind, label, pattern in _OWNERS),
    Relabel.copy("gpu_model", "name"),
    Relabel.copy("gpu", "index"),
)


def _expressions(scope: Scope) -> Expressions:
    def of_card(query: str) -> str:
        return f"sum by ({_CARD}) ({query})"

    def use(function: str) -> str:
        return scope.over(function, _UTILIZATION)

    def present(name: str, label: str) -> str:
        samples = f"sum by ({_CARD}, {label}) ({scope.over('count', name)})"
        return f"max by ({_CARD}) ({samples}) / {of_card(seen)}" if scope.has(name) else ""

    seen = first_of(listed := scope.over("count", _INFO), unless(use("count"), _CARD, listed))
    observed = f"group by ({_CARD}, name) ({seen})"
    readings = possible(use("sum"), use("max"), 1)
    worked = f"({of_card(readings)} / {of_card(use('count') + ' and ' + readings)})"
    busy = busy_share(use, f"{scope.over('min', 'nvidia_smi_memory_used_bytes')} / {1 << 20}", _CARD)
    signs = {"job": present(_JOB, "job_id"), "process": present(_PROCESS, "pid"), "activity": busy}
    signed = first_of(*(relabel(query, Relabel("sign", sign)) for sign, query in signs.items() if query))
    held = f"clamp_max(max by ({_CARD}) ({signed}), 1)"
    # A card is split equally between its jobs, else between its processes by their memory.
    jobs = scope.over("count", _JOB) if signs["job"] else ""
    processes = scope.over("count", _PROCESS) if signs["process"] else ""
    memory = processes and f"{scope.over('sum', 'nvidia_smi_compute_app_used_memory_bytes')} > 0"
    weights = first_of(
        jobs, unless(first_of(memory, processes), _CARD, jobs), unless(observed, _CARD, jobs, processes)
    )

    def split(amount: str) -> str:
        shares = f"{weights} / on ({_CARD}) group_left () {of_card(weights)}"
        return f"{shares} * on ({_CARD}) group_left (name) ({observed} * on ({_CARD}) group_left () {amount})"

    return Expressions(
        observed,
        split(held),
        split(worked),
        split(f"({held} unless {worked})"),
        allocation_known=observed,
        naming=_NAMING,
        watts=watts(
            scope,
            _CARD,
            energy="nvidia_smi_energy_joules_total",
            per_joule=1,
            power="nvidia_smi_power_draw_watts",
        ),
    )


SOURCE = gauge_source(
    "nvidia-smi",
    "From nvidia_gpu_exporter.",
    series=(_INFO,),
    markers=lambda scope: [scope.series(_INFO), scope.series(_UTILIZATION)],
    expressions=_expressions,
)
