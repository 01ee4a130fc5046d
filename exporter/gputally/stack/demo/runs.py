"""An embedding run on Hugging Face Jobs, launched twice a day."""

import time
from collections.abc import Iterator

from gputally.sources.jobs.readings import Heartbeat, HubJob, Manifest, RunReading
from gputally.stack.demo.story import HOUR, Moment

EVERY_HOURS = 12
FLAVOR = "l4x1"
DOLLARS_PER_HOUR = 0.8
SHARD_ROWS = 6_000_000
ROWS_PER_SECOND = (300, 280, 310, 170, 290, 305)  # of each worker: the slow one decides the ETA
START_UP_SECONDS = 300


def read_runs(now: Moment) -> Iterator[RunReading]:
    """The latest run, and the one before it."""
    age = (now.hours + EVERY_HOURS / 3) % EVERY_HOURS * HOUR
    for seconds in (age, age + EVERY_HOURS * HOUR):
        yield _run(round(now.unix - seconds), now.unix)


def _run(started: float, now: float) -> RunReading:
    run_id = time.strftime("%Y%m%d-%H%M%S-simulated", time.gmtime(started))
    working = started + START_UP_SECONDS
    jobs, heartbeats, utilization = [], dict[int, Heartbeat | None](), {}
    for rank, rate in enumerate(ROWS_PER_SECOND):
        job_id, ends = f"{run_id}-{rank}", working + SHARD_ROWS / rate
        done, latest = now >= ends, min(now, ends)
        stage = "COMPLETED" if done else "RUNNING"
        jobs.append(
            HubJob(
                id=job_id,
                stage=stage,
                rank=rank,
                flavor=FLAVOR,
                started_at=started,
                running_secs=latest - started,
            )
        )
        if now >= working:
            rows = round((latest - working) * rate)
            heartbeats[rank] = Heartbeat(
                "done" if done else "running", latest, working, job_id, rows, SHARD_ROWS, rate, 180 * rows
            )
        if working <= now < ends:
            utilization[job_id] = [rate / 3.3]
    shards = len(ROWS_PER_SECOND)
    return RunReading(
        run_id=run_id,
        manifest=Manifest(shards, shards * SHARD_ROWS, FLAVOR, "11h", started_at=started),
        heartbeats=heartbeats,
        jobs=jobs,
        prices={FLAVOR: DOLLARS_PER_HOUR / HOUR},
        gpu_utilization=utilization,
    )
