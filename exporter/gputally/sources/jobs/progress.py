"""Works out a run's progress, cost and ETA from a reading. A sum with an unknown part is unknown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import Literal, get_args

import msgspec

from gputally.common.values import parse_duration
from gputally.sources.jobs.readings import ENDED, ENDED_BADLY, Heartbeat, HubJob, RunReading

State = Literal["unstarted", "starting", "running", "writing", "stale", "done", "error", "unknown"]
STATES: tuple[State, ...] = get_args(State)

_HEALTHY = ("starting", "running", "writing")


class Worker(msgspec.Struct, kw_only=True):
    """One rank of a run. Its figures are from its latest attempt, but its cost covers them all."""

    rank: int
    job_id: str | None
    stage: str | None
    state: State
    rows_done: int | None = None
    rows_total: int | None = None
    rows_per_sec: float | None = None
    tokens_done_est: int | None = None
    gpu_util: float | None = None
    cost_usd: float | None = None
    attempts: int | None = None
    updated_at: float | None = None


class Consolidator(msgspec.Struct):
    """The job that merges the shards at the end of a run."""

    job_id: str
    stage: str
    cost_usd: float | None


class Run(msgspec.Struct, kw_only=True):
    """A run's progress. `gputally jobs RUN --json` prints this, so its field names are public."""

    run_id: str
    num_shards: int | None
    rows_done: int | None
    rows_total: int | None
    rows_per_sec: float | None
    tokens_done_est: int | None
    cost_usd: float | None
    cost_ceiling_usd: float | None
    eta_secs: float | None
    gpu_util: float | None
    healthy: int | None
    errored: int | None
    done: int | None
    active: bool | None
    started_at: float | None
    workers: list[Worker]
    consolidator: Consolidator | None
    problems: list[str]


def assess(reading: RunReading, now: float, stale_after: float) -> Run:
    """Work out a run's progress. A worker with no heartbeat for `stale_after` seconds is stale."""
    manifest, jobs = reading.manifest, reading.jobs
    attempts: dict[int | None, list[HubJob]] = defaultdict(list)
    for job in sorted(jobs or (), key=lambda job: job.created_at or 0):
        attempts[job.rank].append(job)
    closing = attempts.pop(None, [])
    seen = {rank for rank in (*attempts, *(reading.heartbeats or ())) if rank is not None}
    ranks = sorted(seen | set(range(manifest.num_shards if manifest else 0)))
    workers = [_worker(reading, rank, attempts[rank], now, stale_after) for rank in ranks]
    closing_cost = _total(_cost(reading, job, now) for job in closing)
    earlier_cost = _total(_cost(reading, job, now) for tried in attempts.values() for job in tried[:-1])
    utilization = [
        value for worker in workers for value in reading.gpu_utilization.get(worker.job_id or "", ())
    ]
    rows_done = _total(worker.rows_done for worker in workers) if workers else None
    tokens_done = _total(worker.tokens_done_est for worker in workers) if workers else None

    def count(*states: str) -> int:
        return sum(worker.state in states for worker in workers)

    return Run(
        run_id=reading.run_id,
        num_shards=manifest.num_shards if manifest else None,
        rows_done=None if rows_done is None else int(rows_done),
        rows_total=manifest.rows_total if manifest else None,
        rows_per_sec=_total(
            worker.rows_per_sec for worker in workers if worker.state in ("running", "unknown")
        )
        if workers
        else None,
        tokens_done_est=None if tokens_done is None else int(tokens_done),
        cost_usd=None if jobs is None else _total([*(worker.cost_usd for worker in workers), closing_cost]),
        cost_ceiling_usd=None
        if jobs is None
        else _total([_planned_cost(reading), earlier_cost, closing_cost]),
        eta_secs=_eta(workers, closing) if manifest else None,
        gpu_util=fmean(utilization) if utilization else None,
        healthy=None if jobs is None or reading.heartbeats is None else count(*_HEALTHY),
        errored=None if jobs is None else count("error"),
        done=None if jobs is None and reading.heartbeats is None else count("done"),
        active=None if jobs is None else any(job.stage not in ENDED for job in jobs),
        started_at=manifest.started_at if manifest else None,
        workers=workers,
        consolidator=Consolidator(closing[-1].id, closing[-1].stage, closing_cost) if closing else None,
        problems=[*reading.failed, *_gaps(reading)],
    )


