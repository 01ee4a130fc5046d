"""Assembles the exporter from its store, collectors, saver and web server, and starts and stops it."""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from gputally import __version__
from gputally.collectors import Context
from gputally.common.files import LockBusy, exclusive
from gputally.common.findings import Level
from gputally.config import Config
from gputally.expose.garbage import GarbageCollection
from gputally.expose.metrics import MetricsPage
from gputally.expose.plugins import Create, unwanted_notes, wanted_plugins
from gputally.expose.runner import Runner, log_findings
from gputally.expose.saver import StateSaver
from gputally.expose.state import StateFile
from gputally.expose.status.recent_requests import RecentRequests
from gputally.expose.status.this_box import this_box
from gputally.expose.status.view import BoxView
from gputally.expose.web.routes import NOT_FOUND, Reports, exposure_warnings, secure
from gputally.expose.web.server import HttpRequest, HttpResponse, WebServer
from gputally.ledger.store import Families, MetricStore
from gputally.series.exporter import BUILD_INFO

log = logging.getLogger(__name__)

FIRST_PASS_SECONDS = 3.0
STOP_SECONDS = 20.0


class ExporterApp:
    def __init__(
        self, config: Config, collectors: Iterable[tuple[str, Create]], reports: Reports | None
    ) -> None:
        """Bind the port and load the saved state. The caller must hold the state directory's lock."""
        secured = secure(config.web, self._answer)
        self._server = WebServer(config.web.listen_address, secured.app, secured.tls)
        self.address = self._server.address.from_this_host
        self.url = f"{'https' if secured.tls else 'http'}://{self.address}"
        self.protected = secured.protected
        log_findings(exposure_warnings(config.web, secured))

        file = StateFile(config.state_dir)
        self._store = MetricStore(time.monotonic, file.load())
        self._store.set_gauges("build", [(BUILD_INFO, (__version__,), 1)])
        self._saver = StateSaver(self._store, file)
        self._page = MetricsPage(self._families)
        self._reports = reports
        self.context = Context(config, self._store, save=self._saver.save_changes)
        for name, create in collectors:
            self.context.collectors[name] = create(self.context)
        self._runners = [Runner(name, collector) for name, collector in self.context.collectors.items()]
        self._garbage = Runner("garbage", GarbageCollection())
        self._healths = [*(runner.health for runner in self._runners), self._saver.health]
        self._requests = RecentRequests(self.context)

    def start(self) -> None:
        for runner in self._runners:
            runner.start()
        # Wait briefly for every first pass, so that the first scrape is complete.
        until = time.monotonic() + FIRST_PASS_SECONDS
        for runner in self._runners:
            runner.first_pass_done.wait(max(0.0, until - time.monotonic()))
        self._runners.append(Runner("requests", self._requests))  # after the logs' first pass
        self._runners[-1].start()
        self._saver.start()
        self._server.start()
        self._garbage.start()

    def stop(self) -> None:
        self._server.stop()
        self._garbage.stop()
        for runner in self._runners:
            runner.stop()
        until = time.monotonic() + STOP_SECONDS
        for runner in self._runners:
            runner.join(until)
        self._saver.stop()

    def watches_anything(self) -> bool:
        """Whether this host has any GPU, LLM server, log or job to watch."""
        watchers = (health for health in self._healths if health.name in ("gpu", "llm", "nginx", "jobs"))
        return any(finding.level is not Level.ABSENT for health in watchers for finding in health.findings())

    def metrics(self, request: HttpRequest) -> HttpResponse:
        response = self._page.answer(request)
        self._saver.flush_soon()
        return response

    def _families(self, server: str | None) -> Families:
        """The series for one scrape. `server` is as for `FirstScrapeZeros.view`."""
        counters = self._saver.counters_to_serve(server)
        self._store.set_gauges("health", (sample for health in self._healths for sample in health.samples()))
        return counters | self._store.gauges()

    def _box(self) -> BoxView:
        return this_box(self.context, self._healths, self._requests)

    def _healthy(self) -> HttpResponse:
        """It fails only for what a restart puts right. A broken source shows in `collector_up` instead."""
        workers: list[Runner | StateSaver] = [*self._runners, self._saver]
        if dead := [worker.health.name for worker in workers if worker.died]:
            return HttpResponse(f"These threads have died: {', '.join(dead)}.\n".encode(), status=503)
        return HttpResponse(b"OK\n")

    def _answer(self, request: HttpRequest) -> HttpResponse:
        if request.path == "/metrics":
            return self.metrics(request)
        if request.path == "/-/healthy":
            return self._healthy()
        if request.path == "/":
            from gputally.expose.status.page import status_page  # imported late: it loads Jinja2

            links = self._reports.links() if self._reports else None
            return status_page(self.context, self._box(), self._healths, links, request.query)
        if request.path == "/status.json":
            return HttpResponse(json.dumps(msgspec.to_builtins(self._box())).encode(), "application/json")
        if self._reports and request.path.startswith("/reports/"):
            return self._reports.answer(request)
        if self._reports and request.path == "/reports":
            return HttpResponse(b"", status=301, headers={"Location": "reports/"})
        return NOT_FOUND


@contextmanager
def running_exporter(
    config: Config,
    reports: Reports | None = None,
    collectors: Iterable[tuple[str, Create]] | None = None,
    extra: Iterable[tuple[str, Create]] = (),
) -> Iterator[ExporterApp]:
    """Run the exporter for the length of a `with` block.

    `collectors` replaces those in the plugin table, and `extra` adds more, or replaces one by its name.
    """
    busy = LockBusy(
        f"Another gputally is using {config.state_dir}", "stop it, or give this one another state_dir"
    )
    with ExitStack() as stack:
        stack.enter_context(exclusive(config.state_dir / "lock", busy=busy))
        table = ((name, plugin.create) for name, plugin in wanted_plugins(config))
        exporter = ExporterApp(config, [*(collectors or table), *extra], reports)
        exporter.start()
        stack.callback(exporter.stop)
        if collectors is None:
            log_findings(unwanted_notes(config))
        log.info("exporter: status page at %s/, series at %s/metrics", exporter.url, exporter.url)
        yield exporter
