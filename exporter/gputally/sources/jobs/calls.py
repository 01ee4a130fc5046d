"""The Hub calls behind `reader.RunReader`. They run in the Hub's worker process."""

import datetime
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from huggingface_hub import HfApi, constants
from huggingface_hub.errors import EntryNotFoundError

from gputally.common.blocking import BlockingCall, run_together
from gputally.hub.messages import CallError
from gputally.hub.transport import bounded, call_error, streamed
from gputally.sources.jobs.readings import MAX_FILE_BYTES, Heartbeat, HubJob, Manifest, parse, parse_rank

T = TypeVar("T")

MAX_LISTED = 50_000
DOWNLOAD_THREADS = 8

_RUN_LABEL = "embedding-fleet-run"
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


def own_name() -> str:
    return str(HfApi().whoami()["name"])


def run_ids(bucket: str) -> list[str]:
    return [
        entry.path.rstrip("/").rpartition("/")[2] for entry in _tree(bucket, "runs/") if entry.type != "file"
    ]


def file_hashes(bucket: str, folder: str) -> dict[str, str]:
    return {entry.path: entry.xet_hash for entry in _tree(bucket, folder) if entry.type == "file"}


def manifests(bucket: str, paths: list[str]) -> list[Manifest | None]:
    return _read_all(bucket, paths, Manifest)


def heartbeats(bucket: str, paths: list[str]) -> list[Heartbeat | None]:
    return _read_all(bucket, paths, Heartbeat)


def run_jobs(namespace: str, run_id: str) -> list[HubJob]:
    return _jobs(HfApi().list_jobs(namespace=namespace, labels={_RUN_LABEL: run_id}))


def active_jobs(namespace: str) -> list[HubJob]:
    return _jobs(HfApi().list_jobs(namespace=namespace, status=["SCHEDULING", "RUNNING"]))


def prices() -> dict[str, float]:
    return {
        machine.name: machine.unit_cost_micro_usd / 1e6 / _UNIT_SECONDS[machine.unit_label]
        for machine in HfApi().list_jobs_hardware()
        if machine.unit_label in _UNIT_SECONDS
    }


def gpu_samples(namespace: str, job_ids: list[str], seconds: float) -> dict[str, list[float] | CallError]:
    """One sample of each job's GPU utilisation. Keep-alives can hold a stream open past `seconds`."""
    calls = {job_id: BlockingCall(partial(_gpu_sample, namespace, job_id)) for job_id in job_ids}
    run_together(calls.values(), seconds)
    samples: dict[str, list[float] | CallError] = dict.fromkeys(
        job_ids, CallError("it sent no sample in time")
    )
    for job_id, call in calls.items():
        if outcome := call.take():
            samples[job_id] = call_error(outcome.error) if outcome.error else outcome.value or []
    return samples


def _gpu_sample(namespace: str, job_id: str) -> list[float]:
    event = next(iter(HfApi().fetch_job_metrics(job_id=job_id, namespace=namespace)), {})
    values = [gpu.get("utilization") for gpu in (event.get("gpus") or {}).values()]
    return [value for value in values if type(value) in (int, float) and 0 <= value <= 100]


def _tree(bucket: str, folder: str) -> list[Any]:
    try:
        return list(bounded(HfApi().list_bucket_tree(bucket, folder, recursive=False), MAX_LISTED))
    except EntryNotFoundError:
        return []


def _read_all(bucket: str, paths: list[str], kind: type[T]) -> list[T | None]:
    def read(path: str) -> T | None:
        data = b""
        try:
            # The library's own download always goes through Xet, which takes no time-out.
            with streamed(f"{constants.ENDPOINT}/buckets/{bucket}/resolve/{quote(path)}") as response:
                for chunk in response.iter_bytes():
                    if len(data := data + chunk) > MAX_FILE_BYTES:
                        break
        except EntryNotFoundError:
            return None
        return parse(data, kind)

    with ThreadPoolExecutor(DOWNLOAD_THREADS) as pool:
        return list(pool.map(read, paths))


def _jobs(listed: Iterable[Any]) -> list[HubJob]:
    # By id: a job that starts during a paged listing pushes another onto the next page too.
    return list(
        {
            job.id: _job(job) for job in bounded(listed, MAX_LISTED) if _RUN_LABEL in (job.labels or {})
        }.values()
    )


def _job(job: Any) -> HubJob:
    def unix(moment: datetime.datetime | None) -> float | None:
        return moment.timestamp() if moment else None

    return HubJob(
        id=job.id,
        stage=job.status.stage,
        run_id=job.labels[_RUN_LABEL],
        rank=parse_rank(job.labels.get("rank")),
        flavor=job.flavor,
        created_at=unix(job.created_at),
        started_at=unix(job.started_at),
        finished_at=unix(job.finished_at),
        running_secs=job.durations.running_secs if job.durations else None,
    )