def _worker(reading: RunReading, rank: int, attempts: list[HubJob], now: float, stale_after: float) -> Worker:
    beat = (reading.heartbeats or {}).get(rank)
    job = attempts[-1] if attempts else None
    unreadable = reading.heartbeats is None or (rank in reading.heartbeats and not beat)
    # A heartbeat from a job that the listing lacks: it ran, but its cost is unknown.
    unlisted = bool(beat and not any(beat.job_id in (attempt.id, None) for attempt in attempts))
    if beat and job and beat.job_id != job.id:
        newer = (beat.started_at or beat.updated_at) >= (job.created_at or 0)
        beat, job = (
            (beat, None if unlisted else job) if newer and (unlisted or not beat.job_id) else (None, job)
        )
    state = _state(job, beat, now - stale_after, told=reading.jobs is not None and not unreadable)
    worker = Worker(
        rank=rank,
        job_id=job.id if job else beat.job_id if beat else None,
        stage=job.stage if job else None,
        state=state,
    )
    if reading.jobs is not None and not unlisted:
        worker.attempts = len(attempts)
        worker.cost_usd = _total(_cost(reading, attempt, now) for attempt in attempts)
    if utilization := reading.gpu_utilization.get(worker.job_id or ""):
        worker.gpu_util = fmean(utilization)
    if beat:
        worker.rows_done, worker.rows_total, worker.updated_at = (
            beat.rows_done,
            beat.rows_total,
            beat.updated_at,
        )
        worker.rows_per_sec = beat.rows_per_sec if state == "running" else None
        worker.tokens_done_est = None if beat.tokens_done_est is None else round(beat.tokens_done_est)
        if state == "done" and beat.state == "running":  # its last heartbeats were lost
            worker.rows_done, worker.tokens_done_est = beat.rows_total, None
    elif not unreadable and state != "done":
        worker.rows_done = worker.tokens_done_est = 0
    return worker


def _state(job: HubJob | None, beat: Heartbeat | None, stale_before: float, *, told: bool) -> State:
    """A worker's state. `told` says that both the Jobs API and the bucket answered."""
    stage, said = job.stage if job else None, beat.state if beat else None
    # A worker says `done` after its shard is written, so a job that fails later has lost nothing.
    if said == "done" or (stage == "COMPLETED" and said != "error"):
        return "done"
    if said == "error" or stage in ENDED_BADLY:
        return "error"
    if stage == "SCHEDULING" or (told and not job and not beat):
        return "unstarted"
    if beat and beat.updated_at < stale_before:
        return "stale"
    if not told or not job or stage != "RUNNING":
        return "unknown"
    if not beat:
        since = job.started_at or job.created_at
        return "stale" if since and since < stale_before else "starting"
    return "running" if said == "running" else "writing" if said == "writing" else "unknown"


def _cost(reading: RunReading, job: HubJob, now: float) -> float | None:
    seconds = job.running_secs
    if seconds is None and job.started_at:
        end = job.finished_at or (now if job.stage == "RUNNING" else None)
        seconds = None if end is None else max(0.0, end - job.started_at)
    elif seconds is None and job.stage in ("SCHEDULING", "CANCELED"):
        seconds = 0.0
    if not seconds:
        return seconds
    price = reading.prices.get(job.flavor or "")
    return None if price is None else price * seconds


def _planned_cost(reading: RunReading) -> float | None:
    """What the run costs if every shard runs to its timeout."""
    manifest = reading.manifest
    if not manifest or (price := reading.prices.get(manifest.flavor or "")) is None:
        return None
    try:
        return manifest.num_shards * parse_duration(str(manifest.timeout)) * price
    except ValueError:
        return None


def _eta(workers: Sequence[Worker], closing: Sequence[HubJob]) -> float | None:
    """Seconds until the slowest shard is done, or None if one is not moving. Shards do not share work."""
    if all(worker.state == "done" for worker in workers):
        return 0.0 if not closing or closing[-1].stage == "COMPLETED" else None
    slowest = 0.0
    for worker in workers:
        if worker.state in ("done", "writing"):
            continue
        if not worker.rows_per_sec or worker.rows_total is None or worker.rows_done is None:
            return None
        slowest = max(slowest, (worker.rows_total - worker.rows_done) / worker.rows_per_sec)
    return slowest or None  # nothing says how long writing takes


def _gaps(reading: RunReading) -> Iterator[str]:
    """A sentence for each missing or invalid part of a reading."""
    if not reading.manifest and not reading.failed:
        yield "run.json is missing or not valid"
    if unreadable := [str(rank) for rank, beat in sorted((reading.heartbeats or {}).items()) if not beat]:
        yield f"the heartbeat of rank {', '.join(unreadable[:10])} is not valid"
    if reading.jobs == [] and reading.heartbeats:
        yield "the namespace lists no job of this run"
    flavors = {job.flavor or "unnamed" for job in reading.jobs or ()} - reading.prices.keys()
    if flavors and reading.prices:
        yield f"the price list lacks {', '.join(sorted(flavors)[:10])}"


def _total(amounts: Iterable[float | None]) -> float | None:
    total = 0.0
    for amount in amounts:
        if amount is None:
            return None
        total += amount
    return total
