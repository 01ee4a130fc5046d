"""Reads runs from the Hub. A call that fails leaves only its own figures unknown."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from gputally.common.errors import Failure
from gputally.config.jobs import JobsConfig
from gputally.hub.messages import CallError, Refused
from gputally.hub.session import Session
from gputally.sources.jobs.readings import Heartbeat, HubJob, Manifest, RunReading, newest_first, parse_rank

T = TypeVar("T")

PASS_SECONDS = 60.0
CALL_SECONDS = 20.0
SAMPLE_SECONDS = 4.0
MAX_SAMPLED_JOBS = 64
PRICES_KEPT_SECONDS = 3600.0
# Half of a free account's limits, which the launcher and the workers share with us.
SECONDS_PER_REQUEST = 300 / 500
SECONDS_PER_DOWNLOAD = 300 / 2500

_FILES_A_CALL = 100
_ENTRIES_A_PAGE = 100  # a guess on the safe side


class CallFailed(Failure):
    """One of the reader's calls failed. `problem` is the cause as a run's list of problems has it."""

    def __init__(self, call: str, error: CallError) -> None:
        self.problem = f"{call} failed ({error.cause})"
        super().__init__(self.problem[0].upper() + self.problem[1:], error.fix or "try again later")


class RunReader:
    """Reads runs, and caches the files that have not changed. Call it inside `with reader.one_pass()`."""

    def __init__(self, config: JobsConfig, clock: Callable[[], float] = time.monotonic) -> None:
        self.namespace = config.namespace or (config.bucket or "").partition("/")[0]
        self._bucket, self._clock = config.bucket, clock
        self._session = Session(0)
        self._manifests: dict[str, Manifest] = {}
        self._heartbeats: dict[str, dict[str, tuple[str, Heartbeat | None]]] = {}  # run, path: hash, content
        self._prices: tuple[float, dict[str, float]] = (-math.inf, {})
        self._limited_until = -math.inf
        self._spent = 0.0

    @property
    def bucket(self) -> str:
        return self._bucket or f"{self.namespace}/embedding-runs"

    @property
    def pause(self) -> float:
        """The seconds to wait before the next pass, to stay within the Hub's rate limits."""
        return max(self._spent, self._limited_until - self._clock())

    @contextmanager
    def one_pass(self) -> Iterator[None]:
        self._spent = 0.0
        with Session(PASS_SECONDS) as self._session:
            self.namespace = self.namespace or self._ask("asking whose token this is", "own_name", str)
            yield

    def run_ids(self) -> list[str]:
        return newest_first(self._ask(f"listing {self.bucket}", "run_ids", list[str], bucket=self.bucket))

    def active_run_ids(self) -> list[str]:
        jobs = self._ask(
            f"listing the jobs of {self.namespace}", "active_jobs", list[HubJob], namespace=self.namespace
        )
        return newest_first({job.run_id for job in jobs})

    def manifests(self, run_ids: Sequence[str]) -> dict[str, Manifest | None]:
        unread = [run_id for run_id in run_ids if run_id not in self._manifests]
        paths = [f"runs/{run_id}/run.json" for run_id in unread]
        for run_id, manifest in zip(unread, self._files("manifests", Manifest, paths), strict=True):
            if manifest:
                self._manifests[run_id] = manifest
        return {run_id: self._manifests.get(run_id) for run_id in run_ids}

    def read(self, run_ids: Sequence[str]) -> list[RunReading]:
        self._manifests = {name: kept for name, kept in self._manifests.items() if name in run_ids}
        self._heartbeats = {name: kept for name, kept in self._heartbeats.items() if name in run_ids}
        readings = [self._read(run_id) for run_id in run_ids]
        problems: list[str] = []
        prices = (_attempt(self._current_prices, problems) if readings else None) or {}
        samples = self._gpu_samples(readings)
        return [_completed(reading, prices, samples, problems) for reading in readings]

    def _read(self, run_id: str) -> RunReading:
        problems: list[str] = []
        _attempt(lambda: self.manifests([run_id]), problems)
        heartbeats = _attempt(lambda: self._read_heartbeats(run_id), problems)
        call = f"listing the jobs of {self.namespace}"
        jobs = _attempt(
            lambda: self._ask(call, "run_jobs", list[HubJob], namespace=self.namespace, run_id=run_id),
            problems,
        )
        manifest = self._manifests.get(run_id)
        return RunReading(run_id=run_id, manifest=manifest, heartbeats=heartbeats, jobs=jobs, failed=problems)

    def _read_heartbeats(self, run_id: str) -> dict[int, Heartbeat | None]:
        folder, call = f"runs/{run_id}/status/", f"listing {self.bucket}"
        hashes = self._ask(call, "file_hashes", dict[str, str], bucket=self.bucket, folder=folder)
        ranks = {
            path: rank
            for path in hashes
            if (rank := parse_rank(path.removeprefix(folder).removesuffix(".json"))) is not None
        }
        known = self._heartbeats.setdefault(run_id, {})
        changed = [path for path in ranks if path not in known or known[path][0] != hashes[path]]
        for path, beat in zip(changed, self._files("heartbeats", Heartbeat, changed), strict=True):
            # If a heartbeat is half written, keep the last valid one until it goes stale.
            known[path] = (hashes[path], beat) if beat else ("", known.get(path, ("", None))[1])
        return {rank: known[path][1] for path, rank in ranks.items()}

    def _files(self, function: str, kind: type[T], paths: list[str]) -> Iterator[T | None]:
        for first in range(0, len(paths), _FILES_A_CALL):
            some = paths[first : first + _FILES_A_CALL]
            self._spent += len(some) * SECONDS_PER_DOWNLOAD
            call = f"reading {function} in {self.bucket}"
            yield from self._ask(call, function, list[kind | None], bucket=self.bucket, paths=some)  # type: ignore[valid-type]

    def _current_prices(self) -> dict[str, float]:
        if self._clock() > self._prices[0] + PRICES_KEPT_SECONDS:
            self._prices = (self._clock(), self._ask("reading the price list", "prices", dict[str, float]))
        return self._prices[1]

    def _gpu_samples(self, readings: list[RunReading]) -> dict[str, list[float] | CallError]:
        jobs = (job for reading in readings for job in reading.jobs or ())
        running = [job.id for job in jobs if job.stage == "RUNNING" and job.rank is not None]
        if not running:
            return {}
        chosen = running[:: math.ceil(len(running) / MAX_SAMPLED_JOBS)]
        self._spent += len(chosen) * SECONDS_PER_REQUEST
        arguments = {"namespace": self.namespace, "job_ids": chosen, "seconds": SAMPLE_SECONDS}
        try:
            samples = self._call("gpu_samples", dict[str, list[float] | CallError], arguments)
        except Refused as refused:
            return dict.fromkeys(chosen, refused.error)
        for sample in samples.values():
            if isinstance(sample, CallError):
                self._heed(sample)
        return samples

    def _ask(self, call: str, function: str, kind: type[T], /, **arguments: Any) -> T:
        """Make one call, and count it against the rate limit. `call` describes it for the error."""
        try:
            answer = self._call(function, kind, arguments)
        except Refused as refused:
            raise CallFailed(call, refused.error) from None
        if "paths" not in arguments and isinstance(answer, list | dict):
            self._spent += (1 + len(answer) // _ENTRIES_A_PAGE) * SECONDS_PER_REQUEST
        return answer

    def _call(self, function: str, kind: type[T], arguments: dict[str, Any]) -> T:
        if self._clock() < self._limited_until:
            raise Refused(CallError("its rate limit is reached"))
        name = f"gputally.sources.jobs.calls:{function}"
        try:
            return self._session.retrying(
                lambda: self._session.call(name, kind, within=CALL_SECONDS, **arguments), tries=2
            )
        except Refused as refused:
            self._heed(refused.error)
            raise

    def _heed(self, error: CallError) -> None:
        """Stop calling for as long as a rate-limit answer asks."""
        if error.wait:
            self._limited_until = self._clock() + error.wait


def _attempt(call: Callable[[], T], problems: list[str]) -> T | None:
    """The result of `call`. If it fails, add to `problems` and return None."""
    try:
        return call()
    except CallFailed as failed:
        problems.append(failed.problem)
        return None


def _completed(
    reading: RunReading,
    prices: dict[str, float],
    samples: dict[str, list[float] | CallError],
    problems: list[str],
) -> RunReading:
    """A reading with its prices, GPU samples and further problems added."""
    own = {job.id: samples[job.id] for job in reading.jobs or () if job.id in samples}
    failed = {
        f"reading GPU metrics failed ({bad.cause})" for bad in own.values() if isinstance(bad, CallError)
    }
    return msgspec.structs.replace(
        reading,
        prices=prices,
        gpu_utilization={job_id: sample for job_id, sample in own.items() if isinstance(sample, list)},
        failed=[*reading.failed, *problems, *sorted(failed)],
    )
