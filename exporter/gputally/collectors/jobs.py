"""The Jobs collector: active and recent runs on Hugging Face Jobs."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from gputally.collectors import Context
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.ledger.store import Sample
from gputally.series import clean_label
from gputally.series import jobs as series
from gputally.sources.jobs.progress import STATES, Run, assess
from gputally.sources.jobs.reader import PASS_SECONDS, CallFailed, RunReader
from gputally.sources.jobs.readings import RunReading

INTERVAL = 60.0
MAX_RUNS = 20
RECENT_SECONDS = 24 * 3600.0


def run_samples(run: Run) -> Iterator[Sample]:
    """One run's gauges. A figure that is unknown is left out."""
    labels = (clean_label(run.run_id),)
    values = {
        series.ACTIVE: run.active,
        series.STARTED: run.started_at,
        series.HEARTBEAT: max(filter(None, (worker.updated_at for worker in run.workers)), default=None),
        series.ROWS_DONE: run.rows_done,
        series.ROWS_PLANNED: run.rows_total,
        series.ROWS_PER_SECOND: run.rows_per_sec,
        series.TOKENS_DONE: run.tokens_done_est,
        series.ETA: run.eta_secs,
        series.GPU_UTILIZATION: None if run.gpu_util is None else run.gpu_util / 100,
        series.COST: run.cost_usd,
        series.COST_CEILING: run.cost_ceiling_usd,
    }
    yield from ((metric, labels, float(value)) for metric, value in values.items() if value is not None)
    if states := Counter(worker.state for worker in run.workers):
        yield from ((series.WORKERS, (*labels, state), states[state]) for state in STATES)


class JobsCollector:
    deadline = PASS_SECONDS + 30

    def __init__(self, context: Context, reader: RunReader, clock: Callable[[], float] = time.time) -> None:
        self._store, self._reader, self._clock = context.store, reader, clock
        self._stale_after = context.config.jobs.stale_after
        # Each ended run's last activity and samples. It is read again only if a job of it starts.
        self._ended: dict[str, tuple[float, list[Sample]]] = {}
        self._followed: list[str] = []

    @property
    def interval(self) -> float:
        return max(INTERVAL, self._reader.pause)

    def collect(self) -> Sequence[Finding]:
        findings: list[Finding] = []
        with self._reader.one_pass():
            active = _listed(self._reader.active_run_ids, findings)
            newest = _listed(self._reader.run_ids, findings)
            known = [*(active or ()), *(self._followed if None in (active, newest) else ()), *(newest or ())]
            self._followed = list(dict.fromkeys(known))[:MAX_RUNS]
            self._ended = {
                name: kept
                for name, kept in self._ended.items()
                if name in self._followed and name not in (active or ())
            }
            readings = self._reader.read([name for name in self._followed if name not in self._ended])
        now = self._clock()
        samples: list[Sample] = []
        for reading in readings:
            run = assess(reading, now, self._stale_after)
            last = _last_activity(reading)
            # A run with no job has ended only once it is stale: the launcher may yet start or retry one.
            if run.active is False and not reading.failed and last < now - self._stale_after:
                self._ended[run.run_id] = (last, list(run_samples(run)))
            elif run.active or not last or last > now - RECENT_SECONDS:
                samples += run_samples(run)
                subject = f"run {clean_label(run.run_id)}"
                findings += [Finding(Level.WARNING, subject, clean_label(text)) for text in run.problems]
        for last, kept in self._ended.values():
            samples += kept if last > now - RECENT_SECONDS else ()
        self._store.set_gauges("jobs", samples, seconds=self.interval + self.deadline)
        return findings or [Finding(Level.OK, "jobs", f"watching the runs in {self._reader.bucket}")]

    def close(self) -> None:
        pass


def _listed(call: Callable[[], list[str]], findings: list[Finding]) -> list[str] | None:
    """The run ids that `call` lists. If it fails, add a finding and return None."""
    try:
        return call()
    except CallFailed as failed:
        findings.append(Finding(Level.FAILED, "jobs", failed.problem, failed.fix))
        return None


def _last_activity(reading: RunReading) -> float:
    """The Unix time of the run's latest start, heartbeat or end, or 0."""
    times = [
        reading.manifest.started_at if reading.manifest else None,
        *(beat.updated_at for beat in (reading.heartbeats or {}).values() if beat),
        *(job.finished_at or job.created_at for job in reading.jobs or ()),
    ]
    return max(filter(None, times), default=0.0)


def create(context: Context) -> JobsCollector:
    return JobsCollector(context, RunReader(context.config.jobs))


def check(config: Config) -> Sequence[Finding]:
    reader = RunReader(config.jobs)
    findings: list[Finding] = []
    with reader.one_pass():
        active, runs = _listed(reader.active_run_ids, findings), _listed(reader.run_ids, findings)
    text = f"runs in {reader.bucket}: {len(runs or ())}, of which active: {len(active or ())}"
    return findings or [Finding(Level.OK, "jobs", text)]
