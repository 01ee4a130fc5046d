"""What the bucket and the Jobs API say about a run. None means unknown."""

import re
from collections.abc import Iterable
from typing import Annotated, TypeVar

import msgspec

from gputally.sources.small_files import parse_json

T = TypeVar("T")

MAX_SHARDS = 10_000
MAX_FILE_BYTES = 1 << 20
ENDED_BADLY = ("ERROR", "CANCELED", "DELETED")
ENDED = ("COMPLETED", *ENDED_BADLY)

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e18)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**18)]
_Time = Annotated[float, msgspec.Meta(ge=0, le=1e11)]


class Manifest(msgspec.Struct, frozen=True):
    """A run's plan, from `runs/ID/run.json`."""

    num_shards: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)]
    rows_total: _Count | None = None
    flavor: str | None = None
    timeout: str | float | None = None
    model: str | None = None
    started_at: _Time | None = None


class Heartbeat(msgspec.Struct, frozen=True):
    """A worker's progress, from `runs/ID/status/NNNNN.json`. Each attempt starts it again from zero."""

    state: str
    updated_at: _Time
    started_at: _Time | None = None
    job_id: str | None = None
    rows_done: _Count | None = None
    rows_total: _Count | None = None
    rows_per_sec: _Amount | None = None
    tokens_done_est: _Amount | None = None


class HubJob(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of a job that we use.

    The rest, which includes its secrets, never leaves the worker process.
    """

    id: str
    stage: str
    run_id: str = ""
    rank: int | None = None  # the consolidator has none
    flavor: str | None = None
    created_at: float | None = None
    started_at: float | None = None
    finished_at: float | None = None
    running_secs: float | None = None


class RunReading(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    manifest: Manifest | None
    heartbeats: dict[int, Heartbeat | None] | None  # by rank; None within for one that cannot be read
    jobs: list[HubJob] | None
    prices: dict[str, float] = {}  # dollars a second, by flavor
    gpu_utilization: dict[str, list[float]] = {}  # each GPU's percentage, by job id
    failed: list[str] = []  # the calls that failed, and why


def parse(data: bytes, kind: type[T]) -> T | None:
    """Decode a file, or return None if it is half written or is not a `kind`."""
    return parse_json(data, kind) if len(data) <= MAX_FILE_BYTES else None


def parse_rank(text: object) -> int | None:
    found = re.fullmatch(r"[0-9]{1,9}", str(text))
    return int(found[0]) if found and int(found[0]) < MAX_SHARDS else None


def newest_first(run_ids: Iterable[str]) -> list[str]:
    """Sort run ids. The launcher's begin with their time, and come before any others."""
    return sorted(run_ids, key=lambda name: (bool(re.match(r"\d{8}-\d{6}", name)), name), reverse=True)
