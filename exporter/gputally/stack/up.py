"""`up`: the exporter, a Prometheus, the pages and the daily export, under one foreground process."""

import hmac
import logging
import os
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from gputally.collectors.archive import ArchiveCollector
from gputally.common.monotonic_event import MonotonicEvent
from gputally.common.values import Address, redact_url
from gputally.config import Config
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.config.load import FILE_VARIABLE, find_file
from gputally.config.prometheus import PrometheusConfig
from gputally.expose.exporter import ExporterApp, running_exporter
from gputally.expose.plugins import Create
from gputally.expose.web.routes import NOT_FOUND
from gputally.expose.web.server import HttpRequest, HttpResponse, WebServer
from gputally.stack.boxes.collector import BoxesCollector
from gputally.stack.daily import DailyExport
from gputally.stack.notify.alerts import AlertsCollector
from gputally.stack.prometheus import LocalPrometheus
from gputally.stack.prometheus_health import PrometheusHealth
from gputally.stack.report_pages import ReportPages
from gputally.stack.report_pages.order import TODAY, read_order
from gputally.stack.scrape_config import other_boxes, scrape_settings

log = logging.getLogger(__name__)


def run_up(
    config: Config,
    config_file: Path | None,
    stop: MonotonicEvent,
    *,
    collectors: Iterable[tuple[str, Create]] | None = None,
    first_report: str = TODAY,
    target_labels: Mapping[str, str] | None = None,
    prometheus_flags: Sequence[str] = (),
) -> None:
    """Run until `stop` is set.

    Reports and exports are children, which read `config_file` and our environment.
    """
    local = (
        LocalPrometheus(config.up, config.state_dir, prometheus_flags) if config.up.start_prometheus else None
    )
    in_use = replace(config, prometheus=PrometheusConfig(url=local.url)) if local else config
    environment = {**os.environ, "GPUTALLY_PROMETHEUS_URL": in_use.prometheus.url}
    if config_file:
        environment[FILE_VARIABLE] = str(config_file)
    export = DailyExport(config.report.timezone, WAIT_AFTER_MIDNIGHT, environment)
    with ExitStack() as stack:
        pages = stack.enter_context(closing(ReportPages(config, environment)))
        extra = _own_collectors(in_use, local, export).items()
        exporter = stack.enter_context(running_exporter(config, pages, collectors, extra))
        if local:
            own, token = stack.enter_context(_scrape_target(exporter))
            listening = Address(config.web.listen_address.host, exporter.address.port)
            others = list(other_boxes(config.up.targets, listening))
            stack.callback(local.stop)
            local.start(scrape_settings(config.up, own, token, others, target_labels or {}), stop)
        _announce(config, config_file, exporter, local, first_report)
        stack.callback(export.stop)
        while not stop.is_set():
            if local:
                local.keep_running()
            export.tick(time.time())
            stop.wait(1)


def _own_collectors(config: Config, local: LocalPrometheus | None, export: DailyExport) -> dict[str, Create]:
    """The collectors that `up` adds, or puts in the place of `serve`'s.

    `config.prometheus` is the server in use, and `local` is that server if it is ours. They start before it
    does, so they wait for `local.started`.
    """
    return {
        "archive": lambda context: ArchiveCollector(context, lambda: export.failed),
        "prometheus": lambda context: PrometheusHealth(config.prometheus, local),
        "alerts": lambda context: AlertsCollector(config, context.store, local),
        "boxes": lambda context: BoxesCollector(config, local),
    }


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
    config: Config,
    config_file: Path | None,
    exporter: ExporterApp,
    local: LocalPrometheus | None,
    first_report: str,
) -> None:
    if local:
        log.info("prometheus: %s, with its data in %s", local.url, config.state_dir / "prometheus")
    elif unused := [key for key in ("targets", "rules_dir", "alertmanager") if getattr(config.up, key)]:
        names = ", ".join(f"up.{key}" for key in unused)
        log.warning("prometheus: it is not ours, so set the like of %s in its own configuration", names)
    pushed = f", and is pushed to the dataset {config.archive.repo}" if config.archive.repo else ""
    log.info("export: each finished day goes to %s%s", config.archive.directory, pushed)
    period = read_order(first_report, "", config.report.timezone, time.time()).period
    command = ["gputally", "report", *(word for key, value in period for word in (f"--{key}", value))]
    command += [] if config_file in (None, find_file(None)) else ["--config", str(config_file)]
    if not local or local.url != config.prometheus.url:
        command += ["--prometheus", local.url if local else redact_url(config.prometheus.url)]
    log.info("report: %s/reports/%s, or `%s`", exporter.url, first_report, shlex.join(command))
    if local and not config.up.targets and not exporter.watches_anything():
        log.info("There is no GPU, LLM server or log here yet. `gputally demo` shows a simulated fleet.")
