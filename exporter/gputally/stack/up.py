"""`up`: the exporter, a local Prometheus and the daily export, in one foreground process."""

import hmac
import logging
import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gputally.common.monotonic_event import MonotonicEvent
from gputally.common.values import Address
from gputally.config import Config
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.config.load import FILE_VARIABLE, find_file
from gputally.expose.exporter import ExporterApp, running_exporter
from gputally.expose.plugins import Create
from gputally.expose.web.routes import NOT_FOUND
from gputally.expose.web.server import HttpRequest, HttpResponse, WebServer
from gputally.stack.daily import DailyExport
from gputally.stack.prometheus import LocalPrometheus, scrape_settings
from gputally.stack.reports import TODAY, Periods, ReportPages

log = logging.getLogger(__name__)


def run_up(
    config: Config,
    config_file: Path | None,
    stop: MonotonicEvent,
    *,
    collectors: Iterable[tuple[str, Create]] | None = None,
    periods: Periods = TODAY,
    target_labels: Mapping[str, str] | None = None,
    prometheus_flags: Sequence[str] = (),
) -> None:
    """Run until `stop` is set.

    Reports and exports are children, which read `config_file` and our environment.
    """
    prometheus = LocalPrometheus(config.up, config.state_dir, prometheus_flags)
    environment = {**os.environ, "GPUTALLY_PROMETHEUS_URL": prometheus.url}
    if config_file:
        environment[FILE_VARIABLE] = str(config_file)
    export = DailyExport(config.report.timezone, WAIT_AFTER_MIDNIGHT, environment)
    with ExitStack() as stack:
        pages = ReportPages(config.archive.directory, environment, periods)
        exporter = stack.enter_context(running_exporter(config, pages, collectors))
        target, token = stack.enter_context(_scrape_target(exporter))
        stack.callback(prometheus.stop)
        prometheus.start(scrape_settings(config.up, target, token, target_labels or {}), stop)
        _announce(config, config_file, exporter, prometheus.url, periods)
        stack.callback(export.stop)
        while not stop.is_set():
            prometheus.keep_running()
            export.tick(time.time())
            stop.wait(1)


@contextmanager
def _scrape_target(exporter: ExporterApp) -> Iterator[tuple[Address, str | None]]:
    """The address and token for our Prometheus to scrape.

    We hold only hashes of the passwords, so behind TLS or a password it gets its own loopback port.
    """
    if not exporter.protected:
        yield exporter.address, None
        return
    token = os.urandom(24).hex()

    def answer(request: HttpRequest) -> HttpResponse:
        allowed = hmac.compare_digest(request.authorization.encode(), f"Bearer {token}".encode())
        return exporter.metrics(request) if allowed else NOT_FOUND

    server = WebServer(Address("127.0.0.1", 0), answer)
    server.start()
    try:
        yield server.address, token
    finally:
        server.stop()


def _announce(
    config: Config, config_file: Path | None, exporter: ExporterApp, prometheus_url: str, periods: Periods
) -> None:
    log.info("prometheus: %s, with its data in %s", prometheus_url, config.state_dir / "prometheus")
    pushed = f", and is pushed to the dataset {config.archive.repo}" if config.archive.repo else ""
    log.info("export: each finished day goes to %s%s", config.archive.directory, pushed)
    page, (_, arguments) = next(iter(periods.items()))
    command = ["gputally", *arguments()]
    command += [] if config_file in (None, find_file(None)) else ["--config", str(config_file)]
    command += [] if prometheus_url == config.prometheus.url else ["--prometheus", prometheus_url]
    log.info("report: %s/reports/%s, or `%s`", exporter.url, page, shlex.join(command))
    if not exporter.watches_anything():
        log.info("There is no GPU, LLM server or log here yet. `gputally demo` shows a simulated fleet.")
