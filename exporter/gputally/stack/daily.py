"""Runs `gputally export` at start-up and after each midnight, as cron would."""

import logging
import subprocess
from contextlib import suppress
from typing import BinaryIO

from gputally.common.child_process import module_command
from gputally.common.errors import reason
from gputally.common.export_journal import FailedExport
from gputally.common.files import memory_file
from gputally.query.period import ONE_DAY, date_at, midnight
from gputally.stack.notify.delivery import STOP_SECONDS

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 30, 3600  # it grows fourfold between them


def next_run(started: float, timezone: str, wait_seconds: float) -> float:
    """When the next day can be exported, after a run that began at `started`."""
    day = date_at(started - wait_seconds, timezone)
    return midnight(day + ONE_DAY, timezone) + wait_seconds


class DailyExport:
    """Runs the export as a child process, so that its memory and huggingface_hub stay out of the exporter."""

    def __init__(self, timezone: str, wait_seconds: float, environment: dict[str, str]) -> None:
        self._timezone, self._wait_seconds, self._environment = timezone, wait_seconds, environment
        self._due = self._started = 0.0
        self._pause = FIRST_RETRY_SECONDS
        self._running: tuple[subprocess.Popen[bytes], BinaryIO] | None = None
        self.failed: FailedExport | None = None  # the last run, if it failed

    def tick(self, now: float) -> None:
        """Start or finish a run.

        `now` is the wall clock, so a machine that slept past midnight exports on waking.
        """
        if self._running:
            self._finish(now, *self._running)
        elif now >= self._due or now < self._started:
            self._start(now)

    def stop(self) -> None:
        """End a running export. That is safe, since the next run completes the day."""
        if self._running:
            self._running[0].terminate()  # it goes at once, unless a summary is on its way
            with suppress(subprocess.TimeoutExpired):
                self._running[0].wait(STOP_SECONDS)
            self._running[0].kill()
            self._running[0].wait()

    def _start(self, now: float) -> None:
        self._started, self._due = now, next_run(now, self._timezone, self._wait_seconds)
        output = memory_file()
        try:
            process = subprocess.Popen(
                module_command("gputally", "export"),
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            output.close()
            self._retry(now, reason(error))
        else:
            self._running = process, output

    def _finish(self, now: float, process: subprocess.Popen[bytes], output: BinaryIO) -> None:
        if process.poll() is None:
            return
        self._running, self.failed, error = None, None, ""
        with output:
            output.seek(0)
            for line in output.read().decode(errors="replace").splitlines():
                log.info("export: %s", line.rstrip())
                error = line.removeprefix("Error: ") if line.startswith("Error: ") else error
        if process.returncode:
            self._retry(now, f"exit status {process.returncode}", error)
        else:
            self._pause = FIRST_RETRY_SECONDS

    def _retry(self, now: float, cause: str, error: str = "") -> None:
        self.failed = FailedExport(self._started, error or f"It ended early ({cause}).")
        self._due = min(self._due, now + self._pause)
        self._pause = min(4 * self._pause, LONGEST_RETRY_SECONDS)
        log.error("export: it failed (%s), and is tried again within an hour", cause)
