"""Has reports made in child processes, a few at a time, and keeps each file on disk for a short while."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gputally.common.child_call import ChildCall, ChildTimedOut
from gputally.common.errors import Failure, reason
from gputally.stack.report_pages.order import Order

MAX_RUNNING = 2
MAX_JOBS = 64  # running, waiting for their turn, or finished and kept
MAX_REQUESTS = 128  # each holds one of the web server's connections, and scrapes need the rest
MAX_SECONDS = 1800
KEPT_SECONDS = 15
FORGOTTEN_SECONDS = 120  # a page that waits asks again sooner, even in a browser's hidden tab


class Task(NamedTuple):
    order: Order
    path: str
    navigation: str  # HTML, for the top of a page


class Result(NamedTuple):
    """An HTTP status, and unless it is 200 what the page says in place of the report."""

    status: int
    heading: str = ""
    advice: str = ""
    again: int = 0  # the seconds after which the browser asks again, if it should


_GIVEN_UP = Result(503, "The report was given up", "ask for it again")
_MAKE = ChildCall(
    module=f"{__package__}.worker",
    function="make",
    returns=Result,
    seconds=MAX_SECONDS,
    subject="The report's process",
    fix="run `gputally report` or `gputally bill` instead",
)


class TooBusy(Exception):
    """There are as many jobs or requests as there may be."""


@dataclass
class ReportJob:
    task: Task
    ordered_at: float = field(default_factory=time.monotonic)
    wanted_at: float = field(default_factory=time.monotonic)
    requests: int = 0
    running: bool = False
    done: threading.Event = field(default_factory=threading.Event)
    result: Result = _GIVEN_UP
    expires_at: float = float("inf")

    def finish(self, took: float) -> None:
        """Mark it done. A slow report is kept longer, and a failure only until its page has seen it."""
        kept = max(KEPT_SECONDS, took) if self.result.status == 200 else 0 if self.requests else 5
        self.expires_at = time.monotonic() + kept
        self.done.set()

    def open(self) -> BinaryIO:
        return Path(self.task.path).open("rb")


class ReportMaker:
    """Queues and runs the jobs. Requests for the same report share one."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._folder = tempfile.TemporaryDirectory(prefix="gputally-", ignore_cleanup_errors=True)
        self._jobs: dict[Order, ReportJob] = {}
        self._count, self._closed = 0, False
        self._lock = threading.Lock()
        self._turn = threading.Semaphore(MAX_RUNNING)

    def close(self) -> None:
        self._closed = True
        self._folder.cleanup()

    @contextmanager
    def job(self, order: Order, navigation: str) -> Iterator[ReportJob]:
        """The order's job, whose file stays for the length of the `with` block. Raises TooBusy."""
        with self._lock:
            self._drop_old()
            if sum(job.requests for job in self._jobs.values()) >= MAX_REQUESTS:
                raise TooBusy
            job = self._jobs.get(order) or self._start(order, navigation)
            job.requests += 1
        try:
            yield job
        finally:
            with self._lock:
                job.requests -= 1
                job.wanted_at = time.monotonic()

    def _drop_old(self) -> None:
        for order, job in list(self._jobs.items()):
            if job.expires_at < time.monotonic() and not job.requests:
                del self._jobs[order]
                Path(job.task.path).unlink(missing_ok=True)

    def _start(self, order: Order, navigation: str) -> ReportJob:
        if len(self._jobs) >= MAX_JOBS:
            raise TooBusy
        self._count += 1
        path = Path(self._folder.name, f"{self._count}.{order.ending}")
        job = self._jobs[order] = ReportJob(Task(order, str(path), navigation))
        threading.Thread(target=self._work, args=(job,), name="report", daemon=True).start()
        return job

    def _work(self, job: ReportJob) -> None:
        with self._turn:
            began = time.monotonic()
            is_wanted = job.requests or began - job.wanted_at < FORGOTTEN_SECONDS
            try:
                if is_wanted and not self._closed:
                    job.running = True
                    job.result = self._run(job.task)
            finally:
                job.finish(took=time.monotonic() - began)

    def _run(self, task: Task) -> Result:
        try:
            Path(task.path).parent.mkdir(mode=0o700, exist_ok=True)  # old folders in /tmp get swept away
            return _MAKE.run(task, environment=self._environment)
        except OSError as error:
            return Result(503, f"The report cannot be started ({reason(error)})", _MAKE.fix)
        except Failure as failure:
            return Result(504 if isinstance(failure, ChildTimedOut) else 503, failure.cause, failure.fix)
