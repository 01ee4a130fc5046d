"""What a source knows about one day. Reports are built from these, and the archive stores them.

None always means unknown. Nothing here is priced, so that any period can be priced again.
"""

import datetime

import msgspec


class Hours(msgspec.Struct, kw_only=True):
    """Idle is allocated less used and unmeasured. Where `used` is None, all allocated time is unmeasured."""

    cluster: str = ""
    gpu_model: str = ""
    allocated_gpu_hours: float | None = None
    used_gpu_hours: float | None = None
    unmeasured_gpu_hours: float | None = None
    energy_kwh: float | None = None


class TotalRow(Hours, kw_only=True):
    """One for each cluster and GPU model. Free is observed less allocated."""

    observed_gpu_hours: float | None = None
    gpus_seen: float = 0.0  # coverage is observed time over this many GPUs for the whole window
    # What the exporters published as gputally_gpu_price_per_hour, for a report with no prices of its own.
    # It is not archived.
    price_per_hour: float | None = None
    currency: str = ""


class OwnerRow(Hours, kw_only=True):
    """Owners add up to their TotalRow in allocated time, and in use unless theirs is None."""

    owner_kind: str
    owner: str


class WorkloadRow(OwnerRow, kw_only=True):
    """Workloads add up to their OwnerRow. A name that the data does not give is empty."""

    workload: str
    host: str


class GpuRow(Hours, kw_only=True):
    host: str
    gpu: str
    uuid: str
    observed_gpu_hours: float | None = None


class ModelRow(Hours, kw_only=True):
    """A served model. Where it ran on several GPU models, its tokens are split by allocated time."""

    pool: str
    engine: str
    model: str
    prompt_tokens: float | None = None
    generated_tokens: float | None = None


class Slice(msgspec.Struct, kw_only=True):
    """A piece of the timeline, for all clusters together. It crosses neither a step's edge nor midnight."""

    start: float  # Unix time
    seconds: float
    covered_seconds: float  # the part of it that the source has data for; 0 in a gap
    observed_gpu_seconds: float | None = None
    allocated_gpu_seconds: float | None = None
    used_gpu_seconds: float | None = None
    unmeasured_gpu_seconds: float | None = None


class DayUsage(msgspec.Struct, kw_only=True):
    """A calendar day, or the part of it inside the period. With no data, its tables are empty."""

    day: datetime.date
    timezone: str
    start: float  # Unix time
    end: float
    source: str
    site: str = ""
    # Each source that had series, with the observed GPU-hours that it gave. `source` gave the most.
    sources: dict[str, float] = {}
    # Coverage is observed over expected time. A day with no data can still have expected time, or 0.
    # It is None for a day that was archived without it, and where nothing at all tells what was expected.
    expected_gpu_hours: float | None = None
    missing_gpu_hours: dict[str, float] = {}  # expected and not observed, by host
    totals: list[TotalRow] = []
    owners: list[OwnerRow] = []
    gpus: list[GpuRow] = []
    models: list[ModelRow] = []
    workloads: list[WorkloadRow] = []  # not archived in usage/
    timeline: list[Slice] = []
    warnings: list[str] = []  # whole sentences; the same one on several days is shown once
