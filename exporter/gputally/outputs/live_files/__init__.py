"""Writes JSON and text files of current figures, for a page or a script to read without Prometheus."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import msgspec

from gputally.collectors import Context
from gputally.collectors.llm import LlmCollector
from gputally.common.errors import reason
from gputally.common.files import PARTIAL_SUFFIX, can_write_in, write_whole
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.config import Config
from gputally.config.outputs import FilesConfig
from gputally.ledger.gpu.current import current_gpus
from gputally.ledger.llm.samples import BackendStatus
from gputally.outputs.live_files import figures
from gputally.outputs.live_files.analytics import Analytics, Counts, summarise
from gputally.outputs.live_files.day_files import DayFiles
from gputally.sources.nginx.follower import LogCursor
from gputally.sources.nginx.reader import LogReader

if TYPE_CHECKING:
    from gputally.outputs.live_files.hub_mirror import HubMirror

GPU_FILE, LLAMA_FILE, ANALYTICS_FILE = "gpu-stats.json", "llama-metrics.txt", "analytics.json"
CHECK_SECONDS = 30.0

_WARM_UP_STEP = 0.25
_LOG_CURSOR, _COUNTS_CURSOR = "files/logs", "files/requests"


def _fix() -> str:
    return (
        f"free some space, or set outputs.files.directory to a folder that {this_user()} can write"
        " and restart gputally"
    )


class LiveFiles:
    """Rewrites each file at its own interval."""

    deadline = 60.0

    def __init__(
        self, context: Context, settings: FilesConfig, wall: Callable[[], float] = time.time
    ) -> None:
        self.interval = 0.0
        self._store, self._settings, self._wall = context.store, settings, wall
        self._warmed_up, self._save = context.warmed_up, context.save
        self._totals: Mapping[str, float] = {}
        self._llm = cast(LlmCollector, context.collectors["llm"])
        # A second reader of the logs: the analytics include their existing lines, unlike the counters.
        self._log_cursor = self._store.cursor(_LOG_CURSOR, LogCursor)
        self._logs = LogReader(context.config.nginx, self._log_cursor, history=True)
        self._analytics = Analytics(self._store.cursor(_COUNTS_CURSOR, Counts))
        self._days, self._day = DayFiles(settings.directory), ""
        self._mirror: HubMirror | None = None
        if settings.repo:
            from gputally.outputs.live_files import hub_mirror

            scratch = context.config.state_dir / "live-files"
            self._mirror = hub_mirror.HubMirror(self._days, settings.repo, settings.push_interval, scratch)
        # Each task's interval and the time when it is next due.
        self._intervals = {
            self._write_gpus: settings.gpu_interval,
            self._write_llama: settings.interval,
            self._write_analytics: settings.interval,
        }
        self._due = dict.fromkeys(self._intervals, time.monotonic())
        self._errors: dict[object, str] = {}
        self._remove_partials()

    def collect(self) -> Sequence[Finding]:
        start = time.monotonic()
        for task, interval in self._intervals.items():
            if self._due[task] <= start + 0.01:
                sooner = self._attempt(task)
                self._due[task] = max(self._due[task] + interval, start) if sooner is None else start + sooner
        self.interval = max(0.0, min(self._due.values()) - start)
        subject = f"live files in {self._settings.directory}"
        failures = [
            Finding(Level.FAILED, subject, f"cannot be written ({cause})", _fix())
            for cause in sorted(set(self._errors.values()))
        ]
        own = failures or [Finding(Level.OK, subject, "being written")]
        return [*own, *(self._mirror.findings if self._mirror else ())]

    def close(self) -> None:
        self._logs.close()
        if self._mirror:
            self._mirror.close()

    def _attempt(self, task: Callable[[], float | None]) -> float | None:
        """Run one file's task, and note an error.

        Returns the seconds until it must run again, if that is early.
        """
        self._errors.pop(task, None)
        try:
            self._settings.directory.mkdir(parents=True, exist_ok=True)
            return task()
        except OSError as error:
            self._errors[task] = reason(error)
            return None

    def _write_gpus(self) -> float | None:
        listed = "gpu" in self._warmed_up
        found = current_gpus(self._store.gauges())
        if not found and not listed:
            return _WARM_UP_STEP
        self._write(GPU_FILE, msgspec.json.encode(figures.gpu_stats(found, self._wall())))
        return None

    def _write_llama(self) -> float | None:
        if "llm" not in self._warmed_up:
            return _WARM_UP_STEP
        up = [backend for backend in self._llm.latest() if _is_up(backend)]
        if (totals := self._llm.llamacpp_totals()) != self._totals:
            self._save()  # saved first, or a kill could lower them and look like a reset
            self._totals = totals
        series, pool = figures.llama_series(up, totals), figures.pool_figures(up)
        self._write(LLAMA_FILE, figures.llama_text(series, pool).encode())
        day = self._days.append(
            figures.day_row(series, pool, current_gpus(self._store.gauges()), self._wall())
        )
        if self._mirror and day != self._day:  # the first row, or midnight
            self._mirror.push_soon()
        self._day = day
        return None

    def _write_analytics(self) -> float | None:
        for _, parsed in self._logs.batch():
            for requests in parsed.requests:
                self._analytics.add(requests, self._wall())
        self._analytics.settle(self._wall())
        if (cursor := self._logs.cursor()) != self._log_cursor:
            with self._store.transaction(urgent=self._logs.unrepeatable) as transaction:
                transaction.set_cursor(_LOG_CURSOR, cursor)
                transaction.set_cursor(_COUNTS_CURSOR, self._analytics.counts)
            self._log_cursor = cursor
        if self._logs.behind:
            return 0.0
        counts = self._analytics.counts
        readable = any(finding.level is not Level.FAILED for finding in self._logs.findings())
        summary = summarise(counts if readable or counts.total else None, self._wall())
        self._write(ANALYTICS_FILE, msgspec.json.encode(summary))
        return None

    def _write(self, name: str, data: bytes) -> None:
        write_whole(self._settings.directory / name, data, durable=False)

    def _remove_partials(self) -> None:
        """Remove the partial files that a kill left. Only ours match, since the directory may be /tmp."""
        for name in (GPU_FILE, LLAMA_FILE, ANALYTICS_FILE, "metrics-*.jsonl"):
            with suppress(OSError):
                for partial in self._settings.directory.glob(f".{name}.*{PARTIAL_SUFFIX}"):
                    partial.unlink()


def _is_up(backend: BackendStatus) -> bool:
    return backend.engine == "llama.cpp" and backend.reading.state.is_up


def create(context: Context) -> LiveFiles:
    assert context.config.outputs.files
    return LiveFiles(context, context.config.outputs.files)


def check(config: Config) -> Iterable[Finding]:
    settings = config.outputs.files
    assert settings
    subject = f"live files in {settings.directory}"
    if not can_write_in(settings.directory):
        yield Finding(Level.FAILED, subject, "cannot be written", _fix())
    elif not config.nginx:
        yield Finding(Level.WARNING, subject, f"{ANALYTICS_FILE} has no log to count", "name one under nginx")
    else:
        yield Finding(Level.OK, subject, "can be written")
    if settings.repo:
        yield from _check_repo(settings.repo)


def _check_repo(repo: str) -> Iterator[Finding]:
    from gputally.hub.dataset import Dataset

    with Dataset(repo, CHECK_SECONDS, tries=2) as hub:
        if hub.listing():
            hub.check_writable()
            yield Finding(Level.OK, f"rows for {repo}", "the token can push them")
        else:
            hub.check_token()
            yield Finding(Level.OK, f"rows for {repo}", "the first push will create the repo, private")
