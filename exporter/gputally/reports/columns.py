"""The columns of the report's tables. Their keys and titles are public: add, but rename nothing."""

from gputally.reports.table import Column, Kind

# The first four are those of the Run:ai report, whose readers go by title or by position.
TIMELINE = (
    Column("timestamp", "Timestamp", Kind.TIME),
    Column("allocated_gpus", "Allocated GPUs", Kind.AMOUNT),
    Column("used_gpus", "Used GPUs", Kind.AMOUNT),
    Column("gpu_count", "GPU Count", Kind.AMOUNT),
    Column("local_time", "Local Time", Kind.LOCAL_TIME),
    Column("utilization_percent", "Utilization %", Kind.AMOUNT),
    Column("unmeasured_gpus", "Unmeasured GPUs", Kind.AMOUNT),
    Column("share_with_data", "Share With Data", Kind.RATIO),
)

_PLACE = (Column("site", "Site", optional=True), Column("cluster", "Cluster", optional=True))
_ALLOCATED = Column("allocated_gpu_hours", "Allocated GPU-hours", Kind.AMOUNT)
_SPLIT = (
    _ALLOCATED,
    Column("used_gpu_hours", "Used GPU-hours", Kind.AMOUNT),
    Column("idle_gpu_hours", "Idle GPU-hours", Kind.AMOUNT),
    Column("unmeasured_gpu_hours", "Unmeasured GPU-hours", Kind.AMOUNT),
)
_USED_RATIO = Column("used_ratio", "Use of allocation", Kind.RATIO)
_ENERGY = Column("energy_kwh", "Energy (kWh)", Kind.AMOUNT)
_COST = Column("cost", "Cost", Kind.MONEY)
_IDLE_COST = Column("idle_cost", "Idle cost", Kind.MONEY)
_UNPRICED = Column("unpriced_gpu_hours", "Unpriced GPU-hours", Kind.AMOUNT, optional=True)
_HELD = (*_SPLIT, _USED_RATIO, _ENERGY, _COST, _IDLE_COST, _UNPRICED)
_FLEET = (
    Column("observed_gpu_hours", "Observed GPU-hours", Kind.AMOUNT),
    *_SPLIT,
    Column("free_gpu_hours", "Free GPU-hours", Kind.AMOUNT),
    _USED_RATIO,
    _ENERGY,
    _COST,
    _IDLE_COST,
    Column("free_cost", "Free cost", Kind.MONEY),
    _UNPRICED,
)
_COVERAGE = Column("coverage", "Coverage", Kind.RATIO)

TOTALS = (
    *_FLEET,
    Column("used_cost", "Used cost", Kind.MONEY),
    Column("unmeasured_cost", "Unmeasured cost", Kind.MONEY),
    _COVERAGE,
)

# By each table's key in the JSON file, in the order of the sheets.
TABLES = {
    "owners": (
        "Owners",
        (
            Column("owner", "Owner"),
            Column("owner_kind", "Kind"),
            Column("team", "Team", optional=True),
            *_HELD,
        ),
    ),
    "teams": ("Teams", (Column("team", "Team"), Column("owners", "Owners", Kind.COUNT), *_HELD)),
    "gpus": (
        "GPUs",
        (
            *_PLACE,
            Column("host", "Host"),
            Column("gpu", "GPU"),
            Column("gpu_model", "GPU model"),
            *_FLEET,
            Column("uuid", "UUID"),
        ),
    ),
    "gpu_models": (
        "GPU models",
        (
            *_PLACE,
            Column("gpu_model", "GPU model"),
            Column("price_per_hour", "Price per GPU-hour", Kind.PRICE),
            *_FLEET,
        ),
    ),
    "days": (
        "Days",
        (
            Column("day", "Day", Kind.DATE),
            Column("hours", "Hours", Kind.AMOUNT),
            Column("gpus_seen", "GPUs seen", Kind.COUNT),
            _COVERAGE,
            *_FLEET,
        ),
    ),
    "models": (
        "Models",
        (
            Column("model", "Model"),
            Column("pool", "Pool"),
            Column("engine", "Engine"),
            Column("prompt_tokens", "Prompt tokens", Kind.COUNT),
            Column("generated_tokens", "Generated tokens", Kind.COUNT),
            *_SPLIT[:2],
            _ENERGY,
            _COST,
            Column("joules_per_token", "Joules per token", Kind.AMOUNT),
            Column("cost_per_million_tokens", "Cost per million tokens", Kind.PRICE),
            _UNPRICED,
        ),
    ),
}
